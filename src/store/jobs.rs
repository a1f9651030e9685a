//! Reads jobs with their state and open runs.

use std::collections::HashMap;

use super::instances::lock_company;
use super::listing::{self, JobSelection};
use super::session::Session;
use super::values::{Row, params};
use super::{RegisteredJob, Result, Store};
use crate::model::{Attempt, Deadline, JobState, OpenRun, RemoteEvidence, RunId, Successes};

#[derive(Clone, Debug)]
pub struct StoredJob {
    pub listed: RegisteredJob,
    /// None until its instance has seen it.
    pub state: Option<Box<JobState>>,
    pub open: Option<Box<StoredRun>>,
}

/// An open run.
#[derive(Clone, Debug)]
pub struct StoredRun {
    pub run: OpenRun,
    pub heard: RemoteEvidence,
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
        Ok(self.read(open_runs).await?.into_iter().map(|open| open.run.id).collect())
    }

    /// Says why each open run has not begun, or with none that it has.
    pub async fn note_waiting(&self, runs: &[(RunId, Option<String>)]) -> Result<()> {
        self.write(async |session| {
            lock_company(session).await?;
            let mut by_cause = HashMap::<_, Vec<_>>::new();
            for (run, cause) in runs {
                by_cause.entry(cause).or_default().push(*run);
            }
            for (cause, runs) in by_cause {
                let update = "update lancio_stored_runs set waiting = $2
                     where company = $1 and outcome = 'running' and id in ({list})";
                let cause = cause.as_ref().map(|cause| cause.replace('\0', "\\0"));
                let runs = runs.into_iter().map(Into::into).collect();
                session.query_each_with(update, &params![cause], runs).await?;
            }
            Ok(())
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
    which: JobSelection<'_>,
) -> Result<Vec<StoredJob>> {
    let mut open: HashMap<_, _> =
        open_runs(session).await?.into_iter().map(|open| (open.run.job, Box::new(open))).collect();
    let state = "coalesce((select state from lancio_stored_places where company = $1 and job = jobs.job), 'null')";
    let complete =
        |listed: RegisteredJob, state| StoredJob { open: open.remove(&listed.key), listed, state };
    listing::read(session, which, state, complete).await
}

async fn open_runs(session: &mut Session) -> Result<Vec<StoredRun>> {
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
        let heard = RemoteEvidence { ending: row.json("reported")?, host_is_silent, has_expired };
        Ok(StoredRun { run: read_open_run(row)?, heard, waiting: row.added("waiting")? })
    };
    session.query(&select, []).await?.iter().map(read).collect()
}

fn read_open_run(row: &Row) -> Result<OpenRun> {
    let deadline = row.maybe("timeout_uptime")?.zip(row.maybe("kill_uptime")?);
    Ok(OpenRun {
        id: row.get("id")?,
        job: row.get("job")?,
        instance: row.get("instance")?,
        attempt: Attempt {
            scheduled: row.get("scheduled")?,
            number: row.get("attempt")?,
            trigger: row.get("cause")?,
        },
        started: row.get("started")?,
        node: row.get("node")?,
        host: row.get("host")?,
        boot: row.get("boot")?,
        deadline: deadline.map(|(timeout, kill)| Deadline { timeout, kill }),
    })
}

pub(super) async fn successes(
    session: &mut Session,
    names: &[String],
) -> Result<HashMap<String, Successes>> {
    let select =
        "select name, state from lancio_stored_jobs join lancio_stored_places using (company, job)
         where company = $1 and present = 1 and name in ({list})";
    let rows =
        session.query_each(select, names.iter().map(|name| name.as_str().into()).collect()).await?;
    let read = |row: &Row| {
        Ok((row.get("name")?, row.json::<JobState>("state")?.unwrap_or_default().successes))
    };
    rows.iter().map(read).collect()
}
