//! Builds an instance's state from what the store has and what this host can tell of its open runs.

use std::collections::BTreeMap;

use super::{InstanceState, RemoteRun, StepEffects, jobs};
use crate::lane::Lane;
use crate::model::{HealthProblem, HeldUp, InstanceEvent, JobKey, OpenRun, RecordedEnd};
use crate::recovery::{self, LocalEvidence, LocalHost, Recovery};
use crate::settings::Settings;
use crate::store::{InstanceAccess, StoredInstance};
use crate::time::Time;

pub struct LoadContext<'a> {
    pub settings: &'a Settings,
    pub here: LocalHost<'a>,
    /// What the state folder has about a run of this host.
    pub evidence: &'a dyn Fn(&OpenRun) -> LocalEvidence,
    /// Whether this node has seen that host stop renewing its leases.
    pub is_silent: &'a dyn Fn(&str) -> bool,
    /// The number of the instance's latest commit whose events this host has announced.
    pub announced: u64,
    pub now: Time,
}

impl InstanceState {
    pub fn unreadable_jobs(&self) -> impl Iterator<Item = HealthProblem> {
        self.unreadable.iter().map(|(JobKey(key), name)| HealthProblem {
            holds_up: HeldUp::Jobs(vec![name.clone()]),
            text: format!(
                "{name} cannot start: one of its rows (job {key}) in lancio_stored_places or \
                 lancio_stored_requests cannot be read; repair that row, or delete it"
            ),
        })
    }

    /// The effects are those of the latest commit, if nobody has announced it, and the open runs.
    pub fn load(stored: StoredInstance, context: &LoadContext) -> (Self, StepEffects) {
        let StoredInstance { fence, access, lane, events, gate, stopped, jobs, slots_lent } =
            stored;
        let LoadContext { settings, here, now, .. } = *context;
        let (mut local_runs, mut remote_runs, mut found_over) =
            (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for open in jobs.iter().filter_map(|job| job.open.as_ref()) {
            let (run, mut remote) = (open.run.clone(), open.evidence.clone());
            let is_ours_to_report = run.host == here.host && remote.ending.is_none();
            if access == InstanceAccess::Observer && !is_ours_to_report {
                continue;
            }
            remote.has_expired = remote.has_expired && (context.is_silent)(&run.host);
            // A run that may still be going is left to the holder, who watches it.
            let is_left = access == InstanceAccess::Borrower && run.boot == here.boot;
            let evidence =
                || if is_left { LocalEvidence::Journal } else { (context.evidence)(&run) };
            match recovery::judge(&run, &remote, here, evidence, now) {
                Recovery::Await { host_is_silent } => {
                    remote_runs.insert(run.id, RemoteRun { run, host_is_silent });
                    continue;
                }
                Recovery::Over(ending) => drop(found_over.insert(run.id, ending)),
                Recovery::Follow | Recovery::Begin => {}
            }
            local_runs.insert(run.id, run);
        }

        let id = fence.instance;
        let unreadable = jobs.iter().filter(|job| job.is_unreadable && job.listed.present);
        let unreadable = unreadable.map(|job| (job.listed.key, job.listed.name.clone())).collect();
        let (inputs, disagreements) = jobs::inputs(settings, id, jobs);
        let (instance, state) =
            (jobs::instance(settings, id, gate.standby.as_ref()), lane.clone().unwrap_or_default());
        let in_pipelines = settings.pipelines.jobs().filter(|job| job.job().instance == id);
        let partners =
            in_pipelines.flat_map(|job| job.instances(true)).filter(|it| *it != id).collect();
        let pooled = settings.jobs.iter().filter(|job| !job.uses.is_empty());
        let mut state = Self {
            lane: Lane::new(instance, state, inputs, settings.pipelines.clone(), now),
            access,
            local_runs,
            remote_runs,
            disagreements,
            unreadable,
            fence,
            host: here.host.to_owned(),
            zone: settings.zone.clone(),
            is_retired: stopped || !settings.instances.contains_key(&id),
            is_stopped: stopped,
            stored_lane: lane,
            found_over,
            graph: settings.pipelines.clone(),
            partners,
            pool_partners: pooled.map(|job| job.instance).filter(|it| *it != id).collect(),
        };
        state.lane.set_slots_lent(slots_lent);
        state.lane.set_switch(!gate.switch_off);
        if access == InstanceAccess::Holder {
            state.lane.note_lacks(&settings.host_lacks);
        }
        for &job in state.unreadable.keys() {
            if state.lane.has(job) {
                state.lane.hold_back(job);
            }
        }

        let mut effects = StepEffects::default();
        if access != InstanceAccess::Observer && fence.commits != context.announced {
            // A node of the first release may have gone on since, and left the events as they were.
            let is_stale = |end: &RecordedEnd| {
                state.lane.has(end.run.job)
                    && state.lane.job_state(end.run.job).last_end > Some(end.ending.ended)
            };
            let has_stale =
                events.iter().any(|it| matches!(it, InstanceEvent::RunEnded(end) if is_stale(end)));
            effects = state.effects_of(if has_stale { Vec::new() } else { events });
            effects.messages.extend(state.messages_about_any());
        }
        effects.opened = state.local_runs.keys().copied().collect();
        effects.opened.retain(|run| !state.found_over.contains_key(run));
        (state, effects)
    }
}
