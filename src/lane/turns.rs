//! Gives the free slots to the waiting jobs, in turn.

use super::start::Urgency;
use super::{Lane, Start};
use crate::model::{Attempt, LaneState, Origin, RequestQueue, Trigger};
use crate::pipeline::{GraphJob, Pairing};
use crate::time::Time;

/// On an instance that is never idle, a backfill gets one run in so many cycles.
const CYCLES_PER_BACKFILL_RUN: u64 = 3;

impl Lane {
    pub fn has_free_slot(&self) -> bool {
        let slots = self.instance.concurrency.slots();
        slots.is_none_or(|slots| self.slots_held + self.slots_lent < slots)
    }

    /// The position of the job that was started last. None when the turn is back at the top.
    pub(super) fn last_turn(&self) -> Option<usize> {
        self.positions.get(&self.state.turn?).copied()
    }

    pub(super) fn take_turns(&mut self, now: Time) -> Vec<Start> {
        let mut starts = Vec::new();
        // A step that has yet to be judged may be next in turn, so the slots wait for it. But never
        // for two decisions in a row, or a stream of changes would hold up everything.
        let is_scarce = self.instance.concurrency.slots().is_some() && self.has_free_slot();
        self.to_judge.withheld_slots =
            is_scarce && self.needs_consulting() && !self.to_judge.withheld_slots;
        let mut admission = self.admit_to_pools();
        while self.has_free_slot() && !self.to_judge.withheld_slots {
            // A backfill that gave way may have a slot after all.
            if !starts.is_empty() && self.pools.has_backfill() {
                self.revoke_admission(&admission);
                admission = self.admit_to_pools();
            }
            let out_of_turn = self.makes_up_a_turn().map(|position| (position, Urgency::InTurn));
            let Some((position, urgency)) = out_of_turn.or_else(|| self.next_in_turn()) else {
                (self.state.turn, self.state.is_mid_cycle) = (None, false);
                break;
            };
            let Some(start) = self.start(position, urgency, now) else { break };
            self.join_cycle(position);
            self.state.was_out_of_turn = out_of_turn.is_some();
            if urgency == Urgency::Backfill {
                self.state.backfill_waits_since = None;
            } else if out_of_turn.is_none() {
                self.state.turn = Some(start.job);
            }
            self.slots_held += 1;
            self.touch(position);
            starts.push(start);
        }
        self.claim_pools(&admission);
        starts
    }

    /// Whether a backfill has given way for long enough.
    pub(super) fn is_backfill_due(&self) -> bool {
        let LaneState { cycle, backfill_waits_since: since, .. } = self.state;
        since.is_some_and(|since| cycle >= since + CYCLES_PER_BACKFILL_RUN)
    }

    fn start(&mut self, position: usize, urgency: Urgency, now: Time) -> Option<Start> {
        let (mut attempt, due) = self.entries[position].start(urgency, now)?;
        let takes_a_window =
            attempt.trigger == Trigger::After || attempt.task.origin == Origin::Schedule;
        if takes_a_window && attempt.task.is_regular() {
            self.use_parent_successes(position);
        }
        self.update_params(position, &mut attempt);
        let (job, freed_place) = (self.entries[position].key, self.freed_place(position));
        Some(Start { job, attempt, waited_for: self.waited_for(position, freed_place, due, now) })
    }

    /// Notes which successes of its parents a step's run has used up.
    fn use_parent_successes(&mut self, position: usize) {
        let Some(counts) = self.parent_counts.remove(&position) else { return };
        let entry = &mut self.entries[position];
        // A success of a parent without a schedule serves every window that has waited for it.
        let parents = self.graph.get(&entry.job.name).into_iter().flat_map(GraphJob::parents);
        let mut untimed = parents.filter(|(_, pairing)| *pairing == Pairing::Untimed).peekable();
        let is_new = |(parent, _): (GraphJob, _)| {
            counts.get(parent.name()) != entry.state.parents.get(parent.name())
        };
        if untimed.peek().is_some() && untimed.all(is_new) {
            let last = entry.requests.queue(RequestQueue::Window).next_back();
            entry.state.served_to = last.map(|(_, it)| it.request.window().to);
        }
        entry.state.parents = counts;
    }

    /// The file may have declared other parameters since the run was asked for.
    fn update_params(&mut self, position: usize, attempt: &mut Attempt) {
        let entry = &mut self.entries[position];
        let declared = self.graph.params_of(&entry.job);
        if declared.is_empty() && attempt.task.params.is_empty() {
            return;
        }
        let params = &mut attempt.task_mut().params;
        params.retain(|name, _| declared.iter().any(|parameter| parameter.name == *name));
        for parameter in declared {
            if let Some(default) = &parameter.default {
                params.entry(parameter.name.clone()).or_insert_with(|| default.clone());
            }
        }
        if let Some(running) = &mut entry.running {
            running.attempt = attempt.clone();
        }
    }

    /// The first waiting job after the one started last, wrapping to the top. Of backfills, the oldest window.
    fn next_in_turn(&mut self) -> Option<(usize, Urgency)> {
        let has_backfill =
            !self.ready[Urgency::Backfill as usize].is_empty() || self.pools.has_backfill();
        let LaneState { cycle, backfill_waits_since: since, .. } = &mut self.state;
        *since = has_backfill.then(|| since.unwrap_or(*cycle));
        let order: &[_] = if !self.gate.is_open() {
            &[Urgency::Now]
        } else if self.is_backfill_due() {
            &[Urgency::Backfill, Urgency::InTurn]
        } else {
            &[Urgency::InTurn, Urgency::Backfill]
        };
        let last = self.last_turn();
        order.iter().find_map(|&urgency| {
            let waiting = &self.ready[urgency as usize];
            if urgency == Urgency::Backfill {
                let first_occurrence = |position: &&usize| {
                    let ready = self.entries[**position].requests.ready(RequestQueue::Backfill);
                    ready.map(|(_, it)| it.window().first)
                };
                return Some((*waiting.iter().min_by_key(first_occurrence)?, urgency));
            }
            let further_down = last.and_then(|last| waiting.range(last + 1..).next());
            Some((*further_down.or(waiting.first())?, urgency))
        })
    }
}
