//! Tells a process from a later one with the same pid.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use std::sync::OnceLock;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, test_kill_process_group};
use serde::{Deserialize, Serialize};

/// Unique within one boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    /// A moment at which it was alive, in clock ticks since the boot. Any later process with its
    /// pid started after that.
    alive_at: u64,
    pid_namespace: u64,
}

pub enum Presence {
    /// With a pidfd, which becomes readable when the process exits.
    Alive(OwnedFd),
    Gone,
    /// Its pid has gone to another process.
    Replaced,
    /// It belongs to another PID namespace, or the kernel would not say.
    Unseen,
}

impl Process {
    pub fn current() -> io::Result<Self> {
        let millis = super::uptime().num_milliseconds().unsigned_abs();
        let alive_at = millis * rustix::param::clock_ticks_per_second() / 1000;
        Ok(Self {
            pid: rustix::process::getpid().as_raw_pid(),
            alive_at,
            pid_namespace: pid_namespace()?,
        })
    }

    /// Its pid, if that means anything in this PID namespace.
    pub fn local_pid(self) -> Option<Pid> {
        Pid::from_raw(self.pid)
            .filter(|_| pid_namespace().is_ok_and(|ours| ours == self.pid_namespace))
    }

    pub fn presence(self) -> Presence {
        let pidfd = match self.local_pid().map(|pid| pidfd_open(pid, PidfdFlags::empty())) {
            Some(Ok(pidfd)) => pidfd,
            Some(Err(Errno::SRCH)) => return Presence::Gone,
            // The pid now names a thread.
            Some(Err(Errno::INVAL | Errno::NOENT)) => return Presence::Replaced,
            _ => return Presence::Unseen,
        };
        match name_in_proc(&pidfd).and_then(|name| Stat::read(&name)) {
            Ok(stat) if stat.start_ticks > self.alive_at => Presence::Replaced,
            Ok(stat) if stat.is_dead() => Presence::Gone,
            // If it has just exited, the pidfd says so.
            _ => Presence::Alive(pidfd),
        }
    }
}

/// Whether any process of the group still runs. One that nobody has reaped does not.
pub fn group_is_alive(group: Pid) -> bool {
    if test_kill_process_group(group) == Err(Errno::SRCH) {
        return false;
    }
    let Ok(entries) = std::fs::read_dir("/proc") else { return true };
    let stats = entries.flatten().filter_map(|entry| Stat::read(entry.file_name().to_str()?).ok());
    let members: Vec<_> = stats.filter(|stat| stat.group == group.as_raw_pid()).collect();
    members.is_empty() || members.iter().any(|member| !member.is_dead())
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

/// The mounted /proc may number processes as an outer namespace does.
fn name_in_proc(pidfd: &OwnedFd) -> io::Result<String> {
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", pidfd.as_raw_fd()))?;
    let pid = info.lines().find_map(|line| line.strip_prefix("Pid:"));
    pid.map(|pid| pid.trim().to_owned()).ok_or(io::ErrorKind::InvalidData.into())
}

/// Fields of `/proc/PID/stat`.
struct Stat {
    is_zombie: bool,
    group: i32,
    threads: u32,
    start_ticks: u64,
}

impl Stat {
    fn read(pid: &str) -> io::Result<Self> {
        let bytes = std::fs::read(format!("/proc/{pid}/stat"))?;
        Self::parse(&String::from_utf8_lossy(&bytes)).ok_or(io::ErrorKind::InvalidData.into())
    }

    fn parse(text: &str) -> Option<Self> {
        // The name before these fields may hold spaces and brackets.
        let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
        Some(Self {
            is_zombie: fields[0] == "Z",
            group: fields.get(2)?.parse().ok()?,
            threads: fields.get(17)?.parse().ok()?,
            start_ticks: fields.get(19)?.parse().ok()?,
        })
    }

    /// A process whose first thread has exited shows as a zombie while its others run.
    fn is_dead(&self) -> bool {
        self.is_zombie && self.threads <= 1
    }
}
