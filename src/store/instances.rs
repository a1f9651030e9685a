//! Who runs each instance.

use std::collections::HashMap;

use super::jobs::{Which, read_jobs, successes};
use super::session::Session;
use super::values::{Row, params};
use super::{Error, Result, Store, StoredJob};
use crate::model::{InstanceId, JobKey, LaneState, Successes};
use crate::time::{Duration, Time};

/// A node counts as silent after missing so many.
const MISSED_HEARTBEATS: i32 = 3;
/// Another host waits at least this long before it takes a silent node's place.
const SHORTEST_SILENCE: Duration = Duration::seconds(15);

/// The node that writes.
#[derive(Clone, Debug)]
pub struct Holder {
    pub node: String,
    pub host: String,
    pub boot: String,
    pub config_digest: String,
    pub heartbeat: Duration,
}

/// The right to write an instance's decisions, until its epoch is raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tenure {
    pub instance: InstanceId,
    pub epoch: i64,
}

pub struct Taken {
    pub tenure: Tenure,
    pub lane: LaneState,
    pub switch_on: bool,
    pub stopped: bool,
    pub jobs: Vec<StoredJob>,
    pub neighbours: Neighbours,
}

/// What an instance needs to know about jobs that other instances look after.
pub struct Neighbours {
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
    pub stopped: bool,
    pub last_started: Option<(JobKey, Time)>,
    pub last_ended: Option<(JobKey, Time)>,
}

impl InstanceRow {
    pub fn has_fresh_heartbeat(&self, now: Time) -> bool {
        let beat = self.heartbeat.zip(self.heartbeat_every).filter(|_| self.is_held);
        beat.is_some_and(|(last, every)| now < last + every * MISSED_HEARTBEATS)
    }
}

impl Holder {
    fn alive_until(&self, now: Time) -> Time {
        now + (self.heartbeat * MISSED_HEARTBEATS).max(SHORTEST_SILENCE)
    }
}

impl Store {
    /// Ends every earlier tenure of the instance, and reads all that its lane starts from.
    pub async fn take(
        &self,
        id: InstanceId,
        parents: &[String],
        holder: &Holder,
        now: Time,
    ) -> Result<Taken> {
        self.write(async |session| {
            lock_company(session).await?;
            refuse_other_host(session, holder, now).await?;
            let take = "update lancio_stored_instances
                 set epoch = epoch + 1, host = $3, node = $4, pid = $5, version = $6,
                     config_digest = $7, heartbeat = $8, alive_until = $9, heartbeat_every = $10
                 where company = $1 and id = $2 returning epoch, lane, stopped";
            let Holder { host, node, config_digest, .. } = holder.clone();
            let (pid, version) = (std::process::id(), env!("CARGO_PKG_VERSION"));
            let values = params![
                id,
                host,
                node,
                pid,
                version,
                config_digest,
                now,
                holder.alive_until(now),
                holder.heartbeat
            ];
            let row = session.query_one(take, values).await?.ok_or(Error::Unregistered)?;
            Ok(Taken {
                tenure: Tenure { instance: id, epoch: row.get("epoch")? },
                lane: row.json("lane")?.unwrap_or_default(),
                switch_on: super::bulletin::switch_is_on(session).await?,
                stopped: row.get("stopped")?,
                jobs: read_jobs(session, Which::On(id)).await?,
                neighbours: read_neighbours(session, id, parents).await?,
            })
        })
        .await
    }

    pub async fn neighbours(&self, id: InstanceId, parents: &[String]) -> Result<Neighbours> {
        self.read(async |session| read_neighbours(session, id, parents).await).await
    }

    pub async fn heartbeat(
        &self,
        instances: &[InstanceId],
        holder: &Holder,
        now: Time,
        utc_offset: Duration,
    ) -> Result<()> {
        self.write(async |session| {
            let offset =
                "update lancio_stored_companies set utc_offset = $2 where company = $1 returning 1";
            session.query_one(offset, params![utc_offset]).await?.ok_or(Error::Unregistered)?;
            let beat = "update lancio_stored_instances
                 set heartbeat = $3, alive_until = $4, heartbeat_every = $5
                 where company = $1 and id = $2 and host = $6";
            for &instance in instances {
                let values = params![
                    instance,
                    now,
                    holder.alive_until(now),
                    holder.heartbeat,
                    &*holder.host
                ];
                session.query(beat, values).await?;
            }
            Ok(())
        })
        .await
    }

    /// Says that this process runs no instance any more.
    pub async fn sign_off(&self, holder: &Holder) -> Result<()> {
        let update = "update lancio_stored_instances set alive_until = null
             where company = $1 and host = $2 and pid = $3";
        let values = params![holder.host.as_str(), std::process::id()];
        self.write(async |session| session.query(update, values).await.map(drop)).await
    }

    pub async fn instances(&self) -> Result<Vec<InstanceRow>> {
        let select = "select * from lancio_stored_instances where company = $1 order by id";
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
                stopped: row.get("stopped")?,
                last_started: row.maybe("last_started_job")?.zip(row.maybe("last_started")?),
                last_ended: row.maybe("last_ended_job")?.zip(row.maybe("last_ended")?),
            })
        };
        self.read(async |session| session.query(select, []).await?.iter().map(read).collect()).await
    }
}

/// Puts the company's writers in one line, as SQLite does of itself, so that none can deadlock.
pub(super) async fn lock_company(session: &mut Session) -> Result<()> {
    super::decisions::reserve_run_ids(session, 0).await.map(drop)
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
    holder: &Holder,
    now: Time,
) -> Result<()> {
    let select = "select node, pid, alive_until from lancio_stored_instances
         where company = $1 and host <> $2 and alive_until > $3 order by alive_until";
    let Some(other) = session.query_one(select, params![holder.host.as_str(), now]).await? else {
        return Ok(());
    };
    let (node, pid): (String, u32) = (other.get("node")?, other.get("pid")?);
    let wait = crate::time::roughly(other.get::<Time>("alive_until")? - now);
    Err(Error::Refused(format!(
        "this company is already run from another state folder, by pid {pid} on {node}; \
         if that lancio is dead, try again in {wait}"
    )))
}

async fn read_neighbours(
    session: &mut Session,
    id: InstanceId,
    parents: &[String],
) -> Result<Neighbours> {
    let lent = "select 1 from lancio_stored_runs as runs join lancio_stored_jobs as jobs using (company, job)
         where company = $1 and outcome = 'running' and runs.instance = $2 and jobs.instance <> $2";
    let slots_lent = session.query(lent, params![id]).await?.len();
    Ok(Neighbours { parents: successes(session, parents).await?, slots_lent })
}
