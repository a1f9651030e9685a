//! Instances and jobs as they are now.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::check::schedule_words;
use super::nodes::{NodeStatus, nodes};
use super::{AbsenceReason, LocalTime, Snapshot};
use crate::control_dir::ControlDir;
use crate::lane::{Lane, Reason};
use crate::model::{
    HeldUp, InstanceId, JobDefinition, JobKey, Outcome, RequestQueue, RunId, Setback,
};
use crate::settings::{EffectiveSettings, Settings};
use crate::store::{self, InstanceRow, RunRow, Store};
use crate::time::Time;

#[derive(Serialize, JsonSchema)]
pub struct StatusReport {
    pub company: String,
    pub now: LocalTime,
    pub switch: &'static str,
    /// An operator's, in words.
    pub standby: Option<String>,
    pub commands_pending: bool,
    /// Whether the file has changed since a running daemon loaded it.
    pub file_differs: bool,
    /// From the control folder.
    pub launcher_version: Option<String>,
    pub nodes: Vec<NodeStatus>,
    pub instances: Vec<InstanceStatus>,
    pub pools: Vec<PoolStatus>,
    pub queues: Vec<store::queue::Summary>,
    pub jobs: Vec<JobStatus>,
}

#[derive(Serialize, JsonSchema)]
pub struct PoolStatus {
    pub name: String,
    pub size: u32,
    pub taken: u32,
    /// The jobs whose runs have those places.
    pub holders: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct InstanceStatus {
    pub id: InstanceId,
    pub name: Option<String>,
    pub state: InstanceActivity,
    pub jobs: usize,
    pub active_jobs: usize,
    pub running: Vec<String>,
    pub waiting: usize,
    pub node: Option<String>,
    pub pid: Option<u32>,
    pub version: Option<String>,
    pub heartbeat: Option<LocalTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum InstanceActivity {
    Running,
    Idle,
    Standby,
    /// The switch is off.
    Off,
    /// Told to stop, as an instance or with its node, and with runs still going.
    Stopping,
    Stopped,
    /// Its node lives, but stores no heartbeat.
    Silent,
    NodeLost,
    NoDaemon,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct JobStatus {
    pub name: String,
    pub instance: InstanceId,
    pub state: JobActivity,
    /// What an unavailable job lacks, what holds up its run, or what kept a step from running.
    pub detail: Option<String>,
    pub schedule: String,
    /// What operators have changed, in words.
    pub overrides: Vec<String>,
    /// For a job that the database defines.
    pub template: Option<String>,
    pub export_all: bool,
    /// How many requests wait: triggers, and a step's windows.
    pub queued: usize,
    /// How many windows its backfills have left.
    pub backfill: u64,
    pub next: Option<LocalTime>,
    pub run: Option<RunId>,
    pub running_since: Option<LocalTime>,
    pub last: Option<LastRun>,
}

/// In order of how much each calls for attention.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobActivity {
    /// Running for longer than its `stuck_after`.
    Stuck,
    Unavailable,
    /// A step that could not run for its last window.
    Blocked,
    Retrying,
    Running,
    /// Due, and not started yet.
    Waiting,
    Paused,
    Idle,
    Disabled,
    Finished,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct LastRun {
    /// None until its end is stored.
    pub run: Option<RunId>,
    pub outcome: Outcome,
    pub start: Option<LocalTime>,
    pub seconds: Option<f64>,
    pub records: Option<i64>,
}

pub async fn status(
    in_force: &EffectiveSettings,
    store: Option<&Store>,
    now: Time,
) -> store::Result<StatusReport> {
    status_of(in_force, Snapshot::take(&in_force.settings, store, now).await?, store, now).await
}

pub async fn status_of(
    EffectiveSettings { settings, file_differs }: &EffectiveSettings,
    mut snapshot: Snapshot,
    store: Option<&Store>,
    now: Time,
) -> store::Result<StatusReport> {
    let (latest, commands_pending) = match store {
        Some(store) => (store.latest_runs().await?, store.has_pending_commands().await?),
        None => (HashMap::new(), false),
    };
    let queues = super::queues::queues(settings, store).await?;
    snapshot.observe(now);

    let jobs = snapshot.lanes.iter().flat_map(|lane| lane.keys().map(|key| lane.job(key)));
    let disabled = jobs.filter(|job| !job.enabled).map(|job| &job.name).collect();
    let builder = StatusBuilder { settings, snapshot: &snapshot, latest, disabled, now };
    let (mut instances, mut jobs) = (Vec::new(), Vec::new());
    for lane in &snapshot.lanes {
        let own: Vec<_> = lane.keys().map(|key| builder.job(lane, key)).collect();
        instances.push(builder.instance(lane, &own));
        jobs.extend(own);
    }
    // A daemon on another host leaves no copy of its file here.
    let mut attended =
        snapshot.instances.values().filter(|row| !snapshot.absences.contains_key(&row.id));
    let loaded_another = |row: &InstanceRow| {
        row.has_fresh_heartbeat(now) && row.config_digest.as_ref() != Some(&settings.digest)
    };
    Ok(StatusReport {
        company: settings.company.clone(),
        now: builder.local(now),
        switch: if snapshot.switch_on { "on" } else { "off" },
        standby: snapshot.standby.as_ref().map(|it| settings.standby.with(it).to_string()),
        commands_pending,
        file_differs: *file_differs
            || (!settings.folder().has_live_node() && attended.any(loaded_another)),
        launcher_version: settings
            .control_dir
            .clone()
            .and_then(|path| ControlDir::at(path).launcher_version()),
        nodes: nodes(&snapshot, &settings.zone),
        instances,
        pools: pools(settings, &snapshot),
        queues,
        jobs,
    })
}

fn pools(settings: &Settings, snapshot: &Snapshot) -> Vec<PoolStatus> {
    let mut all = snapshot.pool_usage().holders;
    all.sort_by_key(|holder| holder.run);
    let pool = |(name, &size): (&String, &u32)| {
        let (places, holders): (Vec<u32>, _) =
            all.iter().filter_map(|it| Some((it.places.get(name)?, it.name.clone()))).unzip();
        PoolStatus { name: name.clone(), size, taken: places.iter().sum(), holders }
    };
    settings.pools.iter().map(pool).collect()
}

struct StatusBuilder<'a> {
    settings: &'a Settings,
    snapshot: &'a Snapshot,
    latest: HashMap<JobKey, RunRow>,
    disabled: HashSet<&'a String>,
    now: Time,
}

impl StatusBuilder<'_> {
    fn local(&self, time: Time) -> LocalTime {
        LocalTime::new(&self.settings.zone, time)
    }

    fn instance(&self, lane: &Lane, jobs: &[JobStatus]) -> InstanceStatus {
        let id = lane.instance().id;
        let row = self.snapshot.instances.get(&id);
        let unbegun = self.snapshot.waiting.keys().filter_map(|key| self.snapshot.names.get(key));
        let (unbegun, mut running) =
            (unbegun.collect::<HashSet<_>>(), self.snapshot.running_on(id));
        let has_open_runs = !running.is_empty();
        running.retain(|name| !unbegun.contains(name));
        let count = |state| jobs.iter().filter(|job| job.state == state).count();
        let state = match self.snapshot.absences.get(&id) {
            Some(AbsenceReason::Stopped) if !has_open_runs => InstanceActivity::Stopped,
            Some(AbsenceReason::Stopped | AbsenceReason::Draining) => InstanceActivity::Stopping,
            Some(AbsenceReason::Silent) => InstanceActivity::Silent,
            Some(AbsenceReason::NodeLost) => InstanceActivity::NodeLost,
            Some(AbsenceReason::NoDaemon) => InstanceActivity::NoDaemon,
            None if has_open_runs => InstanceActivity::Running,
            None if !self.snapshot.switch_on => InstanceActivity::Off,
            None if lane.in_standby() => InstanceActivity::Standby,
            None => InstanceActivity::Idle,
        };
        let live_row = row
            .filter(|_| !matches!(state, InstanceActivity::NoDaemon | InstanceActivity::Stopped));
        InstanceStatus {
            id,
            name: lane.instance().name.clone(),
            state,
            jobs: jobs.len(),
            active_jobs: lane.keys().filter(|key| lane.job(*key).enabled).count(),
            running,
            waiting: count(JobActivity::Waiting),
            node: live_row.and_then(|row| row.node.clone()),
            pid: live_row.and_then(|row| row.pid),
            version: live_row.and_then(|row| row.version.clone()),
            heartbeat: row.and_then(|row| row.heartbeat).map(|time| self.local(time)),
        }
    }

    fn job(&self, lane: &Lane, key: JobKey) -> JobStatus {
        let (job, run) = (lane.job(key), self.snapshot.open_runs.get(&key));
        let stored = lane.job_state(key);
        let reason = lane.reason(key);
        let root = job.is_step().then(|| self.settings.pipelines.root_of(job));
        let disabled_root = root.filter(|root| self.disabled.contains(&root.name));
        let state = match reason {
            Reason::Running if run.is_some_and(|run| self.now - run.started > job.stuck_after) => {
                JobActivity::Stuck
            }
            Reason::Running if self.snapshot.waiting.contains_key(&key) => JobActivity::Waiting,
            Reason::Running => JobActivity::Running,
            Reason::Paused => JobActivity::Paused,
            _ if lane.is_waiting(key) => JobActivity::Waiting,
            _ if lane.next_retry(key).is_some() => JobActivity::Retrying,
            Reason::Disabled => JobActivity::Disabled,
            _ if stored.unavailable.is_some() => JobActivity::Unavailable,
            Reason::Unavailable { .. } => JobActivity::Unavailable,
            Reason::ParentFailed => JobActivity::Blocked,
            Reason::WaitingForParents { window: None, .. } if disabled_root.is_some() => {
                JobActivity::Blocked
            }
            Reason::Finished => JobActivity::Finished,
            _ => JobActivity::Idle,
        };
        let overrides = [
            stored
                .enabled_override
                .map(|enabled| if enabled { "enabled" } else { "disabled" }.to_owned()),
            stored
                .interval_override
                .as_ref()
                .map(|set| format!("interval set to {}", set.interval)),
            stored.pause.as_ref().map(|pause| match pause.until {
                Some(end) => {
                    format!("paused until {}", self.settings.zone.wall(end).format("%F %T"))
                }
                None => "paused".into(),
            }),
        ];
        let (backfill, queued): (Vec<_>, Vec<_>) =
            lane.requests(key).partition(|(id, _)| id.queue == RequestQueue::Backfill);
        let timeline = backfill
            .first()
            .and_then(|_| self.snapshot.timeline(self.settings.pipelines.root_of(job)));
        let skipped = match stored.setback.as_deref() {
            Some(Setback::Skipped { cause, .. }) if state == JobActivity::Blocked => {
                Some(cause.words())
            }
            _ if state == JobActivity::Blocked => disabled_root
                .map(|root| format!("its windows come from {}, which is disabled", root.name)),
            _ => matches!(reason, Reason::PoolBusy { .. }).then(|| "waits for its pool".into()),
        };
        let definition = self.settings.definitions.jobs.get(&job.name).filter(|_| job.is_stored);
        JobStatus {
            name: job.name.clone(),
            instance: job.instance,
            state,
            detail: self.hold_up_cause(lane, key).or(stored.unavailable.clone()).or(skipped),
            queued: queued.len(),
            backfill: timeline
                .map_or(0, |it| backfill.iter().map(|(_, span)| it.count(span.window())).sum()),
            overrides: overrides.into_iter().flatten().collect(),
            template: definition.and_then(JobDefinition::template).map(str::to_owned),
            export_all: stored.export.is_some(),
            schedule: schedule_words(job, &self.settings.zone),
            next: lane.next_due(key).map(|time| self.local(time)),
            run: run.map(|run| run.id),
            running_since: run
                .filter(|_| !self.snapshot.waiting.contains_key(&key))
                .map(|run| self.local(run.started)),
            last: self.last_run(key),
        }
    }

    /// What holds up its open run, or its watch.
    fn hold_up_cause(&self, lane: &Lane, key: JobKey) -> Option<String> {
        let problem = || {
            (self.snapshot.open_runs.contains_key(&key)
                || lane.job(key).schedule.watch().is_some())
            .then_some(())?;
            let problem = self.snapshot.problem_of(lane, key)?;
            matches!(problem.holds_up, HeldUp::Jobs(_)).then(|| problem.text.clone())
        };
        self.snapshot.waiting.get(&key).cloned().flatten().or_else(problem)
    }

    fn last_run(&self, key: JobKey) -> Option<LastRun> {
        let (outcome, start, duration, records) = match self.snapshot.unrecorded.get(&key) {
            Some(ending) => {
                (ending.outcome, Some(ending.started), ending.known_duration(), ending.records)
            }
            None => self
                .latest
                .get(&key)
                .map(|run| (run.outcome, run.started, run.duration(), run.records))?,
        };
        let (start, seconds) =
            (start.map(|time| self.local(time)), duration.map(chrono::TimeDelta::as_seconds_f64));
        let stored = self.latest.get(&key).filter(|_| !self.snapshot.unrecorded.contains_key(&key));
        Some(LastRun { run: stored.map(|run| run.id), outcome, start, seconds, records })
    }
}

impl JobStatus {
    pub fn is_failing(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.outcome.is_failure())
    }

    /// A job that someone has disabled has had its attention.
    pub fn needs_attention(&self) -> bool {
        match self.state {
            JobActivity::Stuck | JobActivity::Unavailable => true,
            JobActivity::Disabled => false,
            _ => self.is_failing(),
        }
    }

    pub fn has_something_to_cancel(&self) -> bool {
        let is_due = matches!(self.state, JobActivity::Waiting | JobActivity::Retrying);
        is_due || self.run.is_some() || self.queued > 0
    }
}
