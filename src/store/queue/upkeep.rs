//! Adds to a queue, retries its failed items, and drops it.

use super::delays::DELAYED;
use crate::store::session::Session;
use crate::store::values::params;
use crate::store::{Result, Store};

/// One transaction of a retry or a drop, so that neither holds up workers or a daemon for long.
const BATCH_ROWS: u32 = 2000;

pub struct NewItem {
    pub text: String,
    /// With this, the item only keeps its place in the order, and fails without being begun.
    pub refusal: Option<String>,
}

impl Store {
    /// Makes the queue if it is new, and returns how many items lancio has added to it so far.
    pub async fn create_queue(&self, queue: &str) -> Result<u64> {
        self.write(async |session| {
            let sql = "insert into lancio_stored_queues (company, queue) values ($1, $2)
                       on conflict (company, queue) do update set queue = excluded.queue
                       returning added";
            session.query_one(sql, params![queue]).await?.map_or(Ok(0), |row| row.get("added"))
        })
        .await
    }

    /// Adds the items in order. Adds none and returns false if the queue has been dropped, or if
    /// `seen` is no longer how many items lancio has added to it.
    pub async fn add_items(&self, queue: &str, seen: Option<u64>, new: &[NewItem]) -> Result<bool> {
        self.write(async |session| {
            let count = "update lancio_stored_queues set added = added + $3
                         where company = $1 and queue = $2 and added = coalesce($4, added)
                         returning added";
            if session.query(count, params![queue, new.len() as u64, seen]).await?.is_empty() {
                return Ok(false);
            }
            let insert = "insert into lancio_queue_items (company, queue, item, refusal) {rows}";
            let rows = new.iter().map(|item| params![queue, &*item.text, item.refusal.clone()]);
            session.insert(insert, rows).await.map(|()| true)
        })
        .await
    }

    /// Makes the chosen ones of the failed and lost items wait again, in their old places, and returns
    /// their number. One that was refused has no attempts, and stays as it is.
    pub async fn retry_items(
        &self,
        queue: &str,
        mut is_chosen: impl FnMut(i64, &str) -> bool,
    ) -> Result<u64> {
        let mut count = 0;
        self.in_batches("lancio_stored_queue_results", queue, async |session, after, last| {
            let failed = "lancio_stored_queue_results where error is not null and attempts > 0";
            let chosen = session.choose(failed, queue, after, last, &mut is_chosen).await?;
            let delete = format!(
                "delete from {failed} and company = $1 and queue = $2 and {} and id > $4 and id <= $5
                 returning id, item",
                session.dialect.is_listed()
            );
            let rows = session
                .query(&delete, params![queue, session.dialect.ids(chosen), after, last])
                .await?;
            let again = rows
                .iter()
                .map(|row| Ok(params![queue, row.get::<i64>("id")?, row.get::<String>("item")?]));
            let insert = "insert into lancio_queue_items (company, queue, id, item) {rows}";
            session.insert(insert, again.collect::<Result<Vec<_>>>()?).await?;
            count += rows.len() as u64;
            Ok(())
        })
        .await?;
        Ok(count)
    }

    /// Ends the pause of the chosen ones among the items that wait for a retry, and returns their number.
    pub async fn end_delays(
        &self,
        queue: &str,
        mut is_chosen: impl FnMut(i64, &str) -> bool,
    ) -> Result<u64> {
        let (delayed, mut ids) =
            (format!("lancio_queue_items where holder = {}", DELAYED.0), Vec::new());
        self.in_batches("lancio_queue_items", queue, async |session, after, last| {
            ids.extend(session.choose(&delayed, queue, after, last, &mut is_chosen).await?);
            Ok(())
        })
        .await?;
        if ids.is_empty() {
            return Ok(0);
        }
        self.write(async |session| {
            // Read as a time, an id is long past. So the items are due now, in their old order.
            let update = format!(
                "update lancio_stored_queue_delays set due = id where company = $1 and queue = $2 and {}",
                session.dialect.is_listed()
            );
            session.query(&update, params![queue, session.dialect.ids(ids.iter().copied())]).await
        })
        .await?;
        Ok(ids.len() as u64)
    }

    /// Whoever feeds the queue is stopped first, and its workers find their claims gone last.
    pub async fn drop_queue(&self, queue: &str) -> Result<()> {
        let forget = async |table: &str| {
            let sql = format!("delete from {table} where company = $1 and queue = $2");
            self.write(async |session| session.query(&sql, params![queue]).await.map(drop)).await
        };
        self.prepare_for_queues().await?;
        forget("lancio_stored_queues").await?;
        for table in ["lancio_queue_items", "lancio_stored_queue_results"] {
            let sql = format!(
                "delete from {table} where company = $1 and queue = $2 and id > $3 and id <= $4"
            );
            self.in_batches(table, queue, async |session, after, last| {
                session.query(&sql, params![queue, after, last]).await.map(drop)
            })
            .await?;
        }
        forget("lancio_stored_queue_delays").await?;
        forget("lancio_stored_queue_terms").await?;
        forget("lancio_stored_queue_holders").await
    }

    /// Has `change` go through the queue's rows of a table, each range of ids in a transaction.
    async fn in_batches(
        &self,
        table: &str,
        queue: &str,
        mut change: impl AsyncFnMut(&mut Session, i64, i64) -> Result<()>,
    ) -> Result<()> {
        let end = format!(
            "select id from {table} where company = $1 and queue = $2 and id > $3
             order by id limit 1 offset {BATCH_ROWS}"
        );
        let mut after = 0;
        while after < i64::MAX {
            let batch = self.write(async |session| {
                session.force_index_scans().await?;
                let end = session.query_one(&end, params![queue, after]).await?;
                let last = end.map_or(Ok(i64::MAX), |row| row.get("id"))?;
                change(session, after, last).await.map(|()| last)
            });
            after = batch.await?;
        }
        Ok(())
    }
}

impl Session {
    /// The ids of the chosen items in a batch. `rows` is a table with its `where`.
    async fn choose(
        &mut self,
        rows: &str,
        queue: &str,
        after: i64,
        last: i64,
        is_chosen: &mut impl FnMut(i64, &str) -> bool,
    ) -> Result<Vec<i64>> {
        let select = format!(
            "select id, {} from {rows} and company = $1 and queue = $2 and id > $3 and id <= $4",
            self.dialect.item_bytes()
        );
        let mut chosen = Vec::new();
        for row in self.query(&select, params![queue, after, last]).await? {
            let id = row.get("id")?;
            if is_chosen(id, &String::from_utf8_lossy(&row.item_bytes()?)) {
                chosen.push(id);
            }
        }
        Ok(chosen)
    }
}
