//! An instance's lane with the right to store its decisions, and one step of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::{Inbox, SiblingNews, announce};
use crate::actors::node::Node;
use crate::actors::stats::OutputKept;
use crate::host;
use crate::keeper::Journal;
use crate::lane::{Decision, Lane};
use crate::model::{Ending, InstanceId, LaneState, OpenRun, Outcome, RunId};
use crate::roster;
use crate::settings::Settings;
use crate::store::{Changes, EndedRun, Error, Result, Taken, Tenure};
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
    stopped: bool,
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
            Arc::ptr_eq(&desk.settings, &node.settings())
                && node.news_of(id).is_none_or(|news| news.epoch <= desk.tenure.epoch)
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
        let decision = if desk.is_scheduling(&node) {
            desk.lane.booted(&node.boot, now);
            desk.lane.decide(now)
        } else {
            desk.lane.settle()
        };
        desk.has_unsettled = false;
        if !ended.is_empty()
            || decision != Decision::default()
            || *desk.lane.state() != desk.stored_lane
        {
            let changes = Changes { ended, ..roster::changes(&desk.lane, &decision) };
            desk.store(&node, &changes, now).await?;
            desk.tell_others(&node, &changes.ended);
            announce::decision(&node, &desk, &changes.ended, &decision);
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
        let Taken { tenure, lane: stored_lane, switch_on, stopped, jobs, neighbours } = taken;

        let open_runs: BTreeMap<_, _> =
            jobs.iter().filter_map(|job| job.open_run.clone()).map(|run| (run.id, run)).collect();
        let members = roster::members(&settings, id, jobs);
        let instance = roster::instance(&settings, id);
        let mut lane =
            Lane::new(instance, stored_lane.clone(), members, neighbours.parents, host::now());
        lane.set_slots_lent(neighbours.slots_lent);
        lane.set_switch(switch_on);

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
            stopped,
            stored_lane,
            parents,
            parents_on,
            children_on,
        })
    }

    /// Stopped, or no longer declared: it only sees its open runs to their end.
    pub fn is_retired(&self) -> bool {
        self.stopped || !self.settings.instances.contains_key(&self.tenure.instance)
    }

    pub fn is_scheduling(&self, node: &Node) -> bool {
        !self.stopped && node.may_start(self.tenure.instance)
    }

    /// Whether it waits for something that no message from a sibling in this process would carry.
    fn depends_on_store(&self, node: &Node) -> bool {
        let family = node.family.borrow();
        self.lane.slots_lent() > 0
            || self.parents_on.iter().any(|id| !family.instances.contains_key(id))
    }

    async fn hear_of_neighbours(&mut self, node: &Node, inbox: &Inbox) -> Result<()> {
        for (parent, successes) in &inbox.parents {
            self.lane.parent_succeeded(parent, *successes);
        }
        if inbox.neighbours_may_have_changed && self.depends_on_store(node) {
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
            Some(EndedRun::new(self.open_runs.remove(&run)?, ending, &self.settings.zone))
        });
        let mut ended: Vec<_> = ended.collect();
        ended.sort_by_key(|run| run.ending.ended);
        for EndedRun { run, ending, .. } in &ended {
            announce::unavailability(&self.lane, run, ending);
            self.lane.ended(run.job, ending, now);
        }
        ended
    }

    async fn store(&mut self, node: &Node, changes: &Changes, now: Time) -> Result<()> {
        let recorded =
            node.store.record(self.tenure, self.lane.state(), changes, &node.holder(), now).await;
        let opened = node.note_write(recorded)?;
        self.stored_lane = self.lane.state().clone();

        for EndedRun { run, .. } in &changes.ended {
            Journal::remove(&node.folder, run.id);
        }
        for (start, run) in changes.starts.iter().zip(opened) {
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
        let tell = |id: &InstanceId, news| match family.instances.get(id) {
            Some(sibling) => sibling.tell(news),
            None => node.ring_other_nodes(),
        };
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
