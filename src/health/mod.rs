//! What is wrong with this node: the problems that its parts raise, an outage of its database, and
//! the steps that do not happen in time.

mod monitor;
mod outage;
mod problems;
mod stalls;
mod waits;

pub use monitor::ProgressMonitor;
pub use outage::{DATABASE_RETRY, DatabaseOutage, RetryingWriter};
pub use problems::{HealthProblems, RaisedProblem};
pub use waits::{AwaitedStep, ProgressTracker, Waiter, Waits};
