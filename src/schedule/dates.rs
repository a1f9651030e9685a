//! A day that a calendar or the standby names.

use std::fmt;
use std::str::FromStr;

use chrono::{Datelike, Month, NaiveDate, Weekday};

use super::ORDINALS;
use super::weekdays::weekday_name;
use crate::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateRule {
    Yearly {
        month: u32,
        day: u32,
    },
    Single(NaiveDate),
    /// So many days after the Western Easter Sunday.
    Easter(i16),
    /// The first to fifth such weekday of the month, or with no number the last.
    WeekdayOfMonth {
        month: u32,
        weekday: Weekday,
        number: Option<u8>,
    },
}

impl DateRule {
    pub(super) fn is(self, date: NaiveDate) -> bool {
        match self {
            Self::Yearly { month, day } => (date.month(), date.day()) == (month, day),
            Self::Single(single) => date == single,
            Self::Easter(days) => {
                let sunday = date.checked_sub_signed(Duration::days(days.into()));
                sunday.is_some_and(|day| {
                    day.weekday() == Weekday::Sun && easter(day.year()) == sunday
                })
            }
            Self::WeekdayOfMonth { month, weekday, number } => {
                let is_last = date.day() + 7 > date.num_days_in_month().into();
                (date.month(), date.weekday()) == (month, weekday)
                    && number.map_or(is_last, |number| date.day().div_ceil(7) == u32::from(number))
            }
        }
    }
}

/// By the Gregorian computus, in the form of Meeus, Jones and Butcher.
fn easter(year: i32) -> Option<NaiveDate> {
    let (golden, century, rest) = (year % 19, year / 100, year % 100);
    let lunar = (century - (century + 8) / 25 + 1) / 3;
    let moon = (19 * golden + century - century / 4 - lunar + 15) % 30;
    let to_sunday = (32 + 2 * (century % 4) + 2 * (rest / 4) - moon - rest % 4) % 7;
    let days = moon + to_sunday - 7 * ((golden + 11 * moon + 22 * to_sunday) / 451);
    Some(NaiveDate::from_ymd_opt(year, 3, 22)? + Duration::days(days.into()))
}

impl FromStr for DateRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lowered = text.trim().to_lowercase();
        let rule = if let Some(days) = lowered.strip_prefix("easter") {
            after_easter(&days.replace(' ', ""))
        } else if let Some((names, number)) = lowered.split_once('#') {
            weekday_of_month(names, number.trim())
        } else if lowered.find('-') == Some(4) {
            lowered.parse().map(Self::Single).ok()
        } else {
            let in_leap_year = format!("2000-{lowered}").parse::<NaiveDate>().ok();
            in_leap_year.map(|date| Self::Yearly { month: date.month(), day: date.day() })
        };
        rule.ok_or_else(|| {
            format!(
                "{:?} is not a date such as \"12-25\" (month first), \"2027-03-29\", \"easter+1\", \
                 \"nov thu#4\" or \"may mon#last\"",
                text.trim()
            )
        })
    }
}

fn after_easter(days: &str) -> Option<DateRule> {
    let offset =
        days.parse().ok().filter(|it| days.starts_with(['+', '-']) && (-365..=365).contains(it));
    offset.or(days.is_empty().then_some(0)).map(DateRule::Easter)
}

fn weekday_of_month(names: &str, number: &str) -> Option<DateRule> {
    let (month, weekday) = names.split_once(' ')?;
    let number = match number {
        "last" => None,
        _ => Some(number.parse().ok().filter(|number| (1..=5).contains(number))?),
    };
    let month = month.parse::<Month>().ok()?.number_from_month();
    Some(DateRule::WeekdayOfMonth { month, weekday: weekday.trim().parse().ok()?, number })
}

/// With the month in words, so that a day and a month that were swapped show.
impl fmt::Display for DateRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |month| NaiveDate::from_ymd_opt(2000, month, 1).unwrap_or_default().format("%B");
        match *self {
            Self::Yearly { month, day } => write!(f, "{day} {}", name(month)),
            Self::Single(date) => date.format("%-d %B %Y").fmt(f),
            Self::Easter(0) => f.write_str("Easter Sunday"),
            Self::Easter(1) => f.write_str("Easter Monday"),
            Self::Easter(-1) => f.write_str("the day before Easter Sunday"),
            Self::Easter(days) => {
                let side = if days < 0 { "before" } else { "after" };
                write!(f, "{} days {side} Easter Sunday", days.abs())
            }
            Self::WeekdayOfMonth { month, weekday, number } => {
                let which = number.map_or("last", |number| ORDINALS[usize::from(number) - 1]);
                write!(f, "the {which} {} of {}", weekday_name(weekday), name(month))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn easter_is_right_in_its_earliest_latest_and_irregular_years() {
        for day in
            ["1818-03-22", "1943-04-25", "1954-04-18", "1981-04-19", "2027-03-28", "2038-04-25"]
        {
            let day: NaiveDate = day.parse().unwrap();
            assert_eq!(easter(day.year()), Some(day));
        }
    }

    #[test]
    fn each_form_names_one_day_of_the_year() {
        for (text, day, words) in [
            ("01-06", "2027-01-06", "6 January"),
            ("2027-06-24", "2027-06-24", "24 June 2027"),
            ("Easter - 2", "2027-03-26", "2 days before Easter Sunday"),
            ("November thu#4", "2027-11-25", "the fourth Thursday of November"),
            ("may mon#last", "2027-05-31", "the last Monday of May"),
        ] {
            let rule: DateRule = text.parse().unwrap();
            let year = NaiveDate::from_ymd_opt(2027, 1, 1).unwrap().iter_days().take(365);
            let days: Vec<_> =
                year.filter(|day| rule.is(*day)).map(|day| day.to_string()).collect();
            assert_eq!((days, rule.to_string()), (vec![day.to_owned()], words.to_owned()));
        }
        for text in ["25-12", "02-30", "easter1", "nov thu#6", "thu#4", "12/25", ""] {
            assert!(text.parse::<DateRule>().is_err(), "{text}");
        }
    }
}
