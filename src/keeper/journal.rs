//! The evidence about one run: a file of JSON lines that is only appended to. A stored format.
//!
//! The daemon creates it once the start is in the store, and removes it once the end is. In
//! between, only the holder of its lock may start the run or write its end. The job's process
//! inherits that lock until it executes, and writes `Began` first. So within one boot, a journal
//! that is unlocked and has no `Began` proves that the run never began.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

use rustix::process::{Signal, pidfd_send_signal};
use serde::{Deserialize, Serialize};

use crate::folder::{self, Folder};
use crate::host::{self, Presence, Process};
use crate::model::{Ending, Limits, OpenRun, Outcome, PastRun, RunId};
use crate::time::{Duration, Time};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    Opened { run: OpenRun, job: String, limits: Limits },
    Kept { keeper: Process },
    Began(Began),
    CancelAsked { reason: String },
    Stopping(Stopping),
    Ended(Ending),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Began {
    pub process: Process,
    pub at: Time,
    /// Timeouts count from this, so that setting the clock fires none.
    pub uptime: Duration,
    pub result_file: PathBuf,
}

impl Began {
    pub(super) fn now(process: Process, result_file: PathBuf) -> Self {
        Self { process, at: host::now(), uptime: host::uptime(), result_file }
    }
}

/// The run's group has been sent SIGTERM.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stopping {
    pub outcome: Outcome,
    pub reason: String,
    pub uptime: Duration,
}

/// All that a journal says.
#[derive(Debug)]
pub struct Record {
    pub run: OpenRun,
    pub job: String,
    pub limits: Limits,
    pub keeper: Option<Process>,
    pub began: Option<Began>,
    pub cancel_asked: Option<String>,
    pub stopping: Option<Stopping>,
    pub ending: Option<Ending>,
}

impl Record {
    /// Its beginning, unless the process then failed to execute the job's program.
    pub fn executed(&self) -> Option<&Began> {
        let exec_failed =
            |began: &Began| self.ending.as_ref().is_some_and(|ending| ending.started != began.at);
        self.began.as_ref().filter(|began| !exec_failed(began))
    }
}

impl From<Record> for PastRun {
    fn from(Record { run, job, ending, .. }: Record) -> Self {
        Self { run, job, ending }
    }
}

pub struct Journal(File);

impl Journal {
    pub fn create(folder: &Folder, run: &OpenRun, job: &str, limits: Limits) -> io::Result<()> {
        let opened = Entry::Opened { run: run.clone(), job: job.to_owned(), limits };
        let mut file = folder::open_private(&folder.journal(run.id))?;
        // After a crash in here the file may hold a part of this entry, but never more.
        file.seek(io::SeekFrom::End(0))?;
        Self(file).append(&opened)
    }

    /// None if the run has no journal.
    pub fn read(folder: &Folder, run: RunId) -> io::Result<Option<Record>> {
        match File::open(folder.journal(run)) {
            Ok(file) => Self(file).record(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn remove(folder: &Folder, run: RunId) {
        // One that stays is swept at the next start.
        let _ = fs::remove_file(folder.journal(run));
    }

    /// For a run that the store has closed. Such a journal would never get an end.
    pub fn remove_if_never_begun(folder: &Folder, run: RunId) {
        let Ok(Some(journal)) = Self::claim(folder, run) else { return };
        if matches!(journal.record(), Ok(None | Some(Record { began: None, ending: None, .. }))) {
            Self::remove(folder, run);
        }
    }

    /// Works whichever keeper holds the run, and before any does.
    pub fn ask_to_cancel(folder: &Folder, run: RunId, reason: &str) -> io::Result<()> {
        let journal = Self::open(folder, run)?;
        journal.append(&Entry::CancelAsked { reason: reason.to_owned() })?;
        let keeper = journal.record()?.and_then(|record| record.keeper);
        if let Some(Presence::Alive(keeper)) = keeper.map(Process::presence) {
            pidfd_send_signal(keeper, Signal::USR1)?;
        }
        Ok(())
    }

    /// Blocks until no keeper holds the run.
    pub fn wait_until_free(folder: &Folder, run: RunId) -> io::Result<()> {
        let journal = Self::open(folder, run)?;
        journal.0.lock()?;
        journal.release();
        Ok(())
    }

    /// None if another process holds the run.
    pub(super) fn claim(folder: &Folder, run: RunId) -> io::Result<Option<Self>> {
        let journal = Self::open(folder, run)?;
        match journal.0.try_lock() {
            Ok(()) => Ok(Some(journal)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Unlocks even if a child between fork and exec still shares the descriptor.
    pub(super) fn release(&self) {
        let _ = self.0.unlock();
    }

    pub(super) fn append(&self, entry: &Entry) -> io::Result<()> {
        // The line break comes first, to part this entry from one that a full disk cut short.
        let mut line = vec![b'\n'];
        serde_json::to_writer(&mut line, entry)?;
        (&self.0).write_all(&line)
    }

    pub(super) fn record(&self) -> io::Result<Option<Record>> {
        let mut bytes = Vec::new();
        (&self.0).rewind()?;
        (&self.0).read_to_end(&mut bytes)?;
        // A line that does not parse was cut short, or comes from a newer lancio.
        let lines = bytes.split(|byte| *byte == b'\n');
        let mut entries = lines.filter_map(|line| serde_json::from_slice(line).ok());
        // A keeper may have noted itself in a journal that a dying daemon left empty.
        let opened = entries.find(|entry| matches!(entry, Entry::Opened { .. }));
        let Some(Entry::Opened { run, job, limits }) = opened else { return Ok(None) };

        let mut record = Record {
            run,
            job,
            limits,
            keeper: None,
            began: None,
            cancel_asked: None,
            stopping: None,
            ending: None,
        };
        for entry in entries {
            match entry {
                Entry::Opened { .. } => {}
                Entry::Kept { keeper } => record.keeper = Some(keeper),
                Entry::Began(began) => record.began = Some(began),
                Entry::CancelAsked { reason } => record.cancel_asked = Some(reason),
                Entry::Stopping(stopping) => record.stopping = Some(stopping),
                Entry::Ended(ending) => record.ending = Some(ending),
            }
        }
        Ok(Some(record))
    }

    fn open(folder: &Folder, run: RunId) -> io::Result<Self> {
        File::options().read(true).append(true).open(folder.journal(run)).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Job;

    #[test]
    fn a_journal_that_was_left_empty_and_claimed_can_still_be_opened() {
        let place = tempfile::tempdir().unwrap();
        let (folder, run) = (Folder::at(place.path().into()), OpenRun::example(1));
        folder::open_private(&folder.journal(run.id)).unwrap();
        let keeper = Process::current().unwrap();
        Journal::claim(&folder, run.id).unwrap().unwrap().append(&Entry::Kept { keeper }).unwrap();

        Journal::create(&folder, &run, "sync", Job::default().limits).unwrap();
        assert_eq!(Journal::read(&folder, run.id).unwrap().unwrap().run, run);
    }
}
