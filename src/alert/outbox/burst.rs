//! Notices that many jobs raise the same kind of alert at once. Their alerts are then held back
//! until the burst is over, so that one digest has them all, however fast the destination is.

use std::collections::HashSet;

use super::PendingAlert;
use super::digest::most_sent_singly;
use crate::settings::AlertKind;
use crate::time::{Duration, Time};

/// A pause this long ends a burst.
const QUIET: Duration = Duration::seconds(5);
/// A burst that goes on gets a digest this often.
const LONGEST_HOLD: Duration = Duration::minutes(1);

/// Alerts of one class for one destination, each soon after the last.
#[derive(Clone, Debug)]
pub(super) struct AlertBurst {
    pub class: (AlertKind, bool),
    pub count: usize,
    last: Time,
    /// Only as many as it takes to know that they are many. One busy job is never held back.
    jobs: HashSet<Option<String>>,
}

impl AlertBurst {
    pub fn beginning_with(alert: &PendingAlert) -> Self {
        let jobs = HashSet::from([alert.notice.job.clone()]);
        Self { class: alert.class(), count: 1, last: alert.raised, jobs }
    }

    pub fn add(&mut self, alert: &PendingAlert) {
        if self.is_over(alert.raised) {
            *self = Self::beginning_with(alert);
            return;
        }
        (self.count, self.last) = (self.count + 1, alert.raised);
        if !self.is_large() {
            self.jobs.insert(alert.notice.job.clone());
        }
    }

    pub fn is_large(&self) -> bool {
        self.jobs.len() > most_sent_singly(self.class.0)
    }

    /// Also true once the clock has been set back.
    pub fn is_over(&self, now: Time) -> bool {
        (now - self.last).abs() >= QUIET
    }

    /// None if the alert can go now.
    pub fn holds_until(&self, alert: &PendingAlert, now: Time) -> Option<Time> {
        let until = (self.last + QUIET).min(alert.raised + LONGEST_HOLD);
        (self.is_large() && !self.is_over(now) && now < until).then_some(until)
    }
}
