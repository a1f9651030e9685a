//! Daemons on a database of their own that syncs its commits, as the throughput parts need them.

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

use crate::delay::DelayProxy;
use crate::stamp_program;
use crate::support::{Daemon, Db, Postgres, Site, wait_until};

#[derive(Clone, Copy)]
pub struct Topology {
    pub db: Db,
    /// More than one make a cluster.
    pub nodes: usize,
    /// Added to each round trip by a proxy.
    pub delay: Option<Duration>,
}

pub struct Deployment {
    _daemons: Vec<Daemon>,
    pub site: Site,
    pub proxy: Option<DelayProxy>,
    pub server: Option<Postgres>,
}

impl Topology {
    pub const SQLITE: Self = Self { db: Db::Sqlite, nodes: 1, delay: None };

    pub const fn postgres(nodes: usize) -> Self {
        Self { db: Db::Postgres, nodes, delay: None }
    }

    pub const fn delayed(self, millis: u64) -> Self {
        Self { delay: Some(Duration::from_millis(millis)), ..self }
    }

    pub fn name(self) -> String {
        let database = if self.db == Db::Sqlite { "SQLite" } else { "PostgreSQL" };
        let nodes = (self.nodes > 1).then(|| format!(", {} nodes", self.nodes));
        let delay = self.delay.map(|delay| format!(", +{} ms", delay.as_millis()));
        format!("{database}{}{}", nodes.unwrap_or_default(), delay.unwrap_or_default())
    }

    /// Returns once every node has its share of the instances.
    pub fn start(self, config: &str) -> Deployment {
        let server = (self.db == Db::Postgres).then(|| Postgres::with_fsync(true));
        let cluster = if self.nodes > 1 { "cluster = true\n" } else { "" };
        let url = server.as_ref().map(Postgres::create_database);
        let site = Site::with_database(url, &format!("{cluster}{config}"));
        let proxy = server.as_ref().zip(self.delay).map(|(it, by)| DelayProxy::to(it.port, by));
        let start = |node| {
            let mut run = site.command(&format!("run --node node-{node}"));
            if self.nodes > 1 {
                run.env("LANCIO_STATE_DIR", format!("state-{node}"));
            }
            if let (Some(url), Some(server), Some(proxy)) = (&site.database, &server, &proxy) {
                let [direct, proxied] = [server.port, proxy.port].map(|port| format!(":{port}/"));
                run.env("LANCIO_DATABASE", url.replace(&direct, &proxied));
            }
            site.spawn(&mut run)
        };
        let daemons = (0..self.nodes).map(start).collect();
        site.wait_for_events("daemon.ready", self.nodes);
        let shares = "select count(*) from lancio_instances where node is not null group by node";
        wait_until("even shares", || {
            let shares: Vec<u32> = site.sql(shares).lines().map(|n| n.parse().unwrap()).collect();
            let is_even = shares.iter().all(|one| shares.iter().all(|other| *one <= other + 1));
            shares.len() == self.nodes && is_even
        });
        Deployment { _daemons: daemons, site, proxy, server }
    }
}

pub fn serial_instances(ids: Range<usize>) -> String {
    ids.map(|id| format!("[[instance]]\nid = {id}")).collect::<Vec<_>>().join("\n") + "\n"
}

/// Jobs that stamp `stamps`, dealt out to so many instances from 0.
pub fn jobs_on_instances(jobs: usize, instances: usize, keys: &str) -> String {
    let program = stamp_program();
    (0..jobs).fold(String::new(), |mut config, number| {
        let (program, instance) = (program.display(), number % instances);
        let _ = writeln!(
            config,
            "[[job]]\nname = 'job-{number}'\ncommand = ['{program}', 'stamps']\n\
             instance = {instance}\n{keys}"
        );
        config
    })
}
