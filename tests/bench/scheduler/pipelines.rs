//! How fast one step follows another, and what a backfill costs and delays.

use std::fmt::Write;
use std::time::{Duration, Instant};

use crate::deployment::{Topology, serial_instances};
use crate::support::{Site, wait_until};
use crate::{heading, percentile, stamp_program, stamps_in};

const DATABASES: [Topology; 2] = [Topology::SQLITE, Topology::postgres(1)];
const CHAIN: usize = 20;
const ROUNDS: usize = 10;

/// Steps that stamp `stamps`, dealt out to so many instances. The first is `step-0`, with `keys`.
fn chain(steps: usize, instances: usize, keys: &str) -> String {
    (0..steps).fold(serial_instances(0..instances), |mut config, number| {
        let keys = number.checked_sub(1).map_or(keys.into(), |parent| format!("after = 'step-{parent}'"));
        let (program, instance) = (stamp_program(), number % instances);
        let _ = writeln!(
            config,
            "[[job]]\nname = 'step-{number}'\ncommand = ['{}', 'stamps']\ninstance = {instance}\n{keys}",
            program.display()
        );
        config
    })
}

fn millis(length: Duration) -> f64 {
    length.as_secs_f64() * 1e3
}

pub fn hand_overs() {
    heading(&format!(
        "From one step's process to the next, in {ROUNDS} rounds of a chain of {CHAIN}"
    ));
    println!("  {:32}{:>10}{:>10}", "", "median", "99th");
    for (topology, instances) in DATABASES.into_iter().flat_map(|it| [(it, 1), (it, 2)]) {
        let deployment = topology.start(&chain(CHAIN, instances, ""));
        let stamps = || stamps_in(&deployment.site.path("stamps"));
        for round in 1..=ROUNDS {
            deployment.site.lancio("trigger step-0").succeeded();
            wait_until("the chain's end", || stamps().len() == round * CHAIN);
        }
        let stamps = stamps();
        let pairs = stamps.chunks(CHAIN).flat_map(|round| round.windows(2));
        let gaps: Vec<_> = pairs.map(|pair| millis(pair[1].saturating_sub(pair[0]))).collect();
        let name = format!("{}, {instances} instance(s)", topology.name());
        println!("  {name:32}{:7.1} ms{:7.1} ms", percentile(&gaps, 50), percentile(&gaps, 99));
    }
}

pub fn backfills() {
    heading("A backfill on one serial instance, beside a job there that is due each second");
    println!(
        "  {:38}{:>9}{:>9}{:>9}{:>24}",
        "", "answer", "in all", "a run", "that job: median, worst"
    );
    for topology in DATABASES {
        for (windows, steps) in [(1_000, 5), (10_000, 5), (100, 50)] {
            backfill(topology, windows, steps);
        }
    }
}

fn backfill(topology: Topology, windows: u32, steps: usize) {
    let tick = format!(
        "[[job]]\nname = 'tick'\ncommand = ['{}', 'ticks']\nevery = '1s'\nstart = 1970-01-01T00:00:00Z\n",
        stamp_program().display()
    );
    let deployment =
        topology.start(&(chain(steps, 1, "every = '1d'\nstart = 1970-01-01T00:00:00Z") + &tick));
    let site: &Site = &deployment.site;
    let first = chrono::NaiveDate::default();
    let last = first + chrono::Days::new(u64::from(windows) - 1);
    let (began, ticks_before) = (Instant::now(), stamps_in(&site.path("ticks")).len());
    site.lancio(&format!("backfill step-0 --from {first} --to {last} --redo")).succeeded();
    let (answered, runs) = (began.elapsed(), windows * u32::try_from(steps).unwrap());
    let done = || std::fs::metadata(site.path("stamps")).map_or(0, |file| file.len() / 8);
    for part in 1..=100 {
        wait_until("more runs", || done() >= u64::from(runs) * part / 100);
    }
    let (took, ticks) = (began.elapsed(), stamps_in(&site.path("ticks")));
    let late: Vec<_> =
        ticks[ticks_before..].iter().map(|tick| f64::from(tick.subsec_micros()) / 1e3).collect();
    let name = format!("{}, {windows} windows, {steps} steps", topology.name());
    println!(
        "  {name:38}{:7.2} s{:7.1} s{:6.1} ms{:12.1} ms,{:5.0} ms",
        answered.as_secs_f64(),
        took.as_secs_f64(),
        millis(took / runs),
        percentile(&late, 50),
        percentile(&late, 100)
    );
}
