//! The queue's speed beside its peers. Arguments choose among `cpu`, `spawn`, `empty` and `long`.
//!
//! Contenders take turns, round after round, so that a noisy spell hits them alike. Each figure
//! is the median of its rounds, and every run is checked to have done all its work.

#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../../suite/support/mod.rs"]
mod support;

mod commands;
mod empty_items;
mod graphile;

use std::time::Instant;

/// Does its work once, and returns its rate in items a second.
type Contender<'a> = (&'a str, &'a dyn Fn() -> f64);

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts: [(_, fn()); _] = [
        ("cpu", commands::cpu_bound),
        ("spawn", commands::spawning),
        ("empty", empty_items::beside_graphile),
        ("long", empty_items::short_and_long),
    ];
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            part();
        }
    }
}

fn race<const N: usize>(title: &str, rounds: usize, contenders: [Contender; N]) -> [f64; N] {
    let load = std::fs::read_to_string("/proc/loadavg").unwrap();
    println!("\n{title} (load average before: {})", load.split(' ').next().unwrap());
    let results: Vec<_> = (0..rounds).map(|_| contenders.map(|(_, run)| run())).collect();
    std::array::from_fn(|index| {
        let mut rates: Vec<_> = results.iter().map(|round| round[index]).collect();
        rates.sort_by(f64::total_cmp);
        let (low, median, high) = (rates[0], rates[rounds / 2], rates[rounds - 1]);
        println!("  {:52}{median:9.1} a second  ({low:.1} to {high:.1})", contenders[index].0);
        median
    })
}

fn judge(what: &str, ratio: f64, target: f64) {
    let verdict = if ratio >= target { "met" } else { "MISSED" };
    println!("  {what}: {ratio:.2} times; the target of {target} is {verdict}");
}

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}
