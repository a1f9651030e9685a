//! A primary and its standby, in one URL.

use std::collections::BTreeSet;

use crate::cluster::{LEASE, join};
use crate::support::*;

#[test]
fn promoting_the_standby_loses_no_run_and_needs_no_restart() {
    let primary = Postgres::new();
    primary.administer(&["create database erp"]);
    let standby = primary.synchronous_standby();
    let url = |ports: &[u16], query: &str| {
        let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
        format!("postgres://lancio@{}/erp{query}", hosts.join(","))
    };
    let tick = job("tick", "echo $LANCIO_RUN $LANCIO_SCHEDULED >> ticks", "every = '1s'");
    let rest =
        job("long", "./hold gate", AT_ONCE) + "[[queue]]\nname = 'q'\ncommand = 'echo $1 >> items'";
    let site = Site::with_database(
        Some(url(&[standby.port, primary.port], "")),
        &[LEASE, &tick, &rest].concat(),
    );
    let mut nodes = [join(&site, "a"), join(&site, "b")];
    site.held("gate");
    site.wait_for_lines("ticks", 2);
    let alone = url(&[standby.port], "?target_session_attrs=read-write");
    assert_contains(
        &site.lancio(&format!("queue list --database {alone}")).exited(1),
        "it is a standby",
    );

    primary.crash();
    site.open("gate");
    standby.promote();
    site.wait_for_lines("ticks", site.lines("ticks").len() + 2);
    assert_eq!(site.wait_for_runs("long", 1)[0]["outcome"], "succeeded");
    site.lancio("queue add q after").succeeded();
    assert_eq!(site.wait_for_lines("items", 1), ["after"]);
    assert!(nodes.iter_mut().all(Daemon::is_running));
    nodes.into_iter().for_each(Daemon::stop);

    let ticks = site.lines("ticks");
    let (runs, times): (BTreeSet<_>, BTreeSet<_>) =
        ticks.iter().map(|line| line.split_once(' ').unwrap()).unzip();
    assert_eq!((runs.len(), times.len()), (ticks.len(), ticks.len()));
    let stored =
        site.sql("select run from lancio_runs where job = 'tick' and outcome = 'succeeded'");
    assert_eq!(runs, stored.lines().collect());
    assert_eq!((site.lines("gate.pids").len(), site.events("database.restored").len()), (1, 0));
}
