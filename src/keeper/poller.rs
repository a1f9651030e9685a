//! What the keeper and a shim sleep on: descriptors, a deadline, and two signals.

use std::io;
use std::os::fd::OwnedFd;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use crate::time::Duration;

const PAUSE_AFTER_FAILURE: std::time::Duration = std::time::Duration::from_millis(20);

pub(super) struct EventPoller {
    signals: SignalFd,
    /// Unlike a timeout of `poll`, it counts the time that the host was suspended.
    timer: OwnedFd,
    set_for: Option<Duration>,
}

pub(super) struct PollResult {
    /// SIGUSR1 tells a shim to look at its journal.
    pub got_sigusr1: bool,
    /// Whether a signal came, or the deadline passed.
    pub got_signal_or_timeout: bool,
    /// For each source, whether it is ready.
    pub ready: Vec<bool>,
}

impl EventPoller {
    pub fn new() -> io::Result<Self> {
        let caught = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGUSR1]);
        caught.thread_block()?;
        Ok(Self {
            signals: SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
            timer: timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC)?,
            set_for: None,
        })
    }

    /// `deadline` is an uptime. It also returns when a child has changed.
    pub fn wait<'a>(
        &mut self,
        deadline: Option<Duration>,
        sources: impl IntoIterator<Item = Option<PollFd<'a>>>,
    ) -> PollResult {
        if std::mem::replace(&mut self.set_for, deadline) != deadline {
            let at = deadline.and_then(|deadline| Timespec::try_from(deadline.to_std().ok()?).ok());
            let setting =
                Itimerspec { it_interval: Timespec::default(), it_value: at.unwrap_or_default() };
            let _ = timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &setting);
        }
        let sources: Vec<_> = sources.into_iter().collect();
        let own =
            [PollFd::new(&self.signals, PollFlags::IN), PollFd::new(&self.timer, PollFlags::IN)];
        let mut polled: Vec<_> = own.into_iter().chain(sources.iter().flatten().cloned()).collect();
        // An interruption is just another event.
        let has_failed = poll(&mut polled, None).is_err_and(|error| error != Errno::INTR);
        if has_failed {
            // `poll` refuses more descriptors than RLIMIT_NOFILE, which may have been lowered.
            // Then every source counts as ready.
            std::thread::sleep(PAUSE_AFTER_FAILURE);
        }
        let has_event = |source: &PollFd| has_failed || !source.revents().is_empty();

        let mut answers = polled[2..].iter().map(has_event);
        let ready = sources.iter().map(|source| source.is_some() && answers.next() == Some(true));
        let mut got_sigusr1 = false;
        while has_event(&polled[0])
            && let Ok(Some(signal)) = self.signals.read_signal()
        {
            got_sigusr1 |= signal.ssi_signo == Signal::SIGUSR1 as u32;
        }
        let got_signal_or_timeout = polled[..2].iter().any(has_event);
        PollResult { got_sigusr1, got_signal_or_timeout, ready: ready.collect() }
    }
}

pub(super) fn readable(source: &impl std::os::fd::AsFd) -> PollFd<'_> {
    PollFd::new(source, PollFlags::IN)
}

pub(super) fn earliest<const N: usize>(deadlines: [Option<Duration>; N]) -> Option<Duration> {
    deadlines.into_iter().flatten().min()
}
