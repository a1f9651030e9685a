//! `[web]`

use std::net::SocketAddr;

use super::table::{TableReader, TomlValue};
use super::values;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WebSettings {
    pub listen: SocketAddr,
}

pub(super) fn read(main: &mut TableReader) -> Option<WebSettings> {
    let mut table = main.table("web")?;
    let listen = table.require("listen", address);
    if listen.is_some_and(|address| !address.ip().is_loopback()) {
        let risk = "other hosts can reach this address, and lancio speaks plain HTTP: \
                    unless the network is yours, listen on 127.0.0.1 behind a proxy with TLS";
        table.diagnostics.warn(table.place_of("listen"), risk.to_owned());
    }
    table.finish();
    Some(WebSettings { listen: listen? })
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
