//! Which database the folder's daemon uses, so that no command silently uses another.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Folder;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatabaseMarker {
    /// Without the password. A SQLite file inside the state folder goes by its name alone,
    /// so that the folder can be moved.
    pub address: String,
    pub from_environment: bool,
}

impl Folder {
    pub fn database_marker_path(&self) -> PathBuf {
        self.path.join("database")
    }

    pub fn database_marker(&self) -> Option<DatabaseMarker> {
        serde_json::from_slice(&std::fs::read(self.database_marker_path()).ok()?).ok()
    }

    pub fn set_database_marker(&self, marker: &DatabaseMarker) -> io::Result<()> {
        super::replace(&self.database_marker_path(), &serde_json::to_vec(marker)?, 0o600)
    }
}
