//! One end of a socket for lines of JSON. It never blocks, so a frozen peer holds up nothing.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) struct JsonSocket {
    /// None once the peer is gone.
    socket: Option<UnixStream>,
    received: Vec<u8>,
    /// A few lines for each run, so the daemon's own runs bound it.
    unsent: Vec<u8>,
}

impl JsonSocket {
    pub fn new(socket: UnixStream) -> std::io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { socket: Some(socket), received: Vec::new(), unsent: Vec::new() })
    }

    pub fn is_open(&self) -> bool {
        self.socket.is_some()
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn poll_fd(&self, flags: PollFlags) -> Option<PollFd<'_>> {
        self.socket.as_ref().filter(|_| !flags.is_empty()).map(|socket| PollFd::new(socket, flags))
    }

    /// A few at a time. None if nothing has come.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Option<Vec<T>> {
        let (mut buffer, earlier) = ([0; 4096], self.received.len());
        match self.socket.as_mut()?.read(&mut buffer) {
            Ok(count @ 1..) => self.received.extend(&buffer[..count]),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                return None;
            }
            _ => (self.socket, self.unsent) = (None, Vec::new()),
        }
        let end = memchr::memrchr(b'\n', &self.received[earlier..]);
        let lines = self.received.drain(..end.map_or(0, |end| earlier + end + 1));
        Some(serde_json::Deserializer::from_slice(lines.as_slice()).into_iter().flatten().collect())
    }

    /// It goes at the next [`Self::flush`].
    pub fn send(&mut self, message: &impl Serialize) {
        if self.is_open() && serde_json::to_writer(&mut self.unsent, message).is_ok() {
            self.unsent.push(b'\n');
        }
    }

    pub fn flush(&mut self) {
        let Some(socket) = self.socket.as_mut().filter(|_| !self.unsent.is_empty()) else { return };
        match socket.write(&self.unsent) {
            Ok(count) => drop(self.unsent.drain(..count)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // Nobody listens, though lines may be left to read.
            Err(_) => self.unsent.clear(),
        }
    }

    /// The peer sees it at once, even if a child that has not executed yet shares the socket.
    pub fn close(&mut self) {
        let _ = self.socket.take().map(|socket| socket.shutdown(Shutdown::Both));
    }
}
