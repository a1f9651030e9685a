//! The promises of pipelines, judged by the unpruned history and by brute force.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::audit::LATELY;
use super::store::{Store, rows};
use super::world::World;
use crate::model::{Job, Origin, Outcome, SkipReason, StepCondition, Task, Trigger};
use crate::pipeline::{GraphJob, Pairing, RunRecord};
use crate::schedule::Schedule;
use crate::settings::Settings;
use crate::time::{Duration, Time};

pub fn conclude(world @ World { store, file, now, .. }: &World) {
    assert_each_end_is_heard(store, *now - LATELY);
    // On a busy instance a backfill is slow, but it goes on.
    let is_filling = store
        .runs()
        .any(|run| run.attempt.trigger == Trigger::Backfill && run.started > *now - LATELY);
    for ((job, _), request) in &store.requests {
        let is_catching_up = store.runs().any(|run| {
            let is_before =
                run.attempt.task.is_regular() && run.attempt.task.window.to < request.window().to;
            run.job == *job && run.started > *now - LATELY && is_before
        });
        let is_slow =
            is_catching_up || (is_filling && request.attempt.trigger == Trigger::Backfill);
        let is_stuck = request.due < *now - LATELY
            && !is_slow
            && !needs_a_failure(file, &file.jobs[usize::try_from(job.0).unwrap()]);
        let all = || {
            store
                .requests
                .iter()
                .map(|((job, _), it)| {
                    (job.0, it.window().first.time(), it.window().to.time(), it.goes_first)
                })
                .collect::<Vec<_>>()
        };
        assert!(!is_stuck, "job-{} starves with {request:?}, among {:?}", job.0, all());
    }
    // After an edit, nodes may have gone by different graphs.
    for step in file.pipelines.jobs().filter(|job| job.job().is_step() && !world.is_rescheduled) {
        assert_parents_are_of_its_window(step, store);
        assert_no_merge_hides_a_failure(step, store);
        assert_each_window_is_accounted_for(step, world);
    }
}

/// Such a job has nothing to do once the faults have stopped.
pub fn needs_a_failure(file: &Settings, job: &Job) -> bool {
    let before = GraphJob::closure(file.pipelines.get(&job.name), |job| {
        job.parents().map(|(parent, _)| parent)
    });
    before.iter().any(|job| job.job().when == StepCondition::Failure)
}

/// Each step has taken in every row of its parents that ended before `until`.
pub fn assert_each_end_is_heard(store: &Store, until: Time) {
    for (child, state) in &store.places {
        for (parent, cursor) in &state.heard {
            let unheard = store
                .unpruned
                .of(parent)
                .after(*cursor)
                .find(|run| run.ended.is_some_and(|it| it < until));
            assert!(unheard.is_none(), "{parent} was not followed by job-{}: {unheard:?}", child.0);
        }
    }
}

fn covers(run: &RunRecord, occurrence: Time) -> bool {
    (run.task.window.first..=run.task.window.to).contains(&occurrence)
}

fn occurrences(job: GraphJob, around: Time) -> Vec<Time> {
    let Schedule::Every(grid) = &job.root().job().schedule else {
        unreachable!("the only periodic kind here")
    };
    let first = grid.start.unwrap().instant(&grid.zone);
    let all = std::iter::successors(Some(first), |time| Some(*time + grid.interval.length()));
    all.take_while(|time| *time < around + Duration::minutes(5)).collect()
}

fn needed(parent: GraphJob, pairing: Pairing, window: Time) -> Time {
    let candidates = occurrences(parent, window)
        .into_iter()
        .filter(|it| pairing == Pairing::Nearest || *it <= window);
    candidates.min_by_key(|time| (*time - window).abs()).unwrap()
}

fn assert_parents_are_of_its_window(step: GraphJob, store: &Store) {
    let own = store.runs().filter(|run| store.jobs[&run.job].name == step.name());
    for run in own.filter(|run| matches!(run.attempt.trigger, Trigger::After | Trigger::Backfill)) {
        let task = &run.attempt.task;
        for (parent, pairing) in step.parents() {
            let used = task.upstream.runs.get(parent.name());
            let used = rows(store.unpruned.of(parent.name())).find(|row| Some(&row.id) == used);
            let must_succeed = step.job().when == StepCondition::Success;
            let has_succeeded = used.is_some_and(|used| used.outcome == Outcome::Succeeded);
            assert!(has_succeeded || !must_succeed, "{run:?} went without {}", parent.name());
            let Some(used) = used else { continue };
            let is_right = match pairing {
                Pairing::Same => covers(used, task.window.to) && used.task.variant == task.variant,
                Pairing::Untimed => used.task.variant == 0,
                Pairing::Nearest | Pairing::Latest => {
                    let next = occurrences(step, task.window.to)
                        .into_iter()
                        .find(|it| *it > task.window.to)
                        .unwrap();
                    let (first, until) =
                        (needed(parent, pairing, task.window.to), needed(parent, pairing, next));
                    // A row of skips may have grown since.
                    let end = if used.skipped.is_some() {
                        used.task.window.first
                    } else {
                        used.task.window.to
                    };
                    covers(used, first)
                        || [end, used.task.window.to].iter().any(|it| (first..until).contains(it))
                }
            };
            assert!(is_right, "{run:?} went with another window of {}: {used:?}", parent.name());
        }
    }
}

