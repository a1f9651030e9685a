//! The nodes of a cluster and their leases, which run out on the database's clock.

use std::collections::BTreeSet;

use sqlx::postgres::PgListener;

use super::connect::ConnectionRole;
use super::dialect::Dialect;
use super::session::Session;
use super::transaction::Transaction;
use super::values::{Row, params, to_json};
use super::{NodeIdentity, Result, Store, StoreError};
use crate::lease::{InstanceHolding, Lease};
use crate::model::InstanceId;
use crate::time::{Duration, Time};

const CHANNEL: &str = "lancio";
/// From the node `$2`. PostgreSQL passes it on when the transaction commits.
pub(super) const NOTIFY: &str = "pg_notify('lancio', $2 || ' ' || $1)";
pub(super) const FORGET_NODE: &str =
    "delete from lancio_stored_nodes where company = $1 and id = $2";
/// How long a node that went silent is still listed.
const REMEMBERED: Duration = Duration::days(1);

#[derive(Clone, Debug)]
pub struct NodeRow {
    pub lease: Lease,
    pub name: String,
    pub pid: u32,
    pub version: String,
    pub renewed: Time,
}

/// The cluster at one moment.
#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    pub now: Time,
    pub nodes: Vec<NodeRow>,
    /// The instances that are not stopped.
    pub holdings: Vec<InstanceHolding>,
}

/// Hints that the store is worth reading again. One can be lost at any time.
pub struct Notifications {
    listener: PgListener,
    company: String,
    ours: String,
}

impl Store {
    /// On a connection of its own, so that no other work can delay it.
    pub async fn renew(
        &self,
        identity: &NodeIdentity,
        lease: Duration,
        eligible: &BTreeSet<InstanceId>,
    ) -> Result<ClusterState> {
        let mut transaction = self.transaction();
        let upsert = format!(
            "insert into lancio_stored_nodes (company, id, name, host, pid, version, eligible, renewed, lease_until)
             values ($1, $2, $3, $4, $5, $6, $7, {now}, {now} + $8)
             on conflict (company, id) do update
             set eligible = excluded.eligible, renewed = excluded.renewed, lease_until = excluded.lease_until",
            now = transaction.dialect.clock()
        );
        let NodeIdentity { id, node, host, .. } = identity.clone();
        let (pid, version) = (std::process::id(), env!("CARGO_PKG_VERSION"));
        transaction.push(&upsert, params![id, node, host, pid, version, to_json(eligible), lease]);
        self.submit_on(&self.renewer, &transaction).await?;
        self.in_transaction(&self.renewer, ConnectionRole::Reader, cluster_state).await
    }

    pub async fn cluster_state(&self) -> Result<ClusterState> {
        self.read(cluster_state).await
    }

    /// Removes nodes that are known to be dead, which ends their leases at once.
    pub async fn forget_nodes(&self, identity: &NodeIdentity, nodes: &[&str]) -> Result<()> {
        let mut transaction = self.transaction();
        for node in nodes {
            transaction.push(FORGET_NODE, params![*node]);
        }
        notify(&mut transaction, identity);
        self.submit(&transaction).await.map(drop)
    }

    /// Has the other nodes read the store. It takes a lock of the whole server, so no commit does this.
    pub async fn notify_nodes(&self, identity: &NodeIdentity) -> Result<()> {
        let mut transaction = self.transaction();
        notify(&mut transaction, identity);
        self.submit(&transaction).await.map(drop)
    }

    pub async fn notifications(&self, identity: &NodeIdentity) -> Result<Notifications> {
        let listener = self.listen(CHANNEL).await?;
        Ok(Notifications { listener, company: self.company.clone(), ours: identity.id.clone() })
    }
}

impl ClusterState {
    pub fn leases(&self) -> Vec<Lease> {
        self.nodes.iter().map(|node| node.lease.clone()).collect()
    }

    pub fn live_leases(&self) -> impl Iterator<Item = &Lease> {
        self.nodes.iter().map(|node| &node.lease).filter(|lease| lease.until > self.now)
    }

    pub fn long_silent(&self) -> impl Iterator<Item = &NodeRow> {
        self.nodes.iter().filter(|node| node.lease.until + REMEMBERED < self.now)
    }
}

impl Notifications {
    pub async fn next(&mut self) -> Result<()> {
        while let Some(notification) = self.listener.try_recv().await? {
            let (from, company) = notification.payload().split_once(' ').unwrap_or_default();
            if company == self.company && from != self.ours {
                return Ok(());
            }
        }
        Err(StoreError::Unavailable("the connection was closed".into()))
    }
}

pub(super) fn notify(transaction: &mut Transaction, identity: &NodeIdentity) {
    if transaction.dialect == Dialect::Postgres {
        transaction.require(&format!("exists (select 1 from {NOTIFY})"), params![&*identity.id]);
    }
}

pub(super) async fn lease_of(session: &mut Session, node: &str) -> Result<Option<Lease>> {
    let select = "select * from lancio_stored_nodes where company = $1 and id = $2";
    session.query_one(select, params![node]).await?.as_ref().map(read_lease).transpose()
}

async fn cluster_state(session: &mut Session) -> Result<ClusterState> {
    let now = session.now().await?;
    let nodes = session
        .query("select * from lancio_stored_nodes where company = $1 order by name, id", [])
        .await?;
    let node = |row: &Row| {
        let (name, pid, version) = (row.get("name")?, row.get("pid")?, row.get("version")?);
        Ok(NodeRow { lease: read_lease(row)?, name, pid, version, renewed: row.get("renewed")? })
    };
    let select = "select id, holder, busy_on from lancio_stored_instances left join (
             select instance, max(host) as busy_on from lancio_stored_runs
             where company = $1 and ended is null group by instance
         ) as busy on instance = id
         where company = $1 and stopped = 0 order by id";
    let holding = |row: &Row| {
        Ok(InstanceHolding {
            id: row.get("id")?,
            holder: row.maybe("holder")?,
            busy_on: row.maybe("busy_on")?,
        })
    };
    Ok(ClusterState {
        now,
        nodes: nodes.iter().map(node).collect::<Result<_>>()?,
        holdings: session.query(select, []).await?.iter().map(holding).collect::<Result<_>>()?,
    })
}

fn read_lease(row: &Row) -> Result<Lease> {
    let eligible = row.json_or_default("eligible");
    Ok(Lease {
        node: row.get("id")?,
        host: row.get("host")?,
        until: row.get("lease_until")?,
        eligible,
    })
}
