//! The state folder. Its layout is a stored format, since a keeper outlives upgrades.
//!
//! ```text
//! host-id                     makes the nodes that share the folder one host
//! lancio.db                   the default database
//! company-NAME/
//!     format                  the version of this layout; the first had no such file
//!     database                which database the daemon uses
//!     configuration           the files as the daemon last loaded them
//!     controls                the switch, stopped instances and overrides, in case of a restore
//!     stored-jobs             the definitions of the stored jobs, likewise
//!     restarts                a byte for each restart of an actor
//!     web-*                   the web server's two tokens, and its address
//!     nodes/ID                a node's socket, with its notes and its health socket as ID.*
//!     locks/NN                locked by the node that runs instance NN
//!     alerts/                 the state of the alerts, and the events that nodes leave for it
//!     runs/ID                 the journal of a run whose end the store does not have yet
//!     runs/after              the last run that is older than the folder
//!     ledger/THOUSANDS        the runs whose end the store has, in case of a restore
//!     last-run                the highest run id that the store has given to this host
//!     announced               for each instance, the latest commit whose events were logged here
//!     results/ID              a run's LANCIO_RESULT file
//!     pipes/ID.LIMIT[.masked] the FIFO that carries its output
//!     pipes/spare-N           FIFOs that are free for another run
//!     pipes/ID                says that the store lacks the size of what its leftovers printed
//!     output/locks            each locked byte reserves a share of `output_total`
//!     output/THOUSANDS/ID     a run's output, with ID.cut beside it once past the limit
//! ```

mod announced;
mod controls;
mod keepers;
mod lock;
mod marker;
mod nodes;
mod runs;

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;

use rustix::fs::{Access, access, fstat, stat};
use rustix::io::Errno;

pub use keepers::{KEEPER_NAME, SHIM_NAME};
pub use lock::{Lock, LockError};
pub use marker::DatabaseMarker;
pub use nodes::{NodeNote, WakeSocket};
pub use runs::Pipe;

use crate::model::RunId;

const SUBFOLDERS: [&str; 7] = ["ledger", "locks", "nodes", "runs", "results", "pipes", "output"];

/// One company's part of a state folder.
#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    /// The highest run that was noted through this value or a clone, since the disk may refuse it.
    highest_run: Arc<AtomicI64>,
}

impl Folder {
    /// Touches nothing.
    pub fn of(state_dir: &Path, company: &str) -> Self {
        let company: String = url::form_urlencoded::byte_serialize(company.as_bytes()).collect();
        Self::at(state_dir.join(format!("company-{company}")))
    }

    pub fn at(path: PathBuf) -> Self {
        Self { path, highest_run: Arc::default() }
    }

