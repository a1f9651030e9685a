//! Where the rest of the daemon hands over what is to be alerted or pinged. Nothing here waits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, watch};
use tracing::warn;

use super::{AlertCommandRunner, AlertEvent, Incident, Ping, PingSignal, RunEnded};
use crate::host;
use crate::model::{Ending, HealthProblem, InstanceId, Job, RunId};
use crate::settings::Settings;

/// Enough for every job of the largest configuration to end at once.
const MOST_ITEMS: usize = 100_000;

#[derive(Clone)]
pub struct AlertInbox {
    settings: watch::Receiver<Arc<Settings>>,
    unread: Arc<Mutex<Unread>>,
    /// Notified of each new item.
    pub arrivals: Arc<Notify>,
    pub runner: AlertCommandRunner,
}

#[derive(Default)]
struct Unread {
    events: Vec<AlertEvent>,
    pings: Vec<Ping>,
    /// How many items found no room.
    dropped: usize,
}

impl AlertInbox {
    pub fn new(settings: watch::Receiver<Arc<Settings>>) -> Self {
        let runner = AlertCommandRunner::default();
        Self { settings, unread: Arc::default(), arrivals: Arc::default(), runner }
    }

    /// Logs it, and alerts it.
    pub fn report(&self, incident: Incident) {
        incident.log();
        self.add_event(|| incident.alert_event(host::now()));
    }

    /// All that the node has now. `only` are the instances that its command line named.
    pub fn set_problems(
        &self,
        only: &BTreeSet<InstanceId>,
        problems: &BTreeMap<String, HealthProblem>,
    ) {
        let instances: Vec<_> = only.iter().map(ToString::to_string).collect();
        self.add_event(|| AlertEvent::of_troubles(instances.join(" "), problems, host::now()));
    }

    pub fn run_started(&self, job: &Job) {
        self.add_ping(|| Some(Ping::new(job.ping.as_ref()?, PingSignal::Start, "")));
    }

    pub fn run_ended(&self, job: &Job, run: RunId, ending: &Ending, will_retry: bool) {
        let ended = || RunEnded { job: job.name.clone(), run, ending: ending.clone(), will_retry };
        self.add_ping(|| Some(Ping::of_ending(job.ping.as_ref()?, &ended())));
        self.add_event(|| AlertEvent::Ended(ended()));
    }

    pub fn take_events(&self) -> Vec<AlertEvent> {
        let mut unread = self.unread();
        if let alerts @ 1.. = std::mem::take(&mut unread.dropped) {
            warn!(event = "alert.dropped", alerts, "{alerts} events came too fast to alert");
        }
        std::mem::take(&mut unread.events)
    }

    pub fn take_pings(&self) -> Vec<Ping> {
        std::mem::take(&mut self.unread().pings)
    }

    fn add_event(&self, event: impl FnOnce() -> AlertEvent) {
        if !self.settings.borrow().alerts.rules.is_empty() {
            self.add(|unread| unread.events.push(event()));
        }
    }

    fn add_ping(&self, ping: impl FnOnce() -> Option<Ping>) {
        // After a reload, a run that was under way still has the `ping` that it began with.
        if let Some(ping) = ping().filter(|_| !self.settings.borrow().alerts.is_silent()) {
            self.add(|unread| unread.pings.push(ping));
        }
    }

    fn add(&self, add: impl FnOnce(&mut Unread)) {
        let mut unread = self.unread();
        if unread.events.len() + unread.pings.len() < MOST_ITEMS {
            add(&mut unread);
        } else {
            unread.dropped += 1;
        }
        self.arrivals.notify_one();
    }

    fn unread(&self) -> MutexGuard<'_, Unread> {
        self.unread.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
