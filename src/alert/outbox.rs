//! The alerts that wait to be delivered, in one line for each destination. A stored format.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::AlertContent;
use crate::settings::{AlertKind, AlertSettings, DestinationId};
use crate::time::{Duration, Time};

const MOST_PER_DESTINATION: usize = 1_000;
const LONGEST_WAIT: Duration = Duration::days(7);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingAlert {
    pub number: u64,
    pub raised: Time,
    pub is_reminder: bool,
    pub notice: AlertContent,
}

/// How a try went.
pub struct DeliveryResult {
    pub destination: DestinationId,
    pub number: u64,
    pub is_delivered: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Outbox {
    lines: BTreeMap<DestinationId, VecDeque<PendingAlert>>,
    posted: u64,
    #[serde(skip)]
    dropped: usize,
}

impl PendingAlert {
    /// The same at each try, so that a receiver can tell a repeat.
    pub fn id(&self) -> String {
        format!("{}.{}", self.raised.timestamp_micros(), self.number)
    }
}

impl Outbox {
    pub fn post(
        &mut self,
        to: &DestinationId,
        notice: AlertContent,
        is_reminder: bool,
        raised: Time,
    ) {
        self.posted += 1;
        let line = self.lines.entry(to.clone()).or_default();
        line.push_back(PendingAlert { number: self.posted, raised, is_reminder, notice });
        if line.len() > MOST_PER_DESTINATION {
            // A talkative job must not push out a failure.
            let output = line.iter().position(|alert| alert.notice.kind == AlertKind::Output);
            line.remove(output.unwrap_or(0));
            self.dropped += 1;
        }
    }

    /// An alert that failed goes to the back, so that one which is always refused holds up no
    /// other job's. Its own job's follow it, to stay in order.
    pub fn settle(&mut self, result: &DeliveryResult) {
        let Some(line) = self.lines.get_mut(&result.destination) else { return };
        let Some(place) = line.iter().position(|l| l.number == result.number) else { return };
        if result.is_delivered {
            line.remove(place);
        } else {
            let job = line[place].notice.job.clone();
            line.make_contiguous().sort_by_key(|alert| alert.notice.job == job);
        }
    }

    /// Drops what is too old or has lost its destination. Returns how many have gone undelivered
    /// since the last call.
    pub fn tidy(&mut self, settings: &AlertSettings, now: Time) -> usize {
        self.lines.retain(|to, line| {
            let (before, is_configured) = (line.len(), settings.destination(to).is_some());
            line.retain(|alert| is_configured && now - alert.raised < LONGEST_WAIT);
            self.dropped += before - line.len();
            !line.is_empty()
        });
        std::mem::take(&mut self.dropped)
    }

    /// The next alert for each destination.
    pub fn next_alerts(&self) -> impl Iterator<Item = (DestinationId, PendingAlert)> {
        self.lines.iter().filter_map(|(to, line)| Some((to.clone(), line.front()?.clone())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn destination() -> DestinationId {
        serde_json::from_str("\"chat\"").unwrap()
    }

    fn post(outbox: &mut Outbox, job: &str, kind: AlertKind) {
        let notice = AlertContent::of_job(kind, job, &kind.to_string(), Time::UNIX_EPOCH, "why");
        outbox.post(&destination(), notice, false, Time::UNIX_EPOCH);
    }

    fn waiting(outbox: &Outbox) -> Vec<&str> {
        outbox.lines[&destination()].iter().map(|alert| &*alert.notice.summary).collect()
    }

    #[test]
    fn a_refused_alert_lets_other_jobs_pass_but_not_its_own() {
        let mut outbox = Outbox::default();
        post(&mut outbox, "a", AlertKind::Failed);
        post(&mut outbox, "a", AlertKind::Recovered);
        post(&mut outbox, "b", AlertKind::Failed);
        outbox.settle(&DeliveryResult {
            destination: destination(),
            number: 1,
            is_delivered: false,
        });
        assert_eq!(waiting(&outbox), ["b failed", "a failed", "a recovered"]);
    }

    #[test]
    fn a_full_line_loses_output_before_failures() {
        let mut outbox = Outbox::default();
        post(&mut outbox, "a", AlertKind::Failed);
        (0..2_000).for_each(|_| post(&mut outbox, "b", AlertKind::Output));
        assert_eq!((waiting(&outbox).len(), waiting(&outbox)[0]), (1_000, "a failed"));
        assert_eq!(outbox.dropped, 1_001);
    }
}
