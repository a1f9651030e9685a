//! The alerts' files in the state folder: the state, and the news that nodes leave for it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tracing::warn;

use super::AlertEvent;
use crate::folder::{self, Folder};
use crate::host;

/// Reached only if the node on duty has frozen.
const MOST_BATCHES: usize = 10_000;
const BATCH_PREFIX: &str = "news-";

#[derive(Clone)]
pub struct AlertSpool(pub(super) PathBuf);

impl AlertSpool {
    pub fn of(folder: &Folder) -> Self {
        Self(folder.path().join("alerts"))
    }

    /// For whichever node is on duty, or will be.
    pub fn leave(&self, news: &[AlertEvent]) -> io::Result<()> {
        if self.batches().len() >= MOST_BATCHES {
            return Err(io::Error::other("the node that sends alerts is not collecting them"));
        }
        let (stamp, pid) = (host::now().timestamp_micros(), std::process::id());
        self.write(&format!("{BATCH_PREFIX}{stamp:020}-{pid}"), &serde_json::to_vec(news)?)
    }

    /// Oldest first.
    pub(super) fn batches(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(BATCH_PREFIX))
            .map(|entry| entry.path())
            .collect();
        paths.sort();
        paths
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(super) fn write(&self, name: &str, content: &[u8]) -> io::Result<()> {
        folder::create_private_folder(&self.0)?;
        folder::replace(&self.path(name), content, 0o600)
    }
}

/// A damaged file counts as empty.
pub(super) fn read_batch(path: &Path) -> Vec<AlertEvent> {
    let batch = fs::read(path).and_then(|json| Ok(serde_json::from_slice(&json)?));
    batch.inspect_err(|error| warn_if_damaged(path, error)).unwrap_or_default()
}

pub(super) fn warn_if_damaged(path: &Path, error: &io::Error) {
    if error.kind() != io::ErrorKind::NotFound {
        warn!(event = "alert.unreadable", "ignoring {}: {error}", path.display());
    }
}
