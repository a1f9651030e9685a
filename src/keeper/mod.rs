//! The keeper and its shims: small processes between the daemon and the jobs.
//!
//! ```text
//! daemon ┄ keeper ─┬─ shim ── a run's processes
//!                  └─ shim ── a run's processes
//! ```
//!
//! The keeper hands each run to a *shim*, which it forks, and touches no file of any job. The shim
//! starts the run, drains and masks its output, enforces its timeout and leaves the result in its
//! [`Journal`] for whichever daemon comes next. It is a subreaper and has one run at a time, so
//! every process below it belongs to that run.
//!
//! # How it fails
//!
//! - *The daemon or the keeper dies.* No shim notices. The next keeper watches their journals.
//! - *A job's folder, program or `env_file` hangs.* Only its shim waits for it, whose watchdog
//!   thread meanwhile enforces the timeout.
//! - *A shim dies.* Its job writes to a FIFO that it holds open for reading too, so it gets no
//!   SIGPIPE. The journal's lock falls free, and a keeper has another shim adopt the run. That one
//!   finds the processes by the marks that they inherit, and gets the exit status from
//!   whichever of keeper and daemon has become the job's parent. If neither has, the run is `lost`.
//! - *The state folder is removed.* Each shim still has its journal open, and it is copied back.
//! - *An old keeper wakes with an order still in its socket.* A shim acts only on a journal that
//!   exists, that it can lock, and for which no process has been spawned.

mod cgroup;
mod command;
mod drain;
mod ending;
mod inherited;
mod journal;
mod json_socket;
mod launch;
mod launch_error;
pub mod ledger;
mod live_run;
mod marks;
mod orphans;
mod output;
mod poller;
mod pool;
mod prepare;
mod processes;
mod protocol;
mod quota;
mod record;
mod result_file;
mod serve;
mod shim;
mod spawn;
mod start_time;
mod stopper;
mod usage;
mod watchdog;
mod watcher;

pub use command::PreparedCommand;
pub use journal::Journal;
pub use orphans::{recover_journals, recover_runs, settle_orphans};
pub use output::{OUTPUT_NOT_KEPT, StoredOutput};
pub use protocol::{KeeperNotice, KeeperOrder, LaunchFile, LaunchSpec};
pub use quota::spare_bytes;
pub use record::JournalRecord;
#[cfg(test)]
pub use result_file::RunResult;
pub use serve::serve;
