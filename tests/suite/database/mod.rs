//! PostgreSQL as sites have it: behind TLS, behind a pooler, and with roles that may do little.

mod failover;
mod grants;
mod libpq;
mod pooler;
mod tls;

use crate::cluster::{LEASE, join, wait_for_shares};
use crate::support::*;

/// Asserts that two nodes share the database, and obey a command from a third folder.
/// `meanwhile` is called while they are connected.
fn assert_serves_a_cluster(url: String, meanwhile: impl FnOnce()) {
    // With this heartbeat, only a notification can bring them the command.
    let site = Site::with_database(
        Some(url),
        &format!("heartbeat = '1h'\n{LEASE}{}", job("sync", "true", "")),
    );
    let nodes = [join(&site, "a"), join(&site, "b")];
    site.wait_for_events("daemon.ready", 2);
    wait_for_shares(&site, &[0, 1]);
    site.lancio("trigger sync").succeeded();
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "succeeded");
    meanwhile();
    for node in nodes {
        node.stop();
    }
}

#[track_caller]
fn assert_refused_at_start(url: String, reason: &str) {
    let site = Site::with_database(Some(url), "");
    assert_eq!(site.spawn(&mut site.command("run")).wait().code(), Some(2));
    assert_contains(text(&site.wait_for_event("daemon.failed")["message"]), reason);
    assert!(!site.read("daemon.log").contains("hunter2"));
}

#[test]
fn a_database_that_cannot_hold_every_character_is_refused_at_start() {
    let server = Postgres::shared();
    server.administer(&["create database western encoding 'LATIN1' template template0"]);
    assert_refused_at_start(server.url("western"), "its encoding is LATIN1, and lancio needs UTF8");
}
