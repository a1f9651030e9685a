//! Where the main file is. A deployment may switch a link on the way to it at any time.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ConfigLocation {
    /// The path as given, made absolute with its links left in.
    pub file: PathBuf,
    /// The folder to which that path led when it was followed.
    pub base: PathBuf,
}

impl ConfigLocation {
    pub fn of(path: &Path) -> Result<Self, String> {
        let file = absolute(path)
            .map_err(|error| format!("cannot find the working directory: {error}"))?;
        let base = resolve(file.parent().unwrap_or(&file));
        if let Some(odd) = [&file, &base].into_iter().find(|path| path.to_str().is_none()) {
            return Err(format!("the path {} is not UTF-8", odd.display()));
        }
        Ok(Self { file, base })
    }

    /// The file itself may still be a link, whose target's folder does not count.
    pub fn resolved(&self) -> PathBuf {
        self.base.join(self.file.file_name().unwrap_or_default())
    }
}

/// Follows the links in as much of the path as exists.
pub(super) fn resolve(path: &Path) -> PathBuf {
    let resolved = path
        .ancestors()
        .find_map(|head| Some(head.canonicalize().ok()?.join(path.strip_prefix(head).ok()?)));
    resolved.as_deref().unwrap_or(path).components().collect()
}

pub(super) fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| identity(b) == Some(a))
}

/// Drops each `..` that it can, so that the path outlives the folder from which it was given.
fn absolute(path: &Path) -> std::io::Result<PathBuf> {
    let start = if path.is_absolute() { PathBuf::new() } else { working_directory()? };
    Ok(start.join(path).components().fold(PathBuf::new(), |mut so_far, part| {
        let is_folder = || so_far.symlink_metadata().is_ok_and(|entry| entry.is_dir());
        if part == Component::ParentDir && so_far.file_name().is_some() && is_folder() {
            so_far.pop();
        } else {
            so_far.push(part);
        }
        so_far
    }))
}

/// As the shell has it, with the links through which it was entered.
fn working_directory() -> std::io::Result<PathBuf> {
    let entered = std::env::var("PWD").ok().map(PathBuf::from);
    let is_ours = |path: &PathBuf| {
        path.is_absolute() && !path.starts_with("/proc") && is_same_file(path, Path::new("."))
    };
    entered.filter(is_ours).map_or_else(std::env::current_dir, Ok)
}