    /// Those of every company in the state folder.
    pub fn all_in(state_dir: &Path) -> impl Iterator<Item = Self> {
        let entries = fs::read_dir(state_dir).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"company-"))
            .map(|entry| Self::at(entry.path()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes whatever is missing, private to this user, and returns the host's id.
    pub fn prepare(&self) -> io::Result<String> {
        let format = self.path.join("format");
        // One of the first format, and not one that has had its files removed.
        if !format.exists() && self.is_whole() && self.configuration_path().exists() {
            self.set_knows_runs_after(RunId(0))?;
        }
        create_private_folder(&self.path)?;
        // Before the subfolders, or another node could take a new folder for one of the first format.
        if !format.exists() {
            replace(&format, b"2\n", 0o600)?;
        }
        for name in SUBFOLDERS {
            let path = self.path.join(name);
            create_private_folder(&path)?;
            access(&path, Access::WRITE_OK)?;
        }
        if self.host_id().is_none() {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            writeln!(file, "{}", random_id()?)?;
            file.as_file().sync_all()?;
            // If two nodes start together, both go by the id that got there first.
            let _ = file.persist_noclobber(self.host_id_path());
        }
        self.host_id().ok_or_else(|| io::Error::other("its host-id file is empty or unreadable"))
    }

    pub fn is_whole(&self) -> bool {
        SUBFOLDERS.iter().all(|name| self.path.join(name).is_dir())
    }

    /// An error of one of its files, in words.
    pub fn describe_error(&self, error: &io::Error) -> String {
        format!("cannot use the state folder {}: {error}", self.path.display())
    }

    /// The files from which commands learn what the daemon has loaded.
    pub fn loaded_settings_paths(&self) -> [PathBuf; 2] {
        [self.configuration_path(), self.database_marker_path()]
    }

    pub fn put_back_host_id(&self, id: &str) -> io::Result<()> {
        self.put_back(&self.host_id_path(), format!("{id}\n").as_bytes()).map(drop)
    }

    pub fn host_id(&self) -> Option<String> {
        let id = fs::read_to_string(self.host_id_path()).ok()?;
        Some(id.trim().to_owned()).filter(|id| !id.is_empty())
    }

    fn host_id_path(&self) -> PathBuf {
        self.path.with_file_name("host-id")
    }

    pub fn loaded_configuration(&self) -> Option<Vec<u8>> {
        fs::read(self.configuration_path()).ok()
    }

    pub fn set_loaded_configuration(&self, content: &[u8]) -> io::Result<()> {
        replace(&self.configuration_path(), content, 0o600)
    }

    /// When a daemon last loaded its configuration here.
    pub fn configured_at(&self) -> Option<SystemTime> {
        self.configuration_path().metadata().ok()?.modified().ok()
    }

    fn configuration_path(&self) -> PathBuf {
        self.path.join("configuration")
    }

    pub fn output(&self, run: RunId) -> PathBuf {
        self.path.join(format!("output/{}/{run}", run.0 / 1000))
    }

    /// The runs that have output here.
    pub fn outputs(&self) -> impl Iterator<Item = RunId> {
        let runs_in = |thousands| self.numbers_in(&format!("output/{thousands}"));
        self.numbers_in("output").flat_map(runs_in).map(RunId)
    }

    pub fn output_locks(&self) -> PathBuf {
        self.path.join("output/locks")
    }

    /// The file that has, or would have, the run.
    pub fn ledger(&self, run: RunId) -> PathBuf {
        self.path.join(format!("ledger/{}", run.0 / 1000))
    }

    /// The ids that each ledger file is for, in order.
    pub fn ledgers(&self) -> Vec<RangeInclusive<RunId>> {
        let thousands: BTreeSet<_> = self.numbers_in("ledger").collect();
        thousands.into_iter().map(|number| Self::ledger_ids(RunId(number * 1000))).collect()
    }

    /// The ids that share a ledger file with the run.
    pub fn ledger_ids(run: RunId) -> RangeInclusive<RunId> {
        let first = run.0 / 1000 * 1000;
        RunId(first)..=RunId(first + 999)
    }

    pub fn note_run(&self, run: RunId) {
        self.highest_run.fetch_max(run.0, Relaxed);
        // Instances that share a commit hear of it in any order.
        if run <= self.written_run() {
            return;
        }
        let file = open_private(&self.path.join("last-run"));
        let _ = file.and_then(|file| file.write_all_at(format!("{:20}\n", run.0).as_bytes(), 0));
    }

    /// A database that has not given out this id is older than the folder.
    pub fn noted_run(&self) -> RunId {
        self.written_run().max(RunId(self.highest_run.load(Relaxed)))
    }

    fn written_run(&self) -> RunId {
        let noted = fs::read_to_string(self.path.join("last-run")).ok();
        RunId(noted.and_then(|text| text.trim().parse().ok()).unwrap_or(0))
    }

    /// As [`Self::noted_run`], but sure even after a power cut.
    pub fn search_highest_run(&self) -> RunId {
        let thousands = self.numbers_in("output").max().unwrap_or(0);
        let outputs = self.numbers_in(&format!("output/{thousands}")).map(RunId);
        let pipes = self.pipes().into_iter().map(|pipe| pipe.run);
        outputs.chain(self.journals()).chain(pipes).fold(self.noted_run(), RunId::max)
    }

    fn names_in(&self, subfolder: &str) -> impl Iterator<Item = String> + use<> {
        let entries = fs::read_dir(self.path.join(subfolder)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok())
    }

    fn numbers_in(&self, subfolder: &str) -> impl Iterator<Item = i64> + use<> {
        self.names_in(subfolder).filter_map(|name| name.parse().ok())
    }
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file to read and write, making it and its folder if they are missing.
pub fn open_private(path: &Path) -> io::Result<File> {
    let open = || {
        File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
    };
    open().or_else(|error| match path.parent() {
        Some(folder) if error.kind() == io::ErrorKind::NotFound => {
            create_private_folder(folder).and_then(|()| open())
        }
        _ => Err(error),
    })
}

/// Whether the path still leads to that open file. In doubt it does.
pub fn is_at(file: &File, path: impl rustix::path::Arg) -> bool {
    match (fstat(file), stat(path)) {
        (Ok(own), Ok(there)) => (own.st_dev, own.st_ino) == (there.st_dev, there.st_ino),
        (_, there) => there.err() != Some(Errno::NOENT),
    }
}

/// In one step, so that no reader sees half of it, and no link at `path` is followed.
pub fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(content)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    file.persist(path)?;
    Ok(())
}

pub fn random_id() -> io::Result<String> {
    let mut random = [0; 16];
    rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())?;
    Ok(format!("{:032x}", u128::from_le_bytes(random)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_without_a_format_knows_every_run_only_if_the_first_release_left_it() {
        let place = tempfile::tempdir().unwrap();
        let folder = Folder::of(place.path(), "default");
        let prepare_without_format = || {
            fs::remove_file(folder.path.join("format")).unwrap();
            folder.prepare().unwrap();
            folder.knows_runs_after()
        };
        folder.prepare().unwrap();
        folder.note_run(RunId(7));
        assert_eq!(prepare_without_format(), None);
        fs::write(folder.configuration_path(), "").unwrap();
        assert_eq!(prepare_without_format(), Some(RunId(0)));
    }
}
