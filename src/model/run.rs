//! A run, from its attempt to its ending.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::{InstanceId, JobKey, NamedValues, Origin, RunLimits, SkipReason, Task};
use crate::time::{Duration, Time};

/// Rises within a company, and is never used twice.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    schemars::JsonSchema,
    Deserialize,
)]
pub struct RunId(pub i64);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What caused a run. A retry keeps the trigger of its first attempt.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    schemars::JsonSchema,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    Schedule,
    After,
    OnStart,
    Manual,
    Backfill,
    File,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    schemars::JsonSchema,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Running,
    /// Open, with no process yet. Reports say this; the store has such a run as running.
    Waiting,
    Succeeded,
    Failed,
    TimedOut,
    Cancelled,
    /// Provably over, with no known result.
    Lost,
    Skipped,
    /// The job's user, program or a path that it requires was missing.
    Unavailable,
}

impl Outcome {
    /// What happened, as the rest of a sentence that begins with the job's name.
    pub fn words(
        self,
        reason: Option<&str>,
        exit_code: Option<i32>,
        signal: Option<i32>,
    ) -> String {
        let what = match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::Running => "is running",
            Self::Waiting => "has not begun yet",
            Self::Cancelled => "was cancelled",
            Self::Lost => "was lost",
            Self::Skipped => "was skipped",
            Self::Unavailable => "is unavailable",
        };
        let skipped = reason.filter(|_| self == Self::Skipped).and_then(|it| it.parse().ok());
        let reason = skipped.map(SkipReason::words).or(reason);
        // Of a run that was stopped, the reason says more than the status does.
        let shows_status = matches!(self, Self::Succeeded | Self::Failed) || reason.is_none();
        let status = match (exit_code, signal) {
            (Some(0), _) if self != Self::Failed => None,
            (Some(code), _) => Some(format!(" with exit code {code}")),
            (None, signal) => signal.map(|signal| format!(": signal {signal} killed it")),
        };
        match (status.filter(|_| shows_status), reason) {
            (Some(status), Some(note)) => format!("{what}{status}; {note}"),
            (Some(status), None) => format!("{what}{status}"),
            (None, Some(reason)) => format!("{what}: {reason}"),
            (None, None) => what.to_owned(),
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }

    /// For a run that was started, and then found its program, its user or its file missing.
    pub fn lacked_a_process(self) -> bool {
        matches!(self, Self::Unavailable | Self::Skipped)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::Lost)
    }
}

/// One try at one occurrence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredAttempt")]
pub struct Attempt {
    pub scheduled: Time,
    pub number: u32,
    pub trigger: Trigger,
    pub task: Arc<Task>,
}

/// Format 1 has no task.
#[derive(Deserialize)]
struct StoredAttempt {
    scheduled: Time,
    number: u32,
    trigger: Trigger,
    task: Option<Task>,
}

impl From<StoredAttempt> for Attempt {
    fn from(StoredAttempt { scheduled, number, trigger, task }: StoredAttempt) -> Self {
        Self { number, ..Self::first(scheduled, trigger, task) }
    }
}

impl Attempt {
    /// Without a task, its window is yet to be worked out.
    pub fn first(scheduled: Time, trigger: Trigger, task: impl Into<Option<Task>>) -> Self {
        let is_due = matches!(trigger, Trigger::Schedule | Trigger::After);
        let origin = if is_due { Origin::Schedule } else { Origin::Trigger };
        let task = task.into().unwrap_or_else(|| Task::without_window(scheduled, origin));
        Self { scheduled, number: 1, trigger, task: task.into() }
    }

    pub fn task_mut(&mut self) -> &mut Task {
        Arc::make_mut(&mut self.task)
    }
}

/// What kept a run from starting when it was due.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaitCause {
    /// The run that held its slot, or a place of its pool.
    Run {
        run: RunId,
        job: String,
    },
    Standby,
    Switch,
    Pause,
    /// No daemon could decide for its instance.
    Outage,
}

impl fmt::Display for WaitCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run { run, job } => write!(f, "run {run} of {job}"),
            Self::Standby => f.write_str("standby"),
            Self::Switch => f.write_str("the switch"),
            Self::Pause => f.write_str("a pause"),
            Self::Outage => f.write_str("an outage"),
        }
    }
}

/// A run whose start is stored and whose end is not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenRun {
    pub id: RunId,
    pub job: JobKey,
    /// Where it holds a slot, even if its job has moved since.
    pub instance: InstanceId,
    pub attempt: Attempt,
    pub started: Time,
    /// The node, state folder and boot that started it: only they can hold evidence about it.
    pub node: String,
    pub host: String,
    pub boot: String,
    pub deadline: Option<Deadline>,
}

/// The uptimes by which a run with a timeout gets its signals. They count from the committed
/// start, however late the process begins, and whatever a reload has changed by then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deadline {
    pub timeout: Duration,
    pub kill: Duration,
}

impl Deadline {
    pub fn of(limits: RunLimits, uptime: Duration) -> Option<Self> {
        let timeout = uptime + limits.timeout?;
        Some(Self { timeout, kill: timeout + limits.kill_after })
    }
}

#[cfg(test)]
impl OpenRun {
    pub(crate) fn example(id: i64) -> Self {
        Self {
            id: RunId(id),
            job: JobKey(1),
            instance: InstanceId::default(),
            attempt: Attempt::first(Time::UNIX_EPOCH, Trigger::Schedule, None),
            started: Time::UNIX_EPOCH,
            node: "node".into(),
            host: "host".into(),
            boot: "boot".into(),
            deadline: None,
        }
    }
}

/// What the store can tell about an open run beyond its start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RemoteEvidence {
    /// From its host, which no longer holds the instance.
    pub ending: Option<Ending>,
    /// No node of its host has a lease.
    pub host_is_silent: bool,
    /// It has `release_after_timeout`, and its deadline has passed on the database's clock.
    pub has_expired: bool,
}

/// A run as its host remembers it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastRun {
    pub run: OpenRun,
    pub job: String,
    pub ending: Option<Ending>,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub started: Time,
    pub ended: Time,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub records: Option<i64>,
    /// Why, where the exit status does not say.
    pub reason: Option<String>,
    pub output_bytes: u64,
    /// None if nobody saw its processes end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What a success wrote to `LANCIO_RESULT`, for the later steps.
    #[serde(default, skip_serializing_if = "NamedValues::is_empty")]
    pub outputs: NamedValues,
}

/// What a run's processes took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// User and system time, of all of them.
    pub cpu: Duration,
    /// The resident bytes of the largest one, at its peak.
    pub peak_memory: u64,
}

impl Ending {
    pub fn new(outcome: Outcome, started: Time, ended: Time) -> Self {
        Self {
            outcome,
            started,
            ended,
            exit_code: None,
            signal: None,
            records: None,
            reason: None,
            output_bytes: 0,
            usage: None,
            outputs: NamedValues::new(),
        }
    }

    #[must_use]
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    pub fn words(&self) -> String {
        self.outcome.words(self.reason.as_deref(), self.exit_code, self.signal)
    }

    /// Never negative, though the clock may have been set back during the run.
    pub fn duration(&self) -> Duration {
        (self.ended - self.started).max(Duration::zero())
    }

    /// None for a lost run, whose end nobody saw.
    pub fn known_duration(&self) -> Option<Duration> {
        (self.outcome != Outcome::Lost).then(|| self.duration())
    }
}
