//! What holds for all of a queue's workers: its rate, and the command of its `map`.

use std::time::{Duration, Instant};

use crate::model::Rate;
use crate::store::session::Session;
use crate::store::values::params;
use crate::store::{Result, Store, StoreError, schema};
use crate::time::{self, Time};

/// A start may be reserved so far ahead, which hides the time that the commit takes.
const LOOKAHEAD: Duration = Duration::from_millis(50);

/// The times at which items may begin under a rate, on this machine's clock.
#[derive(Clone, Copy)]
pub struct StartSlots {
    first: Instant,
    interval: Duration,
    /// How many may be taken now.
    pub count: usize,
    stored_first: Time,
}

impl StartSlots {
    pub fn nth(&self, number: usize) -> Instant {
        self.first + self.span(number)
    }

    /// When it is worth asking again, once so many are taken.
    pub fn next_chance(&self, taken: usize) -> Instant {
        self.nth(taken).checked_sub(LOOKAHEAD / 2).unwrap_or(self.first)
    }

    fn span(&self, slots: usize) -> Duration {
        self.interval * slots.try_into().unwrap_or(u32::MAX)
    }
}

impl Store {
    /// Readies a database that no daemon has upgraded.
    pub async fn prepare_for_queues(&self) -> Result<()> {
        self.write(schema::add_queue_tables).await
    }

    pub async fn set_queue_rate(&self, queue: &str, rate: Option<&Rate>) -> Result<()> {
        self.write(async |session| {
            schema::add_queue_tables(session).await?;
            let upsert =
                "insert into lancio_stored_queue_terms (company, queue, rate) values ($1, $2, $3)
                          on conflict (company, queue) do update set rate = excluded.rate";
            session.query(upsert, params![queue, rate.map(Rate::to_string)]).await.map(drop)
        })
        .await
    }

    /// False if another command has results in the queue, or is at work on it.
    pub async fn set_queue_command(&self, queue: &str, hash: &str) -> Result<bool> {
        let upsert = "insert into lancio_stored_queue_terms as terms (company, queue, command) values ($1, $2, $3)
             on conflict (company, queue) do update set command = excluded.command
             where coalesce(terms.command, $3) = $3 or not (
                 exists (select 1 from lancio_stored_queue_results where company = $1 and queue = $2 and attempts > 0)
                 or exists (select 1 from lancio_stored_queue_holders where company = $1 and queue = $2))
             returning queue";
        self.write(async |session| {
            schema::add_queue_tables(session).await?;
            session.lock_command(queue).await?;
            Ok(session.query_one(upsert, params![queue, hash]).await?.is_some())
        })
        .await
    }
}

impl Session {
    /// Nobody changes it until this transaction ends.
    pub(super) async fn lock_command(&mut self, queue: &str) -> Result<Option<String>> {
        let select = format!(
            "select command from lancio_stored_queue_terms where company = $1 and queue = $2 {}",
            self.dialect.for_update()
        );
        self.query_one(&select, params![queue]).await?.map_or(Ok(None), |row| row.maybe("command"))
    }

    pub(super) async fn rate(&mut self, queue: &str) -> Result<Option<Rate>> {
        let select = "select rate from lancio_stored_queue_terms
                      where company = $1 and queue = $2 and rate is not null";
        let row = self.query_one(select, params![queue]).await?;
        row.map(|row| row.get::<String>("rate")?.parse().map_err(StoreError::unreadable))
            .transpose()
    }

    /// No other worker gets any until this transaction ends. Time that passed unused is not made up for.
    pub(super) async fn free_slots(
        &mut self,
        queue: &str,
        interval: Duration,
    ) -> Result<StartSlots> {
        let select = format!(
            "select next_start from lancio_stored_queue_terms where company = $1 and queue = $2 {}",
            self.dialect.for_update()
        );
        let stored =
            self.query_one(&select, params![queue]).await?.map(|row| row.get::<Time>("next_start"));
        let (now, here) = (self.now().await?, Instant::now());
        let wait = (stored.transpose()?.unwrap_or(now) - now).to_std().unwrap_or_default();
        // The wait can be that long only if the clock was set back, or the rate raised.
        let wait = if wait > interval + LOOKAHEAD { interval } else { wait };
        let count =
            LOOKAHEAD.checked_sub(wait).map_or(0, |room| 1 + room.as_nanos() / interval.as_nanos());
        let stored_first = now + time::Duration::from_std(wait).unwrap_or_default();
        Ok(StartSlots {
            first: here + wait,
            interval,
            count: count.try_into().unwrap_or(usize::MAX),
            stored_first,
        })
    }

    pub(super) async fn take_slots(
        &mut self,
        queue: &str,
        slots: &StartSlots,
        taken: usize,
    ) -> Result<()> {
        let update = "update lancio_stored_queue_terms set next_start = $3
                      where company = $1 and queue = $2 and next_start <> $3";
        self.defer(update, params![queue, slots.stored_first + slots.span(taken)]).await
    }
}
