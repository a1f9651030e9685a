//! Instances and jobs as they are now.

use std::collections::HashMap;

use serde::Serialize;

use super::check::schedule_words;
use super::{Local, Snapshot};
use crate::folder::Folder;
use crate::lane::{Lane, Reason};
use crate::model::{InstanceId, JobKey, Outcome, RunId};
use crate::settings::Settings;
use crate::store::{self, InstanceRow, RunRow, Store};
use crate::time::Time;

#[derive(Serialize)]
pub struct Status {
    pub company: String,
    pub now: Local,
    pub switch: &'static str,
    /// Whether the file has changed since a running daemon loaded it.
    pub file_differs: bool,
    pub instances: Vec<InstanceStatus>,
    pub jobs: Vec<JobStatus>,
}

#[derive(Serialize)]
pub struct InstanceStatus {
    pub id: InstanceId,
    pub name: Option<String>,
    pub state: InstanceState,
    pub jobs: usize,
    pub active_jobs: usize,
    pub running: Vec<String>,
    pub waiting: usize,
    pub node: Option<String>,
    pub pid: Option<u32>,
    pub version: Option<String>,
    pub heartbeat: Option<Local>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum InstanceState {
    Running,
    Idle,
    Standby,
    /// Its node lives, but writes no heartbeat.
    Silent,
    NoDaemon,
}

#[derive(Serialize)]
pub struct JobStatus {
    pub name: String,
    pub instance: InstanceId,
    pub state: JobStanding,
    /// What an unavailable job lacks.
    pub detail: Option<String>,
    pub schedule: String,
    pub next: Option<Local>,
    pub run: Option<RunId>,
    pub running_since: Option<Local>,
    pub last: Option<LastRun>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobStanding {
    Running,
    /// Running for longer than its `stuck_after`.
    Stuck,
    /// Due, and not started yet.
    Waiting,
    Retrying,
    Idle,
    Disabled,
    Unavailable,
    Finished,
}

#[derive(Serialize)]
pub struct LastRun {
    pub outcome: Outcome,
    pub start: Option<Local>,
    pub seconds: Option<f64>,
    pub records: Option<i64>,
}

pub async fn status(
    settings: &Settings,
    store: Option<&Store>,
    now: Time,
) -> store::Result<Status> {
    let mut snapshot = Snapshot::take(settings, store, now).await?;
    let latest = match store {
        Some(store) => store.latest_runs().await?,
        None => HashMap::new(),
    };
    snapshot.lanes.iter_mut().for_each(|lane| lane.observe(now));

    let (folder, view) = (settings.folder(), View { settings, snapshot: &snapshot, latest, now });
    let (mut instances, mut jobs, mut file_differs) = (Vec::new(), Vec::new(), false);
    for lane in &snapshot.lanes {
        let own: Vec<_> = lane.keys().map(|key| view.job(lane, key)).collect();
        let instance = view.instance(lane, &own, &folder);
        let loaded =
            snapshot.instances.get(&instance.id).and_then(|row| row.config_digest.as_ref());
        file_differs |= instance.state != InstanceState::NoDaemon
            && loaded.is_some_and(|d| *d != settings.digest);
        instances.push(instance);
        jobs.extend(own);
    }
    let (company, now) = (settings.company.clone(), view.local(now));
    Ok(Status { company, now, switch: "on", file_differs, instances, jobs })
}

struct View<'a> {
    settings: &'a Settings,
    snapshot: &'a Snapshot,
    latest: HashMap<JobKey, RunRow>,
    now: Time,
}

impl View<'_> {
    fn local(&self, time: Time) -> Local {
        Local::new(&self.settings.zone, time)
    }

    fn instance(&self, lane: &Lane, jobs: &[JobStatus], folder: &Folder) -> InstanceStatus {
        let id = lane.instance().id;
        let row = self.snapshot.instances.get(&id);
        let runs = self.snapshot.open_runs.values().filter(|run| run.instance == id);
        let name_of = |key| {
            Some(self.snapshot.lanes.iter().find(|lane| lane.has(key))?.job(key).name.clone())
        };
        let mut running: Vec<_> = runs.filter_map(|run| name_of(run.job)).collect();
        running.sort();
        let count = |state| jobs.iter().filter(|job| job.state == state).count();
        let state = absence(id, row, folder, self.now).unwrap_or(match running.is_empty() {
            false => InstanceState::Running,
            true if lane.in_standby() => InstanceState::Standby,
            true => InstanceState::Idle,
        });
        let live_row = row.filter(|_| state != InstanceState::NoDaemon);
        InstanceStatus {
            id,
            name: lane.instance().name.clone(),
            state,
            jobs: jobs.len(),
            active_jobs: jobs.len() - count(JobStanding::Disabled),
            running,
            waiting: count(JobStanding::Waiting),
            node: live_row.and_then(|row| row.node.clone()),
            pid: live_row.and_then(|row| row.pid),
            version: live_row.and_then(|row| row.version.clone()),
            heartbeat: row.and_then(|row| row.heartbeat).map(|time| self.local(time)),
        }
    }

    fn job(&self, lane: &Lane, key: JobKey) -> JobStatus {
        let (job, run) = (lane.job(key), self.snapshot.open_runs.get(&key));
        let state = match lane.reason(key) {
            Reason::Running if run.is_some_and(|run| self.now - run.started > job.stuck_after) => {
                JobStanding::Stuck
            }
            Reason::Running => JobStanding::Running,
            Reason::InstanceBusy | Reason::Standby { .. } => JobStanding::Waiting,
            Reason::RetryDelay { .. } => JobStanding::Retrying,
            Reason::Disabled => JobStanding::Disabled,
            Reason::Unavailable { .. } => JobStanding::Unavailable,
            Reason::Finished => JobStanding::Finished,
            Reason::NotDue { .. } | Reason::WaitingForParents { .. } | Reason::Manual => {
                JobStanding::Idle
            }
        };
        JobStatus {
            name: job.name.clone(),
            instance: job.instance,
            state,
            detail: lane.job_state(key).unavailable.clone(),
            schedule: schedule_words(job, &self.settings.zone),
            next: lane.next_due(key).map(|time| self.local(time)),
            run: run.map(|run| run.id),
            running_since: run.map(|run| self.local(run.started)),
            last: self.last_run(key),
        }
    }

    fn last_run(&self, key: JobKey) -> Option<LastRun> {
        let (outcome, start, duration, records) = match self.snapshot.unrecorded.get(&key) {
            Some(ending) => {
                (ending.outcome, Some(ending.started), Some(ending.duration()), ending.records)
            }
            None => self
                .latest
                .get(&key)
                .map(|run| (run.outcome, run.started, run.duration(), run.records))?,
        };
        let (start, seconds) =
            (start.map(|time| self.local(time)), duration.map(chrono::TimeDelta::as_seconds_f64));
        Some(LastRun { outcome, start, seconds, records })
    }
}

/// On this host the lock tells at once whether a node lives; elsewhere only its heartbeat does.
fn absence(
    id: InstanceId,
    row: Option<&InstanceRow>,
    folder: &Folder,
    now: Time,
) -> Option<InstanceState> {
    let is_beating = row.and_then(|row| row.alive_until).is_some_and(|until| until > now);
    let is_elsewhere = row.is_some_and(|row| row.host.is_some() && row.host != folder.host_id());
    match (folder.owner(id).is_some(), is_beating) {
        (true, true) => None,
        (true, false) => Some(InstanceState::Silent),
        (false, true) if is_elsewhere => None,
        (false, _) => Some(InstanceState::NoDaemon),
    }
}
