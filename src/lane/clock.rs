//! Recovery from a clock that ran far ahead.
//!
//! A small step back is waited out, so that nothing runs again. Waiting out a large one would
//! stop the schedule for as long as the clock was wrong, so the lane goes on from the present.
//! The store still refuses any occurrence that it has recorded.

use super::Lane;
use super::entry::JobEntry;
use crate::model::{JobKey, Skip, SkipReason};
use crate::time::{Duration, Time};

const LONGEST_WAITED_OUT: Duration = Duration::hours(3);

impl Lane {
    /// The value for `LANCIO_LAST_SUCCESS`. One from the future would hide changes from the job.
    pub fn watermark(&self, job: JobKey, now: Time) -> Option<Time> {
        self.job_state(job).watermark.filter(|started| *started <= now)
    }

    pub(super) fn correct_for_clock(&mut self, now: Time) -> Option<Time> {
        let mistake = self.high_water;
        if mistake <= now + LONGEST_WAITED_OUT {
            self.high_water = mistake.max(now);
            return None;
        }
        self.high_water = now;
        for position in 0..self.entries.len() {
            if self.entries[position].latest_time() > now {
                self.entries[position].rewind(now, &mut self.skips);
                self.touch(position);
            }
        }
        Some(mistake)
    }
}

impl JobEntry {
    /// The latest time that the job's state takes to be past.
    pub(super) fn latest_time(&self) -> Time {
        let state = &self.state;
        let times = [state.last_end, state.watermark].into_iter().flatten();
        times
            .chain(self.requests.heads().map(|(_, head)| head.request.attempt.scheduled))
            .chain(state.owed.map(|owed| owed.first))
            .fold(state.cursor.max(state.seen), Time::max)
    }

    fn rewind(&mut self, now: Time, skips: &mut Vec<Skip>) {
        if self.state.owed.is_some_and(|owed| owed.first > now) {
            self.drop_owed(SkipReason::Clock, skips);
        }
        let state = &mut *self.state;
        state.seen = state.seen.min(now);
        state.cursor = state.cursor.min(now);
        if let Some(owed) = state.owed.as_mut().filter(|owed| owed.runs > 1) {
            // Those that only the wrong clock brought will arrive again.
            owed.runs =
                1 + self.job.schedule.count(state.seen, owed.first, now, owed.runs - 1).count;
        }
        state.last_end = state.last_end.min(Some(now));
        state.watermark = state.watermark.filter(|started| *started <= now);
        state.resting_since = state.resting_since.min(Some(now));
        state.overlapped = state.overlapped.filter(|first| *first <= now);
        self.requests.rewind(now);
        if let Some(retry) = &mut state.retry {
            retry.at = retry.at.min(now);
        }
    }
}
