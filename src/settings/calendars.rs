//! `[calendar.NAME]`

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::WeekdaySet;

use super::jobs::DeclaredJob;
use super::problem::Diagnostics;
use super::source::SourceSpan;
use super::table::TableReader;
use super::values;
use crate::schedule::{WorkCalendar, parse_weekdays};

pub(super) type Calendars = BTreeMap<String, Arc<WorkCalendar>>;

pub(super) fn read(main: &mut TableReader) -> Calendars {
    let Some(all) = main.table("calendar") else { return Calendars::new() };
    all.named_tables(r#"{ holidays = ["01-01"] }"#)
        .map(|(name, table)| (name.to_owned(), Arc::new(calendar(name, table))))
        .collect()
}

/// Where each is declared.
pub(super) fn places<'a>(all: &'a Calendars, main: &TableReader) -> Vec<(&'a str, SourceSpan)> {
    all.keys().map(|name| (name.as_str(), main.place_within("calendar", name))).collect()
}

pub(super) fn warn_if_unused(
    places: Vec<(&str, SourceSpan)>,
    entries: &[DeclaredJob],
    diagnostics: &Diagnostics,
) {
    let workdays = entries.iter().flat_map(|entry| &entry.job.workdays);
    let used: HashSet<_> = workdays.map(|it| it.calendar.name.as_str()).collect();
    for (name, place) in places.into_iter().filter(|(name, _)| !used.contains(name)) {
        let advice = format!("give one `calendar = {name:?}`");
        diagnostics.warn(place, format!("no job observes the calendar {name}: {advice}"));
    }
}

fn calendar(name: &str, mut table: TableReader) -> WorkCalendar {
    let weekend = weekdays(&mut table, "weekend").unwrap_or(WorkCalendar::MONDAY_TO_FRIDAY.weekend);
    if weekend == WeekdaySet::ALL {
        table.error("weekend", "this weekend leaves no workday");
    }
    if let Err(error) = values::check_name(name) {
        table.header_error(error);
    }
    let holidays = table.list("holidays", values::parsed).unwrap_or_default();
    table.finish();
    WorkCalendar { name: name.to_owned(), weekend, holidays }
}

pub(super) fn weekdays(table: &mut TableReader, key: &'static str) -> Option<WeekdaySet> {
    let sets = table.list(key, |value| parse_weekdays(&values::text(value)?))?;
    Some(sets.into_iter().fold(WeekdaySet::EMPTY, WeekdaySet::union))
}
