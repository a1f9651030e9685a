//! The keeper: a small process that is the jobs' parent, so that the daemon need not be.
//!
//! It starts jobs, drains their output, enforces their timeouts and leaves each result in the
//! run's [`Journal`] for whichever daemon comes next. It has one thread and no async runtime.
//!
//! # How it fails
//!
//! - *The daemon dies.* The keeper carries on, and exits after its last job and output have ended.
//! - *The keeper dies.* Its jobs write to FIFOs that they hold open for reading too, so they get
//!   no SIGPIPE. The next keeper adopts each journal and FIFO whose lock is free. The jobs are now
//!   the daemon's children, and it passes on their exit statuses.
//! - *Both die.* The next keeper watches the jobs by pidfd, and their outcome is `lost`.
//! - *An old keeper wakes with an order still in its socket.* It acts only on a journal that
//!   exists, that it can lock, and in which no process has begun.

mod drain;
mod journal;
pub mod ledger;
mod output;
mod protocol;
mod result_file;
mod serve;
mod spawn;
mod ward;
mod wire;

pub use journal::{Journal, Record};
pub use output::Output;
pub use protocol::{Account, Launch, Notice, Obstacle, Order};
pub use serve::serve;
pub use spawn::in_memory;
pub use ward::settle_orphans;
