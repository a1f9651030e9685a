//! Signals for processes that may end at any moment.

use rustix::process::{Pid, kill_process};

use crate::support::*;

/// Stopped until this is dropped.
pub struct Frozen(Vec<u32>);

impl Frozen {
    /// Lists the processes again until it has them all, since they may be forking.
    pub fn all(list: impl Fn() -> Vec<u32>) -> Self {
        let mut frozen = Self(Vec::new());
        loop {
            let fresh: Vec<_> = list().into_iter().filter(|pid| !frozen.0.contains(pid)).collect();
            if fresh.is_empty() {
                return frozen;
            }
            signal_all(&fresh, Signal::STOP);
            frozen.0.extend(&fresh);
            wait_until("processes to stop", || fresh.iter().all(|pid| !can_run(*pid)));
        }
    }

    pub fn one(pid: u32) -> Self {
        Self::all(|| vec![pid])
    }

    pub fn kill(mut self) {
        let pids = std::mem::take(&mut self.0);
        signal_all(&pids, Signal::KILL);
        wait_until("processes to die", || !pids.iter().copied().any(is_alive));
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        signal_all(&self.0, Signal::CONT);
    }
}

pub fn signal_all(pids: &[u32], signal: Signal) {
    for pid in pids.iter().filter_map(|pid| Pid::from_raw(pid.cast_signed())) {
        let _ = kill_process(pid, signal);
    }
}

/// The fields of `/proc/PID/stat` from the third, the state, on. None for a process that is gone.
pub fn stat(pid: u32) -> Vec<String> {
    let line = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let (_, fields) = line.rsplit_once(')').unwrap_or_default();
    fields.split_whitespace().map(str::to_owned).collect()
}

pub fn parent(pid: u32) -> Option<u32> {
    stat(pid).get(1)?.parse().ok()
}

/// A shell whose `vfork` child was stopped never stops itself, but cannot run either.
fn can_run(pid: u32) -> bool {
    stat(pid).first().is_some_and(|state| state == "R" || state == "S")
}
