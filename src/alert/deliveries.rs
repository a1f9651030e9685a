//! Which destinations may be tried now. One that fails is paused.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tracing::{error, info};

use super::{AlertSender, DeliveryResult, PendingAlert};
use crate::settings::{AlertDestination, DestinationId};

const MOST_AT_ONCE: usize = 16;
/// Doubles with each failure in a row.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Deliveries {
    under_way: BTreeSet<DestinationId>,
    paused: BTreeSet<DestinationId>,
    /// The last pause of each destination whose last try failed.
    pauses: BTreeMap<DestinationId, Duration>,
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
        let (to, is_delivered) = (result.destination.clone(), result.is_delivered);
        self.results.push(result);
        self.under_way.remove(&to);
        let last_pause = self.pauses.remove(&to);
        if is_delivered {
            return None;
        }
        let pause = last_pause.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last * 2));
        self.pauses.insert(to.clone(), pause);
        self.paused.insert(to);
        Some(pause)
    }

    pub fn resume(&mut self, to: &DestinationId) {
        self.paused.remove(to);
    }
}

impl AlertSender {
    /// Returns whether it was delivered. A failure is no incident, or it would raise another alert.
    pub fn deliver_and_log(&self, pending: &PendingAlert, destination: &AlertDestination) -> bool {
        let result = self.deliver(pending, destination);
        let (alert, job, id) = (pending.notice.kind.to_string(), &pending.notice.job, pending.id());
        match &result {
            Ok(()) => info!(event = "alert.sent", alert, job, id, "sent an alert by {destination}"),
            Err(cause) => error!(
                event = "alert.failed",
                alert,
                job,
                id,
                "cannot send an alert by {destination}, and will try again: {cause}"
            ),
        }
        result.is_ok()
    }
}
