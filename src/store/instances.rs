//! Who runs each instance.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use super::cluster::{hint, lease_of};
use super::jobs::{read_jobs, successes};
use super::listing::JobSelection;
use super::session::Session;
use super::values::{Row, params};
use super::{Error, Result, Store, StoredJob, controls, daemons, schema};
use crate::lease;
use crate::model::{InstanceId, JobKey, LaneState, RunId, Successes};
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
    /// As read before the transaction.
    pub uptime: Duration,
    /// The highest run id that its host knew of before the transaction.
    pub highest_run: RunId,
}

/// The right to write an instance's decisions, until its epoch is raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fence {
    pub instance: InstanceId,
    pub epoch: i64,
}

pub struct StoredInstance {
    pub fence: Fence,
    /// False if another node keeps the instance: then this is only a reading of it.
    pub is_held: bool,
    pub lane: LaneState,
    pub switch_on: bool,
    pub stopped: bool,
    pub jobs: Vec<StoredJob>,
    pub neighbours: Dependencies,
}

/// What an instance needs to know about jobs that other instances look after.
pub struct Dependencies {
    pub parents: HashMap<String, Successes>,
    /// Runs that it started, and whose jobs have moved away since.
    pub slots_lent: usize,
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
    /// A lease is renewed without the company's lock, so it can outlast the heartbeats.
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
    fn alive_until(&self, now: Time) -> Time {
        now + (self.heartbeat * MISSED_HEARTBEATS).max(SHORTEST_SILENCE)
    }
}

impl Store {
    /// Reads all that the instance's lane starts from. Unless another node has it on lease,
    /// this first ends every earlier tenure.
    pub async fn take(
        &self,
        id: InstanceId,
        parents: &[String],
        identity: &NodeIdentity,
        now: Time,
    ) -> Result<StoredInstance> {
        let seen = self.seen_revision();
        self.write(async |session| {
            let database_now = lock_company(session).await?.has_known(identity)?.now;
            controls::revision_since(session, seen).await?;
            if !daemons::is_enrolled(session, identity).await? {
                return Err(Error::Unregistered);
            }
            refuse_other_host(session, identity, now).await?;
            let select = "select * from lancio_stored_instances where company = $1 and id = $2";
            let row = session.query_one(select, params![id]).await?.ok_or(Error::Unregistered)?;
            let is_held = !identity.in_cluster || {
                let present: Option<String> = row.maybe("holder")?;
                let (ours, theirs) = (
                    lease_of(session, Some(&identity.id)).await?,
                    lease_of(session, present.as_deref()).await?,
                );
                ours.is_some_and(|ours| lease::may_take(&ours, theirs.as_ref(), database_now))
            };
            if is_held {
                hold(session, id, identity, now).await?;
            }
            Ok(StoredInstance {
                fence: Fence { instance: id, epoch: row.get::<i64>("epoch")? + i64::from(is_held) },
                is_held,
                lane: row.json("lane")?.unwrap_or_default(),
                switch_on: super::control_state::switch_is_on(session).await?,
                stopped: row.get("stopped")?,
                jobs: read_jobs(session, JobSelection::On(id)).await?,
                neighbours: read_neighbours(session, id, parents).await?,
            })
        })
        .await
    }

    pub async fn neighbours(&self, id: InstanceId, parents: &[String]) -> Result<Dependencies> {
        self.read(async |session| read_neighbours(session, id, parents).await).await
    }

    pub async fn heartbeat(
        &self,
        instances: &[InstanceId],
        identity: &NodeIdentity,
        now: Time,
        utc_offset: Duration,
    ) -> Result<()> {
        self.write(async |session| {
            let offset =
                "update lancio_stored_companies set utc_offset = $2 where company = $1 returning 1";
            session.query_one(offset, params![utc_offset]).await?.ok_or(Error::Unregistered)?;
            daemons::beat(session, identity).await?;
            // An instance that was let go meanwhile would look run from outside the cluster.
            let beat = "update lancio_stored_instances
                 set heartbeat = $2, alive_until = $3, heartbeat_every = $4
                 where company = $1 and id in ({list}) and host = $5 and pid = $6 and alive_until is not null";
            let ids: Vec<_> = instances.iter().map(|id| id.number().to_string()).collect();
            let (until, pid) = (identity.alive_until(now), std::process::id());
            let values = params![now, until, identity.heartbeat, &*identity.host, pid];
            // In one statement, since the company's lock is held meanwhile.
            if !ids.is_empty() {
                session.query(&beat.replace("{list}", &ids.join(", ")), values).await?;
            }
            let is_known = self.requires_current_schema.load(Ordering::Relaxed);
            Ok(is_known || schema::require_current(session, now).await?)
        })
        .await
        .map(|is_required| self.requires_current_schema.store(is_required, Ordering::Relaxed))
    }

