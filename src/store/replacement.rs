//! Notices that the SQLite file was removed, replaced or damaged while in use, and makes the name
//! fit for use again. The daemon then registers afresh, as after a restore. Nothing is deleted.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempPath;

use super::connect::ConnectionRole;
use super::session::Session;
use super::sqlite_files::{self, FileChange, FileId};
use super::values::params;
use super::{Result, Store, StoreError};

const WHAT_IS_RESTORED: &str = "lancio restores this host's runs, the switch and the overrides, but not the queues: check those";

/// What a store remembers of its file from one connection to the next.
pub(super) struct TrackedFile {
    /// None on PostgreSQL.
    pub path: Option<PathBuf>,
    memory: Mutex<FileState>,
}

#[derive(Default)]
struct FileState {
    has_connected: bool,
    /// None once its loss has been noted.
    file: Option<FileId>,
    /// What became of it, until that has been reported.
    unreported: Option<String>,
    /// Every transaction fails until the daemon begins to register.
    is_halted: bool,
}

impl TrackedFile {
    pub fn of(path: Option<PathBuf>) -> Self {
        Self { path, memory: Mutex::default() }
    }

    fn get(&self) -> MutexGuard<'_, FileState> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_connected(&self) -> bool {
        self.get().has_connected
    }

    /// A new file may have the id of a removed one, and is then known by being empty.
    pub fn connected_to(&self, file: Option<FileId>, was_empty: bool) {
        let known = self.get().file;
        if known.is_some() && (was_empty || known != file) {
            self.note(format!("its file was removed or replaced; {WHAT_IS_RESTORED}"));
        }
        let mut memory = self.get();
        (memory.has_connected, memory.file) = (true, file);
    }

    pub fn resume(&self) {
        self.get().is_halted = false;
    }

    fn note(&self, what: String) {
        let mut memory = self.get();
        (memory.file, memory.unreported, memory.is_halted) = (None, Some(what), true);
    }
}

impl Store {
    /// What became of the file, once for each time.
    pub fn take_replacement(&self) -> Option<String> {
        self.file.get().unreported.take()
    }

    /// Closes a connection whose files are no longer the database. For a daemon that is an error.
    pub(super) async fn check_file(
        &self,
        slot: &mut Option<Session>,
        role: ConnectionRole,
    ) -> Result<()> {
        let Some(path) = &self.file.path else { return Ok(()) };
        let is_daemon = self.daemon.get().is_some();
        let Some(session) = slot else { return self.check_halt() };
        let Some(files) = &mut session.files else { return Ok(()) };
        let (ours, change) = (files.database(), files.change(path));
        let is_damaged =
            change.is_none() && is_daemon && !self.closes_when_idle() && files.is_damaged(path);
        if change.is_none() && !is_damaged {
            return self.check_halt();
        }
        // Failing this the connection stays, since it may be all that is left of the database.
        let what = repair(session, path, is_daemon || role == ConnectionRole::Writer)
            .await
            .map_err(cannot_repair)?;
        if self.file.get().file == ours {
            self.file.note(what);
        }
        if let Some(session) = slot.take() {
            session.close().await;
        }
        if is_daemon { Err(StoreError::Unregistered) } else { Ok(()) }
    }

    pub(super) fn check_halt(&self) -> Result<()> {
        let is_halted = self.daemon.get().is_some() && self.file.get().is_halted;
        if is_halted { Err(StoreError::Unregistered) } else { Ok(()) }
    }

    /// The file that a daemon would set aside if SQLite found it damaged. None at its start, when
    /// the name may simply be wrong.
    pub(super) fn file_in_use(&self) -> Option<FileId> {
        let Some(path) = &self.file.path else { return None };
        self.daemon.get().filter(|_| self.file.has_connected()).and_then(|_| sqlite_files::id(path))
    }

    /// Returns the error that is left. A file with some bad pages stays, since a person can save
    /// most of what it holds.
    pub(super) async fn set_aside_if_damaged(
        &self,
        file: Option<FileId>,
        error: StoreError,
    ) -> StoreError {
        let Some(path) = &self.file.path else { return error };
        if file.is_none()
            || !matches!(error, StoreError::Corrupt(_))
            || sqlite_files::is_whole(path)
        {
            return error;
        }
        let set_aside = async {
            let _lock = sqlite_files::lock_folder(path).await?;
            if sqlite_files::id(path) == file {
                self.file.note(set_damaged_aside(path)?);
            }
            Ok(StoreError::Unregistered)
        };
        set_aside.await.unwrap_or_else(cannot_repair)
    }
}

/// Returns what has happened. Of several connections the first does the work, and the others find
/// the file replaced.
async fn repair(session: &mut Session, path: &Path, may_write: bool) -> io::Result<String> {
    let _lock = sqlite_files::lock_folder(path).await?;
    let Some(files) = &mut session.files else { return Ok(String::new()) };
    let what = match files.change(path) {
        None => return set_damaged_aside(path),
        Some(FileChange::Replaced) => {
            files.set_log_aside(path)?;
            return Ok(format!("its file was replaced; {WHAT_IS_RESTORED}"));
        }
        Some(FileChange::Removed) => "its file was removed",
        Some(FileChange::LogRemoved) => "its -wal or -shm file was removed",
    };
    let copy = if may_write { save(session, path).await } else { None };
    let Some(copy) = copy else { return Ok(format!("{what}; {WHAT_IS_RESTORED}")) };
    sqlite_files::set_aside(path)?;
    copy.persist_noclobber(path)?;
    Ok(format!("{what}, and lancio has written the database again from what it had open"))
}

/// Copies all that the connection sees to a new file beside `path`.
async fn save(session: &mut Session, path: &Path) -> Option<TempPath> {
    let copy = tempfile::NamedTempFile::new_in(path.parent()?).ok()?.into_temp_path();
    session.run("pragma query_only = false").await.ok()?;
    session.query("vacuum into $2", params![copy.to_str()?]).await.ok()?;
    Some(copy)
}

fn set_damaged_aside(path: &Path) -> io::Result<String> {
    // With no file there, the other connections would save the damaged one as if it had been removed.
    let aside = sqlite_files::start_afresh(path)?;
    Ok(format!("its file was damaged, and is now {}; {WHAT_IS_RESTORED}", aside.display()))
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
fn cannot_repair(error: io::Error) -> StoreError {
    StoreError::Unavailable(format!(
        "its file is gone or damaged, and cannot be made again: {error}"
    ))
}
