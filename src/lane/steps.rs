//! Follows the parents of the lane's steps: their new rows become requests, which are then judged.
//!
//! All of it goes by the history, and so by what is stored. A parent's end in this very lane is
//! committed first, and no slot is given away until its steps have been judged.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap};

use super::Lane;
use super::arrival::MOST_OWED;
use super::entry::JobEntry;
use super::requests::{ParentsState, WaitingRequest};
use crate::model::{
    Attempt, Origin, Outcome, ParentCursor, Request, RequestQueue, Skip, SkipReason, Task, Trigger,
};
use crate::pipeline::{
    GraphJob, Lookup, RecordSource, Records, RunRecord, StepJudge, Timelines, WindowRange,
    first_cursor, is_wide, tasks_after,
};
use crate::time::Time;

/// So that a step that is far behind holds up its instance only for a moment at a time.
const ROUNDS_AT_A_TIME: usize = 16;

/// Which steps must look at the history, by their positions in the lane.
#[derive(Clone, Default)]
pub(super) struct StepsToJudge {
    pub open: BTreeSet<usize>,
    /// By a job's name, the steps that come right after it.
    pub children: HashMap<String, Vec<usize>>,
    /// By a job's name, the steps that wait for it, however far before them it is.
    pub waiters: HashMap<String, BTreeSet<usize>>,
    /// The last decision gave no slot away, so that the steps could be judged first.
    pub withheld_slots: bool,
}

/// What is new of a job, as far as it matters to its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobChange {
    State,
    /// A run of its schedule, or of a backfill, has succeeded.
    RoutineSuccess,
    /// Any other success, with the end of its window and its variant.
    Success(Time, i64),
    /// Any other end, or a skip.
    Rows,
}

impl JobChange {
    pub fn of_end(task: &Task, outcome: Outcome) -> Self {
        match (task.origin, outcome) {
            (Origin::Schedule | Origin::Backfill, Outcome::Succeeded) => Self::RoutineSuccess,
            (_, Outcome::Succeeded) => Self::Success(task.window.to, task.variant),
            _ => Self::Rows,
        }
    }
}

impl Lane {
    /// Of any job, on any instance. Repeating it does no harm.
    pub fn note_change(&mut self, job: &str, change: JobChange) {
        let StepsToJudge { open, children, waiters, .. } = &mut self.to_judge;
        let is_concerned = |position: &&usize| {
            let JobEntry { job: step, requests, .. } = &self.entries[**position];
            let waits = |(_, head): (_, &WaitingRequest)| {
                matches!(head.parents, ParentsState::WaitingFor(_))
            };
            let can_ignore = |step: GraphJob| {
                is_wide(step)
                    && step.leader().is_some_and(|it| it.name() != job)
                    && requests.heads().all(waits)
            };
            match change {
                JobChange::State if requests.is_empty() => false,
                JobChange::State | JobChange::RoutineSuccess => {
                    !self.graph.get(&step.name).is_some_and(can_ignore)
                }
                // Its last parent will have news of that same window.
                JobChange::Success(to, variant) => {
                    let is_for_it = |(_, head): (_, &WaitingRequest)| {
                        (head.request.window().to, head.request.attempt.task.variant)
                            == (to, variant)
                    };
                    !(requests.heads().any(is_for_it)
                        && self.graph.get(&step.name).is_some_and(can_ignore))
                }
                JobChange::Rows => true,
            }
        };
        open.extend(children.get(job).into_iter().flatten().filter(is_concerned));
        open.extend(waiters.remove(job).into_iter().flatten());
    }

    /// For when any job may have changed.
    pub fn rejudge_every_step(&mut self) {
        let StepsToJudge { open, children, waiters, .. } = &mut self.to_judge;
        open.extend(children.values().flatten().chain(waiters.values().flatten()));
    }

    pub fn needs_consulting(&self) -> bool {
        !self.to_judge.open.is_empty() || self.needs_pool_usage()
    }

    pub(super) fn mark_for_judging(&mut self, position: usize) {
        let entry = &self.entries[position];
        if (entry.job.is_step() && !entry.requests.is_empty()) || entry.goes_first() {
            self.to_judge.open.insert(position);
        }
    }

    /// What it finds out is handed over with the next decision.
    /// Returns how many ranges of windows that took, as a measure of the work.
    pub async fn consult<S: RecordSource>(
        &mut self,
        source: &S,
        now: Time,
    ) -> Result<usize, S::Error> {
        let (graph, mut work) = (self.graph.clone(), 0);
        for _ in 0..ROUNDS_AT_A_TIME {
            let positions = std::mem::take(&mut self.to_judge.open).into_iter();
            let positions = positions
                .filter(|it| !self.entries[*it].retired && !self.entries[*it].is_held_back);
            let steps: Vec<_> = positions
                .filter_map(|it| Some((it, graph.get(&self.entries[it].job.name)?)))
                .collect();
            if steps.is_empty() {
                break;
            }
            let involved = |&(position, job): &(usize, _)| {
                if self.entries[position].goes_first() {
                    Vec::from_iter(GraphJob::pipeline(job))
                } else {
                    StepJudge::jobs_involved(job)
                }
            };
            let involved = steps.iter().flat_map(involved).collect();
            let lookup = self.news_lookup(&steps, &involved);
            let news = source.records(&lookup).await?;
            let timelines = Timelines::of(involved, news.borrow(), now);

            let (mut lookup, mut rounds) = (Lookup::default(), Vec::new());
            for &(position, job) in &steps {
                self.follow_parents(position, job, news.borrow(), &timelines, now);
                rounds.push(self.prepare_judging(position, job, &timelines, &mut lookup));
            }
            work += lookup.jobs.values().map(BTreeSet::len).sum::<usize>();
            if !lookup.jobs.is_empty() {
                let records = source.records(&lookup).await?;
                for round in rounds {
                    self.judge(round, records.borrow(), &timelines, now);
                }
            }
        }
        Ok(work)
    }

