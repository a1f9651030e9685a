//! The processes that belong to a run.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group};

use super::marks::RunMarks;
use super::usage::UsageMeter;
use crate::host::{self, ProcStat};

pub(super) enum RunProcesses {
    /// All that are below this shim. `main` leads a group, and is set until it is reaped.
    Own { main: Option<Pid>, are_gone: bool },
    /// Of a run whose shim has died. `seen` has those of the last look, in case one has no mark.
    Adopted { marks: RunMarks, session: Option<i32>, seen: Vec<ProcStat> },
}

impl RunProcesses {
    pub fn own(main: Option<Pid>) -> Self {
        Self::Own { main, are_gone: false }
    }

    /// The session counts only if its leader is there to prove that the number is still the run's.
    pub fn adopted(marks: RunMarks, main: Option<ProcStat>) -> Self {
        let session = main.as_ref().filter(|main| main.session == main.number).map(|it| it.session);
        Self::Adopted { marks, session, seen: main.into_iter().collect() }
    }

    pub fn list(&mut self) -> Vec<ProcStat> {
        match self {
            Self::Own { are_gone: true, .. } => Vec::new(),
            Self::Own { .. } => host::descendants(),
            // Or it would forget those that have no mark.
            Self::Adopted { seen, .. } if host::check_listing().is_err() => seen.clone(),
            Self::Adopted { marks, session, seen } => {
                *seen = host::with_descendants(|process| {
                    Some(process.session) == *session
                        || seen.iter().any(|known| known.is_same(process))
                        || marks.are_on(process)
                });
                session.take_if(|session| seen.iter().all(|process| process.session != *session));
                seen.clone()
            }
        }
    }

    pub fn are_gone(&mut self) -> bool {
        match self {
            Self::Own { are_gone, .. } => *are_gone,
            Self::Adopted { .. } => self.list().is_empty() && host::check_listing().is_ok(),
        }
    }

    /// Reaps the children that have ended, adding up what they took. Returns the main one's status.
    pub fn reap(&mut self, meter: &mut UsageMeter) -> Option<ExitStatus> {
        let Self::Own { main, are_gone } = self else { return None };
        let mut main_status = None;
        loop {
            // SAFETY: `rusage` is plain integers.
            let (mut status, mut took) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
            // SAFETY: both pointers are to values of the right types, which outlive the call.
            let pid = unsafe {
                libc::wait4(-1, &raw mut status, libc::WNOHANG | libc::__WALL, &raw mut took)
            };
            if pid <= 0 {
                *are_gone = pid < 0;
                return main_status;
            }
            meter.add_reaped(&took);
            if main.take_if(|main| main.as_raw_pid() == pid).is_some() {
                main_status = Some(ExitStatus::from_raw(status));
            }
        }
    }

    /// Returns each one that was there, with whether it may be signalled by this user.
    pub fn signal(&mut self, signal: Signal) -> Vec<(ProcStat, bool)> {
        // Listed first, so that what a script starts in order to clean up is spared.
        let processes = self.list();
        let group = match *self {
            // In one call, so that none in it can fork its way past.
            Self::Own { main, .. } => main.filter(|main| kill_process_group(*main, signal).is_ok()),
            Self::Adopted { .. } => None,
        };
        let send = |process: ProcStat| {
            let has_had_it = group.is_some_and(|group| group.as_raw_pid() == process.group);
            let sent =
                if has_had_it && signal == Signal::TERM { Ok(()) } else { process.signal(signal) };
            (process, sent != Err(Errno::PERM))
        };
        processes.into_iter().map(send).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// It only lists, so that a fault here signals nobody.
    #[test]
    fn an_adopted_run_has_its_own_process_and_no_other() {
        let sleep = || Command::new("sleep").arg("600").spawn().unwrap();
        let [own, other] = [sleep(), sleep()];
        let main = ProcStat::read(own.id().cast_signed()).unwrap();
        let mut run = RunProcesses::adopted(RunMarks::example(&main), Some(main.clone()));
        let listed: Vec<_> = run.list().iter().map(|process| process.number).collect();
        for mut child in [own, other] {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        assert_eq!(listed, [main.number]);
    }
}
