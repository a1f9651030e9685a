//! What a daemon, its own keeper and that one's shims say to each other, as lines of JSON. All
//! come from one binary, so unlike the journal this can change freely.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::folder::Pipe;
use crate::model::{EnvEntries, FileVersion, Outcome, RunId};
use crate::time::Time;

/// From the daemon to the keeper.
#[derive(Debug, Serialize, Deserialize)]
pub enum KeeperOrder {
    /// See the run to its end, starting it if it has not begun. Repeating this does no harm.
    Keep { run: RunId, launch: Option<Box<LaunchSpec>> },
    /// The daemon has reaped a process that a dead keeper left behind.
    Reaped { pid: i32, wait_status: i32 },
    /// For the runs that get a shim from now on.
    OutputTotal(u64),
}

/// From the keeper to the daemon.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum KeeperNotice {
    /// The run's journal is worth reading again.
    Changed,
    /// The run could not begin for now, and must be ordered again.
    Postponed { cause: String },
}

/// From the keeper to a shim.
#[derive(Serialize, Deserialize)]
pub(super) enum ShimTask {
    Keep {
        run: RunId,
        launch: Option<Box<LaunchSpec>>,
    },
    /// Keep what the leftovers of a run that has ended still print.
    Drain(Pipe),
}

/// What goes with each task.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct TaskContext {
    pub output_total: u64,
    /// Roughly how many runs are open on the node.
    pub open_runs: i32,
}

/// From a shim to the keeper, about its run.
#[derive(Serialize, Deserialize)]
pub(super) enum ShimReport {
    Changed,
    /// It is free for another task. With no notice, somebody else has the run.
    Done(Option<KeeperNotice>),
}

/// How to start a job. It may hold secrets, so it goes by socket and never to disk.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LaunchSpec {
    pub program: String,
    pub arguments: Vec<String>,
    /// None for its user's home.
    pub dir: Option<PathBuf>,
    /// With a user, none of the keeper's environment is inherited.
    pub user: Option<String>,
    /// That user's `SHELL`.
    pub shell: String,
    pub requires: Vec<PathBuf>,
    pub env_file: Option<PathBuf>,
    pub env: EnvEntries,
    /// The keeper's variables that only `env` can pass on.
    pub withheld: Vec<String>,
    pub stdin: Option<String>,
    pub file: Option<LaunchFile>,
    pub nice: Option<i8>,
    pub secrets: Vec<String>,
    pub not_secret: Vec<String>,
    /// The launch is prepared at once, and then waits for this time, for a second at most.
    pub not_before: Option<Time>,
}

impl LaunchSpec {
    /// Whether the run gets this variable of the keeper's.
    pub(super) fn inherits(&self, name: &OsStr) -> bool {
        self.user.is_none() && !self.withheld.iter().any(|withheld| name == &**withheld)
    }
}

/// A watched file. Its path need not be UTF-8, so the arguments have [`Self::MARK`] in its place.
#[derive(Debug, Serialize, Deserialize)]
pub struct LaunchFile {
    pub path: OsString,
    pub version: FileVersion,
    pub may_be_gone: bool,
    /// If the file is not at that version, the run does not begin, and has this outcome and reason.
    pub otherwise: (Outcome, String),
}

impl LaunchFile {
    /// No other argument can hold it.
    pub const MARK: &str = "\0";
}

impl ShimTask {
    pub fn not_before(&self) -> Option<Time> {
        match self {
            Self::Keep { launch, .. } => launch.as_ref()?.not_before,
            Self::Drain(_) => None,
        }
    }

    pub fn run(&self) -> RunId {
        match self {
            Self::Keep { run, .. } => *run,
            Self::Drain(pipe) => pipe.run,
        }
    }
}
