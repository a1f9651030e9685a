//! What follows from a commit's events.

use std::collections::{BTreeSet, HashMap};

use super::{InstanceState, parents_of};
use crate::lane::{Decision, Lane};
use crate::model::{Attempt, InstanceEvent, InstanceId, Outcome, RunId, Successes};
use crate::settings::Settings;

#[derive(Default)]
pub struct StepEffects {
    /// To be logged, alerted and pinged.
    pub events: Vec<InstanceEvent>,
    /// The number of the commit that they are from, to be noted once that is done.
    pub commit: Option<u64>,
    /// The runs that need a process, or someone to watch the one that they have.
    pub opened: Vec<RunId>,
    pub messages: Vec<(InstanceId, SiblingMessage)>,
    /// Starts that the store refused, since their occurrence has run before. Another step must follow.
    pub not_repeated: Vec<(String, Attempt)>,
}

/// From one instance to another. Hearing one twice does no harm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SiblingMessage {
    ParentSucceeded(String, Successes),
    /// A run has ended whose job had moved away from the instance in which it held a slot.
    SlotReturned,
}

/// How `after` ties an instance to the others.
pub(super) struct InstanceLinks {
    /// The other instances that have parents of its jobs.
    pub parents_on: BTreeSet<InstanceId>,
    /// For each job, the other instances that have jobs which come after it.
    children_on: HashMap<String, BTreeSet<InstanceId>>,
}

impl InstanceLinks {
    pub fn of(settings: &Settings, id: InstanceId) -> Self {
        let parents = parents_of(settings, id);
        let (mut parents_on, mut children_on) = (BTreeSet::new(), HashMap::<_, BTreeSet<_>>::new());
        for job in settings.jobs.iter().filter(|job| job.instance != id) {
            parents_on.extend(parents.binary_search(&job.name).map(|_| job.instance));
            for parent in job.schedule.parents() {
                children_on.entry(parent.clone()).or_default().insert(job.instance);
            }
        }
        Self { parents_on, children_on }
    }
}

impl InstanceState {
    /// For the events of the latest commit.
    pub(super) fn effects_of(&self, events: Vec<InstanceEvent>) -> StepEffects {
        let mut messages = Vec::new();
        for event in &events {
            let InstanceEvent::RunEnded(end) = event else { continue };
            if end.run.instance != self.id() {
                messages.push((end.run.instance, SiblingMessage::SlotReturned));
            }
            if end.ending.outcome == Outcome::Succeeded {
                let children_on = self.links.children_on.get(&end.job).into_iter().flatten();
                let message = SiblingMessage::ParentSucceeded(end.job.clone(), end.successes);
                messages.extend(children_on.map(|id| (*id, message.clone())));
            }
        }
        StepEffects { events, commit: Some(self.fence.commits), messages, ..StepEffects::default() }
    }
}

pub(super) fn events_of(lane: &Lane, decision: &Decision) -> impl Iterator<Item = InstanceEvent> {
    let skips = decision.skips.iter().map(|skip| InstanceEvent::Skipped {
        job: lane.job(skip.job).name.clone(),
        first: skip.first,
        count: skip.count,
        reason: skip.reason,
    });
    let cycles =
        decision.cycles.iter().map(|cycle| InstanceEvent::CycleEnded(cycle.end - cycle.start));
    decision.clock_mistake.map(InstanceEvent::ClockMistake).into_iter().chain(skips).chain(cycles)
}
