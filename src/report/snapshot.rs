//! The lanes that a daemon would build at this moment, from the file and the store.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::presence::{AbsenceReason, absence, live_hosts};
use crate::folder::{Folder, NodeNote};
use crate::host;
use crate::keeper::{Journal, JournalRecord, ledger};
use crate::lane::{Lane, Reason};
use crate::log::some_of;
use crate::model::{
    Ending, HealthProblem, HeldUp, InstanceEvent, InstanceId, Job, JobKey, OpenRun, PoolHolder,
    PoolUsage, RunId, Timeline,
};
use crate::pipeline::{Records, now_or_never};
use crate::plan::{MeasuredDurations, PlanSimulation, RunInProgress};
use crate::recovery::LocalHost;
use crate::schedule::StandbyOverride;
use crate::settings::Settings;
use crate::step::{InstanceState, LoadContext};
use crate::store::{
    self, ClusterState, Fence, GateState, InstanceAccess, InstanceRow, RegisteredJob, Store,
    StoredInstance, StoredJob, identify,
};
use crate::time::{Duration, Time};

const START_GRACE: Duration = Duration::seconds(10);

#[derive(Clone)]
pub struct Snapshot {
    /// One for each declared instance, in order of id. None has decided anything yet.
    pub lanes: Vec<Lane>,
    pub instances: BTreeMap<InstanceId, InstanceRow>,
    pub switch_on: bool,
    /// An operator's.
    pub standby: Option<StandbyOverride>,
    pub cluster: ClusterState,
    /// The instances for which nothing is deciding.
    pub absences: BTreeMap<InstanceId, AbsenceReason>,
    /// Of every job that was ever stored, too.
    pub names: HashMap<JobKey, String>,
    /// The runs that are still going.
    pub open_runs: HashMap<JobKey, OpenRun>,
    /// Those of them that have not begun, each with the cause if it is known.
    pub waiting: HashMap<JobKey, Option<String>>,
    /// What this host's nodes say is wrong with them, and what the store shows of other hosts' runs.
    pub problems: Vec<HealthProblem>,
    /// Runs that are over, but that no daemon has recorded yet. The lanes know of these.
    pub unrecorded: HashMap<JobKey, Ending>,
    /// Who gave each command that an open run comes from.
    pub givers: HashMap<i64, String>,
    /// What the steps of a plan go by, once [`Self::read_history`] has read it.
    history: Records,
    /// This host, and any other whose heartbeat is fresh.
    hosts_alive: Vec<String>,
    host: Option<String>,
}

impl Snapshot {
    /// Without a store, every job is first seen at `now`.
    pub async fn take(
        settings: &Settings,
        store: Option<&Store>,
        now: Time,
    ) -> store::Result<Self> {
        let (stored, rows, gate) = match store {
            Some(store) => {
                (store.jobs().await?, store.instances().await?, store.gate_state().await?)
            }
            None => (Vec::new(), Vec::new(), GateState::default()),
        };
        let cluster = match store {
            Some(store) => store.cluster_state().await?,
            None => ClusterState::default(),
        };
        let (jobs, folder) = (as_if_registered(settings, stored), settings.folder());
        let mut hosts_alive = live_hosts(&rows, &cluster, now);
        let host = folder.host_id();
        hosts_alive.extend(host.clone());
        let instances: BTreeMap<_, _> = rows.into_iter().map(|row| (row.id, row)).collect();
        let draining = folder.node_notes(NodeNote::Draining);
        let absent = |&id| Some((id, absence(id, instances.get(&id), &folder, &draining, now)?));
        let mut snapshot = Self {
            lanes: Vec::new(),
            switch_on: !gate.switch_off,
            standby: gate.standby,
            cluster,
            absences: settings.instances.keys().filter_map(absent).collect(),
            instances,
            names: jobs.iter().map(|job| (job.listed.key, job.listed.name.clone())).collect(),
            open_runs: jobs
                .iter()
                .filter_map(|job| Some((job.listed.key, job.open_run()?.clone())))
                .collect(),
            waiting: HashMap::new(),
            problems: folder.health_problems(),
            unrecorded: HashMap::new(),
            givers: HashMap::new(),
            history: Records::default(),
            hosts_alive,
            host,
        };
        let waiting = jobs.iter().filter_map(|job| job.open.as_ref());
        let waiting = waiting.map(|open| (open.run.job, open.waiting.clone())).collect();
        snapshot.load_lanes(settings, jobs, now);
        for lane in &mut snapshot.lanes {
            match store {
                Some(store) => lane.consult(store, now).await?,
                None => now_or_never(lane.consult(&Records::default(), now)),
            };
        }
        snapshot.note_waiting(&folder, waiting);
        snapshot.add_problems_elsewhere(now);
        snapshot.add_disagreements(settings, now);
        let commands: Vec<_> =
            snapshot.open_runs.values().filter_map(|it| it.attempt.task.command).collect();
        if let Some(store) = store.filter(|_| !commands.is_empty()) {
            snapshot.givers = store.givers(commands).await?;
        }
        Ok(snapshot)
    }

