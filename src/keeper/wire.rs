//! The keeper's end of its socket. It never blocks, so a frozen daemon holds up no job.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags};

use super::{Notice, Order};

pub(super) struct Wire {
    /// None once the daemon is gone.
    socket: Option<UnixStream>,
    received: Vec<u8>,
    /// A few lines for each order, so the daemon's own runs bound it.
    unsent: Vec<u8>,
}

impl Wire {
    pub fn new(socket: UnixStream) -> std::io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { socket: Some(socket), received: Vec::new(), unsent: Vec::new() })
    }

    pub fn is_open(&self) -> bool {
        self.socket.is_some()
    }

    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        let writable = if self.unsent.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
        self.socket.as_ref().map(|socket| PollFd::new(socket, PollFlags::IN | writable))
    }

    /// A few at a time, so that exits are timed well during a burst. None if nothing has come.
    pub fn receive(&mut self) -> Option<Vec<Order>> {
        let mut buffer = [0; 4096];
        match self.socket.as_mut()?.read(&mut buffer) {
            Ok(count @ 1..) => self.received.extend(&buffer[..count]),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                return None;
            }
            _ => self.socket = None,
        }
        let whole = self.received.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let lines: Vec<_> = self.received.drain(..whole).collect();
        Some(serde_json::Deserializer::from_slice(&lines).into_iter().flatten().collect())
    }

    /// It goes at the next [`Self::flush`].
    pub fn send(&mut self, notice: Notice) {
        if self.is_open() && serde_json::to_writer(&mut self.unsent, &notice).is_ok() {
            self.unsent.push(b'\n');
        }
    }

    pub fn flush(&mut self) {
        let Some(socket) = self.socket.as_mut().filter(|_| !self.unsent.is_empty()) else { return };
        match socket.write(&self.unsent) {
            Ok(count) => drop(self.unsent.drain(..count)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // Nobody listens, though orders may be left to read.
            Err(_) => self.unsent.clear(),
        }
    }
}
