//! An SQLite file that is gone may still be open in its daemon, which can write it again whole.
//! Whoever made a new one first would lose what it held.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use super::Settings;
use crate::model::Database;

const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

impl Settings {
    /// As [`Self::check_database`]. If a live daemon's file is missing, it also waits for that.
    pub fn wait_for_database(&self) -> Result<(), String> {
        self.check_database()?;
        let Database::Sqlite(path) = &self.database else { return Ok(()) };
        let is_missing = || match path.metadata() {
            Ok(file) => file.len() == 0,
            Err(error) => error.kind() == ErrorKind::NotFound,
        };
        let (folder, began) = (self.folder(), Instant::now());
        // The nodes' sockets may have been removed with it.
        while is_missing() && (folder.has_live_node() || folder.daemons().next().is_some()) {
            if began.elapsed() > PATIENCE {
                let trouble = folder.health_problems().into_iter().next();
                return Err(format!(
                    "the database {} is missing, and its daemon has not made it again: {}",
                    path.display(),
                    trouble.map_or("see whether the daemon is frozen".into(), |it| it.text),
                ));
            }
            folder.wake_nodes(None);
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}
