//! One step of an instance: what has happened goes in, and a write and its effects come out.
//!
//! The daemon, the reports and the simulation all drive this code, which reads no clock and does no I/O:
//!
//! ```text
//! take ─ load ─┬─ consult ─ step ─ store the write ─ committed ─ act on the effects ─┐
//!              └─────────────────────────────────────────────────────────────────────┘
//! ```
//!
//! If a write fails, the state is thrown away and loaded again. Effects follow from stored events
//! alone, so those of a commit whose answer was lost come out of the next [`InstanceState::load`].

mod backfill;
mod batch;
mod commands;
mod effects;
mod jobs;
mod load;
mod restore;
mod triggers;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use backfill::{cancel_backfill, plan_backfill, start_backfill};
pub use batch::CommandBatch;
pub use commands::RoutedCommand;
pub use effects::{SiblingMessage, StepEffects};
pub use jobs::placeholder_job;
pub use load::LoadContext;
pub use restore::RestorePlanner;
pub use triggers::trigger_effect;
pub use variables::task_variables;

use crate::lane::{Decision, Lane};
use crate::model::{
    Ending, FileOffer, InstanceEvent, InstanceId, JobKey, LaneState, OpenRun, Outcome, RecordedEnd,
    RunId,
};
use crate::pipeline::{PipelineGraph, RecordSource};
use crate::store::{Commit, EndedRun, Fence, InstanceAccess, NodeIdentity, OpenedRuns};
use crate::time::{Duration, Time, Zone};

/// A timed start is committed so long before its time, and launched on the instant.
pub const LEAD: Duration = Duration::milliseconds(20);

/// An instance as one node has it in memory.
pub struct InstanceState {
    pub lane: Lane,
    pub access: InstanceAccess,
    /// The open runs of this host.
    pub local_runs: BTreeMap<RunId, OpenRun>,
    /// Other hosts' runs, which keep their slots.
    pub remote_runs: BTreeMap<RunId, RemoteRun>,
    /// The jobs on which this node's file and the store disagree.
    pub disagreements: Vec<String>,
    /// The jobs whose stored state cannot be read. They neither start nor have it overwritten.
    pub unreadable: BTreeMap<JobKey, String>,

    fence: Fence,
    host: String,
    zone: Zone,
    graph: Arc<PipelineGraph>,
    /// Stopped by an operator, or no longer in the file.
    is_retired: bool,
    is_stopped: bool,
    /// The lane's state as the store has it. None if that cannot be read.
    stored_lane: Option<LaneState>,
    /// The ends that the evidence showed when the store was read.
    found_over: BTreeMap<RunId, Ending>,
    /// The other instances with which it shares a pipeline.
    partners: BTreeSet<InstanceId>,
    /// The other instances whose jobs use any pool.
    pool_partners: BTreeSet<InstanceId>,
}

pub struct RemoteRun {
    pub run: OpenRun,
    pub host_is_silent: bool,
}

/// What has happened since the last step.
#[derive(Clone, Default)]
pub struct StepInput {
    pub endings: BTreeMap<RunId, Ending>,
    pub messages: Vec<SiblingMessage>,
    /// By job, the latest.
    pub files: BTreeMap<JobKey, FileOffer>,
    /// In order of id.
    pub commands: Vec<RoutedCommand>,
    /// Whether another node may have changed what only the store can tell.
    pub store_may_have_changed: bool,
}

/// How the node stands to the instance at the moment of a step.
#[derive(Clone, Copy)]
#[expect(clippy::struct_excessive_bools, reason = "each is a separate fact about the node")]
pub struct StepContext<'a> {
    pub now: Time,
    pub uptime: Duration,
    /// What counts as a boot for `on_start`.
    pub boot: &'a str,
    pub in_cluster: bool,
    /// False if the node is stopping, or a control file has stopped the instance.
    pub may_start: bool,
    /// Whether the command line and the file let it have the instance.
    pub may_hold: bool,
    /// Whether the cluster gives it the instance.
    pub has_share: bool,
    /// Whether any node is there to run the instance.
    pub has_daemon: bool,
    /// As the node last read it.
    pub epoch: i64,
}

/// What must be read from the store before a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RereadScope {
    Nothing,
    SlotsLent,
    Everything,
}

