//! `[standby]` and `[[instance]]`

use std::collections::BTreeMap;
use std::sync::Arc;

use tracing::Level;

use super::table::{TableReader, TomlValue};
use super::{calendars, log, values};
use crate::model::{Concurrency, Instance, InstanceId};
use crate::schedule::Standby;
use crate::time::Zone;

pub(super) struct InstanceSettings {
    pub standby: Standby,
    pub exemptions: BTreeMap<InstanceId, StandbyExemption>,
    pub declared: BTreeMap<InstanceId, Arc<Instance>>,
    pub nodes: BTreeMap<InstanceId, Vec<String>>,
    pub log_levels: BTreeMap<InstanceId, Level>,
    may_be_cluster: bool,
}

/// Which part of the standby an instance ignores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StandbyExemption {
    Hours,
    All,
}

impl StandbyExemption {
    pub fn rest_of(exemption: Option<Self>, standby: Standby) -> Standby {
        match exemption {
            None => standby,
            Some(Self::Hours) => Standby { hours: Vec::new(), ..standby },
            Some(Self::All) => Standby::never(standby.zone),
        }
    }
}

impl InstanceSettings {
    pub fn new(main: &mut TableReader, zone: &Zone) -> Self {
        let mut standby = Standby::never(zone.clone());
        if let Some(table) = main.table("standby") {
            read_standby(table, &mut standby);
        }
        Self {
            standby,
            exemptions: BTreeMap::new(),
            declared: BTreeMap::new(),
            nodes: BTreeMap::new(),
            may_be_cluster: main.has("cluster"),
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
        let mut ignores = |key, exemption| table.get(key, values::flag)?.then_some(exemption);
        let hours = ignores("ignore_standby_hours", StandbyExemption::Hours);
        let exemption = ignores("ignore_standby", StandbyExemption::All).or(hours);
        let standby = StandbyExemption::rest_of(exemption, self.standby.clone());
        let nodes = table.filled_list("nodes", values::name, "no node could run the instance");
        table.warn_unless(self.may_be_cluster, "nodes", "without `cluster = true`");
        if let Some(id) = id {
            self.exemptions.extend(exemption.map(|exemption| (id, exemption)));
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
    standby.weekdays = calendars::weekdays(&mut table, "weekdays").unwrap_or_default();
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
