//! What follows from a commit's events.

use std::collections::BTreeMap;

use super::InstanceState;
use crate::lane::{Decision, JobChange, Lane};
use crate::model::{Attempt, InstanceEvent, InstanceId, Origin, RunId};
use crate::store::{Commit, DecisionRows};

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
    /// The store has something new of a job that comes before one of its steps.
    JobChanged { job: String, change: JobChange },
    /// In place of those that may have been lost with a commit's answer.
    AnyJobChanged,
    /// Places have been taken, freed or claimed.
    PoolsChanged,
    /// A run has ended whose job had moved away from the instance in which it held a slot.
    SlotReturned,
}

impl InstanceState {
    /// For the events of the latest commit.
    pub(super) fn effects_of(&self, events: Vec<InstanceEvent>) -> StepEffects {
        let lenders = events.iter().filter_map(|event| match event {
            InstanceEvent::RunEnded(end) if end.run.instance != self.id() => Some(end.run.instance),
            _ => None,
        });
        let messages = lenders.map(|id| (id, SiblingMessage::SlotReturned)).collect();
        StepEffects { events, commit: Some(self.fence.commits), messages, ..StepEffects::default() }
    }

    pub(super) fn messages_about(&self, rows: &DecisionRows) -> Vec<(InstanceId, SiblingMessage)> {
        let ends = rows
            .ended
            .iter()
            .map(|it| (it.run.job, JobChange::of_end(&it.run.attempt.task, it.ending.outcome)));
        let changes: BTreeMap<_, _> =
            ends.chain(rows.skips.iter().map(|skip| (skip.job, JobChange::Rows))).collect();
        // The jobs before a step wait for it only in a backfill.
        let ended_tasks = rows.ended.iter().map(|ended| &ended.run.attempt.task);
        let mut tasks = ended_tasks.chain(rows.skips.iter().map(|skip| &skip.task));
        let is_backfill = tasks.any(|task| task.origin == Origin::Backfill);
        let mut messages = Vec::new();
        for row in &rows.states {
            let (job, change) =
                (&self.lane.job(row.job).name, *changes.get(&row.job).unwrap_or(&JobChange::State));
            let others = self.graph.get(job).into_iter().flat_map(|job| job.instances(is_backfill));
            let message = || SiblingMessage::JobChanged { job: job.clone(), change };
            messages.extend(others.filter(|id| *id != self.id()).map(|id| (id, message())));
        }
        messages
    }

    /// It compares the commit with `stored_lane`, so it must come before that is replaced.
    pub(super) fn messages_about_pools(
        &self,
        Commit { lane, changes, .. }: &Commit,
    ) -> impl Iterator<Item = (InstanceId, SiblingMessage)> {
        let ended = changes.ended.iter().map(|it| &it.run.attempt);
        let mut attempts = ended.chain(changes.starts.iter().map(|it| &it.attempt));
        let has_changed = attempts.any(|attempt| !attempt.task.places.is_empty())
            || self.stored_lane.as_ref().is_some_and(|stored| stored.pool_waits != lane.pool_waits);
        self.pool_partners
            .iter()
            .filter(move |_| has_changed)
            .map(|id| (*id, SiblingMessage::PoolsChanged))
    }

    pub(super) fn messages_about_any(&self) -> impl Iterator<Item = (InstanceId, SiblingMessage)> {
        let pools = self.pool_partners.iter().map(|id| (*id, SiblingMessage::PoolsChanged));
        self.partners.iter().map(|id| (*id, SiblingMessage::AnyJobChanged)).chain(pools)
    }
}

pub(super) fn events_of(lane: &Lane, decision: &Decision) -> impl Iterator<Item = InstanceEvent> {
    let skips = decision.skips.iter().map(|skip| InstanceEvent::Skipped {
        job: lane.job(skip.job).name.clone(),
        first: skip.first,
        count: skip.count,
        reason: skip.reason,
        cause: skip.cause(),
    });
    let cycles =
        decision.cycles.iter().map(|cycle| InstanceEvent::CycleEnded(cycle.end - cycle.start));
    decision.clock_mistake.map(InstanceEvent::ClockMistake).into_iter().chain(skips).chain(cycles)
}
