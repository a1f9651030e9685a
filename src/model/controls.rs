//! What operators have set that decides whether jobs run. The state folder has a copy as JSON, in
//! case the database goes back in time. A new field needs a default.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{InstanceId, IntervalOverride, JobState, Pause};
use crate::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    /// Raised to the database's time by each command that sets any of the rest. So the later
    /// command wins, even if a restore came between the two.
    pub revision: u64,
    pub switch_off: bool,
    /// An operator's, as text.
    pub standby: Option<String>,
    pub stopped: BTreeSet<InstanceId>,
    /// By name, for the jobs that have any.
    pub overrides: BTreeMap<String, JobOverrides>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobOverrides {
    pub enabled: Option<bool>,
    pub interval: Option<IntervalOverride>,
    pub pause: Option<Box<Pause>>,
}

impl Controls {
    /// When each pause without an end began, with the name of its job.
    pub fn endless_pauses(&self) -> Vec<(Time, String)> {
        let pauses =
            self.overrides.iter().filter_map(|(name, it)| Some((it.pause.as_ref()?, name)));
        pauses
            .filter(|(pause, _)| pause.until.is_none())
            .map(|(pause, name)| (pause.since, name.clone()))
            .collect()
    }
}

impl JobOverrides {
    pub fn of(state: &JobState) -> Self {
        Self {
            enabled: state.enabled_override,
            interval: state.interval_override.clone(),
            pause: state.pause.clone(),
        }
    }

    pub fn apply_to(self, state: JobState) -> JobState {
        JobState {
            enabled_override: self.enabled,
            interval_override: self.interval,
            pause: self.pause,
            ..state
        }
    }
}
