//! Leads a command to the file's daemon. With the copy of the configuration in its state folder,
//! and its variables, that works even while the file is being edited, or is gone.

use std::cell::LazyCell;
use std::path::Path;

use super::daemons::{LocalDaemon, variables_of};
use super::layers::StatePaths;
use super::location::{ConfigLocation, resolve};
use super::saved::SavedConfig;
use super::{
    ConfigErrors, Settings, SettingsOverrides, earlier_state, load, other_file, unreachable_daemon,
};
use crate::folder::{Folder, NodeNote};
use crate::model::Database;
use crate::variables::read_env_file;

const SERVICE_VARIABLES: &str = "/etc/default/lancio";

pub struct EffectiveSettings {
    pub settings: Settings,
    /// Whether the file says something else by now.
    pub file_differs: bool,
}

/// What the file's daemon has loaded; with no daemon running, what the file says.
pub fn in_force(
    path: &Path,
    overrides: &SettingsOverrides,
) -> Result<EffectiveSettings, ConfigErrors> {
    let location = ConfigLocation::of(path)?;
    let reading = load::read(path, &location, overrides, None);
    let on_disk = reading.as_ref().ok().map(|reading| &reading.settings);
    let search = DaemonSearch { location: &location, on_disk, overrides };
    if let Some(DaemonSettings { settings, .. }) = search.daemon()? {
        // Of several nodes, only some may have reloaded.
        let file_differs = on_disk.is_none_or(|file| file.digest != settings.digest)
            || settings
                .folder()
                .node_notes(NodeNote::Digest)
                .iter()
                .any(|it| *it != settings.digest)
            || ConfigLocation::of(&settings.file)?.base != settings.base;
        return Ok(EffectiveSettings { settings, file_differs });
    }
    let mut settings = reading?.into_settings()?;
    without_daemon(&mut settings, overrides)?;
    other_file::refuse(&settings, overrides)?;
    Ok(EffectiveSettings { settings, file_differs: false })
}

/// What the file says now, with its daemon's state folder and database.
pub fn preview(path: &Path, overrides: &SettingsOverrides) -> Result<Settings, ConfigErrors> {
    let location = ConfigLocation::of(path)?;
    let mut settings = load::read(path, &location, overrides, None)?.into_settings()?;
    match (DaemonSearch { location: &location, on_disk: Some(&settings), overrides }).daemon()? {
        Some(DaemonSettings { variables, state_paths, .. }) => {
            settings.place_state(&variables, &state_paths)?;
        }
        None => without_daemon(&mut settings, overrides)?,
    }
    Ok(settings)
}

fn without_daemon(settings: &mut Settings, overrides: &SettingsOverrides) -> Result<(), String> {
    if let Some(variables) = service_variables(settings) {
        let overrides = overrides.over(SettingsOverrides::of_daemon(variables));
        return settings.place_state(&overrides, &StatePaths::new());
    }
    earlier_state::follow(settings, overrides)?;
    settings.unreachable_database = unreachable_daemon::explain(settings, overrides);
    Ok(())
}

/// Those that the package's service would give the daemon of this file.
fn service_variables(settings: &Settings) -> Option<config::Map<String, String>> {
    let is_the_services = settings.file == Path::new(load::SERVICE_FILE);
    let variables = is_the_services.then(|| read_env_file(Path::new(SERVICE_VARIABLES), |_| None));
    Some(variables?.ok()?.into_iter().collect())
}

/// What a live daemon has loaded, and what it placed its state with.
struct DaemonSettings {
    settings: Settings,
    variables: SettingsOverrides,
    state_paths: StatePaths,
}

struct DaemonSearch<'a> {
    location: &'a ConfigLocation,
    /// As far as the file could be read.
    on_disk: Option<&'a Settings>,
    overrides: &'a SettingsOverrides,
}

