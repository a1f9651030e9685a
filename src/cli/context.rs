//! The options that every command takes, and what follows from them.

use std::path::PathBuf;

use serde::Serialize;

use super::{Result, print};
use crate::model::{JobDefinitions, JobKey};
use crate::settings::{self, EffectiveSettings, LoadedSettings, Settings, SettingsOverrides};
use crate::store::{self, Store};
use crate::{report, runtime};

pub(super) const COMMANDS_PENDING: &str =
    "Commands wait to be applied, and this does not show their effect yet.";

#[derive(clap::Args)]
pub(super) struct GlobalOptions {
    /// The configuration [default: $LANCIO_CONFIG, ./lancio.toml, /etc/lancio/lancio.toml]
    #[arg(long, short, global = true, value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    /// Print JSON instead of tables
    #[arg(long, global = true, display_order = 101)]
    pub json: bool,
    /// Why you give a command, for `audit` and `why` to show
    #[arg(long, global = true, value_name = "TEXT", display_order = 102)]
    pub reason: Option<String>,
}

impl GlobalOptions {
    pub fn named_file(&self) -> Option<PathBuf> {
        let variable = || std::env::var_os("LANCIO_CONFIG").filter(|path| !path.is_empty());
        self.config.clone().or_else(|| variable().map(PathBuf::from))
    }

    pub fn overrides(&self) -> SettingsOverrides {
        SettingsOverrides::from_environment().with_json_log(self.json)
    }

    /// What the file says now, with the stored jobs.
    pub fn settings(&self) -> Result<Settings> {
        self.file_settings().map(with_stored_jobs)
    }

    pub fn file_settings(&self) -> Result<Settings> {
        Ok(settings::preview(&self.file()?, &self.overrides())?)
    }

    /// With warnings about what this host lacks.
    pub fn checked_settings(&self) -> Result<LoadedSettings> {
        Ok(settings::load_to_start(&self.file()?, &self.overrides())?)
    }

    /// What the running daemon has loaded, whatever has become of the file since.
    pub fn in_force(&self) -> Result<EffectiveSettings> {
        let in_force = settings::in_force(&self.file()?, &self.overrides())?;
        Ok(EffectiveSettings { settings: with_stored_jobs(in_force.settings), ..in_force })
    }

    /// As [`Self::in_force`], for a command about the next runs, which an edit may have been meant for.
    pub fn in_force_for_runs(&self) -> Result<Settings> {
        let EffectiveSettings { settings, file_differs } = self.in_force()?;
        warn_if_file_differs(file_differs);
        Ok(settings)
    }

    /// As [`Self::in_force`], for a command that must not wait for the database to learn of the stored jobs.
    pub fn in_force_offline(&self) -> Result<Settings> {
        let settings = settings::in_force(&self.file()?, &self.overrides())?.settings;
        Ok(settings.with_definitions(settings.folder().definitions().into()))
    }

    fn file(&self) -> Result<PathBuf> {
        Ok(settings::find(self.named_file().as_deref())?)
    }

    /// Prints the report as JSON, or else has `for_people` print it.
    pub fn show<T: Serialize>(&self, report: &T, for_people: impl FnOnce(&T) -> Result) -> Result {
        if self.json { print::json(report) } else { for_people(report) }
    }
}

/// Asks the database only if there can be stored jobs. If it is away, the state folder's copy serves.
pub(super) fn with_stored_jobs(settings: Settings) -> Settings {
    let copy = settings.folder().definitions();
    if !settings.has_templates() && copy.jobs.is_empty() {
        return settings;
    }
    settings.with_definitions(latest_definitions(&settings, copy.clone()).unwrap_or(copy).into())
}

/// The database's definitions, or the state folder's copy if that is newer.
pub(super) fn latest_definitions(
    settings: &Settings,
    copy: JobDefinitions,
) -> Result<JobDefinitions> {
    let stored = read_store(settings, async |store| match store {
        Some(store) => store.definitions().await,
        None => Ok(JobDefinitions::default()),
    })?;
    Ok(if stored.revision >= copy.revision { stored } else { copy })
}

pub(super) fn warn_if_file_differs(file_differs: bool) {
    if file_differs {
        print::note(
            "warning: the file differs from what the daemon loaded, which is what this goes by; `lancio reload` loads it",
        );
    }
}

/// Lends `read` the store of the state folder's daemon, or none if there has been none yet.
pub(super) fn read_store<T>(
    settings: &Settings,
    read: impl AsyncFnOnce(Option<&Store>) -> store::Result<T>,
) -> Result<T> {
    settings.wait_for_database()?;
    Ok(runtime::block_on(report::with_store(settings, read))?)
}

/// None for a job that is in the file, but has never been stored. One that has left the file
/// is still found, since its history remains.
pub(super) fn stored_job(settings: &Settings, name: &str) -> Result<Option<JobKey>> {
    let key = read_store(settings, async |store| match store {
        Some(store) => store.job_key(name).await,
        None => Ok(None),
    })?;
    if key.is_none() {
        settings.job(name)?;
    }
    Ok(key)
}
