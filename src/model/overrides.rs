//! A job as it runs once an operator's overrides are applied.

use std::sync::Arc;

use super::{Job, JobState};
use crate::schedule::{IntervalSchedule, Schedule};
use crate::time::Interval;

impl JobState {
    pub fn overridden(&self, configured: &Arc<Job>) -> Arc<Job> {
        if self.enabled_override.is_none() && self.interval_override.is_none() {
            return configured.clone();
        }
        let interval =
            self.interval_override.as_ref().and_then(|set| Interval::parse(&set.interval).ok());
        let schedule = interval.and_then(|interval| configured.schedule_with(interval));
        Arc::new(Job {
            enabled: self.enabled_override.unwrap_or(configured.enabled),
            schedule: schedule.unwrap_or_else(|| configured.schedule.clone()),
            ..Job::clone(configured)
        })
    }
}

impl Job {
    /// The key and value that `set-interval` stands in for.
    pub fn interval(&self) -> Option<String> {
        match &self.schedule {
            Schedule::Every(grid) => Some(format!("every {}", grid.interval)),
            Schedule::Cooldown(_) => Some(self.schedule.fingerprint()),
            _ => None,
        }
    }

    pub fn schedule_with(&self, interval: Interval) -> Option<Schedule> {
        match &self.schedule {
            Schedule::Every(grid) => Some(Schedule::Every(IntervalSchedule::new(
                interval,
                grid.start,
                &grid.zone,
                self.workdays.as_ref(),
            ))),
            Schedule::Cooldown(_) => Some(Schedule::Cooldown(interval.length())),
            _ => None,
        }
    }
}
