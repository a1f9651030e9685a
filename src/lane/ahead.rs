//! Tells when a decision can be made a moment before its time, since only an operator's
//! command could still change it.

use std::collections::BTreeSet;

use super::Lane;
use super::entry::JobEntry;
use crate::time::{Duration, Time};

impl Lane {
    /// The next deadline, if it is at most `lead` away and only brings idle jobs' timed occurrences.
    /// A job that is still running might yet end in time, and so not be skipped.
    pub fn timed_start_within(&self, now: Time, lead: Duration) -> Option<Time> {
        let due = self.deadline().filter(|due| now < *due && *due <= now + lead)?;
        let gate_stays_open = self.gate.stays_open_through(due);
        let mut arriving = self.deadlines.range(..=(due, usize::MAX));
        let only_timed = arriving.all(|(_, position)| is_idle_and_timed(&self.entries[*position]));
        (gate_stays_open
            && self.has_free_slot()
            && self.ready.iter().all(BTreeSet::is_empty)
            && only_timed)
            .then_some(due)
    }

    pub fn is_next_deadline_timed(&self) -> bool {
        self.deadlines
            .first()
            .is_some_and(|(_, position)| self.entries[*position].job.schedule.is_timed())
    }
}

fn is_idle_and_timed(entry: &JobEntry) -> bool {
    entry.job.schedule.is_timed()
        && !entry.is_busy()
        && entry.running.is_none()
        && entry.requests.is_empty()
        && entry.job.uses.is_empty()
        && !entry.is_paused()
}
