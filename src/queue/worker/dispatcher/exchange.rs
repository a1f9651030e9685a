//! When the dispatcher has an exchange with the store, and what goes into it and comes of it.

use std::time::Instant;

use super::Dispatcher;
use crate::queue::lease::{renewal_interval, uptime};
use crate::queue::worker::Backoff;
use crate::queue::worker::prefetch::HORIZON;
use crate::queue::{Event, Result};
use crate::store::queue::{ClaimExchange, ClaimedItem, ExchangeReply, StartSlots};

impl Dispatcher<'_> {
    fn wanted(&self) -> usize {
        let levels = self.buffer.levels();
        if self.is_stopping() || self.cursor.is_none() {
            return 0;
        }
        self.prefetch.target().saturating_sub(levels.waiting + levels.running)
    }

    pub(super) fn exchange_due(&self) -> Option<Instant> {
        let (levels, now) = (self.buffer.levels(), Instant::now());
        let is_urgent = self.tracker.unsettled_count() > 0
            || levels.waiting > 0 && self.is_stopping()
            || levels.waiting == 0 && levels.first_done_at.is_some();
        let times = [
            is_urgent.then_some(now),
            (levels.waiting <= self.prefetch.low_water() && self.wanted() > 0)
                .then_some(self.claim_at),
            levels.first_done_at.map(|done| done + HORIZON),
            (levels.waiting > 0).then(|| self.prefetch.stalls_at()),
            (self.tracker.claim_count() > 0).then_some(self.renew_at),
        ];
        times.into_iter().flatten().min()
    }

    pub(super) async fn exchange(&mut self) -> Result<()> {
        self.drain_buffer();
        let tracker = &self.tracker;
        let returned = tracker.returned.iter().filter(|(_, why)| why.pause().is_none());
        self.cursor = returned.map(|(id, _)| id - 1).chain(self.cursor).min();
        let shortest_pause = tracker.returned.iter().filter_map(|(_, why)| why.pause()).min();
        let exchange = ClaimExchange {
            holder: &self.presence.holder,
            sent: uptime(),
            is_enrolled: tracker.claim_count() > 0,
            command: self.queue.0.command.get().map(String::as_str),
            keeps_some: tracker.claim_count() > tracker.unsettled_count(),
            finished: &tracker.finished,
            returned: &tracker.returned,
            after: self.cursor.unwrap_or(0),
            wanted: if self.claim_at <= Instant::now() { self.wanted() } else { 0 },
            interval: self.rate.as_ref().map(|rate| rate.interval),
        };
        let ClaimExchange { wanted, is_enrolled: had_claims, sent, .. } = exchange;
        self.renew_at = Instant::now() + renewal_interval(self.options.terms.lease);
        match self.queue.0.store.exchange(self.queue.name(), &exchange).await? {
            ExchangeReply::Claims(claims, slots) => {
                self.tracker.lease.renewed(sent, self.options.terms.lease);
                self.tracker.settle();
                if let asked @ 1.. = slots.map_or(wanted, |slots| slots.count.min(wanted)) {
                    self.cursor = claims.get(asked - 1).map(|last| last.id);
                }
                self.claim_at =
                    slots.map_or(self.claim_at, |slots| slots.next_chance(claims.len()));
                self.look_at = shortest_pause
                    .map_or(self.look_at, |pause| self.look_at.min(Instant::now() + pause));
                self.fill_buffer(claims, slots);
            }
            ExchangeReply::OtherCommand => return Err(self.queue.other_command_error()),
            ExchangeReply::Evicted => {
                self.tracker.abandon_claims();
                self.buffer.take_beyond(0);
                (self.options.on_event)(Event::Evicted);
            }
        }
        if had_claims && self.tracker.claim_count() == 0 {
            (self.look_at, self.backoff) = (Instant::now(), Backoff::default());
        }
        Ok(())
    }

    /// Records what is done, and takes back what was claimed too far ahead.
    fn drain_buffer(&mut self) {
        // While the store takes nothing, a full buffer is what keeps the threads from going on.
        if self.tracker.finished.is_empty() || !self.is_in_doubt {
            let done = self.buffer.take_done();
            self.prefetch.observe(&done, Instant::now());
            for done in done {
                self.tracker.record(done);
            }
        }
        let limit = 2 * self.prefetch.target() - self.options.terms.workers;
        self.tracker.give_back(self.buffer.take_beyond(if self.is_stopping() { 0 } else { limit }));
    }

    fn fill_buffer(&mut self, claims: Vec<ClaimedItem>, slots: Option<StartSlots>) {
        let admit =
            |(number, claim)| self.tracker.admit(claim, slots.map(|slots| slots.nth(number)));
        let mut items: Vec<_> = claims.into_iter().enumerate().filter_map(admit).collect();
        // An item that kills its worker must not use up the attempts of a whole batch. So if any
        // would have to wait its turn, all go back, and are claimed again as threads fall idle.
        if !items.is_empty() {
            let has_suspect = items.iter().any(|item| self.tracker.is_suspect(item));
            let levels = self.buffer.levels();
            self.prefetch.claim_singly(has_suspect || self.rate.is_some());
            if has_suspect && levels.waiting + levels.running + items.len() > self.prefetch.target()
            {
                self.tracker.give_back(items.drain(..));
            }
        }
        self.buffer.put(items, self.prefetch.low_water());
    }
}
