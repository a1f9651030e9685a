//! Finds and removes old runs and output. The searches use the reading connection and the
//! removals are small, so that neither holds up a start.

use std::collections::{HashMap, HashSet};

use super::values::{Row, params};
use super::{Result, Store};
use crate::model::{Outcome, RunId};
use crate::pipeline::NeededHistory;
use crate::time::Time;

const BATCH: i64 = 128;
/// Each job keeps this many rows, however old.
const ALWAYS_KEPT: i64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PrunableRun {
    pub run: RunId,
    pub ended: Time,
    pub outcome: Outcome,
    pub output_bytes: u64,
}

impl Store {
    /// A batch of runs that ended before `cutoff`, going on from the last of the previous batch.
    /// One with output on another host of the cluster is left for that host.
    pub async fn expired_runs(
        &self,
        host: &str,
        cutoff: Time,
        previous: Option<PrunableRun>,
    ) -> Result<Vec<PrunableRun>> {
        // As in `history`, the range keeps PostgreSQL to the index by job.
        let select = "select id, ended, outcome, output_bytes from lancio_stored_runs as old
             where company = $1 and ended < $2 and (ended, id) > ($3, $4) and id < (
                 select id from lancio_stored_runs where company = $1 and job between old.job and old.job
                 order by job desc, id desc limit 1 offset $5)
               and (host = $7 or coalesce(output_bytes, 0) = 0
                    or host not in (select host from lancio_stored_nodes where company = $1))
             order by ended, id limit $6";
        let (ended, run) =
            previous.map_or((Time::MIN_UTC, RunId(0)), |last| (last.ended, last.run));
        let values = params![cutoff, ended, run, ALWAYS_KEPT - 1, BATCH, host];
        self.read(async |session| session.query(select, values).await?.iter().map(read).collect())
            .await
    }

    /// Those of the runs that no waiting window can need.
    pub async fn unneeded_runs(
        &self,
        runs: &[PrunableRun],
        needed: &HashMap<&str, NeededHistory>,
    ) -> Result<Vec<PrunableRun>> {
        let mut spared = HashSet::new();
        if needed.values().any(|needed| *needed != NeededHistory::default()) {
            let rows = self.read(async |session| {
                let select = format!(
                    "select runs.id, name, coalesce(window_to, scheduled) as window_end
                     from lancio_stored_runs as runs join lancio_stored_jobs using (company, job)
                     where company = $1 and {}",
                    session.dialect.is_among_ids("runs.id")
                );
                session.query(&select, [session.dialect.ids(runs.iter().map(|it| it.run.0))]).await
            });
            for row in rows.await? {
                let (run, name, to): (_, String, _) =
                    (row.get("id")?, row.get("name")?, row.get("window_end")?);
                spared.extend(needed.get(&*name).is_some_and(|it| it.has(run, to)).then_some(run));
            }
        }
        Ok(runs.iter().copied().filter(|it| !spared.contains(&it.run)).collect())
    }

    pub async fn delete_runs(&self, runs: &[PrunableRun]) -> Result<()> {
        self.change("delete from lancio_stored_runs", runs).await
    }

    /// The bytes of output that this host keeps.
    pub async fn output_kept(&self, host: &str) -> Result<u64> {
        let select =
            "select cast(coalesce(sum(output_bytes), 0) as bigint) as total from lancio_stored_runs
             where company = $1 and output_bytes > 0 and host = $2";
        let row = self.read(async |session| session.query_one(select, params![host]).await).await?;
        row.map_or(Ok(0), |row| row.get("total"))
    }

    /// A batch of the output that should go next: the oldest, and successful runs' first. It goes
    /// on from the last of the previous batch, whether or not that one could be forgotten.
    pub async fn oldest_output(
        &self,
        host: &str,
        previous: Option<PrunableRun>,
    ) -> Result<Vec<PrunableRun>> {
        // Without the `+ 0`, SQLite would spare itself the sorting by reading the whole history.
        let groups = [
            ("outcome = 'succeeded'", "id"),
            ("outcome in ('failed', 'timed_out', 'cancelled', 'lost', 'unavailable')", "id + 0"),
        ];
        let groups_done =
            previous.map_or(0, |last| usize::from(last.outcome != Outcome::Succeeded));
        let mut after = previous.map(|last| last.run);
        self.read(async |session| {
            for (outcomes, order) in &groups[groups_done..] {
                let select = format!(
                    "select id, ended, outcome, output_bytes from lancio_stored_runs
                     where company = $1 and output_bytes > 0 and {outcomes} and host = $2 and id > $4
                     order by {order} limit $3"
                );
                let values = params![host, BATCH, after.take().unwrap_or(RunId(0))];
                let rows = session.query(&select, values).await?;
                if !rows.is_empty() {
                    return rows.iter().map(read).collect();
                }
            }
            Ok(Vec::new())
        })
        .await
    }

    /// For ended runs whose output has grown since. Returns those of which there is no row.
    pub async fn set_output_bytes(&self, runs: &[(RunId, u64)]) -> Result<Vec<RunId>> {
        let mut transaction = self.transaction();
        let (dialect, ids) = (transaction.dialect, runs.iter().map(|(run, _)| *run));
        let sizes = runs.iter().map(|&(run, bytes)| params![run, bytes]);
        transaction.update_runs(
            ("given_id, bytes", "given_id"),
            ("output_bytes = bytes", "outcome <> 'running'"),
            sizes,
        );
        let select = format!(
            "select id from lancio_stored_runs where company = $1 and {}",
            dialect.is_among_ids("id")
        );
        transaction.then_ask(&select, [dialect.ids(ids.clone().map(|run| run.0))]);
        let rows = self.submit(&transaction).await?;
        let stored: HashSet<RunId> = rows.iter().map(|row| row.get("id")).collect::<Result<_>>()?;
        Ok(ids.filter(|run| !stored.contains(run)).collect())
    }

    pub async fn forget_output(&self, runs: &[PrunableRun]) -> Result<()> {
        self.change("update lancio_stored_runs set output_bytes = null", runs).await
    }

    async fn change(&self, sql: &str, runs: &[PrunableRun]) -> Result<()> {
        let mut transaction = self.transaction();
        let dialect = transaction.dialect;
        let sql = format!("{sql} where company = $1 and {}", dialect.is_among_ids("id"));
        transaction.push(&sql, [dialect.ids(runs.iter().map(|prunable| prunable.run.0))]);
        self.submit(&transaction).await.map(drop)
    }
}

fn read(row: &Row) -> Result<PrunableRun> {
    let output_bytes = row.maybe("output_bytes")?.unwrap_or(0);
    Ok(PrunableRun {
        run: row.get("id")?,
        ended: row.get("ended")?,
        outcome: row.get("outcome")?,
        output_bytes,
    })
}
