//! Times as people write them.

use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, SubsecRound};

use super::{Time, Zone};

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
            format!(
                "{text:?} is not a date and time such as \"2027-01-15T10:00:00\" or \
                 \"2027-01-15 10:00+01:00\""
            )
        })
    }
}

/// A time, or a duration that stands for so long ago.
#[derive(Clone, Copy)]
pub enum PastTime {
    At(WrittenTime),
    Ago(super::Duration),
}

impl PastTime {
    pub fn time(self, zone: &Zone, now: Time) -> Time {
        match self {
            Self::At(written) => written.instant(zone),
            Self::Ago(length) => now - length,
        }
    }
}

impl FromStr for PastTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains(['-', '/', ':']) {
            text.parse().map(Self::At)
        } else {
            super::parse_duration(text).map(Self::Ago)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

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
    }
}
