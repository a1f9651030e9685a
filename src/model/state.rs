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
    pub owed: Option<Owed>,
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<Request>,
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
}

/// Occurrences of the schedule that wait for their turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owed {
    pub first: Time,
    /// Above one only under `missed = "all"`; otherwise they merge.
    pub runs: u64,
}

/// A run that something other than the clock asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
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

/// What an instance remembers besides its jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaneState {
    /// The job started last, or none when the turn is back at the top.
    pub turn: Option<JobKey>,
    /// The boot whose `on_start` occurrences have been added.
    pub boot: Option<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
