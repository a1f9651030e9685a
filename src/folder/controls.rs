//! The folder's copies of what operators have set, and of the stored jobs.

use std::{fs, io};

use super::Folder;
use super::announced::ANNOUNCED;
use crate::model::{Controls, JobDefinitions};
use crate::time::Time;

const CONTROLS: &str = "controls";
const DEFINITIONS: &str = "stored-jobs";

impl Folder {
    pub fn controls(&self) -> Controls {
        let bytes = fs::read(self.path.join(CONTROLS)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn definitions(&self) -> JobDefinitions {
        let bytes = fs::read(self.path.join(DEFINITIONS)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Writes nothing if there have never been any.
    pub fn set_definitions(&self, definitions: &JobDefinitions) -> io::Result<()> {
        if definitions.revision == 0 {
            return Ok(());
        }
        super::replace(&self.path.join(DEFINITIONS), &serde_json::to_vec(definitions)?, 0o600)
    }

    /// When a daemon here last saw the database change.
    pub fn committed_at(&self) -> Option<Time> {
        let modified = |name| self.path.join(name).metadata().ok()?.modified().ok();
        [ANNOUNCED, CONTROLS, DEFINITIONS].into_iter().filter_map(modified).max().map(Time::from)
    }

    pub fn forget_definitions(&self) {
        let _ = fs::remove_file(self.path.join(DEFINITIONS));
    }

    pub fn forget_controls(&self) {
        let _ = fs::remove_file(self.path.join(CONTROLS));
    }

    /// Writes nothing if the folder has these already, or later ones from another node.
    pub fn set_controls(&self, controls: &Controls) -> io::Result<()> {
        let kept = self.controls();
        if kept == *controls || kept.revision > controls.revision {
            return Ok(());
        }
        super::replace(&self.path.join(CONTROLS), &serde_json::to_vec(controls)?, 0o600)
    }
}
