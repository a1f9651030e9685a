//! The state stays where it was when a link on the way to the file is switched to another release.
//! This finds it again with no daemon to ask.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use super::layers::{self, StatePaths};
use super::location::resolve;
use super::saved::SavedConfig;
use super::{Settings, SettingsOverrides, probe};
use crate::folder::Folder;

const MOST_RELEASES: usize = 1000;

/// Of the folders that the file's path has used, takes the one with jobs running, or else the one
/// used last.
pub(super) fn follow(settings: &mut Settings, overrides: &SettingsOverrides) -> Result<(), String> {
    let (own, location, kept) = (settings.folder(), settings.location(), kept_folders());
    let is_kept = |folder: &Folder| kept.iter().any(|it| it.path() == folder.path());
    let in_releases = in_other_releases(settings, overrides);
    let is_other = |folder: &&Folder| folder.path() != own.path();
    let others = kept.iter().chain(&in_releases).filter(is_other).filter_map(|folder| {
        let mut paths =
            SavedConfig::in_folder(folder).filter(|saved| saved.is_of(&location))?.state_paths;
        paths.retain(|_, earlier| earlier.exists());
        let placed =
            layers::merge(settings.layer.clone(), overrides, &settings.base, &paths).ok()?;
        (Folder::of(&placed.state_dir, &settings.company).path() == folder.path())
            .then_some((folder, paths))
    });
    let own_paths = SavedConfig::in_folder(&own).map(|saved| {
        // Only a database can have stayed behind, and not if there is one here.
        let (is_ours, mut paths) = (saved.is_of(&location), saved.state_paths);
        let is_here =
            |written: &str| settings.state_paths.get(written).is_some_and(|it| it.exists());
        paths.retain(|written, earlier| is_ours && earlier.exists() && !is_here(written));
        (&own, paths)
    });
    // The last wins a tie, as between a folder and its copy.
    let rank = |(folder, _): &(&Folder, _)| (is_kept(folder), folder.configured_at());
    match others.chain(own_paths).max_by_key(rank) {
        Some((_, paths)) => settings.place_state(overrides, &paths),
        None if own.path().exists() => Ok(()),
        None => {
            // That version did not note the path as given, so it may or may not have been this one.
            let is_from_0_1 =
                |it: &Folder| SavedConfig::in_folder(it).is_some_and(|it| it.base.is_none());
            let Some(busy) = in_releases.iter().find(|it| is_kept(it) && is_from_0_1(it)) else {
                return Ok(());
            };
            Err(format!(
                "{} would begin with an empty state, while jobs run in {}. If those are an earlier \
                 release's, set `state_dir` to that folder; if not, make the folder {}",
                settings.file.display(),
                busy.path().parent().unwrap_or(busy.path()).display(),
                own.path().display(),
            ))
        }
    }
}

/// Those in which this user's keepers or runs work, each once.
pub(super) fn kept_folders() -> Vec<Folder> {
    let paths: BTreeSet<_> = Folder::all_kept().map(|folder| folder.path().to_owned()).collect();
    paths.iter().map(|path| Folder::at(resolve(path))).collect()
}

/// The folders that the file would name if a link on the way to it led to a neighbour of its target.
fn in_other_releases(settings: &Settings, overrides: &SettingsOverrides) -> Vec<Folder> {
    if settings.file.parent() == Some(&settings.base)
        || !settings.state_dir.starts_with(&settings.base)
    {
        return Vec::new();
    }
    let (location, layer, company) =
        (settings.location(), settings.layer.clone(), settings.company.clone());
    let (overrides, (found, folders)) = (overrides.clone(), mpsc::channel());
    // On a thread, since a neighbour may be a mount that never answers.
    let _ = std::thread::Builder::new().spawn(move || {
        let owner = |path: &Path| path.metadata().ok().map(|entry| entry.uid());
        let trusted = [Some(rustix::process::geteuid().as_raw()), owner(&location.base)];
        let releases = neighbours(location.file.parent().unwrap_or(&location.file));
        // In a folder that all can write to, a neighbour may be anybody's.
        for base in releases.filter(|base| trusted.contains(&owner(base))) {
            if let Ok(placed) = layers::merge(layer.clone(), &overrides, &base, &StatePaths::new())
            {
                let _ = found.send(Folder::of(&placed.state_dir, &company));
            }
        }
    });
    std::iter::from_fn(|| folders.recv_timeout(probe::PATIENCE).ok()).collect()
}

fn neighbours(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let beside_target = move |link: &Path| {
        let rest = folder.strip_prefix(link).ok()?;
        let entries = std::fs::read_dir(resolve(link).parent()?).ok()?;
        Some(entries.flatten().take(MOST_RELEASES).map(move |entry| entry.path().join(rest)))
    };
    folder.ancestors().filter(|path| path.is_symlink()).filter_map(beside_target).flatten()
}
