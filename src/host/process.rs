//! Tells a process from a later one with the same pid.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, test_kill_process};
use serde::{Deserialize, Serialize};

use super::stat::{ProcStat, has_our_numbers};

/// Unique within one boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessIdentity {
    pub pid: i32,
    /// A moment at which it was alive, in clock ticks since the boot. Any later process with its
    /// pid started after that.
    alive_at: u64,
    pid_namespace: u64,
}

pub enum ProcessPresence {
    Alive(ProcStat),
    Gone,
    /// Its pid has gone to another process.
    Replaced,
    /// It belongs to another PID namespace.
    Unseen,
    /// Some process has its pid, but no more can be read, as for want of descriptors.
    Unreadable,
}

impl ProcessIdentity {
    /// After the first call, it allocates nothing.
    pub fn current() -> io::Result<Self> {
        let millis = super::uptime().num_milliseconds().unsigned_abs();
        let alive_at = millis * rustix::param::clock_ticks_per_second() / 1000;
        Ok(Self {
            pid: rustix::process::getpid().as_raw_pid(),
            alive_at,
            pid_namespace: pid_namespace()?,
        })
    }

    /// None if its number in /proc is not its pid here.
    pub fn of(stat: &ProcStat) -> Option<Self> {
        let pid_namespace = pid_namespace().ok().filter(|_| has_our_numbers())?;
        Some(Self { pid: stat.number, alive_at: stat.started, pid_namespace })
    }

    /// Whether it has certainly ended.
    pub fn is_gone(self) -> bool {
        matches!(self.presence(), ProcessPresence::Gone | ProcessPresence::Replaced)
    }

    /// Its pid, if that means anything in this PID namespace.
    pub fn local_pid(self) -> Option<Pid> {
        Pid::from_raw(self.pid)
            .filter(|_| pid_namespace().is_ok_and(|ours| ours == self.pid_namespace))
    }

    pub fn presence(self) -> ProcessPresence {
        let Some(pid) = self.local_pid() else { return ProcessPresence::Unseen };
        let number = if has_our_numbers() { Ok(self.pid) } else { number_in_proc(pid) };
        match number.and_then(ProcStat::read) {
            Ok(stat) if stat.started > self.alive_at => ProcessPresence::Replaced,
            Ok(stat) if stat.is_dead() => ProcessPresence::Gone,
            Ok(stat) => ProcessPresence::Alive(stat),
            Err(_) if test_kill_process(pid) == Err(Errno::SRCH) => ProcessPresence::Gone,
            Err(_) => ProcessPresence::Unreadable,
        }
    }

    pub fn alive(self) -> Option<ProcStat> {
        match self.presence() {
            ProcessPresence::Alive(stat) => Some(stat),
            _ => None,
        }
    }

    /// The process, if it has ended and its parent has yet to reap it.
    pub fn zombie(self) -> Option<ProcStat> {
        let stat = self
            .local_pid()
            .filter(|_| has_our_numbers())
            .and_then(|_| ProcStat::read(self.pid).ok());
        stat.filter(|stat| stat.is_dead() && stat.started <= self.alive_at)
    }

    /// False if the other is older than this record of it.
    pub fn could_have_started(self, other: &ProcStat) -> bool {
        // The two clocks are rounded apart.
        other.started + 1 >= self.alive_at
    }

    /// Readable once the process with its pid has exited. None where the kernel has no pidfd.
    pub fn pidfd(self) -> Option<OwnedFd> {
        pidfd_open(self.local_pid()?, PidfdFlags::empty()).ok()
    }
}

fn pid_namespace() -> io::Result<u64> {
    static KNOWN: OnceLock<u64> = OnceLock::new();
    match KNOWN.get() {
        Some(inode) => Ok(*inode),
        None => {
            std::fs::metadata("/proc/self/ns/pid").map(|link| *KNOWN.get_or_init(|| link.ino()))
        }
    }
}

fn number_in_proc(pid: Pid) -> io::Result<i32> {
    let pidfd = pidfd_open(pid, PidfdFlags::empty())?;
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()))?;
    let number = info.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok());
    number.ok_or(io::ErrorKind::InvalidData.into())
}
