//! Brings a job's stored state in line with its configuration, after a reload or an override.

use super::entry::JobEntry;
use crate::model::{Request, RequestQueue, Skip, SkipReason, Trigger};
use crate::schedule::Schedule;
use crate::time::{TICK, Time};

impl JobEntry {
    /// Returns whether the state changed, as do the methods below.
    pub fn follow_configuration(&mut self, now: Time, skips: &mut Vec<Skip>) -> bool {
        if self.retired {
            return false;
        }
        let has_changed = self.apply_overrides()
            | self.follow_defect()
            | self.follow_subject(skips)
            | self.shorten_retry_delay()
            | self.convert_format_1_requests();
        let fingerprint = self.job.schedule.fingerprint();
        let rescheduled = fingerprint != self.state.schedule;
        let toggled = self.job.enabled == self.state.disabled;
        if !rescheduled && !toggled {
            return has_changed;
        }
        let reason = if rescheduled { SkipReason::Rescheduled } else { SkipReason::Disabled };
        self.drop_owed(reason, skips);
        self.withdraw_files();
        if !self.job.enabled {
            let is_unasked = |queue, it: &Request| {
                queue == RequestQueue::Boot
                    || (queue == RequestQueue::Inherited && it.attempt.number > 1)
            };
            self.drop_requests(is_unasked, SkipReason::Disabled, skips);
            self.state.retry.take_if(|retry| retry.attempt.trigger != Trigger::Manual);
        }
        if !self.job.is_step() {
            let is_outdated = |queue, it: &Request| {
                it.attempt.trigger == Trigger::After
                    || (rescheduled && queue == RequestQueue::Backfill && it.attempt.number == 1)
            };
            self.drop_requests(is_outdated, reason, skips);
        }

        let (state, parents) = (&mut *self.state, self.job.schedule.parents());
        state.disabled = !self.job.enabled;
        state.cursor = state.cursor.max(now - TICK);
        state.parents.retain(|parent, _| parents.contains(parent));
        state.heard.retain(|parent, _| parents.contains(parent));
        if rescheduled {
            (state.schedule, state.seen, state.overlapped) = (fingerprint, now, None);
            if matches!(self.job.schedule, Schedule::Once(_)) && self.job.enabled {
                self.skip_through(self.state.cursor, Time::MIN_UTC, SkipReason::Past, skips);
            }
        }
        true
    }

    /// What a stored job has done with other values is no part of its work now.
    fn follow_subject(&mut self, skips: &mut Vec<Skip>) -> bool {
        let Some(subject) = self.job.subject.filter(|it| self.state.subject != Some(*it)) else {
            return false;
        };
        if self.state.subject.replace(subject).is_some() {
            (self.state.watermark, self.state.is_outdated) = (None, self.running.is_some());
            self.cancel_retry(skips);
            self.drop_requests(
                |queue, _| queue == RequestQueue::Trigger,
                SkipReason::Cancelled,
                skips,
            );
        }
        true
    }

    /// Unlike a program that is missing, a defect is known to be there, or gone, without a run.
    fn follow_defect(&mut self) -> bool {
        let (defect, state) = (&self.job.defect, &mut *self.state);
        let has_changed = if defect.is_some() {
            state.unavailable != *defect || !state.has_defect
        } else {
            state.has_defect
        };
        if has_changed {
            (state.unavailable, state.has_defect) = (defect.clone(), defect.is_some());
        }
        has_changed
    }

    fn convert_format_1_requests(&mut self) -> bool {
        let Some(requests) = self.state.take_format_1_requests() else { return false };
        for request in requests {
            let is_boot = request.attempt.trigger == Trigger::OnStart;
            self.enqueue(if is_boot { RequestQueue::Boot } else { RequestQueue::Trigger }, request);
        }
        true
    }

    /// A retry that was put off under other settings waits no longer than these allow.
    fn shorten_retry_delay(&mut self) -> bool {
        let (Some(end), Some(retry)) = (self.state.last_end, &mut self.state.retry) else {
            return false;
        };
        let latest = end + self.job.delay_after(retry.attempt.number - 1);
        let is_too_late = retry.at > latest;
        retry.at = retry.at.min(latest);
        is_too_late
    }

    /// Sets the job as it is to run. An override ends when the file changes its key.
    fn apply_overrides(&mut self) -> bool {
        let (configured, state) = (&self.configured, &mut *self.state);
        let ended = [
            state.enabled_override.take_if(|enabled| *enabled == configured.enabled).is_some(),
            state
                .interval_override
                .take_if(|o| Some(&o.replaces) != configured.interval().as_ref())
                .is_some(),
        ];
        self.job = state.overridden(configured);
        ended.contains(&true)
    }
}
