//! Which of the things that wait for a job its next run is for.

use super::RunningAttempt;
use super::entry::JobEntry;
use crate::model::{
    Attempt, ExportState, Origin, OwedOccurrences, PoolUse, Request, RequestQueue, Task, Trigger,
};
use crate::time::Time;

const REGULAR: [RequestQueue; 3] =
    [RequestQueue::Trigger, RequestQueue::Window, RequestQueue::Boot];
const ONE_OFF: [RequestQueue; 2] = [RequestQueue::OneOff, RequestQueue::Inherited];

/// How pressing the next run of a job is, if it lacks only its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// It gives way to all else.
    Backfill,
    InTurn,
    /// It may start through standby, and with the switch off.
    Now,
}

/// Those that merge into one run.
struct RegularRequests {
    triggered: Option<Request>,
    /// The schedule's occurrences, or a step's window.
    owed: Option<Request>,
    boot: Option<Request>,
}

impl JobEntry {
    pub fn urgency(&self) -> Option<Urgency> {
        self.urgency_unless_paused().filter(|urgency| !self.is_paused() || *urgency == Urgency::Now)
    }

    fn urgency_unless_paused(&self) -> Option<Urgency> {
        if self.running.is_some() || self.retired || self.is_held_back {
            return None;
        }
        if self.state.retry.is_some() {
            // An urgent trigger waits for the retry, and so takes that through the gate.
            let is_urgent = self.requests.heads().any(|(_, head)| head.request.urgent);
            return self.retry_is_due.then_some(if is_urgent {
                Urgency::Now
            } else {
                Urgency::InTurn
            });
        }
        let ready = self.requests.heads().filter(|(_, head)| head.is_ready());
        let requested = ready.map(|(id, head)| match id.queue {
            RequestQueue::Backfill => Urgency::Backfill,
            _ if head.request.urgent => Urgency::Now,
            _ => Urgency::InTurn,
        });
        requested.max().max(self.state.owed.and(Some(Urgency::InTurn)))
    }

    /// Whether it belongs among the jobs that are ready with that urgency.
    pub fn is_ready_for(&self, urgency: Urgency) -> bool {
        let has_backfill = || {
            self.state.retry.is_none()
                && !self.is_paused()
                && self.requests.ready(RequestQueue::Backfill).is_some()
        };
        (self.job.uses.is_empty() || self.is_admitted)
            && self.urgency() >= Some(urgency)
            && (urgency != Urgency::Backfill || has_backfill())
    }

    /// Marks the job running. Returns its attempt, and since when that was due.
    pub fn start(&mut self, urgency: Urgency, now: Time) -> Option<(Attempt, Time)> {
        let Request { mut attempt, due, .. } = match self.state.retry.take() {
            Some(retry) => Request { due: retry.at, ..Request::new(retry.attempt) },
            None if urgency == Urgency::Backfill => self.take_backfill(now)?,
            None => self.take_next(now)?,
        };
        let task = attempt.task_mut();
        if task.lacks_window && !self.job.is_step() {
            task.resolve_window(&self.timeline());
        }
        task.places = PoolUse::places_of(&self.job.uses);
        self.retry_is_due = false;
        self.state.skipping = None;
        self.last_was_regular = task.is_regular();
        if task.is_regular() {
            self.state.export = self.state.export.and(Some(ExportState::Taken));
        }
        if self.job.is_step() {
            self.requests.reset_verdicts();
        }
        self.running =
            Some(RunningAttempt { run: None, attempt: attempt.clone(), holds_slot: true });
        Some((attempt, due))
    }

    /// Regular and one-off runs take turns, so that neither starves the other.
    fn take_next(&mut self, now: Time) -> Option<Request> {
        let requests = &mut self.requests;
        let is_urgent = requests.ready(RequestQueue::Trigger).is_some_and(|(_, it)| it.urgent);
        let has_file = requests.ready(RequestQueue::File).is_some();
        let has_regular = self.state.owed.is_some()
            || has_file
            || REGULAR.iter().any(|it| requests.ready(*it).is_some());
        let one_off =
            ONE_OFF.iter().filter_map(|it| requests.ready(*it)).min_by_key(|(_, it)| it.due);
        match one_off.map(|(id, _)| id) {
            _ if requests.ready(RequestQueue::Urgent).is_some() => {
                requests.take_ready(RequestQueue::Urgent)
            }
            Some(id) if !has_regular || (self.last_was_regular && !is_urgent) => {
                requests.remove(id)
            }
            _ if has_file => self.take_file(now),
            _ => self.take_regular(now),
        }
    }

