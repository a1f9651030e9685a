//! Brings a job's state from a backup up to date with a run that the backup does not have.

use super::JobInput;
use super::entry::JobEntry;
use crate::model::{
    CopyOnWrite, JobState, Origin, PastRun, Request, RequestId, RequestQueue, Task, Trigger, Window,
};
use crate::pipeline::PipelineGraph;
use crate::time::TICK;

/// Runs come in order of start. `start_is_stored` is for one that the backup has as open.
/// Returns the job's state and its requests.
pub fn replay(
    input: JobInput,
    graph: &PipelineGraph,
    past @ PastRun { run, ending, .. }: &PastRun,
    start_is_stored: bool,
) -> (CopyOnWrite<JobState>, Vec<(RequestId, Request)>) {
    let mut entry = JobEntry::new(input, graph);
    if !start_is_stored {
        entry.replay_start(past);
    }
    if let Some(ending) = ending {
        entry.end(run.attempt.clone(), ending);
    }
    let requests = entry.requests.all().map(|(id, request)| (id, request.clone())).collect();
    (entry.state, requests)
}

impl JobEntry {
    fn replay_start(&mut self, PastRun { run, .. }: &PastRun) {
        let (attempt, state) = (&run.attempt, &mut *self.state);
        state.skipping = None;
        if !attempt.task.is_regular() {
            return self.replay_request(&attempt.task, attempt.trigger);
        }
        // A new database has no place in time for the job, and would give it one from now on.
        if state.schedule.is_empty()
            && self.job.schedule.is_timed()
            && attempt.trigger == Trigger::Schedule
        {
            (state.schedule, state.seen) = (self.job.schedule.fingerprint(), attempt.scheduled);
        }
        (state.retry, state.overlapped) = (None, None);
        state.take_format_1_requests();
        // A step's waiting windows stay, since the history tells it which it has run.
        self.requests.remove_where(|id, _| id.queue < RequestQueue::Window);
        if attempt.trigger == Trigger::File {
            self.requests.remove_where(|_, it| it.attempt.task.file == attempt.task.file);
            state.cursor = state.cursor.max(attempt.task.window.to);
        }
        if attempt.number == 1 && !self.keeps_each_window {
            // All that waited when it started merged into it.
            (state.owed, state.cursor) = (None, state.cursor.max(run.started - self.job.delay));
        } else if attempt.number == 1 && attempt.trigger == Trigger::Schedule {
            (state.owed, state.cursor) = (None, attempt.scheduled);
        }
    }

    /// Takes away the request that a one-off or a backfill's run came from, and what a span had before it.
    fn replay_request(&mut self, task: &Task, trigger: Trigger) {
        let is_its_own = |_, Request { attempt, .. }: &Request| {
            let Task { command, variant, window, .. } = *attempt.task;
            (attempt.trigger, command, variant) == (trigger, task.command, task.variant)
                && window.first <= task.window.to
        };
        for mut request in self.requests.remove_where(is_its_own) {
            let (done, to) = (task.window.to, request.window().to);
            if task.origin == Origin::Backfill && to > done {
                request.attempt.task_mut().window =
                    Window { from: Some(done), first: done + TICK, to };
                self.enqueue(RequestQueue::Backfill, request);
            }
        }
    }
}
