//! Durable starts a second on instances that always have a job waiting, beside `xargs -P2`.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::deployment::{Deployment, Topology, jobs_on_instances, serial_instances};
use crate::processes::cpu_seconds_with_children;
use crate::support::{Ran, Site};
use crate::{heading, stamp_program, stamps_in};

const INSTANCES: usize = 60;
const JOBS: usize = 3_000;
const WARM_UP: Duration = Duration::from_secs(3);
const WINDOW: Duration = Duration::from_secs(10);
const XARGS_RUNS: u32 = 5_000;
const HOSTS: f64 = 20.0;
/// Of the database server that the ceiling assumes.
const SERVER_CORES: f64 = 8.0;

struct Throughput {
    runs_per_second: f64,
    round_trips_per_run: Option<f64>,
    server_seconds_per_run: Option<f64>,
}

pub fn starts() {
    heading(&format!("{JOBS} jobs with a cooldown of 1s on {INSTANCES} serial instances"));
    println!(
        "  {:28}{:>8}{:>9}{:>9}{:>9}{:>11}{:>12}{:>10}",
        "", "runs/s", "xargs/s", "× xargs", "× local", "trips/run", "db µs/run", "20 hosts"
    );
    let mut xargs = xargs_rate();
    // Prints a row, and returns its ratio to xargs.
    let mut row = |topology: Topology, local: Option<f64>| {
        let throughput = measure(topology);
        let beside = f64::midpoint(std::mem::replace(&mut xargs, xargs_rate()), xargs);
        let ratio = throughput.runs_per_second / beside;
        let cell = |figure: Option<f64>, digits| {
            figure.map_or("-".into(), |figure| format!("{figure:.digits$}"))
        };
        println!(
            "  {:28}{:8.0}{beside:9.0}{ratio:9.2}{:>9}{:>11}{:>12}{:>10}",
            topology.name(),
            throughput.runs_per_second,
            cell(local.map(|local| ratio / local), 2),
            cell(throughput.round_trips_per_run, 2),
            cell(throughput.server_seconds_per_run.map(|seconds| seconds * 1e6), 0),
            cell(throughput.ceiling(), 0),
        );
        ratio
    };
    row(Topology::SQLITE, None);
    for topology in [1, 3].map(Topology::postgres) {
        let local = Some(row(topology, None));
        if topology.nodes == 1 {
            // Shows what the proxy itself costs, and counts the round trips of a near database.
            row(topology.delayed(0), local);
        }
        row(topology.delayed(4), local);
    }
    println!(
        "  × local compares the ratios to xargs, with the proxy and without.\n  \
         20 hosts: runs/s of {HOSTS} such machines, or what {SERVER_CORES} database cores can serve \
         if that is less."
    );
}

impl Throughput {
    fn ceiling(&self) -> Option<f64> {
        Some((HOSTS * self.runs_per_second).min(SERVER_CORES / self.server_seconds_per_run?))
    }
}

fn measure(topology: Topology) -> Throughput {
    let jobs = jobs_on_instances(JOBS, INSTANCES, "cooldown = '1s'");
    let deployment = topology.start(&(serial_instances(0..INSTANCES) + &jobs));
    sleep(WARM_UP);
    let (before, began) = (counters(&deployment), Instant::now());
    sleep(WINDOW);
    let (seconds, after) = (began.elapsed().as_secs_f64(), counters(&deployment));
    let [runs, round_trips, server_seconds] = [0, 1, 2].map(|at| Some(after[at]? - before[at]?));
    let runs = runs.unwrap();
    Throughput {
        runs_per_second: runs / seconds,
        round_trips_per_run: round_trips.map(|trips| trips / runs),
        server_seconds_per_run: server_seconds.map(|seconds| seconds / runs),
    }
}

/// Runs by their own stamps, round trips, and the server's seconds of CPU.
fn counters(Deployment { site, proxy, server, .. }: &Deployment) -> [Option<f64>; 3] {
    [
        u32::try_from(stamps_in(&site.path("stamps")).len()).ok().map(f64::from),
        proxy.as_ref().map(|proxy| proxy.round_trips().into()),
        server.as_ref().map(|server| cpu_seconds_with_children(&server.processes())),
    ]
}

fn xargs_rate() -> f64 {
    let site = Site::new("");
    site.write("arguments", "stamps\n".repeat(XARGS_RUNS as usize));
    let (mut xargs, began) = (site.program("xargs"), Instant::now());
    Ran::of(xargs.args(["-P2", "-n1", "-a", "arguments"]).arg(stamp_program())).succeeded();
    f64::from(XARGS_RUNS) / began.elapsed().as_secs_f64()
}
