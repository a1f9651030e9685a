//! Holds a run's journal, and stops its processes when the journal says so.

use std::io;

use rustix::process::Signal;

use super::journal::Journal;
use super::launch_error::LaunchError;
use super::processes::RunProcesses;
use super::record::{JournalEntry, JournalRecord, StopRecord};
use crate::folder::Folder;
use crate::host::{self, ProcStat};
use crate::model::Outcome;
use crate::time::Duration;

/// A process that is still there so long after SIGKILL is worth naming.
const SLOW_TO_DIE: Duration = Duration::seconds(1);

pub(super) struct RunStopper {
    pub journal: Journal,
    /// The length that the journal had before this shim took it.
    pub claimed_length: u64,
    /// It is kept up even when the journal cannot be written.
    pub record: JournalRecord,
    pub processes: RunProcesses,
    /// Whether there is something new in the journal for the daemon.
    pub has_changed: bool,
    /// Its process could not execute. A copy of the journal may still say that there is one.
    pub has_failed_to_execute: bool,
}

/// When to poll next for something that no event announces: often at first, and then seldom.
pub(super) fn next_look(since: Duration) -> Duration {
    let uptime = host::uptime();
    uptime + ((uptime - since) / 4).clamp(Duration::milliseconds(10), Duration::seconds(1))
}

impl RunStopper {
    /// A full disk must not keep a timeout from working, so a failure to write is passed over.
    pub fn note(&mut self, entry: JournalEntry) {
        let _ = self.journal.append(&entry);
        self.record.apply(entry);
        self.has_changed = true;
    }

    pub fn note_delay(&mut self, cause: String) {
        if self.record.delay.as_ref() != Some(&cause) {
            self.note(JournalEntry::Delayed { cause });
        }
    }

    /// Takes in what others have written.
    pub fn read_journal(&mut self) {
        self.take_in(self.journal.record());
    }

    /// Likewise, from a copy that has taken the journal's place.
    pub fn read_copy(&mut self, folder: &Folder) {
        self.take_in(Journal::read(folder, self.record.run.id));
    }

    fn take_in(&mut self, read: io::Result<Option<JournalRecord>>) {
        if let Ok(Some(JournalRecord { run, cancel_asked, exit, .. })) = read
            && run == self.record.run
        {
            self.record.cancel_asked = cancel_asked.or(self.record.cancel_asked.take());
            self.record.exit = self.record.exit.or(exit);
        }
    }

    /// The uptime at which [`Self::enforce`] next has something to do.
    pub fn deadline(&self) -> Option<Duration> {
        let due = self.record.kill_at().or(self.record.timeout_at())?;
        Some(if host::uptime() >= due { next_look(due) } else { due })
    }

    /// Sends the signals that are due.
    pub fn enforce(&mut self) {
        let uptime = host::uptime();
        if let Some((outcome, reason)) = self.record.must_stop(uptime) {
            self.stop(outcome, reason);
        }
        if let Some(kill_at) = self.record.kill_at().filter(|kill_at| uptime >= *kill_at) {
            let left = self.processes.signal(Signal::KILL);
            if uptime >= kill_at + SLOW_TO_DIE && !self.processes.are_gone() {
                self.note_delay(out_of_reach(&left).unwrap_or_else(|| survivor_cause(&left)));
            }
        }
    }

    pub fn stop(&mut self, outcome: Outcome, reason: String) {
        if self.record.stopping.is_none() {
            self.note(JournalEntry::Stopping(StopRecord {
                outcome,
                reason,
                uptime: host::uptime(),
            }));
            self.terminate();
        }
    }

    pub fn terminate(&mut self) {
        let refused = out_of_reach(&self.processes.signal(Signal::TERM));
        // A suspended process would never act on it.
        self.processes.signal(Signal::CONT);
        if let Some(cause) = refused {
            self.note_delay(cause);
        }
    }
}

fn out_of_reach(signalled: &[(ProcStat, bool)]) -> Option<String> {
    let (process, _) = signalled.iter().find(|(_, is_in_reach)| !is_in_reach)?;
    Some(format!("its {process} runs as another user, and only root can end it"))
}

fn survivor_cause(killed: &[(ProcStat, bool)]) -> String {
    if let Err(error) = host::check_listing() {
        return LaunchError::of_host(&error).into_cause();
    }
    match killed.first() {
        Some((process, _)) => {
            format!(
                "its {process} {} after SIGKILL",
                process.hindrance().unwrap_or("is still there")
            )
        }
        None => "one of its processes is hidden from this user, and only root can end it".into(),
    }
}
