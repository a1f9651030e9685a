//! Calendars of workdays, and what becomes of an occurrence on a day off.

use std::fmt;
use std::iter::successors;
use std::sync::Arc;

use chrono::{Datelike, Months, NaiveDate, NaiveDateTime, NaiveTime, Weekday, WeekdaySet};

use super::weekdays::weekday_names;
use super::{DateRule, listing};
use crate::time::{Duration, TICK, Time, Zone};

/// Bounds each search. In so many weeks, every arrangement of dates and weekdays has come up.
const MOST_STEPS: usize = 1_500;

#[derive(Clone, Debug, PartialEq)]
pub struct WorkCalendar {
    pub name: String,
    pub weekend: WeekdaySet,
    pub holidays: Vec<DateRule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum HolidayPolicy {
    #[default]
    Skip,
    Next,
    Previous,
}

/// A calendar as one job follows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Workdays {
    pub calendar: Arc<WorkCalendar>,
    pub on_holiday: HolidayPolicy,
}

/// Which of a month's workdays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WorkdayNumber {
    Each,
    /// From 1, or from -1 for the last.
    Nth(i8),
}

impl WorkCalendar {
    pub const MONDAY_TO_FRIDAY: Self = Self {
        name: String::new(),
        weekend: WeekdaySet::from_array([Weekday::Sat, Weekday::Sun]),
        holidays: Vec::new(),
    };

    pub fn is_workday(&self, day: NaiveDate) -> bool {
        !self.weekend.contains(day.weekday()) && !self.holidays.iter().any(|rule| rule.is(day))
    }

    /// `time` itself on a workday, and otherwise the beginning of the next.
    pub fn first_moment_from(&self, time: Time, zone: &Zone) -> Option<Time> {
        let day = self.first_from(zone.wall(time).date(), WorkdayNumber::Each)?;
        Some(time.max(zone.start_of(day)))
    }

    /// `time` itself on a day off, and otherwise the beginning of the next.
    pub fn first_day_off_from(&self, time: Time, zone: &Zone) -> Option<Time> {
        let mut days = zone.wall(time).date().iter_days().take(MOST_STEPS);
        Some(time.max(zone.start_of(days.find(|day| !self.is_workday(*day))?)))
    }

    pub(super) fn first_from(&self, day: NaiveDate, which: WorkdayNumber) -> Option<NaiveDate> {
        let WorkdayNumber::Nth(number) = which else { return self.first_of(day.iter_days()) };
        let months =
            (0..400).filter_map(|later| day.with_day(1)?.checked_add_months(Months::new(later)));
        months.filter_map(|first| self.nth_of_month(first, number)).find(|found| *found >= day)
    }

    /// The first of the occurrences that `next` gives which falls on such a workday.
    pub(super) fn next_on(
        &self,
        which: WorkdayNumber,
        zone: &Zone,
        mut after: Time,
        next: impl Fn(Time) -> Option<Time>,
    ) -> Option<Time> {
        for _ in 0..MOST_STEPS {
            let time = next(after)?;
            let day = zone.wall(time).date();
            match self.first_from(day, which)? {
                workday if workday == day => return Some(time),
                workday => after = zone.start_of(workday) - TICK,
            }
        }
        None
    }

    fn first_of(&self, days: impl Iterator<Item = NaiveDate>) -> Option<NaiveDate> {
        days.take(MOST_STEPS).find(|day| self.is_workday(*day))
    }

    fn nth_of_month(&self, first: NaiveDate, number: i8) -> Option<NaiveDate> {
        let days = (1..=31).filter_map(|day| first.with_day(day));
        let (mut workdays, passed) =
            (days.filter(|day| self.is_workday(*day)), usize::from(number.unsigned_abs()) - 1);
        if number > 0 { workdays.nth(passed) } else { workdays.nth_back(passed) }
    }
}

impl Workdays {
    /// The day on which an occurrence of that day takes place, if any.
    pub fn day_for(&self, day: NaiveDate) -> Option<NaiveDate> {
        match self.on_holiday {
            HolidayPolicy::Skip => Some(day).filter(|day| self.calendar.is_workday(*day)),
            HolidayPolicy::Next => self.calendar.first_of(day.iter_days()),
            HolidayPolicy::Previous => {
                self.calendar.first_of(successors(Some(day), NaiveDate::pred_opt))
            }
        }
    }

