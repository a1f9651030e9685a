//! Tells what a run that starts late has waited for.

use std::collections::VecDeque;
use std::ops::Range;

use super::Lane;
use crate::model::{Ending, WaitCause};
use crate::time::{Duration, Time};

/// A decision that is late by more than this is put down to an outage of the daemon or the database.
pub(super) const OUTAGE: Duration = Duration::seconds(2);

/// When each thing that can hold up a start last ceased to.
#[derive(Clone, Default)]
pub(super) struct PastHolds {
    pub outage: Option<Time>,
    /// The runs that have ended, each of them longer than those after it.
    pub runs: VecDeque<(Range<Time>, WaitCause)>,
}

const RUNS_REMEMBERED: usize = 32;

impl Lane {
    pub(super) fn note_freed_slot(
        &mut self,
        run: WaitCause,
        Ending { started, ended, .. }: &Ending,
    ) {
        let (runs, has_limit) = (&mut self.holds.runs, self.instance.concurrency.slots().is_some());
        runs.retain(|(span, _)| has_limit && span.end - span.start > *ended - *started);
        runs.push_back((*started..*ended, run));
        runs.drain(..runs.len().saturating_sub(RUNS_REMEMBERED));
    }

    /// Of several causes one after another, that which took the longest.
    pub(super) fn waited_for(
        &self,
        position: usize,
        freed_place: Option<WaitCause>,
        due: Time,
        now: Time,
    ) -> Option<WaitCause> {
        let (standby, name) = (&self.instance.standby, &self.entries[position].job.name);
        let held_its_slot = |(_, cause): &&(Range<Time>, WaitCause)| {
            self.instance.concurrency.slots().is_some()
                || matches!(cause, WaitCause::Run { job, .. } if job == name)
        };
        let runs = self.holds.runs.iter().filter(held_its_slot);
        let longest = runs.clone().max_by_key(|(span, _)| span.end - span.start.max(due));
        let slot_end = match freed_place {
            // It has lacked places with a slot free, so the short runs in between were not the cause.
            Some(_) => longest.map(|(span, _)| due + (span.end - span.start.max(due))),
            None => runs.map(|(span, _)| span.end).max(),
        };
        let ends = [
            self.state.switched_on.zip(Some(WaitCause::Switch)),
            self.entries[position].resumed.zip(Some(WaitCause::Pause)),
            Some(now).zip(freed_place),
            (due < now)
                .then(|| standby.last_end_within(due, now))
                .flatten()
                .zip(Some(WaitCause::Standby)),
            self.holds.outage.zip(Some(WaitCause::Outage)),
            slot_end.zip(longest.map(|(_, run)| run.clone())),
        ];
        let mut ends: Vec<_> = ends.into_iter().flatten().filter(|(end, _)| *end > due).collect();
        ends.sort_by_key(|(end, _)| *end);
        let mut from = due;
        let lengths =
            ends.into_iter().map(|(end, cause)| (end - std::mem::replace(&mut from, end), cause));
        lengths.max_by_key(|(length, _)| *length).map(|(_, cause)| cause)
    }
}