    pub async fn with_durations(
        settings: &Settings,
        store: Option<&Store>,
        now: Time,
    ) -> store::Result<(Self, MeasuredDurations)> {
        let measured = match store {
            Some(store) => store.usual_durations().await?,
            None => MeasuredDurations::new(),
        };
        let mut snapshot = Self::take(settings, store, now).await?;
        if let Some(store) = store {
            snapshot.read_history(settings, store, now).await?;
        }
        Ok((snapshot, measured))
    }

    /// Only a plan needs it.
    pub async fn read_history(
        &mut self,
        settings: &Settings,
        store: &Store,
        now: Time,
    ) -> store::Result<()> {
        self.history = store.records_for_plan(&settings.pipelines, now).await?;
        // A run may have ended since the lanes were read, or before a daemon could record that.
        for (key, name) in self.lanes.iter().flat_map(Lane::names) {
            let stored = self.history.of(name).open().map(|run| run.id);
            if let Some((run, ending)) = stored.zip(self.unrecorded.get(&key)) {
                self.history.add_end(name, run, ending);
            } else if let Some(run) = self.open_runs.get(&key).filter(|_| self.history.has(name)) {
                self.history.of_mut(name).add_start(run.id, &run.attempt);
            }
        }
        Ok(())
    }

    /// A simulation of the lanes for which `is_played` holds.
    pub fn into_plan(
        mut self,
        measured: &MeasuredDurations,
        is_played: impl Fn(&Lane) -> bool,
        now: Time,
    ) -> PlanSimulation<'_> {
        let (underway, mut pools) = (self.underway(measured, now), self.pool_usage());
        self.lanes.retain(is_played);
        pools.waits.retain(|id, _| self.lanes.iter().any(|lane| lane.instance().id == *id));
        self.lanes.iter_mut().for_each(Lane::forget_pool_usage);
        self.lanes.iter_mut().for_each(Lane::rejudge_every_step);
        PlanSimulation::new(self.lanes, underway, (self.history, pools.into()), measured, now)
    }

    /// Brings the lanes up to `now`, starting nothing.
    pub fn observe(&mut self, now: Time) {
        let pools = Arc::new(self.pool_usage());
        for lane in &mut self.lanes {
            lane.observe(now);
            lane.set_pool_usage(pools.clone());
        }
    }

    pub fn pool_usage(&self) -> PoolUsage {
        let holders = self
            .open_runs
            .values()
            .filter_map(|run| PoolHolder::of(run, self.names.get(&run.job)?));
        let attended = self.instances.values().filter(|row| !self.absences.contains_key(&row.id));
        PoolUsage {
            holders: holders.collect(),
            waits: attended.map(|row| (row.id, row.lane.pool_waits.clone())).collect(),
        }
    }

    /// The open runs, each ending when its job's runs usually do, or now if that is past.
    pub fn underway(&self, measured: &MeasuredDurations, now: Time) -> Vec<RunInProgress> {
        let underway =
            self.open_runs.values().map(|&OpenRun { id, job, instance, started, .. }| {
                let expected =
                    || Some(self.lanes.iter().find(|lane| lane.has(job))?.job(job).expected);
                let length = measured.get(&job).copied().or_else(expected).unwrap_or_default();
                RunInProgress {
                    end: (started + length).max(now),
                    start: started,
                    instance,
                    job,
                    run: id,
                }
            });
        underway.collect()
    }

    /// The job whose end this one waits for, if each run that it could follow has outlasted its usual time.
    pub fn overdue_run_ahead(
        &self,
        lane: &Lane,
        key: JobKey,
        measured: &MeasuredDurations,
        now: Time,
    ) -> Option<String> {
        let reason = lane.reason(key);
        let is_ahead = |run: &RunInProgress| lacks_place_of(lane, &reason, run.run, run.instance);
        let first = self.underway(measured, now).into_iter().filter(is_ahead).min()?;
        self.names.get(&first.job).filter(|_| first.end <= now).cloned()
    }

    /// The jobs that hold the instance's slots, by name.
    pub fn running_on(&self, id: InstanceId) -> Vec<String> {
        let runs = self.open_runs.values().filter(|run| run.instance == id);
        let mut names: Vec<_> = runs.filter_map(|run| self.names.get(&run.job).cloned()).collect();
        names.sort();
        names
    }

    /// The problem that keeps the job from going on, or holds up the run whose slot it needs.
    pub fn problem_of(&self, lane: &Lane, key: JobKey) -> Option<&HealthProblem> {
        let id = lane.instance().id;
        let of = |job: &str| {
            self.problems.iter().find(|problem| problem.holds_up.includes(id, Some(job)))
        };
        let ahead = || {
            let is_behind =
                !self.problems.is_empty() && lane.is_waiting(key) && !lane.has_free_slot();
            is_behind.then(|| self.running_on(id))?.iter().find_map(|job| of(job))
        };
        of(&lane.job(key).name).or_else(ahead)
    }

    /// Whether the run is on another host, which has gone silent.
    pub fn is_on_silent_host(&self, run: &OpenRun) -> bool {
        !self.hosts_alive.contains(&run.host)
    }

    fn is_elsewhere(&self, run: &OpenRun) -> bool {
        self.host.as_ref() != Some(&run.host)
    }

    pub fn timeline(&self, job: &Job) -> Option<Timeline> {
        let (lane, key) = self.find(&job.name)?;
        Some(Timeline { job: lane.job(key).clone(), seen: lane.job_state(key).seen })
    }

    pub fn find(&self, name: &str) -> Option<(&Lane, JobKey)> {
        self.lanes
            .iter()
            .find_map(|lane| Some((lane, lane.keys().find(|key| lane.job(*key).name == name)?)))
    }

    /// As a daemon would load them, and with the ends that it would then record.
    fn load_lanes(&mut self, settings: &Settings, jobs: Vec<StoredJob>, now: Time) {
        let (folder, boot) = (settings.folder(), host::boot_id().unwrap_or_default());
        let context = LoadContext {
            settings,
            here: LocalHost { host: self.host.as_deref().unwrap_or_default(), boot: &boot },
            evidence: &|run| ledger::evidence(&folder, run),
            is_silent: &|_| true,
            announced: 0,
            now,
        };
        let mut by_instance: BTreeMap<_, _> =
            settings.instances.keys().map(|id| (*id, Vec::new())).collect();
        for job in jobs {
            by_instance.entry(job.listed.instance).or_default().push(job);
        }
        let mut states = BTreeMap::new();
        for (id, jobs) in by_instance {
            let stored = StoredInstance {
                fence: Fence { instance: id, epoch: 0, commits: 0 },
                access: InstanceAccess::Reader,
                lane: self.instances.get(&id).map(|row| row.lane.clone()),
                events: Vec::new(),
                gate: GateState { switch_off: !self.switch_on, standby: self.standby.clone() },
                stopped: false,
                jobs,
                slots_lent: 0,
            };
            let (mut state, _) = InstanceState::load(stored, &context);
            let effects = state.record_known_ends(now);
            for event in effects.events {
                if let InstanceEvent::RunEnded(end) = event {
                    self.open_runs.remove(&end.run.job);
                    self.unrecorded.insert(end.run.job, end.ending);
                }
            }
            let unsaid: Vec<_> =
                state.unreadable_jobs().filter(|it| !self.problems.contains(it)).collect();
            self.problems.extend(unsaid);
            states.insert(id, state);
        }
        for (id, InstanceState { mut lane, .. }) in states {
            let lent =
                self.open_runs.values().filter(|run| run.instance == id && !lane.has(run.job));
            lane.set_slots_lent(lent.count());
            self.lanes.extend(settings.instances.contains_key(&id).then_some(lane));
        }
    }

    /// `stored` has what the store says that each open run waits for.
    fn note_waiting(&mut self, folder: &Folder, mut stored: HashMap<JobKey, Option<String>>) {
        for (&job, run) in &self.open_runs {
            let stored = stored.remove(&job).flatten();
            let cause = match (!self.is_elsewhere(run)).then(|| Journal::read(folder, run.id)) {
                Some(Ok(Some(JournalRecord { began: Some(_), .. }))) => continue,
                Some(Ok(record)) => record.and_then(|record| record.delay),
                _ if stored.is_none() => continue,
                _ => None,
            };
            self.waiting.insert(job, cause.or(stored));
        }
    }

    fn add_problems_elsewhere(&mut self, now: Time) {
        let mut runs: Vec<_> = self.open_runs.values().filter(|it| self.is_elsewhere(it)).collect();
        runs.sort_by_key(|run| run.id);
        let problem = |run: &OpenRun| {
            let (name, OpenRun { id, node, .. }) = (self.names.get(&run.job)?, run);
            let text = if self.is_on_silent_host(run) {
                format!("run {id} of {name} is on the lost node {node}")
            } else {
                let is_late = now - run.started > START_GRACE;
                let cause = self.waiting.get(&run.job)?.as_ref().filter(|_| is_late)?;
                format!("{name} cannot start on {node}: {cause}")
            };
            Some(HealthProblem { holds_up: HeldUp::Jobs(vec![name.clone()]), text })
        };
        let problems: Vec<_> = runs.into_iter().filter_map(problem).collect();
        self.problems.extend(problems);
    }

    /// A node starts no job on which its file differs from the store. Other hosts see only that
    /// it has another file, and leaves a due job waiting beside a free slot.
    fn add_disagreements(&mut self, settings: &Settings, now: Time) {
        for lane in &self.lanes {
            let id = lane.instance().id;
            let differs = |row: &&InstanceRow| {
                row.host != self.host && row.config_digest.as_ref() != Some(&settings.digest)
            };
            let row = self.instances.get(&id).filter(|_| !self.absences.contains_key(&id));
            // What is due goes by that node's clock, which its heartbeat shows.
            let Some(InstanceRow { node: Some(node), heartbeat: Some(beat), .. }) =
                row.filter(differs)
            else {
                continue;
            };
            let mut lane = lane.clone();
            lane.observe(now);
            let is_left = |key: &JobKey| {
                lane.job(*key).uses.is_empty()
                    && lane.reason(*key) == Reason::InstanceBusy
                    && lane.next_due(*key).is_some_and(|due| *beat - due > START_GRACE)
            };
            let jobs = lane.keys().filter(is_left).filter(|_| lane.has_free_slot());
            let jobs: Vec<_> = jobs.map(|key| lane.job(key).name.clone()).collect();
            if !jobs.is_empty() {
                let text = format!(
                    "{node} does not start {}, and its file differs from this host's: \
                     put the same file on every host, and give `lancio reload`",
                    some_of(&jobs, 5)
                );
                self.problems.push(HealthProblem { holds_up: HeldUp::Jobs(jobs), text });
            }
        }
    }
}

