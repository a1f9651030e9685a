//! One process as /proc shows it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{Mode, OFlags, openat};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, kill_process, pidfd_send_signal};

/// Its numbers are those of the mounted /proc, which may belong to an outer PID namespace.
#[derive(Clone, Debug)]
pub struct ProcStat {
    pub number: i32,
    pub name: String,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// In clock ticks since the boot.
    pub started: u64,
    state: char,
    threads: u32,
}

impl ProcStat {
    pub fn read(number: i32) -> io::Result<Self> {
        Self::parse(File::open(format!("/proc/{number}/stat"))?)
    }

    pub fn own() -> io::Result<Self> {
        Self::parse(File::open("/proc/self/stat")?)
    }

    /// Every process that this user may see.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::numbers().filter_map(|number| Self::read(number).ok())
    }

    pub(super) fn numbers() -> impl Iterator<Item = i32> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    fn parse(mut file: File) -> io::Result<Self> {
        let mut bytes = [0; 1024];
        let length = file.read(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes[..length]);
        let parsed = || {
            // The name may hold spaces and brackets.
            let (head, rest) = text.rsplit_once(") ")?;
            let (number, name) = head.split_once(" (")?;
            let fields: Vec<_> = rest.split(' ').collect();
            Some(Self {
                number: number.parse().ok()?,
                name: name.to_owned(),
                state: fields[0].chars().next()?,
                parent: fields.get(1)?.parse().ok()?,
                group: fields.get(2)?.parse().ok()?,
                session: fields.get(3)?.parse().ok()?,
                threads: fields.get(17)?.parse().ok()?,
                started: fields.get(19)?.parse().ok()?,
            })
        };
        parsed().ok_or(io::ErrorKind::InvalidData.into())
    }

    /// A process whose first thread has exited shows as a zombie while its others run.
    pub fn is_dead(&self) -> bool {
        matches!(self.state, 'Z' | 'X') && self.threads <= 1
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.number, self.started) == (other.number, other.started)
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.state, 'T' | 't')
    }

    /// Why it cannot get on, if the kernel says so.
    pub fn hindrance(&self) -> Option<&'static str> {
        match self.state {
            _ if self.is_stopped() => Some("is stopped"),
            'D' => Some("is frozen, or waits for a disk or mount"),
            _ => None,
        }
    }

    /// One of its entries in /proc.
    pub fn path(&self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.number).into()
    }

    /// The real user, which running a setuid program does not change.
    pub fn user(&self) -> Option<u32> {
        let status = fs::read(self.path("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let users = status.lines().find_map(|line| line.strip_prefix("Uid:"))?;
        users.split_whitespace().next()?.parse().ok()
    }

    /// What it was executed with.
    pub fn environment(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let variable = |entry: Vec<u8>| {
            let (name, value) = entry.split_at(memchr::memchr(b'=', &entry)?);
            Some((name.to_vec(), value[1..].to_vec()))
        };
        self.strings("environ").into_iter().filter_map(variable).collect()
    }

    /// Its command line, which any user can read.
    pub fn arguments(&self) -> Vec<OsString> {
        self.strings("cmdline").into_iter().map(OsString::from_vec).collect()
    }

    fn strings(&self, entry: &str) -> Vec<Vec<u8>> {
        let bytes = fs::read(self.path(entry)).unwrap_or_default();
        bytes.split(|byte| *byte == 0).map(Vec::from).collect()
    }

    /// Each open descriptor's entry in /proc, with the path that it leads to.
    pub fn descriptors(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
        let entries = fs::read_dir(self.path("fd")).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some((entry.path(), fs::read_link(entry.path()).ok()?)))
    }

    /// Never reaches a later process with its number.
    pub fn signal(&self, signal: Signal) -> Result<(), Errno> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(self.path(""), flags, Mode::empty())?;
        let now = Self::parse(openat(&folder, "stat", flags, Mode::empty())?.into());
        if !now.is_ok_and(|now| now.is_same(self)) {
            return Err(Errno::SRCH);
        }
        match (pidfd_send_signal(folder.as_fd(), signal), Pid::from_raw(self.number)) {
            // An old kernel, or a seccomp filter.
            (Err(Errno::NOSYS | Errno::PERM), Some(pid)) if has_our_numbers() => {
                kill_process(pid, signal)
            }
            (result, _) => result,
        }
    }
}

impl std::fmt::Display for ProcStat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "process {} ({})", self.number, self.name)
    }
}

/// Whether the mounted /proc numbers processes as this PID namespace does.
pub(super) fn has_our_numbers() -> bool {
    static IS_KNOWN: AtomicBool = AtomicBool::new(false);
    let is_ours = |own: PathBuf| own.as_os_str() == getpid().to_string().as_str();
    let has_them = IS_KNOWN.load(Relaxed) || fs::read_link("/proc/self").is_ok_and(is_ours);
    IS_KNOWN.store(has_them, Relaxed);
    has_them
}
