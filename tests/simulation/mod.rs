//! One host or a cluster on a virtual clock, put through seeded faults and then left in peace.
//!
//! The decisions are lancio's own: `step`, with `lane`, `pipeline` and `recovery`, and `lease`. Around them are
//! models of the store, the network, the actors and the keepers.
//!
//! `SIMULATE=17` replays one seed and lists its faults, jobs and history; `SIMULATE=0..100_000` runs a range.

mod actor;
mod audit;
mod daemon;
mod faults;
mod file;
mod host;
mod network;
mod node;
mod pipelines;
mod store;
mod witness;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use world::World;

const USUAL_SEEDS: Range<u64> = 0..100;
const MOST_FAILURES_SHOWN: usize = 5;

fn seeds() -> Range<u64> {
    let Ok(asked) = std::env::var("SIMULATE") else { return USUAL_SEEDS };
    let seed = |text: &str| text.parse::<u64>().expect("SIMULATE is a seed, or FIRST..END");
    match asked.split_once("..") {
        Some((first, end)) => seed(first)..seed(end),
        None => seed(&asked)..seed(&asked) + 1,
    }
}

fn failure_of(world: &mut World) -> Option<String> {
    let panic = catch_unwind(AssertUnwindSafe(|| world.play())).err()?;
    Some(panic.downcast_ref::<String>().cloned().unwrap_or("a panic".into()))
}

#[test]
fn every_promise_holds_through_the_faults_and_work_goes_on_after_them() {
    let (blank, seeds) = (file::blank(), seeds());
    let (left, totals) = (Mutex::new(seeds.clone()), Mutex::new((0, 0, Vec::new())));
    let next_seed = || left.lock().unwrap().next();
    let play = || {
        while let Some(seed) = next_seed() {
            let mut world = World::new(seed, &blank);
            let failure = failure_of(&mut world);
            if seeds.end - seeds.start == 1 {
                println!("{}\n{}", world.faults.join("\n"), pipelines::history(&world));
            }
            let (faults, processes, failures) = &mut *totals.lock().unwrap();
            *faults += world.faults.len();
            *processes += world.witness.begun.len();
            let replay =
                |cause| format!("make simulate SIMULATE={seed}\n    at {}: {cause}", world.now);
            failures.extend(failure.map(replay));
            if failures.len() >= MOST_FAILURES_SHOWN {
                return;
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(play))));
    let (faults, processes, failures) = totals.into_inner().unwrap();
    assert!(failures.is_empty(), "these replay what failed:\n{}", failures.join("\n"));
    println!("seeds {seeds:?}: {faults} faults, {processes} processes");
}

/// In the first, a skip for overlap hides a run that a step has yet to hear of. In the second, a
/// run's window reaches back over missed occurrences.
#[test]
fn no_step_is_skipped_for_want_of_a_run_that_a_skip_stands_in_front_of() {
    for seed in [15_480, 22_415] {
        assert_eq!(failure_of(&mut World::new(seed, &file::blank())), None);
    }
}

/// Effects then depend on the answer to their commit arriving.
#[test]
fn without_stored_events_the_checks_find_a_lost_child_and_a_lost_alert() {
    let blank = file::blank();
    for symptom in ["was not followed by", "with no alert"] {
        let shows_it = |seed| {
            let mut world = World::new(seed, &blank);
            world.store.loses_events = true;
            // In a cluster, each heartbeat makes up for a lost message.
            world.sites.len() == 1
                && failure_of(&mut world).is_some_and(|cause| cause.contains(symptom))
        };
        assert!((0..10_000).any(shows_it), "no seed ends with {symptom:?}");
    }
}

#[test]
fn without_the_store_s_check_the_witness_finds_a_pool_exceeded() {
    let blank = file::blank();
    let shows_it = |seed| {
        let mut world = World::new(seed, &blank);
        world.store.overfills_pools = true;
        failure_of(&mut world).is_some_and(|cause| cause.contains("is exceeded"))
    };
    assert!((0..1_000).any(shows_it));
}

#[test]
fn a_seed_replays_exactly() {
    let blank = file::blank();
    let story = || {
        let mut world = World::new(0, &blank);
        world.play();
        (world.faults, world.witness.begun, world.store.closed)
    };
    assert!(story() == story());
}
