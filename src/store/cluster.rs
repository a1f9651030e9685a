//! The nodes of a cluster and their leases, which run out on the database's clock.

use std::collections::BTreeSet;

use sqlx::postgres::PgListener;

use super::connect::ConnectionRole;
use super::instances::lock_company;
use super::session::{Dialect, Session};
use super::values::{Row, params, to_json};
use super::{Error, NodeIdentity, Result, Store, in_time};
use crate::lease::{InstanceHolding, Lease};
use crate::model::{Database, InstanceId};
use crate::time::{Duration, Time};

const CHANNEL: &str = "lancio";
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
    /// On a connection of its own and without the company's lock, so that no other work, nor a
    /// frozen node, can delay it.
    pub async fn renew(
        &self,
        identity: &NodeIdentity,
        lease: Duration,
        eligible: &BTreeSet<InstanceId>,
    ) -> Result<ClusterState> {
        self.transaction(&self.renewer, ConnectionRole::Writer, async |session| {
            let upsert = format!(
                "insert into lancio_stored_nodes (company, id, name, host, pid, version, eligible, renewed, lease_until)
                 values ($1, $2, $3, $4, $5, $6, $7, {now}, {now} + $8)
                 on conflict (company, id) do update
                 set eligible = excluded.eligible, renewed = excluded.renewed, lease_until = excluded.lease_until",
                now = session.clock()
            );
            let (pid, version) = (std::process::id(), env!("CARGO_PKG_VERSION"));
            let values = params![&*identity.id, &*identity.node, &*identity.host, pid, version, to_json(eligible), lease];
            session.query(&upsert, values).await?;
            survey(session).await
        })
        .await
    }

    pub async fn survey(&self) -> Result<ClusterState> {
        self.read(survey).await
    }

    /// Gives up the holder's hold on those instances.
    pub async fn let_go(&self, identity: &NodeIdentity, instances: &[InstanceId]) -> Result<()> {
        self.write(async |session| {
            lock_company(session).await?;
            let update = "update lancio_stored_instances set holder = null, alive_until = null, epoch = epoch + 1
                 where company = $1 and id = $2 and holder = $3";
            for &id in instances {
                session.query(update, params![id, &*identity.id]).await?;
            }
            hint(session, &identity.id).await
        })
        .await
    }

    /// Removes nodes that are known to be dead, which ends their leases at once.
    pub async fn forget_nodes(&self, identity: &NodeIdentity, nodes: &[&str]) -> Result<()> {
        self.write(async |session| {
            let delete = "delete from lancio_stored_nodes where company = $1 and id in ({list})";
            session.query_each(delete, nodes.iter().map(|id| (*id).into()).collect()).await?;
            hint(session, &identity.id).await
        })
        .await
    }

    pub async fn hint(&self, identity: &NodeIdentity) -> Result<()> {
        self.write(async |session| hint(session, &identity.id).await).await
    }

    pub async fn hints(&self, identity: &NodeIdentity) -> Result<Notifications> {
        let Database::Postgres(url, variables) = &self.database else {
            return Err(Error::Refused("only PostgreSQL can serve several hosts".into()));
        };
        let mut listener = in_time(PgListener::connect(variables.complete(url).as_str())).await?;
        in_time(listener.listen(CHANNEL)).await?;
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
    /// Also returns after a gap in the connection, in which one may have been missed.
    pub async fn next(&mut self) -> Result<()> {
        while let Some(notification) = self.listener.try_recv().await? {
            let (from, company) = notification.payload().split_once(' ').unwrap_or_default();
            if company == self.company && from != self.ours {
                break;
            }
        }
        Ok(())
    }
}

/// Reaches the other nodes when the transaction commits.
pub(super) async fn hint(session: &mut Session, from: &str) -> Result<()> {
    if session.dialect == Dialect::Postgres {
        session.query("select pg_notify($2, $3 || ' ' || $1)", params![CHANNEL, from]).await?;
    }
    Ok(())
}

pub(super) async fn lease_of(session: &mut Session, node: Option<&str>) -> Result<Option<Lease>> {
    let select = "select * from lancio_stored_nodes where company = $1 and id = $2";
    session
        .query_one(select, params![node.map(str::to_owned)])
        .await?
        .as_ref()
        .map(read_lease)
        .transpose()
}

async fn survey(session: &mut Session) -> Result<ClusterState> {
    let clock = session.query_one(&format!("select {} as now", session.clock()), []).await?;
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
        now: clock.ok_or(Error::Unregistered)?.get("now")?,
        nodes: nodes.iter().map(node).collect::<Result<_>>()?,
        holdings: session.query(select, []).await?.iter().map(holding).collect::<Result<_>>()?,
    })
}

fn read_lease(row: &Row) -> Result<Lease> {
    let eligible = row.json("eligible")?.unwrap_or_default();
    Ok(Lease {
        node: row.get("id")?,
        host: row.get("host")?,
        until: row.get("lease_until")?,
        eligible,
    })
}