fn assert_no_merge_hides_a_failure(step: GraphJob, store: &Store) {
    let own = store.runs().filter(|run| store.jobs[&run.job].name == step.name());
    let own = own.filter(|run| {
        run.attempt.trigger == Trigger::After && step.job().when == StepCondition::Success
    });
    for run in own.filter(|run| run.attempt.task.window.from.is_some()) {
        let window = run.attempt.task.window;
        let ends = occurrences(step, window.to)
            .into_iter()
            .filter(|end| (window.first..window.to).contains(end));
        for (end, (parent, _)) in ends.flat_map(|end| {
            step.parents().filter(|link| link.1 == Pairing::Same).map(move |link| (end, link))
        }) {
            let theirs = rows(store.unpruned.of(parent.name()))
                .filter(|row| covers(row, end) && row.id < run.id);
            let outcomes: Vec<_> = theirs
                .filter(|row| row.skipped != Some(SkipReason::Overlap))
                .map(|row| row.outcome)
                .collect();
            assert!(
                outcomes.is_empty() || outcomes.contains(&Outcome::Succeeded),
                "{run:?} went without {} for {end}",
                parent.name()
            );
        }
    }
}

/// From the first that the step has a row for, each of the leader's has a run or a skip. An `always` step has a run.
fn assert_each_window_is_accounted_for(step: GraphJob, World { store, now, file, .. }: &World) {
    let own: Vec<_> = rows(store.unpruned.of(step.name())).collect();
    let Some(first) = own.iter().find(|row| row.task.origin == Origin::Schedule) else { return };
    let leaders = rows(store.unpruned.of(step.leader().unwrap().name()));
    let leaders = leaders.filter(|row| {
        row.id > first.id && row.concerns_steps() && row.task.origin == Origin::Schedule
    });
    let waits_for_ever = step.parents().any(|(parent, _)| needs_a_failure(file, parent.job()));
    for row in leaders
        .filter(|row| row.ended.is_some_and(|ended| ended < *now - LATELY) && !waits_for_ever)
    {
        let mut covering =
            own.iter().filter(|own| own.task.variant == 0 && covers(own, row.task.window.to));
        let must_run = step.job().when == StepCondition::Always;
        let is_accounted = covering
            .any(|own| !must_run || own.skipped.is_none_or(|why| why == SkipReason::Cancelled));
        let mut waiting =
            store.requests.iter().filter(|((job, _), _)| store.jobs[job].name == step.name());
        let is_waiting = waiting
            .any(|(_, it)| (it.window().first..=it.window().to).contains(&row.task.window.to));
        assert!(is_accounted || is_waiting, "{} has no account of {row:?}", step.name());
    }
    // Pruning must take nothing that a waiting window needs.
    for row in own.iter().filter(|row| {
        row.skipped == Some(SkipReason::Parent) && row.task.origin == Origin::Schedule
    }) {
        let failure = row.task.upstream.failure.as_ref().unwrap();
        let parent = file.pipelines.get(&failure.parent).unwrap();
        let to = match step.pairing_of(parent) {
            Pairing::Same => row.task.window.to,
            Pairing::Untimed => continue,
            pairing => needed(parent, pairing, row.task.window.to),
        };
        let mut earlier = rows(store.unpruned.of(parent.name()))
            .filter(|it| it.id < row.id && it.task.origin == Origin::Schedule);
        let is_pruned = failure.job == failure.parent
            && failure.what.starts_with("did not run")
            && earlier.any(|it| covers(it, to) && it.skipped.is_none());
        assert!(
            !is_pruned,
            "{} was skipped for want of a row that there was: {row:?}",
            step.name()
        );
    }
}

/// The jobs, and a line for each row.
pub fn history(World { store, file, .. }: &World) -> String {
    let describe = |job: &Arc<Job>| {
        let Job { name, schedule, when, missed, instance, uses, .. } = &**job;
        format!(
            "{name} on {instance}: {}, {when:?}, missed {missed:?}, {uses:?}",
            schedule.words(&file.zone)
        )
    };
    let all = file
        .jobs
        .iter()
        .flat_map(|job| rows(store.unpruned.of(&job.name)).map(|row| (row.id, (&job.name, row))));
    let line = |(name, RunRecord { id, outcome, skipped, task, .. }): (_, &RunRecord)| {
        let [first, to] = [task.window.first, task.window.to].map(|time| time.time());
        let (Task { origin, variant, only, upstream, .. }, why) =
            (&**task, skipped.map_or("", Into::into));
        format!(
            "{id} {name} {first}..{to} {origin:?} {variant} {only} {outcome} {why} {:?}",
            upstream.runs
        )
    };
    let lines = all.collect::<BTreeMap<_, _>>().into_values().map(line);
    file.jobs.iter().map(describe).chain(lines).collect::<Vec<_>>().join("\n")
}
