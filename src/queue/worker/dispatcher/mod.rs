//! Keeps the buffer filled, the results recorded and the claims renewed.

mod exchange;
mod peers;

use std::time::{Duration, Instant};

use super::WorkerPresence;
use super::backoff::Backoff;
use super::buffer::WorkBuffer;
use super::claims::ClaimTracker;
use super::prefetch::PrefetchPolicy;
use crate::model::Rate;
use crate::queue::options::WorkPhase;
use crate::queue::{Error, Event, Options, Queue, Result, Tally};
use crate::silence::SilenceDetector;
use crate::store::queue::{ClaimHolderId, HeartbeatCount};

const DATABASE_RETRY: Duration = Duration::from_millis(200);
/// Items whose retries are due within this share a commit.
const SHORTEST_DELAY: Duration = Duration::from_millis(20);
const LONG_DELAY: Duration = Duration::from_secs(10);
/// While items are delayed, the pause after a look is this many times as long as the look took.
const REST_PER_LOOK: u32 = 50;
const LONGEST_REST: Duration = Duration::from_secs(3);

pub struct Dispatcher<'a> {
    queue: &'a Queue,
    options: &'a Options,
    presence: &'a WorkerPresence,
    buffer: &'a WorkBuffer,
    tracker: ClaimTracker<'a>,
    prefetch: PrefetchPolicy,
    /// The other workers that hold claims, timed from `began`.
    peers: SilenceDetector<ClaimHolderId, HeartbeatCount>,
    began: Instant,
    backoff: Backoff,
    /// The waiting items have higher ids than this. None if no item is known to wait. Claiming
    /// from here on spares walking over all that was finished before.
    cursor: Option<i64>,
    has_unfinished: bool,
    rate: Option<Rate>,
    /// Before this, the rate lets no item be claimed.
    claim_at: Instant,
    is_store_prepared: bool,
    /// The wait for a retry, if the last look found nothing else to do for long.
    long_delay: Option<Duration>,
    look_at: Instant,
    renew_at: Instant,
    /// After an error the store may hold claims of which this worker never heard.
    is_in_doubt: bool,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        queue: &'a Queue,
        options: &'a Options,
        presence: &'a WorkerPresence,
        buffer: &'a WorkBuffer,
    ) -> Self {
        let now = Instant::now();
        Self {
            queue,
            options,
            presence,
            buffer,
            tracker: ClaimTracker::new(options, &presence.holder.name),
            prefetch: PrefetchPolicy::new(options.terms.workers, now),
            peers: SilenceDetector::default(),
            began: now,
            backoff: Backoff::default(),
            cursor: None,
            has_unfinished: true,
            rate: None,
            claim_at: now,
            is_store_prepared: false,
            long_delay: None,
            look_at: now,
            renew_at: now,
            is_in_doubt: false,
        }
    }

    pub async fn run(mut self) -> Result<Tally> {
        let (mut added, mut phase) =
            (self.queue.0.added.subscribe(), self.options.control.0.subscribe());
        while !self.is_over() {
            let due = self.exchange_due().unwrap_or(self.look_at).min(self.look_at);
            // A timer that is already due would still wait for the next millisecond.
            if due > Instant::now() {
                tokio::select! {
                    () = tokio::time::sleep_until(due.into()) => {}
                    () = self.buffer.notified() => {}
                    _ = phase.changed() => {}
                    _ = added.changed(), if self.cursor.is_none() => self.look_at = Instant::now(),
                }
            } else if let Err(error) = self.step().await {
                self.wait_out(error).await?;
            }
        }
        self.tracker.fatal_error.map_or(Ok(self.tracker.tally), |cause| Err(Error::Refused(cause)))
    }

    fn is_stopping(&self) -> bool {
        self.options.control.phase() != WorkPhase::Working || self.tracker.fatal_error.is_some()
    }

    fn is_over(&self) -> bool {
        self.tracker.claim_count() == 0
            && (self.is_stopping() || !(self.has_unfinished || self.options.follow))
    }

    async fn step(&mut self) -> Result<()> {
        if !self.is_store_prepared {
            self.queue.0.store.prepare_for_queues().await?;
            self.is_store_prepared = true;
        }
        if self.is_in_doubt {
            let is_known = |id, attempt| self.tracker.knows(id, attempt);
            let (store, holder) = (&self.queue.0.store, self.presence.holder.id);
            store.release_strays(self.queue.name(), holder, is_known).await?;
            self.exchange().await?;
            self.is_in_doubt = false;
            (self.options.on_event)(Event::DatabaseRecovered);
        }
        if self.look_at <= Instant::now() {
            self.look().await?;
        }
        if self.exchange_due().is_some_and(|due| due <= Instant::now()) {
            self.exchange().await?;
        }
        Ok(())
    }

    /// Waits out a database that is away, unless there is nothing left to wait for.
    async fn wait_out(&mut self, error: Error) -> Result<()> {
        let has_nothing_to_save = self.is_stopping() && !self.tracker.lease.holds();
        if has_nothing_to_save || !matches!(error, Error::Away(_)) {
            self.tracker.abandon_claims();
            return Err(error);
        }
        if !std::mem::replace(&mut self.is_in_doubt, true) {
            (self.options.on_event)(Event::DatabaseLost { cause: &error.to_string() });
        }
        // The others could not renew either, so their silence so far proves nothing.
        (self.peers, self.look_at) = (SilenceDetector::default(), Instant::now());
        tokio::time::sleep(DATABASE_RETRY).await;
        Ok(())
    }

    /// Finds where the waiting items begin, and frees those of dead workers.
    async fn look(&mut self) -> Result<()> {
        let (store, name) = (&self.queue.0.store, self.queue.name());
        let began = Instant::now();
        let mut overview = store.queue_overview(name).await?;
        let took = began.elapsed();
        if overview.shortest_delay == Some(Duration::ZERO) {
            store.release_delayed(name).await?;
            overview = store.queue_overview(name).await?;
        }
        if self.rate != overview.rate {
            (self.rate, self.claim_at) = (overview.rate, Instant::now());
            self.prefetch.claim_singly(self.rate.is_some());
            (self.options.on_event)(Event::RateChanged(
                self.rate.as_ref().map(Rate::to_string).as_deref(),
            ));
        }
        self.has_unfinished = overview.has_unfinished;
        self.cursor = overview.first_waiting.map(|id| id - 1);
        for (holder, beat) in self.find_dead(overview.holders) {
            let items = store.evict(name, holder.id, beat).await?;
            if items > 0 {
                (self.options.on_event)(Event::Reclaimed { worker: &holder.name, items });
                self.cursor = Some(0);
            }
        }
        let is_watching = !self.peers.is_empty() || self.tracker.claim_count() == 0;
        let pause =
            if is_watching && self.has_unfinished { self.backoff.next() } else { Duration::MAX };
        let mut pause = pause.min(self.options.terms.poll);
        if let Some(delay) = overview.shortest_delay {
            // A look walks over the items that are delayed, however many they are.
            let rest = LONGEST_REST.min(took * REST_PER_LOOK);
            pause = pause.max(rest).min(delay.max(SHORTEST_DELAY));
        }
        self.announce_delay(overview.shortest_delay);
        self.look_at = Instant::now() + pause;
        Ok(())
    }

    /// Once for each long wait, which would otherwise look like a hang.
    fn announce_delay(&mut self, delay: Option<Duration>) {
        let is_idle = self.cursor.is_none() && self.tracker.claim_count() == 0;
        let long = delay.filter(|delay| is_idle && *delay >= LONG_DELAY);
        if let Some(pause) = long.filter(|_| self.long_delay.is_none()) {
            (self.options.on_event)(Event::AwaitingRetry { pause });
        }
        self.long_delay = long;
    }
}
