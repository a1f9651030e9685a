//! This machine: its clocks, its boot and its processes.

mod certificates;
mod process;
mod stat;
mod tree;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use chrono::{SubsecRound, Utc};
use jiff::tz::TimeZone;
use rustix::fs::{Access, MemfdFlags, access, memfd_create};
use rustix::time::{ClockId, clock_gettime};

pub use certificates::{trusted_authorities, with_certificate_remedy};
pub use process::{ProcessIdentity, ProcessPresence};
pub use stat::ProcStat;
pub use tree::{ProcessTag, check_listing, descendants, with_descendants};

use crate::time::{Duration, Time, Zone};

pub fn now() -> Time {
    Utc::now().trunc_subsecs(6)
}

/// The time since the boot. Setting the clock does not move it.
pub fn uptime() -> Duration {
    read_clock(ClockId::Boottime)
}

/// The wall clock as the kernel's timers see it, which libfaketime does not change.
pub fn kernel_clock() -> Duration {
    read_clock(ClockId::Realtime)
}

fn read_clock(clock: ClockId) -> Duration {
    let time = clock_gettime(clock);
    Duration::seconds(time.tv_sec) + Duration::nanoseconds(time.tv_nsec)
}

/// UTC on a host that names none. The error is a `TZ` that is no zone.
pub fn zone() -> Result<Zone, String> {
    match (TimeZone::try_system(), std::env::var("TZ")) {
        (Err(_), Ok(name)) if !name.is_empty() => Err(name),
        (zone, _) => Ok(zone.unwrap_or_else(|_| TimeZone::system()).into()),
    }
}

/// This process's environment, as far as it is text.
pub fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Differs after each boot.
pub fn boot_id() -> io::Result<String> {
    Ok(std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

/// The first process of a container, whose exit ends all the others.
pub fn is_init() -> bool {
    rustix::process::getpid().is_init()
}

/// Where a process in `dir` with that `PATH` looks for the program, in order. It touches no file.
pub fn program_candidates(
    program: &str,
    dir: &Path,
    search_path: &OsStr,
) -> impl Iterator<Item = PathBuf> {
    let folders = if program.contains('/') { OsStr::new("") } else { search_path };
    std::env::split_paths(folders)
        .map(move |folder| dir.join(folder).join(program).components().collect())
}

/// Where it would find the program. One that is given by its path need not exist.
pub fn find_program(program: &str, dir: &Path, search_path: &OsStr) -> io::Result<PathBuf> {
    program_candidates(program, dir, search_path)
        .find(|path| program.contains('/') || is_executable(path))
        .ok_or(io::ErrorKind::NotFound.into())
}

/// Its usual folder is not on an ordinary user's `PATH`.
pub fn sendmail() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let found = folders.map(|folder| folder.join("sendmail")).find(|program| program.is_file());
    found.unwrap_or_else(|| "/usr/sbin/sendmail".into())
}

pub fn is_executable(path: &Path) -> bool {
    access(path, Access::EXEC_OK).is_ok() && path.is_file()
}

/// A file with that text. Unlike a pipe, it needs no writer to stay alive.
pub fn memory_file(text: &str) -> io::Result<File> {
    let mut file = File::from(memfd_create("stdin", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file)
}

/// Hands the heap's free pages back to the kernel. It takes time in proportion to the heap.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: neither touches memory that is in use.
    unsafe {
        // Left to itself this limit only rises, and each thread's heap keeps that much.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 10);
        libc::malloc_trim(0);
    }
}

/// Meant for the daemon alone, and so kept from its children: its database, and its line to systemd.
const DAEMON_ONLY: [&str; 4] =
    ["LANCIO_DATABASE", "NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"];

pub fn remove_daemon_variables(command: &mut Command) -> &mut Command {
    DAEMON_ONLY.into_iter().fold(command, Command::env_remove)
}
