//! Has a job's first requests judged, and carries out the verdicts.

use std::collections::BTreeMap;

use super::Lane;
use super::entry::JobEntry;
use super::requests::ParentsState;
use crate::model::{
    Attempt, Request, RequestId, RequestQueue, Skip, SkipReason, Task, Timeline, Trigger, Upstream,
    Window,
};
use crate::pipeline::{
    EarlierWindows, GraphJob, Lookup, Records, StepJudge, StepVerdict, Timelines,
};
use crate::time::Time;

const WINDOWS_PER_ROUND: usize = 64;

/// The requests of one job that are judged in this round.
pub(super) struct JudgingRound<'a> {
    position: usize,
    job: GraphJob<'a>,
    requests: Vec<(RequestId, Option<EarlierWindows<'a>>)>,
}

impl Lane {
    /// Adds what must be known for it to `lookup`.
    pub(super) fn prepare_judging<'a>(
        &mut self,
        position: usize,
        job: GraphJob<'a>,
        timelines: &Timelines<'a>,
        lookup: &mut Lookup,
    ) -> JudgingRound<'a> {
        let (entry, mut requests) = (&mut self.entries[position], Vec::new());
        if entry.drop_outdated_backfill(timelines.get(job), &mut self.skips) {
            self.changed.insert(position);
        }
        for id in entry.candidates(timelines.get(job)) {
            let Some(Request { attempt, goes_first, .. }) =
                entry.requests.get(id).map(|it| &it.request)
            else {
                continue;
            };
            StepJudge { step: job, task: &attempt.task, timelines }.look_up(lookup);
            let earlier = goes_first
                .then(|| EarlierWindows::before(job, attempt.task.window.to, timelines))
                .flatten();
            if let Some(earlier) = &earlier {
                earlier.look_up(lookup);
            }
            requests.push((id, earlier));
        }
        JudgingRound { position, job, requests }
    }

    pub(super) fn judge<'a>(
        &mut self,
        round: JudgingRound<'a>,
        records: &Records,
        timelines: &Timelines<'a>,
        now: Time,
    ) {
        let JudgingRound { position, job, requests } = round;
        let (entry, timeline) = (&mut self.entries[position], timelines.get(job));
        let (mut mergeable, mut has_split, waiting_before) = (None, false, entry.requests.len());
        for (id, earlier) in requests {
            let Some(waiting) = entry.requests.get_mut(id) else { continue };
            let judge = StepJudge { step: job, task: &waiting.request.attempt.task, timelines };
            let verdict = match earlier.and_then(|earlier| earlier.unfinished(records)) {
                Some(on) => StepVerdict::Wait { parent: on, on, is_for_any_window: false },
                None if waiting.waits_for_parents() => judge.verdict(records),
                None => judge.verdict_regardless(records),
            };
            let is_disabled =
                waiting.request.attempt.trigger == Trigger::After && entry.state.disabled;
            let may_merge = match verdict {
                StepVerdict::Wait { parent, on, is_for_any_window } => {
                    waiting.parents = ParentsState::WaitingFor(parent.name().to_owned());
                    self.to_judge.waiters.entry(on.name().to_owned()).or_default().insert(position);
                    is_for_any_window
                }
                StepVerdict::Run { upstream, .. } if is_disabled => {
                    entry.skip_request(
                        id,
                        SkipReason::Disabled,
                        upstream,
                        timeline,
                        &mut self.skips,
                    );
                    entry.state.parents = success_counts(job, records);
                    continue;
                }
                StepVerdict::Run { upstream, params, due } => {
                    waiting.set_ready(upstream, params, due.map_or(now, |due| due.min(now)));
                    self.parent_counts.insert(position, success_counts(job, records));
                    true
                }
                StepVerdict::Skip(reason, upstream) => {
                    entry.skip_request(id, reason, upstream, timeline, &mut self.skips);
                    continue;
                }
                StepVerdict::Done => {
                    entry.requests.remove(id);
                    continue;
                }
                StepVerdict::SplitAt(occurrence) => {
                    entry.split_window(id, occurrence, timeline);
                    has_split = true;
                    continue;
                }
            };
            let may_merge = may_merge && id.queue == RequestQueue::Window;
            if let Some(earlier) = mergeable.filter(|_| may_merge) {
                entry.merge_windows(earlier, id);
            }
            mergeable = may_merge.then_some(id);
        }
        if has_split || entry.requests.len() < waiting_before {
            self.mark_for_judging(position);
            self.changed.insert(position);
        }
        self.reindex(position);
    }
}

