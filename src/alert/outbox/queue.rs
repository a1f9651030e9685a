//! The alerts for one destination: which goes next, and which go together as a digest.
//!
//! A job's alerts keep their order, in a digest too. A digest does not know its jobs, so it counts
//! as an alert of every job.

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

impl DestinationQueue {
    pub fn push(&mut self, alert: PendingAlert) {
        match self.bursts.iter_mut().find(|burst| burst.class == alert.class()) {
            Some(burst) => burst.add(&alert),
            None => self.bursts.push(AlertBurst::beginning_with(&alert)),
        }
        self.alerts.push_back(alert);
    }

    /// An alert that failed goes to the back, so that one which is always refused holds up no
    /// other job's. Its own job's follow it, to stay in order.
    pub fn settle(&mut self, number: u64, is_delivered: bool) {
        self.offered = None;
        let Some(place) = self.place_of(number) else { return };
        if is_delivered {
            self.alerts.remove(place);
        } else if self.alerts[place].digest.is_none() {
            let job = self.alerts[place].notice.job.clone();
            let follows = |alert: &PendingAlert| alert.digest.is_none() && alert.notice.job == job;
            self.alerts.make_contiguous().sort_by_key(follows);
        }
    }

    pub fn next(&mut self, now: Time) -> Option<&PendingAlert> {
        let place = self.offered.and_then(|number| self.place_of(number)).or_else(|| {
            let place = self.first_ready(now)?;
            self.merge_if_many(place);
            Some(place)
        })?;
        self.offered = Some(self.alerts[place].number);
        self.alerts.get(place)
    }

    pub fn next_release(&self, now: Time) -> Option<Time> {
        self.alerts.iter().filter_map(|alert| self.held_until(alert, now)).min()
    }

    /// Returns how many alerts it has dropped.
    pub fn tidy(&mut self, now: Time) -> usize {
        let before = self.count();
        self.alerts.retain(|alert| now - alert.raised < LONGEST_WAIT);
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

    /// The first that is neither held back, nor behind one of its job's that is.
    /// A critical alert does not wait for a digest.
    fn first_ready(&self, now: Time) -> Option<usize> {
        let (mut waiting_jobs, mut digest_waits) = (HashSet::new(), false);
        self.alerts.iter().position(|alert| {
            let is_behind = if alert.digest.is_some() {
                !waiting_jobs.is_empty()
            } else {
                waiting_jobs.contains(&alert.notice.job)
                    || (digest_waits && alert.notice.kind != AlertKind::Critical)
            };
            waiting_jobs.insert(&alert.notice.job);
            digest_waits |= alert.digest.is_some();
            !is_behind && self.held_until(alert, now).is_none()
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
            self.merge_if_many(place)
        })
    }

    /// Makes the alert at `place` a digest, if many can join it.
    fn merge_if_many(&mut self, place: usize) -> bool {
        let (first, joining) = (&self.alerts[place], self.able_to_join(place));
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
    fn able_to_join(&self, place: usize) -> HashSet<u64> {
        let class = self.alerts[place].class();
        let (mut joining, mut passed_jobs) = (HashSet::new(), HashSet::new());
        for alert in self.alerts.range(place + 1..) {
            let is_behind = match alert.digest {
                Some(_) => !passed_jobs.is_empty(),
                None => passed_jobs.contains(&alert.notice.job),
            };
            if alert.class() == class && !is_behind && self.offered != Some(alert.number) {
                joining.insert(alert.number);
            } else if alert.digest.is_some() {
                break;
            } else {
                passed_jobs.insert(&alert.notice.job);
            }
        }
        joining
    }
}
