//! How many items to claim ahead. A commit costs as much as a short item, so short ones are
//! claimed and recorded in batches. Long ones are not, or one process could hoard them.

use std::time::{Duration, Instant};

use super::buffer::CompletedItem;

/// So much work is claimed ahead, and a result waits no longer for others to share its commit.
pub const HORIZON: Duration = Duration::from_millis(50);
/// After an item that takes longer, its result is recorded before the next one begins.
const SHORT: Duration = Duration::from_millis(20);
/// When nothing has finished for this long, the items claimed ahead go back.
const STALL: Duration = Duration::from_millis(200);
const MOST_ITEMS_AHEAD: usize = 2048;
const MOST_BYTES_AHEAD: usize = 8 << 20;

pub struct PrefetchPolicy {
    workers: usize,
    ahead: usize,
    claims_singly: bool,
    last_progress: Instant,
}

impl PrefetchPolicy {
    pub fn new(workers: usize, now: Instant) -> Self {
        Self { workers, ahead: 0, claims_singly: false, last_progress: now }
    }

    /// How many items to have running or waiting.
    pub fn target(&self) -> usize {
        self.workers + self.ahead
    }

    /// With no more than this waiting, it is time to claim again.
    pub fn low_water(&self) -> usize {
        self.ahead / 4
    }

    pub fn stalls_at(&self) -> Instant {
        self.last_progress + STALL
    }

    pub fn observe(&mut self, done: &[CompletedItem], now: Instant) {
        let took = done.iter().map(|done| done.took).sum();
        self.learn(done.len(), took, done.iter().map(|done| done.item.text.len()).sum(), now);
    }

    pub fn claim_singly(&mut self, singly: bool) {
        self.claims_singly = singly;
        if singly {
            self.ahead = 0;
        }
    }

    fn learn(&mut self, count: usize, took: Duration, bytes: usize, now: Instant) {
        if count == 0 && now < self.stalls_at() {
            return;
        }
        let fitting = |span: Duration| span.as_nanos() * count as u128 / took.as_nanos().max(1);
        let each = if fitting(SHORT) > 0 && !self.claims_singly { fitting(HORIZON) } else { 0 };
        let by_time = usize::try_from(each).unwrap_or(usize::MAX).saturating_mul(self.workers);
        let by_size = MOST_BYTES_AHEAD * count / bytes.max(1);
        // Grows step by step, since one quick item proves little.
        let by_growth = self.ahead + 2 * count;
        self.ahead = by_time.min(by_size).min(by_growth).min(MOST_ITEMS_AHEAD);
        self.last_progress = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How far ahead two workers claim after each round of items of this length and size.
    fn ahead(took: Duration, bytes: usize, now: Instant) -> (Vec<usize>, PrefetchPolicy) {
        let mut prefetch = PrefetchPolicy::new(2, now);
        let round = |_| {
            let count = prefetch.target();
            prefetch.learn(count, took * u32::try_from(count).unwrap(), bytes * count, now);
            prefetch.ahead
        };
        ((0..8).map(round).collect(), prefetch)
    }

    #[test]
    fn batches_grow_only_as_far_as_items_prove_short_and_small() {
        let now = Instant::now();
        assert_eq!(ahead(Duration::from_millis(21), 10, now).0, [0; 8]);
        assert_eq!(
            ahead(Duration::from_millis(1), 10, now).0,
            [4, 16, 52, 100, 100, 100, 100, 100]
        );
        assert_eq!(ahead(Duration::ZERO, 0, now).0, [4, 16, 52, 160, 484, 1456, 2048, 2048]);
        assert_eq!(ahead(Duration::ZERO, 64 << 10, now).0.last(), Some(&128));
    }

    #[test]
    fn a_long_item_after_short_ones_ends_the_batching() {
        let now = Instant::now();
        let mut prefetch = ahead(Duration::from_millis(1), 10, now).1;
        prefetch.learn(0, Duration::ZERO, 0, now + STALL / 2);
        assert_eq!(prefetch.target(), 102);
        prefetch.learn(0, Duration::ZERO, 0, now + STALL);
        assert_eq!(prefetch.target(), 2);
    }
}
