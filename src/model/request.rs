//! What a run is to work on, and the stored request for one. Both are stored as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::state::is_default;
use super::{Attempt, PoolPlaces, RunId, Timeline, WatchedFile, Window};
use crate::time::Time;

/// Parameters or outputs, by name.
pub type NamedValues = BTreeMap<String, String>;

/// All that tells one run of a job from another. A step inherits it from its leading parent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub window: Window,
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Origin,
    /// Defaults included.
    #[serde(skip_serializing_if = "is_default")]
    pub params: NamedValues,
    /// A hash of the parameters that are not at their defaults; 0 if all are.
    #[serde(skip_serializing_if = "is_default")]
    pub variant: i64,
    /// For a job with `watch`, and its steps.
    #[serde(skip_serializing_if = "is_default")]
    pub file: Option<WatchedFile>,
    /// What the run holds of the pools, from its start on. No step inherits that.
    #[serde(skip_serializing_if = "is_default")]
    pub places: PoolPlaces,
    /// No later step follows it.
    #[serde(skip_serializing_if = "is_default")]
    pub only: bool,
    /// The id of the command that asked for it.
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub upstream: Upstream,
    /// The window is only a moment, and the real one is that of the latest occurrence by then.
    #[serde(skip_serializing_if = "is_default")]
    pub lacks_window: bool,
}

/// What set a pipeline going for a window.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    schemars::JsonSchema,
    Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Schedule,
    /// A plain trigger, or a boot.
    Trigger,
    /// A trigger with `--for`, or with other than default values.
    OneOff,
    Backfill,
}

/// How a step's parents stood when it was started or skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Upstream {
    /// The run of each parent that it went by.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: BTreeMap<String, RunId>,
    /// Those of every earlier step, by job.
    #[serde(skip_serializing_if = "is_default")]
    pub outputs: BTreeMap<String, NamedValues>,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<UpstreamFailure>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpstreamFailure {
    pub parent: String,
    /// The job at which it began, which may be that parent.
    pub job: String,
    pub run: Option<RunId>,
    /// What happened to `job`, such as "timed out".
    pub what: String,
}

/// A run that waits for its turn: a trigger, a boot, a file, a step's window, or the rest of a backfill.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub attempt: Attempt,
    /// When it was asked for, or when its retry delay ends.
    pub due: Time,
    /// It waits out neither standby nor the switch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub urgent: bool,
    /// It begins each window of a backfill, once the pipeline has finished the one before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goes_first: bool,
}

/// A request's place among those of its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId {
    pub queue: RequestQueue,
    pub rank: i64,
}

/// Each goes in order of rank, and none holds up another. The names are stored.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum RequestQueue {
    /// The plain trigger; another merges into it.
    Trigger,
    Boot,
    /// A step's regular windows, ranked by their ends.
    Window,
    /// One-off triggers with `--now`.
    Urgent,
    OneOff,
    /// What a step inherits from one-off triggers.
    Inherited,
    /// Spans of occurrences, ranked by their ends.
    Backfill,
    /// Watched files, ranked by their times.
    File,
}

impl Task {
    pub fn of(window: Window, origin: Origin) -> Self {
        Self { window, origin, ..Self::default() }
    }

    /// For a run of the first release, or one whose schedule is not at hand.
    pub fn without_window(moment: Time, origin: Origin) -> Self {
        Self { lacks_window: true, ..Self::of(Window::at(moment), origin) }
    }

    /// Gives a task that lacks a window the one that it has on the timeline.
    pub fn resolve_window(&mut self, timeline: &Timeline) {
        (self.window, self.lacks_window) = (timeline.window_at(self.window.to), false);
    }

    /// Whether a step has been given the runs of its parents for it.
    pub fn was_judged(&self) -> bool {
        !self.upstream.runs.is_empty()
    }

    /// Only a regular run stands in for one that is owed, and moves the watermark.
    pub fn is_regular(&self) -> bool {
        self.origin <= Origin::Trigger
    }
}

impl UpstreamFailure {
    /// "its parent load comes after extract, which failed in run 12"
    pub fn words(&self) -> String {
        let Self { parent, job, run, what } = self;
        let run = run.map(|run| format!(" in run {run}")).unwrap_or_default();
        if parent == job {
            format!("its parent {job} {what}{run}")
        } else {
            format!("its parent {parent} comes after {job}, which {what}{run}")
        }
    }
}

impl Request {
    pub fn new(attempt: Attempt) -> Self {
        Self { due: attempt.scheduled, attempt, urgent: false, goes_first: false }
    }

    pub fn window(&self) -> Window {
        self.attempt.task.window
    }
}

impl RequestId {
    pub fn by_window(queue: RequestQueue, window: Window) -> Self {
        Self { queue, rank: window.to.timestamp_micros() }
    }
}
