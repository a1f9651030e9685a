use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Endpoint, InstanceId};
use crate::schedule::Schedule;
use crate::time::{Duration, Zone};

/// A job's identity in the store, which stays when the job is renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey(pub i64);

/// A job as the configuration describes it, with defaults and routes applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub name: String,
    pub id: Option<u32>,
    pub renamed_from: Vec<String>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub operation: Option<String>,
    pub direction: Option<String>,

    pub instance: InstanceId,
    pub enabled: bool,
    pub schedule: Schedule,
    pub zone: Zone,
    pub on_start: bool,
    pub missed: Missed,
    pub overlap: Overlap,
    pub retries: u32,
    pub retry_delay: Duration,
    /// How long `plan` takes a run to last, until some have been measured.
    pub expected: Duration,

    pub command: Command,
    pub shell: Arc<str>,
    pub dir: Arc<Path>,
    pub user: Option<String>,
    pub env_file: Option<PathBuf>,
    pub env: Vec<(String, String)>,
    pub stdin: Option<String>,
    pub requires: Vec<PathBuf>,
    pub limits: Limits,
    pub stuck_after: Duration,
    /// How long it may go without a success before it is overdue.
    pub fresh_within: Option<Duration>,
    pub ping: Option<Endpoint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Command {
    /// Text for the job's shell.
    Shell(String),
    /// A program and its arguments, executed directly.
    Direct(Vec<String>),
}

/// What becomes of occurrences that pass while the job may not start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Missed {
    Once,
    Skip,
    All,
}

/// What becomes of an occurrence while the job's own run is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Overlap {
    Skip,
    Queue,
}

/// What the keeper enforces on a run, with or without a daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub timeout: Option<Duration>,
    pub kill_after: Duration,
    pub output_bytes: u64,
}

impl Job {
    /// The `dir` that stands for a home folder, which is looked up at each run.
    pub const HOME: &str = "~";

    pub fn starts_at_home(&self) -> bool {
        *self.dir == *Path::new(Self::HOME)
    }

    pub fn program(&self) -> &str {
        match &self.command {
            Command::Shell(_) => &self.shell,
            Command::Direct(argv) => argv.first().map_or("", String::as_str),
        }
    }

    pub fn arguments(&self) -> Vec<String> {
        match &self.command {
            Command::Shell(text) => vec!["-c".into(), text.clone()],
            Command::Direct(argv) => argv.iter().skip(1).cloned().collect(),
        }
    }
}

impl Default for Job {
    fn default() -> Self {
        Self {
            name: String::new(),
            id: None,
            renamed_from: Vec::new(),
            description: None,
            tags: Vec::new(),
            operation: None,
            direction: None,
            instance: InstanceId::default(),
            enabled: true,
            schedule: Schedule::Manual,
            zone: Zone::UTC,
            on_start: false,
            missed: Missed::Once,
            overlap: Overlap::Skip,
            retries: 0,
            retry_delay: Duration::seconds(10),
            expected: Duration::seconds(1),
            command: Command::Direct(Vec::new()),
            shell: "/bin/sh".into(),
            dir: Path::new("/").into(),
            user: None,
            env_file: None,
            env: Vec::new(),
            stdin: None,
            requires: Vec::new(),
            limits: Limits {
                timeout: None,
                kill_after: Duration::seconds(10),
                output_bytes: 10 << 20,
            },
            stuck_after: Duration::hours(1),
            fresh_within: None,
            ping: None,
        }
    }
}
