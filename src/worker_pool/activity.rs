//! What a queue's workers tell the daemon, and which of that is alerted.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tracing::{debug, warn};

use crate::queue::{Event, excerpt};
use crate::time::rounded_duration;

/// Failures that follow each other are reported together.
const REPORT_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct PoolActivity {
    pub has_recorded: bool,
    /// Each busy worker's item, and when it began.
    running: HashMap<usize, (Instant, String)>,
    /// How many have not been reported, and the last of them.
    failures: Option<(u64, String)>,
    reported_at: Option<Instant>,
}

impl PoolActivity {
    /// Returns whether there is something new to report.
    pub fn note(&mut self, event: Event) -> bool {
        match event {
            Event::Recorded(_) => self.has_recorded = true,
            Event::Began { item, worker } => {
                drop(self.running.insert(worker, (Instant::now(), excerpt(item))))
            }
            Event::Ended { worker, .. } => drop(self.running.remove(&worker)),
            Event::Failed { .. } => {
                let earlier = self.failures.take().map_or(0, |(count, _)| count);
                self.failures = Some((earlier + 1, event.to_string()));
                return earlier == 0;
            }
            _ => {}
        }
        false
    }

    pub fn take_failures(&mut self, queue: &str) -> Option<String> {
        let (count, last) = self
            .failures
            .take_if(|_| self.reported_at.is_none_or(|it| it.elapsed() > REPORT_PAUSE))?;
        self.reported_at = Some(Instant::now());
        Some(if count == 1 {
            format!("in queue {queue}, {last}")
        } else {
            format!("in queue {queue}, {count} items failed. The last: {last}")
        })
    }

    /// Names the oldest item, if it has been running for so long.
    pub fn stuck_item(&self, queue: &str, stuck_after: Duration) -> Option<String> {
        let (_, item) =
            self.running.values().min().filter(|(began, _)| began.elapsed() > stuck_after)?;
        let length = rounded_duration(crate::time::Duration::from_std(stuck_after).ok()?);
        Some(format!("in queue {queue}, {item:?} is stuck: it has been running for over {length}"))
    }
}

pub(super) fn log(queue: &str, event: Event) {
    match event {
        Event::Began { .. }
        | Event::Ended { .. }
        | Event::RateChanged(_)
        | Event::AwaitingRetry { .. } => {}
        Event::Recorded(items) => debug!(event = "queue.recorded", queue, items, "{event}"),
        Event::Failed { item, .. } => {
            warn!(event = "item.failed", queue, item = excerpt(item), "{event}");
        }
        Event::Interrupted { item } => {
            warn!(event = "item.interrupted", queue, item = excerpt(item), "{event}");
        }
        Event::Reclaimed { worker, items } => {
            warn!(event = "queue.reclaimed", queue, worker, items, "{event}");
        }
        Event::Evicted => warn!(event = "queue.evicted", queue, "{event}"),
        Event::DatabaseLost { .. } | Event::DatabaseRecovered => {
            debug!(event = "queue.database", queue, "{event}");
        }
    }
}
