//! The things that lancio talks about: jobs, instances, runs and their outcomes.

mod command;
mod config_value;
mod controls;
mod copy_on_write;
mod database;
mod definition;
mod endpoint;
mod event;
mod file;
mod health;
mod injection;
mod instance;
mod job;
mod limits;
mod order;
mod overrides;
mod parameter;
mod pool;
mod postgres;
mod queue;
mod request;
mod run;
mod skip;
mod state;
mod template;
mod token;
mod window;

pub use command::{
    AnsweredCommand, CommandState, CommandText, Instruction, Issuer, JobInstruction,
    PendingCommand, parse_heartbeat,
};
pub use config_value::{ConfigValue, EnvEntries, ValueSource};
pub use controls::{Controls, JobOverrides};
pub use copy_on_write::CopyOnWrite;
pub use database::Database;
pub use definition::{JobDefinition, JobDefinitions};
pub use endpoint::{Endpoint, SecretUrl};
pub use event::{InstanceEvent, RecordedEnd};
pub use file::{FileName, FileOffer, FileVersion, UnreadyFiles, WatchedFile};
pub use health::{HealthProblem, HeldUp};
pub use injection::{Injection, find_injection};
pub use instance::{Concurrency, Instance, InstanceId};
pub use job::{
    Job, JobCommand, JobKey, MissedPolicy, OverlapPolicy, ProcessOptions, StepCondition,
    retry_pause,
};
pub use limits::{LeftoversPolicy, RunLimits};
pub use order::{BackfillArguments, TriggerArguments, WatermarkChange, WindowTime};
pub use parameter::{
    OUTPUT_PREFIX, PARAMETER_PREFIX, Parameter, ValueRule, WholePattern, fill_placeholders,
    is_value_name, parameter_variable, resolve_params, variable_part, variant_of,
};
pub use pool::{PoolHolder, PoolPlaces, PoolUsage, PoolUse, PoolWait};
pub use postgres::{PgKeywords, PgUrl, PgVariables};
pub use queue::{QueueCommand, QueueWorkers, Rate, Terms};
pub use request::{
    NamedValues, Origin, Request, RequestId, RequestQueue, Task, Upstream, UpstreamFailure,
};
pub use run::{
    Attempt, Deadline, Ending, OpenRun, Outcome, PastRun, RemoteEvidence, RunId, Trigger, Usage,
    WaitCause,
};
pub use skip::{Skip, SkipReason};
pub use state::{
    Attribution, Cycle, ExportState, IntervalOverride, JobState, LaneState, OwedOccurrences,
    ParentCursor, Pause, Retry, Setback, Successes,
};
pub use template::CommandTemplate;
pub use token::{Grant, HOST_TOKEN_NAMES, Role};
pub use window::{Timeline, Window};
