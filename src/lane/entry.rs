//! One job in its lane: how it follows its configuration, ends and is skipped.

use std::sync::Arc;

use super::requests::Requests;
use super::start::Urgency;
use super::{JobInput, RunningAttempt};
use crate::model::{
    Attempt, Ending, ExportState, Job, JobKey, JobState, MissedPolicy, Origin, Outcome,
    OwedOccurrences, Request, RequestQueue, Retry, Setback, Skip, SkipReason, Successes, Task,
    Timeline, Trigger, Window,
};
use crate::pipeline::PipelineGraph;
use crate::schedule::Schedule;
use crate::time::{TICK, Time};

#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "each is a separate fact about the job")]
pub(super) struct JobEntry {
    pub key: JobKey,
    /// As the file has it, and as it runs once an operator's overrides are applied.
    pub configured: Arc<Job>,
    pub job: Arc<Job>,
    pub state: Box<JobState>,
    pub requests: Requests,
    pub running: Option<RunningAttempt>,
    pub retired: bool,
    /// Its stored state cannot be read, so nothing of it starts.
    pub is_held_back: bool,
    /// The delay of `state.retry` has passed.
    pub retry_is_due: bool,
    /// No two of its windows merge.
    pub keeps_each_window: bool,
    pub last_was_regular: bool,
    /// When its last pause ended.
    pub resumed: Option<Time>,
    /// Its place in the lane's deadlines, and among the jobs that wait for pools.
    pub deadline: Option<Time>,
    pub pool_place: Option<(Urgency, Time)>,
    /// It has the places that it needs, for the decision that is being made.
    pub is_admitted: bool,
}

impl JobEntry {
    pub fn new(
        JobInput { key, job, state, requests, running, retired }: JobInput,
        graph: &PipelineGraph,
    ) -> Self {
        Self {
            key,
            keeps_each_window: graph.keeps_each_window(&job),
            requests: Requests::stored(requests, job.is_step()),
            configured: job.clone(),
            job,
            state: state.unwrap_or_default(),
            running,
            retired,
            is_held_back: false,
            retry_is_due: false,
            last_was_regular: false,
            resumed: None,
            deadline: None,
            pool_place: None,
            is_admitted: false,
        }
    }

    /// Whether its schedule produces occurrences.
    pub fn is_active(&self) -> bool {
        !self.retired && !self.is_held_back && !self.state.disabled
    }

    /// With a regular run, or between its attempts. Any other run only delays an occurrence.
    pub fn is_busy(&self) -> bool {
        self.running.as_ref().is_some_and(|run| run.attempt.task.is_regular())
            || self.state.retry.is_some()
    }

    /// Since when each thing that lacks only its turn, or the end of a delay, has been due.
    pub fn due_times(&self) -> impl Iterator<Item = Time> {
        let requested =
            self.requests.heads().filter(|(_, head)| head.is_ready() || head.is_delayed);
        requested.map(|(_, head)| head.request.due).chain(self.owed_since())
    }

    pub fn owed_since(&self) -> Option<Time> {
        self.state.owed.map(|owed| owed.first + self.job.delay)
    }

    /// Not before its last run ended, or a job that is far behind would always have waited longest.
    pub fn waiting_since(&self) -> Option<Time> {
        let due =
            self.state.retry.as_ref().map(|retry| retry.at).or_else(|| self.due_times().min())?;
        Some(due.max(self.state.last_end.unwrap_or(due)))
    }

    pub fn skips_missed(&self) -> bool {
        self.job.schedule.is_timed() && self.job.missed == MissedPolicy::Skip
    }

    /// Of its own schedule, which a step does not go by.
    pub fn timeline(&self) -> Timeline {
        Timeline { job: self.job.clone(), seen: self.state.seen }
    }

