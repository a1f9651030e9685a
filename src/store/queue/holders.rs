//! The worker processes that hold claims. No clock is stored: a holder only raises its beat,
//! and the others time its silence for themselves.

use std::time::Duration;

use crate::model::Rate;
use crate::store::session::Session;
use crate::store::values::params;
use crate::store::{Result, Store};

/// Random, and a worker's own for as long as it works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClaimHolderId(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeartbeatCount(i64);

#[derive(Clone, Debug)]
pub struct ClaimHolder {
    pub id: ClaimHolderId,
    pub name: String,
    pub place: String,
    pub lease: Duration,
}

/// What a worker needs to know of its queue between exchanges.
pub struct QueueOverview {
    pub first_waiting: Option<i64>,
    pub has_unfinished: bool,
    pub holders: Vec<(ClaimHolder, HeartbeatCount)>,
    /// Until the first item that has failed may be tried again.
    pub shortest_delay: Option<Duration>,
    pub rate: Option<Rate>,
}

impl Store {
    pub async fn queue_overview(&self, queue: &str) -> Result<QueueOverview> {
        self.read(async |session| {
            session.force_index_scans().await?;
            let sql = "select holder, name, place, lease, beat from lancio_stored_queue_holders
                       where company = $1 and queue = $2";
            let mut holders = Vec::new();
            for row in session.query(sql, params![queue]).await? {
                let holder = ClaimHolder {
                    id: ClaimHolderId(row.get("holder")?),
                    name: row.get("name")?,
                    place: row.get("place")?,
                    lease: Duration::from_micros(row.get("lease")?),
                };
                holders.push((holder, HeartbeatCount(row.get("beat")?)));
            }
            let first_waiting = session.first_item(queue, 0, "and holder is null").await?;
            let has_unfinished =
                first_waiting.is_some() || session.first_item(queue, 0, "").await?.is_some();
            let (shortest_delay, rate) =
                (session.shortest_delay(queue).await?, session.rate(queue).await?);
            Ok(QueueOverview { first_waiting, has_unfinished, holders, shortest_delay, rate })
        })
        .await
    }

    pub async fn has_unfinished_items(&self, queue: &str) -> Result<bool> {
        self.read(async |session| {
            session.force_index_scans().await?;
            Ok(session.first_item(queue, 0, "").await?.is_some())
        })
        .await
    }

    /// Returns a holder's items to the queue, unless its beat has risen since. Gives their number.
    pub async fn evict(
        &self,
        queue: &str,
        holder: ClaimHolderId,
        HeartbeatCount(beat): HeartbeatCount,
    ) -> Result<u64> {
        self.write(async |session| {
            session.force_index_scans().await?;
            let silent = format!(
                "select 1 from lancio_stored_queue_holders
                 where company = $1 and queue = $2 and holder = $3 and beat = $4 {}",
                session.dialect.skip_locked()
            );
            if session.query(&silent, params![queue, holder.0, beat]).await?.is_empty() {
                return Ok(0);
            }
            session.withdraw(queue, holder).await?;
            let release = "update lancio_queue_items set holder = null
                           where company = $1 and queue = $2 and holder = $3 returning id";
            Ok(session.query(release, params![queue, holder.0]).await?.len() as u64)
        })
        .await
    }
}

impl Session {
    /// The lowest id above `after` among the unfinished items that meet the condition.
    pub(super) async fn first_item(
        &mut self,
        queue: &str,
        after: i64,
        condition: &'static str,
    ) -> Result<Option<i64>> {
        let sql = format!(
            "select id from lancio_queue_items
             where company = $1 and queue = $2 and id > $3 {condition} order by id limit 1"
        );
        self.query_one(&sql, params![queue, after]).await?.map(|row| row.get("id")).transpose()
    }

    pub(super) async fn enrol(
        &mut self,
        queue: &str,
        holder: &ClaimHolder,
        now: Duration,
    ) -> Result<()> {
        // A holder comes and goes with its claims. Were it to start from one beat each time,
        // it could seem never to have moved.
        let sql = "insert into lancio_stored_queue_holders
                       (company, queue, holder, name, place, lease, beat)
                   values ($1, $2, $3, $4, $5, $6, $7)
                   on conflict (company, queue, holder) do update set beat = excluded.beat";
        let [lease, beat] = [holder.lease, now].map(|it| i64::try_from(it.as_micros()).ok());
        let params = params![queue, holder.id.0, &*holder.name, &*holder.place, lease, beat];
        self.query(sql, params).await.map(drop)
    }

    /// Whether the holder was still there.
    pub(super) async fn renew(&mut self, queue: &str, holder: ClaimHolderId) -> Result<bool> {
        let sql = "update lancio_stored_queue_holders set beat = beat + 1
                   where company = $1 and queue = $2 and holder = $3 returning beat";
        Ok(self.query_one(sql, params![queue, holder.0]).await?.is_some())
    }

    pub(super) async fn withdraw(&mut self, queue: &str, holder: ClaimHolderId) -> Result<()> {
        let sql = "delete from lancio_stored_queue_holders
                   where company = $1 and queue = $2 and holder = $3";
        self.query(sql, params![queue, holder.0]).await.map(drop)
    }
}
