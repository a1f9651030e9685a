//! What is remembered between decisions. It is stored as JSON, apart from the history, so that
//! pruning can never cause a rerun. A new field needs a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Attempt, JobKey, SkipReason, Trigger};
use crate::time::Time;

/// A job's place in time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobState {
    /// The fingerprint of the schedule that the times below belong to.
    pub schedule: String,
    /// When that schedule was first seen.
    pub seen: Time,
    /// Each occurrence up to here has run, waits, was skipped or is not owed.
    pub cursor: Time,
    #[serde(skip_serializing_if = "is_default")]
    pub disabled: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub owed: Option<OwedOccurrences>,
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<RunRequest>,
    #[serde(skip_serializing_if = "is_default")]
    pub retry: Option<Retry>,
    /// Each parent's count of successes at this job's last occurrence. Counts, unlike times,
    /// stay in order when the clock is set back.
    #[serde(skip_serializing_if = "is_default")]
    pub parents: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub successes: Successes,
    /// When the last successful run started.
    #[serde(skip_serializing_if = "is_default")]
    pub watermark: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_end: Option<Time>,
    /// Set while the job's latest history row is a skip.
    #[serde(skip_serializing_if = "is_default")]
    pub skipping: Option<SkipReason>,
    /// What the job lacked when it was last looked for.
    #[serde(skip_serializing_if = "is_default")]
    pub unavailable: Option<String>,
    /// The cycle that its open run belongs to.
    #[serde(skip_serializing_if = "is_default")]
    pub cycle: Option<u64>,

    #[serde(skip_serializing_if = "is_default")]
    pub triggered: Option<ManualRequest>,
    #[serde(skip_serializing_if = "is_default")]
    pub export: Option<ExportState>,
    /// Its open run is to be stopped, and not retried.
    #[serde(skip_serializing_if = "is_default")]
    pub cancelling: bool,
    /// Always the opposite of what the file says.
    #[serde(skip_serializing_if = "is_default")]
    pub enabled_override: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub interval_override: Option<IntervalOverride>,
}

/// Occurrences of the schedule that wait for their turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwedOccurrences {
    pub first: Time,
    /// Above one only under `missed = "all"`; otherwise they merge.
    pub runs: u64,
}

/// A run that an operator asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManualRequest {
    pub at: Time,
    /// It waits out neither standby nor the switch.
    pub urgent: bool,
}

/// How far an `export-all` has got. It is over when a run that has taken it succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExportState {
    Asked,
    Taken,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IntervalOverride {
    pub interval: String,
    /// What the file said when this was set.
    pub replaces: String,
}

/// A run that a boot or the job's parents asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRequest {
    pub at: Time,
    pub trigger: Trigger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    pub at: Time,
    pub attempt: Attempt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Successes {
    pub count: u64,
    pub last_end: Time,
}

impl Successes {
    /// A lower count is that of a job which has begun afresh.
    pub fn is_news_since(self, count: u64) -> bool {
        self.count > 0 && self.count != count
    }
}

/// What an instance remembers besides its jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaneState {
    /// The job started last, or none when the turn is back at the top.
    pub turn: Option<JobKey>,
    /// The boots whose `on_start` occurrences have been added, newest first.
    pub boots: Vec<String>,
    /// The number of the latest cycle, and whether more runs can still join it.
    pub cycle: u64,
    pub is_mid_cycle: bool,
    /// The extent so far of each unfinished cycle in which a run has ended.
    pub cycles: BTreeMap<u64, Cycle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cycle {
    pub start: Time,
    pub end: Time,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
