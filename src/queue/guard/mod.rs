//! The guard: a small process between a worker's thread and its commands, which ends them when
//! the worker cannot.
//!
//! # How it fails
//!
//! - *The worker dies.* Its socket closes, and the guard ends every process below it.
//! - *The worker is stopped, or cut off from the database.* The guard hears of no later deadline,
//!   and does the same when the last one passes, which is before the claim runs out.
//! - *The guard is killed.* The kernel kills its process group: see [`dead_man_switch`].
//! - *The guard is stopped.* A kernel timer kills it shortly after the deadline, with that result.
//!
//! A guard that ends its command for one of these causes exits, and the worker starts another for
//! its next item.

mod dead_man_switch;
mod execute;
mod handle;
mod output;
mod serve;
mod sweep;

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) use handle::GuardHandle;
pub use serve::serve;

use crate::model::QueueCommand;

/// How a worker's commands are run.
pub struct CommandSetup {
    pub command: QueueCommand,
    /// This process's variables that the commands do not inherit.
    pub withheld: Vec<String>,
    pub stderr: StderrMode,
}

impl CommandSetup {
    pub fn showing_errors(command: QueueCommand, stderr: OwnedFd) -> Self {
        Self { command, withheld: Vec::new(), stderr: StderrMode::Shown(stderr) }
    }
}

/// Where the commands' standard error goes.
pub enum StderrMode {
    Shown(OwnedFd),
    /// Its end becomes part of a failed item's error.
    Kept,
}

/// The first line that a guard reads. The rest are requests, and it answers each item with its outcome.
#[derive(Serialize, Deserialize)]
struct GuardConfig {
    command: QueueCommand,
    withheld: Vec<String>,
    keeps_stderr: bool,
    grace: Duration,
}

impl GuardConfig {
    /// When the kernel kills a command that gets SIGTERM at `deadline`. The command has one grace
    /// to exit, and the guard a second one to kill it.
    fn kill_time(&self, deadline: Duration) -> Duration {
        deadline + 2 * self.grace
    }
}

/// Deadlines are given as the host's uptime.
#[derive(Serialize, Deserialize)]
enum GuardRequest {
    Run {
        item: String,
        attempt: u32,
        deadline: Duration,
    },
    MoveDeadline(Duration),
    /// Exit, and leave alone what finished commands have left in the background.
    Leave,
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}

fn receive<T: DeserializeOwned>(socket: &mut BufReader<UnixStream>) -> io::Result<T> {
    let mut line = Vec::new();
    socket.read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}
