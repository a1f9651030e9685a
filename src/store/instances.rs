//! Who runs each instance, and its heartbeats.

use super::cluster::{FORGET_NODE, notify};
use super::session::Session;
use super::transaction::{Transaction, given};
use super::values::{Param, Row, params};
use super::{Result, Store, StoreError, daemons, schema};
use crate::model::{InstanceId, JobKey, LaneState};
use crate::time::{Duration, Time};

/// A node counts as silent after missing so many.
const MISSED_HEARTBEATS: i32 = 3;
/// Another host waits at least this long before it takes a silent node's place.
const SHORTEST_SILENCE: Duration = Duration::seconds(15);

/// The node that writes.
#[derive(Clone, Debug)]
pub struct NodeIdentity {
    /// Of the process, and the name that it goes by.
    pub id: String,
    pub node: String,
    pub host: String,
    pub boot: String,
    pub config_digest: String,
    pub heartbeat: Duration,
    pub in_cluster: bool,
}

#[derive(Clone, Debug)]
pub struct InstanceRow {
    pub id: InstanceId,
    pub lane: LaneState,
    pub host: Option<String>,
    pub node: Option<String>,
    pub pid: Option<u32>,
    pub version: Option<String>,
    pub config_digest: Option<String>,
    pub heartbeat: Option<Time>,
    pub heartbeat_every: Option<Duration>,
    /// False after a clean exit.
    pub is_held: bool,
    /// In a cluster: its holder, and whether that one's lease lasts.
    pub holder: Option<String>,
    pub is_leased: bool,
    /// In a cluster: how many heartbeats its holder has missed, on the database's clock.
    missed_beats: Option<i64>,
    pub stopped: bool,
    pub last_started: Option<(JobKey, Time)>,
    pub last_ended: Option<(JobKey, Time)>,
}

impl InstanceRow {
    /// A lease is renewed on a connection of its own, so it can outlast the heartbeats.
    pub fn is_leased_but_silent(&self) -> bool {
        self.is_leased && self.missed_beats >= Some(MISSED_HEARTBEATS.into())
    }

    pub fn has_fresh_heartbeat(&self, now: Time) -> bool {
        // Nodes' clocks may differ, so a lease counts for more than a time.
        if self.holder.is_some() {
            return self.is_leased;
        }
        let beat = self.heartbeat.zip(self.heartbeat_every).filter(|_| self.is_held);
        beat.is_some_and(|(last, every)| now < last + every * MISSED_HEARTBEATS)
    }
}

impl NodeIdentity {
    pub(super) fn alive_until(&self, now: Time) -> Time {
        now + (self.heartbeat * MISSED_HEARTBEATS).max(SHORTEST_SILENCE)
    }
}

impl Store {
    /// Each instance comes with the number of its latest commit whose events have been announced.
    pub async fn heartbeat(
        &self,
        instances: &[(InstanceId, u64)],
        identity: &NodeIdentity,
        now: Time,
        utc_offset: Duration,
    ) -> Result<()> {
        let mut transaction = self.transaction();
        transaction
            .require("exists (select 1 from lancio_stored_companies where company = $1)", []);
        let offset = "update lancio_stored_companies set utc_offset = $2 where company = $1 and utc_offset <> $2";
        transaction.push(offset, params![utc_offset]);
        daemons::beat(&mut transaction, identity);
        // Not for an instance that was let go meanwhile: it would seem to be run from outside the cluster.
        let condition = "host = $3 and pid = $4 and alive_until is not null";
        let changes = "heartbeat = $5, alive_until = $6, heartbeat_every = $7";
        let (until, pid) = (identity.alive_until(now), std::process::id());
        let values = params![&*identity.host, pid, now, until, identity.heartbeat];
        update_own(&mut transaction, instances, changes, condition, &values);
        self.submit(&transaction).await.map_err(StoreError::into_unregistered)?;
        self.require_current_schema(now).await
    }

    /// For a node that has announced the events of an instance that it does not hold.
    pub async fn forget_events(&self, instance: InstanceId, announced: u64) -> Result<()> {
        let mut transaction = self.transaction();
        let (changes, condition) = ("events = null", "id = $2 and commits = $3");
        transaction.update_instances(changes, condition, params![instance, announced]);
        self.submit(&transaction).await.map(drop)
    }

    /// Gives up this node's hold on the instances, which come as for [`Self::heartbeat`].
    pub async fn release_instances(
        &self,
        identity: &NodeIdentity,
        instances: &[(InstanceId, u64)],
    ) -> Result<()> {
        let mut transaction = self.transaction();
        transaction.exclude_first_release();
        update_own(&mut transaction, instances, LET_GO, "holder = $3", &params![&*identity.id]);
        notify(&mut transaction, identity);
        self.submit(&transaction).await.map(drop)
    }

