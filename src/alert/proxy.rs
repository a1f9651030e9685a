//! The proxy that `HTTPS_PROXY`, `NO_PROXY` and their kin choose, as they do for curl.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::percent_decode_str;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use url::{Position, Url};

use super::TIMEOUT;

const MOST_HEADER_BYTES: usize = 16 << 10;

pub(super) struct Proxy(Url);

impl Proxy {
    /// A proxy that cannot be used is an error, since going round it may be forbidden.
    pub fn for_url(url: &str) -> Result<Option<Self>, String> {
        let own = if url.starts_with("https:") { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        let Some((name, text)) = variable(own).or_else(|| variable("ALL_PROXY")) else {
            return Ok(None);
        };
        let exempt = variable("NO_PROXY").map(|(_, hosts)| hosts).unwrap_or_default();
        let matcher = Matcher::builder().all("proxy").no(exempt).build_lossy();
        if url.parse().is_ok_and(|url| matcher.intercept(&url).is_none()) {
            return Ok(None);
        }
        Self::parse(&text).map(Some).ok_or_else(|| {
            format!(
                "the variable {name} must be an http or https URL like http://user:password@host:3128, \
                 with / in a password as %2F. To do without it, name this host in NO_PROXY"
            )
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let scheme = if text.contains("://") { "" } else { "http://" };
        // A Windows login has a backslash.
        let url = Url::parse(&format!("{scheme}{}", text.replace('\\', "%5C"))).ok()?;
        // Anything after the host may be the rest of a password.
        (["http", "https"].contains(&url.scheme()) && &url[Position::BeforePath..] == "/")
            .then_some(Self(url))
    }

    /// Its host and port.
    pub fn name(&self) -> &str {
        &self.0[Position::BeforeHost..Position::AfterPort]
    }

    pub fn for_ureq(&self) -> Result<ureq::Proxy, ureq::Error> {
        let mut proxy = ureq::Proxy::builder(self.0.scheme().try_into()?)
            .host(self.0.host_str().unwrap_or_default())
            .port(self.0.port_or_known_default().unwrap_or_default());
        if let Some([user, password]) = self.login() {
            proxy = proxy.username(&user).password(&password);
        }
        proxy.build()
    }

    /// Returns a local address whose first connection leads to `server`, since lettre can be given no socket.
    pub fn tunnel_to(&self, server: &str) -> io::Result<SocketAddr> {
        let (far, listener) =
            (self.connect_to(server)?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        let address = listener.local_addr()?;
        set_socket_timeout(&listener, Timeout::Recv, Some(TIMEOUT))?;
        std::thread::Builder::new().spawn(move || {
            let (near, _) = listener.accept()?;
            let copy = |mut from: &TcpStream, mut to: &TcpStream| {
                let _ = from.set_read_timeout(Some(2 * TIMEOUT));
                let _ = io::copy(&mut from, &mut to);
                let _ = to.shutdown(Shutdown::Both);
            };
            std::thread::scope(|scope| {
                std::thread::Builder::new()
                    .spawn_scoped(scope, || copy(&far, &near))
                    .map(|_| copy(&near, &far))
            })
        })?;
        Ok(address)
    }

    fn connect_to(&self, server: &str) -> io::Result<TcpStream> {
        if self.0.scheme() != "http" {
            return Err(io::Error::other("only an http:// proxy can carry mail"));
        }
        let addresses = self.0.socket_addrs(|| None)?.into_iter();
        let mut tries = addresses.map(|address| TcpStream::connect_timeout(&address, TIMEOUT));
        let first = tries.next().ok_or(io::ErrorKind::NotFound)?;
        let mut stream = first.or_else(|error| tries.find_map(Result::ok).ok_or(error))?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        let login = self.login().map(|it| BASE64_STANDARD.encode(it.join(":")));
        let login =
            login.map(|it| format!("Proxy-Authorization: Basic {it}\r\n")).unwrap_or_default();
        stream.write_all(
            format!("CONNECT {server} HTTP/1.1\r\nHost: {server}\r\n{login}\r\n").as_bytes(),
        )?;
        // A byte at a time, since the server's greeting follows at once.
        let (mut header, mut byte) = (Vec::new(), [0]);
        while !header.ends_with(b"\r\n\r\n") && header.len() < MOST_HEADER_BYTES {
            stream.read_exact(&mut byte)?;
            header.extend(byte);
        }
        let header = String::from_utf8_lossy(&header);
        let (_, status) =
            header.lines().next().and_then(|line| line.split_once(' ')).unwrap_or_default();
        if status.starts_with('2') {
            Ok(stream)
        } else {
            Err(io::Error::other(format!("it answered {status}")))
        }
    }

    fn login(&self) -> Option<[String; 2]> {
        let parts = [self.0.username(), self.0.password().unwrap_or_default()];
        (parts != ["", ""])
            .then(|| parts.map(|it| percent_decode_str(it).decode_utf8_lossy().into()))
    }
}

/// The name as it is set, in capitals or not, and the value.
fn variable(name: &str) -> Option<(String, String)> {
    [name.to_owned(), name.to_lowercase()].into_iter().find_map(|name| {
        let value = std::env::var(&name).ok()?.trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}
