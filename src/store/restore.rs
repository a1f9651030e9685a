//! Puts back the runs that a host knows and the database does not, a part at a time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;

use super::changes::write_states;
use super::files::{HandledFileChange, write_files};
use super::jobs::read_jobs;
use super::listing::JobSelection;
use super::requests::{RequestChange, write_requests};
use super::run_ids::{self, highest_run_id};
use super::tasks::write_tasks;
use super::transaction::{LATEST_RUN, given};
use super::values::{Row, params};
use super::{EndedRun, JobStateRow, Result, Store, StoredJob, endings, totals};
use crate::model::{Attempt, InstanceId, JobKey, OpenRun, RunId};

/// What a restoration is worked out from.
pub struct RestoreBasis {
    pub jobs: Vec<StoredJob>,
    /// The highest id in each job's history. Pruning never takes that row.
    pub latest_runs: HashMap<JobKey, RunId>,
}

/// Some of what a database that was restored from a backup lacks.
#[derive(Default)]
pub struct Restoration {
    /// Runs that it has as open.
    pub closed: Vec<EndedRun>,
    /// Runs of which it has no row.
    pub missing_ended: Vec<EndedRun>,
    pub missing_open: Vec<OpenRun>,
    pub states: Vec<JobStateRow>,
    pub requests: Vec<RequestChange>,
    /// Of each job that it concerns, the latest run that the database had before.
    pub follows: BTreeMap<JobKey, RunId>,
}

impl Restoration {
    pub fn missing_runs(&self) -> usize {
        self.missing_ended.len() + self.missing_open.len()
    }
}

impl Store {
    /// Whether the database lacks a run id, or a commit of some instance, that the state folder knows.
    pub async fn is_behind(
        &self,
        highest_run: RunId,
        commits: &[(InstanceId, u64)],
    ) -> Result<bool> {
        self.read(async |session| {
            let select = format!("select {} as highest", highest_run_id(session.dialect));
            let highest = session.query_one(&select, []).await?.map(|row| row.get("highest"));
            let select = "select id, commits from lancio_stored_instances where company = $1";
            let read = |row: &Row| Ok((row.get("id")?, row.get("commits")?));
            let stored: HashMap<InstanceId, u64> =
                session.query(select, []).await?.iter().map(read).collect::<Result<_>>()?;
            let lacks =
                |(id, known): &(_, u64)| stored.get(id).is_some_and(|stored| stored < known);
            Ok(highest.transpose()? < Some(highest_run) || commits.iter().any(lacks))
        })
        .await
    }

    pub async fn restore_basis(&self) -> Result<RestoreBasis> {
        let select = format!(
            "select job, {LATEST_RUN} as latest from lancio_stored_jobs as given where company = $1"
        );
        let read = |row: &Row| Ok((row.get("job")?, row.get("latest")?));
        self.read(async |session| {
            let latest_runs =
                session.query(&select, []).await?.iter().map(read).collect::<Result<_>>()?;
            Ok(RestoreBasis { latest_runs, jobs: read_jobs(session, JobSelection::All).await? })
        })
        .await
    }

    /// The ids in the range that have a row.
    pub async fn run_ids_within(&self, ids: RangeInclusive<RunId>) -> Result<HashSet<RunId>> {
        let select =
            "select id from lancio_stored_runs where company = $1 and id between $2 and $3";
        let values = params![*ids.start(), *ids.end()];
        let rows = self.read(async |session| session.query(select, values).await).await?;
        rows.iter().map(|row| row.get("id")).collect()
    }

    /// It is superseded if another host has run one of its jobs since the basis was read.
    pub async fn restore(&self, restoration: &Restoration) -> Result<()> {
        let Restoration { closed, missing_ended, missing_open, states, requests, follows } =
            restoration;
        let mut transaction = self.transaction();
        transaction.lock_company();
        transaction.raise_every_epoch();
        let follows = follows.iter().map(|(job, run)| params![*job, *run]);
        transaction.require_of_each("job, latest", &format!("latest = {LATEST_RUN}"), &[], follows);
        let is_open = "exists (select 1 from lancio_stored_runs as runs
             where runs.company = $1 and runs.id = given.id and ended is null)";
        transaction.require_of_each("id", is_open, &[], closed.iter().map(|it| params![it.run.id]));

        endings::close(&mut transaction, closed);
        endings::insert(&mut transaction, missing_ended);
        totals::add_runs(&mut transaction, closed.iter().chain(missing_ended));
        write_states(&mut transaction, states);
        write_requests(&mut transaction, requests.iter());
        let insert =
            "insert into lancio_stored_runs (company, id, job, instance, node, host, boot, cause,
                 scheduled, attempt, started, timeout_uptime, kill_uptime, outcome)
             {rows} on conflict do nothing";
        let rows = missing_open.iter().cloned().map(|run| {
            let OpenRun { id, job, instance, attempt, started, node, host, boot, deadline } = run;
            let Attempt { scheduled, number, trigger, .. } = attempt;
            let (timeout, kill) =
                deadline.map(|deadline| (deadline.timeout, deadline.kill)).unzip();
            params![
                id, job, instance, node, host, boot, trigger, scheduled, number, started, timeout,
                kill, "running"
            ]
        });
        transaction.push_rows(insert, &[], rows);
        write_tasks(&mut transaction, missing_ended.iter().map(|it| &it.run).chain(missing_open));
        let begun = missing_ended
            .iter()
            .filter(|it| !it.ending.outcome.lacked_a_process())
            .map(|it| &it.run);
        let files: Vec<_> =
            begun.chain(missing_open).filter_map(HandledFileChange::of_past).collect();
        write_files(&mut transaction, files.iter());
        self.submit(&transaction).await.map(drop)
    }

    /// Once the runs are back: the database is then no longer [behind](Self::is_behind).
    pub async fn catch_up(&self, highest_run: RunId, commits: &[(InstanceId, u64)]) -> Result<()> {
        let mut transaction = self.transaction();
        transaction.lock_company();
        transaction.raise_every_epoch();
        run_ids::skip_past(&mut transaction, highest_run);
        let update = format!(
            "{} update lancio_stored_instances as stored set commits = known, events = null
             from given where stored.company = $1 and stored.id = given.id and commits < known",
            given("id, known")
        );
        transaction.push_rows(&update, &[], commits.iter().map(|&(id, known)| params![id, known]));
        self.submit(&transaction).await.map(drop)
    }
}
