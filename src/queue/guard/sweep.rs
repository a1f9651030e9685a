//! Ends every process below the guard, whatever group or session it has moved to.

use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Signal, WaitOptions, wait};

use crate::host;

const PAUSE: Duration = Duration::from_millis(2);

/// SIGTERM, then SIGKILL after the grace. Only the dead man's switch ends the wait for one that will not die.
pub fn end_descendants(grace: Duration) {
    let kill_at = Instant::now() + grace;
    // Once, so that what a command starts in order to clean up is spared.
    signal_all(Signal::TERM);
    while reap() {
        if Instant::now() >= kill_at {
            signal_all(Signal::KILL);
        }
        std::thread::sleep(PAUSE);
    }
}

fn signal_all(signal: Signal) {
    for process in host::descendants() {
        let _ = process.signal(signal);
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
