//! An instance's lane with the right to store its decisions, and one step of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::{Inbox, SiblingNews, announce};
use crate::actors::node::{Node, Phase};
use crate::actors::stats::OutputKept;
use crate::host;
use crate::keeper::Journal;
use crate::lane::{Decision, Lane};
use crate::model::{Ending, InstanceId, LaneState, OpenRun, Outcome, RunId};
use crate::roster;
use crate::settings::Settings;
use crate::store::{Changes, EndedRun, Error, NewRun, Place, Result, Taken, Tenure};
use crate::time::Time;

pub(super) struct Desk {
    pub lane: Lane,
    pub open_runs: BTreeMap<RunId, OpenRun>,
    /// The runs that the last step opened, or found open on reading the store.
    pub newly_open: Vec<RunId>,
    /// Whether the last step began by reading the store.
    pub is_fresh: bool,
    /// Whether the lane has changed since its last decision, and needs another step.
    pub has_unsettled: bool,
    pub settings: Arc<Settings>,
    tenure: Tenure,
    stored_lane: LaneState,
    parents: Vec<String>,
    /// The instances of those parents.
    parents_on: BTreeSet<InstanceId>,
    /// For each job, the other instances that have jobs which come after it.
    children_on: HashMap<String, BTreeSet<InstanceId>>,
}

impl Desk {
    /// Takes in the news, decides, and stores the decision.
    pub async fn step(
        desk: Option<Box<Self>>,
        node: Rc<Node>,
        id: InstanceId,
        mut inbox: Inbox,
    ) -> Result<Box<Self>> {
        let is_current = |desk: &Self| {
            Arc::ptr_eq(&desk.settings, &node.settings()) && desk.tenure.epoch >= inbox.epoch
        };
        let mut desk = match desk.filter(|desk| is_current(desk)) {
            Some(mut desk) => {
                desk.newly_open.clear();
                desk.is_fresh = false;
                desk.hear_of_neighbours(&node, &inbox).await?;
                desk
            }
            None => {
                let desk = Box::new(Self::take(&node, id).await?);
                // Known before the first decision, or a run that is over would seem to overlap.
                for run in desk.open_runs.values() {
                    inbox.endings.extend(
                        roster::known_ending(&node.folder, run, &node.host, &node.boot)
                            .map(|ending| (run.id, ending)),
                    );
                }
                desk
            }
        };
        let now = host::now();
        let ended = desk.end_runs(inbox.endings, now);
        let decision = match node.phase.get() {
            Phase::Running => {
                desk.lane.booted(&node.boot, now);
                desk.lane.decide(now)
            }
            Phase::Draining | Phase::Cancelling => desk.lane.settle(),
        };
        desk.has_unsettled = false;
        if !ended.is_empty()
            || decision != Decision::default()
            || *desk.lane.state() != desk.stored_lane
        {
            desk.store(&node, &ended, &decision, now).await?;
            desk.tell_others(&node, &ended);
            announce::decision(&node, &desk, &ended, &decision);
        }
        Ok(desk)
    }

    async fn take(node: &Node, id: InstanceId) -> Result<Self> {
        let settings = node.settings();
        let parents = roster::parents(&settings, id);
        let taken =
            node.note_write(node.store.take(id, &parents, &node.holder(), host::now()).await)?;
        if !Arc::ptr_eq(&settings, &node.settings()) {
            return Err(Error::Superseded);
        }
        let Taken { tenure, lane: stored_lane, jobs, neighbours } = taken;

        let open_runs: BTreeMap<_, _> =
            jobs.iter().filter_map(|job| job.open_run.clone()).map(|run| (run.id, run)).collect();
        let members = roster::members(&settings, id, jobs);
        let instance = roster::instance(&settings, id);
        let mut lane =
            Lane::new(instance, stored_lane.clone(), members, neighbours.parents, host::now());
        lane.set_slots_lent(neighbours.slots_lent);

        let mut children_on = HashMap::<_, BTreeSet<_>>::new();
        for child in settings.jobs.iter().filter(|job| job.instance != id) {
            for parent in child.schedule.parents() {
                children_on.entry(parent.clone()).or_default().insert(child.instance);
            }
        }
        let is_parent = |name: &String| parents.binary_search(name).is_ok();
        let parents_on = settings
            .jobs
            .iter()
            .filter(|job| is_parent(&job.name))
            .map(|job| job.instance)
            .collect();
        Ok(Self {
            lane,
            newly_open: open_runs.keys().copied().collect(),
            open_runs,
            is_fresh: true,
            has_unsettled: false,
            settings,
            tenure,
            stored_lane,
            parents,
            parents_on,
            children_on,
        })
    }

