//! Follows the history as it grows, for the metrics' counters.

use std::collections::BTreeMap;
use std::time::Instant;

use super::script::batches;
use super::session::Session;
use super::transaction::given;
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

/// No transaction keeps a run id uncommitted for so long.
const LONGEST_COMMIT: std::time::Duration = std::time::Duration::from_mins(1);

/// How far the history has been read. Ids are committed in order only within one instance.
pub struct HistoryCursor {
    /// Every row up to here has been read, which spares a quiet instance a long search.
    settled: RunId,
    /// The newest row at some moment, which becomes `settled` once that is long enough ago.
    settling: (RunId, Instant),
    /// The newest row read of each instance.
    newest: BTreeMap<InstanceId, RunId>,
    /// How many commits each instance had when all of its rows had been read.
    commits: BTreeMap<InstanceId, u64>,
}

impl HistoryCursor {
    fn highest(&self) -> RunId {
        self.newest.values().copied().fold(self.settled, RunId::max)
    }

    fn of(&self, instance: InstanceId) -> RunId {
        self.newest.get(&instance).copied().map_or(self.settled, |newest| newest.max(self.settled))
    }
}

impl Store {
    /// A cursor at the newest row, and the ids of the runs that had not ended by `time`.
    pub async fn history_mark(&self, time: Time) -> Result<(HistoryCursor, Vec<RunId>)> {
        let newest = "select max(id) as id from lancio_stored_runs where company = $1";
        let recent = "select id from lancio_stored_runs where company = $1 and ended is null
             union all select id from lancio_stored_runs where company = $1 and ended >= $2";
        self.read(async |session| {
            let newest = session.query_one(newest, []).await?;
            let newest = newest.map_or(Ok(None), |row| row.maybe("id"))?.unwrap_or(RunId(0));
            let recent = session.query(recent, params![time]).await?;
            let cursor = HistoryCursor {
                settled: newest,
                settling: (newest, Instant::now()),
                newest: BTreeMap::new(),
                commits: BTreeMap::new(),
            };
            Ok((cursor, recent.iter().map(|row| row.get("id")).collect::<Result<_>>()?))
        })
        .await
    }

    /// The rows in `again` as they are now, and up to `most` new ones, past which the cursor moves.
    pub async fn run_samples(
        &self,
        again: impl Iterator<Item = RunId>,
        cursor: &mut HistoryCursor,
        most: u32,
    ) -> Result<[Vec<RunSample>; 2]> {
        let dialect = self.dialect();
        let listed = format!(
            "select {COLUMNS} from lancio_stored_runs where company = $1 and {}",
            dialect.is_among_ids("id")
        );
        let following = format!(
            "{} select {COLUMNS} from lancio_stored_runs join given using (company, instance)
             where company = $1 and id > $3 and id > newest order by id limit $4",
            given("instance, newest")
        );
        let read = async |session: &mut Session| {
            let instances = "select * from lancio_stored_instances where company = $1";
            let count = |row: &Row| Ok((row.get("id")?, row.added("commits")?.unwrap_or(0)));
            let commits: BTreeMap<InstanceId, u64> =
                session.query(instances, []).await?.iter().map(count).collect::<Result<_>>()?;
            // The first release counts no commits, but beside it all ids are committed in order.
            let changed =
                commits.iter().filter(|(id, count)| cursor.commits.get(id) != Some(count));
            let from = changed.map(|(id, _)| cursor.of(*id)).fold(cursor.highest(), RunId::min);
            let mut new = Vec::new();
            let cursors = commits.keys().map(|id| params![*id, cursor.of(*id)]);
            for batch in batches(dialect, &following, cursors) {
                new.extend(
                    session.query(&batch.sql, [batch.rows, from.into(), most.into()]).await?,
                );
            }
            let old = session.query(&listed, [dialect.ids(again.map(|run| run.0))]).await?;
            Ok((commits, old, new))
        };
        let is_settled = cursor.settling.1.elapsed() > LONGEST_COMMIT;
        let (commits, old, new) = self.read(read).await?;
        let samples = |rows: Vec<Row>| rows.iter().map(RunSample::read).collect::<Result<Vec<_>>>();
        let (old, new) = (samples(old)?, samples(new)?);
        cursor.newest.extend(new.iter().map(|sample| (sample.instance, sample.id)));
        if new.len() < most as usize {
            cursor.commits = commits;
            if is_settled {
                let now = (cursor.highest(), Instant::now());
                cursor.settled = std::mem::replace(&mut cursor.settling, now).0;
            }
        }
        Ok([old, new])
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
