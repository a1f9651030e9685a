//! The alerts for one destination: which goes next, and which go together as a digest.
//!
//! A job's alerts keep their order, in a digest too. So do the alerts that have no job.

use std::collections::{HashSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::PendingAlert;
use super::burst::AlertBurst;
use super::digest::{self, most_sent_singly};
use crate::settings::AlertKind;
use crate::time::{Duration, Time};

const MOST_WAITING: usize = 1_000;
const LONGEST_WAIT: Duration = Duration::days(7);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct DestinationQueue {
    pub alerts: VecDeque<PendingAlert>,
    /// The number of the alert that may be on its way, and so must stay as it is.
    #[serde(skip)]
    offered: Option<u64>,
    /// The latest of each class.
    #[serde(skip)]
    bursts: Vec<AlertBurst>,
}

/// The jobs of some alerts, whose later alerts must stay behind those.
#[derive(Default)]
struct JobsAhead<'a>(HashSet<&'a Option<String>>);

impl<'a> JobsAhead<'a> {
    fn add(&mut self, alert: &'a PendingAlert) {
        self.0.extend(alert.jobs());
    }

    fn blocks(&self, alert: &PendingAlert) -> bool {
        alert.jobs().any(|job| self.0.contains(job))
    }
}

impl DestinationQueue {
    pub fn push(&mut self, alert: PendingAlert) {
        match self.bursts.iter_mut().find(|burst| burst.class == alert.class()) {
            Some(burst) => burst.add(&alert),
            None => self.bursts.push(AlertBurst::beginning_with(&alert)),
        }
        self.alerts.push_back(alert);
    }

    pub fn take(&mut self, number: u64) -> Option<PendingAlert> {
        self.offered = None;
        self.alerts.remove(self.place_of(number)?)
    }

    /// An alert that failed goes to the back, so that one which is always refused holds up no
    /// other job's. Those of its own jobs follow it, to stay in order.
    pub fn put_back(&mut self, number: u64) {
        self.offered = None;
        let Some(place) = self.place_of(number) else { return };
        let (mut moving, mut ahead) = (HashSet::new(), JobsAhead::default());
        for alert in self.alerts.range(place..) {
            if alert.number == number || ahead.blocks(alert) {
                moving.insert(alert.number);
                ahead.add(alert);
            }
        }
        self.alerts.make_contiguous().sort_by_key(|alert| moving.contains(&alert.number));
    }

    pub fn next(&mut self, now: Time) -> Option<&PendingAlert> {
        let place = self.offered.and_then(|number| self.place_of(number)).or_else(|| {
            let place = self.first_ready(now)?;
            self.merge_if_many(place, place);
            Some(place)
        })?;
        self.offered = Some(self.alerts[place].number);
        self.alerts.get(place)
    }

    pub fn next_release(&self, now: Time) -> Option<Time> {
        let releases = self.alerts.iter().filter_map(|alert| self.held_until(alert, now));
        releases.min().filter(|_| self.may_hold_back())
    }

    /// Returns how many alerts it has dropped.
    pub fn tidy(&mut self, now: Time) -> usize {
        let before = self.count();
        self.alerts.retain(|alert| now - alert.last_raised() < LONGEST_WAIT);
        while self.alerts.len() > MOST_WAITING && self.merge_any() {}
        while self.alerts.len() > MOST_WAITING {
            // A talkative job must not push out a failure.
            let oldest = |is_it: fn(&PendingAlert) -> bool| self.alerts.iter().position(is_it);
            let place = oldest(|alert| alert.notice.kind == AlertKind::Output)
                .or_else(|| oldest(|alert| alert.digest.is_none()));
            self.alerts.remove(place.unwrap_or(0));
        }
        let waits = |burst: &AlertBurst| self.alerts.iter().any(|it| it.class() == burst.class);
        self.bursts.retain(|burst| !burst.is_over(now) || waits(burst));
        before - self.count()
    }

    /// Returns how many alerts it has dropped.
    pub fn clear(&mut self) -> usize {
        std::mem::take(self).count()
    }

    pub fn is_idle(&self) -> bool {
        self.alerts.is_empty() && self.bursts.is_empty()
    }

    fn count(&self) -> usize {
        self.alerts.iter().map(PendingAlert::count).sum()
    }

    fn place_of(&self, number: u64) -> Option<usize> {
        self.alerts.iter().position(|alert| alert.number == number)
    }

    fn burst_of(&self, alert: &PendingAlert) -> Option<&AlertBurst> {
        self.bursts.iter().find(|burst| burst.class == alert.class())
    }

    fn held_until(&self, alert: &PendingAlert, now: Time) -> Option<Time> {
        self.burst_of(alert)?.holds_until(alert, now)
    }

    /// Not while a critical alert waits, since it may have to follow one that would be held.
    fn may_hold_back(&self) -> bool {
        self.alerts.iter().all(|alert| alert.notice.kind != AlertKind::Critical)
    }

    /// The first that is neither held back, nor behind one of its job's that is.
    fn first_ready(&self, now: Time) -> Option<usize> {
        let (may_hold_back, mut ahead) = (self.may_hold_back(), JobsAhead::default());
        self.alerts.iter().position(|alert| {
            let is_held = may_hold_back && self.held_until(alert, now).is_some();
            let waits = is_held || ahead.blocks(alert);
            if waits {
                ahead.add(alert);
            }
            !waits
        })
    }

    /// Merges the alerts of some class from the last digest on. False if none has many there.
    fn merge_any(&mut self) -> bool {
        let last_digest = self.alerts.iter().rposition(|alert| alert.digest.is_some());
        let mut tried = Vec::new();
        (last_digest.unwrap_or(0)..self.alerts.len()).any(|place| {
            let alert = &self.alerts[place];
            if tried.contains(&alert.class()) || self.offered == Some(alert.number) {
                return false;
            }
            tried.push(alert.class());
            self.merge_if_many(place, 0)
        })
    }

    /// Makes the alert at `place` a digest, if many can join it.
    /// It is going to pass the first `passing` alerts of the queue.
    fn merge_if_many(&mut self, place: usize, passing: usize) -> bool {
        let (first, joining) = (&self.alerts[place], self.able_to_join(place, passing));
        let burst = self.burst_of(first).filter(|burst| burst.is_large());
        let is_many = burst.is_some() || joining.len() >= most_sent_singly(first.notice.kind);
        if joining.is_empty() || !is_many {
            return false;
        }
        let in_burst = burst.map_or(0, |burst| burst.count);
        let later = self.alerts.split_off(place + 1).into_iter();
        let (others, rest): (Vec<_>, _) = later.partition(|alert| joining.contains(&alert.number));
        digest::merge(&mut self.alerts[place], &others, in_burst);
        self.alerts.extend(rest);
        true
    }

    /// The numbers of the later alerts of its class that would pass none of their own job's.
    fn able_to_join(&self, place: usize, passing: usize) -> HashSet<u64> {
        let class = self.alerts[place].class();
        let (mut joining, mut ahead) = (HashSet::new(), JobsAhead::default());
        self.alerts.range(..passing).for_each(|alert| ahead.add(alert));
        for alert in self.alerts.range(place + 1..) {
            if alert.class() == class && !ahead.blocks(alert) && self.offered != Some(alert.number)
            {
                joining.insert(alert.number);
            } else {
                ahead.add(alert);
            }
        }
        joining
    }
}
