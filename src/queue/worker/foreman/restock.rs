//! When the foreman has an exchange with the store, and what goes into it and comes of it.

use std::time::Instant;

use super::Dispatcher;
use crate::queue::lease::{boot_time, renewal_interval};
use crate::queue::worker::Backoff;
use crate::queue::worker::pace::HORIZON;
use crate::queue::{Event, Result};
use crate::store::queue::{ClaimExchange, ClaimedItem, ExchangeReply};

impl Dispatcher<'_> {
    fn wanted(&self) -> usize {
        let stock = self.tray.stock();
        if self.is_stopping() || self.cursor.is_none() {
            return 0;
        }
        self.pace.target().saturating_sub(stock.waiting + stock.running)
    }

    pub(super) fn exchange_due(&self) -> Option<Instant> {
        let (stock, now) = (self.tray.stock(), Instant::now());
        let is_urgent = self.ledger.unsettled_count() > 0
            || stock.waiting > 0 && self.is_stopping()
            || stock.waiting <= self.pace.low_water() && self.wanted() > 0
            || stock.waiting == 0 && stock.first_done_at.is_some();
        let times = [
            is_urgent.then_some(now),
            stock.first_done_at.map(|done| done + HORIZON),
            (stock.waiting > 0).then(|| self.pace.stalls_at()),
            (self.ledger.claim_count() > 0).then_some(self.renew_at),
        ];
        times.into_iter().flatten().min()
    }

    pub(super) async fn exchange(&mut self) -> Result<()> {
        self.clear_tray();
        let ledger = &self.ledger;
        let returned = ledger.returned.iter().map(|(id, _)| id - 1);
        self.cursor = returned.chain(self.cursor).min();
        let exchange = ClaimExchange {
            holder: &self.presence.holder,
            sent: boot_time(),
            is_enrolled: ledger.claim_count() > 0,
            keeps_some: ledger.claim_count() > ledger.unsettled_count(),
            finished: &ledger.finished,
            returned: &ledger.returned,
            after: self.cursor.unwrap_or(0),
            wanted: self.wanted(),
        };
        let ClaimExchange { wanted, is_enrolled: had_claims, sent, .. } = exchange;
        self.renew_at = Instant::now() + renewal_interval(self.options.terms.lease);
        match self.queue.0.store.exchange(self.queue.name(), &exchange).await? {
            ExchangeReply::Claims(claims) => {
                self.ledger.lease.renewed(sent, self.options.terms.lease);
                self.ledger.settle();
                if wanted > 0 {
                    self.cursor = claims.get(wanted - 1).map(|last| last.id);
                }
                self.stock_tray(claims);
            }
            ExchangeReply::Evicted => {
                self.ledger.write_off();
                self.tray.take_beyond(0);
                (self.options.on_event)(Event::Evicted);
            }
        }
        if had_claims && self.ledger.claim_count() == 0 {
            (self.look_at, self.backoff) = (Instant::now(), Backoff::default());
        }
        Ok(())
    }

    /// Enters what is done, and takes back what was claimed too far ahead.
    fn clear_tray(&mut self) {
        // While the store takes nothing, a full tray is what keeps the threads from going on.
        if self.ledger.finished.is_empty() || !self.is_in_doubt {
            let done = self.tray.take_done();
            self.pace.observe(&done, Instant::now());
            for done in done {
                self.ledger.enter(done);
            }
        }
        let limit = 2 * self.pace.target() - self.options.terms.workers;
        self.ledger.give_back(self.tray.take_beyond(if self.is_stopping() { 0 } else { limit }));
    }

    fn stock_tray(&mut self, claims: Vec<ClaimedItem>) {
        let mut items: Vec<_> =
            claims.into_iter().filter_map(|claim| self.ledger.admit(claim)).collect();
        // An item that kills its worker must not use up the attempts of a whole batch. So if any
        // would have to wait its turn, all go back, and are claimed again as threads fall idle.
        if !items.is_empty() {
            let has_suspect = items.iter().any(|item| self.ledger.is_suspect(item));
            let stock = self.tray.stock();
            self.pace.claim_singly(has_suspect);
            if has_suspect && stock.waiting + stock.running + items.len() > self.pace.target() {
                self.ledger.give_back(items.drain(..));
            }
        }
        self.tray.put(items, self.pace.low_water());
    }
}
