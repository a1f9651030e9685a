//! What instances need to know of each other: successes for `after`, and slots held by moved jobs.

use std::collections::{BTreeSet, HashMap};

use super::input::StepInput;
use crate::actors::messages::{InstanceMessage, StatsMessage};
use crate::actors::node::Node;
use crate::lane::Lane;
use crate::lane_io;
use crate::model::InstanceId;
use crate::settings::Settings;
use crate::store::{EndedRun, Result};

pub(super) struct Neighbourhood {
    /// The jobs that this instance's come after, sorted, and the other instances that have any.
    pub parents: Vec<String>,
    parents_on: BTreeSet<InstanceId>,
    /// For each job, the other instances that have jobs which come after it.
    children_on: HashMap<String, BTreeSet<InstanceId>>,
}

impl Neighbourhood {
    pub fn of(settings: &Settings, id: InstanceId) -> Self {
        let parents = lane_io::parents(settings, id);
        let (mut parents_on, mut children_on) = (BTreeSet::new(), HashMap::<_, BTreeSet<_>>::new());
        for job in settings.jobs.iter().filter(|job| job.instance != id) {
            parents_on.extend(parents.binary_search(&job.name).map(|_| job.instance));
            for parent in job.schedule.parents() {
                children_on.entry(parent.clone()).or_default().insert(job.instance);
            }
        }
        Self { parents, parents_on, children_on }
    }

    /// A sibling in this process sends word of a success; the rest has to be read.
    pub async fn hear(&self, lane: &mut Lane, node: &Node, input: &StepInput) -> Result<()> {
        for (parent, successes) in &input.parents {
            lane.parent_succeeded(parent, *successes);
        }
        let is_afar = |id| node.in_cluster() || !node.view().instances.contains_key(id);
        if input.store_may_have_changed
            && (lane.slots_lent() > 0 || self.parents_on.iter().any(is_afar))
        {
            let neighbours = node.store.neighbours(lane.instance().id, &self.parents).await?;
            lane.set_slots_lent(neighbours.slots_lent);
            for (parent, successes) in neighbours.parents {
                lane.parent_succeeded(&parent, successes);
            }
        }
        Ok(())
    }

    /// Once the endings are stored.
    pub fn tell(&self, lane: &Lane, node: &Node, ended: &[EndedRun]) {
        let tell = |id: &InstanceId, message| {
            if !node.tell_instance(*id, message) || node.in_cluster() {
                node.wake_other_nodes();
            }
        };
        for EndedRun { run, ending, .. } in ended {
            if run.instance != lane.instance().id {
                tell(&run.instance, InstanceMessage::SlotReturned);
            }
            let (name, successes) = (&lane.job(run.job).name, lane.job_state(run.job).successes);
            for id in self.children_on.get(name).into_iter().flatten() {
                tell(id, InstanceMessage::ParentSucceeded(name.clone(), successes));
            }
            if ending.output_bytes > 0 && run.host == node.host {
                node.mailboxes.stats.send(StatsMessage::OutputKept(ending.output_bytes));
            }
        }
    }
}
