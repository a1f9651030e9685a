//! Reads runs, newest first.
//!
//! A subquery for each job's latest runs gives the job as a range, and sorts by it too. Given an
//! equality, PostgreSQL walks all runs by id once its statistics see just one job.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use super::tasks::read_attempt;
use super::values::{Row, params};
use super::{Result, Store};
use crate::model::{Ending, InstanceId, JobKey, NamedValues, Outcome, RunId, Task, Trigger, Usage};
use crate::time::{Duration, Time};

/// A job's usual duration is the mean of the successes among so many of its latest runs.
const RUNS_MEASURED: i64 = 20;
/// Each by its index, since a search for a few rare jobs together would walk the whole history.
const MOST_JOBS_READ_APART: usize = 30;

#[derive(Clone, Debug, Default)]
pub struct HistoryFilter {
    pub job: Option<JobKey>,
    /// Only runs of one of these.
    pub jobs: Option<Vec<JobKey>>,
    pub instance: Option<InstanceId>,
    pub outcome: Option<Outcome>,
    /// Runs that began, and occurrences that were skipped, before this time.
    pub until: Option<Time>,
    pub run: Option<RunId>,
    /// Only later runs than this one, and then the oldest first.
    pub after: Option<RunId>,
    /// Only earlier runs than this one.
    pub before: Option<RunId>,
    /// Runs that were still going at this time, or began later.
    pub since: Option<Time>,
    pub only_failed: bool,
    /// Leaves out the rows of skipped occurrences.
    pub only_started: bool,
    pub limit: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunRow {
    pub id: RunId,
    pub key: JobKey,
    pub job: String,
    pub instance: InstanceId,
    pub node: String,
    pub host: String,
    pub trigger: Trigger,
    pub scheduled: Time,
    /// None in a row of skipped occurrences, as are the start and end.
    pub attempt: Option<u32>,
    pub occurrences: u64,
    pub started: Option<Time>,
    pub ended: Option<Time>,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub records: Option<i64>,
    pub reason: Option<String>,
    pub usage: Option<Usage>,
    /// How much output was kept. None once that has been pruned.
    pub output_bytes: Option<u64>,
    pub task: Arc<Task>,
    pub outputs: NamedValues,
    pub waited_for: Option<String>,
    /// Who gave the trigger or the backfill. Only [`Store::history`] finds that out.
    pub triggered_by: Option<String>,
}

impl RunRow {
    /// What became of its output, if its host has no file of it. None if it has printed nothing.
    pub fn fate_of_output(&self) -> Option<&'static str> {
        match self.output_bytes {
            None => Some("was removed, to stay within `output_total` or to keep room on the disk"),
            Some(0) => None,
            Some(_) => Some("is no longer in the state folder"),
        }
    }
}

impl Store {
    pub async fn history(&self, filter: &HistoryFilter) -> Result<Vec<RunRow>> {
        let is_few = |jobs: &&Vec<_>| jobs.len() <= MOST_JOBS_READ_APART && filter.after.is_none();
        let Some(jobs) = filter.jobs.as_ref().filter(is_few) else {
            return self.search_runs(filter).await;
        };
        let mut runs = Vec::new();
        for &job in jobs.iter().filter(|job| filter.job.is_none_or(|only| only == **job)) {
            let of_one = HistoryFilter { job: Some(job), jobs: None, ..filter.clone() };
            runs.extend(self.search_runs(&of_one).await?);
            runs.sort_by_key(|run| Reverse(run.id));
            runs.truncate(filter.limit as usize);
        }
        Ok(runs)
    }

    async fn search_runs(&self, filter: &HistoryFilter) -> Result<Vec<RunRow>> {
        let only_failed = filter.only_failed || filter.outcome.is_some_and(Outcome::is_failure);
        let dialect = self.dialect();
        let among_jobs = format!("and {}", dialect.is_among_ids_in("job", "$9"));
        // Only the conditions in use are written, so that each query gets the right index.
        let conditions = [
            (filter.job.is_some(), "and job = $3"),
            (filter.run.is_some(), "and id = $4"),
            (filter.after.is_some(), "and id > $7"),
            (filter.before.is_some(), "and id < $8"),
            (only_failed, "and outcome in ('failed', 'timed_out', 'lost', 'unavailable')"),
            (filter.jobs.is_some(), &among_jobs),
            (filter.instance.is_some(), "and instance = $10"),
            (filter.outcome.is_some(), "and outcome = $11"),
            (filter.outcome == Some(Outcome::Running), "and ended is null"),
            (filter.until.is_some(), "and coalesce(started, scheduled) < $12"),
            (filter.only_started, "and attempt > 0"),
            (filter.since.is_some(), "and id >= $6 and coalesce(ended, $5) >= $5"),
        ];
        let conditions: Vec<_> =
            conditions.iter().filter(|(used, _)| *used).map(|(_, sql)| *sql).collect();
        let select = format!(
            "select runs.*, (select name from lancio_stored_jobs where company = $1 and job = runs.job) as name
             from lancio_stored_runs as runs where company = $1 {} order by id {} limit $2",
            conditions.join(" "),
            if filter.after.is_some() { "asc" } else { "desc" }
        );
        self.read(async |session| {
            let oldest = match filter.since {
                Some(since) => oldest_since(session, since, filter.limit).await?,
                None => None,
            };
            let values = params![
                filter.limit,
                filter.job,
                filter.run,
                filter.since,
                oldest,
                filter.after,
                filter.before,
                dialect.ids(filter.jobs.iter().flatten().map(|job| job.0)),
                filter.instance,
                filter.outcome,
                filter.until,
            ];
            let rows = session.query(&select, values).await?;
            let mut runs = rows.iter().map(RunRow::read).collect::<Result<Vec<_>>>()?;
            let givers =
                session.givers(runs.iter().filter_map(|run| run.task.command).collect()).await?;
            for run in &mut runs {
                run.triggered_by = run.task.command.and_then(|id| givers.get(&id).cloned());
            }
            Ok(runs)
        })
        .await
    }

