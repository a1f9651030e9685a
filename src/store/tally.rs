//! Follows the history as it grows, for the metrics' counters.

use super::values::{Row, params};
use super::{Result, Store};
use crate::model::{InstanceId, JobKey, Outcome, RunId};
use crate::time::{Duration, Time};

const COLUMNS: &str = "id, job, instance, outcome, occurrences,
    case when outcome <> 'lost' then ended - started end as duration,
    case when attempt = 1 and cause = 'schedule' then started - scheduled end as lateness";

/// As much of a row of the history as is counted.
pub struct RunSample {
    pub id: RunId,
    pub job: JobKey,
    pub instance: InstanceId,
    pub outcome: Outcome,
    pub occurrences: u64,
    pub duration: Option<Duration>,
    /// None for a retry or a triggered run, which has no time to keep.
    pub lateness: Option<Duration>,
}

impl Store {
    /// The newest row's id, and the ids of the runs that had not ended by `time`.
    pub async fn history_mark(&self, time: Time) -> Result<(RunId, Vec<RunId>)> {
        let newest = "select max(id) as id from lancio_stored_runs where company = $1";
        let recent = "select id from lancio_stored_runs where company = $1 and ended is null
             union all select id from lancio_stored_runs where company = $1 and ended >= $2";
        self.read(async |session| {
            let newest = session.query_one(newest, []).await?;
            let newest = newest.map_or(Ok(None), |row| row.maybe("id"))?.unwrap_or(RunId(0));
            let recent = session.query(recent, params![time]).await?;
            Ok((newest, recent.iter().map(|row| row.get("id")).collect::<Result<_>>()?))
        })
        .await
    }

    /// The rows in `again` as they are now, and then up to `most` that follow `after`.
    pub async fn countables(
        &self,
        again: impl Iterator<Item = RunId>,
        after: RunId,
        most: u32,
    ) -> Result<Vec<RunSample>> {
        let select = format!("select {COLUMNS} from lancio_stored_runs where company = $1");
        let listed = format!("{select} and id in ({{list}})");
        let following = format!("{select} and id > $2 order by id limit $3");
        self.read(async |session| {
            let mut rows = session.query_each(&listed, again.map(Into::into).collect()).await?;
            rows.extend(session.query(&following, params![after, most]).await?);
            rows.iter().map(RunSample::read).collect()
        })
        .await
    }
}

impl RunSample {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            job: row.get("job")?,
            instance: row.get("instance")?,
            outcome: row.get("outcome")?,
            occurrences: row.get("occurrences")?,
            duration: row.maybe("duration")?,
            lateness: row.maybe("lateness")?,
        })
    }
}
