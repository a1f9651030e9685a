//! The proxy that `HTTPS_PROXY`, `NO_PROXY` and their kin choose, as they do for curl.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::TIMEOUT;

const MOST_HEADER_BYTES: usize = 16 << 10;

pub(super) struct Proxy(Intercept);

impl Proxy {
    pub fn for_url(url: &str) -> Option<Self> {
        Matcher::from_env().intercept(&url.parse().ok()?).map(Self)
    }

    /// Its host and port.
    pub fn name(&self) -> &str {
        self.0.uri().authority().map_or("", |authority| authority.as_str())
    }

    pub fn for_ureq(&self) -> Result<ureq::Proxy, ureq::Error> {
        let uri = self.0.uri();
        let mut proxy = ureq::Proxy::builder(uri.scheme_str().unwrap_or("http").try_into()?)
            .host(uri.host().unwrap_or_default());
        if let Some(port) = uri.port_u16() {
            proxy = proxy.port(port);
        }
        let login = self
            .authorization()
            .and_then(|it| BASE64_STANDARD.decode(it.strip_prefix("Basic ")?).ok());
        if let Some((user, password)) =
            String::from_utf8_lossy(&login.unwrap_or_default()).split_once(':')
        {
            proxy = proxy.username(user).password(password);
        }
        proxy.build()
    }

    /// Returns a local address whose first connection leads to `server`, since lettre can be given no socket.
    pub fn tunnel_to(&self, server: &str) -> io::Result<SocketAddr> {
        let (far, listener) =
            (self.connect_to(server)?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        let address = listener.local_addr()?;
        rustix::net::sockopt::set_socket_timeout(
            &listener,
            rustix::net::sockopt::Timeout::Recv,
            Some(TIMEOUT),
        )?;
        std::thread::Builder::new().spawn(move || {
            let (near, _) = listener.accept()?;
            let copy = |mut from: &TcpStream, mut to: &TcpStream| {
                let _ = (
                    from.set_read_timeout(Some(2 * TIMEOUT)),
                    io::copy(&mut from, &mut to),
                    to.shutdown(Shutdown::Both),
                );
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
        let uri = self.0.uri();
        if uri.scheme_str() != Some("http") {
            return Err(io::Error::other("only an http:// proxy can carry mail"));
        }
        let addresses =
            format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80))
                .to_socket_addrs()?;
        let mut tries = addresses.map(|address| TcpStream::connect_timeout(&address, TIMEOUT));
        let first = tries.next().ok_or(io::ErrorKind::NotFound)?;
        let mut stream = first.or_else(|error| tries.find_map(Result::ok).ok_or(error))?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        let login = self
            .authorization()
            .map(|it| format!("Proxy-Authorization: {it}\r\n"))
            .unwrap_or_default();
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

    fn authorization(&self) -> Option<&str> {
        self.0.basic_auth()?.to_str().ok()
    }
}
