//! The daemons on this host, as /proc shows them. Asking takes nothing of a daemon, so it works
//! on one that is frozen.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::SettingsOverrides;
use super::location::resolve;
use crate::folder::Folder;
use crate::host::ProcStat;

pub(super) struct LocalDaemon {
    pub pid: i32,
    pub user: u32,
    pub folder: Folder,
}

impl LocalDaemon {
    /// Each is found as its keeper's parent. In order of folder.
    pub fn all() -> Vec<Self> {
        let mut daemons: Vec<_> = Folder::all_keepers().filter_map(Self::above).collect();
        daemons.sort_by(|a, b| a.folder.path().cmp(b.folder.path()));
        daemons
    }

    fn above((keeper, folder): (ProcStat, Folder)) -> Option<Self> {
        let (pid, user) = (keeper.parent, keeper.user()?);
        // A keeper that has outlived its daemon has some other parent.
        let parent = ProcStat::read(pid).ok()?;
        let is_daemon = parent.user()? == user && parent.arguments().contains(&"run".into());
        is_daemon.then_some(Self { pid, user, folder })
    }

    pub fn is_ours(&self) -> bool {
        self.user == rustix::process::geteuid().as_raw()
    }

    /// Whether its user owns the file, so that it cannot lead root to somebody else's.
    pub fn owns(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|file| file.uid() == self.user)
    }

    pub fn works_in(&self, folder: &Folder) -> bool {
        resolve(self.folder.path()) == folder.path() && (self.is_ours() || self.owns(folder.path()))
    }

    /// Its `--config`, which any user can read.
    pub fn named_file(&self) -> Option<PathBuf> {
        let words = ProcStat::read(self.pid).ok()?.arguments();
        let mut words = words.iter().filter_map(|word| word.to_str());
        while let Some(word) = words.next() {
            match ["--config", "-c"].into_iter().find_map(|flag| word.strip_prefix(flag)) {
                Some("") => return words.next().map(PathBuf::from),
                Some(joined) => return Some(joined.trim_start_matches('=').into()),
                None => {}
            }
        }
        None
    }
}

/// What the process was started with. The kernel tells only its own user, and root.
pub(super) fn variables_of(pid: i32) -> SettingsOverrides {
    let variables = ProcStat::read(pid).map(|stat| stat.environment()).unwrap_or_default();
    let as_text = |(name, value)| String::from_utf8(name).ok().zip(String::from_utf8(value).ok());
    SettingsOverrides::of_daemon(variables.into_iter().filter_map(as_text).collect())
}
