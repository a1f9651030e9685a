//! What becomes of an occurrence when its time comes: it waits, merges, or is skipped.

use chrono::DurationRound;

use super::entry::JobEntry;
use super::gate::StartBlockers;
use crate::model::{MissedPolicy, OverlapPolicy, OwedOccurrences, Skip, SkipReason};
use crate::schedule::{Schedule, Standby, WorkCalendar};
use crate::time::{Duration, TICK, Time};

/// Under `missed = "skip"`, an occurrence younger than this still runs.
const GRACE: Duration = Duration::seconds(60);
pub(super) const MOST_OWED: u64 = 10_000;
/// A longer absence is more likely a wrong clock. Catching up under the name of the oldest
/// occurrence would then use up one that is still to come.
const OLDEST_OWED: Duration = Duration::days(5 * 365);

impl JobEntry {
    /// The next occurrence that has not arrived, as far as it can be known.
    pub fn next_occurrence(&self) -> Option<Time> {
        let state = &self.state;
        match self.job.schedule {
            _ if !self.is_active() => None,
            Schedule::Cooldown(_) if self.is_busy() || state.owed.is_some() => None,
            Schedule::Cooldown(pause) => {
                let rested = state.resting_since.or(state.last_end).map(|end| end + pause);
                let due = rested.max(Some(state.cursor + TICK))?;
                self.cooldown_calendar()
                    .map_or(Some(due), |it| it.first_moment_from(due, &self.job.zone))
            }
            ref timed => timed.next(state.seen, state.cursor),
        }
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let retry = self.state.retry.as_ref().filter(|_| !self.retry_is_due).map(|retry| retry.at);
        let delayed = self.requests.heads().filter(|(_, head)| head.is_delayed);
        let occurrence = if self.merges_unseen() { None } else { self.next_occurrence() };
        let day_off = self.cooldown_calendar().zip(self.state.owed);
        let day_off =
            day_off.and_then(|(it, _)| it.first_day_off_from(self.state.cursor, &self.job.zone));
        let others =
            [retry, occurrence.map(|time| time + self.job.delay), day_off, self.pause_end()];
        delayed.map(|(_, head)| head.request.due).chain(others.into_iter().flatten()).min()
    }

    fn cooldown_calendar(&self) -> Option<&WorkCalendar> {
        let workdays = self
            .job
            .workdays
            .as_ref()
            .filter(|_| matches!(self.job.schedule, Schedule::Cooldown(_)));
        workdays.map(|workdays| &*workdays.calendar)
    }

    /// Takes the occurrences that have merged unseen to have arrived.
    pub fn merge_unseen(&mut self, now: Time) {
        if self.merges_unseen() {
            self.state.cursor = self.state.cursor.max(now - self.job.delay);
        }
    }

    /// Whether further occurrences could only merge into the one that waits, so that nobody
    /// need wake for them. They are accounted for when it starts.
    pub fn merges_unseen(&self) -> bool {
        self.state.owed.is_some() && self.job.missed == MissedPolicy::Once && !self.is_busy()
    }

    /// Takes in all that is due at `now`.
    pub fn arrive(&mut self, blockers: StartBlockers, now: Time, skips: &mut Vec<Skip>) {
        self.retry_is_due |= self.state.retry.as_ref().is_some_and(|retry| retry.at <= now);
        self.requests.end_delays(now);
        if let Some(end) = self.pause_end().filter(|end| *end <= now) {
            self.arrive_before(end, blockers, now, skips);
            self.resume(end);
        }
        if self.job.schedule.is_timed() {
            self.arrive_through(now, blockers, now, skips);
        } else if let Some(first) = self.next_occurrence().filter(|time| *time <= now) {
            (self.state.owed, self.state.cursor) =
                (Some(OwedOccurrences { first, runs: 1 }), first);
        }
        // A cooldown that has waited into a day off goes on waiting, for a workday.
        let calendar = self.cooldown_calendar().filter(|_| self.state.owed.is_some());
        if let Some(is_workday) = calendar.map(|it| it.is_workday(self.job.zone.wall(now).date())) {
            (self.state.owed, self.state.cursor) =
                (self.state.owed.filter(|_| is_workday), self.state.cursor.max(now));
        }
    }

