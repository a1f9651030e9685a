//! Where the rest of the daemon hands over what is to be alerted or pinged.
//!
//! An event is in the spool when the call returns, so it outlasts a daemon that is killed then.
//! It is also kept in memory for a moment, in case the disk is full or the folder goes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, watch};
use tracing::warn;

use super::spool::{AlertSpool, EventBatch, PendingBatches};
use super::{AlertCommandRunner, AlertEvent, Incident, Ping, PingSignal, RunEnded};
use crate::host;
use crate::model::{HealthProblem, InstanceId, Job, OpenRun, Outcome, RecordedEnd};
use crate::settings::Settings;

/// Enough for every job of the largest configuration to end at once.
const MOST_ITEMS: usize = 100_000;

#[derive(Clone)]
pub struct AlertInbox {
    settings: watch::Receiver<Arc<Settings>>,
    spool: AlertSpool,
    contents: Arc<Mutex<InboxContents>>,
    /// Notified of each new item.
    pub arrivals: Arc<Notify>,
    pub runner: AlertCommandRunner,
}

#[derive(Default)]
struct InboxContents {
    events: Vec<AlertEvent>,
    /// Has the first `spooled` events.
    batch: Option<EventBatch>,
    spooled: usize,
    /// Why it does not have the rest.
    failure: Option<io::Error>,
    pending_batches: PendingBatches,
    pings: Vec<Ping>,
    /// How many items found no room.
    dropped: usize,
}

pub struct ClosedBatch {
    /// Whether the node on duty should not wait for its next heartbeat.
    pub is_urgent: bool,
    /// The events that the spool does not have, and why.
    pub unspooled: Option<(Vec<AlertEvent>, io::Error)>,
}

impl AlertInbox {
    pub fn new(settings: watch::Receiver<Arc<Settings>>) -> Self {
        let spool = AlertSpool::of(&settings.borrow().folder());
        let runner = AlertCommandRunner::default();
        Self { settings, spool, contents: Arc::default(), arrivals: Arc::default(), runner }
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
        self.add_event(|| AlertEvent::of_problems(instances.join(" "), problems, host::now()));
    }

    /// Only regular runs ping, since a ping says that the job is keeping up.
    pub fn run_started(&self, job: &Job, run: &OpenRun) {
        let address = job.ping.as_ref().filter(|_| run.attempt.task.is_regular());
        self.add_ping(|| Some(Ping::new(address?, PingSignal::Start, "")));
    }

    /// It may be handed over again: the alerts take in each run's end only once.
    pub fn run_ended(
        &self,
        job: &Job,
        RecordedEnd { run, ending, retry_at, last_success, has_regular_setback, .. }: &RecordedEnd,
    ) {
        // Its file had changed, and gets another run.
        if ending.outcome == Outcome::Skipped {
            return;
        }
        let is_extra = !run.attempt.task.is_regular();
        let ended = || RunEnded {
            job: job.name.clone(),
            run: run.id,
            ending: ending.clone(),
            will_retry: retry_at.is_some(),
            file: run.attempt.task.file.as_ref().map(|file| file.name.clone()),
            is_extra,
            last_success: *last_success,
            has_regular_setback: *has_regular_setback,
        };
        self.add_ping(|| Some(Ping::of_ending(job.ping.as_ref().filter(|_| !is_extra)?, &ended())));
        self.add_event(|| AlertEvent::Ended(ended()));
    }

    /// Lets the node on duty collect the events so far. None if there are none.
    pub fn close_batch(&self) -> Option<ClosedBatch> {
        let mut contents = self.contents();
        if let alerts @ 1.. = std::mem::take(&mut contents.dropped) {
            warn!(
                event = "alert.dropped",
                alerts, "events came faster than they could be alerted: {alerts} dropped"
            );
        }
        let (mut events, spooled) =
            (std::mem::take(&mut contents.events), std::mem::take(&mut contents.spooled));
        if events.is_empty() {
            return None;
        }
        let is_urgent =
            !events.iter().all(AlertEvent::is_routine) || contents.pending_batches.calls_for_wake();
        if contents.batch.take().is_some_and(EventBatch::close) {
            events.drain(..spooled);
        }
        let failure = contents.failure.take().unwrap_or(io::ErrorKind::NotFound.into());
        Some(ClosedBatch {
            is_urgent,
            unspooled: (!events.is_empty()).then_some((events, failure)),
        })
    }

    pub fn take_pings(&self) -> Vec<Ping> {
        std::mem::take(&mut self.contents().pings)
    }

    fn add_event(&self, event: impl FnOnce() -> AlertEvent) {
        if !self.settings.borrow().alerts.rules.is_empty() {
            self.add(|contents| contents.push_event(event(), &self.spool));
        }
    }

    fn add_ping(&self, ping: impl FnOnce() -> Option<Ping>) {
        // After a reload, a run that was under way still has the `ping` that it began with.
        if let Some(ping) = ping().filter(|_| !self.settings.borrow().alerts.is_silent()) {
            self.add(|contents| contents.pings.push(ping));
        }
    }

    fn add(&self, add: impl FnOnce(&mut InboxContents)) {
        let mut contents = self.contents();
        if contents.events.len() + contents.pings.len() < MOST_ITEMS {
            add(&mut contents);
        } else {
            contents.dropped += 1;
        }
        self.arrivals.notify_one();
    }

    fn contents(&self) -> MutexGuard<'_, InboxContents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl InboxContents {
    fn push_event(&mut self, event: AlertEvent, spool: &AlertSpool) {
        // After a failure the rest go by memory too, which keeps them in order.
        if self.failure.is_none() {
            self.failure = self.append(&event, spool).err();
        }
        self.events.push(event);
    }

    fn append(&mut self, event: &AlertEvent, spool: &AlertSpool) -> io::Result<()> {
        let batch = self.batch.take().map_or_else(|| self.pending_batches.begin(spool), Ok)?;
        self.batch.insert(batch).append(event)?;
        self.spooled += 1;
        Ok(())
    }
}
