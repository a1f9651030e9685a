//! Eight workers take 10,000 items while they are killed and paused at seeded random moments.

use std::collections::HashMap;
use std::time::Duration;

use super::sequence;
use crate::support::*;

const ITEMS: usize = 10_000;
const FAULTS: usize = 60;

/// Each attempt writes `ITEM PID` as it begins and ends. The first attempt at every 500th item
/// outlasts the lease, and keeps writing all the while from a child in a session of its own.
const WORK: &str = r#"#!/bin/sh
echo "$1 $$" >> records
if [ "$LANCIO_ATTEMPT" = 1 ] && [ $(($1 % 500)) = 1 ]; then
    setsid sh -c 'for _ in $(seq 25); do echo "$0" >> records; sleep 0.1; done' "$1 $$"
fi
echo "$1 $$" >> records
echo "$1 $$"
"#;

fn no_item_is_lost_recorded_twice_or_worked_on_twice_at_once(db: Db) {
    let seed = std::env::var("SEED").map_or(4, |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let site = Site::on(db, "");
    site.script("work", WORK);
    site.sh(&format!("seq {ITEMS} | lancio queue add q")).succeeded();

    let start = || site.background("lancio queue work q -j 1 --lease 1s --attempts 100 -- ./work");
    let mut workers: [_; 8] = std::array::from_fn(|_| start());
    let mut wakes_at = [0; 8];
    for fault in 1..=FAULTS {
        std::thread::sleep(Duration::from_millis(random.u64(20..200)));
        let victim = random.usize(..8);
        if random.bool() {
            workers[victim] = start();
        } else {
            workers[victim].signal(Signal::STOP);
            wakes_at[victim] = FAULTS.min(fault + random.usize(1..20));
        }
        for (worker, _) in workers.iter().zip(wakes_at).filter(|(_, at)| *at == fault) {
            worker.signal(Signal::CONT);
        }
    }
    for worker in &mut workers {
        site.wait_while_it_grows("records", worker);
    }

    let entries = site.entries();
    assert_eq!(column(&entries, "item"), json!(sequence(ITEMS)));
    let attempts = attempts_in_turn(&site.lines("records"));
    for entry in &entries {
        let item = text(&entry["item"]);
        let last = attempts[item].last().unwrap();
        assert_eq!(entry["outcome"], "succeeded", "{entry}");
        assert_eq!(entry["result"], format!("{item} {last}"), "{entry}");
    }
    assert!(attempts.values().any(|pids| pids.len() > 1), "no fault hit anything");
}
on_both_databases!(no_item_is_lost_recorded_twice_or_worked_on_twice_at_once);

/// The pids that worked on each item. None may have written after a later one began.
fn attempts_in_turn(records: &[String]) -> HashMap<String, Vec<String>> {
    let mut attempts: HashMap<_, Vec<_>> = HashMap::new();
    for (item, pid) in records.iter().map(|record| record.split_once(' ').unwrap()) {
        let (pids, pid) = (attempts.entry(item.to_owned()).or_default(), pid.to_owned());
        if pids.last() != Some(&pid) {
            assert!(!pids.contains(&pid), "{pid} went on with item {item} after {pids:?}");
            pids.push(pid);
        }
    }
    attempts
}
