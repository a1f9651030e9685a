//! A worker's claims, and what it has yet to tell the store about them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::AttemptOutcome;
use super::buffer::CompletedItem;
use crate::queue::lease::ClaimLease;
use crate::queue::options::WorkPhase;
use crate::queue::{Event, Item, Options, Tally, text};
use crate::store::queue::{ClaimedItem, FinishedItem, NewItem, ReturnReason, State};

pub struct ClaimTracker<'a> {
    options: &'a Options,
    holder_name: &'a str,
    pub lease: Arc<ClaimLease>,
    /// The attempt number of each claim that the store knows of, by item.
    claims: HashMap<i64, u32>,
    pub finished: Vec<FinishedItem>,
    pub returned: Vec<(i64, ReturnReason)>,
    pub tally: Tally,
    /// Why no item can be begun.
    pub fatal_error: Option<String>,
}

impl<'a> ClaimTracker<'a> {
    pub fn new(options: &'a Options, holder_name: &'a str) -> Self {
        Self {
            options,
            holder_name,
            lease: ClaimLease::new(&options.control),
            claims: HashMap::new(),
            finished: Vec::new(),
            returned: Vec::new(),
            tally: Tally::default(),
            fatal_error: None,
        }
    }

    pub fn claim_count(&self) -> usize {
        self.claims.len()
    }

    pub fn unsettled_count(&self) -> usize {
        self.finished.len() + self.returned.len()
    }

    pub fn knows(&self, id: i64, attempt: u32) -> bool {
        self.claims.get(&id) == Some(&attempt)
    }

    /// Whether a worker has died with this item before, or one death would make it `lost`.
    pub fn is_suspect(&self, item: &Item) -> bool {
        item.attempt > item.failures + 1 || self.options.terms.attempts == 1
    }

    /// None for a claim that is finished without being begun.
    pub fn admit(&mut self, claim: ClaimedItem, not_before: Option<Instant>) -> Option<Item> {
        let ClaimedItem { id, attempts, failures, .. } = claim;
        self.claims.insert(id, attempts);
        let NewItem { text, refusal } = text::stored_item(claim.item);
        let earlier = attempts.saturating_sub(1);
        let deaths = earlier.saturating_sub(failures);
        let (outcome, error, attempts) = match claim.refusal.or(refusal) {
            Some(refusal) => (State::Failed, refusal, 0),
            None if deaths >= self.options.terms.attempts => {
                let each = if deaths == 1 { "once".into() } else { format!("{deaths} times") };
                (State::Lost, format!("its worker died or lost its claim {each}"), earlier)
            }
            None => {
                let lease = self.lease.clone();
                return Some(Item { id, text, attempt: attempts, failures, not_before, lease });
            }
        };
        self.finished.push(FinishedItem {
            id,
            item: text,
            outcome,
            result: None,
            error: Some(error),
            worker: None,
            duration: None,
            attempts,
        });
        None
    }

    pub fn record(&mut self, CompletedItem { item, attempt_outcome, worker, took }: CompletedItem) {
        // It was claimed before an eviction.
        if !Arc::ptr_eq(&item.lease, &self.lease) {
            return;
        }
        let (outcome, result, error) = match attempt_outcome {
            AttemptOutcome::Succeeded(result) => (State::Succeeded, Some(result), None),
            AttemptOutcome::Failed { .. } if item.failures < self.options.terms.retries => {
                let pause = self.options.terms.pause_after(item.failures + 1);
                return self.returned.push((item.id, ReturnReason::Failed(pause)));
            }
            AttemptOutcome::Failed { result, error } => (State::Failed, result, Some(error)),
            AttemptOutcome::Interrupted
                if self.options.control.phase() == WorkPhase::Abandoning =>
            {
                return self.give_back([item]);
            }
            AttemptOutcome::Interrupted => {
                (self.options.on_event)(Event::Interrupted { item: &item.text });
                return self.returned.push((item.id, ReturnReason::Interrupted));
            }
            AttemptOutcome::Unable(cause) => {
                self.fatal_error = Some(cause);
                return self.give_back([item]);
            }
        };
        self.finished.push(FinishedItem {
            id: item.id,
            item: item.text,
            outcome,
            result,
            error,
            worker: Some(format!("{}/{worker}", self.holder_name)),
            duration: took.as_micros().try_into().ok(),
            attempts: item.attempt,
        });
    }

    pub fn give_back(&mut self, items: impl IntoIterator<Item = Item>) {
        self.returned.extend(items.into_iter().map(|item| (item.id, ReturnReason::Untried)));
    }

    /// The store has taken what was finished and returned.
    pub fn settle(&mut self) {
        let count = self.finished.len() as u64;
        for FinishedItem { id, item, error, .. } in self.finished.drain(..) {
            self.claims.remove(&id);
            match &error {
                None => self.tally.succeeded += 1,
                Some(error) => {
                    self.tally.failed += 1;
                    (self.options.on_event)(Event::Failed { item: &item, error });
                }
            }
        }
        for (id, _) in self.returned.drain(..) {
            self.claims.remove(&id);
        }
        if count > 0 {
            (self.options.on_event)(Event::Recorded(count));
        }
    }

    /// The claims are gone: whatever still runs under them is to stop, and will be ignored.
    pub fn abandon_claims(&mut self) {
        self.lease.revoke();
        let (tally, fatal_error) = (self.tally, self.fatal_error.take());
        *self = Self { tally, fatal_error, ..Self::new(self.options, self.holder_name) };
    }
}
