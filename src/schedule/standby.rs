//! The hours and days in which nothing starts.

use std::fmt;
use std::str::FromStr;

use chrono::{Datelike, NaiveTime, Timelike, Weekday, WeekdaySet};

use super::weekdays::weekday_names;
use super::{DateRule, listing, parse_weekdays};
use crate::time::{Duration, Time, Zone};

const MINUTES_A_DAY: u32 = 24 * 60;

#[derive(Clone, Debug, PartialEq)]
pub struct Standby {
    pub zone: Zone,
    pub hours: Vec<StandbyHours>,
    pub weekdays: WeekdaySet,
    pub dates: Vec<DateRule>,
}

/// Minutes of the day, both included. The last may be the smaller, across midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StandbyHours {
    first: u32,
    last: u32,
}

/// What an operator has put in place of the file's hours, its weekdays, or both.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StandbyOverride {
    hours: Option<Vec<StandbyHours>>,
    weekdays: Option<WeekdaySet>,
}

impl Standby {
    pub fn never(zone: Zone) -> Self {
        Self { zone, hours: Vec::new(), weekdays: WeekdaySet::EMPTY, dates: Vec::new() }
    }

    #[must_use]
    pub fn with(&self, StandbyOverride { hours, weekdays }: &StandbyOverride) -> Self {
        let hours = hours.as_ref().unwrap_or(&self.hours).clone();
        Self { hours, weekdays: weekdays.unwrap_or(self.weekdays), ..self.clone() }
    }

    /// The part that an operator can override.
    pub fn as_override(&self) -> StandbyOverride {
        StandbyOverride { hours: Some(self.hours.clone()), weekdays: Some(self.weekdays) }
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
            DateRule::Single(day) => Some(self.zone.start_of(*day)),
            _ => None,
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
            .ok_or_else(|| {
                format!(
                    "{text:?} is not a range of hours such as \"23:15-05:00\" or \"22:00-23:59\""
                )
            })
    }
}

impl fmt::Display for StandbyHours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last } = self;
        write!(f, "{:02}:{:02}-{:02}:{:02}", first / 60, first % 60, last / 60, last % 60)
    }
}

impl fmt::Display for Standby {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hours = self.hours.iter().map(|hours| format!("{hours} each day"));
        let dates = self.dates.iter().map(ToString::to_string);
        let parts: Vec<_> = hours.chain(weekday_names(self.weekdays)).chain(dates).collect();
        f.write_str(&if parts.is_empty() { "none".into() } else { listing(&parts) })
    }
}

/// "hours 23:15-05:00, weekdays sat sun". The two keywords are needed only before `none`.
impl FromStr for StandbyOverride {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut parts, mut keyword) = (Self::default(), "");
        for word in text.to_lowercase().split([' ', ',', '=']).filter(|word| !word.is_empty()) {
            match word {
                "hours" | "weekdays" => {}
                "none" => {
                    parts.hours = (keyword != "weekdays").then(Vec::new).or(parts.hours);
                    parts.weekdays =
                        (keyword != "hours").then_some(WeekdaySet::EMPTY).or(parts.weekdays);
                }
                _ if word.contains(|c: char| c.is_ascii_digit()) => {
                    parts.hours.get_or_insert_default().push(word.parse()?)
                }
                _ => {
                    parts.weekdays =
                        Some(parse_weekdays(word)?.union(parts.weekdays.unwrap_or_default()))
                }
            }
            keyword = ["hours", "weekdays"].into_iter().find(|it| *it == word).unwrap_or_default();
        }
        if parts == Self::default() || !keyword.is_empty() {
            return Err(
                "standby takes hours such as 23:15-05:00, weekdays such as sat sun, or none".into(),
            );
        }
        Ok(parts)
    }
}

/// As it is stored, and read again.
impl fmt::Display for StandbyOverride {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |keyword, words: Vec<String>| {
            format!("{keyword} {}", if words.is_empty() { "none".into() } else { words.join(" ") })
        };
        let hours = self
            .hours
            .as_ref()
            .map(|all| part("hours", all.iter().map(ToString::to_string).collect()));
        let weekdays = self.weekdays.map(|days| {
            part("weekdays", days.iter(Weekday::Mon).map(|day| day.to_string()).collect())
        });
        f.write_str(&hours.into_iter().chain(weekdays).collect::<Vec<_>>().join(", "))
    }
}