fn success_counts(step: GraphJob, records: &Records) -> BTreeMap<String, u64> {
    let count = |parent: GraphJob| records.of(parent.name()).successes().count;
    step.parent_jobs().map(|parent| (parent.name().to_owned(), count(parent))).collect()
}

impl JobEntry {
    /// Drops the spans that an earlier schedule gave: split on this one, they would not give every
    /// step the same windows. Returns whether there were any.
    fn drop_outdated_backfill(&mut self, timeline: &Timeline, skips: &mut Vec<Skip>) -> bool {
        let is_outdated = |queue, it: &Request| {
            queue == RequestQueue::Backfill && it.window().is_merged() && !timeline.has(it.window())
        };
        let has_some = self
            .requests
            .queue(RequestQueue::Backfill)
            .take(2)
            .any(|(id, it)| is_outdated(id.queue, &it.request));
        if has_some {
            self.drop_requests(is_outdated, SkipReason::Rescheduled, skips);
        }
        has_some
    }

    /// The requests to judge now, each with a single window by then. None while the step's own run can change the answer.
    fn candidates(&mut self, timeline: &Timeline) -> Vec<RequestId> {
        if self.running.is_some() || self.state.retry.is_some() {
            return Vec::new();
        }
        self.requests.split_backfill(timeline);
        let more = if self.keeps_each_window { 0 } else { WINDOWS_PER_ROUND };
        let later = self.requests.queue(RequestQueue::Window).skip(1).take(more);
        let first_attempts = self.requests.heads().chain(later).filter(|(_, it)| {
            it.request.attempt.number == 1 && (self.job.is_step() || it.request.goes_first)
        });
        let mut ids: Vec<_> = first_attempts.map(|(id, _)| id).collect();
        ids.sort_unstable();
        for id in &ids {
            let attempt = self.requests.get_mut(*id).map(|it| &mut it.request.attempt);
            if let Some(task) = attempt.filter(|it| it.task.lacks_window).map(Attempt::task_mut) {
                task.resolve_window(timeline);
            }
        }
        ids
    }

    fn split_window(&mut self, id: RequestId, at: Time, timeline: &Timeline) {
        let Some(whole) = self.requests.remove(id) else { return };
        let (window, later) = (whole.window(), timeline.window(at, at));
        let earlier = Window { to: later.from.unwrap_or(window.first), ..window };
        for window in [earlier, Window { to: window.to, ..later }] {
            let mut part = whole.clone();
            part.attempt.task_mut().window = window;
            self.enqueue_window(part);
        }
    }

    /// Both are ready, or wait for the same. A failure between them, or before one only, keeps them
    /// apart. So do different outputs, since one run could be given only one of them.
    fn merge_windows(&mut self, earlier: RequestId, later: RequestId) {
        let (Some(first), Some(second)) = (self.requests.get(earlier), self.requests.get(later))
        else {
            return;
        };
        let (is_alike, parents) = (first.parents == second.parents, second.parents.clone());
        let (first, mut merged) = (&first.request, second.request.clone());
        let (Task { window, origin, upstream, .. }, task) =
            (&*first.attempt.task, merged.attempt.task_mut());
        // Without a periodic schedule, a window does not show that one before it was skipped.
        let may_hide_a_skip = window.from.is_none() && self.state.skipped_to > Some(window.to);
        if !is_alike
            || may_hide_a_skip
            || !window.reaches(task.window)
            || upstream.failure.is_some() != task.upstream.failure.is_some()
            || upstream.outputs != task.upstream.outputs
        {
            return;
        }
        (task.window, task.origin) = (task.window.with(*window), task.origin.min(*origin));
        (merged.attempt.scheduled, merged.due) = (first.attempt.scheduled, first.due);
        self.requests.remove(earlier);
        self.requests.put(later, merged);
        if let Some(merged) = self.requests.get_mut(later) {
            merged.parents = parents;
        }
    }

    fn skip_request(
        &mut self,
        id: RequestId,
        reason: SkipReason,
        upstream: Upstream,
        timeline: &Timeline,
        skips: &mut Vec<Skip>,
    ) {
        let Some(Request { mut attempt, .. }) = self.requests.remove(id) else { return };
        let window = attempt.task.window;
        (attempt.scheduled, attempt.task_mut().upstream) = (window.first, upstream);
        self.skip_attempt(attempt, timeline.count(window), reason, skips);
    }
}
