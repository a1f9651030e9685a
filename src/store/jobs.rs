//! Reads jobs with their state and open runs.

use std::collections::HashMap;

use super::listing::{self, JobSelection};
use super::requests::read_requests;
use super::session::Session;
use super::tasks::read_attempt;
use super::values::{Row, escape_nul, params};
use super::{RegisteredJob, Result, Store, StoreError, schema};
use crate::model::{
    CopyOnWrite, Deadline, InstanceId, JobKey, JobState, OpenRun, RemoteEvidence, Request,
    RequestId, RunId,
};

#[derive(Clone, Debug)]
pub struct StoredJob {
    pub listed: RegisteredJob,
    /// None until its instance has seen it, and if it cannot be read.
    pub state: Option<CopyOnWrite<JobState>>,
    pub is_unreadable: bool,
    pub open: Option<Box<StoredRun>>,
    pub requests: Vec<(RequestId, Request)>,
}

/// An open run.
#[derive(Clone, Debug)]
pub struct StoredRun {
    pub run: OpenRun,
    pub evidence: RemoteEvidence,
    /// Why it has not begun, if its node has said.
    pub waiting: Option<String>,
}

impl StoredJob {
    pub fn open_run(&self) -> Option<&OpenRun> {
        self.open.as_ref().map(|open| &open.run)
    }
}

impl Store {
    pub async fn open_runs(&self) -> Result<Vec<RunId>> {
        let select = "select id from lancio_stored_runs where company = $1 and ended is null";
        let rows = self.read(async |session| session.query(select, []).await).await?;
        rows.iter().map(|row| row.get("id")).collect()
    }

    /// False too after a restore that took it out, even if another node has given out its id again.
    pub async fn is_open(&self, run: &OpenRun) -> Result<bool> {
        let select = "select id from lancio_stored_runs
                      where company = $1 and id = $2 and job = $3 and host = $4 and ended is null";
        let values = params![run.id, run.job, &*run.host];
        Ok(self.read(async |session| session.query_one(select, values).await).await?.is_some())
    }

    /// Stores why each open run has not begun. `None` means that it has begun now.
    pub async fn note_waiting(&self, runs: &[(RunId, Option<String>)]) -> Result<()> {
        let mut transaction = self.transaction();
        // A run that is locked is being closed.
        let is_open = format!(
            "exists (select 1 from lancio_stored_runs
                 where company = $1 and id = found.run and ended is null {})",
            transaction.dialect.skip_locked()
        );
        let row = |(run, cause): &(RunId, Option<String>)| {
            params![*run, cause.as_deref().map(escape_nul)]
        };
        transaction.update_runs(
            ("given_id, why", "given_id"),
            ("waiting = why", &is_open),
            runs.iter().map(row),
        );
        self.submit(&transaction).await.map(drop)
    }

    /// By name, the instance that sees to each job that has an open run.
    pub async fn instances_of_running_jobs(&self) -> Result<HashMap<String, InstanceId>> {
        let select = "select name, instance from lancio_stored_jobs where company = $1
             and job in (select job from lancio_stored_runs where company = $1 and ended is null)";
        let rows = self.read(async |session| session.query(select, []).await).await?;
        rows.iter().map(|row| Ok((row.get("name")?, row.get("instance")?))).collect()
    }

    /// Whether the job has an open run, a request or a retry.
    pub async fn has_runs_to_come(&self, job: JobKey) -> Result<bool> {
        let busy = "select 1 from lancio_stored_runs where company = $1 and job = $2 and ended is null
             union all select 1 from lancio_stored_requests where company = $1 and job = $2 limit 1";
        let state = "select state from lancio_stored_places where company = $1 and job = $2";
        self.read(async |session| {
            let state = session.query_one(state, params![job]).await?;
            let state: Option<JobState> = state.and_then(|row| row.json_or_default("state"));
            Ok(state.is_some_and(|it| it.retry.is_some())
                || !schema::is_current(session).await?
                || session.query_one(busy, params![job]).await?.is_some())
        })
        .await
    }

    /// Every job that was ever registered, oldest first.
    pub async fn jobs(&self) -> Result<Vec<StoredJob>> {
        self.read(async |session| read_jobs(session, JobSelection::All).await).await
    }
}

pub(super) async fn read_jobs(
    session: &mut Session,
    which: JobSelection,
) -> Result<Vec<StoredJob>> {
    let mut open = open_runs(session).await?;
    let mut requests = read_requests(session, which).await?;
    let state = "(select state from lancio_stored_places where company = $1 and job = jobs.job)";
    let complete = |listed: RegisteredJob, state: Option<String>| {
        let state = state.map(|json| serde_json::from_str(&json)).transpose();
        let requests =
            requests.remove(&listed.key).unwrap_or_default().into_iter().collect::<Option<_>>();
        let (stored, open) = (state.ok().zip(requests), open.remove(&listed.key).transpose()?);
        let (is_unreadable, (state, requests)) = (stored.is_none(), stored.unwrap_or_default());
        Ok(StoredJob { listed, state, is_unreadable, open, requests })
    };
    listing::read(session, which, state, complete).await?.into_iter().collect()
}

/// A row that cannot be read is an error only for its own job's instance.
async fn open_runs(session: &mut Session) -> Result<HashMap<JobKey, Result<Box<StoredRun>>>> {
    let select = format!(
        "select *, case when expires <= {now} then 1 else 0 end as has_expired,
             case when host in (select host from lancio_stored_nodes where company = $1 and lease_until > {now})
             then 0 else 1 end as host_is_silent
         from lancio_stored_runs where company = $1 and ended is null",
        now = session.clock()
    );
    let read = |row: &Row| {
        let host_is_silent = row.get("host_is_silent")?;
        let has_expired = row.get("has_expired")? && row.added("may_expire")? == Some(true);
        let evidence =
            RemoteEvidence { ending: row.json_or_default("reported"), host_is_silent, has_expired };
        Ok(StoredRun { run: read_open_run(row)?, evidence, waiting: row.added("waiting")? })
    };
    let of_job = |row: &Row| {
        let (job, id): (_, RunId) = (row.get("job")?, row.get("id")?);
        let unreadable = |cause: StoreError| {
            StoreError::Conflict(format!(
                "the row of run {id} in lancio_stored_runs must be repaired: {cause}"
            ))
        };
        Ok((job, read(row).map(Box::new).map_err(unreadable)))
    };
    session.query(&select, []).await?.iter().map(of_job).collect()
}

fn read_open_run(row: &Row) -> Result<OpenRun> {
    let deadline = row.maybe("timeout_uptime")?.zip(row.maybe("kill_uptime")?);
    Ok(OpenRun {
        id: row.get("id")?,
        job: row.get("job")?,
        instance: row.get("instance")?,
        attempt: read_attempt(row)?,
        started: row.get("started")?,
        node: row.get("node")?,
        host: row.get("host")?,
        boot: row.get("boot")?,
        deadline: deadline.map(|(timeout, kill)| Deadline { timeout, kill }),
    })
}
