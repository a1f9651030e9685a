//! The files that a run has while it is open, and what their absence proves.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Folder, create_private_folder};
use crate::model::RunId;

/// The FIFO that carries a run's output. Its name says all that a shim must know to drain it,
/// since leftovers may print after the journal is gone.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Pipe {
    pub run: RunId,
    pub limit: u64,
    pub is_masked: bool,
}

impl Folder {
    pub fn journals_path(&self) -> PathBuf {
        self.path.join("runs")
    }

    pub fn journal(&self, run: RunId) -> PathBuf {
        self.path.join(format!("runs/{run}"))
    }

    pub fn journals(&self) -> Vec<RunId> {
        self.numbers_in("runs").map(RunId).collect()
    }

    pub fn result(&self, run: RunId) -> PathBuf {
        self.path.join(format!("results/{run}"))
    }

    pub fn pipe(&self, Pipe { run, limit, is_masked }: Pipe) -> PathBuf {
        self.path.join(format!("pipes/{run}.{limit}{}", if is_masked { ".masked" } else { "" }))
    }

    pub fn pipes(&self) -> Vec<Pipe> {
        let pipe = |name: String| {
            let unmasked = name.strip_suffix(".masked");
            let (run, limit) = unmasked.unwrap_or(&name).split_once('.')?;
            let (run, limit) = (RunId(run.parse().ok()?), limit.parse().ok()?);
            Some(Pipe { run, limit, is_masked: unmasked.is_some() })
        };
        self.names_in("pipes").filter_map(pipe).collect()
    }

    /// Where this process leaves a FIFO for its next run. The names are few, so none needs sweeping.
    pub fn spare_pipe(&self) -> PathBuf {
        self.path.join(format!("pipes/spare-{}", std::process::id() % 16))
    }

    /// What a FIFO is renamed to if leftovers have printed through it.
    pub fn uncounted(&self, run: RunId) -> PathBuf {
        self.path.join(format!("pipes/{run}"))
    }

    pub fn all_uncounted(&self) -> Vec<RunId> {
        self.numbers_in("pipes").map(RunId).collect()
    }

    /// False if the run may have had files that were removed: absence is evidence only in the
    /// folder that was there.
    pub fn has_kept_all_of(&self, run: RunId) -> bool {
        self.knows_runs_after().is_some_and(|last_unknown| run > last_unknown)
            && !self.output(run).exists()
            && self.pipes().iter().all(|pipe| pipe.run != run)
    }

    /// None until a daemon has told a new folder which runs came before it.
    pub fn knows_runs_after(&self) -> Option<RunId> {
        fs::read_to_string(self.path.join("runs/after")).ok()?.trim().parse().ok().map(RunId)
    }

    pub fn set_knows_runs_after(&self, run: RunId) -> io::Result<()> {
        super::replace(&self.path.join("runs/after"), format!("{run}\n").as_bytes(), 0o600)
    }

    /// Writes a file of the folder in one step, unless it is there. Returns whether it was missing.
    pub fn put_back(&self, path: &Path, content: &[u8]) -> io::Result<bool> {
        // Where the state folder's own place is gone too, as with a mount, nothing is made.
        self.path.ancestors().nth(2).map(fs::metadata).transpose()?;
        let parent = path.parent().unwrap_or(path);
        create_private_folder(parent)?;
        let mut file = tempfile::NamedTempFile::new_in(parent)?;
        file.write_all(content)?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            result => Ok(result.map(|_| true)?),
        }
    }
}
