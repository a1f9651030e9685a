//! What an instance's commit has made true. Log lines, alerts, pings and wake-ups follow from these.
//! They are stored with the commit until they are known to be announced, so a new field needs a default.

use serde::{Deserialize, Serialize};

use super::{AnsweredCommand, Ending, OpenRun, SkipReason};
use crate::time::{Duration, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InstanceEvent {
    RunEnded(Box<RecordedEnd>),
    Skipped {
        job: String,
        first: Time,
        count: u64,
        reason: SkipReason,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    CycleEnded(Duration),
    /// The schedule had gone by this time, and the clock is now far behind it.
    ClockMistake(Time),
    /// The instance's own state could not be read, and has begun afresh.
    LaneStateLost,
    CommandAnswered(AnsweredCommand),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordedEnd {
    pub run: OpenRun,
    pub job: String,
    pub ending: Ending,
    /// When the next attempt is due, if there is one.
    pub retry_at: Option<Time>,
    /// When the job's last regular success ended.
    pub last_success: Option<Time>,
    /// The job's latest regular window stands failed or skipped.
    pub has_regular_setback: bool,
    /// What the job's run before this one lacked.
    pub lacked_before: Option<String>,
    /// Another host gave it up as lost, so its own may yet have the true end.
    #[serde(default)]
    pub is_given_up: bool,
}
