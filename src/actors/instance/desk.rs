//! An instance's lane with the right to store its decisions, and one step of it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::announce;
use super::input::StepInput;
use super::neighbours::Neighbourhood;
use crate::actors::messages::StatsMessage;
use crate::actors::node::Node;
use crate::keeper::{self, ledger};
use crate::lane::{Decision, Lane};
use crate::model::{Ending, InstanceId, LaneState, OpenRun, Outcome, PastRun, RunId};
use crate::recovery::{LocalHost, Recovery};
use crate::settings::Settings;
use crate::store::{Changes, EndedRun, Error, Fence, Result, StoredInstance, StoredJob};
use crate::time::Time;
use crate::{host, lane_io};

pub(super) struct Desk {
    pub lane: Lane,
    pub settings: Arc<Settings>,
    /// False if another node has the instance, and this one only sees its own runs to their end.
    pub is_held: bool,
    /// The runs of this host.
    pub open_runs: BTreeMap<RunId, OpenRun>,
    /// Other hosts' runs that keep their slots, each with whether that host has gone silent.
    pub awaited: Vec<(OpenRun, bool)>,
    /// The jobs on which this node's file and the store disagree.
    pub disagreements: Vec<String>,

    pub last_step: LastStep,

    fence: Fence,
    stopped: bool,
    stored_lane: LaneState,
    neighbourhood: Neighbourhood,
}

/// What a step leaves for the actor to act on.
#[derive(Default)]
pub(super) struct LastStep {
    /// The runs that it opened, or found open on reading the store.
    pub newly_open: Vec<RunId>,
    /// The runs of this host whose ends it stored.
    pub closed: Vec<PastRun>,
    /// From before it opened any.
    pub ledger_mark: ledger::LedgerPosition,
    /// Those that may still be going, and whose journals could not be put back.
    pub unrecovered: Vec<RunId>,
    /// Whether it began by reading the store.
    pub is_fresh: bool,
    /// Whether the lane has changed since its decision, and needs another step.
    pub has_unsettled: bool,
}

impl Desk {
    /// Takes in the news, decides, and stores the decision.
    pub async fn step(
        desk: Option<Box<Self>>,
        node: Rc<Node>,
        id: InstanceId,
        mut input: StepInput,
    ) -> Result<Box<Self>> {
        let mut desk = match desk.filter(|desk| desk.is_current(&node, &input)) {
            Some(mut desk) => {
                desk.last_step = LastStep::default();
                desk.neighbourhood.hear(&mut desk.lane, &node, &input).await?;
                desk
            }
            None => Box::new(Self::take(&node, id, &mut input.endings).await?),
        };
        if desk.is_held {
            desk.decide(&node, input.endings).await?;
        } else {
            desk.report(&node, input.endings).await?;
        }
        Ok(desk)
    }

    fn is_current(&self, node: &Node, input: &StepInput) -> bool {
        let id = self.fence.instance;
        // Leases and timeouts run out, and this node's lease comes back, with no epoch raised.
        let waits_for_time = !self.awaited.is_empty() || (!self.is_held && node.may_hold(id));
        Arc::ptr_eq(&self.settings, &node.settings())
            && node.instance_control(id).is_none_or(|news| news.epoch <= self.fence.epoch)
            && !(waits_for_time && input.store_may_have_changed)
    }

    /// Adds the runs that prove to be over to `endings`, or they would seem to overlap what is due.
    async fn take(
        node: &Node,
        id: InstanceId,
        endings: &mut BTreeMap<RunId, Ending>,
    ) -> Result<Self> {
        let settings = node.settings();
        let neighbourhood = Neighbourhood::of(&settings, id);
        let taken = node.note_write(
            node.store.take(id, &neighbourhood.parents, &node.identity(), host::now()).await,
        )?;
        if !Arc::ptr_eq(&settings, &node.settings()) {
            return Err(Error::Superseded);
        }
        let StoredInstance {
            fence,
            is_held,
            lane: stored_lane,
            switch_on,
            stopped,
            mut jobs,
            neighbours,
        } = taken;

        let (here, now) = (LocalHost { host: &node.host, boot: &node.boot }, host::now());
        let unrecovered = recover(node, &settings, &jobs);
        let (mut open_runs, mut awaited) = (BTreeMap::new(), Vec::new());
        for open in jobs.iter_mut().filter_map(|job| job.open.as_mut()) {
            let is_ours_to_report = open.run.host == node.host && open.heard.ending.is_none();
            if !is_held && !is_ours_to_report {
                continue;
            }
            open.heard.has_expired &= node.view().silence.confirms_silence(&open.run.host);
            match lane_io::verdict(&node.folder, here, open, now) {
                Recovery::Await { host_is_silent } => {
                    awaited.push((open.run.clone(), host_is_silent));
                    continue;
                }
                Recovery::Over(_) if unrecovered.contains(&open.run.id) => {}
                Recovery::Over(ending) => drop(endings.insert(open.run.id, ending)),
                Recovery::Attend | Recovery::Begin => {}
            }
            if open.waiting.is_some() {
                node.waits.note_stored(open.run.id, open.waiting.clone());
            }
            open_runs.insert(open.run.id, open.run.clone());
        }
        node.mailboxes.stats.send(StatsMessage::HeapChurn(jobs.len()));
        let (inputs, disagreements) = lane_io::inputs(&settings, id, jobs);
        let mut lane = Lane::new(
            lane_io::instance(&settings, id),
            stored_lane.clone(),
            inputs,
            neighbours.parents,
            now,
        );
        lane.set_slots_lent(neighbours.slots_lent);
        lane.set_switch(switch_on);
        lane.note_lacks(&settings.lacks);
        Ok(Self {
            lane,
            settings,
            is_held,
            last_step: LastStep {
                newly_open: open_runs.keys().copied().collect(),
                unrecovered,
                is_fresh: true,
                ..LastStep::default()
            },
            open_runs,
            awaited,
            disagreements,
            fence,
            stopped,
            stored_lane,
            neighbourhood,
        })
    }

