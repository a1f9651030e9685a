//! `[log]`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tracing::Level;

use super::table::{TableReader, TomlValue};
use super::values;
use crate::model::InstanceId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogSettings {
    pub format: LogFormat,
    pub level: Level,
    pub instance_levels: BTreeMap<InstanceId, Level>,
    /// None for standard error.
    pub file: Option<PathBuf>,
    /// Whether the jobs' own lines are logged too.
    pub output: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum LogFormat {
    Text,
    Json,
}

/// The instances' own levels are added afterwards.
pub(super) fn read(main: &mut TableReader, folder: &Path) -> LogSettings {
    let mut log = LogSettings {
        format: LogFormat::Text,
        level: Level::INFO,
        instance_levels: BTreeMap::new(),
        file: None,
        output: false,
    };
    let Some(mut table) = main.table("log") else { return log };
    table.set(&mut log.format, "format", values::choice);
    table.set_optional(&mut log.file, "file", |value| Ok(folder.join(values::filled_text(value)?)));
    table.set(&mut log.output, "output", values::flag);
    table.set(&mut log.level, "level", level);
    table.finish();
    log
}

pub(super) fn level(value: &TomlValue) -> Result<Level, String> {
    level_named(&values::text(value)?)
}

pub(super) fn level_named(name: &str) -> Result<Level, String> {
    name.parse().map_err(|_| format!("{name:?} is not one of error, warn, info, debug, trace"))
}
