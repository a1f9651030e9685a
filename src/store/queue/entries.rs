//! Reads queues: their items with what has become of each, and their totals.

use serde::Serialize;

use crate::store::session::Session;
use crate::store::values::{Row, params};
use crate::store::{Result, Store, StoreError};
use crate::time::Duration;

const RECENT_RESULTS: u32 = 10_000;
const PAGE_ROWS: u32 = 2000;
/// A page ends with the row that takes it past this.
const PAGE_BYTES: u32 = 4 << 20;

/// What has become of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Waiting,
    /// A worker has claimed it.
    Running,
    Succeeded,
    Failed,
    /// Its worker died on each of its attempts.
    Lost,
}

/// An item and its result, if it has one yet.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    /// Rises in the order in which the items were added.
    #[serde(skip)]
    pub id: i64,
    /// Here and in `result`, a byte that is no text is the character U+10FF00 plus its value.
    pub item: String,
    pub outcome: State,
    pub result: Option<String>,
    /// As `host:pid/number`.
    pub worker: Option<String>,
    /// How long its last attempt took.
    pub seconds: Option<f64>,
    pub attempts: u32,
    /// Why it failed or was lost.
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EntryFilter {
    Everything,
    /// Up to the first item that is not finished.
    Finished,
}

pub struct EntryPage {
    pub entries: Vec<Entry>,
    /// Whether an item after the page's start is not finished.
    pub has_unfinished: bool,
    /// Whether it was cut short by its size.
    pub is_full: bool,
}

/// How many of a queue's items are in each state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Summary {
    pub queue: String,
    pub waiting: u64,
    pub running: u64,
    pub succeeded: u64,
    /// With the lost ones.
    pub failed: u64,
}

impl Store {
    /// The entries with the next ids above `after`.
    pub async fn queue_page(
        &self,
        queue: &str,
        after: i64,
        filter: EntryFilter,
    ) -> Result<EntryPage> {
        self.read(async |session| {
            session.force_index_scans().await?;
            let unfinished = session.first_item(queue, after, "").await?;
            let stop = unfinished.filter(|_| filter == EntryFilter::Finished);
            let furthest = stop.map_or(i64::MAX, |id| id - 1);
            let mut last = session.page_end(&RESULTS, queue, after, furthest).await?;
            let mut entries = Vec::new();
            if unfinished.is_some_and(|id| id <= last) {
                last = session.page_end(&ITEMS, queue, after, last).await?;
                entries = session.entries(&ITEMS, queue, after, last).await?;
            }
            entries.extend(session.entries(&RESULTS, queue, after, last).await?);
            entries.sort_by_key(|entry| entry.id);
            Ok(EntryPage {
                entries,
                has_unfinished: unfinished.is_some(),
                is_full: last < furthest,
            })
        })
        .await
    }

    /// Up to `limit` entries in that state with ids above `after`. `Failed` includes the lost ones.
    pub async fn entries_in_state(
        &self,
        state: State,
        queue: &str,
        after: i64,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        let (EntryTable { table, columns, .. }, condition) = match state {
            State::Waiting => (&ITEMS, "coalesce(holder, 0) = 0"),
            State::Running => (&ITEMS, "holder <> 0"),
            State::Succeeded => (&RESULTS, "error is null"),
            State::Failed | State::Lost => (&RESULTS, "error is not null"),
        };
        self.read(async |session| {
            session.force_index_scans().await?;
            // A result may have a megabyte.
            let (item, columns) = (
                session.dialect.item_bytes(),
                columns.replace(", result,", ", substr(result, 1, 1000) as result,"),
            );
            let sql = format!(
                "select id, {item}, attempts, {columns} from {table} entry
                 where company = $1 and queue = $2 and id > $3 and {condition} order by id limit $4"
            );
            session.query(&sql, params![queue, after, limit]).await?.iter().map(entry).collect()
        })
        .await
    }

    pub async fn has_queue(&self, queue: &str) -> Result<bool> {
        let tables = ["lancio_stored_queues", ITEMS.table, RESULTS.table];
        let tests = tables
            .map(|it| format!("exists (select 1 from {it} where company = $1 and queue = $2)"));
        let sql = format!("select 1 where {}", tests.join(" or "));
        self.read(async |session| Ok(session.query_one(&sql, params![queue]).await?.is_some()))
            .await
    }

