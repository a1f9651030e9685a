//! One `at` entry or cron line, and how it meets clock changes.

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use croner::parser::{CronParser, Seconds, Year};
use croner::{Cron, CronDateTime, CronError};

use super::workdays::WorkdayNumber;
use crate::time::{Duration, Time, Zone, whole_second};

#[derive(Clone, Debug, PartialEq)]
pub struct CalendarRule {
    /// Asked about naive times only, since croner's rule for clock changes is not Debian's.
    pub(super) cron: Cron,
    /// Whether the line fires in both passes of a repeated hour, and not at all in a skipped one.
    pub(super) follows_real_time: bool,
    pub(super) days: DayMatching,
    pub(super) workday: Option<WorkdayNumber>,
}

/// How the day of the month and the weekday combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DayMatching {
    Both,
    Either,
}

impl CalendarRule {
    /// From six fields, seconds first.
    pub(super) fn new(
        fields: &str,
        days: DayMatching,
        follows_real_time: bool,
    ) -> Result<Self, CronError> {
        let parser = CronParser::builder()
            .seconds(Seconds::Required)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .dom_and_dow(days == DayMatching::Both)
            .build();
        Ok(Self { cron: parser.parse(fields)?, follows_real_time, days, workday: None })
    }

    pub(super) fn fields(&self) -> &str {
        self.cron.pattern.as_str()
    }

    pub(super) fn fingerprint(&self) -> String {
        let workday = self.workday.map(|which| format!(" {}", which.words()));
        self.fields().to_owned() + &workday.unwrap_or_default()
    }

    pub(super) fn can_fire(&self) -> bool {
        // Every arrangement of dates and weekdays comes up in these 28 years.
        let first = NaiveDate::from_ymd_opt(2000, 1, 1).unwrap_or_default();
        first.iter_days().take_while(|day| day.year() < 2028).any(|day| self.fires_on(day))
    }

    pub(super) fn fires_on(&self, day: NaiveDate) -> bool {
        let pattern = &self.cron.pattern;
        let weekday = day.and_time(NaiveTime::MIN).civil_weekday();
        pattern.month_match(day.month()).unwrap_or(false)
            && pattern.day_match(day.year(), day.month(), day.day(), weekday).unwrap_or(false)
    }

    pub(super) fn next(&self, zone: &Zone, after: Time) -> Option<Time> {
        if self.follows_real_time {
            self.next_in_real_time(zone, whole_second(after) + Duration::seconds(1))
        } else {
            self.next_on_wall_clock(zone, after)
        }
    }

    /// Searches one stretch of constant offset at a time.
    fn next_in_real_time(&self, zone: &Zone, mut from: Time) -> Option<Time> {
        loop {
            let wall = self.first_match(zone.wall(from))?;
            let time = wall.and_utc() - zone.offset(from);
            match zone.next_change(from) {
                Some(change) if change <= time => from = change,
                _ => return Some(time),
            }
        }
    }

    fn next_on_wall_clock(&self, zone: &Zone, after: Time) -> Option<Time> {
        let mut wall = zone.wall(whole_second(after));
        loop {
            wall = self.first_match(wall + Duration::seconds(1))?;
            let time = zone.instant(wall);
            if time > after {
                return Some(time);
            }
        }
    }

    pub(super) fn first_match(&self, from: NaiveDateTime) -> Option<NaiveDateTime> {
        self.cron.find_next_occurrence(&from.with_nanosecond(0)?, true).ok()
    }
}
