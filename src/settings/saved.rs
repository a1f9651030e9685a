//! The copy of its configuration that a daemon keeps in the state folder. It is a stored format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Settings;
use super::layers::StatePaths;
use super::location::{ConfigLocation, is_same_file};
use super::source::SourceFile;
use crate::folder::Folder;

const MOST_ALIASES: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct SavedConfig {
    pub(super) file: PathBuf,
    /// None from 0.1.0, whose `file` had its links resolved.
    #[serde(default)]
    pub(super) base: Option<PathBuf>,
    /// The file's other paths, oldest first: in earlier releases, and for the host's other nodes.
    #[serde(default)]
    aliases: Vec<PathBuf>,
    #[serde(default)]
    pub(super) state_paths: StatePaths,
    pub(super) digest: String,
    /// The main file first.
    pub(super) sources: Vec<SourceFile>,
}

impl SavedConfig {
    pub(super) fn new(settings: &Settings, sources: Vec<SourceFile>) -> Self {
        Self {
            file: settings.file.clone(),
            base: Some(settings.base.clone()),
            aliases: Vec::new(),
            state_paths: settings.state_paths.clone(),
            digest: settings.digest.clone(),
            sources,
        }
    }

    pub(super) fn in_folder(folder: &Folder) -> Option<Self> {
        serde_json::from_slice(&folder.loaded_configuration()?).ok()
    }

    /// Without the copy, commands go by the file.
    pub fn save(&self, folder: &Folder) {
        let _ = serde_json::to_vec(self).map(|json| folder.set_loaded_configuration(&json));
    }

    pub(super) fn location(&self) -> ConfigLocation {
        let base = self.base.as_deref().or(self.file.parent()).unwrap_or(&self.file);
        ConfigLocation { file: self.file.clone(), base: base.to_owned() }
    }

    /// Whether that path is, or has been, a way to this configuration.
    pub(super) fn is_of(&self, location: &ConfigLocation) -> bool {
        let resolved = location.resolved();
        self.paths().any(|path| path == location.file || path == resolved)
            || ConfigLocation::of(&self.file).is_ok_and(|today| today.resolved() == resolved)
    }

    /// As [`Self::is_of`], for a file that names this copy's folder: its text may then vouch for it.
    pub(super) fn matches(&self, settings: &Settings) -> bool {
        self.digest == settings.digest
            || self.is_of(&settings.location())
            || is_same_file(&self.file, &settings.file)
    }

    /// Keeps the paths under which the copy that this replaces was found.
    pub(super) fn inherit_paths(&mut self, earlier: &Self) {
        for path in earlier.paths() {
            self.aliases.retain(|alias| *alias != path);
            self.aliases.push(path);
        }
        self.aliases.drain(..self.aliases.len().saturating_sub(MOST_ALIASES));
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.aliases.iter().cloned().chain([self.file.clone(), self.location().resolved()])
    }
}
