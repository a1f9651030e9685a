//! The alerts' files in the state folder: the state, and the news that nodes leave for it.

use std::path::PathBuf;
use std::{fs, io};

use tracing::warn;

use super::AlertEvent;
use super::state::AlertState;
use crate::folder::{self, Folder};
use crate::host;

/// Reached only if the node on duty has frozen.
const MOST_BATCHES: usize = 10_000;
const BATCH_PREFIX: &str = "news-";

pub struct AlertSpool(PathBuf);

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

    pub(super) fn state(&self) -> AlertState {
        read(&self.0.join("ledger"))
    }

    pub(super) fn save(&self, state: &AlertState) -> io::Result<()> {
        self.write("ledger", &serde_json::to_vec(state)?)
    }

    fn write(&self, name: &str, content: &[u8]) -> io::Result<()> {
        folder::create_private_folder(&self.0)?;
        folder::replace(&self.0.join(name), content, 0o600)
    }
}

/// A damaged file counts as empty: an alert too many is better than none ever again.
pub(super) fn read<T: Default + serde::de::DeserializeOwned>(path: &std::path::Path) -> T {
    match fs::read(path).and_then(|json| Ok(serde_json::from_slice(&json)?)) {
        Ok(content) => content,
        Err(error) => {
            if error.kind() != io::ErrorKind::NotFound {
                warn!(event = "alert.unreadable", "ignoring {}: {error}", path.display());
            }
            T::default()
        }
    }
}
