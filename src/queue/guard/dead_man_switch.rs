//! Has the kernel kill the guard's process group if the guard dies, or is stuck past a deadline.
//!
//! The guard holds the only writing end of a pipe, and its commands inherit the reading end. That
//! end asks for a signal to the whole group when there is something to read, and the signal is
//! SIGKILL. Nothing is ever written, so it comes when the writing end closes, however that happens.
//! A timer that sends SIGKILL to the guard closes it on time even if the guard is stopped.

use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

/// The libc crate lacks it for glibc.
const F_SETSIG: libc::c_int = 10;
/// Above the descriptors that shell scripts redirect by number.
const LOWEST_DESCRIPTOR: i32 = 60;

pub struct DeadManSwitch {
    reader: OwnedFd,
    _writer: PipeWriter,
    timer: Timer,
    /// As the host's uptime.
    fires_at: Option<Duration>,
}

impl DeadManSwitch {
    /// The caller must lead its process group.
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let reader = fcntl_dupfd_cloexec(reader, LOWEST_DESCRIPTOR)?;
        fcntl_setfd(&reader, FdFlags::empty())?;
        control(&reader, libc::F_SETOWN, -rustix::process::getpid().as_raw_pid())?;
        control(&reader, F_SETSIG, libc::SIGKILL)?;
        control(&reader, libc::F_SETFL, libc::O_ASYNC)?;
        let kill = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGKILL, si_value: 0 });
        let timer = Timer::new(ClockId::CLOCK_BOOTTIME, kill)?;
        Ok(Self { reader, _writer: writer, timer, fires_at: None })
    }

    pub fn arm(&mut self, fires_at: Duration) -> io::Result<()> {
        self.fires_at = Some(fires_at);
        self.set_timer()
    }

    /// As [`Self::arm`], but never for later than it is armed for already.
    pub fn shorten(&mut self, fires_at: Duration) -> io::Result<()> {
        self.arm(self.fires_at.map_or(fires_at, |armed| armed.min(fires_at)))
    }

    pub fn disarm(&mut self) -> io::Result<()> {
        self.fires_at = None;
        self.set_timer()
    }

    /// Lets the guard exit with no harm to its group.
    pub fn disconnect(self) -> io::Result<()> {
        control(&self.reader, libc::F_SETFL, 0)
    }

    fn set_timer(&mut self) -> io::Result<()> {
        // Zero disarms it.
        let expiration = Expiration::OneShot(self.fires_at.unwrap_or_default().into());
        Ok(self.timer.set(expiration, TimerSetTimeFlags::TFD_TIMER_ABSTIME)?)
    }
}

fn control(descriptor: &OwnedFd, command: libc::c_int, value: libc::c_int) -> io::Result<()> {
    // SAFETY: the descriptor is open, and each command used here takes a plain integer.
    let result = unsafe { libc::fcntl(descriptor.as_raw_fd(), command, value) };
    nix::Error::result(result).map(drop).map_err(io::Error::from)
}
