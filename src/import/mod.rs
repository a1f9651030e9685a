//! Another scheduler's files in; a valid configuration and located notes out.
//!
//! Input that cannot be understood is an error. What is understood but has no counterpart here
//! is a note, and the import goes on.

pub mod aglancio;
pub mod crontab;
pub mod data_coupler;
mod draft;
mod input;
mod names;
mod template;

use std::fmt;

use serde::Serialize;

pub use input::ImportFile;
pub use template::ImportCommandTemplate;

use crate::model::InstanceId;
use crate::time::Zone;

type Result<T = ()> = std::result::Result<T, String>;

/// What kind of file to write.
pub struct ImportOptions {
    /// The zone of the source's times, if it was named.
    pub zone: Option<Zone>,
    /// With one, the file is for `include`, and all its jobs are on that instance.
    pub instance: Option<InstanceId>,
}

#[derive(Serialize)]
pub struct ImportedConfig {
    /// As TOML.
    pub config: String,
    pub jobs: usize,
    #[serde(rename = "warnings")]
    pub notes: Vec<ImportNote>,
}

/// Something that was not carried over, or that will work differently.
#[derive(Serialize)]
pub struct ImportNote {
    pub file: String,
    pub line: usize,
    pub message: String,
}

impl fmt::Display for ImportNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)
    }
}
