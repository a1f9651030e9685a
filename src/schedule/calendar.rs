//! A list of `at` entries or cron lines, read as one sequence of occurrences.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::NaiveDate;

use super::{CalendarRule, OccurrenceRange, WorkCalendar, Workdays, walk, zone_suffix};
use crate::time::{Duration, TICK, Time, Zone};

#[derive(Clone, Debug, PartialEq)]
pub struct CalendarSchedule {
    /// Shared, since large files repeat a few lines many times.
    pub lines: Vec<Arc<CalendarRule>>,
    pub zone: Zone,
    pub workdays: Option<Workdays>,
}

/// All that decides how many occurrences a day has.
#[derive(PartialEq, Eq, Hash)]
struct DayProfile {
    lines_firing: Vec<[bool; 2]>,
    length: Duration,
    clock_change: Option<Duration>,
}

impl CalendarSchedule {
    pub(super) fn next(&self, after: Time) -> Option<Time> {
        let next_of = |line: &Arc<CalendarRule>| {
            let zone = &self.zone;
            let next = |after| line.next(zone, after);
            match (line.workday, &self.workdays) {
                (Some(which), _) => self.calendar().next_on(which, zone, after, next),
                (None, Some(workdays)) => {
                    workdays.next(zone, after, next, |wall| line.first_match(wall))
                }
                (None, None) => next(after),
            }
        };
        self.lines.iter().filter_map(next_of).min()
    }

    /// Walks one day of each profile, and reuses its count for the others.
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
                let profile = self.profile(day, start, end);
                *counts.entry(profile).or_insert_with(|| walk_to(end, u64::MAX).count)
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

    fn profile(&self, day: NaiveDate, start: Time, end: Time) -> DayProfile {
        let change = self.zone.next_change(start - TICK).filter(|change| *change <= end);
        // A gap at the end of the day before pushes that day's times into this one.
        let days = [day, day - Duration::days(change.is_some().into())];
        let firing = self.lines.iter().flat_map(|line| days.map(|day| self.firing(line, day)));
        DayProfile {
            lines_firing: firing.collect(),
            length: end - start,
            clock_change: change.map(|change| change - start),
        }
    }

    /// Whether the line fires on that day: as written, and as moved there from a day off.
    fn firing(&self, line: &CalendarRule, day: NaiveDate) -> [bool; 2] {
        match (line.workday, &self.workdays) {
            (Some(which), _) => [self.calendar().first_from(day, which) == Some(day), false],
            (None, Some(workdays)) if !workdays.calendar.is_workday(day) => [false, false],
            (None, workdays) => {
                let mut moved = workdays.iter().flat_map(|workdays| workdays.days_moved_to(day));
                [line.fires_on(day), moved.any(|day| line.fires_on(day))]
            }
        }
    }

    fn calendar(&self) -> &WorkCalendar {
        static USUAL: WorkCalendar = WorkCalendar::MONDAY_TO_FRIDAY;
        self.workdays.as_ref().map_or(&USUAL, |workdays| &workdays.calendar)
    }

    /// Whether workdays have any part in it.
    pub fn goes_by_workdays(&self) -> bool {
        self.workdays.is_some() || self.lines.iter().any(|line| line.workday.is_some())
    }

    pub(super) fn fingerprint(&self) -> String {
        let mut lines: Vec<_> = self.lines.iter().map(|line| line.fingerprint()).collect();
        lines.sort_unstable();
        format!("{} {}", lines.join(";"), self.zone.name())
    }

    pub(super) fn words(&self, reader: &Zone) -> String {
        let words = |line: &Arc<CalendarRule>| match (line.workday, &self.workdays) {
            (Some(which), workdays) => {
                let calendar =
                    workdays.as_ref().map(|it| format!(", by calendar {}", it.calendar.name));
                let time = line.words().replace("daily ", "");
                format!(
                    "{time} on {}{}",
                    which.words(),
                    calendar.unwrap_or(", with no holidays".into())
                )
            }
            (None, workdays) => {
                line.words() + &workdays.as_ref().map(Workdays::words).unwrap_or_default()
            }
        };
        self.lines.iter().map(words).collect::<Vec<_>>().join("; ")
            + &zone_suffix(&self.zone, reader)
    }
}
