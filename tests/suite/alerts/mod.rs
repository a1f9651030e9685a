//! Alerts and pings, received by servers on loopback.

mod chat;
mod delivery;
mod destinations;
mod digests;
mod kinds;
mod networks;
mod pings;
mod refusals;
mod settings;

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use rustix::net::{AddressFamily, SocketFlags, SocketType};

use crate::support::*;

/// An HTTP server that answers 200, or the status that a path begins with.
struct Receiver {
    socket: TcpListener,
    server: Option<Arc<tiny_http::Server>>,
    /// The path and body of each.
    requests: Arc<Mutex<Vec<(String, String)>>>,
}

impl Receiver {
    fn up() -> Self {
        let mut receiver = Self::down();
        receiver.listen();
        receiver
    }

    /// Holds its port, and refuses connections.
    fn down() -> Self {
        let (family, flags) = (AddressFamily::INET, SocketFlags::CLOEXEC);
        let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None).unwrap();
        rustix::net::bind(&socket, &SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        Self { socket: socket.into(), server: None, requests: Arc::default() }
    }

    /// Takes connections, and answers none.
    fn hanging() -> Self {
        let receiver = Self::down();
        rustix::net::listen(&receiver.socket, 64).unwrap();
        receiver
    }

    fn answering(answer: impl FnMut(&tiny_http::Request, &str) -> Answer + Send + 'static) -> Self {
        let mut receiver = Self::down();
        receiver.listen_with(answer);
        receiver
    }

    fn listen(&mut self) {
        self.listen_with(|request, _| {
            answer(
                request.url().split('/').nth(1).and_then(|it| it.parse().ok()).unwrap_or(200),
                "",
            )
        });
    }

    fn listen_with(
        &mut self,
        mut answer: impl FnMut(&tiny_http::Request, &str) -> Answer + Send + 'static,
    ) {
        rustix::net::listen(&self.socket, 64).unwrap();
        let server = tiny_http::Server::from_listener(self.socket.try_clone().unwrap(), None);
        let server = self.server.insert(Arc::new(server.unwrap())).clone();
        let requests = self.requests.clone();
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let body = std::io::read_to_string(request.as_reader()).unwrap();
                let response = answer(&request, &body);
                requests.lock().unwrap().push((request.url().into(), body));
                let _ = request.respond(response);
            }
        });
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.socket.local_addr().unwrap())
    }

    /// An `[[alert]]` to `/path`. `rest` has its other keys, separated by `;`.
    fn alert(&self, path: &str, rest: &str) -> String {
        format!("\n[[alert]]\nwebhook = '{}'\n{}\n", self.url(path), rest.replace(';', "\n"))
    }

    /// The requests whose path begins so, once there are so many.
    #[track_caller]
    fn requests(&self, path: &str, count: usize) -> Vec<(String, String)> {
        wait_for(&format!("{count} requests to {path}"), || {
            let mut requests = self.requests.lock().unwrap().clone();
            requests.retain(|(url, _)| url[1..].starts_with(path));
            (requests.len() >= count).then_some(requests)
        })
    }

    #[track_caller]
    fn alerts(&self, path: &str, count: usize) -> Vec<Value> {
        let requests = self.requests(path, count);
        requests.iter().map(|(_, body)| serde_json::from_str(body).unwrap()).collect()
    }

    /// All that was raised so far, as "kind job". Alerts arrive in order, so none of them is still
    /// on its way when the failure of [`last_word`] has come.
    #[track_caller]
    fn everything(&self, path: &str, site: &Site) -> Vec<String> {
        site.lancio("trigger last-word --now").succeeded();
        let alerts = wait_for("the last word", || {
            let mut alerts = self.alerts(path, 1);
            alerts.pop_if(|alert| alert["job"] == "last-word").map(|_| alerts)
        });
        let line =
            |a: &Value| format!("{} {}", text(&a["alert"]), a["job"].as_str().unwrap_or("-"));
        alerts.iter().map(line).collect()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.iter().for_each(|server| server.unblock());
    }
}

type Answer = tiny_http::Response<std::io::Cursor<Vec<u8>>>;

fn answer(status: u16, body: &str) -> Answer {
    tiny_http::Response::from_string(body).with_status_code(status)
}

/// Starts those of servers.py, which end with the handle. Returns the port of each by its name.
fn servers(site: &Site) -> (Daemon, Value) {
    site.certify();
    let mut python = site.program("/usr/bin/python3");
    python.args(["-W", "ignore", "-c", include_str!("servers.py")]);
    let quiet = python.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = Daemon(quiet.spawn().unwrap());
    let ports = BufReader::new(server.0.stdout.take().unwrap()).lines().next();
    let ports = ports.expect("this test needs aiosmtpd, which `make test` installs").unwrap();
    (server, serde_json::from_str(&ports).unwrap())
}

fn last_word() -> String {
    job("last-word", "false", "")
}

/// Triggers a run, and waits until the daemon has logged its end.
#[track_caller]
fn run(site: &Site, job: &str, event: &str) {
    let before = site.events(event).len();
    site.lancio(&format!("trigger {job}")).succeeded();
    site.wait_for_events(event, before + 1);
}
