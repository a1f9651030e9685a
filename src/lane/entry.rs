//! One job in its lane: what it waits for, and what the end of a run does to it.

use std::sync::Arc;

use super::requests::Requests;
use super::start::Urgency;
use super::{JobInput, RunningAttempt};
use crate::model::{
    Attempt, CopyOnWrite, Ending, ExportState, Job, JobKey, JobState, MissedPolicy, Origin,
    Outcome, Request, RequestQueue, Retry, Setback, Successes, Timeline, Trigger,
};
use crate::pipeline::PipelineGraph;
use crate::time::Time;

#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "each is a separate fact about the job")]
pub(super) struct JobEntry {
    pub key: JobKey,
    /// As the file has it.
    pub configured: Arc<Job>,
    /// As it runs, with an operator's overrides.
    pub job: Arc<Job>,
    pub state: CopyOnWrite<JobState>,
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
    /// Its key in the lane's deadlines.
    pub deadline: Option<Time>,
    /// Its key among the jobs that wait for pools.
    pub pool_wait: Option<(Urgency, Time)>,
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
            pool_wait: None,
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
        let state = &mut *self.state;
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
                    state.retry = Some(Retry { at, attempt }.into());
                } else {
                    self.enqueue(queue, Request { due: at, ..Request::new(attempt) });
                }
            }
            _ => {}
        }
    }
}
