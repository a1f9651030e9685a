//! The configuration that a running daemon has loaded, which it copies to the state folder.
//! With it, commands reach the daemon and tell what it does even while the file is being edited.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::load::{self, Reading};
use super::source::Source;
use super::{Overrides, Problems, Settings};
use crate::folder::Folder;

/// The text of the files, the main one first.
#[derive(Serialize, Deserialize)]
pub struct Texts {
    pub(super) file: PathBuf,
    pub(super) digest: String,
    pub(super) sources: Vec<Source>,
}

impl Texts {
    /// Without the copy, commands go by the file.
    pub fn save(&self, folder: &Folder) {
        let _ = serde_json::to_vec(self).map(|json| folder.set_loaded_configuration(&json));
    }
}

pub struct InForce {
    pub settings: Settings,
    /// Whether the file says something else by now.
    pub file_differs: bool,
}

/// What the file's daemon has loaded; with no daemon running, what the file says.
pub fn in_force(path: &Path, overrides: &Overrides) -> Result<InForce, Problems> {
    let Reading { settings, verdict, .. } = load::read(path, None, overrides, None)?;
    let (own, state_dir) = (settings.folder(), settings.state_dir.clone());
    // The company may be among the things that were edited.
    let mut folders =
        std::iter::once(own).chain(Folder::all_in(&state_dir)).filter(Folder::has_live_node);
    let loaded = folders.find_map(|folder| {
        let texts: Texts = serde_json::from_slice(&folder.loaded_configuration()?).ok()?;
        Some(texts).filter(|texts| texts.file == settings.file)
    });
    if let Some(texts) = loaded.filter(|texts| texts.digest != settings.digest) {
        let Reading { settings, verdict, .. } =
            load::read(path, Some(texts.sources), overrides, None)?;
        return verdict.map(|_| InForce { settings, file_differs: true });
    }
    verdict.map(|_| InForce { settings, file_differs: false })
}
