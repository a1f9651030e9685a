//! One POST, for a webhook or a ping.

use std::sync::Arc;
use std::time::Duration;

use ureq::tls::TlsConfig;
use ureq::{Agent, Error};
use url::Url;

/// Goes to the URL and nowhere else: through no proxy, and after no redirect.
pub(super) fn post(url: &Url, kind: &str, body: &str, timeout: Duration) -> Result<(), String> {
    #[allow(deprecated, reason = "sqlx and lettre use ring too, and a second provider needs cmake")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let agent = Agent::config_builder()
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(ring).build())
        .timeout_global(Some(timeout))
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("lancio/", env!("CARGO_PKG_VERSION")))
        .build()
        .new_agent();
    match agent.post(url.as_str()).content_type(kind).send(body) {
        Ok(response) if response.status().is_success() => Ok(()),
        Ok(response) => Err(format!("the server answered {}", response.status())),
        Err(Error::Io(cause)) => Err(cause.to_string()),
        Err(Error::Timeout(_)) => Err(format!("no answer within {}s", timeout.as_secs())),
        // Its own words would quote the URL.
        Err(Error::BadUri(_)) => Err("the URL is not valid".into()),
        Err(other) => Err(other.to_string()),
    }
}
