//! The things that lancio talks about: jobs, instances, runs and their outcomes.

mod command;
mod controls;
mod database;
mod endpoint;
mod instance;
mod job;
mod queue;
mod run;
mod smuggling;
mod state;
mod template;
mod trouble;

pub use command::{CommandText, Instruction, JobInstruction, parse_heartbeat};
pub use controls::{Controls, JobOverrides};
pub use database::{Database, PgVariables};
pub use endpoint::Endpoint;
pub use instance::{Concurrency, Instance, InstanceId};
pub use job::{Command, Job, JobKey, Leftovers, Limits, Missed, Overlap, SuccessCodes};
pub use queue::{QueueWorkers, Terms};
pub use run::{
    Attempt, Deadline, Ending, Heard, OpenRun, Outcome, PastRun, RunId, Skip, SkipReason, Trigger,
    Usage,
};
pub use smuggling::{Smuggled, smuggled};
pub use state::{
    Cycle, Export, JobState, LaneState, Override, Owed, Request, Retry, Successes, Triggered,
};
pub use template::Template;
pub use trouble::{HeldUp, Trouble};