pub enum StepWrite {
    Commit(Arc<Commit>),
    /// Ends that are left for the node that holds the instance.
    Report(Vec<EndedRun>),
}

impl InstanceState {
    pub fn id(&self) -> InstanceId {
        self.fence.instance
    }

    pub fn must_reread(&self, input: &StepInput, node: &StepContext) -> RereadScope {
        // Leases and timeouts run out, and rows are mended, with no epoch raised.
        let waits_for_others = !self.remote_runs.is_empty()
            || !self.unreadable.is_empty()
            || (self.access == InstanceAccess::Observer && node.may_hold);
        if node.epoch > self.fence.epoch || (waits_for_others && input.store_may_have_changed) {
            RereadScope::Everything
        } else if input.messages.contains(&SiblingMessage::SlotReturned)
            || (input.store_may_have_changed && self.lane.slots_lent() > 0)
        {
            RereadScope::SlotsLent
        } else {
            RereadScope::Nothing
        }
    }

    /// Reads what its steps, and the triggers among the commands, must know of the history.
    /// `is_here` says whether this node runs an instance, which then sends word of its changes.
    pub async fn consult<S: RecordSource>(
        &mut self,
        source: &S,
        input: &mut StepInput,
        node: &StepContext<'_>,
        is_here: impl Fn(InstanceId) -> bool,
    ) -> Result<(), S::Error> {
        for message in &input.messages {
            match message {
                SiblingMessage::JobChanged { job, change } => self.lane.note_change(job, *change),
                SiblingMessage::AnyJobChanged => self.lane.rejudge_every_step(),
                SiblingMessage::PoolsChanged => self.lane.forget_pool_usage(),
                SiblingMessage::SlotReturned => {}
            }
        }
        if input.store_may_have_changed {
            self.lane.forget_pool_usage();
        }
        // In a cluster, a parent may have ended elsewhere just before it came here.
        if input.store_may_have_changed
            && self.partners.iter().any(|id| node.in_cluster || !is_here(*id))
        {
            self.lane.rejudge_every_step();
        }
        if self.access != InstanceAccess::Observer {
            triggers::prepare(source, &self.graph, &mut input.commands, node.now).await?;
        }
        if self.lane.needs_consulting() && self.is_scheduling(node) {
            self.lane.consult(source, node.now).await?;
        }
        Ok(())
    }

    /// Whether the caller must read the pools' usage, and give it to the lane, before the step.
    pub fn needs_pool_usage(&self, node: &StepContext) -> bool {
        self.lane.needs_pool_usage() && self.is_scheduling(node)
    }

    /// Takes the input in and decides. None if there is nothing to store.
    pub fn step(&mut self, input: StepInput, node: &StepContext) -> Option<StepWrite> {
        let mut ended = self.close(input.endings);
        if self.access == InstanceAccess::Observer {
            return (!ended.is_empty()).then_some(StepWrite::Report(ended));
        }
        let mut events: Vec<_> = ended.iter().map(|run| self.record_end(run, node.now)).collect();
        // Before the commands, or the files that one cancels would be offered again.
        if self.is_scheduling(node) {
            for (job, offer) in input.files {
                self.lane.offer_files(job, offer, node.now);
            }
        }
        let sets_overrides = self.obey(input.commands, node, &mut ended, &mut events);

        let (mut now, mut uptime) = (node.now, node.uptime);
        if self.stored_lane.is_none() {
            // Whether this boot's `on_start` jobs have run is lost, and none may run twice.
            self.lane.remember_boot(node.boot);
            events.push(InstanceEvent::LaneStateLost);
        }
        let decision = if self.is_scheduling(node) {
            self.lane.booted(node.boot, now);
            if let Some(due) = self.lane.timed_start_within(now, LEAD) {
                (now, uptime) = (due, uptime + (due - now));
            }
            self.lane.decide(now)
        } else {
            self.lane.settle()
        };
        let is_unchanged = Some(self.lane.state()) == self.stored_lane.as_ref();
        if is_unchanged && events.is_empty() && decision == Decision::default() {
            return None;
        }
        events.extend(effects::events_of(&self.lane, &decision));
        let mut changes = jobs::changes(&self.lane, decision, ended);
        changes.states.retain(|row| !self.unreadable.contains_key(&row.job));
        Some(StepWrite::Commit(Arc::new(Commit {
            fence: self.fence,
            needs_lease: node.in_cluster && self.access == InstanceAccess::Holder,
            lane: self.lane.state().clone(),
            changes,
            sets_overrides,
            events,
            now,
            uptime,
        })))
    }

