//! What operators have set that decides whether jobs run. The state folder has a copy as JSON, in
//! case the database goes back in time. A new field needs a default.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{InstanceId, IntervalOverride, JobState};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    /// Raised to the database's time by each command that sets any of the rest. So the later
    /// command wins, even if a restore came between the two.
    pub revision: u64,
    pub switch_off: bool,
    pub stopped: BTreeSet<InstanceId>,
    /// By name, for the jobs that have any.
    pub overrides: BTreeMap<String, JobOverrides>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobOverrides {
    pub enabled: Option<bool>,
    pub interval: Option<IntervalOverride>,
}

impl JobOverrides {
    pub fn of(state: &JobState) -> Self {
        Self { enabled: state.enabled_override, interval: state.interval_override.clone() }
    }

    pub fn put_on(self, state: JobState) -> JobState {
        JobState { enabled_override: self.enabled, interval_override: self.interval, ..state }
    }
}