    fn take_backfill(&mut self, now: Time) -> Option<Request> {
        if !self.job.is_step() {
            self.requests.split_backfill(&self.timeline());
        }
        let mut request = self.requests.take_ready(RequestQueue::Backfill)?;
        if request.attempt.number == 1 {
            // It was due no sooner, since it gives way to all else.
            (request.attempt.scheduled, request.due) = (now, now);
        }
        Some(request)
    }

    /// One run for all the regular requests that it takes.
    fn take_regular(&mut self, now: Time) -> Option<Request> {
        let RegularRequests { triggered, owed, boot } = self.take_regular_requests(now);
        let parts = [&owed, &boot, &triggered].into_iter().flatten();
        let earliest = parts.clone().min_by_key(|request| request.attempt.scheduled)?;
        let trigger = triggered.as_ref().unwrap_or(earliest).attempt.trigger;
        let mut task =
            Task::clone(&owed.as_ref().or(triggered.as_ref()).unwrap_or(earliest).attempt.task);
        task.only = parts.clone().all(|request| request.attempt.task.only);
        task.command = triggered.as_ref().map_or(task.command, |it| it.attempt.task.command);
        if owed.is_none() && self.job.schedule.is_timed() {
            (task.window, task.lacks_window) = (self.timeline().window_at(now), false);
        }
        let attempt = Attempt::first(earliest.attempt.scheduled, trigger, task);
        Some(Request { due: earliest.due, ..Request::new(attempt) })
    }

    /// Takes all that is ready, or only the first if each must have a run of its own.
    fn take_regular_requests(&mut self, now: Time) -> RegularRequests {
        let merges = !self.keeps_each_window && !self.is_trigger_ahead();
        let due_of = |queue| self.requests.ready(queue).map(|(_, request)| request.due);
        let owed = self.state.owed.map(|owed| owed.first).or(due_of(RequestQueue::Window));
        let is_owed_first =
            owed.is_some_and(|owed| due_of(RequestQueue::Boot).is_none_or(|boot| owed <= boot));

        // An operator's run is never put off, so that `trigger --wait` knows which one it is.
        let triggered = self.requests.take_ready(RequestQueue::Trigger);
        let takes = |is_first: bool| merges || (triggered.is_none() && is_first);
        let owed = takes(is_owed_first).then(|| self.take_owed(now)).flatten();
        let boot =
            takes(!is_owed_first).then(|| self.requests.take_ready(RequestQueue::Boot)).flatten();
        RegularRequests { triggered, owed, boot }
    }

    /// Whether a trigger asks for a later window than the one that a step has waiting.
    fn is_trigger_ahead(&self) -> bool {
        let window_of = |queue| self.requests.ready(queue).map(|(_, request)| request.window());
        window_of(RequestQueue::Trigger)
            .zip(window_of(RequestQueue::Window))
            .is_some_and(|(asked, waiting)| asked.from.is_some() && asked.to > waiting.to)
    }

    fn take_owed(&mut self, now: Time) -> Option<Request> {
        let Some(owed) = self.state.owed else {
            return self.requests.take_ready(RequestQueue::Window);
        };
        let mut through = owed.first;
        if self.keeps_each_window {
            self.state.owed = self.rest_of(owed);
        } else {
            self.merge_unseen(now);
            (self.state.owed, through) = (None, self.state.cursor);
        }
        let timeline = self.timeline();
        let mut window = timeline.window(owed.first, through);
        if let Some(first) = self.state.overlapped.take() {
            window = window.with(timeline.window(first, first));
        }
        let attempt =
            Attempt::first(owed.first, Trigger::Schedule, Task::of(window, Origin::Schedule));
        Some(Request { due: self.job.due_time(&attempt), ..Request::new(attempt) })
    }

    fn rest_of(&self, owed: OwedOccurrences) -> Option<OwedOccurrences> {
        let next = self.job.schedule.next(self.state.seen, owed.first);
        let first = next.filter(|next| owed.runs > 1 && *next <= self.state.cursor)?;
        Some(OwedOccurrences { first, runs: owed.runs - 1 })
    }
}
