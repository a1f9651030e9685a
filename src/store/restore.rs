//! Puts back what a host knows and the database does not.

use std::collections::HashSet;

use super::decisions::Writing;
use super::jobs::{Which, read_jobs};
use super::values::{Row, params, to_json};
use super::{Changes, EndedRun, Error, Holder, Result, Store, StoredJob, instances};
use crate::model::{Ending, InstanceId, OpenRun, Outcome, RunId};
use crate::time::{Duration, Time};

/// What a database that was restored from a backup lacks.
#[derive(Default)]
pub struct Restoration {
    /// Runs of which it has no row. Those that are over are among the ended ones too.
    pub missing: Vec<OpenRun>,
    pub changes: Changes,
}

impl Store {
    /// Does nothing if the database has already given out the holder's highest run id.
    /// `work_out` gets the jobs and the highest id that it has. Returns how many runs went back.
    pub async fn restore(
        &self,
        holder: &Holder,
        now: Time,
        work_out: impl FnOnce(Vec<StoredJob>, RunId) -> Restoration,
    ) -> Result<usize> {
        self.write(async |session| {
            let last_run = instances::lock_company(session).await?.last_run;
            if last_run >= holder.highest_run {
                return Ok(0);
            }
            let Restoration { missing, mut changes } =
                work_out(read_jobs(session, Which::All).await?, last_run);
            let catch_up = "update lancio_stored_companies set last_run = $2 where company = $1";
            session.query(catch_up, params![holder.highest_run]).await?;
            session
                .query(
                    "update lancio_stored_instances set epoch = epoch + 1 where company = $1",
                    [],
                )
                .await?;

            let is_over: HashSet<_> = changes.ended.iter().map(|ended| ended.run.id).collect();
            let (over, open): (Vec<_>, Vec<_>) =
                missing.iter().partition(|run| is_over.contains(&run.id));
            let mut writing =
                Writing::begin(session, InstanceId::default(), &changes, holder, now).await?;
            // Not as running, since a job can have only one such row.
            let inserted =
                writing.insert_runs(over.into_iter().map(|run| (run, None)), Outcome::Lost).await?;
            changes
                .ended
                .retain(|ended| ended.run.id <= last_run || inserted.contains(&ended.run.id));
            writing.write(&changes).await?;
            writing.insert_runs(open.into_iter().map(|run| (run, None)), Outcome::Running).await?;
            Ok(missing.len())
        })
        .await
    }

    /// Leaves the ends of runs for whichever node now holds their instance.
    pub async fn report(&self, instance: InstanceId, ended: &[EndedRun]) -> Result<()> {
        self.write(async |session| {
            instances::lock_company(session).await?;
            let update = "update lancio_stored_runs set reported = $3 where company = $1 and id = $2 and ended is null";
            for EndedRun { run, ending, .. } in ended {
                session.query(update, params![run.id, to_json(ending)]).await?;
            }
            instances::raise_epochs(session, [instance]).await
        })
        .await
    }

    /// Corrects a run that was given up as lost before its host could report. Returns whether it had been.
    pub async fn amend(&self, run: RunId, ending: &Ending) -> Result<bool> {
        let select = "select job, day, ended - started as duration from lancio_stored_runs
             where company = $1 and id = $2 and outcome = 'lost' and day is not null";
        let run_row = "update lancio_stored_runs
             set outcome = $3, started = $4, ended = $5, exit_code = $6, signal = $7, records = $8,
                 reason = $9, output_bytes = $10
             where company = $1 and id = $2";
        let day_row = "update lancio_stored_job_days
             set failures = failures - 1 + $4, records = records + $5, duration = duration + $6
             where company = $1 and job = $2 and day = $3";
        let Ending { outcome, started, ended, exit_code, signal, records, reason, output_bytes } =
            ending.clone();
        if matches!(outcome, Outcome::Lost | Outcome::Unavailable) {
            return Ok(false);
        }
        let totals = |lost: &Row| -> std::result::Result<_, Error> {
            let longer =
                ending.duration() - lost.get::<Duration>("duration")?.max(Duration::zero());
            let (job, day) = (lost.get::<i64>("job")?, lost.get::<String>("day")?);
            Ok(params![job, day, outcome.is_failure(), records.unwrap_or(0), longer])
        };
        self.write(async |session| {
            instances::lock_company(session).await?;
            let Some(lost) = session.query_one(select, params![run]).await? else {
                return Ok(false);
            };
            session.query(day_row, totals(&lost)?).await?;
            let values = params![
                run,
                outcome,
                started,
                ended,
                exit_code,
                signal,
                records,
                reason,
                output_bytes
            ];
            session.query(run_row, values).await.map(|_| true)
        })
        .await
    }
}
