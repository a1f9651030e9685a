//! The hours and days in which nothing starts.

use std::str::FromStr;

use chrono::{Datelike, NaiveDate, NaiveTime, Timelike, WeekdaySet};

use crate::time::{Duration, Time, Zone};

const MINUTES_A_DAY: u32 = 24 * 60;

#[derive(Clone, Debug, PartialEq)]
pub struct Standby {
    pub zone: Zone,
    pub hours: Vec<StandbyHours>,
    pub weekdays: WeekdaySet,
    pub dates: Vec<StandbyDate>,
}

/// Minutes of the day, both included. The last may be the smaller, across midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StandbyHours {
    first: u32,
    last: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StandbyDate {
    Yearly { month: u32, day: u32 },
    Single(NaiveDate),
}

impl Standby {
    pub fn never(zone: Zone) -> Self {
        Self { zone, hours: Vec::new(), weekdays: WeekdaySet::EMPTY, dates: Vec::new() }
    }

    pub fn never_ends(&self) -> bool {
        self.holds(Time::UNIX_EPOCH) && self.next_change(Time::UNIX_EPOCH).is_none()
    }

    pub fn is_never(&self) -> bool {
        self.hours.is_empty() && self.weekdays.is_empty() && self.dates.is_empty()
    }

    pub fn holds(&self, time: Time) -> bool {
        let wall = self.zone.wall(time);
        self.weekdays.contains(wall.weekday())
            || self.dates.iter().any(|date| date.is(wall.date()))
            || self.hours.iter().any(|hours| hours.contain(minute_of_day(wall.time())))
    }

    /// When standby next begins or ends, if it ever does.
    pub fn next_change(&self, after: Time) -> Option<Time> {
        if self.is_never() {
            return None;
        }
        let singles = self.dates.iter().filter_map(|date| match date {
            StandbyDate::Single(day) => Some(self.zone.start_of(*day)),
            StandbyDate::Yearly { .. } => None,
        });
        // Eight years can pass from one 29 February to the next.
        let horizon = singles.fold(after, Time::max) + Duration::days(9 * 366);
        let holds = self.holds(after);
        std::iter::successors(Some(after), |time| Some(self.next_boundary(*time)))
            .take_while(|time| *time < horizon)
            .find(|time| self.holds(*time) != holds)
    }

    /// Whether standby holds at any moment from `from` to `to`.
    pub fn holds_within(&self, from: Time, to: Time) -> bool {
        self.holds(from) || self.next_change(from).is_some_and(|begins| begins <= to)
    }

    /// When standby last ended, between `from` and `to`.
    pub fn last_end_within(&self, from: Time, to: Time) -> Option<Time> {
        let changes = std::iter::successors(self.next_change(from), |time| self.next_change(*time));
        changes.take_while(|time| *time <= to).filter(|time| !self.holds(*time)).last()
    }

    /// The next moment at which [`Self::holds`] could change.
    fn next_boundary(&self, after: Time) -> Time {
        let wall = self.zone.wall(after).time();
        let edges = self.hours.iter().flat_map(|hours| [hours.first, hours.last + 1]);
        let edge = edges.filter(|edge| *edge > minute_of_day(wall)).fold(MINUTES_A_DAY, u32::min);
        let boundary = after + (Duration::minutes(edge.into()) - (wall - NaiveTime::MIN));
        self.zone.next_change(after).map_or(boundary, |change| change.min(boundary))
    }
}

fn minute_of_day(time: NaiveTime) -> u32 {
    time.hour() * 60 + time.minute()
}

impl StandbyHours {
    fn contain(self, minute: u32) -> bool {
        if self.first <= self.last {
            (self.first..=self.last).contains(&minute)
        } else {
            minute >= self.first || minute <= self.last
        }
    }
}

impl FromStr for StandbyHours {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let minute =
            |text: &str| NaiveTime::parse_from_str(text.trim(), "%H:%M").ok().map(minute_of_day);
        text.split_once(['-', '–'])
            .and_then(|(first, last)| Some(Self { first: minute(first)?, last: minute(last)? }))
            .ok_or_else(|| format!("{text:?} is not a range of hours such as \"23:15-05:00\""))
    }
}

impl StandbyDate {
    fn is(self, date: NaiveDate) -> bool {
        match self {
            Self::Yearly { month, day } => (date.month(), date.day()) == (month, day),
            Self::Single(single) => date == single,
        }
    }
}

impl FromStr for StandbyDate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let date = if text.find('-') == Some(4) {
            text.parse().map(Self::Single)
        } else {
            let in_leap_year = format!("2000-{text}").parse::<NaiveDate>();
            in_leap_year.map(|date| Self::Yearly { month: date.month(), day: date.day() })
        };
        date.map_err(|_| {
            format!("{text:?} is not a date such as \"12-25\" (month first) or \"2027-03-29\"")
        })
    }
}
