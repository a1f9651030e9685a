//! The duty of one node of a host: keeping the ledger, one round at a time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tracing::{debug, warn};

use super::ledger::{Ledger, Scene};
use super::spool::{self, AlertSpool};
use super::survey::{Standing, Survey};
use super::{AlertEvent, DeliveryResult, PendingAlert};
use crate::folder::Lock;
use crate::host;
use crate::model::{InstanceId, Job};
use crate::settings::{DestinationId, Settings};
use crate::store::{ControlState, InstanceControl, Store};
use crate::time::{Duration, Time};

/// Between surveys; a short `fresh_within` shortens it.
const LONGEST_REST: Duration = Duration::minutes(1);
/// By then, any news of a run's end has arrived.
const SETTLING: Duration = Duration::minutes(1);
/// An instance may lack a daemon for so long, beyond one heartbeat.
const RESTART: Duration = Duration::seconds(2);

pub struct AlertDispatcher {
    _duty: Lock,
    opened: Time,
    host_id: String,
    spool: AlertSpool,
    ledger: Ledger,
    /// As the state folder has it. With the disk full, alerts go on from memory.
    saved: Ledger,
    is_saving_in_vain: bool,
    settings: Arc<Settings>,
    jobs: HashMap<String, Arc<Job>>,
    /// The instances that have an enabled job.
    in_use: BTreeSet<InstanceId>,
    shortest_freshness: Option<Duration>,
    last_survey: Option<Time>,
}

/// What a round takes in, besides the news that other nodes have left.
pub struct AlertInputs {
    pub settings: Arc<Settings>,
    pub news: Vec<AlertEvent>,
    pub receipts: Vec<DeliveryResult>,
    /// None while the database is not to be asked.
    pub control_state: Option<ControlState>,
}

impl AlertDispatcher {
    pub fn open(duty: Lock, settings: Arc<Settings>, host_id: String) -> Self {
        let spool = AlertSpool::of(&settings.folder());
        let ledger = spool.ledger();
        let mut desk = Self {
            _duty: duty,
            opened: host::now(),
            host_id,
            spool,
            saved: ledger.clone(),
            ledger,
            is_saving_in_vain: false,
            settings,
            jobs: HashMap::new(),
            in_use: BTreeSet::new(),
            shortest_freshness: None,
            last_survey: None,
        };
        desk.index_jobs();
        desk
    }

    /// Returns the next letter for each destination.
    pub async fn round(&mut self, errands: AlertInputs) -> Vec<(DestinationId, PendingAlert)> {
        if !Arc::ptr_eq(&self.settings, &errands.settings) {
            self.settings = errands.settings;
            self.index_jobs();
        }
        errands.receipts.iter().for_each(|receipt| self.ledger.outbox.settle(receipt));
        let batches = self.spool.batches();
        // Read after the news were taken, so that it is never the older of the two.
        let standings =
            if errands.control_state.is_some() { self.survey().await } else { Vec::new() };

        let (now, alerts) = (host::now(), &self.settings.alerts);
        let scene = Scene { rules: &alerts.rules, jobs: &self.jobs, now };
        self.ledger.follow_renames(&scene);
        let left = batches.iter().flat_map(|path| spool::read::<Vec<AlertEvent>>(path));
        left.chain(errands.news).for_each(|news| self.ledger.hear(news, &scene));
        if let Some(control_state) = &errands.control_state {
            self.ledger.see_control_state(control_state, &scene);
            let heartbeat = control_state.heartbeat.unwrap_or(self.settings.heartbeat);
            let not_before = now + heartbeat.max(Duration::seconds(5)) + RESTART;
            for (&id, news) in &control_state.instances {
                self.ledger.see_instance(id, self.lacks_daemon(id, news, now), not_before, &scene);
            }
        }
        for standing in &standings {
            self.ledger.see_standing(standing, self.opened.max(now - SETTLING), &scene);
        }
        self.ledger.review(&scene);
        if let alerts @ 1.. = self.ledger.outbox.tidy(alerts, now) {
            warn!(event = "alert.dropped", alerts, "{alerts} alerts will never be delivered");
        }

        self.save();
        for path in batches {
            let _ = std::fs::remove_file(path);
        }
        self.ledger.outbox.fronts().collect()
    }

    /// Another node's, which is dead or frozen and so cannot say it itself.
    fn lacks_daemon(&self, id: InstanceId, news: &InstanceControl, now: Time) -> bool {
        let is_run = || match self.settings.folder().owner(id) {
            Some(pid) if pid.cast_unsigned() == std::process::id() => true,
            _ if self.settings.lease.is_some() => news.leased_until.is_some(),
            owner => owner.is_some() && news.alive_until.is_none_or(|until| now < until),
        };
        self.in_use.contains(&id) && !news.stopped && !is_run()
    }

    fn index_jobs(&mut self) {
        let jobs = &self.settings.jobs;
        self.in_use = jobs.iter().filter(|job| job.enabled).map(|job| job.instance).collect();
        self.jobs = jobs.iter().map(|job| (job.name.clone(), job.clone())).collect();
        self.shortest_freshness = jobs.iter().filter_map(|job| job.fresh_within).min();
    }

    /// Empty unless one is due. The first also looks for failures whose news a crash has lost.
    async fn survey(&mut self) -> Vec<Standing> {
        let rest = self.shortest_freshness.map_or(LONGEST_REST, |f| LONGEST_REST.min(f / 10));
        let has_cause = self.shortest_freshness.is_some() || self.ledger.has_troubled_jobs();
        let now = host::now();
        let is_due = self.last_survey.is_none_or(|last| has_cause && (now - last).abs() >= rest);
        if !is_due || self.settings.alerts.rules.is_empty() {
            return Vec::new();
        }
        let with_failures = self.last_survey.is_none();
        let survey = Survey { jobs: &self.jobs, host_id: &self.host_id, now, with_failures };
        let store = Store::new(self.settings.database.clone(), &self.settings.company);
        let standings = store.closing(survey.read(&store)).await;
        match &standings {
            Ok(_) => self.last_survey = Some(now),
            Err(cause) => debug!(event = "alert.deferred", "cannot look at the jobs now: {cause}"),
        }
        standings.unwrap_or_default()
    }

    fn save(&mut self) {
        if self.ledger == self.saved {
            return;
        }
        let result = self.spool.save(&self.ledger);
        match &result {
            Ok(()) => self.saved = self.ledger.clone(),
            Err(_) if self.is_saving_in_vain => {}
            Err(cause) => {
                warn!(event = "alert.unsaved", "alerts will not outlast a restart: {cause}")
            }
        }
        self.is_saving_in_vain = result.is_err();
    }
}
