//! One job in its lane: how it follows its configuration, starts and ends.

use std::collections::HashMap;
use std::sync::Arc;

use super::{JobInput, RunningAttempt};
use crate::model::{
    Attempt, Ending, ExportState, Job, JobKey, JobState, MissedPolicy, Outcome, OwedOccurrences,
    Retry, RunRequest, Skip, SkipReason, Successes, Trigger,
};
use crate::schedule::Schedule;
use crate::time::{TICK, Time};

#[derive(Clone)]
pub(super) struct JobEntry {
    pub key: JobKey,
    /// As the file has it, and as it runs once an operator's overrides are applied.
    pub configured: Arc<Job>,
    pub job: Arc<Job>,
    pub state: Box<JobState>,
    pub running: Option<RunningAttempt>,
    pub retired: bool,
    /// Its stored state cannot be read, so nothing of it starts.
    pub is_held_back: bool,
    /// The delay of `state.retry` has passed.
    pub retry_is_due: bool,
    /// Its place in the lane's deadlines.
    pub deadline: Option<Time>,
}

impl From<JobInput> for JobEntry {
    fn from(JobInput { key, job, state, running, retired }: JobInput) -> Self {
        let state = state.unwrap_or_default();
        Self {
            key,
            configured: job.clone(),
            job,
            state,
            running,
            retired,
            is_held_back: false,
            retry_is_due: false,
            deadline: None,
        }
    }
}

impl JobEntry {
    /// Whether its schedule produces occurrences.
    pub fn is_active(&self) -> bool {
        !self.retired && !self.is_held_back && !self.state.disabled
    }

    /// Running, or between attempts.
    pub fn is_busy(&self) -> bool {
        self.running.is_some() || self.state.retry.is_some()
    }

    /// Whether it lacks only its turn.
    pub fn is_ready(&self) -> bool {
        let waits = match self.state.retry {
            Some(_) => self.retry_is_due,
            None => self.waiting().next().is_some(),
        };
        waits && self.running.is_none() && !self.retired && !self.is_held_back
    }

    /// Whether it may start through standby, and with the switch off.
    pub fn is_urgent(&self) -> bool {
        self.state.triggered.is_some_and(|triggered| triggered.urgent) && self.is_ready()
    }

    /// All that asks for a first attempt.
    pub fn waiting(&self) -> impl Iterator<Item = RunRequest> + use<> {
        let state = &self.state;
        let manual =
            state.triggered.map(|asked| RunRequest { at: asked.at, trigger: Trigger::Manual });
        let owed = state.owed.map(|owed| RunRequest { at: owed.first, trigger: Trigger::Schedule });
        [manual, owed, state.request].into_iter().flatten()
    }

    pub fn skips_missed(&self) -> bool {
        self.job.schedule.is_timed() && self.job.missed == MissedPolicy::Skip
    }

    pub fn runs_all_missed(&self) -> bool {
        self.job.schedule.is_timed() && self.job.missed == MissedPolicy::All
    }

    /// Brings the stored state in line with the job as it is configured now.
    /// Returns whether that changed anything.
    pub fn follow_configuration(
        &mut self,
        parents: &HashMap<String, Successes>,
        now: Time,
        skips: &mut Vec<Skip>,
    ) -> bool {
        if self.retired {
            return false;
        }
        let has_changed = self.apply_overrides() | self.shorten_retry_delay();
        let fingerprint = self.job.schedule.fingerprint();
        let rescheduled = fingerprint != self.state.schedule;
        let toggled = self.job.enabled == self.state.disabled;
        if !rescheduled && !toggled {
            return has_changed;
        }
        let reason = if rescheduled { SkipReason::Rescheduled } else { SkipReason::Disabled };
        self.drop_owed(reason, skips);
        if !self.job.enabled {
            self.drop_request(SkipReason::Disabled, skips);
            self.state.retry.take_if(|retry| retry.attempt.trigger != Trigger::Manual);
        }

        let state = &mut self.state;
        state.disabled = !self.job.enabled;
        state.cursor = state.cursor.max(now - TICK);
        let count = |parent: &String| parents.get(parent).map_or(0, |successes| successes.count);
        state.parents = self.job.schedule.parents().iter().map(|p| (p.clone(), count(p))).collect();
        if rescheduled {
            (state.schedule, state.seen) = (fingerprint, now);
            if matches!(self.job.schedule, Schedule::Once(_)) && self.job.enabled {
                self.skip_through(self.state.cursor, Time::MIN_UTC, SkipReason::Past, skips);
            }
        }
        true
    }