impl DaemonSearch<'_> {
    fn daemon(&self) -> Result<Option<DaemonSettings>, String> {
        let daemons = LazyCell::new(LocalDaemon::all);
        if let Some(settings) = self.on_disk {
            // The company may be among the things that were edited.
            let near =
                std::iter::once(settings.folder()).chain(Folder::all_in(&settings.state_dir));
            let loaded = near.filter(Folder::has_live_node).find_map(|folder| {
                let owner = settings.instances.keys().find_map(|id| folder.owner(*id));
                let parent = || Some(daemons.iter().find(|daemon| daemon.works_in(&folder))?.pid);
                self.settings_in(&folder, owner.or_else(parent))
            });
            if loaded.is_some() {
                return Ok(loaded);
            }
        }
        self.elsewhere(&daemons)
    }

    /// A daemon whose state folder the file does not name, or no longer does.
    fn elsewhere(&self, daemons: &[LocalDaemon]) -> Result<Option<DaemonSettings>, String> {
        let loaded = |daemon: &LocalDaemon| {
            let loaded = self.settings_in(&daemon.folder, Some(daemon.pid))?;
            let is_meant =
                !self.overrides.names_database() || loaded.settings.check_database().is_ok();
            (is_meant && (daemon.is_ours() || self.trusts(daemon, &loaded.settings)))
                .then_some(loaded)
        };
        let among = |ours: bool| -> Vec<_> {
            let live =
                daemons.iter().filter(|it| it.is_ours() == ours && it.folder.has_live_node());
            live.filter_map(loaded).collect()
        };
        let mut found = among(true);
        if found.is_empty() {
            found = among(false);
        }
        let mut found = found.into_iter();
        let Some(first) = found.next() else { return Ok(None) };
        match found.find(|other| other.settings.database != first.settings.database) {
            // The file's own database is then what a command without variables has always meant.
            Some(_)
                if self.on_disk.is_some_and(|it| matches!(it.database, Database::Postgres(..))) =>
            {
                Ok(None)
            }
            Some(other) => Err(format!(
                "daemons with different databases run {}: choose one by setting LANCIO_STATE_DIR \
                 to {} or {}",
                self.location.file.display(),
                first.settings.state_dir.display(),
                other.settings.state_dir.display(),
            )),
            None => Ok(Some(first)),
        }
    }

    /// Any user can run a daemon on a file that it can read. So another user's counts only if the
    /// file has no state of its own, and only with files that are that user's.
    fn trusts(&self, daemon: &LocalDaemon, loaded: &Settings) -> bool {
        let has_own_state = self.on_disk.is_some_and(|it| it.folder().database_marker().is_some());
        let owns_database = match &loaded.database {
            Database::Sqlite(file) => daemon.owns(file),
            Database::Postgres(..) => true,
        };
        !has_own_state && daemon.owns(daemon.folder.path()) && owns_database
    }

    fn settings_in(&self, folder: &Folder, daemon: Option<i32>) -> Option<DaemonSettings> {
        let saved = SavedConfig::in_folder(folder)?;
        let names_folder = self.on_disk.filter(|it| it.folder().path() == folder.path());
        if !names_folder.map_or_else(|| saved.is_of(self.location), |file| saved.matches(file)) {
            return None;
        }
        let variables = self.overrides.over(daemon.map(variables_of).unwrap_or_default());
        let state_paths = saved.state_paths.clone();
        let is_loaded =
            |file: &&Settings| file.digest == saved.digest && file.location() == saved.location();
        let mut settings = match self.on_disk.filter(is_loaded) {
            Some(file) => file.clone(),
            None => load::read_saved(saved, &variables).ok()?.into_settings().ok()?,
        };
        settings.place_state(&variables, &state_paths).ok()?;
        // Or else `LANCIO_STATE_DIR` keeps that daemon and this command apart.
        let is_there = resolve(settings.folder().path()) == resolve(folder.path());
        is_there.then_some(DaemonSettings { settings, variables, state_paths })
    }
}