    /// Says that this process runs no instance any more. `announced` is as for [`Self::heartbeat`].
    pub async fn sign_off(
        &self,
        identity: &NodeIdentity,
        announced: &[(InstanceId, u64)],
    ) -> Result<()> {
        let mut transaction = self.transaction();
        let ours = params![&*identity.host, std::process::id()];
        transaction.exclude_first_release();
        transaction.update_instances(LET_GO, "host = $2 and pid = $3", ours.clone());
        update_own(
            &mut transaction,
            announced,
            "alive_until = null",
            "host = $3 and pid = $4",
            &ours,
        );
        transaction.push(FORGET_NODE, params![&*identity.id]);
        let delete = "delete from lancio_stored_daemons where company = $1 and id = $2";
        transaction.push(delete, params![&*identity.id]);
        notify(&mut transaction, identity);
        self.submit(&transaction).await.map(drop)
    }

    pub async fn instances(&self) -> Result<Vec<InstanceRow>> {
        let read = |row: &Row| {
            Ok(InstanceRow {
                id: row.get("id")?,
                lane: row.json_or_default("lane"),
                host: row.maybe("host")?,
                node: row.maybe("node")?,
                pid: row.maybe("pid")?,
                version: row.maybe("version")?,
                config_digest: row.maybe("config_digest")?,
                heartbeat: row.maybe("heartbeat")?,
                heartbeat_every: row.maybe("heartbeat_every")?,
                is_held: row.maybe::<Time>("alive_until")?.is_some(),
                holder: row.maybe("holder")?,
                is_leased: row.get("is_leased")?,
                missed_beats: row.added("missed_beats")?,
                stopped: row.get("stopped")?,
                last_started: row.maybe("last_started_job")?.zip(row.maybe("last_started")?),
                last_ended: row.maybe("last_ended_job")?.zip(row.maybe("last_ended")?),
            })
        };
        self.read(async |session| {
            let now = session.clock();
            let missed_beats = format!(
                ", (select ({now} - seen) / heartbeat from lancio_stored_daemons
                    where company = $1 and id = holder) as missed_beats"
            );
            let missed_beats = if schema::is_current(session).await? { &*missed_beats } else { "" };
            let select = format!(
                "select *, case when holder in (
                     select id from lancio_stored_nodes where company = $1 and lease_until > {now}
                 ) then 1 else 0 end as is_leased {missed_beats}
                 from lancio_stored_instances where company = $1 order by id"
            );
            session.query(&select, []).await?.iter().map(read).collect()
        })
        .await
    }
}

const LET_GO: &str = "holder = null, alive_until = null, epoch = epoch + 1";

/// Also forgets the events that have been announced. A row that is locked is left for the next time.
fn update_own(
    transaction: &mut Transaction,
    announced: &[(InstanceId, u64)],
    changes: &str,
    condition: &str,
    values: &[Param],
) {
    let update = format!(
        "{} update lancio_stored_instances as stored
         set {changes}, events = case when commits = announced then null else events end
         from given where stored.company = $1 and stored.id = given.id and exists (
             select 1 from lancio_stored_instances where company = $1 and id = given.id and {condition} {})",
        given("id, announced"),
        transaction.dialect.skip_locked()
    );
    transaction.push_rows(
        &update,
        values,
        announced.iter().map(|&(id, number)| params![id, number]),
    );
}

/// The instances that another host runs, unless both are in the cluster.
const OF_OTHER_HOSTS: &str = "select node, pid, alive_until from lancio_stored_instances
     where company = $1 and host <> $2 and alive_until > $3 and (holder is null or $4 = 0)";

pub(super) fn require_no_other_host(
    transaction: &mut Transaction,
    identity: &NodeIdentity,
    now: Time,
) {
    let values = params![&*identity.host, now, identity.in_cluster];
    transaction.require(&format!("not exists ({OF_OTHER_HOSTS})"), values);
}

pub(super) async fn refuse_other_host(
    session: &mut Session,
    identity: &NodeIdentity,
    now: Time,
) -> Result<()> {
    let select = format!("{OF_OTHER_HOSTS} order by alive_until");
    let values = params![&*identity.host, now, identity.in_cluster];
    let Some(other) = session.query_one(&select, values).await? else { return Ok(()) };
    let (node, pid): (String, u32) = (other.get("node")?, other.get("pid")?);
    let wait = crate::time::rounded_duration(other.get::<Time>("alive_until")? - now);
    Err(StoreError::Refused(format!(
        "this company is already run from another state folder, by pid {pid} on {node}; \
         to share the work, give both `cluster = true`; if that lancio is dead, try again in {wait}"
    )))
}

#[cfg(test)]
mod tests;
