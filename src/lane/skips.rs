//! Records what a job will not run, as rows of its history.

use super::entry::JobEntry;
use crate::model::{
    Attempt, Origin, OwedOccurrences, Request, RequestQueue, Setback, Skip, SkipReason, Task,
    Trigger, Upstream, Window,
};

impl JobEntry {
    pub fn drop_owed(&mut self, reason: SkipReason, skips: &mut Vec<Skip>) {
        if let Some(OwedOccurrences { first, runs }) = self.state.owed.take() {
            let window = self.timeline().window(first, self.state.cursor);
            self.skip_occurrences(window, runs, reason, skips);
        }
    }

    pub fn cancel_retry(&mut self, skips: &mut Vec<Skip>) {
        if let Some(retry) = self.state.retry.take() {
            self.skip_attempt(retry.attempt, 1, SkipReason::Cancelled, skips);
        }
    }

    pub fn drop_requests(
        &mut self,
        is_dropped: impl Fn(RequestQueue, &Request) -> bool,
        reason: SkipReason,
        skips: &mut Vec<Skip>,
    ) {
        for request in self.requests.remove_where(|id, request| is_dropped(id.queue, request)) {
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
            let bare = Task { upstream: Upstream::default(), ..Task::clone(&task) };
            self.state.note_setback(&task, Some(Setback::Skipped { task: bare.into(), cause }));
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
