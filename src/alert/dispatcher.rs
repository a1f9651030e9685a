//! Keeps the state of the alerts, one round at a time. One node of a host does it for all.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use tracing::{debug, warn};

use super::job_health::{JobHealthQuery, StoredJobHealth};
use super::spool::AlertSpool;
use super::state::{AlertContext, AlertState, AlertStateFile};
use super::{AlertEvent, DeliveryResult, PendingAlert};
use crate::folder::Lock;
use crate::host;
use crate::model::{InstanceId, Job};
use crate::settings::{DestinationId, Settings};
use crate::store::{ControlState, InstanceControl, Store};
use crate::time::{Duration, Time};

/// Between queries of the jobs' health; a short `fresh_within` shortens it.
const LONGEST_QUERY_INTERVAL: Duration = Duration::minutes(1);
/// From a run's end until its event has surely arrived.
const LONGEST_EVENT_DELAY: Duration = Duration::minutes(1);
/// An instance may lack a daemon for so long, beyond one heartbeat.
const RESTART_GRACE: Duration = Duration::seconds(2);
/// A shorter heartbeat counts as this long, so that it leaves time for a restart.
const SHORTEST_HEARTBEAT: Duration = Duration::seconds(5);
/// A round looks at the whole state. A rest so many times its length keeps a large state from
/// taking the CPU from the jobs.
const REST_FACTOR: u32 = 9;
const LONGEST_REST: std::time::Duration = std::time::Duration::from_millis(500);

pub struct AlertDispatcher {
    _lock: Lock,
    opened: Time,
    host_id: String,
    spool: AlertSpool,
    state: AlertState,
    file: AlertStateFile,
    /// With the disk full, alerts go on from memory.
    is_save_failing: bool,
    settings: Arc<Settings>,
    jobs: HashMap<String, Arc<Job>>,
    /// The instances that have an enabled job.
    in_use: BTreeSet<InstanceId>,
    shortest_freshness: Option<Duration>,
    last_health_query: Option<Time>,
    next_release: Option<Time>,
    /// The next round begins no sooner.
    rest_until: Instant,
}

/// What a round takes in, besides the events in the spool.
pub struct AlertInputs {
    pub settings: Arc<Settings>,
    /// This node's events that the spool could not take.
    pub unspooled: Vec<AlertEvent>,
    pub results: Vec<DeliveryResult>,
    /// None while the database is not to be asked.
    pub control_state: Option<ControlState>,
}

impl AlertDispatcher {
    pub fn open(lock: Lock, settings: Arc<Settings>, host_id: String) -> Self {
        let spool = AlertSpool::of(&settings.folder());
        let (file, mut state) = AlertStateFile::open(spool.clone());
        state.forget_untold_missing_daemons();
        let mut dispatcher = Self {
            _lock: lock,
            opened: host::now(),
            host_id,
            spool,
            file,
            state,
            is_save_failing: false,
            settings,
            jobs: HashMap::new(),
            in_use: BTreeSet::new(),
            shortest_freshness: None,
            last_health_query: None,
            next_release: None,
            rest_until: Instant::now(),
        };
        dispatcher.index_jobs();
        dispatcher
    }

