//! The entries of a journal, and what they add up to. A stored format.

use std::path::PathBuf;

use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use crate::folder::{Pipe, SHIM_NAME};
use crate::host::{self, ProcStat, ProcessIdentity, ProcessPresence};
use crate::model::{Deadline, Ending, LeftoversPolicy, OpenRun, Outcome, PastRun, RunLimits};
use crate::time::{Duration, Time, exact_duration};

/// Up to this much of the time that a run takes to begin is not counted against its timeout.
const USUAL_START: Duration = Duration::seconds(1);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum JournalEntry {
    Opened {
        run: OpenRun,
        job: String,
        limits: RunLimits,
    },
    /// By the shim that takes the lock. In format 1 that was the keeper, hence the names.
    Kept {
        keeper: ProcessIdentity,
    },
    Spawned(SpawnRecord),
    /// That process has executed the job's program, or has gone without doing so.
    Executed,
    NotExecuted,
    /// Format 1 has this for `Spawned` and `Executed`.
    Began(SpawnRecord),
    /// Why the run does not begin, or does not stop.
    Delayed {
        cause: String,
    },
    CancelAsked {
        reason: String,
    },
    Stopping(StopRecord),
    /// The main process, where that is not the end of the run or its shim has not reaped it.
    Exited(ExitRecord),
    /// So much of the output is in the daemon's log.
    Logged {
        bytes: u64,
    },
    Ended(Ending),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpawnRecord {
    pub process: ProcessIdentity,
    pub at: Time,
    /// Timeouts go by this, so that setting the clock fires none.
    pub uptime: Duration,
    pub result_file: PathBuf,
    /// The names of the variables that hold secrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masked: Vec<String>,
}

impl SpawnRecord {
    pub(super) fn now(process: ProcessIdentity, result_file: PathBuf, masked: Vec<String>) -> Self {
        Self { process, at: host::now(), uptime: host::uptime(), result_file, masked }
    }
}

/// The run's processes have been sent SIGTERM.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StopRecord {
    pub outcome: Outcome,
    pub reason: String,
    pub uptime: Duration,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ExitRecord {
    pub wait_status: i32,
    pub at: Time,
}

/// All that a journal says.
#[derive(Clone, Debug)]
pub struct JournalRecord {
    pub run: OpenRun,
    pub job: String,
    pub limits: RunLimits,
    /// The shim that took the run last.
    pub holder: Option<ProcessIdentity>,
    pub spawned: Option<SpawnRecord>,
    /// The same, once it has executed the job's program.
    pub began: Option<SpawnRecord>,
    pub delay: Option<String>,
    pub cancel_asked: Option<String>,
    pub stopping: Option<StopRecord>,
    pub exit: Option<ExitRecord>,
    pub logged: Option<u64>,
    pub ending: Option<Ending>,
}

impl JournalRecord {
    /// That of a journal which has only just been created.
    pub fn new(run: OpenRun, job: String, limits: RunLimits) -> Self {
        Self {
            run,
            job,
            limits,
            holder: None,
            spawned: None,
            began: None,
            delay: None,
            cancel_asked: None,
            stopping: None,
            exit: None,
            logged: None,
            ending: None,
        }
    }

    /// None if it is not a journal, or not yet.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        // A line that does not parse was cut short, or comes from a newer lancio.
        let lines = bytes.split(|byte| *byte == b'\n');
        let mut entries = lines.filter_map(|line| serde_json::from_slice(line).ok());
        // A keeper may have noted itself in a journal that a dying daemon left empty.
        let opened = entries.find(|entry| matches!(entry, JournalEntry::Opened { .. }));
        let Some(JournalEntry::Opened { run, job, limits }) = opened else { return None };
        let mut record = Self::new(run, job, limits);
        entries.for_each(|entry| record.apply(entry));
        Some(record)
    }

    pub(super) fn apply(&mut self, entry: JournalEntry) {
        match entry {
            JournalEntry::Opened { .. } => {}
            JournalEntry::Kept { keeper } => self.holder = Some(keeper),
            JournalEntry::Spawned(spawned) => self.spawned = Some(spawned),
            JournalEntry::Executed => (self.began, self.delay) = (self.spawned.clone(), None),
            JournalEntry::NotExecuted => (self.spawned, self.delay) = (None, None),
            JournalEntry::Began(began) => {
                (self.spawned, self.began) = (Some(began.clone()), Some(began))
            }
            JournalEntry::Delayed { cause } => self.delay = Some(cause),
            JournalEntry::CancelAsked { reason } => self.cancel_asked = Some(reason),
            JournalEntry::Stopping(stopping) => self.stopping = Some(stopping),
            JournalEntry::Exited(exit) => self.exit = self.exit.or(Some(exit)),
            JournalEntry::Logged { bytes } => self.logged = Some(bytes),
            JournalEntry::Ended(ending) => self.ending = Some(ending),
        }
    }

    /// Whether it has neither a process nor an end.
    pub(super) fn is_pending(&self) -> bool {
        self.spawned.is_none() && self.ending.is_none()
    }

    /// The uptime at which its timeout falls.
    pub fn timeout_at(&self) -> Option<Duration> {
        let from_beginning =
            self.began.as_ref().and_then(|it| Deadline::of(self.limits, it.uptime));
        match (self.run.deadline, from_beginning) {
            (Some(stored), Some(own)) if !self.limits.release_after_timeout => {
                Some(own.timeout.clamp(stored.timeout, stored.timeout + USUAL_START))
            }
            (stored, own) => stored.or(own).map(|deadline| deadline.timeout),
        }
    }

    /// The uptime at which what is left of it gets SIGKILL. A SIGTERM that came late, as on a host
    /// that was frozen, earns no grace past the moment at which other hosts give the run up.
    pub fn kill_at(&self) -> Option<Duration> {
        let graced = self.stopping.as_ref()?.uptime + self.limits.kill_after;
        let given_up = self.run.deadline.filter(|_| self.limits.release_after_timeout);
        Some(given_up.map_or(graced, |deadline| deadline.kill.min(graced)))
    }

    /// The outcome and the reason, if it should be stopped by now.
    pub fn must_stop(&self, uptime: Duration) -> Option<(Outcome, String)> {
        let timed_out = self.timeout_at().filter(|at| uptime >= *at).map(|_| {
            // A reload may have removed the timeout since the start.
            let length =
                self.limits.timeout.map(|timeout| format!(" of {}", exact_duration(timeout)));
            let length = length.unwrap_or_default();
            let reason = match (&self.began, &self.delay) {
                (Some(_), _) => format!("it ran past its timeout{length}"),
                (None, None) => format!("its timeout{length} passed before it could begin"),
                (None, Some(why)) => {
                    format!("its timeout{length} passed before it could begin: {why}")
                }
            };
            (Outcome::TimedOut, reason)
        });
        self.cancel_asked.clone().map(|reason| (Outcome::Cancelled, reason)).or(timed_out)
    }

    /// What keeps whoever holds the run from seeing to it, if the kernel shows anything.
    pub fn shim_problem(&self) -> Option<String> {
        match self.holder?.presence() {
            // What it waits for says more.
            ProcessPresence::Alive(shim) if self.delay.is_some() && !shim.is_stopped() => None,
            ProcessPresence::Alive(shim) => Some(format!("its {shim} {}", shim.hindrance()?)),
            ProcessPresence::Gone | ProcessPresence::Replaced if self.spawned.is_some() => {
                Some("its shim has died, and no other has taken its place".into())
            }
            _ => None,
        }
    }

    /// For a run that has begun and is not being stopped: why its end would go unnoticed, or has.
    pub fn why_unfollowed(&self) -> Option<String> {
        let is_over = self.limits.leftovers != LeftoversPolicy::Wait
            && self.began.as_ref()?.process.is_gone();
        match self.holder?.presence() {
            _ if is_over => self.shim_problem().or(Some(
                "its process has ended, but the end cannot be written to its journal".into(),
            )),
            // One that waits for the disk is only slow.
            ProcessPresence::Alive(shim) if !shim.is_stopped() => None,
            _ => self.shim_problem(),
        }
    }

    /// Whether the run is over once its main process is.
    pub(super) fn ends_with_main(&self) -> bool {
        self.stopping.is_none() && self.limits.leftovers == LeftoversPolicy::Keep
    }

    /// The run has one of these, depending on whether its output is masked.
    pub(super) fn pipes(&self) -> [Pipe; 2] {
        [false, true].map(|is_masked| Pipe {
            run: self.run.id,
            limit: self.limits.output_bytes,
            is_masked,
        })
    }

    /// Has it look at the journal. One that has just died has a successor, which does so anyway.
    pub(super) fn wake_holder(&self) {
        let _ =
            self.holder.and_then(ProcessIdentity::alive).map(|holder| holder.signal(Signal::USR1));
    }

    /// Its shim, if that lives.
    pub fn shim(&self) -> Option<ProcStat> {
        self.holder?.alive().filter(|holder| holder.name.as_bytes() == SHIM_NAME.to_bytes())
    }
}

impl From<JournalRecord> for PastRun {
    fn from(JournalRecord { run, job, ending, .. }: JournalRecord) -> Self {
        Self { run, job, ending }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Job;

    #[test]
    fn a_stored_deadline_holds_though_the_job_s_limits_have_changed_since() {
        let at = Duration::seconds;
        let deadline = Some(Deadline { timeout: at(100), kill: at(101) });
        let limits = RunLimits { release_after_timeout: true, ..Job::default().limits };
        let mut record =
            JournalRecord::new(OpenRun { deadline, ..OpenRun::example(1) }, "a".into(), limits);
        assert_eq!(record.must_stop(at(99)), None);
        let (outcome, reason) = record.must_stop(at(100)).unwrap();
        record.apply(JournalEntry::Stopping(StopRecord { outcome, reason, uptime: at(100) }));
        assert_eq!((outcome, record.kill_at()), (Outcome::TimedOut, Some(at(101))));
    }
}
