//! Who runs each instance.

use std::collections::HashMap;

use super::jobs::{read_jobs, successes};
use super::session::Session;
use super::values::{Row, params};
use super::{Error, Result, Store, StoredJob};
use crate::model::{InstanceId, LaneState, Successes};
use crate::time::{Duration, Time};

/// A node counts as silent after three heartbeats, and never sooner than this.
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
    pub alive_until: Option<Time>,
}

impl Holder {
    fn alive_until(&self, now: Time) -> Time {
        now + (self.heartbeat * 3).max(SHORTEST_SILENCE)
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
                     config_digest = $7, heartbeat = $8, alive_until = $9
                 where company = $1 and id = $2 returning epoch, lane";
            let Holder { host, node, config_digest, .. } = holder.clone();
            let (pid, version) = (std::process::id(), env!("CARGO_PKG_VERSION"));
            let values =
                params![id, host, node, pid, version, config_digest, now, holder.alive_until(now)];
            let row = session.query_one(take, values).await?.ok_or(Error::Unregistered)?;
            Ok(Taken {
                tenure: Tenure { instance: id, epoch: row.get("epoch")? },
                lane: row.json("lane")?.unwrap_or_default(),
                jobs: read_jobs(session, Some(id)).await?,
                neighbours: read_neighbours(session, id, parents).await?,
            })
        })
        .await
    }

    pub async fn neighbours(&self, id: InstanceId, parents: &[String]) -> Result<Neighbours> {
        self.read(async |session| read_neighbours(session, id, parents).await).await
    }

    /// Returns the current tenure of each, so that a node can notice that its own has ended.
    pub async fn heartbeat(
        &self,
        instances: &[InstanceId],
        holder: &Holder,
        now: Time,
    ) -> Result<Vec<Tenure>> {
        self.write(async |session| {
            lock_company(session).await?;
            let beat = "update lancio_stored_instances set heartbeat = $3, alive_until = $4
                 where company = $1 and id = $2 and host = $5 returning epoch";
            let mut tenures = Vec::new();
            for &instance in instances {
                let values = params![instance, now, holder.alive_until(now), holder.host.as_str()];
                let row = session.query_one(beat, values).await?;
                tenures.push(Tenure {
                    instance,
                    epoch: row.map_or(Ok(i64::MAX), |row| row.get("epoch"))?,
                });
            }
            Ok(tenures)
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
                alive_until: row.maybe("alive_until")?,
            })
        };
        self.read(async |session| session.query(select, []).await?.iter().map(read).collect()).await
    }
}

/// Puts the company's writers in one line, as SQLite does of itself, so that none can deadlock.
async fn lock_company(session: &mut Session) -> Result<()> {
    super::decisions::reserve_run_ids(session, 0).await.map(drop)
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
