//! A cluster on a virtual clock, put through seeded faults and then left in peace.
//!
//! The decisions are lancio's own: `lane`, `lease`, `recovery` and `roster`. Around them are models
//! of the store, the network, the actors and the keepers, which must follow the real ones.
//!
//! `SIMULATE=17` replays one seed and lists its faults; `SIMULATE=0..100000` runs a range.

mod actor;
mod audit;
mod daemon;
mod desk;
mod faults;
mod file;
mod host;
mod network;
mod store;
mod witness;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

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

#[test]
fn every_promise_holds_through_the_faults_and_work_goes_on_after_them() {
    let (blank, seeds) = (file::blank(), seeds());
    let (mut faults, mut processes, mut failures) = (0, 0, Vec::new());
    for seed in seeds.clone() {
        let mut world = World::new(seed, &blank);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| world.play())) {
            let cause = panic.downcast_ref::<String>().map_or("a panic", String::as_str);
            failures.push(format!("make simulate SIMULATE={seed}\n    at {}: {cause}", world.now));
        }
        if seeds.end - seeds.start == 1 {
            println!("{}", world.faults.join("\n"));
        }
        faults += world.faults.len();
        processes += world.witness.begun.len();
        if failures.len() == MOST_FAILURES_SHOWN {
            break;
        }
    }
    assert!(failures.is_empty(), "these replay what failed:\n{}", failures.join("\n"));
    println!("seeds {seeds:?}: {faults} faults, {processes} processes");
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
