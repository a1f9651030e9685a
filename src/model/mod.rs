//! The things that lancio talks about: jobs, instances, runs and their outcomes.

mod command;
mod controls;
mod database;
mod endpoint;
mod event;
mod injection;
mod instance;
mod job;
mod queue;
mod run;
mod state;
mod template;
mod trouble;

pub use command::{CommandText, Instruction, JobInstruction, parse_heartbeat};
pub use controls::{Controls, JobOverrides};
pub use database::{Database, PgVariables};
pub use endpoint::SecretUrl;
pub use event::{AnsweredCommand, InstanceEvent, PendingCommand, RecordedEnd};
pub use injection::{Injection, find_injection};
pub use instance::{Concurrency, Instance, InstanceId};
pub use job::{Job, JobCommand, JobKey, LeftoversPolicy, MissedPolicy, OverlapPolicy, RunLimits};
pub use queue::{QueueWorkers, Terms};
pub use run::{
    Attempt, Deadline, Ending, OpenRun, Outcome, PastRun, RemoteEvidence, RunId, Skip, SkipReason,
    Trigger, Usage,
};
pub use state::{
    Cycle, ExportState, IntervalOverride, JobState, LaneState, ManualRequest, OwedOccurrences,
    Retry, RunRequest, Successes,
};
pub use template::CommandTemplate;
pub use trouble::{HealthProblem, HeldUp};
