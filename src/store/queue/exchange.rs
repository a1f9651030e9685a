//! A worker's one transaction: renew its claims, hand in what it has done, and claim more.

use std::time::Duration;

use serde::Serialize;

use super::{ClaimHolder, ClaimHolderId, StartSlots, State};
use crate::store::dialect::Dialect;
use crate::store::session::Session;
use crate::store::values::{params, to_json};
use crate::store::{Result, Store};

pub struct ClaimExchange<'a> {
    pub holder: &'a ClaimHolder,
    /// On a clock of the holder's that never goes back.
    pub sent: Duration,
    /// Whether the holder has claims from an earlier exchange.
    pub is_enrolled: bool,
    /// The hash that the queue must have. It cannot change while any holder is enrolled.
    pub command: Option<&'a str>,
    /// Whether it has any besides those that it hands in now.
    pub keeps_some: bool,
    pub finished: &'a [FinishedItem],
    pub returned: &'a [(i64, ReturnReason)],
    /// Claim up to `wanted` items with ids above `after`.
    pub after: i64,
    pub wanted: usize,
    /// Between two starts, if the queue has a rate.
    pub interval: Option<Duration>,
}

/// An item's result. The fields are the table's columns.
#[derive(Serialize)]
pub struct FinishedItem {
    pub id: i64,
    pub item: String,
    pub outcome: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub worker: Option<String>,
    /// In microseconds.
    pub duration: Option<u64>,
    pub attempts: u32,
}

/// Why an item goes back to the queue without a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReturnReason {
    /// The claim does not count.
    Untried,
    /// It counts as when a worker dies.
    Interrupted,
    /// Its command failed, and is to be tried again after so long.
    Failed(Duration),
}

impl ReturnReason {
    /// None if the item can be claimed again at once.
    pub fn pause(self) -> Option<Duration> {
        if let Self::Failed(pause) = self { Some(pause).filter(|it| !it.is_zero()) } else { None }
    }
}

pub struct ClaimedItem {
    pub id: i64,
    pub item: Vec<u8>,
    pub refusal: Option<String>,
    /// With this claim.
    pub attempts: u32,
    pub failures: u32,
}

pub enum ExchangeReply {
    /// In the queue's order. Under a rate, each has the next of the slots.
    Claims(Vec<ClaimedItem>, Option<StartSlots>),
    /// The holder's claims were taken from it, so nothing was recorded.
    Evicted,
    /// Another `map` has taken the queue before it had any result.
    OtherCommand,
}

impl Store {
    /// Safe to repeat after an error, once [`Self::release_strays`] has succeeded.
    pub async fn exchange(
        &self,
        queue: &str,
        exchange: &ClaimExchange<'_>,
    ) -> Result<ExchangeReply> {
        let holder = exchange.holder.id;
        self.write(async |session| {
            session.force_index_scans().await?;
            // This locks the holder's row, so that nobody evicts it in the meantime.
            if !exchange.is_enrolled {
                if let Some(own) = exchange.command
                    && session.lock_command(queue).await?.is_some_and(|stored| stored != own)
                {
                    return Ok(ExchangeReply::OtherCommand);
                }
                session.enrol(queue, exchange.holder, exchange.sent).await?;
            } else if !session.renew(queue, holder).await? {
                return Ok(ExchangeReply::Evicted);
            }
            session.record(queue, holder, exchange.finished).await?;
            session.give_back(queue, holder, exchange.returned).await?;
            let slots = match exchange.interval.filter(|_| exchange.wanted > 0) {
                Some(interval) => Some(session.free_slots(queue, interval).await?),
                None => None,
            };
            let wanted = slots.map_or(exchange.wanted, |slots| slots.count.min(exchange.wanted));
            let claims = session.claim(queue, &ClaimExchange { wanted, ..*exchange }).await?;
            if let Some(slots) = &slots {
                session.take_slots(queue, slots, claims.len()).await?;
            }
            if claims.is_empty() && !exchange.keeps_some {
                session.withdraw(queue, holder).await?;
            }
            Ok(ExchangeReply::Claims(claims, slots))
        })
        .await
    }

    /// Gives back what an exchange claimed whose answer never came. `is_known` is asked about
    /// each claim, by the item's id and attempts.
    pub async fn release_strays(
        &self,
        queue: &str,
        holder: ClaimHolderId,
        is_known: impl Fn(i64, u32) -> bool,
    ) -> Result<()> {
        self.write(async |session| {
            session.force_index_scans().await?;
            // Waits for that exchange, should it still be committing.
            session.renew(queue, holder).await?;
            let held = "select id, attempts from lancio_queue_items
                        where company = $1 and queue = $2 and holder = $3";
            let mut strays = Vec::new();
            for row in session.query(held, params![queue, holder.0]).await? {
                if !is_known(row.get("id")?, row.get("attempts")?) {
                    strays.push((row.get("id")?, ReturnReason::Untried));
                }
            }
            session.give_back(queue, holder, &strays).await
        })
        .await
    }
}

