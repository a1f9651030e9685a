//! Whether a command has the same database as the state folder's daemon.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use super::{Settings, location};
use crate::folder::DatabaseMarker;
use crate::model::Database;

const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

impl Settings {
    /// Whether it is a file in the state folder, so that a copy of the folder has its own.
    pub fn has_private_database(&self) -> bool {
        matches!(&self.database, Database::Sqlite(file) if file.starts_with(&self.state_dir))
    }

    pub fn database_marker(&self) -> DatabaseMarker {
        let inside = match &self.database {
            Database::Sqlite(path) => path.strip_prefix(&self.state_dir).ok(),
            Database::Postgres(..) => None,
        };
        let address = inside.map_or(self.database.to_string(), |name| name.display().to_string());
        DatabaseMarker { address, from_environment: self.database_is_from_environment }
    }

    /// Whether a marker with that address means this database.
    pub fn has_database_at(&self, address: &str) -> bool {
        match &self.database {
            _ if address == self.database_marker().address => true,
            Database::Sqlite(file) => location::is_same_file(&self.state_dir.join(address), file),
            Database::Postgres(url, _) => url.overlaps(address),
        }
    }

    /// Why the variable or file that names the database could not be read.
    pub fn unread_database(&self) -> Option<&str> {
        self.unread_database.as_deref()
    }

    /// Refuses to go on with another database than the state folder's daemon uses.
    pub fn check_database(&self) -> Result<(), String> {
        if let Some(cause) = self.unread_database.as_ref().or(self.unreachable_database.as_ref()) {
            return Err(cause.clone());
        }
        let ours = self.database_marker();
        let Some(theirs) =
            self.folder().database_marker().filter(|it| !self.has_database_at(&it.address))
        else {
            return Ok(());
        };
        let advice = if theirs.from_environment {
            "set LANCIO_DATABASE as it is set for the daemon"
        } else if ours.from_environment {
            "unset LANCIO_DATABASE"
        } else {
            "put `database` back as it was"
        };
        Err(format!(
            "the daemon of {} uses the database {}, but this command would use {}: {advice}. \
             To change databases, use `lancio backup` and `lancio restore`; to begin afresh, stop the daemon and delete {}",
            self.state_dir.display(),
            theirs.address,
            self.database,
            self.folder().database_marker_path().display(),
        ))
    }

    /// As [`Self::check_database`]. If a live daemon's SQLite file is missing, it also waits for that:
    /// the daemon still has it open and writes it again, whereas a new one would lose what it held.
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
                let problem = folder.health_problems().into_iter().next();
                return Err(format!(
                    "the database {} is missing, and its daemon has not made it again: {}",
                    path.display(),
                    problem.map_or("see whether the daemon is frozen".into(), |it| it.text),
                ));
            }
            folder.wake_nodes(None);
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}
