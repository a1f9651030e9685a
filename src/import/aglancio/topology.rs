//! The routes and the exemptions from standby that are compiled into AGLANCIO.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use toml_edit::{Table, value};

use super::program::AglancioProgram;
use crate::import::draft::ConfigDraft;
use crate::schedule::ScheduleClass;

struct AglancioRoute {
    ids: RangeInclusive<u32>,
    class: Option<ScheduleClass>,
    from: Option<RangeInclusive<u32>>,
    to: u32,
}

const ROUTES: [AglancioRoute; 6] = [
    AglancioRoute {
        ids: 0..=39_999,
        class: Some(ScheduleClass::Interval),
        from: Some(80..=99),
        to: 0,
    },
    AglancioRoute {
        ids: 0..=39_999,
        class: Some(ScheduleClass::Fixed),
        from: Some(0..=79),
        to: 80,
    },
    AglancioRoute { ids: 40_000..=49_999, class: None, from: None, to: 90 },
    AglancioRoute { ids: 50_000..=50_999, class: None, from: None, to: 92 },
    AglancioRoute { ids: 51_000..=51_999, class: None, from: Some(0..=0), to: 99 },
    AglancioRoute { ids: 90_000..=99_999, class: None, from: None, to: 91 },
];

/// Writes each instance that ends up with a job, and all the routes.
pub(super) fn write(programs: &[AglancioProgram], draft: &mut ConfigDraft) {
    for id in programs.iter().map(final_instance).collect::<BTreeSet<_>>() {
        let mut instance = Table::from_iter([("id", i64::from(id))]);
        if matches!(id, 80..=89 | 92 | 99) {
            instance["ignore_standby_hours"] = value(true);
        }
        draft.append("instance", instance);
    }
    for route in &ROUTES {
        draft.append("route", route.table());
    }
}

fn final_instance(program: &AglancioProgram) -> u32 {
    let route = ROUTES.iter().find(|route| {
        route.ids.contains(&program.id)
            && route.class.is_none_or(|class| program.timing.class() == Some(class))
            && route.from.as_ref().is_none_or(|from| from.contains(&program.instance))
    });
    route.map_or(program.instance, |route| route.to)
}

impl AglancioRoute {
    fn table(&self) -> Table {
        let mut route = Table::from_iter([("ids", range_text(&self.ids))]);
        route.extend(self.class.map(|class| ("kind", <&str>::from(class))));
        route.extend(self.from.as_ref().map(|from| ("from", range_text(from))));
        route["to"] = value(i64::from(self.to));
        route
    }
}

fn range_text(range: &RangeInclusive<u32>) -> String {
    let (first, last) = (range.start(), range.end());
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}