    /// Says that this process runs no instance any more.
    pub async fn sign_off(&self, identity: &NodeIdentity) -> Result<()> {
        let update = "update lancio_stored_instances set alive_until = null, holder = null, epoch = epoch + 1
             where company = $1 and host = $2 and pid = $3";
        self.write(async |session| {
            lock_company(session).await?;
            session.query(update, params![&*identity.host, std::process::id()]).await?;
            session
                .query(
                    "delete from lancio_stored_nodes where company = $1 and id = $2",
                    params![&*identity.id],
                )
                .await?;
            daemons::remove(session, identity).await?;
            hint(session, &identity.id).await
        })
        .await
    }

    pub async fn instances(&self) -> Result<Vec<InstanceRow>> {
        let read = |row: &Row| {
            Ok(InstanceRow {
                id: row.get("id")?,
                lane: row.json("lane")?.unwrap_or_default(),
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

/// Puts the company's writers in one line, as SQLite does of itself, so that none can deadlock.
pub(super) async fn lock_company(session: &mut Session) -> Result<Locked> {
    reserve_run_ids(session, 0).await
}

/// The company's row, as it was when it was locked.
#[derive(Clone, Copy)]
pub(super) struct Locked {
    pub last_run: RunId,
    /// On the database's clock.
    pub now: Time,
}

impl Locked {
    pub fn read(row: &Row) -> Result<Self> {
        Ok(Self { last_run: row.get("last_run")?, now: row.get("now")? })
    }

    /// Fails if the database is older than what the holder's host has seen of it.
    pub fn has_known(self, identity: &NodeIdentity) -> Result<Self> {
        if self.last_run >= identity.highest_run { Ok(self) } else { Err(Error::Unregistered) }
    }
}

pub(super) const RESERVE_RUN_IDS: &str =
    "update lancio_stored_companies set last_run = last_run + $2 where company = $1";

/// The ids follow `last_run`.
pub(super) async fn reserve_run_ids(session: &mut Session, count: usize) -> Result<Locked> {
    let reserve = format!(
        "{RESERVE_RUN_IDS} returning last_run - $2 as last_run, {} as now",
        session.clock()
    );
    let row =
        session.query_one(&reserve, params![count as u64]).await?.ok_or(Error::Unregistered)?;
    Locked::read(&row)
}

async fn hold(
    session: &mut Session,
    id: InstanceId,
    identity: &NodeIdentity,
    now: Time,
) -> Result<()> {
    let update = "update lancio_stored_instances
         set epoch = epoch + 1, holder = $3, host = $4, node = $5, pid = $6, version = $7,
             config_digest = $8, heartbeat = $9, alive_until = $10, heartbeat_every = $11
         where company = $1 and id = $2";
    let NodeIdentity { host, node, config_digest, heartbeat, .. } = identity.clone();
    let (lessee, until) =
        (identity.in_cluster.then(|| identity.id.clone()), identity.alive_until(now));
    let (pid, version) = (std::process::id(), env!("CARGO_PKG_VERSION"));
    let values =
        params![id, lessee, host, node, pid, version, config_digest, now, until, heartbeat];
    session.query(update, values).await.map(drop)
}

/// Has the instances read their state again before they decide anything more.
pub(super) async fn raise_epochs(
    session: &mut Session,
    instances: impl IntoIterator<Item = InstanceId>,
) -> Result<()> {
    let raise = "update lancio_stored_instances set epoch = epoch + 1 where company = $1 and id in ({list})";
    session.query_each(raise, instances.into_iter().map(Into::into).collect()).await.map(drop)
}

pub(super) async fn refuse_other_host(
    session: &mut Session,
    identity: &NodeIdentity,
    now: Time,
) -> Result<()> {
    let select = "select node, pid, alive_until from lancio_stored_instances
         where company = $1 and host <> $2 and alive_until > $3 and (holder is null or $4 = 0)
         order by alive_until";
    let Some(other) =
        session.query_one(select, params![&*identity.host, now, identity.in_cluster]).await?
    else {
        return Ok(());
    };
    let (node, pid): (String, u32) = (other.get("node")?, other.get("pid")?);
    let wait = crate::time::roughly(other.get::<Time>("alive_until")? - now);
    Err(Error::Refused(format!(
        "this company is already run from another state folder, by pid {pid} on {node}; \
         to share the work, give both `cluster = true`; if that lancio is dead, try again in {wait}"
    )))
}

async fn read_neighbours(
    session: &mut Session,
    id: InstanceId,
    parents: &[String],
) -> Result<Dependencies> {
    let lent = "select 1 from lancio_stored_runs as runs join lancio_stored_jobs as jobs using (company, job)
         where company = $1 and outcome = 'running' and runs.instance = $2 and jobs.instance <> $2";
    let slots_lent = session.query(lent, params![id]).await?.len();
    Ok(Dependencies { parents: successes(session, parents).await?, slots_lent })
}

#[cfg(test)]
mod tests;
