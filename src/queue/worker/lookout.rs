//! Watches the other holders for signs of life.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::WorkerPresence;
use crate::store::queue::{ClaimHolder, ClaimHolderId, HeartbeatCount};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Lookout {
    /// Each one's latest beat, and when that was first seen, which is after it was sent.
    seen: HashMap<ClaimHolderId, (HeartbeatCount, Instant)>,
}

impl Lookout {
    /// The holders that have provably ended, or have been silent for their whole lease.
    pub fn find_dead(
        &mut self,
        holders: Vec<(ClaimHolder, HeartbeatCount)>,
        us: &WorkerPresence,
    ) -> Vec<(ClaimHolder, HeartbeatCount)> {
        let (earlier, now) = (std::mem::take(&mut self.seen), Instant::now());
        let others = holders.into_iter().filter(|(holder, _)| holder.id != us.holder.id);
        let is_dead = |(holder, beat): &(ClaimHolder, HeartbeatCount)| {
            let unchanged = earlier.get(&holder.id).filter(|(before, _)| before == beat);
            let since = unchanged.map_or(now, |(_, since)| *since);
            self.seen.insert(holder.id, (*beat, since));
            now - since >= holder.lease || us.has_outlived(holder)
        };
        others.filter(is_dead).collect()
    }

    pub fn sees_others(&self) -> bool {
        !self.seen.is_empty()
    }
}

/// The pauses between looks at work that others are about to finish, or that may take them hours.
#[derive(Default)]
pub struct Backoff(Duration);

impl Backoff {
    pub fn next(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.0
    }
}
