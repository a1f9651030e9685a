//! An operator's instructions for one job, and the overrides that they leave.

use std::sync::Arc;

use super::Lane;
use super::entry::JobEntry;
use crate::model::{
    ExportState, IntervalOverride, Job, JobInstruction, JobKey, JobState, ManualRequest, Skip,
    SkipReason,
};
use crate::schedule::{IntervalSchedule, Schedule};
use crate::time::{Interval, Time};

impl Lane {
    /// Returns the answer for the operator, or the reason for refusing.
    /// For `release` it only checks; the caller then ends the run.
    pub fn obey(
        &mut self,
        job: JobKey,
        instruction: JobInstruction,
        now: Time,
    ) -> Result<String, String> {
        let position = self.positions[&job];
        let entry = &mut self.entries[position];
        if instruction == JobInstruction::Cancel && entry.running.is_none() {
            // What is due of this job is what there is to drop.
            entry.arrive(
                self.gate.holds(&self.instance.standby),
                &self.parents,
                now,
                &mut self.skips,
            );
            self.touch(position);
        }
        let hindrance = self.gate.hindrance(&self.instance.standby, now);
        let entry = &mut self.entries[position];
        let name = entry.job.name.clone();
        let answer = match instruction {
            JobInstruction::Trigger { now: urgent } => entry.trigger(now, urgent, hindrance),
            JobInstruction::ExportAll => {
                entry.state.export = Some(ExportState::Asked);
                "will export everything in its next run".into()
            }
            JobInstruction::Cancel => {
                entry.cancel(now, &mut self.skips).map_err(|why| format!("{name} {why}"))?.into()
            }
            JobInstruction::Release if entry.running.is_some() => {
                "is released, and its run recorded as lost".into()
            }
            JobInstruction::Release => return Err(format!("{name} has no run to release")),
            JobInstruction::Enable(enabled) => entry.override_enabled(enabled).into(),
            JobInstruction::SetInterval(interval) => {
                entry.override_interval(interval).map_err(|why| format!("{name} {why}"))?
            }
            JobInstruction::Reset => {
                (entry.state.enabled_override, entry.state.interval_override) = (None, None);
                "follows the file again".into()
            }
        };
        entry.follow_configuration(&self.parents, now, &mut self.skips);
        self.touch(position);
        Ok(format!("{name} {answer}"))
    }
}

impl JobEntry {
    fn trigger(&mut self, at: Time, urgent: bool, hindrance: Option<&str>) -> String {
        let triggered = self.state.triggered.get_or_insert(ManualRequest { at, urgent });
        triggered.urgent |= urgent;
        match hindrance.filter(|_| !triggered.urgent) {
            Some(hindrance) => format!("will run once {hindrance}; `trigger --now` would not wait"),
            None if self.state.retry.is_some() => {
                "will run after its retries; `cancel` drops both".into()
            }
            None if self.is_busy() => "will run again after its present run".into(),
            None => "will run in its next turn".into(),
        }
    }

    fn cancel(&mut self, now: Time, skips: &mut Vec<Skip>) -> Result<&'static str, &'static str> {
        if self.running.is_some() {
            self.state.cancelling = true;
            return Ok("is being stopped");
        }
        if self.merges_unseen() {
            self.state.cursor = self.state.cursor.max(now);
        }
        let (earlier, was_owed) = (skips.len(), self.state.owed.is_some());
        let waiting = [
            self.state.retry.take().map(|retry| retry.attempt.scheduled),
            self.state.triggered.take().map(|t| t.at),
        ];
        for at in waiting.into_iter().flatten() {
            self.skip(at, 1, SkipReason::Cancelled, skips);
        }
        self.drop_request(SkipReason::Cancelled, skips);
        self.drop_owed(SkipReason::Cancelled, skips);
        if was_owed && matches!(self.job.schedule, Schedule::Cooldown(_)) {
            // Or it would be due again at once.
            self.state.last_end = Some(now);
        }
        if skips.len() > earlier {
            Ok("no longer waits to run")
        } else {
            Err("is neither running nor waiting to run")
        }
    }

    fn override_enabled(&mut self, enabled: bool) -> &'static str {
        self.state.enabled_override = (enabled != self.configured.enabled).then_some(enabled);
        if enabled { "is enabled" } else { "is disabled" }
    }

    fn override_interval(&mut self, interval: Interval) -> Result<String, String> {
        let configured = &self.configured.schedule;
        let Some(schedule) = with_interval(configured, interval) else {
            return Err(format!("has no interval to set: its schedule is `{}`", configured.kind()));
        };
        let replaces = interval_of(configured).filter(|_| schedule != *configured);
        self.state.interval_override =
            replaces.map(|replaces| IntervalOverride { interval: interval.to_string(), replaces });
        Ok(format!("now runs {}", schedule.words(&self.configured.zone)))
    }

    /// Sets the job as it is to run. An override ends when the file changes its key.
    /// Returns whether one did.
    pub(super) fn apply_overrides(&mut self) -> bool {
        let (configured, state) = (&self.configured, &mut self.state);
        let ended = [
            state.enabled_override.take_if(|enabled| *enabled == configured.enabled).is_some(),
            state
                .interval_override
                .take_if(|o| Some(&o.replaces) != interval_of(&configured.schedule).as_ref())
                .is_some(),
        ];
        self.job = overridden(configured, state);
        ended.contains(&true)
    }
}

fn overridden(configured: &Arc<Job>, state: &JobState) -> Arc<Job> {
    if state.enabled_override.is_none() && state.interval_override.is_none() {
        return configured.clone();
    }
    let interval = state.interval_override.as_ref().and_then(|o| Interval::parse(&o.interval).ok());
    let schedule = interval.and_then(|interval| with_interval(&configured.schedule, interval));
    Arc::new(Job {
        enabled: state.enabled_override.unwrap_or(configured.enabled),
        schedule: schedule.unwrap_or_else(|| configured.schedule.clone()),
        ..Job::clone(configured)
    })
}

/// The key and value that `set-interval` stands in for.
fn interval_of(schedule: &Schedule) -> Option<String> {
    match schedule {
        Schedule::Every(grid) => Some(format!("every {}", grid.interval)),
        Schedule::Cooldown(_) => Some(schedule.fingerprint()),
        _ => None,
    }
}

fn with_interval(schedule: &Schedule, interval: Interval) -> Option<Schedule> {
    match schedule {
        Schedule::Every(grid) => {
            Some(Schedule::Every(IntervalSchedule { interval, ..grid.clone() }))
        }
        Schedule::Cooldown(_) => Some(Schedule::Cooldown(interval.length())),
        _ => None,
    }
}
