//! Real daemons and databases under seeded faults, judged by what the jobs themselves recorded.
//!
//! `make test` plays one short round of each kind, and holds two faults. `make faults` runs the
//! ignored tests: long rounds until `FAULTS` faults have been injected, every fault held on its
//! own, the measurements, and upgrades from the last release. A seed fixes a round's faults, their
//! order and their lengths, though not how the processes interleave.

mod apart;
mod campaign;
mod expected;
mod fault;
mod filler;
mod held;
mod host;
mod judge;
mod namespace;
mod operator;
mod plan;
mod process;
pub mod proxy;
mod repeater;
mod rig;
mod scale;
mod takeover;
mod upgrade;
mod workload;

use plan::{Kind, Plan};

#[test]
fn a_short_round_on_a_cluster_whose_hosts_freeze() {
    rig::play(&Plan::short(Kind::FreezingCluster));
}

#[test]
fn a_short_round_on_a_cluster_with_timeouts_and_wrong_clocks() {
    rig::play(&Plan::short(Kind::TimedCluster));
}

#[test]
fn a_short_round_on_one_host_with_postgresql() {
    rig::play(&Plan::short(Kind::Postgres));
}

#[test]
fn a_short_round_on_one_host_with_sqlite() {
    rig::play(&Plan::short(Kind::Sqlite));
}

/// Goes beside each measured figure.
fn load_average() -> String {
    let averages = std::fs::read_to_string("/proc/loadavg").unwrap();
    format!("load average {}", averages.split(' ').next().unwrap())
}
