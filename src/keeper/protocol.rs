//! What a daemon and its own keeper say to each other, as lines of JSON. Both come from one
//! binary, so unlike the journal this can change freely.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{Outcome, RunId};

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// See the run to its end, starting it if it has not begun. Repeating this does no harm.
    Keep { run: RunId, launch: Option<Box<Result<Launch, Obstacle>>> },
    /// The daemon has reaped a process that a dead keeper left behind.
    Reaped { pid: i32, wait_status: i32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// The run's journal is worth reading again.
    Changed(RunId),
    /// Another keeper holds the run.
    HeldElsewhere(RunId),
}

/// How to start a job. It may hold secrets, so it goes by socket and never to disk.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    pub program: String,
    pub arguments: Vec<String>,
    pub dir: PathBuf,
    /// With an account, none of the keeper's environment is inherited.
    pub account: Option<Account>,
    /// Later entries win.
    pub env: Vec<(String, String)>,
    pub stdin: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// Why a run's process could not be started.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Obstacle {
    pub outcome: Outcome,
    pub reason: String,
}

impl Obstacle {
    pub fn unavailable(reason: String) -> Self {
        Self { outcome: Outcome::Unavailable, reason }
    }

    pub fn failed(reason: String) -> Self {
        Self { outcome: Outcome::Failed, reason }
    }
}
