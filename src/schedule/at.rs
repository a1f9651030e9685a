//! Reads `[WEEKDAYS] [day N|last] HH:MM[:SS]` and `workday [N|last] HH:MM[:SS]`.

use chrono::{NaiveTime, Timelike, Weekday, WeekdaySet};

use super::rule::DayMatching;
use super::workdays::WorkdayNumber;
use super::{CalendarRule, parse_weekdays};

impl CalendarRule {
    pub fn at(text: &str) -> Result<Self, String> {
        let text = text.to_lowercase();
        let words: Vec<_> = text.split_whitespace().collect();
        let (workday, words) = match &words[..] {
            ["workday", _] => (Some(WorkdayNumber::Each), &words[1..]),
            ["workday", number, _] => (Some(WorkdayNumber::parse(number)?), &words[2..]),
            _ if words.contains(&"workday") => {
                return Err(
                    "write \"workday 07:30\", \"workday 3 07:30\" or \"workday last 07:30\"".into(),
                );
            }
            ["daily", time] => {
                return Err(format!("for every day, write the time alone: {time:?}"));
            }
            _ if words.len() >= 5 && Self::cron(&text).is_ok() => {
                return Err(format!("this is a cron line: write cron = {text:?}"));
            }
            all => (None, all),
        };
        let (weekdays, day, time) = match words {
            [weekdays @ .., "day", day, time] => (weekdays, day_field(day)?, *time),
            [weekdays @ .., time] => (weekdays, "*".into(), *time),
            [] => return Err("`at` needs a time, as in \"07:30\" or \"mon-fri 07:30\"".into()),
        };
        let time = time_of_day(time)?;
        if let Some(other) = weekdays.iter().find(|word| word.contains(':')) {
            let other = other.trim_end_matches(',');
            return Err(format!("give several times as a list, as in [\"{other}\", \"18:00\"]"));
        }
        let weekdays = match weekdays {
            [] => "*".into(),
            names => weekday_field(parse_weekdays(&names.join(" "))?),
        };
        let (second, minute, hour) = (time.second(), time.minute(), time.hour());
        Self::new(&format!("{second} {minute} {hour} {day} * {weekdays}"), DayMatching::Both, false)
            .map(|rule| Self { workday, ..rule })
            .map_err(|error| error.to_string())
    }
}

fn time_of_day(text: &str) -> Result<NaiveTime, String> {
    // chrono reads second 60 as a leap second.
    let time = text.parse::<NaiveTime>().ok().filter(|time| time.nanosecond() == 0);
    time.ok_or_else(|| format!("{text:?} is not a time of day from 00:00 to 23:59:59"))
}

fn day_field(text: &str) -> Result<String, String> {
    match text.parse::<u8>() {
        Ok(day @ 1..=31) => Ok(day.to_string()),
        _ if text == "last" => Ok("L".into()),
        _ => Err(format!("there is no day {text}: write 1 to 31, or `last`")),
    }
}

fn weekday_field(days: WeekdaySet) -> String {
    let numbers = days.iter(Weekday::Mon).map(|day| day.number_from_monday().to_string());
    numbers.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_mean_what_they_say() {
        for (text, words) in [
            ("07:30", "daily at 07:30"),
            ("7:30:15", "daily at 07:30:15"),
            ("Mon-Fri, Sunday 07:30", "at 07:30 on Mon-Fri and Sun"),
            ("fri-mon 07:30", "at 07:30 on Mon and Fri-Sun"),
            ("day last 22:00", "at 22:00 on the last day of the month"),
            ("sat day 13 12:00", "at 12:00 on day 13 of the month if it is Sat"),
        ] {
            assert_eq!(CalendarRule::at(text).unwrap().words(), words);
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("", "needs a time"),
            ("24:00", "not a time of day"),
            ("07:30:60", "not a time of day"),
            ("mon", "not a time of day"),
            ("day 32 07:00", "no day 32"),
            ("lun 07:00", "not a weekday"),
            ("workday 0 07:00", "no workday 0"),
            ("mon workday 07:00", "workday last"),
            ("07:00, 18:00", "as a list"),
        ] {
            assert!(CalendarRule::at(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
