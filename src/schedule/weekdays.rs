//! Sets of weekdays, from text and in words.

use chrono::{NaiveDate, Weekday, WeekdaySet};

/// Reads `mon-fri,sun`. A range may wrap, as `fri-mon` does.
pub fn parse_weekdays(text: &str) -> Result<WeekdaySet, String> {
    let weekday = |name: &str| {
        let name = name.trim();
        name.parse::<Weekday>().map_err(|_| {
            format!("{name:?} is not a weekday: write mon, tue, wed, thu, fri, sat or sun")
        })
    };
    let mut days = WeekdaySet::EMPTY;
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (mut day, last) = (weekday(first)?, weekday(last)?);
        days.insert(day);
        while day != last {
            day = day.succ();
            days.insert(day);
        }
    }
    Ok(days)
}

pub(super) fn weekday_name(day: Weekday) -> String {
    NaiveDate::from_isoywd_opt(2000, 1, day).unwrap_or_default().format("%A").to_string()
}

/// "Saturdays", "Sundays"
pub(super) fn weekday_names(days: WeekdaySet) -> impl Iterator<Item = String> {
    days.iter(Weekday::Mon).map(|day| weekday_name(day) + "s")
}
