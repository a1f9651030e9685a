//! The configuration that a running daemon has loaded, which it copies to the state folder.
//! With it, commands reach the daemon and tell what it does even while the file is being edited.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::load::{self, Reading};
use super::source::Source;
use super::{Overrides, Problems, Settings};
use crate::folder::{Folder, Post};

/// The text of the files, the main one first.
#[derive(Serialize, Deserialize)]
pub struct Texts {
    pub(super) file: PathBuf,
    pub(super) digest: String,
    pub(super) sources: Vec<Source>,
}

impl Texts {
    fn in_folder(folder: &Folder) -> Option<Self> {
        serde_json::from_slice(&folder.loaded_configuration()?).ok()
    }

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
    // The company and the state folder may be among the things that were edited.
    let elsewhere = std::iter::once_with(Folder::all_kept).flatten();
    let folders = std::iter::once(own.clone()).chain(Folder::all_in(&state_dir)).chain(elsewhere);
    for folder in folders.filter(Folder::has_live_node) {
        let Some(texts) = Texts::in_folder(&folder).filter(|texts| texts.file == settings.file)
        else {
            continue;
        };
        if texts.digest == settings.digest {
            // Of several nodes, only some may have reloaded.
            let file_differs =
                own.posts(Post::Digest).iter().any(|digest| *digest != settings.digest);
            return verdict.map(|_| InForce { settings, file_differs });
        }
        let loaded = load::read(path, Some(texts.sources), overrides, None)?;
        // Or else `LANCIO_STATE_DIR` keeps that daemon and this command apart.
        if loaded.settings.folder().path() == folder.path() {
            return loaded
                .verdict
                .map(|_| InForce { settings: loaded.settings, file_differs: true });
        }
    }
    verdict.map(|_| InForce { settings, file_differs: false })
}
