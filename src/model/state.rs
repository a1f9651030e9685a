//! What is remembered between decisions. It is stored as JSON, apart from the history, so that
//! pruning can never cause a rerun. A new field needs a default.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Attempt, JobKey, PoolWait, Request, RunId, SkipReason, Task, Trigger, UnreadyFiles,
    UpstreamFailure,
};
use crate::time::Time;

/// A job's place in time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a separate fact about the job")]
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
    /// The first of the occurrences skipped for overlap, which the next run's window takes in.
    #[serde(skip_serializing_if = "is_default")]
    pub overlapped: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub retry: Option<Box<Retry>>,
    /// Each parent's count of successes when this step last ran. Counts, unlike times,
    /// stay in order when the clock is set back.
    #[serde(skip_serializing_if = "is_default")]
    pub parents: BTreeMap<String, u64>,
    /// The end of the last window that was waiting then, which those successes serve too.
    #[serde(skip_serializing_if = "is_default")]
    pub served_to: Option<Time>,
    /// How far this step has followed each parent's history.
    #[serde(skip_serializing_if = "is_default")]
    pub heard: BTreeMap<String, ParentCursor>,
    /// Of its regular runs.
    #[serde(skip_serializing_if = "is_default")]
    pub successes: Successes,
    /// When the last successful run started.
    #[serde(skip_serializing_if = "is_default")]
    pub watermark: Option<Time>,
    /// The [`Job::subject`](super::Job::subject) that the watermark is of.
    #[serde(skip_serializing_if = "is_default")]
    pub subject: Option<i64>,
    /// The open run is for an earlier subject. It is not retried, and sets no watermark.
    #[serde(skip_serializing_if = "is_default")]
    pub is_outdated: bool,
    /// An operator has set the watermark during the open run, which must not undo that.
    #[serde(skip_serializing_if = "is_default")]
    pub keeps_watermark: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub last_end: Option<Time>,
    /// Where a cooldown counts from, while the last run was not a regular one.
    #[serde(skip_serializing_if = "is_default")]
    pub resting_since: Option<Time>,
    /// Set while the job's latest history row is a skip.
    #[serde(skip_serializing_if = "is_default")]
    pub skipping: Option<SkipReason>,
    /// Where that row ends, for a step, whose windows can be skipped out of order.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped_to: Option<Time>,
    /// Why its last run did not succeed, or its last window could not run.
    #[serde(skip_serializing_if = "is_default")]
    pub setback: Option<Box<Setback>>,
    /// The end of that window, if it was a regular one.
    #[serde(skip_serializing_if = "is_default")]
    pub setback_window: Option<Time>,
    /// What the job lacked when it was last looked for.
    #[serde(skip_serializing_if = "is_default")]
    pub unavailable: Option<String>,
    /// `unavailable` holds a stored job's defect.
    #[serde(skip_serializing_if = "is_default")]
    pub has_defect: bool,
    /// The cycle that its open run belongs to.
    #[serde(skip_serializing_if = "is_default")]
    pub cycle: Option<u64>,

    #[serde(skip_serializing_if = "is_default")]
    pub export: Option<ExportState>,
    /// Its open run is to be stopped, and not retried.
    #[serde(skip_serializing_if = "is_default")]
    pub cancelling: bool,
    /// Always the opposite of what the file says.
    #[serde(skip_serializing_if = "is_default")]
    pub enabled_override: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub disabled_by: Option<Box<Attribution>>,
    #[serde(skip_serializing_if = "is_default")]
    pub interval_override: Option<IntervalOverride>,
    #[serde(skip_serializing_if = "is_default")]
    pub pause: Option<Box<Pause>>,
    #[serde(skip_serializing_if = "is_default")]
    pub unready_files: Option<Box<UnreadyFiles>>,

    /// Format 1 has its requests here.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) triggered: Option<Format1Request>,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) request: Option<Format1Request>,
}

/// Who gave a command, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attribution {
    pub by: String,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Format1Request {
    at: Time,
    trigger: Option<Trigger>,
    #[serde(default)]
    urgent: bool,
}

impl JobState {
    /// How an extra run went does not replace what went wrong with a regular one, unless it redid that window.
    pub fn note_setback(&mut self, task: &Task, setback: Option<Setback>) {
        let redoes = task.variant == 0 && self.setback_window == Some(task.window.to);
        let counts_as_regular = task.is_regular() || redoes;
        if counts_as_regular || self.setback_window.is_none() {
            self.setback_window =
                (counts_as_regular && setback.is_some()).then_some(task.window.to);
            self.setback = setback.map(Box::new);
        }
    }

    /// None if it has none. A step's request is dropped and its parents' counts are lowered instead,
    /// so that it follows their last successes again and gets their window.
    pub fn take_format_1_requests(&mut self) -> Option<Vec<Request>> {
        let (mut requests, had_any) = (Vec::new(), self.triggered.or(self.request).is_some());
        for Format1Request { at, trigger, urgent } in
            [self.triggered.take(), self.request.take()].into_iter().flatten()
        {
            if trigger == Some(Trigger::After) {
                self.parents.values_mut().for_each(|count| *count = count.saturating_sub(1));
            } else {
                let attempt = Attempt::first(at, trigger.unwrap_or(Trigger::Manual), None);
                requests.push(Request { urgent, ..Request::new(attempt) });
            }
        }
        had_any.then_some(requests)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setback {
    /// `what` is such as "failed with exit code 1".
    Failed {
        run: Option<RunId>,
        ended: Time,
        what: String,
    },
    Skipped {
        task: Arc<Task>,
        cause: UpstreamFailure,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ParentCursor {
    pub run: RunId,
    /// The end of the latest regular window. A row of skips can grow past it.
    pub to: Time,
}

/// Occurrences of the schedule that wait for their turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwedOccurrences {
    pub first: Time,
    /// Above one only under `missed = "all"`; otherwise they merge.
    pub runs: u64,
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    pub since: Time,
    pub until: Option<Time>,
    pub by: Option<String>,
    pub reason: Option<String>,
}

/// The retry of a regular run. Other runs' retries are requests, so that they hold up no regular one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    pub fn last(self) -> Option<Time> {
        (self.count > 0).then_some(self.last_end)
    }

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
    /// The cycle since which a backfill has been giving way.
    #[serde(skip_serializing_if = "is_default")]
    pub backfill_waits_since: Option<u64>,
    /// Set while the switch is off, and afterwards when it came on, to tell what a run waited for.
    #[serde(skip_serializing_if = "is_default")]
    pub is_switched_off: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub switched_on: Option<Time>,
    /// The last start made up a turn that was missed for want of a pool. The next must be in turn.
    #[serde(skip_serializing_if = "is_default")]
    pub was_out_of_turn: bool,
    /// For the other instances to see.
    #[serde(skip_serializing_if = "is_default")]
    pub pool_waits: Vec<PoolWait>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cycle {
    pub start: Time,
    pub end: Time,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
