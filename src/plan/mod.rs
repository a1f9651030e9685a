//! The dry run: the daemon's own lanes, driven on a virtual clock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::sync::Arc;

use crate::lane::{JobChange, Lane, Start};
use crate::model::{
    Attempt, Ending, InstanceId, Job, JobKey, Outcome, PoolHolder, PoolUsage, RunId, SkipReason,
    Task, WaitCause, Window,
};
use crate::pipeline::{Records, now_or_never};
use crate::time::{Duration, Time};

const MOST_RUNS: usize = 1_000_000;
/// Bounds a plan whose occurrences are nearly all skipped or queued.
const MOST_CHANGES: usize = 10_000_000;
/// Keeps `first_start` and `horizon` to some milliseconds.
const MOST_CHANGES_FOR_A_QUICK_ANSWER: usize = 20_000;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum PlanTooLong {
    #[error("a plan can hold a million runs at most: ask for a shorter span")]
    Runs,
    #[error("a plan can follow ten million occurrences at most: ask for a shorter span")]
    Occurrences,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// In order of start.
    pub runs: Vec<PlannedRun>,
    /// How many occurrences of each job are skipped, and why.
    pub skips: BTreeMap<(JobKey, SkipReason), u64>,
}

#[derive(Debug)]
pub struct PlannedRun {
    pub key: JobKey,
    pub job: Arc<Job>,
    pub instance: InstanceId,
    pub scheduled: Time,
    /// Later than `scheduled` by its part of a `spread`.
    pub due: Time,
    pub is_retry: bool,
    pub window: Window,
    /// None for a regular run without a file, whose task would only take up room.
    pub task: Option<Arc<Task>>,
    pub waited_for: Option<WaitCause>,
    pub start: Time,
    pub end: Time,
}

/// A run in progress. Every run of a plan succeeds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunInProgress {
    pub end: Time,
    pub start: Time,
    pub instance: InstanceId,
    pub job: JobKey,
    pub run: RunId,
}

/// How long runs last, where that is known better than from `expected`.
pub type MeasuredDurations = HashMap<JobKey, Duration>;

/// The lanes, and what stands in for their processes and their store.
#[derive(Clone)]
pub struct PlanSimulation<'a> {
    pub lanes: Vec<Lane>,
    /// For each lane, the runs that have ended since it last decided. None if it need not before its deadline.
    news: Vec<Option<Vec<RunInProgress>>>,
    underway: BinaryHeap<Reverse<RunInProgress>>,
    /// In place of the store, for the steps.
    records: Records,
    pools: Arc<PoolUsage>,
    last_run: RunId,
    measured: &'a MeasuredDurations,
    next: Option<Time>,
    /// A measure of the work done.
    changes: usize,
}

impl<'a> PlanSimulation<'a> {
    /// `records` has the part of the history that the lanes' steps can still need.
    pub fn new(
        lanes: Vec<Lane>,
        underway: Vec<RunInProgress>,
        (mut records, pools): (Records, Arc<PoolUsage>),
        measured: &'a MeasuredDurations,
        now: Time,
    ) -> Self {
        for lane in &lanes {
            lane.record_state(&mut records);
        }
        Self {
            news: vec![Some(Vec::new()); lanes.len()],
            lanes,
            last_run: underway.iter().map(|run| run.run).fold(records.highest_run(), RunId::max),
            underway: underway.into_iter().map(Reverse).collect(),
            records,
            pools,
            measured,
            next: Some(now),
            changes: 0,
        }
    }

    /// Keeps what happens from `from` up to, but not at, `until`.
    pub fn play(&mut self, from: Time, until: Time) -> Result<Plan, PlanTooLong> {
        let mut plan = Plan::default();
        while let Some(now) = self.next.filter(|now| *now < until) {
            self.step(now, &mut plan);
            if now < from {
                plan = Plan::default();
            } else if plan.runs.len() > MOST_RUNS {
                return Err(PlanTooLong::Runs);
            }
            if self.changes > MOST_CHANGES {
                return Err(PlanTooLong::Occurrences);
            }
        }
        // A step on another lane starts a round later, though at the same instant.
        plan.runs.sort_by_key(|run| (run.start, run.instance));
        Ok(plan)
    }

    /// When the job next starts, unless too much happens before that.
    pub fn first_start(mut self, job: JobKey) -> Option<Time> {
        let mut plan = Plan::default();
        while let Some(now) = self.next.filter(|_| self.changes < MOST_CHANGES_FOR_A_QUICK_ANSWER) {
            self.step(now, &mut plan);
            if plan.runs.drain(..).any(|run| run.key == job) {
                return Some(now);
            }
        }
        None
    }

    /// How far towards `until` a plan gets in some milliseconds.
    pub fn horizon(mut self, until: Time) -> Time {
        while let Some(now) = self.next.filter(|now| *now < until) {
            if self.changes >= MOST_CHANGES_FOR_A_QUICK_ANSWER {
                return now;
            }
            self.step(now, &mut Plan::default());
        }
        until
    }

