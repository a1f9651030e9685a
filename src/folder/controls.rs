//! The folder's copy of the switch, the stopped instances and the jobs' overrides.

use std::{fs, io};

use super::Folder;
use crate::model::Controls;

const NAME: &str = "controls";

impl Folder {
    pub fn controls(&self) -> Controls {
        let bytes = fs::read(self.path.join(NAME)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn forget_controls(&self) {
        let _ = fs::remove_file(self.path.join(NAME));
    }

    /// Writes nothing if the folder has these already, or later ones from another node.
    pub fn set_controls(&self, controls: &Controls) -> io::Result<()> {
        let kept = self.controls();
        if kept == *controls || kept.revision > controls.revision {
            return Ok(());
        }
        super::replace(&self.path.join(NAME), &serde_json::to_vec(controls)?, 0o600)
    }
}