    /// Brings the stored state in line with the job as it is configured now.
    /// Returns whether that changed anything.
    pub fn follow_configuration(&mut self, now: Time, skips: &mut Vec<Skip>) -> bool {
        if self.retired {
            return false;
        }
        let has_changed = self.apply_overrides()
            | self.follow_defect()
            | self.follow_subject(skips)
            | self.shorten_retry_delay()
            | self.convert_requests();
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

        let (state, parents) = (&mut self.state, self.job.schedule.parents());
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
            if let Some(retry) = self.state.retry.take() {
                self.skip_attempt(retry.attempt, 1, SkipReason::Cancelled, skips);
            }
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
        let (defect, state) = (&self.job.defect, &mut self.state);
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

    fn convert_requests(&mut self) -> bool {
        let Some(requests) = self.state.take_format_1_requests() else { return false };
        for request in requests {
            let is_boot = request.attempt.trigger == Trigger::OnStart;
            self.enqueue(if is_boot { RequestQueue::Boot } else { RequestQueue::Trigger }, request);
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

    pub fn enqueue(&mut self, queue: RequestQueue, request: Request) {
        self.requests.push(queue, request);
    }

    pub fn end(&mut self, attempt: Attempt, ending: &Ending) {
        let is_regular = attempt.task.is_regular();
        let is_wanted =
            self.is_active() || matches!(attempt.trigger, Trigger::Manual | Trigger::Backfill);
        let was_cancelled = std::mem::take(&mut self.state.cancelling);
        let is_outdated = std::mem::take(&mut self.state.is_outdated);
        let keeps_watermark = std::mem::take(&mut self.state.keeps_watermark) || is_outdated;
        let may_retry =
            is_wanted && !was_cancelled && !is_outdated && attempt.number <= self.job.retries;
        if ending.outcome == Outcome::Unavailable {
            self.withdraw_files();
        }
        let state = &mut self.state;
        let (run, ended) = (self.running.take().and_then(|running| running.run), ending.ended);
        let failure = || Setback::Failed { run, ended, what: ending.words() };
        state.note_setback(&attempt.task, ending.outcome.is_failure().then(failure));
        state.resting_since =
            (!is_regular).then(|| state.resting_since.or(state.last_end).unwrap_or_default());
        state.last_end = Some(ending.ended);
        state.unavailable =
            ending.reason.clone().filter(|_| ending.outcome == Outcome::Unavailable);
        match ending.outcome {
            Outcome::Succeeded if is_regular => {
                state.successes =
                    Successes { count: state.successes.count + 1, last_end: ending.ended };
                state.export.take_if(|export| *export == ExportState::Taken);
                // A start later than the end was read from a wrong clock.
                if ending.started <= ending.ended && !keeps_watermark {
                    state.watermark = Some(ending.started);
                }
            }
            Outcome::Failed | Outcome::TimedOut if may_retry => {
                let at = ending.ended + self.job.delay_after(attempt.number);
                let queue = match (attempt.task.origin, attempt.trigger) {
                    (Origin::Backfill, _) => RequestQueue::Backfill,
                    (_, Trigger::After) => RequestQueue::Inherited,
                    _ => RequestQueue::OneOff,
                };
                let attempt = Attempt { number: attempt.number + 1, ..attempt };
                if is_regular {
                    state.retry = Some(Retry { at, attempt });
                } else {
                    self.enqueue(queue, Request { due: at, ..Request::new(attempt) });
                }
            }
            _ => {}
        }
    }

    pub fn drop_owed(&mut self, reason: SkipReason, skips: &mut Vec<Skip>) {
        if let Some(OwedOccurrences { first, runs }) = self.state.owed.take() {
            let window = self.timeline().window(first, self.state.cursor);
            self.skip_occurrences(window, runs, reason, skips);
        }
    }

    pub fn drop_requests(
        &mut self,
        goes: impl Fn(RequestQueue, &Request) -> bool,
        reason: SkipReason,
        skips: &mut Vec<Skip>,
    ) {
        for request in self.requests.remove_where(|id, request| goes(id.queue, request)) {
            self.skip_attempt(request.attempt, 1, reason, skips);
        }
    }

    pub fn skip_occurrences(
        &mut self,
        window: Window,
        count: u64,
        reason: SkipReason,
        skips: &mut Vec<Skip>,
    ) {
        let attempt =
            Attempt::first(window.first, Trigger::Schedule, Task::of(window, Origin::Schedule));
        self.skip_attempt(attempt, count, reason, skips);
    }

    /// Only the schedule's skips share a row, and not those that each name a file, or a parent's run.
    pub fn skip_attempt(
        &mut self,
        mut attempt: Attempt,
        count: u64,
        reason: SkipReason,
        skips: &mut Vec<Skip>,
    ) {
        if (attempt.trigger, attempt.number) == (Trigger::File, 1) {
            let offered = attempt.scheduled;
            self.give_window(&mut attempt, offered);
        }
        let Attempt { scheduled: first, task, .. } = attempt;
        if let Some(cause) = task.upstream.failure.clone().filter(|_| reason == SkipReason::Parent)
        {
            self.state.note_setback(
                &task,
                Some(Setback::Skipped {
                    task: Task { upstream: <_>::default(), ..Task::clone(&task) }.into(),
                    cause,
                }),
            );
        }
        let row = Some(reason).filter(|_| {
            reason != SkipReason::Parent && task.origin == Origin::Schedule && task.file.is_none()
        });
        let Window { from, first: begins, to } = task.window;
        let last = std::mem::replace(&mut self.state.skipped_to, self.job.is_step().then_some(to));
        let is_next = last.is_none_or(|last| last < begins && from.is_none_or(|from| from <= last));
        let continues =
            std::mem::replace(&mut self.state.skipping, row) == row && row.is_some() && is_next;
        skips.push(Skip { job: self.key, reason, first, count, continues, task });
    }
}
