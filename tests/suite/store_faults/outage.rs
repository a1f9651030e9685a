//! An outage that outlasts every lease is nobody's fault.

use super::*;
use crate::cluster::join;

#[test]
fn a_cluster_comes_through_an_outage_with_nothing_moved_and_no_node_blamed() {
    let server = Postgres::new();
    let names = [0, 1, 2, 3, 4, 5].map(|id| format!("tick-{id}"));
    let jobs: String = (0..).zip(&names).map(|(id, name)| ticker(name, id)).collect();
    let config = [LEASE, &instances(6), &jobs].concat();
    let site = Site::with_database(Some(server.create_database()), &config);
    let _nodes = ["a", "b", "c"].map(|node| join(&site, node));
    site.wait_for_events("daemon.ready", 3);
    wait_for_shares(&site, &[2, 2, 2]);
    ticks(&site, &names[0], 1);
    let holders = || site.sql("select id, node from lancio_instances order by id");
    let moves = || ["instance.lost", "instance.stopped"].map(|event| site.events(event).len());
    let before = (holders(), moves());

    server.stop();
    // The length of the fault.
    std::thread::sleep(std::time::Duration::from_secs(5));
    server.start();
    site.wait_for_events("database.recovered", 3);
    let runs = names.each_ref().map(|name| site.lines(name).len());
    // For a whole lease, within which any node would have been given up.
    for (name, runs) in names.iter().zip(runs) {
        site.wait_for_lines(name, runs + 4);
    }

    let (losses, recoveries) = (site.events("database.lost"), site.events("database.recovered"));
    assert_eq!(critical_events(&site), ["database.lost"; 3], "{losses:?} {recoveries:?}");
    assert_eq!((holders(), moves()), before);
}
