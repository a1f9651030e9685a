//! The dry run: the daemon's own lanes, driven on a virtual clock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::sync::Arc;

use crate::lane::Lane;
use crate::model::{Ending, InstanceId, Job, JobKey, Outcome, SkipReason};
use crate::time::{Duration, Time};

const MOST_RUNS: usize = 1_000_000;
/// Bounds a plan whose occurrences are nearly all skipped or queued.
const MOST_CHANGES: usize = 10_000_000;
/// Keeps the question of one job's start to some milliseconds.
const MOST_CHANGES_FOR_ONE_START: usize = 20_000;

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
    pub is_retry: bool,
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
}

/// How long runs last, where that is known better than from `expected`.
pub type MeasuredDurations = HashMap<JobKey, Duration>;

/// Plays the lanes forward from `now`, and keeps what happens from `from` up to, but not at, `until`.
pub fn simulate(
    lanes: &mut [Lane],
    underway: Vec<RunInProgress>,
    measured: &MeasuredDurations,
    now: Time,
    (from, until): (Time, Time),
) -> Result<Plan, PlanTooLong> {
    let mut simulation = PlanSimulation::new(lanes, underway, measured, now);
    while let Some(now) = simulation.next.filter(|now| *now < until) {
        simulation.step(now);
        if now < from {
            simulation.plan = Plan::default();
        } else if simulation.plan.runs.len() > MOST_RUNS {
            return Err(PlanTooLong::Runs);
        }
        if simulation.changes > MOST_CHANGES {
            return Err(PlanTooLong::Occurrences);
        }
    }
    Ok(simulation.plan)
}

/// When the job next starts, unless too much happens before that.
pub fn first_start(
    lanes: &mut [Lane],
    underway: Vec<RunInProgress>,
    measured: &MeasuredDurations,
    job: JobKey,
    now: Time,
) -> Option<Time> {
    let mut simulation = PlanSimulation::new(lanes, underway, measured, now);
    while let Some(now) =
        simulation.next.filter(|_| simulation.changes < MOST_CHANGES_FOR_ONE_START)
    {
        simulation.step(now);
        if simulation.plan.runs.drain(..).any(|run| run.key == job) {
            return Some(now);
        }
    }
    None
}

/// How far towards `until` a plan gets in some milliseconds.
pub fn horizon(
    lanes: &mut [Lane],
    underway: Vec<RunInProgress>,
    measured: &MeasuredDurations,
    now: Time,
    until: Time,
) -> Time {
    let mut simulation = PlanSimulation::new(lanes, underway, measured, now);
    while let Some(now) = simulation.next.filter(|now| *now < until) {
        if simulation.changes >= MOST_CHANGES_FOR_ONE_START {
            return now;
        }
        simulation.step(now);
    }
    until
}

struct PlanSimulation<'a> {
    lanes: &'a mut [Lane],
    /// The lanes that must decide at the next step, whatever their deadlines.
    needs_step: Vec<bool>,
    underway: BinaryHeap<Reverse<RunInProgress>>,
    measured: &'a MeasuredDurations,
    next: Option<Time>,
    /// A measure of the work done.
    changes: usize,
    plan: Plan,
}

impl<'a> PlanSimulation<'a> {
    fn new(
        lanes: &'a mut [Lane],
        underway: Vec<RunInProgress>,
        measured: &'a MeasuredDurations,
        now: Time,
    ) -> Self {
        let (needs_step, underway) =
            (vec![true; lanes.len()], underway.into_iter().map(Reverse).collect());
        Self {
            lanes,
            needs_step,
            underway,
            measured,
            next: Some(now),
            changes: 0,
            plan: Plan::default(),
        }
    }

    fn step(&mut self, now: Time) {
        while let Some(&Reverse(run)) = self.underway.peek().filter(|run| run.0.end <= now) {
            self.underway.pop();
            self.end(run, now);
        }
        for index in 0..self.lanes.len() {
            let is_due = self.lanes[index].deadline().is_some_and(|due| due <= now);
            if std::mem::take(&mut self.needs_step[index]) || is_due {
                self.decide(index, now);
            }
        }
        let next_end = self.underway.peek().map(|run| run.0.end);
        self.next = self.lanes.iter().filter_map(Lane::deadline).chain(next_end).min();
    }

    fn end(&mut self, run: RunInProgress, now: Time) {
        let ending = Ending::new(Outcome::Succeeded, run.start, run.end);
        let owner = Lane::ended_among(self.lanes, run.job, &ending, now);
        let host = self.lanes.iter().position(|lane| lane.instance().id == run.instance);
        if let Some(lender) = host.filter(|host| Some(*host) != owner) {
            let lane = &mut self.lanes[lender];
            lane.set_slots_lent(lane.slots_lent().saturating_sub(1));
        }
        for index in owner.into_iter().chain(host) {
            self.needs_step[index] = true;
        }
    }

    fn decide(&mut self, index: usize, now: Time) {
        let lane = &mut self.lanes[index];
        let decision = lane.decide(now);
        self.changes += decision.changed.len().max(1);
        for skip in decision.skips {
            *self.plan.skips.entry((skip.job, skip.reason)).or_default() += skip.count;
        }
        for start in decision.starts {
            let (key, job) = (start.job, lane.job(start.job).clone());
            let end = now + self.measured.get(&key).copied().unwrap_or(job.expected);
            let (instance, scheduled) = (lane.instance().id, start.attempt.scheduled);
            self.underway.push(Reverse(RunInProgress { end, start: now, instance, job: key }));
            let is_retry = start.attempt.number > 1;
            self.plan.runs.push(PlannedRun {
                key,
                job,
                instance,
                scheduled,
                is_retry,
                start: now,
                end,
            });
        }
    }
}