    /// Returns the next alert for each destination.
    pub async fn round(&mut self, inputs: AlertInputs) -> Vec<(DestinationId, PendingAlert)> {
        std::thread::sleep(self.rest_until.saturating_duration_since(Instant::now()));
        if !Arc::ptr_eq(&self.settings, &inputs.settings) {
            self.settings = inputs.settings;
            self.index_jobs();
        }
        inputs.results.iter().for_each(|result| self.state.outbox.settle(result));
        let (batches, spooled): (Vec<_>, Vec<_>) = self.spool.closed_batches().into_iter().unzip();
        // Read after the events were taken, so that it is never the older of the two.
        let job_health =
            if inputs.control_state.is_some() { self.query_job_health().await } else { Vec::new() };

        let began = Instant::now();
        let (now, alerts) = (host::now(), &self.settings.alerts);
        let context = AlertContext { rules: &alerts.rules, jobs: &self.jobs, now };
        self.state.follow_renames(&context);
        let events = spooled.into_iter().flatten().chain(inputs.unspooled);
        events.for_each(|event| self.state.apply_event(event, &context));
        if let Some(control_state) = &inputs.control_state {
            self.state.see_control_state(control_state, &context);
            let heartbeat = control_state.heartbeat.unwrap_or(self.settings.heartbeat);
            let not_before = now + heartbeat.max(SHORTEST_HEARTBEAT) + RESTART_GRACE;
            for (&id, control) in &control_state.instances {
                let lacks_daemon = self.lacks_daemon(id, control, now);
                self.state.see_instance(id, lacks_daemon, not_before, &context);
            }
        }
        for health in &job_health {
            self.state.see_job_health(health, self.opened.max(now - LONGEST_EVENT_DELAY), &context);
        }
        self.state.review(&context);
        if let alerts @ 1.. = self.state.outbox.tidy(alerts, now) {
            warn!(
                event = "alert.dropped",
                alerts,
                "{} will never be delivered",
                crate::log::counted(alerts, "alert")
            );
        }
        let next_alerts = self.state.outbox.next_alerts(now);

        self.save();
        for path in batches {
            let _ = std::fs::remove_file(path);
        }
        self.rest_until = Instant::now() + LONGEST_REST.min(began.elapsed() * REST_FACTOR);
        self.next_release = self.state.outbox.next_release(now);
        next_alerts
    }

    /// How soon a round is needed even without an event, for alerts that are held back for a digest.
    pub fn next_round_in(&self) -> Option<std::time::Duration> {
        self.next_release.map(|time| (time - host::now()).to_std().unwrap_or_default())
    }

    /// Whether the instance should be running and is not. A dead or frozen node cannot say so itself.
    fn lacks_daemon(&self, id: InstanceId, control: &InstanceControl, now: Time) -> bool {
        let is_run = || match self.settings.folder().owner(id) {
            Some(pid) if pid.cast_unsigned() == std::process::id() => true,
            _ if self.settings.lease.is_some() => control.leased_until.is_some(),
            owner => owner.is_some() && control.alive_until.is_none_or(|until| now < until),
        };
        self.in_use.contains(&id) && !control.stopped && !is_run()
    }

    fn index_jobs(&mut self) {
        let jobs = &self.settings.jobs;
        self.in_use = jobs.iter().filter(|job| job.enabled).map(|job| job.instance).collect();
        self.jobs = jobs.iter().map(|job| (job.name.clone(), job.clone())).collect();
        self.shortest_freshness = jobs.iter().filter_map(|job| job.fresh_within).min();
    }

    /// Empty unless one is due. The first also looks for failures whose events a crash has lost.
    async fn query_job_health(&mut self) -> Vec<StoredJobHealth> {
        let interval = self
            .shortest_freshness
            .map_or(LONGEST_QUERY_INTERVAL, |f| LONGEST_QUERY_INTERVAL.min(f / 10));
        let is_needed = self.shortest_freshness.is_some() || self.state.has_troubled_jobs();
        let now = host::now();
        let is_due =
            self.last_health_query.is_none_or(|last| is_needed && (now - last).abs() >= interval);
        if !is_due || self.settings.alerts.rules.is_empty() {
            return Vec::new();
        }
        let with_failures = self.last_health_query.is_none();
        let query = JobHealthQuery { jobs: &self.jobs, host_id: &self.host_id, now, with_failures };
        let store = Store::new(self.settings.database.clone(), &self.settings.company);
        let job_health = store.closing(query.read(&store)).await;
        match &job_health {
            Ok(_) => self.last_health_query = Some(now),
            Err(cause) => debug!(event = "alert.deferred", "cannot look at the jobs now: {cause}"),
        }
        job_health.unwrap_or_default()
    }

    fn save(&mut self) {
        let result = self.file.save(&self.state);
        if let Err(cause) = &result
            && !self.is_save_failing
        {
            warn!(
                event = "alert.unsaved",
                "cannot save the alerts, so a restart would lose them: {cause}"
            );
        }
        self.is_save_failing = result.is_err();
    }
}

impl Drop for AlertDispatcher {
    /// While it still has the lock. If this fails, the changes stay stored as they are.
    fn drop(&mut self) {
        let _ = self.file.compact();
    }
}
