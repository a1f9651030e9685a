//! One POST, for a webhook or a ping, and what its answer means.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use ureq::http::{Response, StatusCode};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, Error};
use url::Url;

use super::DeliveryFailure;
use super::proxy::Proxy;
use crate::host;
use crate::log::printable;
use crate::secrets::{SecretMasker, all_in};

const MOST_ANSWER_BYTES: u64 = 16 << 10;
const MOST_QUOTED_BYTES: usize = 300;
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

pub(super) struct HttpPost {
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

pub(super) struct HttpAnswer {
    pub status: StatusCode,
    /// The beginning of its body, on one line, and without any part of the URL.
    pub excerpt: String,
    retry_after: Option<Duration>,
}

impl HttpPost {
    pub fn new(url: Url, content_type: &str, body: String) -> Self {
        Self {
            url,
            headers: vec![("Content-Type", format!("{content_type}; charset=utf-8"))],
            body,
        }
    }

    /// Follows no redirect.
    pub fn send(&self, timeout: Duration) -> Result<HttpAnswer, String> {
        let proxy = Proxy::for_url(self.url.as_str())?;
        let answer = self.agent(proxy.as_ref(), timeout).and_then(|agent| {
            let request = agent.post(self.url.as_str());
            let request = self
                .headers
                .iter()
                .fold(request, |request, (name, value)| request.header(*name, value));
            request.send(&self.body).map_err(|error| match error {
                Error::Io(cause) => cause.to_string(),
                Error::Timeout(_) => format!("no answer within {}s", timeout.as_secs()),
                // Its own words would quote the URL.
                Error::BadUri(_) => "the URL is not valid".into(),
                other => other.to_string(),
            })
        });
        answer.map(|answer| self.read(answer)).map_err(|cause| match proxy {
            Some(proxy) => format!("through the proxy {}: {cause}", proxy.name()),
            None => cause,
        })
    }

    fn agent(&self, proxy: Option<&Proxy>, timeout: Duration) -> Result<Agent, String> {
        let proxy = proxy.map(Proxy::for_ureq).transpose().map_err(|error| error.to_string())?;
        let has_tls = self.url.scheme() == "https"
            || proxy.as_ref().is_some_and(|it| it.uri().scheme_str() == Some("https"));
        let roots = if has_tls { host::trusted_authorities()? } else { Vec::new() };
        let roots: Vec<_> =
            roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        #[allow(
            deprecated,
            reason = "sqlx and lettre use ring too, and a second provider needs cmake"
        )]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(ring)
            .root_certs(RootCerts::Specific(roots.into()));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(timeout))
            .proxy(proxy)
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("lancio/", env!("CARGO_PKG_VERSION")));
        Ok(config.build().new_agent())
    }

    fn read(&self, answer: Response<Body>) -> HttpAnswer {
        let ((head, body), mut bytes) = (answer.into_parts(), Vec::new());
        // The status stands, however little of the rest arrives.
        let _ = body.into_reader().take(MOST_ANSWER_BYTES).read_to_end(&mut bytes);
        let header = head.headers.get("retry-after").and_then(|value| value.to_str().ok());
        let seconds = header.and_then(seconds_until).or_else(|| {
            // Discord's, and Telegram's.
            let body: serde_json::Value = serde_json::from_slice(&bytes).ok()?;
            body["retry_after"].as_f64().or(body["parameters"]["retry_after"].as_f64())
        });
        let pause = |seconds: f64| {
            Duration::try_from_secs_f64(seconds.min(LONGEST_RETRY_AFTER.as_secs_f64())).ok()
        };
        HttpAnswer {
            status: head.status,
            excerpt: self.quote(&bytes),
            retry_after: seconds.and_then(pause),
        }
    }

    /// Masks the URL's parts, which are secrets, since many servers repeat a path that they have
    /// not found.
    fn quote(&self, answer: &[u8]) -> String {
        let parts = self.url[url::Position::BeforePath..]
            .split(['/', '?', '&', '='])
            .chain(self.url.password());
        let forms =
            parts.flat_map(|part| [part.into(), percent_decode_str(part).decode_utf8_lossy()]);
        let is_word = |part: &str| {
            part.len() < 12 && part.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
        };
        let path = self.url.path().trim_start_matches('/');
        let last = path.rsplit('/').next().unwrap_or_default();
        let secrets: Vec<_> = forms
            .filter(|it| *it == last || !is_word(it))
            .chain([path.into()])
            .flat_map(|it| all_in(it.as_bytes()))
            .collect();
        let masked =
            SecretMasker::new(&secrets).map_or(answer.to_vec(), |masker| masker.mask(answer));
        let line =
            String::from_utf8_lossy(&masked).split_whitespace().collect::<Vec<_>>().join(" ");
        printable(&line[..line.floor_char_boundary(MOST_QUOTED_BYTES)]).into()
    }
}

impl HttpAnswer {
    pub fn into_result(self) -> Result<(), DeliveryFailure> {
        if self.status.is_success() { Ok(()) } else { Err(self.into_failure()) }
    }

    pub fn into_failure(self) -> DeliveryFailure {
        let Self { status, excerpt, retry_after } = self;
        let is_transient =
            status.is_server_error() || [407, 408, 409, 423, 425, 429].contains(&status.as_u16());
        let redirect = if status.is_redirection() { ", and no redirect is followed" } else { "" };
        let colon = if excerpt.is_empty() { "" } else { ": " };
        DeliveryFailure {
            cause: format!("the server answered {status}{redirect}{colon}{excerpt}"),
            is_permanent: !is_transient && retry_after.is_none(),
            retry_after,
        }
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn seconds_until(header: &str) -> Option<f64> {
    let until_date = || {
        let date = chrono::DateTime::parse_from_rfc2822(header).ok()?.to_utc();
        Some((date - host::now()).as_seconds_f64().max(0.0))
    };
    header.trim().parse().ok().or_else(until_date)
}
