//! Why a command cannot get at the database of a daemon that it did not find, so that it neither
//! reports an empty one nor makes another.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::daemons::LocalDaemon;
use super::layers::DEFAULT_STATE_DIR;
use super::saved::SavedConfig;
use super::{Settings, SettingsOverrides};
use crate::folder::Folder;
use crate::model::Database;

pub(super) fn explain(settings: &Settings, overrides: &SettingsOverrides) -> Option<String> {
    let Database::Sqlite(database) = &settings.database else { return None };
    if overrides.names_database() {
        return None;
    }
    let (own, file) = (settings.folder(), settings.file.display());
    let advice = "run this as the daemon's user or as root, or set LANCIO_DATABASE";
    if is_closed(own.path()) && std::fs::File::open(database).is_err() {
        let user = own.path().ancestors().find_map(|folder| folder.metadata().ok())?.uid();
        let folder = settings.state_dir.display();
        return Some(format!("the state folder {folder} is private to user {user}: {advice}"));
    }
    if overrides.names_state_dir() || own.database_marker().is_some() || database.exists() {
        return None;
    }
    if let Some(daemon) = LocalDaemon::all().iter().find(|daemon| may_run(daemon, settings)) {
        return Some(format!(
            "{file} has no state folder here, and seems to be run by the lancio with pid {}, whose \
             database is private to user {}: {advice}",
            daemon.pid, daemon.user
        ));
    }
    let is_of_file = |folder: &Folder| {
        // Its own folder has the file a moment before it has a database.
        folder.path() != own.path()
            && SavedConfig::in_folder(folder).is_some_and(|saved| saved.is_of(&settings.location()))
    };
    let kept = super::earlier_state::kept_folders().into_iter().find(is_of_file)?;
    Some(format!(
        "jobs of {file} run in {}, but no daemon does: set LANCIO_STATE_DIR as it is set for the daemon",
        kept.path().parent()?.display()
    ))
}

fn is_closed(folder: &Path) -> bool {
    std::fs::read_dir(folder).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// Of another user's daemon, only its command line and its state folder's path can be seen.
fn may_run(daemon: &LocalDaemon, settings: &Settings) -> bool {
    let (theirs, ours) = (daemon.folder.path(), settings.folder());
    if theirs.file_name() != ours.path().file_name() || !is_closed(theirs) {
        return false;
    }
    let is_its_job = std::env::var_os("LANCIO_RUN").is_some()
        && std::env::var_os("LANCIO_CONFIG").is_some_and(|named| named == settings.file);
    is_its_job
        || match daemon.named_file() {
            Some(named) if named.is_absolute() => {
                super::location::is_same_file(&named, &settings.file)
            }
            named => {
                let name = named.as_deref().and_then(Path::file_name);
                let is_beside_its_file =
                    theirs.parent().is_some_and(|it| it.ends_with(DEFAULT_STATE_DIR));
                name.is_none_or(|name| settings.file.ends_with(name))
                    && daemon.owns(&settings.file)
                    && !is_beside_its_file
            }
        }
}
