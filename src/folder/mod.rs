//! The state folder. Its layout is a stored format, since a keeper outlives upgrades.
//!
//! ```text
//! host-id                     makes the nodes that share the folder one host
//! lancio.db                   the default database
//! company-NAME/
//!     database                which database the daemon uses
//!     configuration           the files as the daemon last loaded them
//!     restarts                a byte for each restart of an actor
//!     web-*                   the web server's two tokens, and its address
//!     nodes/ID                a node's socket, with its posts beside it as ID.*
//!     locks/NN                locked by the node that runs instance NN
//!     alerts/                 the ledger of alerts, and the news that nodes leave for it
//!     runs/ID                 the journal of a run whose end the store does not have yet
//!     ledger/THOUSANDS        the runs whose end it has, in case it is restored from a backup
//!     last-run                the highest run id that it has given to this host
//!     results/ID              its LANCIO_RESULT file
//!     pipes/ID.LIMIT          the FIFO that carries its output
//!     output/THOUSANDS/ID     its output, with ID.cut beside it once past the limit
//! ```

mod lock;
mod marker;
mod nodes;

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

pub use lock::{Lock, LockError};
pub use marker::DatabaseMarker;
pub use nodes::{Doorbell, KEEPER_NAME, Post};

use crate::model::RunId;

const SUBFOLDERS: [&str; 7] = ["ledger", "locks", "nodes", "runs", "results", "pipes", "output"];

/// One company's part of a state folder.
#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
}

impl Folder {
    /// Touches nothing.
    pub fn of(state_dir: &Path, company: &str) -> Self {
        let company: String = url::form_urlencoded::byte_serialize(company.as_bytes()).collect();
        Self::at(state_dir.join(format!("company-{company}")))
    }

    pub fn at(path: PathBuf) -> Self {
        Self { path }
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

    pub fn host_id(&self) -> Option<String> {
        let id = fs::read_to_string(self.host_id_path()).ok()?;
        Some(id.trim().to_owned()).filter(|id| !id.is_empty())
    }

    fn host_id_path(&self) -> PathBuf {
        self.path.with_file_name("host-id")
    }

    pub fn loaded_configuration(&self) -> Option<Vec<u8>> {
        fs::read(self.path.join("configuration")).ok()
    }

    pub fn set_loaded_configuration(&self, content: &[u8]) -> io::Result<()> {
        replace(&self.path.join("configuration"), content, 0o600)
    }

    pub fn journal(&self, run: RunId) -> PathBuf {
        self.path.join(format!("runs/{run}"))
    }

    pub fn result(&self, run: RunId) -> PathBuf {
        self.path.join(format!("results/{run}"))
    }

    /// The name carries the output limit, since a background child may outlive the journal.
    pub fn pipe(&self, run: RunId, limit: u64) -> PathBuf {
        self.path.join(format!("pipes/{run}.{limit}"))
    }

    pub fn output(&self, run: RunId) -> PathBuf {
        self.path.join(format!("output/{}/{run}", run.0 / 1000))
    }

    pub fn journals(&self) -> Vec<RunId> {
        self.numbers_in("runs").map(RunId).collect()
    }

    /// Each with its output limit.
    pub fn pipes(&self) -> Vec<(RunId, u64)> {
        let pipe = |name: String| {
            let (run, limit) = name.split_once('.')?;
            Some((RunId(run.parse().ok()?), limit.parse().ok()?))
        };
        self.names_in("pipes").filter_map(pipe).collect()
    }

    /// The file that has, or would have, the run.
    pub fn ledger(&self, run: RunId) -> PathBuf {
        self.path.join(format!("ledger/{}", run.0 / 1000))
    }

    /// The ids that each ledger file is for, in order.
    pub fn ledgers(&self) -> Vec<RangeInclusive<RunId>> {
        let thousands: BTreeSet<_> = self.numbers_in("ledger").collect();
        thousands
            .into_iter()
            .map(|number| RunId(number * 1000)..=RunId(number * 1000 + 999))
            .collect()
    }

    pub fn note_run(&self, run: RunId) {
        let file = open_private(&self.path.join("last-run"));
        let _ = file.and_then(|file| file.write_all_at(format!("{:20}\n", run.0).as_bytes(), 0));
    }

    /// A database that has not given out this id is older than the folder.
    pub fn noted_run(&self) -> RunId {
        let noted = fs::read_to_string(self.path.join("last-run")).ok();
        RunId(noted.and_then(|text| text.trim().parse().ok()).unwrap_or(0))
    }

    /// As [`Self::noted_run`], but sure even after a power cut.
    pub fn search_highest_run(&self) -> RunId {
        let thousands = self.numbers_in("output").max().unwrap_or(0);
        let outputs = self.numbers_in(&format!("output/{thousands}")).map(RunId);
        let pipes = self.pipes().into_iter().map(|(run, _)| run);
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
