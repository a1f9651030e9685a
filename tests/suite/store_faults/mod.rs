//! A database that loses answers, is locked, damaged or flooded, and nodes that freeze on it.

mod commands;
mod damaged_rows;
mod frozen_node;
mod locks;
mod lost_answers;
mod outage;
mod volume;

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::cluster::{LEASE, instances, wait_for_shares};
use crate::faults::proxy::Proxy;
use crate::support::*;

/// Commands that are inserted by SQL are found at a heartbeat.
const QUICK: &str = "heartbeat = '1s'\n";

/// Another client's, which ends when this is dropped.
pub struct OpenTransaction {
    _client: Daemon,
}

impl OpenTransaction {
    /// Returns once the statements have run.
    pub fn after(site: &Site, statements: &str) -> Self {
        let mut client = site.sql_client();
        let mut client = client.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(client.stdin.as_mut().unwrap(), "{statements};\nselect 'open';").unwrap();
        let mut lines = BufReader::new(client.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "open"), "{statements} failed");
        Self { _client: Daemon(client) }
    }
}

/// A job that is due each second, and adds a line to the file of its name.
fn ticker(name: &str, instance: u8) -> String {
    job(name, &format!("echo >> {name}"), &format!("every = '1s'; instance = {instance}"))
}

/// Waits for so many more runs of a [`ticker`].
#[track_caller]
fn ticks(site: &Site, name: &str, more: usize) {
    site.wait_for_lines(name, site.lines(name).len() + more);
}

/// The names of those logged so far.
fn critical_events(site: &Site) -> Vec<String> {
    let lines = site.lines("daemon.log");
    let events = lines.iter().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    events.filter(|it| it["critical"] == true).map(|it| text(&it["event"]).into()).collect()
}

#[track_caller]
fn number(site: &Site, select: &str) -> u64 {
    site.sql(select).parse().unwrap()
}

/// The site's URL on the shared server, through the proxy.
fn through(proxy: &Proxy, site: &Site) -> String {
    let [direct, proxied] = [Postgres::shared().port, proxy.port].map(|port| format!(":{port}/"));
    site.database.as_ref().unwrap().replace(&direct, &proxied)
}

/// A node with a state folder of its own, which reaches the database by `url`.
fn join_by(site: &Site, node: &str, url: &str) -> Daemon {
    let mut run = site.command(&format!("run --node {node}"));
    site.spawn(run.env("LANCIO_STATE_DIR", format!("state-{node}")).env("LANCIO_DATABASE", url))
}