    pub fn is_undeclared(&self) -> bool {
        !self.settings.instances.contains_key(&self.tenure.instance)
    }

    /// Whether it waits for something that no sibling in this process would tell it of.
    pub fn depends_on_other_nodes(&self, node: &Node) -> bool {
        let family = node.family.borrow();
        self.lane.slots_lent() > 0
            || self.parents_on.iter().any(|id| !family.instances.contains_key(id))
    }

    async fn hear_of_neighbours(&mut self, node: &Node, inbox: &Inbox) -> Result<()> {
        for (parent, successes) in &inbox.parents {
            self.lane.parent_succeeded(parent, *successes);
        }
        if inbox.neighbours_changed {
            let neighbours = node.store.neighbours(self.tenure.instance, &self.parents).await?;
            self.lane.set_slots_lent(neighbours.slots_lent);
            for (parent, successes) in neighbours.parents {
                self.lane.parent_succeeded(&parent, successes);
            }
        }
        Ok(())
    }

    fn end_runs(&mut self, endings: BTreeMap<RunId, Ending>, now: Time) -> Vec<EndedRun> {
        let ended = endings.into_iter().filter_map(|(run, ending)| {
            let day = self.settings.zone.wall(ending.started).date();
            Some(EndedRun { run: self.open_runs.remove(&run)?, ending, day })
        });
        let mut ended: Vec<_> = ended.collect();
        ended.sort_by_key(|run| run.ending.ended);
        for EndedRun { run, ending, .. } in &ended {
            announce::unavailability(&self.lane, run, ending);
            self.lane.ended(run.job, ending, now);
        }
        ended
    }

    async fn store(
        &mut self,
        node: &Node,
        ended: &[EndedRun],
        decision: &Decision,
        now: Time,
    ) -> Result<()> {
        let lane = &self.lane;
        let place = |&job| Place { job, state: lane.job_state(job), next_due: lane.next_due(job) };
        let changes = Changes {
            ended,
            skips: &decision.skips,
            starts: decision
                .starts
                .iter()
                .map(|start| NewRun { job: start.job, attempt: start.attempt })
                .collect(),
            places: decision.changed.iter().map(place).collect(),
            lane: lane.state().clone(),
        };
        let opened =
            node.note_write(node.store.record(self.tenure, &changes, &node.holder(), now).await)?;
        self.stored_lane = changes.lane;

        for EndedRun { run, .. } in ended {
            Journal::remove(&node.folder, run.id);
        }
        for (start, run) in decision.starts.iter().zip(opened) {
            if let Some(run) = run {
                self.newly_open.push(run.id);
                self.open_runs.insert(run.id, run);
            } else {
                announce::repeat_refused(self, start);
                self.lane.ended(start.job, &Ending::new(Outcome::Skipped, now, now), now);
                self.has_unsettled = true;
            }
        }
        Ok(())
    }

    fn tell_others(&self, node: &Node, ended: &[EndedRun]) {
        let family = node.family.borrow();
        let tell =
            |id: &InstanceId, news| family.instances.get(id).map(|sibling| sibling.tell(news));
        for EndedRun { run, ending, .. } in ended {
            if run.instance != self.tenure.instance {
                tell(&run.instance, SiblingNews::SlotReturned);
            }
            let (name, successes) =
                (&self.lane.job(run.job).name, self.lane.job_state(run.job).successes);
            for id in self.children_on.get(name).into_iter().flatten() {
                tell(id, SiblingNews::ParentSucceeded(name.clone(), successes));
            }
            if let Some(stats) = family.stats.as_ref().filter(|_| ending.output_bytes > 0) {
                stats.tell(OutputKept(ending.output_bytes));
            }
        }
    }
}
