//! A company's part of a state folder belongs to one configuration. A second one would show jobs
//! that nothing runs, and its daemon would remove the first one's.

use std::collections::HashSet;

use super::location::ConfigLocation;
use super::saved::SavedConfig;
use super::{Settings, SettingsOverrides, load};

pub(super) fn refuse(settings: &Settings, overrides: &SettingsOverrides) -> Result<(), String> {
    let folder = settings.folder();
    let Some(saved) = SavedConfig::in_folder(&folder).filter(|saved| !saved.matches(settings))
    else {
        return Ok(());
    };
    let is_live = folder.has_live_node();
    let is_conflicting = match as_it_is_now(&saved, overrides) {
        Some(other) if other.digest == settings.digest => false,
        _ if is_live => true,
        Some(other) => other.folder().path() == folder.path() && !succeeds(settings, &other),
        // It was renamed, or moved.
        None => false,
    };
    if !is_conflicting {
        return Ok(());
    }
    Err(format!(
        "company {:?} in the state folder {} belongs to another file, {}: give {} a `company` or \
         `state_dir` of its own. If it is to replace that file, {}rename or remove that file",
        settings.company,
        settings.state_dir.display(),
        saved.file.display(),
        settings.file.display(),
        if is_live { "stop the daemon, and " } else { "" },
    ))
}

fn as_it_is_now(saved: &SavedConfig, overrides: &SettingsOverrides) -> Option<Settings> {
    let location = ConfigLocation::of(&saved.file).ok()?;
    Some(load::read(&saved.file, &location, overrides, None).ok()?.settings)
}

/// Whether it is the same configuration in a later release's folder.
fn succeeds(settings: &Settings, earlier: &Settings) -> bool {
    let names: HashSet<_> = earlier.jobs.iter().map(|job| &job.name).collect();
    settings.base != earlier.base && settings.jobs.iter().any(|job| names.contains(&job.name))
}
