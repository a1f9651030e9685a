//! Durations and intervals, read from text and written back.

use std::fmt::{self, Write};

use jiff::fmt::friendly::SpanParser;
use jiff::{Span, SpanRelativeTo};

use super::Duration;

/// Keeps all arithmetic on times far from overflow.
const LONGEST: Duration = Duration::days(36_600);

/// The step of an `every` schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interval {
    Elapsed(Duration),
    /// Days on the wall clock, some of which have 23 or 25 hours.
    Days(u32),
    Months(u32),
}

impl Interval {
    pub fn parse(text: &str) -> Result<Self, String> {
        let span = parse_span(text)?;
        let length = length_of(span)?;
        if length < Duration::seconds(1) {
            return Err("an interval must be at least 1s".into());
        }
        let (years, months) = (i32::from(span.get_years()), span.get_months());
        let (weeks, days) = (span.get_weeks(), span.get_days());
        let is_only = |units: Span| span.fieldwise() == units;
        Ok(if is_only(Span::new().days(days)) {
            Self::Days(days.unsigned_abs())
        } else if is_only(Span::new().weeks(weeks)) {
            Self::Days(7 * weeks.unsigned_abs())
        } else if is_only(Span::new().years(years).months(months)) {
            Self::Months((12 * years + months).unsigned_abs())
        } else {
            Self::Elapsed(length)
        })
    }

    /// As elapsed time, reckoned as [`parse_duration`] does.
    pub fn length(self) -> Duration {
        match self {
            Self::Elapsed(length) => length,
            Self::Days(days) => Duration::days(days.into()),
            Self::Months(months) => Duration::days(30 * i64::from(months)),
        }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            // In hours, since whole days would read as wall-clock days.
            Self::Elapsed(length) if length == Duration::days(length.num_days()) => {
                write!(f, "{}h", length.num_hours())
            }
            Self::Elapsed(length) => f.write_str(&exact_duration(length)),
            Self::Days(days) if days % 7 == 0 => write!(f, "{}w", days / 7),
            Self::Days(days) => write!(f, "{days}d"),
            Self::Months(months) => write!(f, "{months}mo"),
        }
    }
}

/// Reads `90s`, `1h30m`, `5 minutes` or `3mo` as elapsed time: a month is 30 days, a year 365.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    length_of(parse_span(text)?)
}

fn parse_span(text: &str) -> Result<Span, String> {
    let text = text.trim();
    if text.parse::<f64>().is_ok() {
        return Err(format!("{text} has no unit: write \"{text}s\", \"{text}m\" or \"{text}h\""));
    }
    // Other tools read `M` as months, so guessing could be wrong by a factor of 43,000.
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err("`M` could be minutes or months: write `m` or `mo`".into());
    }
    match SpanParser::new().parse_span(text.to_lowercase()) {
        Ok(span) if span.is_negative() => Err("a duration cannot be negative".into()),
        Ok(span) => Ok(span),
        Err(_) => Err(format!(
            "{text:?} is not a duration such as \"90s\", \"1h30m\", \"5 minutes\" or \"3mo\""
        )),
    }
}

fn length_of(span: Span) -> Result<Duration, String> {
    let days = 365 * i64::from(span.get_years()) + 30 * i64::from(span.get_months());
    let rest = span.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours());
    rest.ok()
        .and_then(|rest| i64::try_from(rest.as_micros()).ok())
        .map(|micros| Duration::days(days) + Duration::microseconds(micros))
        .filter(|length| *length <= LONGEST)
        .ok_or_else(|| "a duration can be 100 years at most".into())
}

/// Writes a duration exactly, in the form that [`parse_duration`] reads.
pub fn exact_duration(length: Duration) -> String {
    const UNITS: [(&str, i64); 6] = [
        ("d", 86_400_000_000),
        ("h", 3_600_000_000),
        ("m", 60_000_000),
        ("s", 1_000_000),
        ("ms", 1_000),
        ("us", 1),
    ];
    let mut micros = length.num_microseconds().unwrap_or(i64::MAX).max(0);
    let mut text = String::new();
    for (unit, size) in UNITS {
        if micros >= size {
            let _ = write!(text, "{}{unit}", micros / size);
            micros %= size;
        }
    }
    if text.is_empty() { "0s".into() } else { text }
}

/// Writes a measured duration to the precision that a reader cares about.
pub fn rounded_duration(length: Duration) -> String {
    match length.num_milliseconds() {
        ..10 if length < Duration::microseconds(50) => "0s".into(),
        ..10 => format!("{:.1}ms", length.as_seconds_f64() * 1e3),
        millis @ 10..1_000 => format!("{millis}ms"),
        millis @ 1_000..60_000 if millis % 1_000 != 0 => format!("{:.1}s", length.as_seconds_f64()),
        1_000..3_600_000 => exact_duration(Duration::seconds(length.num_seconds())),
        3_600_000..86_400_000 => exact_duration(Duration::minutes(length.num_minutes())),
        _ => exact_duration(Duration::hours(length.num_hours())),
    }
}

/// As [`rounded_duration`], for the seconds of a report.
pub fn rounded_seconds(seconds: f64) -> String {
    let length = std::time::Duration::try_from_secs_f64(seconds).ok();
    length
        .and_then(|length| Duration::from_std(length).ok())
        .map(rounded_duration)
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        for (text, seconds) in [
            ("90s", 90),
            ("1h30m", 5_400),
            ("1.5h", 5_400),
            (" 5 Minutes ", 300),
            ("2 weeks", 1_209_600),
            ("3mo", 7_776_000),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::seconds(seconds)), "{text}");
        }
    }

    #[test]
    fn unclear_durations_are_refused_with_the_cause() {
        for (text, cause) in [
            ("90", "no unit"),
            ("3M", "minutes or months"),
            ("-5s", "negative"),
            ("soon", "not a duration"),
            ("9000y", "100 years"),
        ] {
            assert!(parse_duration(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn only_one_calendar_unit_steps_on_the_wall_clock() {
        for (text, interval) in [
            ("1d", Interval::Days(1)),
            ("2 weeks", Interval::Days(14)),
            ("3mo", Interval::Months(3)),
            ("1y", Interval::Months(12)),
            ("24h", Interval::Elapsed(Duration::days(1))),
            ("1d12h", Interval::Elapsed(Duration::hours(36))),
            ("1w1d", Interval::Elapsed(Duration::days(8))),
        ] {
            assert_eq!(Interval::parse(text), Ok(interval), "{text}");
            assert_eq!(Interval::parse(&interval.to_string()), Ok(interval), "{text}");
        }
    }
}
