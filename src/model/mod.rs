//! The things that lancio talks about: jobs, instances, runs and their outcomes.

mod database;
mod instance;
mod job;
mod run;
mod state;

pub use database::Database;
pub use instance::{Concurrency, Instance, InstanceId};
pub use job::{Command, Job, JobKey, Limits, Missed, Overlap};
pub use run::{Attempt, Ending, OpenRun, Outcome, RunId, Skip, SkipReason, Trigger};
pub use state::{JobState, LaneState, Owed, Request, Retry, Successes};