    /// Whether this node has no more to do for the instance than to see its open runs out.
    pub fn is_retired(&self, node: &Node) -> bool {
        let id = self.fence.instance;
        self.stopped || !self.settings.instances.contains_key(&id) || !node.has_share(id)
    }

    /// An instance that is to move to another node goes on here until it is idle.
    pub fn is_scheduling(&self, node: &Node) -> bool {
        let id = self.fence.instance;
        self.is_held
            && !self.stopped
            && node.may_start(id)
            && node.may_hold(id)
            && (node.has_share(id) || !self.open_runs.is_empty())
    }

    async fn decide(&mut self, node: &Node, endings: BTreeMap<RunId, Ending>) -> Result<()> {
        let now = host::now();
        let ended = self.close(endings);
        for EndedRun { run, ending, .. } in &ended {
            announce::unavailability(&self.lane, run, ending);
            self.lane.ended(run.job, ending, now);
        }
        let decision = if self.is_scheduling(node) {
            // A container's first process begins with a start of the container, which is its boot.
            self.lane.booted(if host::is_init() { &node.id } else { &node.boot }, now);
            self.lane.decide(now)
        } else {
            self.lane.settle()
        };
        if !ended.is_empty()
            || decision != Decision::default()
            || *self.lane.state() != self.stored_lane
        {
            let changes = Changes { ended, ..lane_io::changes(&self.lane, &decision) };
            self.store(node, &changes, now).await?;
            self.neighbourhood.tell(&self.lane, node, &changes.ended);
            announce::decision(node, &self.lane, &self.settings.zone, &changes.ended, &decision);
        }
        Ok(())
    }

    async fn report(&mut self, node: &Node, endings: BTreeMap<RunId, Ending>) -> Result<()> {
        let ended = self.close(endings);
        if !ended.is_empty() {
            node.note_write(node.store.report(self.fence.instance, &ended).await)?;
            node.wake_other_nodes();
        }
        for run in &ended {
            announce::reported(&self.lane, run);
        }
        Ok(())
    }

    fn close(&mut self, endings: BTreeMap<RunId, Ending>) -> Vec<EndedRun> {
        let ended = endings.into_iter().filter_map(|(run, ending)| {
            Some(EndedRun::new(self.open_runs.remove(&run)?, ending, &self.settings.zone))
        });
        let mut ended: Vec<_> = ended.collect();
        ended.sort_by_key(|run| run.ending.ended);
        ended
    }

    async fn store(&mut self, node: &Node, changes: &Changes, now: Time) -> Result<()> {
        node.mailboxes.stats.send(StatsMessage::HeapChurn(changes.ended.len()));
        let identity = node.identity();
        if !self.last_step.is_fresh && !changes.starts.is_empty() {
            self.last_step.ledger_mark =
                ledger::LedgerPosition::now(&node.folder, identity.highest_run);
        }
        let recorded =
            node.store.record(self.fence, self.lane.state(), changes, &identity, now).await;
        let opened = node.note_write(recorded)?;
        self.stored_lane = self.lane.state().clone();

        if let Some(last) = opened.iter().flatten().last() {
            node.folder.note_run(last.id);
        }
        let past = |EndedRun { run, ending, .. }: &EndedRun| PastRun {
            run: run.clone(),
            job: self.lane.job(run.job).name.clone(),
            ending: Some(ending.clone()),
        };
        let ours = changes.ended.iter().filter(|ended| ended.run.host == node.host);
        self.last_step.closed = ours.map(past).collect();
        for (start, run) in changes.starts.iter().zip(opened) {
            if let Some(run) = run {
                self.last_step.newly_open.push(run.id);
                self.open_runs.insert(run.id, run);
            } else {
                announce::repeat_refused(&self.lane, &self.settings.zone, start);
                self.lane.ended(start.job, &Ending::new(Outcome::Skipped, now, now), now);
                self.last_step.has_unsettled = true;
            }
        }
        Ok(())
    }
}

/// Gives a journal back to each run of this boot that has lost it and is still going.
/// Returns the runs for which that may have failed.
fn recover(node: &Node, settings: &Settings, jobs: &[StoredJob]) -> Vec<RunId> {
    let is_missing = |run: &&OpenRun| {
        (&run.host, &run.boot) == (&node.host, &node.boot)
            && !node.folder.journal(run.id).exists()
            && !node.folder.has_kept_all_of(run.id)
    };
    let with_job = |stored: &StoredJob| {
        let (run, name) = (stored.open_run().filter(is_missing)?.clone(), &stored.listed.name);
        Some((run, settings.job(name).map_or_else(|_| lane_io::stand_in(name.clone()), Arc::clone)))
    };
    let missing: Vec<_> = jobs.iter().filter_map(with_job).collect();
    let sought: Vec<_> = missing.iter().map(|(run, job)| (run, &**job)).collect();
    let has_failed = keeper::recover_runs(&node.folder, &sought).is_err();
    missing.iter().filter(|_| has_failed).map(|(run, _)| run.id).collect()
}
