//! A thread that sleeps unless a piece of work takes long.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use crate::time::Duration;

/// How long the work may take before the thread looks at it.
const GRACE: Duration = Duration::milliseconds(50);

/// Dropping it ends the thread.
pub(super) struct Watchdog(Arc<WatchdogTimer>);

pub(super) struct WatchdogTimer {
    timer: OwnedFd,
    is_dropped: AtomicBool,
}

impl Watchdog {
    /// `look` must find out whether the work is still going.
    pub fn new(look: impl Fn() + Send + 'static) -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let shared = Arc::new(WatchdogTimer { timer, is_dropped: AtomicBool::new(false) });
        let watchdog = Self(shared.clone());
        std::thread::Builder::new().spawn(move || {
            while !shared.is_dropped.load(Ordering::SeqCst) {
                let _ = rustix::io::read(&shared.timer, &mut [0; 8]);
                look();
            }
        })?;
        Ok(watchdog)
    }

    pub fn timer(&self) -> Arc<WatchdogTimer> {
        self.0.clone()
    }
}

impl WatchdogTimer {
    /// The work begins now, and is meant to wait for so long.
    pub fn arm(&self, wait: Duration) {
        self.wake_after(wait + GRACE);
    }

    fn wake_after(&self, length: Duration) {
        let it_value =
            Timespec { tv_sec: length.num_seconds(), tv_nsec: length.subsec_nanos().into() };
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        let _ = timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.0.is_dropped.store(true, Ordering::SeqCst);
        self.0.wake_after(Duration::nanoseconds(1));
    }
}
