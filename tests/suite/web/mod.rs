//! The page, the API and the metrics, served by the real daemon on loopback.

mod access;
mod api;
mod browser;
mod hosts;
mod metrics;
mod openapi;
mod page;
mod roles;
mod runs;
mod serving;
mod tokens;
mod updates;

use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use crate::support::*;

/// Goes last in a configuration. The kernel picks the port.
pub const WEB: &str = "\n[web]\nlisten = '127.0.0.1:0'\n";

const PAGES: [&str; 7] = ["/", "/jobs", "/runs", "/pipelines", "/queues", "/nodes", "/audit"];

#[derive(Clone)]
pub struct Client {
    url: String,
    headers: Vec<(&'static str, String)>,
}

pub struct Reply {
    status: u16,
    headers: HeaderMap,
    body: String,
}

/// A client with the full token, once a server has started.
pub fn client(site: &Site) -> Client {
    site.wait_for_event("web.started");
    let web = site.json("web");
    Client { url: text(&web["url"]).into(), headers: Vec::new() }.bearing(text(&web["token"]))
}

fn token(site: &Site, flags: &str) -> String {
    site.lancio(&format!("web --token {flags}")).succeeded().trim().to_owned()
}

/// `token add` with those arguments.
fn add_token(site: &Site, arguments: &str) -> String {
    text(&site.json(&format!("token add {arguments}"))["token"]).into()
}

/// Follows no redirect, takes no proxy, and makes no error of a status.
fn agent() -> Agent {
    let config = Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
    config.timeout_global(Some(std::time::Duration::from_mins(2))).build().into()
}

impl Client {
    fn anonymous(&self) -> Self {
        Self { url: self.url.clone(), headers: Vec::new() }
    }

    fn bearing(&self, token: &str) -> Self {
        self.anonymous().with("authorization", &format!("Bearer {token}"))
    }

    fn with(mut self, header: &'static str, value: &str) -> Self {
        self.headers.push((header, value.into()));
        self
    }

    fn send(&self, method: &str, path: &str, body: &str) -> Result<Reply, ureq::Error> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            self.headers.iter().fold(request, |it, (name, value)| it.header(*name, value));
        let (head, mut body) = agent().run(request.body(body)?)?.into_parts();
        Ok(Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.read_to_string()?,
        })
    }

    #[track_caller]
    fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "").unwrap()
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        self.get(path).json(200)
    }

    #[track_caller]
    fn post_form(&self, path: &str, form: &str) -> Reply {
        let kind = "application/x-www-form-urlencoded";
        self.clone().with("content-type", kind).send("POST", path, form).unwrap()
    }

    #[track_caller]
    pub fn command(&self, order: &Value) -> Reply {
        let client = self.clone().with("content-type", "application/json");
        client.send("POST", "/api/commands", &order.to_string()).unwrap()
    }

    /// An answer may be a moment old, so whatever has just happened is waited for.
    #[track_caller]
    fn wait_to_see(&self, path: &str, part: &str) -> String {
        wait_for(&format!("{part:?} at {path}"), || {
            Some(self.send("GET", path, "").ok()?.body).filter(|body| body.contains(part))
        })
    }

    fn is_served(&self) -> bool {
        self.send("GET", "/api/health", "").is_ok_and(|reply| reply.status == 200)
    }
}

impl Reply {
    #[track_caller]
    pub fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}
