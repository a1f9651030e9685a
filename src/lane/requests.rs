//! One job's requests, each waiting in its queue.

use std::collections::BTreeMap;

use strum::VariantArray;

use crate::model::{
    NamedValues, Request, RequestId, RequestQueue, Timeline, Trigger, Upstream, Window,
};
use crate::time::Time;

#[derive(Clone, Default)]
pub(super) struct Requests {
    waiting: BTreeMap<RequestId, WaitingRequest>,
    /// The ids that have changed since they were last stored.
    changed: Vec<RequestId>,
    is_step: bool,
}

#[derive(Clone)]
pub(super) struct WaitingRequest {
    pub request: Request,
    pub parents: ParentsState,
    /// It is a retry, and its delay has not passed.
    pub is_delayed: bool,
}

/// Never stored: the history decides it anew.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ParentsState {
    Unknown,
    WaitingFor(String),
    Done,
}

impl Requests {
    pub fn stored(requests: Vec<(RequestId, Request)>, is_step: bool) -> Self {
        let waiting = requests.into_iter().map(|(id, it)| (id, WaitingRequest::new(it, is_step)));
        Self { waiting: waiting.collect(), changed: Vec::new(), is_step }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn get(&self, id: RequestId) -> Option<&WaitingRequest> {
        self.waiting.get(&id)
    }

    /// A change made through this is not stored.
    pub fn get_mut(&mut self, id: RequestId) -> Option<&mut WaitingRequest> {
        self.waiting.get_mut(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = (RequestId, &Request)> {
        self.waiting.iter().map(|(id, waiting)| (*id, &waiting.request))
    }

    pub fn queue(
        &self,
        queue: RequestQueue,
    ) -> impl DoubleEndedIterator<Item = (RequestId, &WaitingRequest)> {
        let ranks = RequestId { queue, rank: i64::MIN }..=RequestId { queue, rank: i64::MAX };
        self.waiting.range(ranks).map(|(id, waiting)| (*id, waiting))
    }

    /// The first of each queue.
    pub fn heads(&self) -> impl Iterator<Item = (RequestId, &WaitingRequest)> {
        let queues = if self.is_empty() { &[] } else { RequestQueue::VARIANTS };
        queues.iter().filter_map(|queue| self.queue(*queue).next())
    }

    /// The first of the queue, if it lacks only its turn.
    pub fn ready(&self, queue: RequestQueue) -> Option<(RequestId, &Request)> {
        let (id, head) = self.queue(queue).next().filter(|(_, head)| head.is_ready())?;
        Some((id, &head.request))
    }

    pub fn take_ready(&mut self, queue: RequestQueue) -> Option<Request> {
        self.remove(self.ready(queue)?.0)
    }

    /// In place of any with that id.
    pub fn put(&mut self, id: RequestId, request: Request) {
        self.changed.push(id);
        self.waiting.insert(id, WaitingRequest::new(request, self.is_step));
    }

    /// A retry goes to the front of its queue, and any other to the back.
    pub fn push(&mut self, queue: RequestQueue, request: Request) {
        let mut ranks = self.queue(queue).map(|(id, _)| id.rank);
        let rank = match queue {
            RequestQueue::Trigger | RequestQueue::Boot => Some(0),
            RequestQueue::Window | RequestQueue::Backfill => {
                Some(RequestId::by_window(queue, request.window()).rank)
            }
            RequestQueue::File => {
                let file = request.attempt.task.file.as_ref();
                let modified = file.map_or(0, |file| file.version.modified / 1_000);
                (modified..i64::MAX).find(|&rank| self.get(RequestId { queue, rank }).is_none())
            }
            _ if request.attempt.number > 1 => ranks.next().map(|first| first - 1),
            _ => ranks.next_back().map(|last| last + 1),
        };
        drop(ranks);
        self.put(RequestId { queue, rank: rank.unwrap_or(0) }, request);
    }

    pub fn remove(&mut self, id: RequestId) -> Option<Request> {
        self.changed.push(id);
        self.waiting.remove(&id).map(|waiting| waiting.request)
    }

    pub fn remove_where(
        &mut self,
        is_dropped: impl Fn(RequestId, &Request) -> bool,
    ) -> Vec<Request> {
        let ids: Vec<_> =
            self.all().filter(|(id, it)| is_dropped(*id, it)).map(|(id, _)| id).collect();
        ids.into_iter().filter_map(|id| self.remove(id)).collect()
    }

    /// Of a step's regular windows.
    pub fn take_within(&mut self, window: Window) -> Vec<Request> {
        let id = |end| RequestId::by_window(RequestQueue::Window, Window::at(end));
        let ids =
            self.waiting.range(id(window.first.min(window.to))..=id(window.to)).map(|(id, _)| *id);
        ids.collect::<Vec<_>>().into_iter().filter_map(|id| self.remove(id)).collect()
    }

    /// Makes the first occurrence of a backfill a request of its own.
    pub fn split_backfill(&mut self, timeline: &Timeline) {
        let Some((id, head)) = self.queue(RequestQueue::Backfill).next() else { return };
        let span = head.request.window();
        if head.request.attempt.number > 1 || !span.is_merged() {
            return;
        }
        let (mut first, mut rest) = (head.request.clone(), head.request.clone());
        self.remove(id);
        let mut ends = timeline.occurrences(span.first).take_while(|end| *end <= span.to);
        let (end, last) =
            (ends.next().unwrap_or(span.first), timeline.latest(span.to).unwrap_or(span.to));
        first.attempt.task_mut().window = timeline.window(end, end);
        self.push(RequestQueue::Backfill, first);
        if let Some(next) = ends.next() {
            rest.attempt.task_mut().window = Window { from: Some(end), first: next, to: last };
            self.push(RequestQueue::Backfill, rest);
        }
    }

    pub fn end_delays(&mut self, now: Time) {
        let due = self.heads().filter(|(_, head)| head.is_delayed && head.request.due <= now);
        for id in due.map(|(id, _)| id).collect::<Vec<_>>() {
            self.waiting.entry(id).and_modify(|head| head.is_delayed = false);
        }
    }

    /// After the clock has gone back.
    pub fn rewind(&mut self, now: Time) {
        for (id, waiting) in self.waiting.iter_mut().filter(|(_, it)| it.request.due > now) {
            let Request { attempt, due, .. } = &mut waiting.request;
            (attempt.scheduled, *due) = (attempt.scheduled.min(now), now);
            self.changed.push(*id);
        }
    }

    /// Forgets that the heads were ready, since the step's own run may change that.
    pub fn reset_verdicts(&mut self) {
        let first_attempts = self.heads().filter(|(_, head)| head.request.attempt.number == 1);
        for id in first_attempts.map(|(id, _)| id).collect::<Vec<_>>() {
            self.waiting.entry(id).and_modify(|head| head.parents = ParentsState::Unknown);
        }
    }

    /// Each with what the store is to have in its place.
    pub fn take_changes(&mut self) -> Vec<(RequestId, Option<Request>)> {
        let mut changed = std::mem::take(&mut self.changed);
        changed.sort_unstable();
        changed.dedup();
        changed.into_iter().map(|id| (id, self.get(id).map(|it| it.request.clone()))).collect()
    }
}

impl WaitingRequest {
    /// A retry goes by what its first attempt did.
    fn new(request: Request, is_step: bool) -> Self {
        let is_retry = request.attempt.number > 1;
        let parents = if (is_step || request.goes_first) && !is_retry {
            ParentsState::Unknown
        } else {
            ParentsState::Done
        };
        Self { request, parents, is_delayed: is_retry }
    }

    pub fn is_ready(&self) -> bool {
        self.parents == ParentsState::Done && !self.is_delayed
    }

    /// Its parents are done, the last of them at `due`.
    pub fn set_ready(&mut self, upstream: Upstream, params: NamedValues, due: Time) {
        let follows = self.waits_for_parents() && !upstream.runs.is_empty();
        let Request { attempt, due: own_due, .. } = &mut self.request;
        // One that was ready before, and has only been judged again, keeps its time.
        if follows && !attempt.task.was_judged() {
            (attempt.scheduled, *own_due) = (due, due);
        }
        let task = attempt.task_mut();
        task.upstream = upstream;
        if follows {
            task.params.extend(params);
        }
        self.parents = ParentsState::Done;
    }

    pub fn waits_for_parents(&self) -> bool {
        matches!(self.request.attempt.trigger, Trigger::After | Trigger::Backfill)
    }
}