    /// Among its latest results, so that a long history costs nothing.
    pub async fn recent_failures(&self, queue: &str) -> Result<u64> {
        let sql = format!(
            "select count(error) as failed from (select error from lancio_stored_queue_results
                 where company = $1 and queue = $2 order by id desc limit {RECENT_RESULTS}) latest"
        );
        let row = self.read(async |session| {
            session.force_index_scans().await?;
            session.query_one(&sql, params![queue]).await
        });
        row.await?.map_or(Ok(0), |row| row.get("failed"))
    }

    /// Of every queue in order of name, or of one.
    pub async fn queue_summaries(&self, only: Option<&str>) -> Result<Vec<Summary>> {
        let chosen = if only.is_some() { "company = $1 and queue = $2" } else { "company = $1" };
        let sql = format!(
            "select queue, cast(sum(waiting) as bigint) as waiting,
                 cast(sum(running) as bigint) as running,
                 cast(sum(succeeded) as bigint) as succeeded, cast(sum(failed) as bigint) as failed
             from (
                 select queue, 0 as waiting, 0 as running, 0 as succeeded, 0 as failed
                 from lancio_stored_queues where {chosen}
                 union all
                 select queue, count(*) - count(nullif(holder, 0)), count(nullif(holder, 0)), 0, 0
                 from lancio_queue_items where {chosen} group by queue
                 union all
                 select queue, 0, 0, count(*) - count(error), count(error)
                 from lancio_stored_queue_results where {chosen} group by queue
             ) parts group by queue"
        );
        let rows =
            self.read(async |session| session.query(&sql, only.map(Into::into)).await).await?;
        let summary = |row: &Row| {
            Ok(Summary {
                queue: row.get("queue")?,
                waiting: row.get("waiting")?,
                running: row.get("running")?,
                succeeded: row.get("succeeded")?,
                failed: row.get("failed")?,
            })
        };
        let mut summaries = rows.iter().map(summary).collect::<Result<Vec<_>>>()?;
        summaries.sort_by(|a, b| a.queue.cmp(&b.queue));
        Ok(summaries)
    }
}

/// One of the two tables that entries come from.
struct EntryTable {
    table: &'static str,
    size: &'static str,
    columns: &'static str,
}

const RESULTS: EntryTable = EntryTable {
    table: "lancio_stored_queue_results",
    size: "octet_length(item) + coalesce(octet_length(result), 0)",
    columns: "outcome, result, worker, duration, error",
};

const ITEMS: EntryTable = EntryTable {
    table: "lancio_queue_items",
    size: "octet_length(item)",
    columns: "case when coalesce(holder, 0) = 0 then 'waiting' else 'running' end as outcome,
        cast(null as text) as result, cast(null as bigint) as duration, refusal as error,
        (select name from lancio_stored_queue_holders h
         where h.company = $1 and h.queue = $2 and h.holder = entry.holder) as worker",
};

const IN_RANGE: &str = "company = $1 and queue = $2 and id > $3 and id <= $4";

impl Session {
    /// The id at which a page of this table is full, or else `last`.
    async fn page_end(
        &mut self,
        from: &EntryTable,
        queue: &str,
        after: i64,
        last: i64,
    ) -> Result<i64> {
        let EntryTable { table, size, .. } = from;
        let sql = format!(
            "select min(id) as id from (
                 select id, count(*) over so_far as row_count, sum(size) over so_far as bytes
                 from (select id, {size} as size from {table} where {IN_RANGE}
                       order by id limit {PAGE_ROWS}) sizes
                 window so_far as (order by id)
             ) totals where row_count = {PAGE_ROWS} or bytes > {PAGE_BYTES}"
        );
        let row = self.query_one(&sql, params![queue, after, last]).await?;
        Ok(row.map_or(Ok(None), |row| row.maybe("id"))?.unwrap_or(last))
    }

    async fn entries(
        &mut self,
        EntryTable { table, columns, .. }: &EntryTable,
        queue: &str,
        after: i64,
        last: i64,
    ) -> Result<Vec<Entry>> {
        let item = self.dialect.item_bytes();
        let sql =
            format!("select id, {item}, attempts, {columns} from {table} entry where {IN_RANGE}");
        self.query(&sql, params![queue, after, last]).await?.iter().map(entry).collect()
    }
}

fn entry(row: &Row) -> Result<Entry> {
    Ok(Entry {
        id: row.get("id")?,
        item: String::from_utf8_lossy(&row.item_bytes()?).into_owned(),
        outcome: row.get::<String>("outcome")?.parse().map_err(StoreError::unreadable)?,
        result: row.maybe("result")?,
        worker: row.maybe("worker")?,
        seconds: row.maybe("duration")?.map(Duration::as_seconds_f64),
        attempts: row.get("attempts")?,
        error: row.maybe("error")?,
    })
}
