//! Rereads the configuration while the daemon runs.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use tracing::{error, info, warn};

use crate::actors::node::Node;
use crate::actors::{Wake, on_a_thread};
use crate::host;
use crate::log::Log;
use crate::settings::{self, Loaded, Overrides, Problem, Settings};

/// Returns what changed once the new settings are in force, or else why the old ones stay.
pub(in crate::actors) async fn reload(node: &Rc<Node>) -> Result<String, String> {
    // One at a time, so that an older reading cannot finish after a newer.
    let _turn = node.reloading.lock().await;
    let (old, overrides) = (node.settings(), node.overrides.clone());
    // On a thread, since a large file would hold up the starts that fall due.
    let read = on_a_thread(move || read_again(&old, &overrides)).await;
    let (settings, warnings, changes) = read
        .unwrap_or_else(|| Err("the file could not be read".into()))
        .map_err(|cause| format!("the old configuration stays: {cause}"))
        .inspect_err(|refusal| error!(event = "config.refused", "{refusal}"))?;
    for warning in warnings {
        warn!(event = "config.warning", "{warning}");
    }

    let mut in_force = node.settings.subscribe();
    node.next_settings.replace(Some(settings.clone()));
    node.tell_supervisor(Wake);
    let _ = in_force.wait_for(|current| Arc::ptr_eq(current, &settings)).await;
    info!(event = "config.reloaded", jobs = settings.jobs.len(), "reloaded: {changes}");
    Ok(changes)
}

fn read_again(
    old: &Settings,
    overrides: &Overrides,
) -> Result<(Arc<Settings>, Vec<Problem>, String), String> {
    let Loaded { settings: new, warnings, texts } =
        settings::load(&old.file, overrides, Some(host::now()))
            .map_err(|errors| errors.to_string())?;
    let fixed = [
        ("company", new.company == old.company),
        ("state_dir", new.state_dir == old.state_dir),
        ("cluster", new.lease.is_some() == old.lease.is_some()),
        ("database", new.database == old.database),
    ];
    if let Some((key, _)) = fixed.iter().find(|(_, is_same)| !is_same) {
        return Err(format!("changing `{key}` takes a restart"));
    }
    Log::check(&new)?;
    texts.save(&new.folder());
    let changes = changes(old, &new);
    Ok((Arc::new(new), warnings, changes))
}

fn changes(old: &Settings, new: &Settings) -> String {
    let mut gone: HashMap<_, _> = old.jobs.iter().map(|job| (job.name.as_str(), job)).collect();
    let (mut added, mut changed) = (Vec::new(), Vec::new());
    for job in &new.jobs {
        match gone.remove(job.name.as_str()) {
            None => added.push(job.name.as_str()),
            Some(before) if before != job => changed.push(job.name.as_str()),
            Some(_) => {}
        }
    }
    let removed =
        old.jobs.iter().map(|job| job.name.as_str()).filter(|name| gone.contains_key(name));
    let lists = [("added", added), ("changed", changed), ("removed", removed.collect())];
    let mut parts: Vec<_> = lists
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(verb, names)| format!("{verb} {}", some_of(names)))
        .collect();
    if parts.is_empty() {
        parts.push("no job changed".into());
    }
    if old.instances != new.instances {
        parts.push("instances or standby changed".into());
    }
    parts.join("; ")
}

fn some_of(names: &[&str]) -> String {
    match names.split_at_checked(20) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
