//! A job as it is configured.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::limits::SuccessCodes;
use super::{
    Attempt, CopyOnWrite, Endpoint, EnvEntries, InstanceId, LeftoversPolicy, NamedValues,
    Parameter, PoolUse, RunLimits, Trigger, fill_placeholders,
};
use crate::schedule::{Schedule, Workdays};
use crate::time::{Duration, Time, Zone};

/// A job's identity in the store, which stays when the job is renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey(pub i64);

/// A job as the configuration describes it, with defaults and routes applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub name: String,
    pub id: Option<u32>,
    pub renamed_from: Vec<String>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub operation: Option<String>,
    pub direction: Option<String>,

    pub instance: InstanceId,
    pub enabled: bool,
    pub schedule: Schedule,
    pub zone: Zone,
    /// A timed schedule has them built in. For a cooldown, the lane applies them.
    pub workdays: Option<Workdays>,
    pub spread: Option<Duration>,
    /// How long after each occurrence it is due: its own part of the `spread`.
    pub delay: Duration,
    /// Sorted by pool.
    pub uses: Arc<[PoolUse]>,
    pub on_start: bool,
    pub when: StepCondition,
    pub missed: MissedPolicy,
    pub overlap: OverlapPolicy,
    pub retries: u32,
    pub retry_delay: Duration,
    /// Where the doubling of `retry_delay` stops, if not at the default.
    pub retry_max_delay: Option<Duration>,
    /// How long `plan` takes a run to last, until some have been measured.
    pub expected: Duration,

    pub command: JobCommand,
    /// Its own. A step has those of its leading parent too.
    pub params: Vec<Parameter>,
    /// A program, and any options that go before `-c`.
    pub shell: Arc<[String]>,
    pub dir: Arc<Path>,
    pub process: CopyOnWrite<ProcessOptions>,
    pub limits: RunLimits,
    pub stuck_after: Duration,
    /// How long it may go without a success before it is overdue.
    pub fresh_within: Option<Duration>,
    pub ping: Option<Endpoint>,
    /// Whether the database defines it, from a template of the file.
    pub is_stored: bool,
    /// Of a stored job: a hash of its template's name and its values, which say what it works on.
    pub subject: Option<i64>,
    /// Why a stored job no longer fits the file, and so cannot run.
    pub defect: Option<String>,
    /// A hash of its keys, on which the nodes of a cluster must agree. Unused outside one.
    pub digest: i64,
}

/// What a job's process starts with. Most jobs have the same, and share one of these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessOptions {
    pub user: Option<String>,
    pub env_file: Option<PathBuf>,
    pub env: EnvEntries,
    pub stdin: Option<String>,
    pub requires: Vec<PathBuf>,
    pub nice: Option<i8>,
    /// Variables to mask although their names do not say so, and variables never to mask.
    pub secrets: Vec<String>,
    pub not_secret: Vec<String>,
}

impl ProcessOptions {
    /// Equal paths may still differ in a last `/`, which asks for a folder.
    pub fn is_written_as(&self, other: &Self) -> bool {
        let [own, others] = [self, other]
            .map(|it| it.env_file.iter().chain(&it.requires).map(|path| path.as_os_str()));
        self == other && own.eq(others)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum JobCommand {
    /// Text for the job's shell.
    Shell(String),
    /// A program and its arguments, executed directly.
    Direct(Vec<String>),
}

/// What becomes of occurrences that pass while the job may not start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum MissedPolicy {
    Once,
    Skip,
    All,
}

/// What becomes of an occurrence while the job's own run is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum OverlapPolicy {
    Skip,
    Queue,
}

/// How a step's parents must have ended for it to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum StepCondition {
    Success,
    Failure,
    Always,
}

impl Job {
    /// The `dir` that stands for a home folder, which is looked up at each run.
    pub const HOME: &str = "~";

    /// The variables that lancio gives each run. They override any in `env`.
    pub const VARIABLES: [&str; 16] = [
        "LANCIO_FROM",
        "LANCIO_TO",
        "LANCIO_DATE",
        "LANCIO_UPSTREAM",
        "LANCIO_FILE",
        "LANCIO_JOB",
        "LANCIO_JOB_ID",
        "LANCIO_INSTANCE",
        "LANCIO_COMPANY",
        "LANCIO_OPERATION",
        "LANCIO_DIRECTION",
        "LANCIO_RUN",
        "LANCIO_ATTEMPT",
        "LANCIO_SCHEDULED",
        "LANCIO_LAST_SUCCESS",
        "LANCIO_EXPORT_ALL",
    ];

    pub fn is_step(&self) -> bool {
        matches!(self.schedule, Schedule::After(_))
    }

    pub fn starts_at_home(&self) -> bool {
        *self.dir == *Path::new(Self::HOME)
    }

    /// When the first attempt was due.
    pub fn due_time(&self, attempt: &Attempt) -> Time {
        attempt.scheduled
            + if attempt.trigger == Trigger::Schedule { self.delay } else { Duration::zero() }
    }

    /// The pause after attempt number `failed`.
    pub fn delay_after(&self, failed: u32) -> Duration {
        retry_pause(self.retry_delay, self.retry_max_delay, failed)
    }

    pub fn program(&self) -> &str {
        match &self.command {
            JobCommand::Shell(_) => &self.shell[0],
            JobCommand::Direct(argv) => argv.first().map_or("", String::as_str),
        }
    }

    pub fn arguments(&self, params: &NamedValues) -> Vec<String> {
        match &self.command {
            JobCommand::Shell(text) => [&self.shell[1..], &["-c".into(), text.clone()]].concat(),
            JobCommand::Direct(argv) => {
                argv.iter().skip(1).map(|word| fill_placeholders(word, params)).collect()
            }
        }
    }
}

/// The pause after so many failures. It doubles each time, up to a limit.
pub fn retry_pause(first: Duration, longest: Option<Duration>, failures: u32) -> Duration {
    let longest = longest.unwrap_or(Duration::hours(1).max(first * 16));
    let doubled = first.checked_mul(1 << failures.saturating_sub(1).min(30));
    doubled.map_or(longest, |delay| delay.min(longest))
}

impl Default for Job {
    fn default() -> Self {
        Self {
            name: String::new(),
            id: None,
            renamed_from: Vec::new(),
            description: None,
            tags: Vec::new(),
            operation: None,
            direction: None,
            instance: InstanceId::default(),
            enabled: true,
            schedule: Schedule::Manual,
            zone: Zone::UTC,
            workdays: None,
            spread: None,
            delay: Duration::zero(),
            uses: Arc::default(),
            on_start: false,
            when: StepCondition::Success,
            missed: MissedPolicy::Once,
            overlap: OverlapPolicy::Skip,
            retries: 0,
            retry_delay: Duration::seconds(10),
            retry_max_delay: None,
            expected: Duration::seconds(1),
            command: JobCommand::Direct(Vec::new()),
            params: Vec::new(),
            shell: ["/bin/sh".into()].into(),
            dir: Path::new("/").into(),
            process: CopyOnWrite::default(),
            limits: RunLimits {
                timeout: None,
                kill_after: Duration::seconds(10),
                output_bytes: 10 << 20,
                leftovers: LeftoversPolicy::Keep,
                success_codes: SuccessCodes::default(),
                release_after_timeout: false,
                memory_bytes: None,
                cpu_percent: None,
            },
            stuck_after: Duration::hours(1),
            fresh_within: None,
            ping: None,
            is_stored: false,
            subject: None,
            defect: None,
            digest: 0,
        }
    }
}
