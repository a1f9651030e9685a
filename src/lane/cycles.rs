//! Cycles: passes down the list of jobs, each from its first start to its last end.
//! With more than one slot, a pass can still have runs going after the next has begun.

use std::collections::HashMap;

use super::Lane;
use crate::model::{Cycle, Ending};

/// How many runs of each cycle are still going. Worked out from the jobs, and so not stored.
pub(super) type OpenRuns = HashMap<u64, usize>;

impl Lane {
    /// Counts the run just started at `position` into the current pass, or into a new one.
    pub(super) fn join_cycle(&mut self, position: usize) {
        let last = self.last_turn();
        if !self.state.is_mid_cycle || last.is_none_or(|last| position <= last) {
            (self.state.cycle, self.state.is_mid_cycle) = (self.state.cycle + 1, true);
        }
        self.entries[position].state.cycle = Some(self.state.cycle);
        *self.cycle_runs.entry(self.state.cycle).or_default() += 1;
    }

    pub(super) fn leave_cycle(&mut self, number: u64, ending: &Ending) {
        self.cycle_runs.entry(number).and_modify(|runs| *runs -= 1);
        if self.cycle_runs.get(&number) == Some(&0) {
            self.cycle_runs.remove(&number);
        }
        if !ending.outcome.lacked_a_process() {
            let (start, end) = (ending.started, ending.started + ending.duration());
            let cycle = self.state.cycles.entry(number).or_insert(Cycle { start, end });
            *cycle = Cycle { start: cycle.start.min(start), end: cycle.end.max(end) };
        }
    }

    pub(super) fn take_finished_cycles(&mut self) -> Vec<Cycle> {
        let current = self.state.is_mid_cycle.then_some(self.state.cycle);
        let is_finished = |number: &u64, _: &mut Cycle| {
            Some(*number) != current && !self.cycle_runs.contains_key(number)
        };
        self.state.cycles.extract_if(.., is_finished).map(|(_, cycle)| cycle).collect()
    }
}
