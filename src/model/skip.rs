//! Occurrences that do not run, and why.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::{JobKey, Task, UpstreamFailure};
use crate::time::Time;

/// Consecutive occurrences of one job that will not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip {
    pub job: JobKey,
    pub reason: SkipReason,
    pub first: Time,
    pub count: u64,
    /// Whether it adds to the job's latest history row.
    pub continues: bool,
    pub task: Arc<Task>,
}

impl Skip {
    /// Which parent kept a step from running, in words.
    pub fn cause(&self) -> Option<String> {
        let failure = self.task.upstream.failure.as_ref();
        failure.filter(|_| self.reason == SkipReason::Parent).map(UpstreamFailure::words)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SkipReason {
    Overlap,
    Standby,
    Missed,
    Past,
    TooMany,
    TooOld,
    Rescheduled,
    Disabled,
    Clock,
    SwitchedOff,
    Cancelled,
    Parent,
    NotNeeded,
    Paused,
    FileChanged,
}

impl SkipReason {
    pub fn words(self) -> &'static str {
        match self {
            Self::Overlap => "its previous run was still going",
            Self::Standby => "standby kept it from starting",
            Self::Missed => "it could not start on time",
            Self::Past => "its time was already past when it was first seen",
            Self::TooMany => "more than 10,000 occurrences were owed",
            Self::TooOld => "it was more than five years overdue",
            Self::Rescheduled => "its schedule changed while it waited",
            Self::Disabled => "it was disabled",
            Self::Clock => "the clock was wrong when it came due",
            Self::SwitchedOff => "the switch was off",
            Self::Cancelled => "it was cancelled while it waited",
            Self::Parent => "a parent did not succeed",
            Self::NotNeeded => "nothing had failed",
            Self::Paused => "it was paused",
            Self::FileChanged => "its file changed or disappeared before it began",
        }
    }
}
