//! Times as people write them.

use std::str::FromStr;

use chrono::format::ParseErrorKind;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SubsecRound};

use super::{Duration, Time, Zone, parse_duration};

/// A date-time as a person wrote it: with an offset, or on some zone's wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WrittenTime {
    Exact(Time),
    Wall(NaiveDateTime),
}

impl WrittenTime {
    pub fn instant(self, zone: &Zone) -> Time {
        match self {
            Self::Exact(time) => time,
            Self::Wall(wall) => zone.instant(wall),
        }
    }

    pub fn wall(self, zone: &Zone) -> NaiveDateTime {
        match self {
            Self::Exact(time) => zone.wall(time),
            Self::Wall(wall) => wall,
        }
    }
}

impl FromStr for WrittenTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let iso = text.trim().to_uppercase().replacen(' ', "T", 1);
        let with_time = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"].into_iter().find_map(|form| {
            let exact = DateTime::parse_from_str(&iso, &format!("{form}%#z"));
            let wall = NaiveDateTime::parse_from_str(&iso, form);
            let exact = exact.map(|time| Self::Exact(time.to_utc().trunc_subsecs(6)));
            exact.or(wall.map(|wall| Self::Wall(wall.trunc_subsecs(6)))).ok()
        });
        let midnight = |day: NaiveDate| Self::Wall(day.and_time(NaiveTime::MIN));
        // Without four digits first, 15-01-27 would be read as the year 15.
        let year_first = iso.find('-') == Some(4);
        let time = with_time.or_else(|| iso.parse().ok().map(midnight)).filter(|_| year_first);
        time.ok_or_else(|| {
            let day = NaiveDate::parse_and_remainder(&iso, "%Y-%m-%d");
            if year_first && day.is_err_and(|error| error.kind() == ParseErrorKind::OutOfRange) {
                return format!("{text:?} is not a date: the calendar has no such day");
            }
            format!(
                "{text:?} is not a date and time such as \"2027-01-15\", \"2027-01-15T10:00:00\" or \
                 \"2027-01-15 10:00+01:00\""
            )
        })
    }
}

/// Where a search of the past begins or ends.
#[derive(Clone, Copy)]
pub enum PastTime {
    At(WrittenTime),
    Day(NaiveDate),
    /// The last time that the clock showed this.
    Clock(NaiveTime),
    Ago(Duration),
}

impl PastTime {
    pub fn start(self, zone: &Zone, now: Time) -> Time {
        match self {
            Self::At(written) => written.instant(zone),
            Self::Day(day) => zone.start_of(day),
            Self::Clock(clock) => {
                let today = zone.wall(now).date().and_time(clock);
                zone.instant(if today > zone.wall(now) { today - Duration::days(1) } else { today })
            }
            Self::Ago(length) => now - length,
        }
    }

    /// A time of day is the first one after `start`, if there is a start.
    pub fn end(self, start: Option<Time>, zone: &Zone, now: Time) -> Time {
        match (self, start) {
            (Self::Day(day), _) => zone.start_of(day + Duration::days(1)),
            (Self::Clock(clock), Some(start)) => {
                let that_day = zone.wall(start).date().and_time(clock);
                zone.instant(that_day + Duration::days((that_day <= zone.wall(start)).into()))
            }
            _ => self.start(zone, now),
        }
    }
}

impl FromStr for PastTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let clock =
            ["%T", "%R"].into_iter().find_map(|it| NaiveTime::parse_from_str(text, it).ok());
        if let Some(clock) = clock {
            Ok(Self::Clock(clock))
        } else if text.contains(['-', '/', ':']) {
            text.parse().map(|time| text.parse().map_or(Self::At(time), Self::Day))
        } else if text.starts_with(|first: char| first.is_ascii_digit()) {
            parse_duration(text.trim_end_matches("ago").trim_end()).map(Self::Ago)
        } else {
            Err(format!(
                "{text:?} is not a time such as \"2027-01-15 10:00\", nor a duration such as 2h"
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    #[test]
    fn a_span_of_the_past_is_read_as_people_write_it() {
        let (zone, now) = (&Zone::UTC, at("2027-01-15T02:30:00Z"));
        for (since, until, start, end) in [
            ("02:00", "03:00", "15T02:00", "15T03:00"),
            ("23:00", "01:00", "14T23:00", "15T01:00"),
            ("2027-01-03", "2027-01-03", "03T00:00", "04T00:00"),
            ("2 hours ago", "1h", "15T00:30", "15T01:30"),
        ] {
            let [since, until] = [since, until].map(|it| it.parse::<PastTime>().unwrap());
            let since = since.start(zone, now);
            let expected = [start, end].map(|it| at(&format!("2027-01-{it}:00Z")));
            assert_eq!([since, until.end(Some(since), zone, now)], expected);
        }
    }

    #[test]
    fn a_span_ends_at_the_next_such_time_of_day_across_a_clock_change() {
        let rome = &Zone::named("Europe/Rome");
        for (start, until, end) in [
            ("2026-03-28T09:00:00Z", "10:30", "2026-03-28T09:30:00Z"),
            ("2026-10-24T08:00:00Z", "09:30", "2026-10-25T08:30:00Z"),
        ] {
            let until: PastTime = until.parse().unwrap();
            assert_eq!(until.end(Some(at(start)), rome, at(end)), at(end));
        }
    }

    #[test]
    fn spellings_of_one_moment_agree() {
        let rome = Zone::named("Europe/Rome");
        for text in [
            "2027-01-15T00:00:00",
            "2027-01-15 00:00",
            "2027-01-15",
            "2027-01-15T00:00+01:00",
            "2027-01-14t23:00:00z",
        ] {
            let time = text.parse::<WrittenTime>().unwrap().instant(&rome);
            assert_eq!(time, at("2027-01-14T23:00:00Z"), "{text}");
        }
    }

    #[test]
    fn ambiguous_or_impossible_dates_are_refused() {
        for text in ["01/02/2027", "15-01-27", "2027-02-30", "10:00"] {
            assert!(text.parse::<WrittenTime>().is_err(), "{text}");
        }
        assert!("2026-11-31".parse::<WrittenTime>().unwrap_err().ends_with("no such day"));
    }
}
