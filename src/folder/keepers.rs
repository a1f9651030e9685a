//! Finds the processes that work in a state folder, whatever has become of it.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::geteuid;

use super::Folder;
use crate::host::ProcStat;

/// The process name of a keeper, whose one argument is its folder.
pub const KEEPER_NAME: &CStr = c"lancio-keeper";
/// That of a shim, which has its keeper's command line.
pub const SHIM_NAME: &CStr = c"lancio-shim";

impl Folder {
    /// Every keeper of this host, with the folder that it names. Any user can start such a process.
    pub fn all_keepers() -> impl Iterator<Item = (ProcStat, Self)> {
        named(&[KEEPER_NAME])
    }

    /// This user's own folders in which its keepers and shims work.
    pub fn all_kept() -> impl Iterator<Item = Self> {
        let is_ours =
            |folder: &Self| folder.path.metadata().is_ok_and(|it| it.uid() == geteuid().as_raw());
        of_this_user().map(|(_, folder)| folder).filter(is_ours)
    }

    /// This one, and the other companies' in which this user's keepers and shims work.
    pub fn with_kept_siblings(&self) -> Vec<Self> {
        let kept = of_this_user().map(|(_, folder)| folder.path);
        let siblings = kept.filter(|path| path.parent() == self.path.parent());
        let paths: BTreeSet<_> = siblings.chain([self.path.clone()]).collect();
        paths.into_iter().map(Self::at).collect()
    }

    /// This user's keepers and shims in it. One in a container may mean another folder by the same path.
    pub fn keepers(&self) -> impl Iterator<Item = ProcStat> {
        let shares = |keeper: &ProcStat, namespace: &str| {
            let [ours, theirs] = [format!("/proc/self/{namespace}").into(), keeper.path(namespace)]
                .map(fs::read_link);
            ours.is_ok_and(|ours| theirs.is_ok_and(|theirs| ours == theirs))
        };
        // A service with a private /tmp has other mounts after each start, but the same folders.
        let sees_our_folder = |keeper: &ProcStat| {
            let Some(above) = self.path.ancestors().find(|path| path.exists()) else {
                return false;
            };
            let theirs = keeper.path("root").join(above.strip_prefix("/").unwrap_or(above));
            let identity = |path| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok();
            identity(above) == identity(&theirs)
        };
        let here = of_this_user().filter(|(_, folder)| folder.path == self.path);
        here.map(|(keeper, _)| keeper)
            .filter(move |keeper| shares(keeper, "ns/pid") && sees_our_folder(keeper))
    }

    /// The live daemons that have a keeper here, and hold locks here or in what was here.
    pub fn daemons(&self) -> impl Iterator<Item = ProcStat> {
        let holds_a_lock = |process: &ProcStat| {
            process
                .descriptors()
                .any(|(_, path)| path.parent().is_some_and(|it| it.ends_with("locks")))
        };
        let keepers =
            self.keepers().filter(|keeper| keeper.name.as_bytes() == KEEPER_NAME.to_bytes());
        keepers.filter_map(|keeper| ProcStat::read(keeper.parent).ok()).filter(holds_a_lock)
    }
}

fn of_this_user() -> impl Iterator<Item = (ProcStat, Folder)> {
    named(&[KEEPER_NAME, SHIM_NAME]).filter(|(keeper, _)| keeper.user() == Some(geteuid().as_raw()))
}

fn named<'a>(names: &'a [&CStr]) -> impl Iterator<Item = (ProcStat, Folder)> + 'a {
    let is_named =
        |process: &ProcStat| names.iter().any(|name| name.to_bytes() == process.name.as_bytes());
    ProcStat::all().filter(is_named).filter_map(|keeper| {
        let folder = Folder::at(keeper.arguments().get(1)?.into());
        Some((keeper, folder))
    })
}
