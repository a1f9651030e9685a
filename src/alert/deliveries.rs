//! Which destinations may be tried now. One that fails is paused.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{DeliveryOutcome, DeliveryResult};
use crate::settings::DestinationId;

const MOST_AT_ONCE: usize = 16;
/// Doubles with each failure in a row.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Deliveries {
    under_way: BTreeSet<DestinationId>,
    paused: BTreeSet<DestinationId>,
    /// The last pause of each destination whose last try failed.
    last_pauses: BTreeMap<DestinationId, Duration>,
    /// Those that the outbox has not had yet.
    results: Vec<DeliveryResult>,
}

impl Deliveries {
    pub fn take_results(&mut self) -> Vec<DeliveryResult> {
        std::mem::take(&mut self.results)
    }

    pub fn is_idle(&self) -> bool {
        self.under_way.is_empty()
    }

    /// False if the destination is not free.
    pub fn begin(&mut self, to: &DestinationId) -> bool {
        self.under_way.len() < MOST_AT_ONCE
            && !self.paused.contains(to)
            // Until it has the result, the outbox still offers the alert that was just tried.
            && self.results.iter().all(|result| result.destination != *to)
            && self.under_way.insert(to.clone())
    }

    /// After a failure, returns how long to wait before [`Self::resume`].
    pub fn end(&mut self, result: DeliveryResult) -> Option<Duration> {
        let (to, outcome) = (result.destination.clone(), result.outcome.clone());
        self.results.push(result);
        self.under_way.remove(&to);
        let last_pause = self.last_pauses.remove(&to);
        let DeliveryOutcome::Failed(asked_for) = outcome else { return None };
        let pause = last_pause.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last * 2));
        self.last_pauses.insert(to.clone(), pause);
        self.paused.insert(to);
        Some(pause.max(asked_for))
    }

    pub fn resume(&mut self, to: &DestinationId) {
        self.paused.remove(to);
    }
}
