//! A company's part of a state folder belongs to one configuration. A second one would show jobs
//! that nothing runs, and its daemon would remove the first one's.

use std::collections::HashSet;

use super::origin::Origin;
use super::texts::Texts;
use super::{Overrides, Settings, load};

pub(super) fn refuse(settings: &Settings, overrides: &Overrides) -> Result<(), String> {
    let folder = settings.folder();
    let Some(texts) = Texts::in_folder(&folder).filter(|texts| !texts.matches(settings)) else {
        return Ok(());
    };
    let is_live = folder.has_live_node();
    let is_rival = match as_it_is_now(&texts, overrides) {
        Some(other) if other.digest == settings.digest => false,
        _ if is_live => true,
        Some(other) => other.folder().path() == folder.path() && !succeeds(settings, &other),
        // It was renamed, or moved.
        None => false,
    };
    if !is_rival {
        return Ok(());
    }
    Err(format!(
        "company {:?} in the state folder {} belongs to another file, {}: give {} a `company` or \
         `state_dir` of its own. If it is to replace that file, {}rename or remove that file",
        settings.company,
        settings.state_dir.display(),
        texts.file.display(),
        settings.file.display(),
        if is_live { "stop the daemon, and " } else { "" },
    ))
}

fn as_it_is_now(texts: &Texts, overrides: &Overrides) -> Option<Settings> {
    let origin = Origin::of(&texts.file).ok()?;
    Some(load::read(&texts.file, &origin, overrides, None).ok()?.settings)
}

/// Whether it is the same configuration in a later release's folder.
fn succeeds(settings: &Settings, earlier: &Settings) -> bool {
    let names: HashSet<_> = earlier.jobs.iter().map(|job| &job.name).collect();
    settings.base != earlier.base && settings.jobs.iter().any(|job| names.contains(&job.name))
}
