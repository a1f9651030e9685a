//! The scheduler beside its peers. Arguments choose among the parts named in `main`.
//!
//! `BENCH_LANCIO` names a binary to measure in place of the one that was built with the benchmark.
//! With it, `cargo test --bench scheduler -- PART` needs no release build.

#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../../suite/support/mod.rs"]
mod support;

mod commands;
mod contenders;
mod delay;
mod deployment;
mod footprint;
mod lateness;
mod open_runs;
mod pipelines;
mod processes;
mod scale;
mod sustained;

use std::path::{Path, PathBuf};
use std::time::Duration;

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts: [(_, fn()); _] = [
        ("one", lateness::one_job),
        ("burst", lateness::bursts),
        ("sustained", sustained::starts),
        ("commands", commands::flood),
        ("steps", pipelines::hand_overs),
        ("backfill", pipelines::backfills),
        ("memory", footprint::idle),
        ("watch", footprint::handled_files),
        ("open", open_runs::under_this_build),
        ("upgrade", open_runs::under_the_last_release),
        ("scale", scale::growth),
        ("limits", scale::limits),
        ("soak", footprint::soak),
    ];
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            part();
        }
    }
}

fn heading(title: &str) {
    let load = std::fs::read_to_string("/proc/loadavg").unwrap();
    println!("\n{title} (load average before: {})", load.split(' ').next().unwrap());
}

/// The least sample that so many hundredths of them do not exceed.
fn percentile(samples: &[f64], hundredths: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
        .get((sorted.len() * hundredths).div_ceil(100).saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

fn stamp_program() -> PathBuf {
    support::example("stamp")
}

/// Times since 1970, in the order in which they were written.
fn stamps_in(file: &Path) -> Vec<Duration> {
    let bytes = std::fs::read(file).unwrap_or_default();
    let stamps = bytes.as_chunks().0.iter();
    stamps.map(|stamp| Duration::from_nanos(u64::from_le_bytes(*stamp))).collect()
}
