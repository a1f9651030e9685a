//! The keys that can come from more than one place: a default, then the file, then a variable
//! or a flag.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use config::{Config, ConfigError, Environment, Map, Source, Value};
use serde::Deserialize;
use tracing::Level;

use super::location::resolve;
use super::log::{LogFormat, LogSettings, level_named};
use super::table::TableReader;
use super::{external, values};
use crate::model::{ConfigValue, Database, PgVariables, ValueSource};
use crate::variables::read_value;

pub(super) const DEFAULT_STATE_DIR: &str = "lancio-state";
const DATABASE: &str = "LANCIO_DATABASE";

/// Where the state folder and a SQLite file are, by the text that names each. Given to a later
/// reading, it keeps them there when a link on the way has been switched.
pub(super) type StatePaths = BTreeMap<String, PathBuf>;

/// What the environment and the command line lay over the file.
#[derive(Clone, Default)]
pub struct SettingsOverrides {
    environment: Map<String, String>,
    /// All the variables of the daemon that a command has found.
    of_daemon: Option<Map<String, String>>,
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

    /// `variables` is empty for another user's daemon, whose environment cannot be read.
    pub(super) fn of_daemon(variables: Map<String, String>) -> Self {
        let settings = Self::from_variables(|name| variables.get(name).cloned());
        Self { of_daemon: Some(variables).filter(|it| !it.is_empty()), ..settings }
    }

    /// With the variables of `others` for those that are not set.
    pub(super) fn over(&self, mut others: Self) -> Self {
        // Their password is for their own URL alone.
        if self.names_database()
            && self.environment.get(DATABASE) != others.environment.get(DATABASE)
        {
            others.of_daemon = None;
        }
        others.environment.extend(self.environment.clone());
        others.with_json_log(self.json_log)
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.of_daemon
            .as_ref()
            .and_then(|it| it.get(name).cloned())
            .or_else(|| std::env::var(name).ok())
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
    database: Option<ConfigValue<String>>,
    state_dir: Option<String>,
    log: Level,
    json_log: bool,
}

impl FileLayer {
    pub fn read(main: &mut TableReader, folder: &Path, log: &LogSettings) -> Self {
        let database = main.get("database", |value| {
            external::value(value, |text| Database::parse(text, folder).and(Ok(text.to_owned())))
        });
        Self {
            database,
            state_dir: main.get("state_dir", values::filled_text),
            log: log.level,
            json_log: log.format == LogFormat::Json,
        }
    }

    pub fn database_source(&self) -> Option<&ValueSource> {
        self.database.as_ref()?.source()
    }

    /// Puts in the value of a `database` that is kept elsewhere.
    fn read_database(
        &mut self,
        overrides: &SettingsOverrides,
        folder: &Path,
    ) -> Result<(), String> {
        let Some(source) = self.database_source().filter(|_| !overrides.names_database()) else {
            return Ok(());
        };
        let text = read_value(source, folder, |name| overrides.variable(name))
            .map_err(|error| error.to_string())
            .and_then(|text| Database::parse(text.trim(), folder).and(Ok(text.trim().to_owned())))
            .map_err(|cause| format!("`database`: cannot read {source}: {cause}"))?;
        self.database = Some(text.into());
        Ok(())
    }
}

/// Without the database, whose URL may hold a password.
impl fmt::Debug for FileLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileLayer").finish_non_exhaustive()
    }
}

impl Source for FileLayer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, ConfigError> {
        let Self { database, state_dir, log, json_log } = self.clone();
        let keys = [
            ("database", database.and_then(|it| it.written().cloned()).map(Value::from)),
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
    /// It is no error yet, since a command may go on to find the daemon and its variables.
    pub unread_database: Option<String>,
    pub state_paths: StatePaths,
    pub log_level: Level,
    pub log_format: LogFormat,
}

pub(super) fn merge(
    mut file: FileLayer,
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
    let unread_database = file.read_database(overrides, folder).err();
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
            Ok(Database::Postgres(url, _)) => {
                Database::Postgres(url, overrides.of_daemon.clone().map(PgVariables::among))
            }
            Err(error) => return Err(format!("LANCIO_DATABASE: {error}")),
        },
        None => Database::Sqlite(state_dir.join("lancio.db")),
    };
    Ok(LayeredSettings {
        state_dir,
        database,
        database_is_from_environment: overrides.names_database(),
        unread_database,
        state_paths,
        log_level: level_named(&merged.log).map_err(|error| format!("LANCIO_LOG: {error}"))?,
        log_format: if merged.json_log { LogFormat::Json } else { LogFormat::Text },
    })
}
