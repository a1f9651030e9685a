//! Which destinations may be tried now. One that fails is paused.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tracing::{error, info};

use super::{AlertSender, DeliveryFailure, DeliveryOutcome, DeliveryResult, PendingAlert};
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
        let (to, outcome) = (result.destination.clone(), result.outcome.clone());
        self.results.push(result);
        self.under_way.remove(&to);
        let last_pause = self.pauses.remove(&to);
        let DeliveryOutcome::Failed(asked_for) = outcome else { return None };
        let pause = last_pause.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last * 2));
        self.pauses.insert(to.clone(), pause);
        self.paused.insert(to);
        Some(pause.max(asked_for))
    }

    pub fn resume(&mut self, to: &DestinationId) {
        self.paused.remove(to);
    }
}

impl AlertSender {
    /// A mail's recipient that has alerts `waiting` for it alone gets this one behind those.
    pub fn deliver_in_order(
        &self,
        pending: &PendingAlert,
        destination: &AlertDestination,
        waiting: &BTreeSet<DestinationId>,
    ) -> DeliveryOutcome {
        let recipients = match destination {
            AlertDestination::Mail(recipients) if recipients.len() > 1 => recipients,
            _ => return self.deliver_and_log(pending, destination),
        };
        let alone = |recipient: &String| AlertDestination::Mail(vec![recipient.clone()]).id();
        let (behind, others): (Vec<_>, Vec<_>) =
            recipients.iter().cloned().partition(|it| waiting.contains(&alone(it)));
        let mut outcome = DeliveryOutcome::Over(Vec::new());
        if !others.is_empty() {
            outcome = self.deliver_and_log(pending, &AlertDestination::Mail(others));
        }
        if let DeliveryOutcome::Over(owed) = &mut outcome {
            owed.extend(behind.iter().map(alone));
        }
        outcome
    }

    /// A failure is no incident, or it would raise another alert.
    fn deliver_and_log(
        &self,
        pending: &PendingAlert,
        destination: &AlertDestination,
    ) -> DeliveryOutcome {
        let (alert, job, id) = (pending.notice.kind.to_string(), &pending.notice.job, pending.id());
        let log_failure = |to: &AlertDestination, failure: &DeliveryFailure| {
            if failure.is_permanent {
                error!(
                    event = "alert.refused",
                    alert, job, id, "an alert by {to} was refused for good: {failure}"
                );
            } else {
                error!(
                    event = "alert.failed",
                    alert, job, id, "cannot send an alert by {to}, and will try again: {failure}"
                );
            }
        };
        match self.deliver(pending, destination) {
            Ok(unreached) => {
                info!(event = "alert.sent", alert, job, id, "sent an alert by {destination}");
                let still_owed = |(recipient, failure): (String, DeliveryFailure)| {
                    let alone = AlertDestination::Mail(vec![recipient]);
                    log_failure(&alone, &failure);
                    (!failure.is_permanent).then(|| alone.id())
                };
                DeliveryOutcome::Over(unreached.into_iter().filter_map(still_owed).collect())
            }
            Err(failure) => {
                log_failure(destination, &failure);
                if failure.is_permanent {
                    DeliveryOutcome::Over(Vec::new())
                } else {
                    DeliveryOutcome::Failed(failure.retry_after.unwrap_or_default())
                }
            }
        }
    }
}