/// Whether a job of the lane, waiting for that reason, needs the run's slot or its place in a pool.
pub(super) fn lacks_place_of(
    lane: &Lane,
    reason: &Reason,
    run: RunId,
    instance: InstanceId,
) -> bool {
    match reason {
        Reason::InstanceBusy => instance == lane.instance().id && !lane.has_free_slot(),
        Reason::PoolBusy { holders, .. } => holders.iter().any(|holder| holder.run == run),
        _ => false,
    }
}

/// The stored jobs as they would stand once the daemon had loaded the file as it is now.
fn as_if_registered(settings: &Settings, mut stored: Vec<StoredJob>) -> Vec<StoredJob> {
    let found = identify(&settings.jobs, &stored.iter().map(|job| &job.listed).collect::<Vec<_>>());
    for job in &mut stored {
        job.listed.present = false;
    }
    for (job, index) in settings.jobs.iter().zip(found) {
        if let Some(index) = index {
            stored[index].listed = RegisteredJob::of(job, stored[index].listed.key, &settings.zone);
        } else {
            let key = JobKey(stored.last().map_or(1, |last| last.listed.key.0 + 1));
            stored.push(StoredJob {
                listed: RegisteredJob::of(job, key, &settings.zone),
                state: None,
                is_unreadable: false,
                open: None,
                requests: Vec::new(),
            });
        }
    }
    stored
}
