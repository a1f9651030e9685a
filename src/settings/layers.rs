//! The keys that can come from more than one place: a default, then the file, then a variable
//! or a flag.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use config::{Config, ConfigError, Environment, Map, Source, Value};
use serde::Deserialize;
use tracing::Level;

use super::log::{LogFormat, LogSettings, level_named};
use super::origin::resolve;
use super::table::TableReader;
use super::values;
use crate::model::{Database, PgVariables};

pub(super) const DEFAULT_STATE_DIR: &str = "lancio-state";
const DATABASE: &str = "LANCIO_DATABASE";

/// Where the state folder and a SQLite file are, by the text that names each. Given to a later
/// reading, it keeps them there when a link on the way has been switched.
pub(super) type StatePaths = BTreeMap<String, PathBuf>;

/// What the environment and the command line lay over the file.
#[derive(Clone, Default)]
pub struct SettingsOverrides {
    environment: Map<String, String>,
    /// Those of the daemon that a command has found.
    postgres: PgVariables,
    json_log: bool,
}

impl SettingsOverrides {
    pub fn from_environment() -> Self {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// No other `LANCIO_*` is a setting, since jobs get such variables and may call lancio.
    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let names = [DATABASE, "LANCIO_STATE_DIR", "LANCIO_LOG"].into_iter();
        let set = names.filter_map(|name| Some((name.to_owned(), variable(name)?)));
        Self {
            environment: set.filter(|(_, value)| !value.is_empty()).collect(),
            ..Self::default()
        }
    }

    pub(super) fn of_daemon(variable: impl Fn(&str) -> Option<String>) -> Self {
        Self { postgres: PgVariables::read(&variable), ..Self::from_variables(variable) }
    }

    /// With the variables of `others` for those that are not set.
    pub(super) fn over(&self, mut others: Self) -> Self {
        // Their password is for their own URL alone.
        if self.names_database()
            && self.environment.get(DATABASE) != others.environment.get(DATABASE)
        {
            others.postgres = PgVariables::default();
        }
        others.environment.extend(self.environment.clone());
        others.with_json_log(self.json_log)
    }

    pub(super) fn names_database(&self) -> bool {
        self.environment.contains_key(DATABASE)
    }

    pub(super) fn names_state_dir(&self) -> bool {
        self.environment.contains_key("LANCIO_STATE_DIR")
    }

    #[must_use]
    pub fn with_json_log(self, json_log: bool) -> Self {
        Self { json_log, ..self }
    }
}

/// The file's layer, already checked, since `config` knows no lines.
#[derive(Clone)]
pub(super) struct FileLayer {
    database: Option<String>,
    state_dir: Option<String>,
    log: Level,
    json_log: bool,
}

impl FileLayer {
    pub fn read(main: &mut TableReader, folder: &Path, log: &LogSettings) -> Self {
        let database = main.get("database", |value| {
            values::text(value).and_then(|text| Database::parse(&text, folder).and(Ok(text)))
        });
        Self {
            database,
            state_dir: main.get("state_dir", values::filled_text),
            log: log.level,
            json_log: log.format == LogFormat::Json,
        }
    }
}

/// Without the database, whose URL may hold a password.
impl fmt::Debug for FileLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromFile").finish_non_exhaustive()
    }
}

impl Source for FileLayer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, ConfigError> {
        let Self { database, state_dir, log, json_log } = self.clone();
        let keys = [
            ("database", database.map(Value::from)),
            ("state_dir", state_dir.map(Value::from)),
            ("log", Some(log.as_str().into())),
            ("json_log", Some(json_log.into())),
        ];
        Ok(keys.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect())
    }
}

pub(super) struct LayeredSettings {
    pub state_dir: PathBuf,
    pub database: Database,
    pub database_is_from_environment: bool,
    pub state_paths: StatePaths,
    pub log_level: Level,
    pub log_format: LogFormat,
}

pub(super) fn merge(
    file: FileLayer,
    overrides: &SettingsOverrides,
    folder: &Path,
    earlier: &StatePaths,
) -> Result<LayeredSettings, String> {
    #[derive(Deserialize)]
    struct MergedLayers {
        database: Option<String>,
        state_dir: String,
        log: String,
        json_log: bool,
    }
    let state_dir = if folder.starts_with("/etc") { "/var/lib/lancio" } else { DEFAULT_STATE_DIR };
    let merged = || {
        Config::builder()
            .set_default("state_dir", state_dir)?
            .add_source(file)
            .add_source(
                Environment::with_prefix("LANCIO").source(Some(overrides.environment.clone())),
            )
            .set_override_option("json_log", overrides.json_log.then_some(true))?
            .build()?
            .try_deserialize::<MergedLayers>()
    };
    let merged = merged().map_err(|error| error.to_string())?;

    let mut state_paths = StatePaths::new();
    // With its links resolved, a path that leads out of a release outlives that release.
    let mut place = |written: String, path: &Path| {
        let path = earlier.get(&written).cloned().unwrap_or_else(|| resolve(path));
        state_paths.entry(written).or_insert(path).clone()
    };
    let state_dir = place(merged.state_dir.clone(), &folder.join(merged.state_dir));
    let database = match merged.database {
        Some(text) => match Database::parse(&text, folder) {
            Ok(Database::Sqlite(path)) => Database::Sqlite(place(text, &path)),
            Ok(Database::Postgres(url, _)) => Database::Postgres(url, overrides.postgres.clone()),
            Err(error) => return Err(format!("LANCIO_DATABASE: {error}")),
        },
        None => Database::Sqlite(state_dir.join("lancio.db")),
    };
    Ok(LayeredSettings {
        state_dir,
        database,
        database_is_from_environment: overrides.names_database(),
        state_paths,
        log_level: level_named(&merged.log).map_err(|error| format!("LANCIO_LOG: {error}"))?,
        log_format: if merged.json_log { LogFormat::Json } else { LogFormat::Text },
    })
}
