//! Tells what a run that starts late has waited for.

use super::Lane;
use crate::model::WaitCause;
use crate::time::{Duration, Time};

/// A decision that comes later than this was not made for want of a daemon or a database.
pub(super) const OUTAGE: Duration = Duration::seconds(2);

/// When each thing that can hold up a start last ceased to.
#[derive(Clone, Default)]
pub(super) struct PastHolds {
    pub outage: Option<Time>,
    /// With the run that ended.
    pub slot: Option<(Time, WaitCause)>,
}

impl Lane {
    /// Of several causes one after another, that which took the longest.
    pub(super) fn waited_for(&self, position: usize, due: Time, now: Time) -> Option<WaitCause> {
        let (standby, name) = (&self.instance.standby, &self.entries[position].job.name);
        let held_its_slot = |(_, cause): &&(Time, WaitCause)| {
            self.instance.concurrency.slots().is_some()
                || matches!(cause, WaitCause::Run { job, .. } if job == name)
        };
        let ends = [
            self.state.switched_on.zip(Some(WaitCause::Switch)),
            (due < now)
                .then(|| standby.last_end_within(due, now))
                .flatten()
                .zip(Some(WaitCause::Standby)),
            self.holds.outage.zip(Some(WaitCause::Outage)),
            self.holds.slot.as_ref().filter(held_its_slot).cloned(),
        ];
        let mut ends: Vec<_> = ends.into_iter().flatten().filter(|(end, _)| *end > due).collect();
        ends.sort_by_key(|(end, _)| *end);
        let mut from = due;
        let lengths =
            ends.into_iter().map(|(end, cause)| (end - std::mem::replace(&mut from, end), cause));
        lengths.max_by_key(|(length, _)| *length).map(|(_, cause)| cause)
    }
}
