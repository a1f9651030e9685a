//! Daily totals. They change in the transaction that ends a run, and are never pruned.

use std::collections::HashMap;
use std::hash::Hash;

use chrono::NaiveDate;

use super::transaction::Transaction;
use super::values::{ColumnValue, Row, params};
use super::{Commit, EndedRun, Result, Store};
use crate::model::{Cycle, InstanceId, JobKey};
use crate::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub runs: u64,
    pub failures: u64,
    /// The failures whose length nobody knows.
    pub lost: u64,
    pub records: i64,
    pub duration: Duration,
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(totals: I) -> Self {
        totals.fold(Self::default(), |sum, more| Self {
            runs: sum.runs + more.runs,
            failures: sum.failures + more.failures,
            lost: sum.lost + more.lost,
            records: sum.records.saturating_add(more.records),
            duration: sum.duration + more.duration,
        })
    }
}

/// By day, and by job or instance.
pub type DailyTotals<Key> = HashMap<(Key, NaiveDate), Totals>;

impl Store {
    pub async fn job_totals(&self, from: NaiveDate) -> Result<DailyTotals<JobKey>> {
        self.totals("job as key from lancio_stored_job_days", from).await
    }

    /// `runs` counts the cycles.
    pub async fn instance_totals(&self, from: NaiveDate) -> Result<DailyTotals<InstanceId>> {
        let columns = "instance as key, cycles as runs, 0 as failures, 0 as records from lancio_stored_instance_days";
        self.totals(columns, from).await
    }

    async fn totals<Key: ColumnValue + Eq + Hash>(
        &self,
        columns: &str,
        from: NaiveDate,
    ) -> Result<DailyTotals<Key>> {
        let select = format!("select *, {columns} where company = $1 and day >= $2");
        let read = |row: &Row| {
            let (runs, failures) = (row.get("runs")?, row.get("failures")?);
            let totals = Totals {
                runs,
                failures,
                lost: row.added("lost")?.unwrap_or(0),
                records: row.get("records")?,
                duration: row.get("duration")?,
            };
            Ok(((row.get("key")?, row.get("day")?), totals))
        };
        self.read(async |session| {
            session.query(&select, params![from]).await?.iter().map(read).collect()
        })
        .await
    }
}

pub(super) fn add_cycles(transaction: &mut Transaction, commits: &[&Commit]) {
    let upsert =
        "insert into lancio_stored_instance_days as days (company, day, instance, cycles, duration)
         {rows}
         on conflict (company, day, instance) do update
         set cycles = days.cycles + excluded.cycles, duration = days.duration + excluded.duration";
    let mut days = DailyTotals::<InstanceId>::new();
    for Commit { fence, changes, .. } in commits {
        for &(day, Cycle { start, end }) in &changes.cycles {
            let sum = days.entry((fence.instance, day)).or_default();
            (sum.runs, sum.duration) = (sum.runs + 1, sum.duration + (end - start));
        }
    }
    let rows = days.into_iter().map(|((id, day), sum)| params![day, id, sum.runs, sum.duration]);
    transaction.push_rows(upsert, &[], rows);
}

pub(super) fn add_runs<'a>(
    transaction: &mut Transaction,
    ended: impl Iterator<Item = &'a EndedRun>,
) {
    let upsert = "insert into lancio_stored_job_days as days (company, day, job, runs, failures, lost, records, duration)
         {rows}
         on conflict (company, day, job) do update
         set runs = days.runs + excluded.runs, failures = days.failures + excluded.failures,
             lost = days.lost + excluded.lost,
             records = days.records + excluded.records, duration = days.duration + excluded.duration";
    // Added up first, since one statement cannot change a row twice.
    let mut days = DailyTotals::<JobKey>::new();
    for EndedRun { run, ending, day } in ended.filter(|run| run.counted_day().is_some()) {
        let (failures, records) = (ending.outcome.is_failure().into(), ending.records.unwrap_or(0));
        let sum = days.entry((run.job, *day)).or_default();
        let took = ending.known_duration();
        let (lost, duration) = (took.is_none().into(), took.unwrap_or_default());
        *sum = [*sum, Totals { runs: 1, failures, lost, records, duration }].into_iter().sum();
    }
    let rows = days.into_iter().map(|((job, day), sum)| {
        params![day, job, sum.runs, sum.failures, sum.lost, sum.records, sum.duration]
    });
    transaction.push_rows(upsert, &[], rows);
}
