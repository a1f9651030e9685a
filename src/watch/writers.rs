//! Asks the kernel whether anybody has a file open for writing: it then refuses a read lease.

use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags, fstatfs, open};

const F_SETSIG: libc::c_int = 10;
/// NFS, and SMB in its two versions. They refuse a lease that the server has not delegated.
const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

/// False too where the kernel will not say, as for another user's file.
pub(super) fn has_writer(path: &Path) -> bool {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let Ok(file) = open(path, flags, Mode::empty()) else { return false };
    // SAFETY: each call takes only numbers, and the descriptor is open.
    let set =
        |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) } == 0;
    // A writer that came during the lease would otherwise end this process with SIGIO.
    if !set(F_SETSIG, libc::SIGURG) {
        return false;
    } else if set(libc::F_SETLEASE, libc::F_RDLCK) {
        // Closing would not end it if a child had just inherited the descriptor.
        set(libc::F_SETLEASE, libc::F_UNLCK);
        return false;
    }
    let is_refused = std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN);
    let is_on_network =
        |kind| NETWORK_FILE_SYSTEMS.into_iter().any(|it| u32::try_from(kind) == Ok(it));
    is_refused && fstatfs(&file).is_ok_and(|system| !is_on_network(system.f_type))
}
