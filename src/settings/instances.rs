//! `[standby]` and `[[instance]]`

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::WeekdaySet;
use tracing::Level;

use super::table::{TableReader, TomlValue};
use super::{log, values};
use crate::model::{Concurrency, Instance, InstanceId};
use crate::schedule::{Standby, parse_weekdays};
use crate::time::Zone;

pub(super) struct InstanceSettings {
    standby: Standby,
    pub declared: BTreeMap<InstanceId, Arc<Instance>>,
    pub nodes: BTreeMap<InstanceId, Vec<String>>,
    pub log_levels: BTreeMap<InstanceId, Level>,
}

impl InstanceSettings {
    pub fn new(main: &mut TableReader, zone: &Zone) -> Self {
        let mut standby = Standby::never(zone.clone());
        if let Some(table) = main.table("standby") {
            read_standby(table, &mut standby);
        }
        Self {
            standby,
            declared: BTreeMap::new(),
            nodes: BTreeMap::new(),
            log_levels: BTreeMap::new(),
        }
    }

    pub fn read_all(&mut self, file: &mut TableReader) {
        for table in file.tables("instance").flatten() {
            self.read(table);
        }
    }

    /// Instance 0, unless it is declared. Its jobs run side by side, as under cron.
    pub fn add_implicit(&mut self) {
        let (id, concurrency) = (InstanceId::default(), Concurrency::Unlimited);
        let standby = || self.standby.clone();
        let instance = || Arc::new(Instance { id, name: None, concurrency, standby: standby() });
        self.declared.entry(id).or_insert_with(instance);
    }

    fn read(&mut self, mut table: TableReader) {
        let id = table.require("id", values::instance);
        let name = table.get("name", values::name);
        let concurrency = table.get("concurrency", concurrency).unwrap_or(Concurrency::Slots(1));
        let log_level = table.get("log_level", log::level);
        let mut standby = self.standby.clone();
        if table.get("ignore_standby_hours", values::flag) == Some(true) {
            standby.hours.clear();
        }
        if table.get("ignore_standby", values::flag) == Some(true) {
            standby = Standby::never(standby.zone);
        }
        let nodes = table.list("nodes", values::name);
        if nodes.as_ref().is_some_and(Vec::is_empty) {
            table.error("nodes", "`nodes` is an empty list, so no node could run the instance");
        }
        if let Some(id) = id {
            self.nodes.extend(nodes.map(|nodes| (id, nodes)));
            self.log_levels.extend(log_level.map(|level| (id, level)));
            let instance = Arc::new(Instance { id, name, concurrency, standby });
            if self.declared.insert(id, instance).is_some() {
                table.error("id", format!("instance {id} is declared twice"));
            }
        }
        table.finish();
    }
}

fn read_standby(mut table: TableReader, standby: &mut Standby) {
    standby.hours = table.list("hours", values::parsed).unwrap_or_default();
    standby.dates = table.list("dates", values::parsed).unwrap_or_default();
    let weekdays = table.list("weekdays", |value| parse_weekdays(&values::text(value)?));
    standby.weekdays = weekdays.into_iter().flatten().fold(WeekdaySet::EMPTY, WeekdaySet::union);
    if standby.never_ends() {
        table.diagnostics.warn(table.place.clone(), "this standby never ends");
    }
    table.finish();
}

fn concurrency(value: &TomlValue) -> Result<Concurrency, String> {
    match values::count(value) {
        Ok(slots @ 1..) => Ok(Concurrency::Slots(slots as usize)),
        _ if value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("unlimited")) => {
            Ok(Concurrency::Unlimited)
        }
        _ => Err("expected a whole number from 1, or \"unlimited\"".into()),
    }
}
