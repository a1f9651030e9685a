//! The evidence about one run: a file of JSON lines, which is never cut back once the run has begun.
//!
//! The daemon creates it once the start is in the store, and removes it once the end is. In
//! between, only the holder of its lock may start the run or write its end. The job's process
//! inherits that lock until it executes, and writes `Spawned` first. So within one boot, a journal
//! that is unlocked and has no `Spawned` proves that the run never began.

use std::ffi::CStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};

use super::record::{JournalEntry, JournalRecord};
use crate::folder::{self, Folder};
use crate::model::{Ending, OpenRun, RunId, RunLimits};

pub struct Journal(File);

impl Journal {
    pub fn create(folder: &Folder, run: &OpenRun, job: &str, limits: RunLimits) -> io::Result<()> {
        let opened = JournalEntry::Opened { run: run.clone(), job: job.to_owned(), limits };
        let mut file = folder::open_private(&folder.journal(run.id))?;
        // After a crash in here the file may hold a part of this entry, but never more.
        file.seek(io::SeekFrom::End(0))?;
        Self(file).append(&opened)
    }

    /// None if the run has no journal.
    pub fn read(folder: &Folder, run: RunId) -> io::Result<Option<JournalRecord>> {
        match fs::read(folder.journal(run)) {
            Ok(bytes) => Ok(JournalRecord::parse(&bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Those that can be read.
    pub fn all(folder: &Folder) -> impl Iterator<Item = JournalRecord> {
        folder.journals().into_iter().filter_map(|run| Self::read(folder, run).ok()?)
    }

    pub fn remove(folder: &Folder, run: RunId) {
        // One that stays is swept at the next start.
        let _ = fs::remove_file(folder.journal(run));
    }

    /// Makes sure that the run will never begin, which needs no free space.
    /// False if it may have begun, or somebody is seeing to it.
    pub fn withdraw(folder: &Folder, run: RunId) -> bool {
        let Ok(Some(journal)) = Self::claim(folder, run) else { return false };
        journal.record().is_ok_and(|record| record.is_none_or(|it| it.is_pending()))
            && fs::remove_file(folder.journal(run)).is_ok()
    }

    /// As [`Self::withdraw`], but leaves the ending in the journal if there is room for it.
    pub fn end_unbegun(folder: &Folder, run: RunId, ending: &Ending) -> bool {
        let written = Self::claim(folder, run).ok().flatten().is_some_and(|journal| {
            matches!(journal.record(), Ok(Some(record)) if record.is_pending())
                && journal.append(&JournalEntry::Ended(ending.clone())).is_ok()
        });
        written || Self::withdraw(folder, run)
    }

    /// Works whichever shim holds the run, and before any does.
    pub fn ask_to_cancel(folder: &Folder, run: RunId, reason: &str) -> io::Result<()> {
        Self::tell(folder, run, &JournalEntry::CancelAsked { reason: reason.to_owned() })
    }

    pub fn note_logged(folder: &Folder, run: RunId, bytes: u64) -> io::Result<()> {
        Self::open(folder, run)?.append(&JournalEntry::Logged { bytes })
    }

    /// Appends the entry, and has whoever holds the run look.
    pub(super) fn tell(folder: &Folder, run: RunId, entry: &JournalEntry) -> io::Result<()> {
        let journal = Self::open(folder, run)?;
        journal.append(entry)?;
        journal.record()?.inspect(JournalRecord::wake_holder);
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

    pub(super) fn length(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    /// Takes back what a try at starting the run has written, so that tries do not add up. A cancel
    /// that goes with it is written again by the daemon.
    pub(super) fn roll_back(&self, length: u64) {
        let bytes = self.bytes().unwrap_or_default();
        let earlier = usize::try_from(length).ok().and_then(|length| bytes.get(..length));
        let is_unbegun = |bytes| JournalRecord::parse(bytes).is_some_and(|it| it.spawned.is_none());
        if is_unbegun(&bytes) && earlier.is_some_and(is_unbegun) {
            let _ = self.0.set_len(length);
        }
    }

    /// It shares the lock.
    pub(super) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    pub(super) fn append(&self, entry: &JournalEntry) -> io::Result<()> {
        self.append_through(&mut Vec::with_capacity(512), entry)
    }

    /// Allocates nothing, if `line` has the capacity.
    pub(super) fn append_through(
        &self,
        line: &mut Vec<u8>,
        entry: &JournalEntry,
    ) -> io::Result<()> {
        // The line break comes first, to part this entry from one that a full disk cut short.
        line.push(b'\n');
        serde_json::to_writer(&mut *line, entry)?;
        (&self.0).write_all(line)
    }

    pub(super) fn record(&self) -> io::Result<Option<JournalRecord>> {
        Ok(JournalRecord::parse(&self.bytes()?))
    }

    /// Whether the state folder has lost this file, by removal or by a move.
    pub(super) fn is_displaced(&self, folder: &Folder, run: RunId) -> bool {
        !folder::is_at(&self.0, folder.journal(run))
    }

    /// Allocates nothing.
    pub(super) fn is_at(&self, path: &CStr) -> bool {
        folder::is_at(&self.0, path)
    }

    /// Goes on in a copy that is in the state folder, which a daemon may have made already.
    pub(super) fn put_back(&mut self, folder: &Folder, run: &OpenRun) -> io::Result<()> {
        let bytes = self.bytes()?;
        let is_new = folder.put_back(&folder.journal(run.id), &bytes)?;
        let copy = Self::open(folder, run.id)?;
        if copy.record()?.is_none_or(|record| record.run != *run) {
            return Err(io::ErrorKind::AlreadyExists.into());
        } else if !is_new {
            (&copy.0).write_all(&bytes)?;
        }
        // If a keeper is just trying the lock, it will find it free and send another signal.
        let _ = copy.0.try_lock();
        *self = copy;
        Ok(())
    }

    pub(super) fn lock_again(&self) {
        let _ = self.0.try_lock();
    }

    fn bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(2048);
        (&self.0).rewind()?;
        // `take` spares the two system calls by which a `File` would find its own length.
        (&self.0).take(u64::MAX).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn open(folder: &Folder, run: RunId) -> io::Result<Self> {
        File::options().read(true).append(true).open(folder.journal(run)).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::ProcessIdentity;
    use crate::model::Job;

    #[test]
    fn a_journal_that_was_left_empty_and_claimed_can_still_be_opened() {
        let place = tempfile::tempdir().unwrap();
        let (folder, run) = (Folder::at(place.path().into()), OpenRun::example(1));
        folder::open_private(&folder.journal(run.id)).unwrap();
        let keeper = ProcessIdentity::current().unwrap();
        Journal::claim(&folder, run.id)
            .unwrap()
            .unwrap()
            .append(&JournalEntry::Kept { keeper })
            .unwrap();

        Journal::create(&folder, &run, "sync", Job::default().limits).unwrap();
        assert_eq!(Journal::read(&folder, run.id).unwrap().unwrap().run, run);
    }
}
