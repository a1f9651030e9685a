//! Makes the state folder anew if it is removed or moved, with all that can be put back.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::alert::{AlertInbox, Incident};
use crate::folder::{Folder, LockError, WakeSocket};
use crate::health::HealthProblems;
use crate::host;
use crate::keeper::{self, Journal};
use crate::settings::Settings;
use crate::store::{self, Store};

/// A removal that is still under way can undo the first repair.
const SAME_REMOVAL: Duration = Duration::from_secs(30);

pub struct FolderRepair {
    folder: Folder,
    host_id: String,
    wake_socket: Rc<WakeSocket>,
    problems: HealthProblems,
    alerts: AlertInbox,
    /// Kept open, so that they can be read after their removal.
    open_files: RefCell<Vec<(PathBuf, File)>>,
    last_repair: Cell<Option<Instant>>,
}

pub enum RepairOutcome {
    /// All is well, or nothing can be done, in which case whatever that holds up says why.
    Unchanged,
    Remade {
        has_new_socket: bool,
    },
    /// Another node has taken an instance's lock in the new folder, so this one must exit.
    Displaced(String),
}

/// Makes whatever the state folder lacks, and returns the host's id. It first takes back the runs
/// that outlived the folder, with the id that they have. A folder that was removed while a daemon
/// used it is left to that daemon.
pub fn prepare_folder(settings: &Settings) -> Result<String, String> {
    let folder = settings.folder();
    let is_intact = |folder: &Folder| folder.is_whole() && folder.host_id().is_some();
    if !is_intact(&folder) {
        // The other companies have the same host id.
        let lacks_id = folder.host_id().is_none();
        let folders = if lacks_id { folder.with_kept_siblings() } else { vec![folder.clone()] };
        // One that is starting too may have made its folder during the search.
        let daemon = |folder: &Folder| folder.daemons().next().filter(|_| !is_intact(folder));
        if let Some(daemon) = folders.iter().find_map(daemon) {
            let (path, pid) = (settings.state_dir.display(), daemon.number);
            return Err(format!(
                "{path}, or a part of it, was removed while the lancio with pid {pid} was using it; that one still runs, and will recreate it"
            ));
        }
        for folder in &folders {
            let _ = keeper::recover_journals(folder);
        }
        let (mut records, boot) = (folders.iter().flat_map(Journal::all), host::boot_id().ok());
        if let Some(record) = records.find(|record| Some(&record.run.boot) == boot.as_ref()) {
            let _ = folder.put_back_host_id(&record.run.host);
        }
    }
    folder.prepare().map_err(|error| settings.folder_error(&error))
}

impl FolderRepair {
    pub fn new(
        folder: Folder,
        host_id: String,
        wake_socket: Rc<WakeSocket>,
        problems: HealthProblems,
        alerts: AlertInbox,
    ) -> Self {
        let (open_files, last_repair) = Default::default();
        Self { folder, host_id, wake_socket, problems, alerts, open_files, last_repair }
    }

    /// It takes a few looks at the disk if all is well. Once the node `is_registered`, the folder
    /// must also know which runs are older than it.
    pub fn run(&self, is_registered: bool) -> RepairOutcome {
        let folder = &self.folder;
        if folder.is_whole()
            && self.wake_socket.is_in_place()
            && Folder::has_its_locks()
            && folder.host_id().is_some()
            && (!is_registered || folder.knows_runs_after().is_some())
        {
            let open = |path: PathBuf| Some((path.clone(), File::open(path).ok()?));
            self.open_files
                .replace(folder.loaded_settings_paths().into_iter().filter_map(open).collect());
            return RepairOutcome::Unchanged;
        }
        let Ok(outcome) = self.remake() else { return RepairOutcome::Unchanged };
        let last = self.last_repair.replace(Some(Instant::now()));
        if last.is_none_or(|last| last.elapsed() > SAME_REMOVAL) {
            self.alerts.report(Incident::FolderRemade { path: folder.path() });
        }
        outcome
    }

    fn remake(&self) -> io::Result<RepairOutcome> {
        let folder = &self.folder;
        folder.put_back_host_id(&self.host_id)?;
        folder.prepare()?;
        match Folder::renew_locks() {
            Err(LockError::Io { error, .. }) => return Err(error),
            Err(taken) => return Ok(RepairOutcome::Displaced(taken.to_string())),
            Ok(()) => {}
        }
        keeper::recover_journals(folder)?;
        folder.note_run(folder.search_highest_run());
        for (path, file) in self.open_files.borrow().iter().filter(|(path, _)| !path.exists()) {
            folder.put_back(path, &fs::read(format!("/proc/self/fd/{}", file.as_raw_fd()))?)?;
        }
        let has_new_socket = !self.wake_socket.is_in_place();
        if has_new_socket {
            self.wake_socket.bind_again()?;
            self.problems.serve()?;
        }
        Ok(RepairOutcome::Remade { has_new_socket })
    }
}

/// Once the store has the settings: notes which runs are older than the folder.
pub(super) async fn note_older_runs(store: &Store, folder: &Folder) -> store::Result<()> {
    if folder.knows_runs_after().is_none() {
        let open = store.open_runs().await?;
        let _ = folder.set_knows_runs_after(open.into_iter().fold(folder.noted_run(), Ord::max));
    }
    Ok(())
}
