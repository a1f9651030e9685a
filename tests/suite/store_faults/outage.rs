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

#[test]
fn a_lease_that_cannot_be_renewed_is_one_outage_though_heartbeats_go_through() {
    let site = Site::on(Db::Postgres, &[LEASE, &instances(1), &ticker("tick", 0)].concat());
    let _node = join(&site, "a");
    ticks(&site, "tick", 1);
    site.refuse_updates("lancio_stored_nodes", "true");
    site.wait_for_event("database.lost");
    for _ in 0..2 {
        let beat = || site.sql("select seen from lancio_stored_daemons");
        let before = beat();
        wait_until("a heartbeat", || beat() != before);
    }
    assert_eq!(site.events("database.recovered").len(), 0);

    site.allow_updates();
    site.wait_for_event("database.recovered");
    assert_eq!(site.events("database.lost").len(), 1);
}
