//! A line in words, made from the values that it matches and not from its spelling.

use super::rule::DayMatching;
use super::{CalendarRule, ORDINALS, listing};

const WEEKDAYS: [&str; 8] = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const MONTHS: [&str; 13] =
    ["", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
/// croner's mark for `5L`; those for `5#1` to `5#5` are bits 1 to 5.
const LAST_BIT: u8 = 1 << 6;

impl CalendarRule {
    pub(super) fn words(&self) -> String {
        let times = self.time_words();
        let months = self.cron.pattern.months.values();
        let months = (months.len() < 12)
            .then(|| format!(" in {}", listing(&ranges(&months, |m| MONTHS[m].into()))));
        let days = match (self.day_words(), self.weekday_words(), self.days) {
            (Some(days), Some(weekdays), DayMatching::Both) => {
                format!(" on {days} if it is {weekdays}")
            }
            (Some(days), Some(weekdays), DayMatching::Either) => {
                format!(" on {days} or on {weekdays}")
            }
            (Some(days), None, DayMatching::Both) | (None, Some(days), DayMatching::Both) => {
                format!(" on {days}")
            }
            _ if times.starts_with("at") => {
                return format!("daily {times}{}", months.unwrap_or_default());
            }
            _ => String::new(),
        };
        times + &days + &months.unwrap_or_default()
    }

    fn time_words(&self) -> String {
        let pattern = &self.cron.pattern;
        let (hours, minutes) = (pattern.hours.values(), pattern.minutes.values());
        let seconds = pattern.seconds.values();
        if let [second] = seconds[..]
            && hours.len() * minutes.len() <= 4
        {
            let second = if second == 0 { String::new() } else { format!(":{second:02}") };
            let second = second.as_str();
            let times = hours.iter().flat_map(|hour| {
                minutes.iter().map(move |minute| format!("{hour:02}:{minute:02}{second}"))
            });
            return format!("at {}", listing(&times.collect::<Vec<_>>()));
        }
        let mut parts = Vec::new();
        for (values, unit, size) in
            [(seconds, "second", 60), (minutes, "minute", 60), (hours, "hour", 24)]
        {
            let implied = match parts.last() {
                None => unit == "second" && values == [0],
                Some(finer) => values.len() == size && String::as_str(finer).starts_with("every"),
            };
            if !implied {
                parts.push(unit_words(&values, unit, size));
            }
        }
        parts.join(" of ")
    }

    fn day_words(&self) -> Option<String> {
        let days = self.cron.pattern.days.values();
        let numbered = format!("day {}", listing(&ranges(&days, |day| day.to_string())));
        let words = match (days.len(), self.cron.pattern.days.has_modifiers()) {
            (31, _) => return None,
            (0, _) => "the last day".into(),
            (_, true) => numbered + " and the last day",
            (_, false) => numbered,
        };
        Some(words + " of the month")
    }

    fn weekday_words(&self) -> Option<String> {
        let field = &self.cron.pattern.days_of_week;
        let mut plain: Vec<_> = field.values().iter().map(|&day| (day + 6) % 7 + 1).collect();
        plain.sort_unstable();
        if plain.len() == 7 {
            return None;
        }
        let mut parts = ranges(&plain, |day| WEEKDAYS[day].into());
        let marks = (1..).map(|nth| 1 << nth).zip(ORDINALS).chain([(LAST_BIT, "last")]);
        for (bit, ordinal) in marks {
            let days = field.get_set_values(bit).into_iter().map(usize::from);
            parts.extend(days.map(|day| format!("the {ordinal} {}", WEEKDAYS[day])));
        }
        Some(listing(&parts))
    }
}

fn unit_words(values: &[u16], unit: &str, size: usize) -> String {
    let step = size / values.len();
    let even = values.iter().map(|&value| usize::from(value)).eq((0..size).step_by(step));
    match values.len() {
        count if count == size => format!("every {unit}"),
        2.. if even && size.is_multiple_of(step) => format!("every {step} {unit}s"),
        1 => format!("{unit} {}", values[0]),
        _ => format!("{unit}s {}", listing(&ranges(values, |value| value.to_string()))),
    }
}

/// Joins three or more values in a row with a dash.
fn ranges(values: &[u16], name: impl Fn(usize) -> String) -> Vec<String> {
    let name = |value: &u16| name(usize::from(*value));
    let rows = values.chunk_by(|a, b| a + 1 == *b).flat_map(|row| match row {
        [first, _, .., last] => vec![format!("{}-{}", name(first), name(last))],
        _ => row.iter().map(name).collect(),
    });
    rows.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_read_as_sentences() {
        for (text, words) in [
            ("* * * * *", "every minute"),
            ("*/10 * * * * *", "every 10 seconds"),
            ("@hourly", "minute 0 of every hour"),
            ("@daily", "daily at 00:00"),
            ("*/5 8-18 * * 1-5", "every 5 minutes of hours 8-18 on Mon-Fri"),
            ("*/25 * * * *", "minutes 0, 25 and 50 of every hour"),
            ("0 */2 * * *", "minute 0 of every 2 hours"),
            ("15,30 2 * * *", "daily at 02:15 and 02:30"),
            ("0 0 13 * 5", "at 00:00 on day 13 of the month or on Fri"),
            ("0 0 1-7 * */7", "at 00:00 on day 1-7 of the month if it is Sun"),
            ("0 0 1-31 * 5", "daily at 00:00"),
            ("0 6 * * 5L", "at 06:00 on the last Fri"),
            ("0 6 * jan,jul 2#2", "at 06:00 on the second Tue in Jan and Jul"),
        ] {
            assert_eq!(CalendarRule::cron(text).unwrap().words(), words);
        }
    }
}
