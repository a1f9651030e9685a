//! What must be so once the faults have long stopped.

use std::collections::BTreeSet;

use crate::lease;
use crate::model::{Job, JobKey, MissedPolicy, Origin, Outcome, SkipReason, Trigger};
use crate::time::{Duration, Time};

use super::pipelines;
use super::store::Store;
use super::witness::words;
use super::world::World;

/// Longer than any job's interval with a wait for its turn.
pub const LATELY: Duration = Duration::seconds(120);

pub fn conclude(world: &World) {
    assert_results_are_true(world);
    for (job, key) in world.file.jobs.iter().zip((0..).map(JobKey)) {
        let has_run_lately = |(it, at): &(JobKey, Time)| *it == key && *at > world.now - LATELY;
        let is_idle = pipelines::needs_a_failure(&world.file, job);
        assert!(
            is_idle || world.witness.begun.values().any(has_run_lately),
            "{} has stalled",
            job.name
        );
        if job.schedule.is_timed() {
            assert_accounted_for(job, key, &world.store);
        }
    }
    assert_settled(&world.store);
    pipelines::conclude(world);
    assert_each_end_is_alerted(world);
    assert!(world.store.pending.is_empty(), "not answered: {:?}", world.store.pending);
    let unleased = &world.store.starts_without_lease;
    assert!(unleased.is_empty(), "started by a node whose lease had run out: {unleased:?}");
}

fn assert_results_are_true(World { store, sites, witness, .. }: &World) {
    for (id, (run, ending)) in &store.closed {
        let (name, stored) = (words(run), ending.outcome);
        let truth = sites.iter().find_map(|site| site.host.results.get(id));
        if let Some(truth) = truth {
            assert!(*truth == stored, "{name} is stored as {stored}, but it {truth}");
        }
        let needs_a_process = matches!(stored, Outcome::Succeeded | Outcome::Failed);
        assert!(!needs_a_process || witness.begun.contains_key(id), "{name} {stored} unbegun");
    }
}

/// The alerts make a failure, or a recovery, out of every end that they are handed.
fn assert_each_end_is_alerted(World { store, sites, now, .. }: &World) {
    for (id, (run, ending)) in store.closed.iter().filter(|(_, (_, it))| it.ended < *now - LATELY) {
        let is_alerted = sites.iter().any(|site| site.host.alerted.contains(id));
        // If the job has run on another instance before anyone announced this end, it is no longer news.
        let next =
            || store.runs().filter(|it| it.job == run.job && it.id > *id).min_by_key(|it| it.id);
        let has_moved = || next().is_some_and(|next| next.instance != run.instance);
        assert!(is_alerted || has_moved(), "{} {} with no alert", words(run), ending.outcome);
    }
}

/// Each occurrence of the job's last schedule started or was skipped, only once; or it merged.
fn assert_accounted_for(job: &Job, key: JobKey, store: &Store) {
    let (ledger, seen, name) = (&store.ledgers[&key], store.places[&key].seen, &job.name);
    let following = |time: &Time| job.schedule.next(seen, *time);
    let from = |first| std::iter::successors(first, following);

    let runs = store.runs().filter(|run| {
        run.job == key && run.attempt.number == 1 && run.attempt.trigger == Trigger::Schedule
    });
    let skips = ledger
        .skips
        .iter()
        .filter(|skip| skip.first > ledger.owed_after && skip.task.origin == Origin::Schedule);
    // Such a row stands for a retry, or for all that had merged into the waiting run.
    let (cancelled, skips): (Vec<_>, Vec<_>) =
        skips.partition(|skip| skip.reason == SkipReason::Cancelled);
    let was_cancelled =
        |time| cancelled.iter().any(|skip| (skip.first..=skip.task.window.to).contains(&time));
    let skipped =
        skips.iter().flat_map(|skip| from(Some(skip.first)).take(skip.count.try_into().unwrap()));
    let mut settled = BTreeSet::new();
    for time in runs.map(|run| run.attempt.scheduled).chain(skipped) {
        let is_new = settled.insert(time) || time <= ledger.owed_after;
        assert!(is_new, "the occurrence of {name} at {time} is in the history twice");
    }
    let is_at_work = store.runs().any(|run| run.job == key && run.started > store.now - LATELY);
    for time in from(following(&ledger.owed_after)).take_while(|time| *time < store.now - LATELY) {
        let merged =
            job.missed != MissedPolicy::All && ledger.waits.iter().any(|it| it.contains(&time));
        // A job that makes up for every occurrence can be far behind on a busy instance.
        let is_owed = job.missed == MissedPolicy::All
            && is_at_work
            && store.places[&key].owed.is_some_and(|owed| owed.first <= time);
        assert!(
            merged || is_owed || was_cancelled(time) || settled.contains(&time),
            "the occurrence of {name} at {time} vanished"
        );
    }
}

fn assert_settled(store: &Store) {
    for run in store.open_runs() {
        assert!(run.started > store.now - LATELY, "{} is still open", words(run));
    }
    if store.leases.is_empty() {
        return;
    }
    let holdings = store.holdings();
    let places = lease::assign(&store.leases, &holdings, store.now);
    for holding in &holdings {
        let place = places.get(&holding.id).map(|lease| &lease.node);
        assert!(place == holding.holder.as_ref(), "{holding:?} has not moved to {place:?}");
    }
}
