//! Ends every process below the guard, whatever group or session it has moved to.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getpgid, kill_process, kill_process_group,
    wait, waitid,
};

const PAUSE: Duration = Duration::from_millis(2);

/// SIGTERM, then SIGKILL after the grace. Only the fuse ends the wait for one that will not die.
pub fn end_descendants(grace: Duration) {
    let (kill_at, mut warned) = (Instant::now() + grace, HashSet::new());
    // As each child ends, its own children become the guard's.
    while reap() {
        for child in children() {
            if Instant::now() >= kill_at {
                let _ = kill_process(child, Signal::KILL);
            } else if let Some(group) = getpgid(Some(child)).ok().filter(|it| warned.insert(*it)) {
                let _ = kill_process_group(group, Signal::TERM);
            }
        }
        std::thread::sleep(PAUSE);
    }
}

/// Reaps the children that have ended, and returns whether any is left.
pub fn reap() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            other => return !matches!(other, Err(Errno::CHILD)),
        }
    }
}

/// Each is checked, since the mounted /proc may number processes as an outer namespace does.
fn children() -> impl Iterator<Item = Pid> {
    let list = std::fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    let pids: Vec<_> = list.split(' ').filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect();
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    pids.into_iter().filter(move |pid| waitid(WaitId::Pid(*pid), peek).is_ok())
}