    /// The job of that name; failing that, the latest one that had it.
    pub async fn job_key(&self, name: &str) -> Result<Option<JobKey>> {
        let select = "select job from lancio_stored_jobs where company = $1 and name = $2 order by present, job";
        let row = self.read(async |session| session.query_one(select, params![name]).await).await?;
        row.map(|row| row.get("job")).transpose()
    }

    /// Whether the job is in the configuration as last loaded.
    pub async fn is_loaded(&self, job: JobKey) -> Result<bool> {
        let select =
            "select 1 from lancio_stored_jobs where company = $1 and job = $2 and present = 1";
        self.read(async |session| Ok(session.query_one(select, params![job]).await?.is_some()))
            .await
    }

    /// Each job's latest run that has ended.
    pub async fn latest_runs(&self) -> Result<HashMap<JobKey, RunRow>> {
        let select = "select runs.*, jobs.name from lancio_stored_jobs as jobs
             cross join lancio_stored_runs as runs
             where jobs.company = $1 and jobs.present = 1 and runs.company = $1 and runs.id = (
                 select id from lancio_stored_runs
                 where company = $1 and job between jobs.job and jobs.job
                     and attempt > 0 and outcome <> 'running'
                 order by job desc, id desc limit 1)";
        let rows = self.read(async |session| session.query(select, []).await).await?;
        rows.iter().map(|row| RunRow::read(row).map(|run| (run.key, run))).collect()
    }

    /// How long each job's recent successful runs took.
    pub async fn usual_durations(&self) -> Result<HashMap<JobKey, Duration>> {
        let select = "select job, (
                 select cast(avg(ended - started) as bigint) from (
                     select started, ended, outcome from lancio_stored_runs
                     where company = $1 and job between jobs.job and jobs.job and attempt > 0
                     order by job desc, id desc limit $2
                 ) as latest where outcome = 'succeeded' and ended >= started
             ) as mean
             from lancio_stored_jobs as jobs where company = $1 and present = 1";
        let rows =
            self.read(async |session| session.query(select, params![RUNS_MEASURED]).await).await?;
        let read = |row: &Row| Ok(Some(row.get("job")?).zip(row.maybe("mean")?));
        rows.iter().map(read).filter_map(Result::transpose).collect()
    }
}

/// Spares the search by id a walk through all older history. Where far more runs qualify than
/// the `limit`, the search ends early anyway, and the bound is left at 0.
async fn oldest_since(
    session: &mut super::session::Session,
    since: Time,
    limit: u32,
) -> Result<Option<RunId>> {
    let select = "select case when count(*) < $3 then min(id) else 0 end as oldest from (
             select id from (
                 select id from lancio_stored_runs where company = $1 and ended >= $2
                 order by ended limit $3) as ended
             union all select id from lancio_stored_runs where company = $1 and ended is null
         ) as recent";
    let row = session.query_one(select, params![since, u64::from(limit) + 50_000]).await?;
    row.map_or(Ok(None), |row| row.maybe("oldest"))
}

impl RunRow {
    fn read(row: &Row) -> Result<Self> {
        let started = row.maybe("started")?;
        let outcome: Outcome = row.get("outcome")?;
        let waiting: Option<String> = row.added("waiting")?.filter(|_| outcome.is_open());
        let usage = row.added("cpu")?.zip(row.added("peak_memory")?);
        Ok(Self {
            id: row.get("id")?,
            key: row.get("job")?,
            job: row.get("name")?,
            instance: row.get("instance")?,
            node: row.get("node")?,
            host: row.get("host")?,
            trigger: row.get("cause")?,
            scheduled: row.get("scheduled")?,
            attempt: started.and(row.maybe("attempt")?),
            occurrences: row.get("occurrences")?,
            started,
            ended: started.and(row.maybe("ended")?),
            outcome: if waiting.is_some() { Outcome::Waiting } else { outcome },
            exit_code: row.maybe("exit_code")?,
            signal: row.maybe("signal")?,
            records: row.maybe("records")?,
            reason: waiting.or(row.maybe("reason")?),
            usage: usage.map(|(cpu, peak_memory)| Usage { cpu, peak_memory }),
            output_bytes: row.maybe("output_bytes")?,
            task: read_attempt(row)?.task,
            outputs: row.json_or_default("outputs"),
            waited_for: row.added("waited_for")?,
            triggered_by: None,
        })
    }

    /// The row as it will read once this ending is stored.
    #[must_use]
    pub fn with(self, ending: Ending) -> Self {
        let Ending {
            outcome,
            started,
            ended,
            exit_code,
            signal,
            records,
            reason,
            usage,
            outputs,
            ..
        } = ending;
        Self {
            outcome,
            started: Some(started),
            ended: Some(ended),
            exit_code,
            signal,
            records,
            reason,
            usage,
            outputs,
            ..self
        }
    }

    pub fn words(&self) -> String {
        self.outcome.words(self.reason.as_deref(), self.exit_code, self.signal)
    }

    /// A retry has none.
    pub fn lateness(&self) -> Option<Duration> {
        let began = self.started.filter(|_| self.outcome != Outcome::Waiting);
        began.filter(|_| self.attempt == Some(1)).map(|start| start - self.scheduled)
    }

    /// None for a lost run too, whose end nobody saw.
    pub fn duration(&self) -> Option<Duration> {
        let ended = self.ended.filter(|_| self.outcome != Outcome::Lost)?;
        Some((ended - self.started?).max(Duration::zero()))
    }
}
