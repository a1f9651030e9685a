//! `[web]`

use std::net::SocketAddr;

use super::table::{TableReader, TomlValue};
use super::values;

const NODE: &str = "{node}";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebSettings {
    pub listen: SocketAddr,
    /// Without a `/` at its end.
    url: Option<String>,
}

impl WebSettings {
    /// Where a browser elsewhere finds that node's page, if that is known.
    pub fn url_of(&self, node: &str) -> Option<String> {
        let is_a_host_name = node.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        let is_open = self.listen.ip().is_unspecified() && self.listen.port() != 0;
        let usual = is_open.then(|| format!("http://{NODE}:{}", self.listen.port()));
        let url = self.url.clone().or(usual).filter(|url| is_a_host_name || !url.contains(NODE))?;
        Some(url.replace(NODE, node))
    }
}

pub(super) fn read(main: &mut TableReader) -> Option<WebSettings> {
    let mut table = main.table("web")?;
    let listen = table.require("listen", address);
    if listen.is_some_and(|address| !address.ip().is_loopback()) {
        let risk = "other hosts can reach this address, and lancio speaks plain HTTP: \
                    unless the network is yours, listen on 127.0.0.1 behind a proxy with TLS";
        table.diagnostics.warn(table.place_of("listen"), risk.to_owned());
    }
    let url = table.get("url", url);
    table.finish();
    Some(WebSettings { listen: listen?, url })
}

fn url(value: &TomlValue) -> Result<String, String> {
    let text = values::text(value)?.trim_end_matches('/').to_owned();
    let is_a_site = |url: url::Url| {
        ["http", "https"].contains(&url.scheme())
            && url[url::Position::BeforePath..] == *"/"
            && !url.authority().contains('@')
    };
    if text.replace(NODE, "node").parse().is_ok_and(is_a_site) {
        Ok(text)
    } else {
        Err(r#"expected an address without a path, such as "https://{node}.example.com""#.into())
    }
}

/// No host names: whether a file is valid must not depend on a resolver.
fn address(value: &TomlValue) -> Result<SocketAddr, String> {
    let text = values::text(value)?;
    text.parse().map_err(|_| {
        format!(
            "{text:?} is not an IP address and port, such as \"127.0.0.1:8138\" or \"[::1]:8138\""
        )
    })
}
