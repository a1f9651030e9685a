//! The promises that a lane keeps whatever happens to it.

mod pipelines;
mod scenario;

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Reason;
use super::tests::rig::{Rig, Run, clock, key};
use crate::model::{MissedPolicy, Skip, SkipReason, Trigger, Upstream};
use crate::time::Time;
use scenario::{STEP, Scenario, events, scenarios};

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn nothing_starts_that_may_not(scenario in scenarios(), events in events()) {
        let (rig, _) = scenario.play(&events);
        let instance = rig.lane.instance();
        for run @ Run { job, attempt, beside, .. } in &rig.runs {
            prop_assert!(!beside.contains(job), "beside itself: {run:?}");
            let had_a_slot = instance.concurrency.slots().is_none_or(|slots| beside.len() < slots);
            prop_assert!(had_a_slot, "without a slot: {run:?}");
            prop_assert!(!instance.standby.holds(run.start), "in standby: {run:?}");
            prop_assert!(attempt.scheduled <= run.clock_reached, "early: {run:?}");
            prop_assert!(attempt.number <= rig.jobs[*job].retries + 1, "too often: {run:?}");
        }
    }

    #[test]
    fn no_occurrence_starts_twice(scenario in scenarios(), events in events()) {
        let (rig, _) = scenario.play(&events);
        let parent_successes = rig.lane.job_state(key(0)).successes.count;
        for job in 0..rig.jobs.len() {
            let attempts = |trigger| {
                rig.runs_of(job).map(|run| &run.attempt).filter(move |it| it.trigger == trigger)
            };
            let mut begun = HashSet::new();
            for attempt in attempts(Trigger::Schedule) {
                prop_assert!(begun.insert((attempt.scheduled, attempt.number)), "{attempt:?}");
            }
            // These are told apart by count, since a clock set back can give two the same time.
            let occurrences = |trigger| attempts(trigger).filter(|it| it.number == 1).count();
            prop_assert!(occurrences(Trigger::OnStart) <= 1);
            prop_assert!(occurrences(Trigger::After) as u64 <= parent_successes);
        }
    }

    #[test]
    fn no_occurrence_vanishes(scenario in scenarios(), events in events()) {
        let (rig, occurrences) = scenario.play(&events);
        for (job, occurrences) in occurrences.iter().enumerate() {
            assert_accounted_for(&rig, job, occurrences);
        }
    }

    #[test]
    fn a_waiting_job_lets_each_other_go_first_at_most_once(scenario in scenarios()) {
        let rig = undisturbed(&scenario);
        for (job, due, until) in waits(&rig) {
            // Standby sends the turn back to the top.
            let due = rig.lane.instance().standby.last_end_within(due, until).unwrap_or(due);
            let mut gone_first = HashSet::new();
            for run in rig.runs.iter().filter(|run| (due..until).contains(&run.start)) {
                prop_assert!(gone_first.insert(run.job), "job {job}, due {due}, waits for {run:?}");
            }
        }
    }

    #[test]
    fn no_job_waits_beside_a_free_slot(scenario in scenarios()) {
        let rig = undisturbed(&scenario);
        let instance = rig.lane.instance();
        for (job, due, until) in waits(&rig) {
            for time in steps_between(due, until).filter(|time| !instance.standby.holds(*time)) {
                let busy = rig.runs.iter().filter(|run| (run.start..run.end).contains(&time));
                let slots = instance.concurrency.slots();
                prop_assert_eq!(Some(busy.count()), slots, "job {} waits at {}", job, time);
            }
        }
    }

    #[test]
    fn looking_between_deadlines_changes_nothing(scenario in scenarios()) {
        let mut restless = scenario.rig();
        for time in steps_between(restless.now, end()) {
            restless.wake();
            restless.run_until(time + STEP);
        }
        assert_decided_alike(&restless, &undisturbed(&scenario));
    }

    #[test]
    fn a_restart_without_downtime_changes_nothing(scenario in scenarios(), period in 1..20_usize) {
        let mut restarted = scenario.rig();
        for time in steps_between(restarted.now, end()).step_by(period) {
            restarted.run_until(time);
            restarted.restart_at(time);
        }
        restarted.run_until(end());
        assert_decided_alike(&restarted, &undisturbed(&scenario));
    }
}

