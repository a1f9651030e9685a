//! One try at delivering an alert to a destination of any kind.

use std::collections::BTreeSet;
use std::sync::Arc;

use tracing::{error, info};

use super::message::AlertMessage;
use super::{AlertCommandRunner, DeliveryFailure, DeliveryOutcome, PendingAlert};
use super::{command, mail, webhook};
use crate::settings::{AlertDestination, DestinationId, Settings};

/// All that it takes to deliver.
pub struct AlertSender {
    pub settings: Arc<Settings>,
    /// The name that alerts give as their host.
    pub host: String,
    pub runner: AlertCommandRunner,
}

impl AlertSender {
    /// One try. Returns the recipients that a mail did not reach, if it reached others.
    pub fn deliver(
        &self,
        alert: &PendingAlert,
        destination: &AlertDestination,
    ) -> Result<Vec<(String, DeliveryFailure)>, DeliveryFailure> {
        let message = AlertMessage::of(alert, &self.settings, &self.host);
        match destination {
            AlertDestination::Mail(recipients) => mail::send(&message, recipients, self),
            AlertDestination::Webhook(url, format) => {
                webhook::send(&message, &self.settings.web_address(url)?, *format)
                    .map(|()| Vec::new())
            }
            AlertDestination::Command(command) => {
                Ok(command::send(&message, command, self).map(|()| Vec::new())?)
            }
        }
    }

    /// One try, which is logged. A mail's recipient with alerts `waiting` in a queue of its own is
    /// left out, and gets this one after those.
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

    /// A failure is only logged: as an incident, it would raise another alert.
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
                    alert,
                    job,
                    id,
                    "an alert by {to} was refused, and will not be tried again: {failure}"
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