    fn news_lookup(&self, steps: &[(usize, GraphJob)], involved: &BTreeSet<GraphJob>) -> Lookup {
        let mut lookup = Lookup::default();
        for job in involved {
            lookup.job(job.root().name());
        }
        for &(position, step) in steps {
            for parent in step.parent_jobs() {
                let ranges = lookup.job(parent.name());
                match self.entries[position].state.heard.get(parent.name()) {
                    Some(&cursor) => {
                        let earliest =
                            lookup.news.entry(parent.name().to_owned()).or_insert(cursor);
                        *earliest = cursor.min(*earliest);
                    }
                    None => drop(ranges.insert(WindowRange::ALL)),
                }
            }
        }
        lookup
    }

    /// Turns the parents' new rows into requests, and moves the step's cursors past them.
    fn follow_parents<'a>(
        &mut self,
        position: usize,
        step: GraphJob<'a>,
        news: &Records,
        timelines: &Timelines<'a>,
        now: Time,
    ) {
        let entry = &mut self.entries[position];
        let (before, mut leader_to) = (entry.state.heard.clone(), None);
        let mut must_look_again = news.news_end.is_some();
        for link @ (parent, _) in step.parents() {
            let (name, theirs) = (parent.name().to_owned(), news.of(parent.name()));
            let Some(mut cursor) = before.get(&name).copied() else {
                let cursor = first_cursor(theirs, entry.state.parents.get(&name).copied());
                must_look_again |= theirs.after(cursor).next().is_some();
                leader_to.get_or_insert(cursor.to);
                entry.state.parents.entry(name.clone()).or_insert(theirs.successes().count);
                entry.state.heard.insert(name, cursor);
                continue;
            };
            let is_in_page = |run: &&RunRecord| news.news_end.is_none_or(|end| run.id <= end);
            for run in theirs.after(cursor).take_while(is_in_page) {
                let at = run.ended.map_or(now, |ended| ended.min(now));
                let leader_to = leader_to.unwrap_or(cursor.to);
                for task in tasks_after(step, link, run, cursor, leader_to, now, timelines) {
                    let request = Request::new(Attempt::first(at, Trigger::After, task));
                    entry.follow(request, &mut self.skips);
                }
                let to = if run.task.is_regular() {
                    cursor.to.max(run.task.window.to)
                } else {
                    cursor.to
                };
                cursor = ParentCursor { run: run.id, to };
            }
            leader_to.get_or_insert(cursor.to);
            entry.state.heard.insert(name, cursor);
        }
        if must_look_again {
            self.to_judge.open.insert(position);
        }
        if entry.state.heard != before {
            self.touch(position);
        }
    }
}

impl JobEntry {
    fn goes_first(&self) -> bool {
        self.requests
            .queue(RequestQueue::Backfill)
            .next()
            .is_some_and(|(_, head)| head.request.goes_first)
    }

    /// It takes in the requests that end within it, so that no two overlap.
    pub(super) fn enqueue_window(&mut self, mut request: Request) {
        for within in self.requests.take_within(request.window()) {
            let (task, within) = (request.attempt.task_mut(), &within.attempt.task);
            (task.window, task.origin) =
                (task.window.with(within.window), task.origin.min(within.origin));
        }
        self.enqueue(RequestQueue::Window, request);
    }

    /// A request for a window that already has one adds nothing.
    fn follow(&mut self, request: Request, skips: &mut Vec<Skip>) {
        let task = &request.attempt.task;
        let queue = if task.is_regular() { RequestQueue::Window } else { RequestQueue::Inherited };
        let is_the_same = |Attempt { number, task: last, .. }: &Attempt| {
            (*number, last.window.to, last.variant) == (1, task.window.to, task.variant)
        };
        if task.is_regular() {
            self.enqueue_window(request);
        } else if !self
            .requests
            .queue(queue)
            .next_back()
            .is_some_and(|(_, it)| is_the_same(&it.request.attempt))
        {
            self.enqueue(queue, request);
        }
        let oldest = self.requests.queue(queue).next().map(|(id, _)| id);
        // Far more than the parents can be owed, so only a step that never runs gets here.
        let oldest = oldest.filter(|_| self.requests.len() as u64 > MOST_OWED * 2);
        if let Some(request) = oldest.and_then(|id| self.requests.remove(id)) {
            self.skip_attempt(request.attempt, 1, SkipReason::TooMany, skips);
        }
    }
}