fn end() -> Time {
    clock("10:00")
}

fn undisturbed(scenario: &Scenario) -> Rig {
    let mut rig = scenario.rig();
    rig.run_until(end());
    rig
}

fn steps_between(from: Time, until: Time) -> impl Iterator<Item = Time> {
    std::iter::successors(Some(from), |time| Some(*time + STEP)).take_while(move |t| *t < until)
}

/// Each time that a job lacked only its turn: which job, from when, until when.
fn waits(rig: &Rig) -> Vec<(usize, Time, Time)> {
    let mut waits = Vec::new();
    for job in 0..rig.jobs.len() {
        let mut free_since = clock("09:00");
        for Run { attempt, start, end, .. } in rig.runs_of(job) {
            let delay = rig.jobs[job].retry_delay * ((1 << attempt.number) / 4);
            waits.push((job, attempt.scheduled.max(free_since + delay), *start));
            free_since = *end;
        }
        if rig.lane.reason(key(job)) == Reason::InstanceBusy {
            waits.push((job, rig.lane.next_due(key(job)).unwrap().max(free_since), rig.now));
        }
    }
    waits
}

fn assert_decided_alike(one: &Rig, other: &Rig) {
    assert_eq!(one.runs, other.runs);
    for job in 0..one.jobs.len() {
        assert_eq!(one.skipped(job), other.skipped(job));
    }
}

/// Each occurrence was started or skipped, and only once; or it waits; or it merged.
fn assert_accounted_for(rig: &Rig, job: usize, occurrences: &[Time]) {
    let mut settled = HashSet::new();
    // While one waited, from when it was due until it started or was dropped, others could merge.
    let mut merging = Vec::new();
    for run in rig.runs_of(job).filter(|run| run.attempt.number == 1) {
        let scheduled = run.attempt.scheduled;
        assert!(run.attempt.trigger != Trigger::Schedule || settled.insert(scheduled), "{run:?}");
        merging.push(scheduled..=run.clock_reached);
    }
    // A step's skips go by its parent's occurrences.
    let is_its_own =
        |skip: &Skip| skip.job == key(job) && skip.task.upstream == Upstream::default();
    for (skip, when) in rig.skips.iter().filter(|(skip, _)| is_its_own(skip)) {
        let may_have_waited = !matches!(skip.reason, SkipReason::Overlap | SkipReason::Missed);
        let Ok(first) = occurrences.binary_search(&skip.first) else {
            // A cooldown, `after` and `on_start` are in no log, and are dropped one by one.
            assert!(may_have_waited && skip.count == 1, "{skip:?}");
            continue;
        };
        // The boot may have brought a second occurrence at the same instant.
        let may_be_the_boot = rig.jobs[job].on_start
            && (skip.reason, skip.first, skip.count) == (SkipReason::Disabled, clock("09:00"), 1);
        for time in &occurrences[first..][..skip.count.try_into().unwrap()] {
            assert!(settled.insert(*time) || may_be_the_boot, "{time} again in {skip:?}");
        }
        if may_have_waited {
            merging.push(skip.first..=*when);
        }
    }
    let owed = rig.lane.job_state(key(job)).owed;
    let merges = rig.jobs[job].missed != MissedPolicy::All;
    for time in occurrences.iter().filter(|time| !settled.contains(time)) {
        let waits = owed.is_some_and(|owed| owed.first <= *time);
        let merged = merges && merging.iter().any(|wait| wait.contains(time));
        assert!(waits || merged, "job {job} lost its occurrence at {time}");
    }
}
