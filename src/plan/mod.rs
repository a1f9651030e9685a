//! The dry run: the daemon's own lanes, driven on a virtual clock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use crate::lane::Lane;
use crate::model::{Ending, InstanceId, Job, JobKey, Outcome, SkipReason};
use crate::time::{Duration, Time};

const MOST_RUNS: usize = 1_000_000;
/// Bounds a plan whose occurrences are nearly all skipped or queued.
const MOST_CHANGES: usize = 10_000_000;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum TooLong {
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
    pub start: Time,
    pub end: Time,
}

/// A run in progress. Every run of a plan succeeds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Underway {
    pub end: Time,
    pub start: Time,
    pub instance: InstanceId,
    pub job: JobKey,
}

/// Every run that starts from `from` up to, but not at, `until`.
pub fn simulate(
    lanes: &mut [Lane],
    underway: Vec<Underway>,
    duration: impl Fn(JobKey, &Job) -> Duration,
    (from, until): (Time, Time),
) -> Result<Plan, TooLong> {
    let mut plan = Plan::default();
    let mut underway: BinaryHeap<_> = underway.into_iter().map(Reverse).collect();
    let mut stirred = vec![true; lanes.len()];
    let mut changes = 0;
    let mut next = Some(from);

    while let Some(now) = next.filter(|now| *now < until) {
        while let Some(&Reverse(run)) = underway.peek().filter(|run| run.0.end <= now) {
            underway.pop();
            let ending = Ending::new(Outcome::Succeeded, run.start, run.end);
            let owner = Lane::ended_among(lanes, run.job, &ending, now);
            let host = lanes.iter().position(|lane| lane.instance().id == run.instance);
            if let Some(lender) = host.filter(|host| Some(*host) != owner) {
                let lane = &mut lanes[lender];
                lane.set_slots_lent(lane.slots_lent().saturating_sub(1));
            }
            owner.into_iter().chain(host).for_each(|index| stirred[index] = true);
        }
        for (index, lane) in lanes.iter_mut().enumerate() {
            if !std::mem::take(&mut stirred[index]) && lane.deadline().is_none_or(|due| due > now) {
                continue;
            }
            let decision = lane.decide(now);
            changes += decision.changed.len();
            for skip in decision.skips {
                *plan.skips.entry((skip.job, skip.reason)).or_default() += skip.count;
            }
            for start in decision.starts {
                let (key, job) = (start.job, lane.job(start.job).clone());
                let end = now + duration(key, &job);
                let (instance, scheduled) = (lane.instance().id, start.attempt.scheduled);
                underway.push(Reverse(Underway { end, start: now, instance, job: key }));
                plan.runs.push(PlannedRun { key, job, instance, scheduled, start: now, end });
            }
        }
        if plan.runs.len() > MOST_RUNS {
            return Err(TooLong::Runs);
        } else if changes > MOST_CHANGES {
            return Err(TooLong::Occurrences);
        }
        let next_end = underway.peek().map(|run| run.0.end);
        next = lanes.iter().filter_map(Lane::deadline).chain(next_end).min();
    }
    Ok(plan)
}
