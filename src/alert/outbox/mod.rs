//! The alerts that wait to be delivered, in one queue for each destination. A stored format.

mod burst;
mod digest;
mod queue;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::AlertContent;
use crate::settings::{AlertKind, AlertSettings, DestinationId};
use crate::time::Time;
pub use digest::AlertDigest;
use queue::DestinationQueue;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingAlert {
    pub number: u64,
    pub raised: Time,
    pub is_reminder: bool,
    pub notice: AlertContent,
    /// Present if this one stands for many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<AlertDigest>,
}

/// How a try went.
pub struct DeliveryResult {
    pub destination: DestinationId,
    pub number: u64,
    pub outcome: DeliveryOutcome,
}

#[derive(Clone)]
pub enum DeliveryOutcome {
    /// It was delivered, or refused for good. It is still owed to these recipients of a mail.
    Over(Vec<DestinationId>),
    /// It is to be tried again, and no sooner than after this.
    Failed(std::time::Duration),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Outbox {
    #[serde(rename = "lines")]
    queues: BTreeMap<DestinationId, DestinationQueue>,
    pub posted: u64,
}

impl PendingAlert {
    /// The same at each try, so that a receiver can tell a repeat.
    pub fn id(&self) -> String {
        let count = self.digest.as_ref().map(|digest| format!(".{}", digest.count));
        format!("{}.{}{}", self.raised.timestamp_micros(), self.number, count.unwrap_or_default())
    }

    /// How many alerts it stands for.
    pub fn count(&self) -> usize {
        self.digest.as_ref().map_or(1, |digest| digest.count)
    }

    /// The jobs of the alerts that it stands for.
    fn jobs(&self) -> impl Iterator<Item = &Option<String>> {
        let own = self.digest.is_none().then_some(&self.notice.job);
        self.digest.iter().flat_map(|digest| &digest.jobs).chain(own)
    }

    fn last_raised(&self) -> Time {
        self.digest.as_ref().map_or(self.raised, |digest| digest.last_raised)
    }

    /// Only alerts of one class go into one digest.
    fn class(&self) -> (AlertKind, bool) {
        (self.notice.kind, self.is_reminder)
    }
}

impl Outbox {
    pub fn post(&mut self, to: &DestinationId, notice: AlertContent, is_reminder: bool, now: Time) {
        self.posted += 1;
        let alert =
            PendingAlert { number: self.posted, raised: now, is_reminder, notice, digest: None };
        self.queues.entry(to.clone()).or_default().push(alert);
    }

    pub fn settle(&mut self, result: &DeliveryResult) {
        let Some(queue) = self.queues.get_mut(&result.destination) else { return };
        let DeliveryOutcome::Over(owed) = &result.outcome else {
            return queue.put_back(result.number);
        };
        let Some(alert) = queue.take(result.number) else { return };
        for recipient in owed {
            self.queues.entry(recipient.clone()).or_default().push(alert.clone());
        }
    }

    /// Keeps the queues within their bounds. Returns how many alerts will never be delivered.
    pub fn tidy(&mut self, settings: &AlertSettings, now: Time) -> usize {
        let mut dropped = 0;
        self.queues.retain(|to, queue| {
            let is_configured = settings.destination(to).is_some();
            dropped += if is_configured { queue.tidy(now) } else { queue.clear() };
            !queue.is_idle()
        });
        dropped
    }

    /// The next alert for each destination. It stays the next until it is settled.
    pub fn next_alerts(&mut self, now: Time) -> Vec<(DestinationId, PendingAlert)> {
        let queues = self.queues.iter_mut();
        queues.filter_map(|(to, queue)| Some((to.clone(), queue.next(now)?.clone()))).collect()
    }

    /// When the first of the alerts that are held back for a digest can go.
    pub fn next_release(&self, now: Time) -> Option<Time> {
        self.queues.values().filter_map(|queue| queue.next_release(now)).min()
    }

    /// By destination and number.
    pub fn waiting(&self) -> BTreeMap<(&DestinationId, u64), &PendingAlert> {
        let alerts = self.queues.iter().flat_map(|(to, queue)| {
            queue.alerts.iter().map(move |alert| ((to, alert.number), alert))
        });
        alerts.collect()
    }

    /// Whether the alerts that both have are in the same order.
    pub fn has_order_of(&self, other: &Self) -> bool {
        self.shared_with(other) == other.shared_with(self)
    }

    fn shared_with(&self, other: &Self) -> Vec<u64> {
        let theirs = other.waiting();
        let ours = self
            .queues
            .iter()
            .flat_map(|(to, queue)| queue.alerts.iter().map(move |alert| (to, alert.number)));
        ours.filter(|key| theirs.contains_key(key)).map(|(_, number)| number).collect()
    }

    /// Replays a stored change: adds, replaces or removes the alert with that number.
    pub fn set(&mut self, to: DestinationId, number: u64, alert: Option<PendingAlert>) {
        let alerts = &mut self.queues.entry(to).or_default().alerts;
        match (alerts.iter().position(|alert| alert.number == number), alert) {
            (Some(place), Some(alert)) => alerts[place] = alert,
            (Some(place), None) => drop(alerts.remove(place)),
            (None, alert) => alerts.extend(alert),
        }
    }
}
