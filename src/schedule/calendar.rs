//! A list of `at` entries or cron lines, read as one sequence of occurrences.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::NaiveDate;

use super::{CalendarRule, OccurrenceRange, walk, zone_suffix};
use crate::time::{Duration, TICK, Time, Zone};

#[derive(Clone, Debug, PartialEq)]
pub struct CalendarSchedule {
    /// Shared, since large files repeat a few lines many times.
    pub lines: Vec<Arc<CalendarRule>>,
    pub zone: Zone,
}

/// All that decides how many occurrences a day has.
#[derive(PartialEq, Eq, Hash)]
struct DayProfile {
    lines_firing: Vec<bool>,
    length: Duration,
    clock_change: Option<Duration>,
}

impl CalendarSchedule {
    pub(super) fn next(&self, after: Time) -> Option<Time> {
        self.lines.iter().filter_map(|line| line.next(&self.zone, after)).min()
    }

    /// Looks ever further back for an occurrence, and then halves the time that is left.
    pub(super) fn latest(&self, time: Time) -> Option<Time> {
        let next = |after| self.next(after).filter(|next| *next <= time);
        // The last reaches back 32 years, in which any line that can fire has.
        let mut latest =
            (0..6).find_map(|power| next(time - Duration::minutes(28_i64.pow(power))))?;
        let mut none_after = time;
        while let Some(later) = next(latest) {
            let middle = later + (none_after - later) / 2;
            (latest, none_after) =
                next(middle).map_or((later, middle), |found| (found, none_after));
        }
        Some(latest)
    }

    /// Walks each shape of day once, and adds up the other days.
    pub(super) fn count(&self, after: Time, until: Time, most: u64) -> OccurrenceRange {
        let mut counts = HashMap::new();
        let mut total = OccurrenceRange { count: 0, through: after };
        while total.count < most {
            let Some(first) = self.next(total.through).filter(|first| *first <= until) else {
                break;
            };
            let day = self.zone.wall(first).date();
            let start = self.zone.start_of(day);
            let end = (self.zone.start_of(day + Duration::days(1)) - TICK).max(first);
            let walk_to = |until, most| walk(|time| self.next(time), total.through, until, most);

            let whole_day = (total.through < start && end <= until).then(|| {
                let shape = self.shape(day, start, end);
                *counts.entry(shape).or_insert_with(|| walk_to(end, u64::MAX).count)
            });
            let room = most - total.count;
            let part = match whole_day {
                Some(count) if count <= room => OccurrenceRange { count, through: end },
                _ => walk_to(end.min(until), room),
            };
            total = OccurrenceRange { count: total.count + part.count, through: part.through };
        }
        total
    }

    fn shape(&self, day: NaiveDate, start: Time, end: Time) -> DayProfile {
        let change = self.zone.next_change(start - TICK).filter(|change| *change <= end);
        // A gap at the end of the day before pushes that day's times into this one.
        let days = [day, day - Duration::days(change.is_some().into())];
        let firing = self.lines.iter().flat_map(|line| days.map(|day| line.fires_on(day)));
        DayProfile {
            lines_firing: firing.collect(),
            length: end - start,
            clock_change: change.map(|change| change - start),
        }
    }

    pub(super) fn fingerprint(&self) -> String {
        let mut lines: Vec<_> = self.lines.iter().map(|line| line.fields()).collect();
        lines.sort_unstable();
        format!("{} {}", lines.join(";"), self.zone.name())
    }

    pub(super) fn words(&self, reader: &Zone) -> String {
        let lines: Vec<_> = self.lines.iter().map(|line| line.words()).collect();
        lines.join("; ") + &zone_suffix(&self.zone, reader)
    }
}