    /// A retry that was put off under other settings waits no longer than these allow.
    fn shorten_retry_delay(&mut self) -> bool {
        let (Some(retry), Some(end)) = (&mut self.state.retry, self.state.last_end) else {
            return false;
        };
        let latest = end + self.job.delay_after(retry.attempt.number - 1);
        let is_too_late = retry.at > latest;
        retry.at = retry.at.min(latest);
        is_too_late
    }

    /// Asks for a run; it merges into one that is already asked for.
    pub fn request(&mut self, at: Time, trigger: Trigger) {
        self.state.request.get_or_insert(RunRequest { at, trigger });
    }

    /// Takes what has waited longest and marks the job running.
    pub fn start(&mut self, now: Time) -> Option<Attempt> {
        let attempt = match self.state.retry.take() {
            Some(retry) => retry.attempt,
            None => self.take_waiting(now)?,
        };
        self.retry_is_due = false;
        self.state.skipping = None;
        self.state.export = self.state.export.and(Some(ExportState::Taken));
        self.running = Some(RunningAttempt { attempt, holds_slot: true });
        Some(attempt)
    }

    fn take_waiting(&mut self, now: Time) -> Option<Attempt> {
        let earliest = self.waiting().min_by_key(|request| request.at)?;
        // An operator's run is never put off, so that `trigger --wait` knows which one it is.
        let manual = self.state.triggered.take().map(|asked| asked.at);
        let trigger = manual.map_or(earliest.trigger, |_| Trigger::Manual);
        let mut scheduled = earliest.at;
        if !self.runs_all_missed() {
            if self.merges_unseen() {
                self.state.cursor = self.state.cursor.max(now);
            }
            (self.state.owed, self.state.request) = (None, None);
        } else if let Some(asked) = manual {
            scheduled = asked;
        } else if trigger == Trigger::Schedule {
            self.state.owed = self.state.owed.and_then(|owed| self.rest_of(owed));
        } else {
            self.state.request = None;
        }
        Some(Attempt { scheduled, number: 1, trigger })
    }

    fn rest_of(&self, owed: OwedOccurrences) -> Option<OwedOccurrences> {
        let next = self.job.schedule.next(self.state.seen, owed.first);
        let first = next.filter(|next| owed.runs > 1 && *next <= self.state.cursor)?;
        Some(OwedOccurrences { first, runs: owed.runs - 1 })
    }

    pub fn end(&mut self, attempt: Attempt, ending: &Ending) {
        let is_wanted = self.is_active() || attempt.trigger == Trigger::Manual;
        let was_cancelled = std::mem::take(&mut self.state.cancelling);
        let may_retry = is_wanted && !was_cancelled && attempt.number <= self.job.retries;
        let state = &mut self.state;
        self.running = None;
        state.last_end = Some(ending.ended);
        state.unavailable =
            ending.reason.clone().filter(|_| ending.outcome == Outcome::Unavailable);
        match ending.outcome {
            Outcome::Succeeded => {
                state.successes =
                    Successes { count: state.successes.count + 1, last_end: ending.ended };
                state.export.take_if(|export| *export == ExportState::Taken);
                // A start later than the end was read from a wrong clock.
                if ending.started <= ending.ended {
                    state.watermark = Some(ending.started);
                }
            }
            Outcome::Failed | Outcome::TimedOut if may_retry => {
                let at = ending.ended + self.job.delay_after(attempt.number);
                state.retry =
                    Some(Retry { at, attempt: Attempt { number: attempt.number + 1, ..attempt } });
            }
            _ => {}
        }
    }

    pub fn drop_owed(&mut self, reason: SkipReason, skips: &mut Vec<Skip>) {
        if let Some(OwedOccurrences { first, runs }) = self.state.owed.take() {
            self.skip(first, runs, reason, skips);
        }
    }

    pub fn drop_request(&mut self, reason: SkipReason, skips: &mut Vec<Skip>) {
        if let Some(request) = self.state.request.take() {
            self.skip(request.at, 1, reason, skips);
        }
    }

    pub fn skip(&mut self, first: Time, count: u64, reason: SkipReason, skips: &mut Vec<Skip>) {
        let continues = self.state.skipping.replace(reason) == Some(reason);
        skips.push(Skip { job: self.key, reason, first, count, continues });
    }
}
