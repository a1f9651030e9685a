//! Puts back what a host knows and the database does not.

use std::collections::HashSet;

use super::decisions::Writing;
use super::jobs::read_jobs;
use super::listing::JobSelection;
use super::values::params;
use super::{Changes, NodeIdentity, Result, Store, StoredJob, instances};
use crate::model::{InstanceId, OpenRun, Outcome, RunId};
use crate::time::Time;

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
        identity: &NodeIdentity,
        now: Time,
        work_out: impl FnOnce(Vec<StoredJob>, RunId) -> Restoration,
    ) -> Result<usize> {
        self.write(async |session| {
            let last_run = instances::lock_company(session).await?.last_run;
            if last_run >= identity.highest_run {
                return Ok(0);
            }
            let Restoration { missing, mut changes } =
                work_out(read_jobs(session, JobSelection::All).await?, last_run);
            let catch_up = "update lancio_stored_companies set last_run = $2 where company = $1";
            session.query(catch_up, params![identity.highest_run]).await?;
            session
                .query(
                    "update lancio_stored_instances set epoch = epoch + 1 where company = $1",
                    [],
                )
                .await?;

            let is_over: HashSet<_> = changes.ended.iter().map(|ended| ended.run.id).collect();
            let (over, open): (Vec<_>, Vec<_>) =
                missing.iter().partition(|run| is_over.contains(&run.id));
            let locked = instances::reserve_run_ids(session, changes.new_rows()).await?;
            let mut writing = Writing::new(session, locked, InstanceId::default(), identity, now)?;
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
}