    /// Takes in the occurrences that fell within a run. One at its very end did not.
    pub fn arrive_before(
        &mut self,
        end: Time,
        blockers: StartBlockers,
        now: Time,
        skips: &mut Vec<Skip>,
    ) {
        if self.job.schedule.is_timed() {
            self.arrive_through((end - TICK).min(now), blockers, now, skips);
        }
    }

    fn arrive_through(
        &mut self,
        until: Time,
        blockers: StartBlockers,
        now: Time,
        skips: &mut Vec<Skip>,
    ) {
        let (delay, until) = (self.job.delay, until - self.job.delay);
        let Some(first) = self.next_occurrence().filter(|first| *first <= until) else { return };
        let mut skip = |entry: &mut Self, through: Time, reason| {
            if through >= first {
                entry.skip_through(through.min(until), entry.state.cursor, reason, skips);
            }
        };
        match self.job.missed {
            MissedPolicy::Once | MissedPolicy::Skip
                if self.is_busy() && self.job.overlap == OverlapPolicy::Skip =>
            {
                skip(self, until, SkipReason::Overlap);
            }
            MissedPolicy::Skip if blockers.switched_off => {
                skip(self, until, SkipReason::SwitchedOff)
            }
            MissedPolicy::Skip if self.is_paused() => skip(self, until, SkipReason::Paused),
            MissedPolicy::Skip => {
                let standby = blockers.standby;
                let late = (now - GRACE).max(latest_standby(standby, now).unwrap_or(Time::MIN_UTC));
                let reason = if standby.holds(first + delay) {
                    SkipReason::Standby
                } else {
                    SkipReason::Missed
                };
                skip(self, late - delay, reason);
            }
            MissedPolicy::Once | MissedPolicy::All => {
                skip(self, now - OLDEST_OWED, SkipReason::TooOld)
            }
        }
        self.owe_through(until, skips);
    }

    fn owe_through(&mut self, until: Time, skips: &mut Vec<Skip>) {
        let Some(first) = self.next_occurrence().filter(|first| *first <= until) else { return };
        let (schedule, seen) = (&self.job.schedule, self.state.seen);
        let after = std::mem::replace(&mut self.state.cursor, until);
        if self.job.missed != MissedPolicy::All {
            self.state.owed.get_or_insert(OwedOccurrences { first, runs: 1 });
            return;
        }
        let owed = self.state.owed.get_or_insert(OwedOccurrences { first, runs: 0 });
        owed.runs += schedule.count(seen, after, until, u64::MAX).count;
        if owed.runs > MOST_OWED {
            let oldest = owed.first;
            let excess = schedule.count(seen, oldest - TICK, until, owed.runs - MOST_OWED);
            let first = schedule.next(seen, excess.through).unwrap_or(until);
            *owed = OwedOccurrences { first, runs: MOST_OWED };
            let window = self.timeline().window(oldest, excess.through);
            self.skip_occurrences(window, excess.count, SkipReason::TooMany, skips);
        }
    }

    /// Records the occurrences in `(after, through]` as skipped.
    pub fn skip_through(
        &mut self,
        through: Time,
        after: Time,
        reason: SkipReason,
        skips: &mut Vec<Skip>,
    ) {
        let (schedule, seen) = (&self.job.schedule, self.state.seen);
        if let Some(first) = schedule.next(seen, after).filter(|first| *first <= through) {
            let count = schedule.count(seen, after, through, u64::MAX).count;
            self.state.cursor = self.state.cursor.max(through);
            if reason == SkipReason::Overlap {
                self.state.overlapped.get_or_insert(first);
            }
            self.skip_occurrences(self.timeline().window(first, through), count, reason, skips);
        }
    }
}

/// The last instant of standby, if there was one in the minute up to `now`.
fn latest_standby(standby: &Standby, now: Time) -> Option<Time> {
    // Standby begins and ends on whole minutes.
    let previous_minute = now.duration_trunc(Duration::minutes(1)).unwrap_or(now) - TICK;
    [now, previous_minute].into_iter().find(|time| standby.holds(*time))
}
