//! One run whose process has begun, from then until its end is in the journal.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::{Pid, Signal, kill_process_group};

use super::journal::{Began, Entry, Journal, Record, Stopping};
use super::{Output, drain, result_file};
use crate::folder::Folder;
use crate::host::{self, Presence};
use crate::model::{Deadline, Ending, Limits, Outcome, RunId};
use crate::time::{Duration, Time, spell};

/// How long the daemon gets to pass on the exit status of an adopted process.
const STATUS_WAIT: Duration = Duration::seconds(1);
/// No event tells that a group has emptied.
const GROUP_POLL: Duration = Duration::milliseconds(20);

pub(super) struct Ward {
    pub journal: Journal,
    run: RunId,
    limits: Limits,
    began: Began,
    /// The uptime at which its timeout falls.
    timeout_at: Option<Duration>,
    /// In a cluster, the uptime after which other hosts may take it to be over.
    given_up_at: Option<Duration>,
    /// None if signals cannot reach the group, or could reach another in its place.
    group: Option<Pid>,
    life: Life,
    stopping: Option<Stopping>,
    killed: bool,
    /// Why some of its output could not be kept.
    pub output_loss: Option<io::Error>,
}

enum Life {
    Child,
    Adopted {
        pidfd: OwnedFd,
    },
    /// In another PID namespace: it counts as alive while its FIFO is open.
    Unseen,
    /// Its exit status may yet come from the daemon. `at` is none if nobody saw it go.
    Vanished {
        at: Option<Time>,
        wait_until: Duration,
    },
    Exited {
        at: Time,
        status: ExitStatus,
    },
}

impl Ward {
    pub fn of_child(journal: Journal, record: Record, began: Began) -> Self {
        let Record { run, limits, stopping, .. } = record;
        let group = Pid::from_raw(began.process.pid);
        let deadline = run.deadline.or(Deadline::of(limits, began.uptime));
        Self {
            journal,
            run: run.id,
            limits,
            began,
            timeout_at: deadline.map(|deadline| deadline.timeout),
            given_up_at: run.deadline.map(|deadline| deadline.kill),
            group,
            life: Life::Child,
            stopping,
            killed: false,
            output_loss: None,
        }
    }

    pub fn adopt(journal: Journal, record: Record, began: Began) -> Self {
        let vanished = Life::Vanished { at: None, wait_until: host::uptime() + STATUS_WAIT };
        let group = began.process.local_pid();
        let (life, group) = match began.process.presence() {
            Presence::Alive(pidfd) => (Life::Adopted { pidfd }, group),
            Presence::Gone => (vanished, group),
            Presence::Replaced => (vanished, None),
            Presence::Unseen => (Life::Unseen, None),
        };
        Self { group, life, ..Self::of_child(journal, record, began) }
    }

    pub fn pid(&self) -> i32 {
        self.began.process.pid
    }

    pub fn pidfd(&self) -> Option<BorrowedFd<'_>> {
        match &self.life {
            Life::Adopted { pidfd } => Some(pidfd.as_fd()),
            _ => None,
        }
    }

    /// Returns false if the process that was reaped cannot have been this one.
    pub fn reaped(&mut self, pid: i32, status: ExitStatus) -> bool {
        let at = match self.life {
            _ if pid != self.pid() || self.group.is_none() => return false,
            Life::Exited { .. } => return false,
            Life::Vanished { at: Some(at), .. } => at,
            _ => host::now(),
        };
        self.life = Life::Exited { at, status };
        true
    }

    pub fn vanished(&mut self) {
        if matches!(self.life, Life::Adopted { .. }) {
            self.life =
                Life::Vanished { at: Some(host::now()), wait_until: host::uptime() + STATUS_WAIT };
        }
    }

    pub fn output_closed(&mut self) {
        if matches!(self.life, Life::Unseen) {
            self.life = Life::Vanished { at: None, wait_until: host::uptime() };
        }
    }

    pub fn heed_cancel(&mut self) {
        if let Ok(Some(Record { cancel_asked: Some(reason), .. })) = self.journal.record() {
            self.stop(Outcome::Cancelled, reason);
        }
    }

    /// The uptime at which [`Self::is_over`] should next be asked, if nothing happens before.
    pub fn deadline(&self) -> Option<Duration> {
        match (&self.life, &self.stopping) {
            (Life::Exited { .. } | Life::Vanished { .. }, Some(_)) => {
                Some(host::uptime() + GROUP_POLL)
            }
            (Life::Vanished { wait_until, .. }, None) => Some(*wait_until),
            (_, Some(_)) => self.kill_at(),
            (_, None) => self.timeout_at,
        }
    }

    /// Sends the signals that are due, and says whether the run has ended.
    pub fn is_over(&mut self, uptime: Duration) -> bool {
        if self.timeout_at.is_some_and(|at| uptime >= at) {
            // A reload may have removed the timeout since the start, but other hosts count on it.
            let length = self.limits.timeout.map(|timeout| format!(" of {}", spell(timeout)));
            let reason = format!("it ran past its timeout{}", length.unwrap_or_default());
            self.stop(Outcome::TimedOut, reason);
        }
        if self.kill_at().is_some_and(|kill_at| uptime >= kill_at) {
            self.signal(Signal::KILL);
            self.killed = true;
        }
        let main_is_over = match self.life {
            Life::Child | Life::Adopted { .. } | Life::Unseen => false,
            Life::Vanished { wait_until, .. } => uptime >= wait_until,
            Life::Exited { .. } => true,
        };
        main_is_over && !self.group_lingers()
    }

    /// A SIGTERM that came late, as on a host that was frozen, earns no grace past `given_up_at`.
    fn kill_at(&self) -> Option<Duration> {
        let stopping = self.stopping.as_ref().filter(|_| !self.killed)?;
        self.given_up_at.into_iter().chain([stopping.uptime + self.limits.kill_after]).min()
    }

    fn group_lingers(&self) -> bool {
        self.stopping.is_some() && self.group.is_some_and(host::group_is_alive)
    }

    fn stop(&mut self, outcome: Outcome, reason: String) {
        if self.stopping.is_some() || !matches!(self.life, Life::Child | Life::Adopted { .. }) {
            return;
        }
        let stopping = Stopping { outcome, reason, uptime: host::uptime() };
        // A full disk must not keep a timeout from working.
        let _ = self.journal.append(&Entry::Stopping(stopping.clone()));
        self.stopping = Some(stopping);
        self.signal(Signal::TERM);
        // A suspended process would never act on it.
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        let _ = self.group.map(|group| kill_process_group(group, signal));
    }

    pub fn ending(&self, folder: &Folder) -> Ending {
        let mut ending =
            lost(folder, self.run, self.began.at, "its keeper died, and its exit status with it");
        ending.records = result_file::collect(&self.began.result_file);
        match self.life {
            Life::Exited { at, status } => {
                ending.outcome =
                    if status.success() { Outcome::Succeeded } else { Outcome::Failed };
                (ending.exit_code, ending.signal) = (status.code(), status.signal());
                let loss = self.output_loss.as_ref();
                (ending.ended, ending.reason) =
                    (at, loss.map(|error| format!("some output was not kept: {error}")));
            }
            Life::Vanished { at: Some(at), .. } => ending.ended = at,
            _ => {}
        }
        match &self.stopping {
            Some(Stopping { outcome, reason, .. }) => {
                Ending { outcome: *outcome, ended: host::now(), ..ending.because(reason) }
            }
            None => ending,
        }
    }
}

