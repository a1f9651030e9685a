//! How soon a node's idle instances run elsewhere, with the default lease.

use std::thread::sleep;
use std::time::Duration;

use super::load_average;
use crate::cluster::{instances, join, wait_for_shares};
use crate::support::*;

const LEASE_SECONDS: f64 = 15.0;
const SAMPLES: usize = 5;

/// The seconds from each ending of a node until the others have started both its instances.
fn takeovers(end: fn(Daemon)) -> Vec<f64> {
    let site = Site::on(Db::Postgres, &format!("cluster = true\n{}", instances(6)));
    let _survivors = [join(&site, "a"), join(&site, "b")];
    let sample = |_| {
        let victim = join(&site, "c");
        wait_for_shares(&site, &[2, 2, 2]);
        // Anywhere between two renewals.
        sleep(Duration::from_millis(fastrand::u64(500..3500)));
        let (before, ended) = (site.events("instance.started").len(), chrono::Utc::now());
        end(victim);
        let started = site.wait_for_events("instance.started", before + 2);
        (time(&started[before + 1]["time"]) - ended).as_seconds_f64()
    };
    (0..SAMPLES).map(sample).collect()
}

#[test]
#[ignore = "is timed: run it with `make faults`"]
fn idle_instances_soon_run_elsewhere() {
    for (signal, end, limit) in [
        ("SIGKILL", Daemon::kill as fn(Daemon), LEASE_SECONDS + 2.0),
        ("SIGTERM", Daemon::stop, 1.0),
    ] {
        let seconds = takeovers(end);
        println!("takeover after {signal}: {seconds:.2?} s ({})", load_average());
        assert!(seconds.iter().all(|seconds| *seconds <= limit), "the limit is {limit} s");
    }
}
