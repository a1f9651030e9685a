//! Daily totals. They change in the transaction that ends a run, and are never pruned.

use std::collections::HashMap;

use chrono::NaiveDate;

use super::session::Session;
use super::values::{Row, params};
use super::{EndedRun, Result, Store};
use crate::model::{JobKey, Outcome};
use crate::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub runs: u64,
    pub failures: u64,
    pub records: i64,
    pub duration: Duration,
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(totals: I) -> Self {
        totals.fold(Self::default(), |sum, more| Self {
            runs: sum.runs + more.runs,
            failures: sum.failures + more.failures,
            records: sum.records.saturating_add(more.records),
            duration: sum.duration + more.duration,
        })
    }
}

impl Store {
    pub async fn job_totals(&self, day: NaiveDate) -> Result<HashMap<JobKey, Totals>> {
        let select = "select * from lancio_stored_job_days where company = $1 and day = $2";
        let read = |row: &Row| {
            let (runs, failures) = (row.get("runs")?, row.get("failures")?);
            let totals = Totals {
                runs,
                failures,
                records: row.get("records")?,
                duration: row.get("duration")?,
            };
            Ok((row.get("job")?, totals))
        };
        self.read(async |session| {
            session.query(select, params![day]).await?.iter().map(read).collect()
        })
        .await
    }
}

/// One decision ends at most one run of a job, so no two of these rows conflict.
pub(super) async fn add_runs(session: &mut Session, ended: &[EndedRun]) -> Result<()> {
    let upsert = "insert into lancio_stored_job_days as days (company, day, job, runs, failures, records, duration)
         values {rows}
         on conflict (company, day, job) do update
         set runs = days.runs + 1, failures = days.failures + excluded.failures,
             records = days.records + excluded.records, duration = days.duration + excluded.duration";
    let executed = ended.iter().filter(|run| run.ending.outcome != Outcome::Unavailable);
    let rows = executed.map(|EndedRun { run, ending, day }| {
        params![
            *day,
            run.job,
            1,
            ending.outcome.is_failure(),
            ending.records.unwrap_or(0),
            ending.duration()
        ]
    });
    session.insert(upsert, rows).await.map(drop)
}
