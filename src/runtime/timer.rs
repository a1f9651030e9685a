//! Waits for a time on the wall clock. The runtime's own timers are relative, miss clock steps,
//! and may fire a thousandth late: 60 ms on a minute.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::host;
use crate::time::Time;

pub struct WallClockTimer(AsyncFd<OwnedFd>);

impl WallClockTimer {
    pub fn new() -> io::Result<Self> {
        let timer = timerfd_create(
            TimerfdClockId::Realtime,
            TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC,
        )?;
        // SAFETY: an `OwnedFd` keeps its one descriptor open for as long as it lives.
        Ok(Self(unsafe { AsyncFd::register_with_interest(timer, Interest::READABLE) }?))
    }

    /// Replaces the earlier setting. It also expires if the clock is set in the meantime.
    pub fn set(&self, deadline: Option<Time>) {
        let on_kernel_clock = deadline.map(|deadline| {
            let wait = (deadline - host::now()).to_std().unwrap_or_default();
            wait + host::kernel_clock().to_std().unwrap_or_default()
        });
        let it_value = Timespec::try_from(on_kernel_clock.unwrap_or_default()).unwrap_or_default();
        let flags = TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET;
        // It can only report a clock step that was not read yet, and is set even then.
        let _ = timerfd_settime(
            &self.0,
            flags,
            &Itimerspec { it_interval: Timespec::default(), it_value },
        );
    }

    pub async fn expiry(&self) {
        let read = |timer: &OwnedFd| match rustix::io::read(timer, &mut [0; 8]) {
            Err(Errno::AGAIN) => Err(Errno::AGAIN.into()),
            _ => Ok(()),
        };
        let _ = self.0.async_io(Interest::READABLE, read).await;
    }
}