    pub(super) fn without_holidays(&self) -> Self {
        let calendar =
            WorkCalendar { weekend: self.calendar.weekend, ..WorkCalendar::MONDAY_TO_FRIDAY };
        Self { calendar: calendar.into(), ..*self }
    }

    /// The days off whose occurrences move to that day.
    pub(super) fn days_moved_to(&self, day: NaiveDate) -> impl Iterator<Item = NaiveDate> {
        let step = Duration::days(if self.on_holiday == HolidayPolicy::Next { -1 } else { 1 });
        let beside = successors(Some(day), move |day| day.checked_add_signed(step));
        let most = if self.on_holiday == HolidayPolicy::Skip { 0 } else { MOST_STEPS };
        beside.skip(1).take(most).take_while(|day| !self.calendar.is_workday(*day))
    }

    /// `next` gives the schedule's first occurrence later than a time, and `first_on_wall` the
    /// first at or after a reading of the clock. One that moves goes by that reading, so that it
    /// takes no clock change along.
    pub(super) fn next(
        &self,
        zone: &Zone,
        after: Time,
        next: impl Fn(Time) -> Option<Time>,
        first_on_wall: impl Fn(NaiveDateTime) -> Option<NaiveDateTime>,
    ) -> Option<Time> {
        let mut earliest = self.calendar.next_on(WorkdayNumber::Each, zone, after, next);
        let now = zone.wall(after);
        let first_day = match self.on_holiday {
            HolidayPolicy::Skip => return earliest,
            HolidayPolicy::Next => self.days_moved_to(now.date()).last().unwrap_or(now.date()),
            HolidayPolicy::Previous => now.date(),
        };
        let mut from = first_day.and_time(NaiveTime::MIN);
        for _ in 0..MOST_STEPS {
            let Some(wall) = first_on_wall(from) else { break };
            let target = self.day_for(wall.date())?;
            if earliest.is_some_and(|time| zone.wall(time).date() < target) {
                break;
            }
            from = wall.date().succ_opt()?.and_time(NaiveTime::MIN);
            match zone.instant(target.and_time(wall.time())) {
                _ if target == wall.date() || target < now.date() => {}
                time if time > after => earliest = Some(earliest.map_or(time, |it| it.min(time))),
                _ => from = (wall + Duration::seconds(1)).max(wall.date().and_time(now.time())),
            }
        }
        earliest
    }

    /// As the end of a schedule in words.
    pub fn words(&self) -> String {
        let name = &self.calendar.name;
        match self.on_holiday {
            HolidayPolicy::Skip => format!(", except on the days off of calendar {name}"),
            HolidayPolicy::Next => format!(", or else on the next workday of calendar {name}"),
            HolidayPolicy::Previous => {
                format!(", or else on the previous workday of calendar {name}")
            }
        }
    }
}

/// For the hash by which nodes compare a job. That is stored, so these words must not change.
impl serde::Serialize for Workdays {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}{}", self.calendar, self.words()))
    }
}

/// Its days off.
impl fmt::Display for WorkCalendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let holidays = self.holidays.iter().map(ToString::to_string);
        let days: Vec<_> = weekday_names(self.weekend).chain(holidays).collect();
        f.write_str(&if days.is_empty() { "none".into() } else { listing(&days) })
    }
}

impl WorkdayNumber {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(number @ (-31..=-1 | 1..=31)) => Ok(Self::Nth(number)),
            _ if text == "last" => Ok(Self::Nth(-1)),
            _ => Err(format!(
                "there is no workday {text}: write 1 for the first, `last`, or -2 for the last but one"
            )),
        }
    }

    /// Part of a schedule's fingerprint too, so they must not change.
    pub(super) fn words(self) -> String {
        match self {
            Self::Each => "each workday".into(),
            Self::Nth(-1) => "the last workday of the month".into(),
            Self::Nth(number @ ..0) => format!("workday {} from the end of the month", -number),
            Self::Nth(number) => format!("workday {number} of the month"),
        }
    }
}