    /// Once the store has the commit.
    pub fn committed(
        &mut self,
        commit: &Commit,
        opened: &OpenedRuns,
        node: &NodeIdentity,
    ) -> StepEffects {
        self.fence.commits += 1;
        let mut effects = self.effects_of(commit.events.clone());
        effects.messages.extend(self.messages_about_pools(commit));
        self.stored_lane = Some(commit.lane.clone());
        effects.messages.extend(self.messages_about(&commit.changes));
        for start in &commit.changes.starts {
            if let Some(&id) = opened.get(&start.job) {
                self.local_runs.insert(id, commit.open_run(start, id, node));
                self.lane.opened(start.job, id);
                effects.opened.push(id);
            } else {
                let now = commit.now;
                self.lane.ended(start.job, &Ending::new(Outcome::Skipped, now, now), now);
                effects
                    .not_repeated
                    .push((self.lane.job(start.job).name.clone(), start.attempt.clone()));
            }
        }
        effects
    }

    /// For a report: takes in the ends that no daemon has stored yet, as the next step would.
    pub fn record_known_ends(&mut self, now: Time) -> StepEffects {
        let ended = self.close(BTreeMap::new());
        let events = ended.iter().map(|run| self.record_end(run, now)).collect();
        self.effects_of(events)
    }

    /// When the next step is due, if nothing happens before.
    pub fn next_step_at(&self, node: &StepContext) -> Option<Time> {
        let deadline = self.lane.deadline().filter(|_| self.is_scheduling(node))?;
        let is_early = node.now + LEAD < deadline && self.lane.is_next_deadline_timed();
        let may_go_ahead = is_early || self.lane.timed_start_within(node.now, LEAD).is_some();
        Some(if may_go_ahead { deadline - LEAD } else { deadline })
    }

    /// Whether the node has nothing more to do for the instance, once no process is left to watch.
    pub fn is_finished(&self, node: &StepContext) -> bool {
        !node.may_start || ((self.is_retired || !node.has_share) && self.local_runs.is_empty())
    }

    pub fn is_cancelled(&self, run: &OpenRun) -> bool {
        self.lane.job_state(run.job).cancelling
    }

    /// An instance that is to move to another node goes on here until it is idle.
    fn is_scheduling(&self, node: &StepContext) -> bool {
        self.access == InstanceAccess::Holder
            && !self.is_stopped
            && node.may_start
            && node.may_hold
            && (node.has_share || !self.local_runs.is_empty())
    }

    fn close(&mut self, mut endings: BTreeMap<RunId, Ending>) -> Vec<EndedRun> {
        endings.append(&mut self.found_over);
        let ended = endings.into_iter().filter_map(|(run, ending)| {
            Some(EndedRun::new(self.local_runs.remove(&run)?, ending, &self.zone))
        });
        let mut ended: Vec<_> = ended.collect();
        ended.sort_by_key(|run| run.ending.ended);
        ended
    }

    fn record_end(&mut self, EndedRun { run, ending, .. }: &EndedRun, now: Time) -> InstanceEvent {
        // What was found missing before any run has only been a warning.
        let before = self.lane.job_state(run.job);
        let lacked_before = before.last_end.and(before.unavailable.clone());
        self.lane.ended(run.job, ending, now);
        InstanceEvent::RunEnded(Box::new(RecordedEnd {
            run: run.clone(),
            job: self.lane.job(run.job).name.clone(),
            ending: ending.clone(),
            retry_at: self.lane.retry_after(run.job, &run.attempt),
            last_success: self.lane.job_state(run.job).successes.last(),
            has_regular_setback: self.lane.job_state(run.job).setback_window.is_some(),
            lacked_before,
            is_given_up: ending.outcome == Outcome::Lost && run.host != self.host,
        }))
    }
}