impl Session {
    async fn record(
        &mut self,
        queue: &str,
        holder: ClaimHolderId,
        all: &[FinishedItem],
    ) -> Result<()> {
        let ids = all.iter().map(|finished| finished.id);
        let delete = "delete from lancio_queue_items where {held} returning id";
        let deleted = self.change_held(delete, queue, holder, ids).await?;
        let still_held: Vec<_> =
            all.iter().filter(|finished| deleted.binary_search(&finished.id).is_ok()).collect();
        if still_held.is_empty() {
            return Ok(());
        }
        let rows = match self.dialect {
            Dialect::Sqlite => {
                "value ->> 'id', value ->> 'item', value ->> 'outcome', value ->> 'result',
                 value ->> 'error', value ->> 'worker', value ->> 'duration', value ->> 'attempts'
                 from json_each($3)"
            }
            Dialect::Postgres => {
                "* from json_to_recordset($3::json) as finished (id bigint, item text, outcome text,
                 result text, error text, worker text, duration bigint, attempts bigint)"
            }
        };
        let insert = format!(
            "insert into lancio_stored_queue_results
                 (company, queue, id, item, outcome, result, error, worker, duration, attempts)
             select $1, $2, {rows}"
        );
        self.query(&insert, [queue.into(), to_json(&still_held)]).await.map(drop)
    }

    async fn give_back(
        &mut self,
        queue: &str,
        holder: ClaimHolderId,
        returned: &[(i64, ReturnReason)],
    ) -> Result<()> {
        for (reason, count) in [
            (ReturnReason::Untried, ", attempts = attempts - 1"),
            (ReturnReason::Interrupted, ""),
            (ReturnReason::Failed(Duration::ZERO), ", failures = failures + 1"),
        ] {
            let ids = returned.iter().filter(|(_, why)| *why == reason).map(|(id, _)| *id);
            let update =
                format!("update lancio_queue_items set holder = null{count} where {{held}}");
            self.change_held(&update, queue, holder, ids).await?;
        }
        let pauses = returned.iter().filter_map(|(id, why)| {
            Some((*id, crate::time::Duration::from_std(why.pause()?).ok()?))
        });
        self.delay(queue, holder, &pauses.collect::<Vec<_>>()).await
    }

    /// Runs `sql` with `{held}` true of those `ids` that the holder has, and sorts the ids it returns.
    pub(super) async fn change_held(
        &mut self,
        sql: &str,
        queue: &str,
        holder: ClaimHolderId,
        ids: impl Iterator<Item = i64> + Clone,
    ) -> Result<Vec<i64>> {
        let Some((low, high)) = ids.clone().min().zip(ids.clone().max()) else {
            return Ok(Vec::new());
        };
        // The range is what walks the key; the list only filters.
        let held = format!(
            "company = $1 and queue = $2 and {} and id between $4 and $5 and holder = $6",
            self.dialect.is_listed()
        );
        let params = params![queue, self.dialect.ids(ids), low, high, holder.0];
        let rows = self.query(&sql.replace("{held}", &held), params).await?;
        let mut ids = rows.iter().map(|row| row.get("id")).collect::<Result<Vec<i64>>>()?;
        ids.sort_unstable();
        Ok(ids)
    }

    async fn claim(
        &mut self,
        queue: &str,
        exchange: &ClaimExchange<'_>,
    ) -> Result<Vec<ClaimedItem>> {
        if exchange.wanted == 0 {
            return Ok(Vec::new());
        }
        let (address, is_next) = match self.dialect {
            Dialect::Sqlite => ("id", "id in (select id from next)"),
            Dialect::Postgres => ("ctid", "ctid = any(array(select ctid from next))"),
        };
        let sql = format!(
            "with next as (
                 select {address} from lancio_queue_items
                 where company = $1 and queue = $2 and id > $3 and holder is null
                 order by id limit $4 {})
             update lancio_queue_items set holder = $5, attempts = attempts + 1 where {is_next}
             returning id, {}, refusal, attempts, failures",
            self.dialect.skip_locked(),
            self.dialect.item_bytes(),
        );
        let params = params![queue, exchange.after, exchange.wanted as u64, exchange.holder.id.0];
        let mut claims = Vec::new();
        for row in self.query(&sql, params).await? {
            claims.push(ClaimedItem {
                id: row.get("id")?,
                item: row.item_bytes()?,
                refusal: row.maybe("refusal")?,
                attempts: row.get("attempts")?,
                failures: row.get("failures")?,
            });
        }
        claims.sort_unstable_by_key(|claim| claim.id);
        Ok(claims)
    }
}
