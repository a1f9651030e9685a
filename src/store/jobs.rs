//! Reads jobs with their state and open runs.

use std::collections::HashMap;

use super::session::Session;
use super::values::Row;
use super::{Listed, Result, Store};
use crate::model::{Attempt, Deadline, Heard, InstanceId, JobState, OpenRun, RunId, Successes};

#[derive(Clone, Debug)]
pub struct StoredJob {
    pub listed: Listed,
    /// None until its instance has seen it.
    pub state: Option<JobState>,
    pub open_run: Option<OpenRun>,
    pub heard: Heard,
}

impl Store {
    pub async fn open_runs(&self) -> Result<Vec<RunId>> {
        Ok(self.read(open_runs).await?.into_iter().map(|(run, _)| run.id).collect())
    }

    /// Every job that was ever registered, oldest first.
    pub async fn jobs(&self) -> Result<Vec<StoredJob>> {
        self.read(async |session| read_jobs(session, Which::All).await).await
    }
}

pub(super) enum Which<'a> {
    All,
    On(InstanceId),
    Named(&'a str),
}

pub(super) async fn read_jobs(session: &mut Session, which: Which<'_>) -> Result<Vec<StoredJob>> {
    let mut open: HashMap<_, _> =
        open_runs(session).await?.into_iter().map(|open| (open.0.job, open)).collect();
    let (condition, value) = match which {
        Which::All => ("", None),
        Which::On(instance) => ("and instance = $2", Some(instance.into())),
        Which::Named(name) => ("and name = $2", Some(name.into())),
    };
    let select = format!(
        "select jobs.*, places.state from lancio_stored_jobs as jobs
         left join lancio_stored_places as places using (company, job)
         where company = $1 {condition}"
    );
    let read = |row: Row| {
        let listed = Listed::read(&row)?;
        let (open_run, heard) = open.remove(&listed.key).unzip();
        Ok(StoredJob {
            listed,
            state: row.json("state")?,
            open_run,
            heard: heard.unwrap_or_default(),
        })
    };
    let mut jobs =
        session.read_each(&select, value, read).await?.into_iter().collect::<Result<Vec<_>>>()?;
    jobs.sort_by_key(|job| job.listed.key);
    Ok(jobs)
}

async fn open_runs(session: &mut Session) -> Result<Vec<(OpenRun, Heard)>> {
    let select = format!(
        "select *, case when expires <= {now} then 1 else 0 end as has_expired,
             case when host in (select host from lancio_stored_nodes where company = $1 and lease_until > {now})
             then 0 else 1 end as host_is_silent
         from lancio_stored_runs where company = $1 and ended is null",
        now = session.clock()
    );
    let read = |row: &Row| {
        let (host_is_silent, has_expired) = (row.get("host_is_silent")?, row.get("has_expired")?);
        Ok((
            read_open_run(row)?,
            Heard { ending: row.json("reported")?, host_is_silent, has_expired },
        ))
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
