//! Twenty nodes with a hundred instances, and the load that they put on their database.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::proxy::{Link, Proxy};
use super::{load_average, process};
use crate::cluster::{instances, join, wait_for_shares};
use crate::support::*;

const NODES: usize = 20;
const INSTANCES: u8 = 100;
/// Long enough for the statistics, which a backend may keep to itself for 10 seconds.
const WARM_UP: Duration = Duration::from_secs(11);
const WINDOW: Duration = Duration::from_secs(20);

/// One job on each instance, with the default lease and heartbeat.
fn config(every: &str) -> String {
    let keys = |id| format!("instance = {id}; every = '{every}'");
    let jobs: String =
        (0..INSTANCES).map(|id| job(&format!("job-{id}"), "true", &keys(id))).collect();
    format!("cluster = true\n{}{jobs}", instances(INSTANCES))
}

fn number(site: &Site, select: &str) -> f64 {
    site.sql(select).parse().unwrap()
}

/// Runs, transactions, and the seconds of CPU that the server has used.
fn counters(site: &Site, server: &Postgres) -> [f64; 3] {
    // User and system time in hundredths, of each process and of the children that it has reaped.
    let times = |pid| process::stat(pid).into_iter().skip(11).take(4);
    let ticks =
        server.processes().into_iter().flat_map(times).map(|ticks| ticks.parse::<f64>().unwrap());
    [
        number(site, "select count(*) from lancio_runs where outcome = 'succeeded'"),
        number(site, "select sum(xact_commit + xact_rollback) from pg_stat_database"),
        ticks.sum::<f64>() / 100.0,
    ]
}

#[test]
#[ignore = "takes minutes: run it with `make faults`"]
fn twenty_nodes_with_a_hundred_instances_keep_their_leases() {
    let server = Postgres::new();
    let proxy = Proxy::to(server.port);
    let mut site = Site::with_database(Some(server.create_database()), &config("1h"));
    let direct = site.database.clone().unwrap();
    let proxied = direct.replace(&server.port.to_string(), &proxy.port.to_string());
    site.env.push(("LANCIO_DATABASE", proxied));
    let _nodes: Vec<_> = (0..NODES).map(|node| join(&site, &format!("node-{node}"))).collect();
    wait_for_shares(&site, &[usize::from(INSTANCES) / NODES; NODES]);
    let mut settled = None;

    for (every, delay) in [("1h", 0), ("5s", 0), ("1s", 0), ("1s", 2)] {
        site.configure(&config(every));
        site.lancio("reload").succeeded();
        proxy.set(Link::Delayed(Duration::from_millis(delay)));
        sleep(WARM_UP);
        // Only now, since the log tells of an instance later than `status` does.
        settled.get_or_insert_with(|| site.events("instance.started").len());
        let (before, began) = (counters(&site, &server), Instant::now());
        sleep(WINDOW);
        let (seconds, after) = (began.elapsed().as_secs_f64(), counters(&site, &server));
        let [runs, transactions, cores] = [0, 1, 2].map(|at| (after[at] - before[at]) / seconds);
        let others = "backend_type = 'client backend' and pid <> pg_backend_pid()";
        let connections =
            number(&site, &format!("select count(*) from pg_stat_activity where {others}"));
        println!(
            "each job every {every}, {} ms added to a round trip: {runs:.1} runs/s, \
             {transactions:.0} transactions/s, {connections} connections, {:.1}% of a core ({})",
            2 * delay,
            100.0 * cores,
            load_average()
        );
    }
    assert_eq!(site.events("node.lost"), [] as [Value; 0]);
    assert_eq!(site.events("instance.lost"), [] as [Value; 0]);
    assert_eq!(Some(site.events("instance.started").len()), settled, "an instance moved");
}