/// It ends at the run's last sign of life, so that later occurrences count as missed.
fn lost(folder: &Folder, run: RunId, started: Time, reason: &str) -> Ending {
    let (output_bytes, last_output) = Output::measure(folder, run);
    let ended = last_output
        .map_or(started, |time| chrono::SubsecRound::trunc_subsecs(time, 6).max(started));
    Ending { output_bytes, ..Ending::new(Outcome::Lost, started, ended).because(reason) }
}

/// Writes the end of every run that is provably over and has no keeper to say so. A daemon does
/// this first, so that its first decisions take no dead run for a live one.
pub fn settle_orphans(folder: &Folder, boot: &str) {
    for run in folder.journals() {
        let Ok(Some(journal)) = Journal::claim(folder, run) else { continue };
        let Ok(Some(record @ Record { ending: None, .. })) = journal.record() else { continue };
        let started = record.began.as_ref().map_or(record.run.started, |began| began.at);
        if record.run.boot != boot {
            let ending = lost(folder, run, started, "the host restarted while it ran");
            let _ = std::fs::remove_file(folder.result(run));
            let _ = journal.append(&Entry::Ended(ending));
        } else if let Some(began) = record.began.clone() {
            let mut ward = Ward::adopt(journal, record, began);
            if !drain::is_held(folder, run, ward.limits.output_bytes) {
                ward.output_closed();
            }
            if matches!(ward.life, Life::Vanished { .. }) && !ward.group_lingers() {
                let _ = ward.journal.append(&Entry::Ended(ward.ending(folder)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;

    use super::*;
    use crate::model::{Job, OpenRun};

    #[test]
    fn a_deadline_holds_though_the_jobs_limits_have_changed_since() {
        let place = tempfile::tempdir().unwrap();
        let folder = Folder::of(place.path(), "default");
        folder.prepare().unwrap();
        let timeout = host::uptime();
        let deadline = Deadline { timeout, kill: timeout + Duration::seconds(1) };
        let run = OpenRun { deadline: Some(deadline), ..OpenRun::example(1) };
        Journal::create(&folder, &run, "job", Job::default().limits).unwrap();
        let journal = Journal::claim(&folder, run.id).unwrap().unwrap();
        let record = journal.record().unwrap().unwrap();

        let mut job =
            std::process::Command::new("sleep").arg("5").process_group(0).spawn().unwrap();
        let mut process = host::Process::current().unwrap();
        process.pid = job.id().cast_signed();
        let mut ward = Ward::of_child(journal, record, Began::now(process, folder.result(run.id)));
        assert!(!ward.is_over(deadline.timeout));
        assert_eq!(ward.deadline(), Some(deadline.kill));
        assert_eq!(job.wait().unwrap().signal(), Some(libc::SIGTERM));
        assert_eq!(ward.ending(&folder).outcome, Outcome::TimedOut);
    }
}
