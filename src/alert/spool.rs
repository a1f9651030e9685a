//! The alerts' files in the state folder: the state, and the batches of events that nodes leave
//! for it. A stored format.
//!
//! A node appends each event to its batch as it comes, and keeps that file locked. The batch is
//! collected once the lock is gone, be it because the node has closed the batch or has died.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::AlertEvent;
use crate::folder::{self, Folder};
use crate::host;

/// How many of one node's batches may wait. Reached if the node on duty has frozen, or is of the
/// first release.
const MOST_BATCHES: usize = 10_000;
/// The node on duty is woken each time this many more wait, however long its heartbeat is.
const BATCHES_PER_WAKE: usize = 100;
const BATCH_PREFIX: &str = "events-";
/// The first release removes any file that is named so, but reads only those of one line.
const OLD_BATCH_PREFIX: &str = "news-";

#[derive(Clone)]
pub struct AlertSpool(pub(super) PathBuf);

/// Each of its lines is a list of events.
pub(super) struct EventBatch {
    file: File,
    path: PathBuf,
}

/// The batches that this node has begun and that may not have been collected, oldest first.
/// Knowing them saves listing the folder.
#[derive(Default)]
pub(super) struct PendingBatches(VecDeque<PathBuf>);

impl PendingBatches {
    /// Opens a batch for whichever node is on duty, or will be.
    pub fn begin(&mut self, spool: &AlertSpool) -> io::Result<EventBatch> {
        while self.0.front().is_some_and(|path| !path.exists()) {
            self.0.pop_front();
        }
        if self.0.len() >= MOST_BATCHES {
            return Err(io::Error::other("the node that sends alerts is not collecting them"));
        }
        spool.begin_batch().inspect(|batch| self.0.push_back(batch.path.clone()))
    }

    pub fn calls_for_wake(&self) -> bool {
        !self.0.is_empty() && self.0.len().is_multiple_of(BATCHES_PER_WAKE)
    }
}

impl AlertSpool {
    pub fn of(folder: &Folder) -> Self {
        Self(folder.path().join("alerts"))
    }

    fn begin_batch(&self) -> io::Result<EventBatch> {
        // Not its parents: a state folder that was removed is made anew as a whole, or not at all.
        let _ = DirBuilder::new().mode(0o700).create(&self.0);
        let (stamp, pid) = (host::now().timestamp_micros(), std::process::id());
        let path = self.path(&format!("{BATCH_PREFIX}{stamp:020}-{pid}"));
        // Locked before it has its name, or it could be collected while it is empty.
        let file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.as_file().try_lock()?;
        Ok(EventBatch { file: file.persist_noclobber(&path)?, path })
    }

    /// The batches that nobody writes to any more, with their events. Oldest first.
    pub(super) fn closed_batches(&self) -> Vec<(PathBuf, Vec<AlertEvent>)> {
        let read = |path: PathBuf| {
            let file = File::open(&path).inspect_err(|error| warn_if_damaged(&path, error)).ok()?;
            file.try_lock_shared().ok()?;
            let events = read_events(file, &path);
            Some((path, events))
        };
        self.batch_paths().into_iter().filter_map(read).collect()
    }

    fn batch_paths(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let stamped = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let stamp = name.strip_prefix(BATCH_PREFIX).or(name.strip_prefix(OLD_BATCH_PREFIX))?;
            Some((stamp.to_owned(), entry.path()))
        };
        let mut batches: Vec<_> = entries.filter_map(stamped).collect();
        batches.sort();
        batches.into_iter().map(|(_, path)| path).collect()
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(super) fn write(&self, name: &str, content: &[u8]) -> io::Result<()> {
        folder::create_private_folder(&self.0)?;
        folder::replace(&self.path(name), content, 0o600)
    }
}

impl EventBatch {
    /// With no sync: it outlasts the process, and what a power cut loses is found in the store.
    pub fn append(&mut self, event: &AlertEvent) -> io::Result<()> {
        let mut line = serde_json::to_vec(&[event])?;
        line.push(b'\n');
        self.file.write_all(&line)
    }

    /// False if it has been removed, as with the whole state folder.
    pub fn close(self) -> bool {
        let is_in_place = folder::is_at(&self.file, &self.path);
        // Closing would not do, while a child that is being forked shares the descriptor.
        let _ = self.file.unlock();
        is_in_place
    }
}

/// Up to any damage. A full disk may have torn the last line, whose event then went by memory.
fn read_events(file: File, path: &Path) -> Vec<AlertEvent> {
    let mut events = Vec::new();
    for line in serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter::<Vec<_>>() {
        match line {
            Ok(line) => events.extend(line),
            Err(error) if error.is_eof() => {}
            Err(error) => warn_if_damaged(path, &error.into()),
        }
    }
    events
}

pub(super) fn warn_if_damaged(path: &Path, error: &io::Error) {
    if error.kind() != io::ErrorKind::NotFound {
        warn!(event = "alert.unreadable", "ignoring {}: {error}", path.display());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collected(spool: &AlertSpool) -> Vec<AlertEvent> {
        spool.closed_batches().into_iter().flat_map(|(_, events)| events).collect()
    }

    #[test]
    fn a_batch_is_collected_once_closed_and_a_torn_end_costs_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let spool = AlertSpool(folder.path().join("alerts"));
        let mut batch = spool.begin_batch().unwrap();
        batch.append(&AlertEvent::DatabaseAnswers).unwrap();
        batch.append(&AlertEvent::DatabaseAnswers).unwrap();
        batch.file.write_all(b"[\"datab").unwrap();
        assert_eq!(collected(&spool), []);
        assert!(batch.close());
        assert_eq!(collected(&spool), vec![AlertEvent::DatabaseAnswers; 2]);
    }

    #[test]
    fn the_first_release_s_batches_are_read_in_their_turn_and_ours_are_not_named_like_them() {
        let folder = tempfile::tempdir().unwrap();
        let spool = AlertSpool(folder.path().into());
        let old = format!("news-{:020}-1", 1);
        spool.write(&old, br#"["database_answers","database_answers"]"#).unwrap();
        let ours = spool.begin_batch().unwrap().path;
        assert!(!ours.file_name().unwrap().to_str().unwrap().starts_with("news-"));
        assert_eq!(spool.batch_paths(), [spool.path(&old), ours]);
        assert_eq!(collected(&spool), vec![AlertEvent::DatabaseAnswers; 2]);
    }

    #[test]
    fn batches_that_pile_up_call_for_a_wake_and_are_bounded_until_they_are_collected() {
        let folder = tempfile::tempdir().unwrap();
        let (spool, mut pending) = (AlertSpool(folder.path().into()), PendingBatches::default());
        let first = pending.begin(&spool).unwrap().path;
        assert!(!pending.calls_for_wake());
        pending.0.resize(BATCHES_PER_WAKE, first.clone());
        assert!(pending.calls_for_wake());
        pending.0.resize(MOST_BATCHES, first.clone());
        assert!(pending.begin(&spool).is_err());

        fs::remove_file(first).unwrap();
        pending.begin(&spool).unwrap();
        assert_eq!(pending.0.len(), 1);
    }
}