    fn step(&mut self, now: Time, plan: &mut Plan) {
        while let Some(&Reverse(run)) = self.underway.peek().filter(|run| run.0.end <= now) {
            self.underway.pop();
            self.end(run);
        }
        for index in 0..self.lanes.len() {
            let is_due = self.lanes[index].deadline().is_some_and(|due| due <= now);
            if let Some(ended) = self.news[index].take().or(is_due.then(Vec::new)) {
                self.decide(index, &ended, now, plan);
            }
        }
        let next_end = self.underway.peek().map(|run| run.0.end);
        let next = self.lanes.iter().filter_map(Lane::deadline).chain(next_end).min();
        self.next = next.map(|next| next.max(now));
    }

    fn end(&mut self, run: RunInProgress) {
        if !self.pools.holders.is_empty() && !self.lanes.iter().any(|lane| lane.has(run.job)) {
            self.update_pools(None, |pools| pools.holders.retain(|holder| holder.run != run.run));
        }
        for (lane, news) in self.lanes.iter_mut().zip(&mut self.news) {
            if lane.has(run.job) {
                news.get_or_insert_default().push(run);
            } else if lane.instance().id == run.instance {
                lane.set_slots_lent(lane.slots_lent().saturating_sub(1));
                news.get_or_insert_default();
            }
        }
    }

    /// In the order of the daemon's step.
    fn decide(&mut self, index: usize, ended: &[RunInProgress], now: Time, plan: &mut Plan) {
        let lane = &mut self.lanes[index];
        if lane.needs_consulting() {
            self.changes += now_or_never(lane.consult(&self.records, now));
        }
        if lane.needs_pool_usage() {
            lane.set_pool_usage(self.pools.clone());
        }
        for run in ended {
            let ending = Ending::new(Outcome::Succeeded, run.start, run.end);
            lane.ended(run.job, &ending, now);
            self.records.add_end(&lane.job(run.job).name, run.run, &ending);
        }
        let decision = lane.decide(now);
        let ids = lane.record(&decision, &mut self.records, &mut self.last_run, now);
        self.changes += decision.changed.len().max(1);
        for skip in &decision.skips {
            *plan.skips.entry((skip.job, skip.reason)).or_default() += skip.count;
        }
        let mut holders = Vec::new();
        for (Start { job: key, attempt, waited_for }, run) in decision.starts.into_iter().zip(ids) {
            let (job, instance) = (lane.job(key).clone(), lane.instance().id);
            let end = now + self.measured.get(&key).copied().unwrap_or(job.expected);
            self.underway.push(Reverse(RunInProgress { end, start: now, instance, job: key, run }));
            let (due, Attempt { scheduled, number, task, .. }) = (job.due_time(&attempt), attempt);
            if !task.places.is_empty() {
                holders.push(PoolHolder {
                    run,
                    job: key,
                    name: job.name.clone(),
                    places: task.places.clone(),
                });
            }
            plan.runs.push(PlannedRun {
                key,
                job,
                instance,
                scheduled,
                due,
                is_retry: number > 1,
                window: task.window,
                task: Some(task).filter(|task| !task.is_regular() || task.file.is_some()),
                waited_for,
                start: now,
                end,
            });
        }
        let changed = decision.changed.iter().map(|key| lane.job(*key).clone());
        let changed: Vec<_> = changed.filter(|job| self.records.has(&job.name)).collect();
        self.share_pool_usage(index, ended, holders);
        for (_, lane) in self.lanes.iter_mut().enumerate().filter(|(other, _)| *other != index) {
            for job in &changed {
                lane.note_change(&job.name, JobChange::Rows);
            }
        }
    }

    /// Tells the other lanes of the places that this one has freed, taken or claimed.
    fn share_pool_usage(
        &mut self,
        index: usize,
        ended: &[RunInProgress],
        holders: Vec<PoolHolder>,
    ) {
        let lane = &self.lanes[index];
        let (id, waits) = (lane.instance().id, lane.state().pool_waits.clone());
        let has_ended = |holder: &PoolHolder| ended.iter().any(|run| run.run == holder.run);
        let has_other_waits = self.pools.waits.get(&id).map_or(&[][..], |it| it) != waits;
        if has_other_waits || !holders.is_empty() || self.pools.holders.iter().any(has_ended) {
            self.update_pools(Some(id), |pools| {
                pools.holders.retain(|holder| !has_ended(holder));
                pools.holders.extend(holders);
                pools.waits.insert(id, waits);
            });
        }
    }

    fn update_pools(&mut self, by: Option<InstanceId>, change: impl FnOnce(&mut PoolUsage)) {
        change(Arc::make_mut(&mut self.pools));
        self.lanes
            .iter_mut()
            .filter(|lane| Some(lane.instance().id) != by)
            .for_each(Lane::forget_pool_usage);
    }
}
