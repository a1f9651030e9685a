//! Long rounds, several at a time, until enough faults have struck.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use super::load_average;
use super::plan::Plan;
use super::rig::{Tally, play};

/// A round mostly waits.
const ROUNDS_AT_ONCE: usize = 6;

struct Campaign {
    wanted: usize,
    next_seed: u64,
    /// Those that have struck, and those planned for the rounds that are going.
    faults: usize,
    tallies: Vec<Tally>,
    failed_seeds: Vec<u64>,
}

impl Campaign {
    fn next_round(&mut self) -> Option<Plan> {
        let plan = (self.faults < self.wanted).then(|| Plan::long(self.next_seed))?;
        self.next_seed += 1;
        self.faults += plan.faults();
        Some(plan)
    }

    fn record(&mut self, plan: &Plan, outcome: thread::Result<Tally>) {
        let Ok(tally) = outcome else { return self.failed_seeds.push(plan.seed) };
        let (Plan { seed, kind, .. }, faults) = (plan, tally.faults.len());
        println!(
            "seed {seed}, {kind:?}: {faults} faults, {} runs ({})",
            tally.runs,
            load_average()
        );
        self.faults -= plan.faults() - faults;
        self.tallies.push(tally);
    }

    fn report(&self) {
        let mut counts = BTreeMap::<_, usize>::new();
        for fault in self.tallies.iter().flat_map(|tally| &tally.faults) {
            *counts.entry(fault).or_default() += 1;
        }
        let sum = |count: fn(&Tally) -> usize| self.tallies.iter().map(count).sum::<usize>();
        println!("{counts:?}");
        println!(
            "{} rounds kept every promise through {} faults: {} runs, of which {} were lost",
            self.tallies.len(),
            sum(|tally| tally.faults.len()),
            sum(|tally| tally.runs),
            sum(|tally| tally.lost),
        );
    }
}

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
#[ignore = "takes minutes: run it with `make faults`"]
fn every_promise_holds_through_a_thousand_faults() {
    let began = Instant::now();
    let campaign = Mutex::new(Campaign {
        wanted: setting("FAULTS").unwrap_or(1001),
        next_seed: setting("FAULT_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000)),
        faults: 0,
        tallies: Vec::new(),
        failed_seeds: Vec::new(),
    });
    let next_round = || campaign.lock().unwrap().next_round();
    thread::scope(|scope| {
        for _ in 0..ROUNDS_AT_ONCE {
            scope.spawn(|| {
                while let Some(plan) = next_round() {
                    let outcome = std::panic::catch_unwind(|| play(&plan));
                    campaign.lock().unwrap().record(&plan, outcome);
                }
            });
        }
    });
    let campaign = campaign.into_inner().unwrap();
    campaign.report();
    println!("in {:.0?}", began.elapsed());
    let failed = campaign.failed_seeds;
    assert!(
        failed.is_empty(),
        "play one of {failed:?} again with `make faults FAULTS=1 FAULT_SEED=...`"
    );
}
