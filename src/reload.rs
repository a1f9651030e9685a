//! Rereads the configuration while the daemon runs.

use std::sync::Arc;

use tracing::{error, warn};

use crate::log::{Log, some_of};
use crate::model::{Job, JobKey};
use crate::runtime::on_a_thread;
use crate::settings::{self, ConfigProblem, LoadedSettings, Settings, SettingsOverrides};
use crate::store::{RegisteredJob, identify};

const MOST_NAMED: usize = 20;

/// Returns the new settings and what has changed, or else why the old ones stay.
/// Only with `force` may they leave nothing to run.
pub async fn read(
    old: Arc<Settings>,
    overrides: SettingsOverrides,
    force: bool,
) -> Result<(Arc<Settings>, String), String> {
    // On a thread, since a large file would hold up the starts that fall due.
    let read = on_a_thread(move || read_again(&old, &overrides, force)).await;
    let (settings, warnings, changes) = read
        .unwrap_or_else(|| Err("the file could not be read".into()))
        .map_err(|cause| format!("the old configuration stays: {cause}"))
        .inspect_err(|refusal| error!(event = "config.refused", "{refusal}"))?;
    for warning in warnings {
        warn!(event = "config.warning", "{warning}");
    }
    Ok((settings, changes))
}

fn read_again(
    old: &Settings,
    overrides: &SettingsOverrides,
    force: bool,
) -> Result<(Arc<Settings>, Vec<ConfigProblem>, String), String> {
    let LoadedSettings { settings: new, mut warnings, saved, state_note } =
        settings::load_again(old, overrides).map_err(|errors| errors.to_string())?;
    let new = new.with_definitions(old.definitions.clone());
    if let Some(what) = emptied(old, &new).filter(|_| !force) {
        return Err(format!(
            "{} has no {what}s, so this would remove every {what}; if that is meant, give \
             `lancio reload --force`",
            new.file.display()
        ));
    }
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
    saved.save(&new.folder());
    let renames = new.unannounced_renames(old);
    warnings.extend(renames.iter().cloned().map(ConfigProblem::from));
    let renames = renames.into_iter().map(|warning| format!("warning: {warning}"));
    let changes: Vec<_> =
        std::iter::once(changes(old, &new)).chain(state_note).chain(renames).collect();
    Ok((Arc::new(new), warnings, changes.join("; ")))
}

/// The kind of thing, job or queue, of which the new file would leave none. That is seldom meant:
/// more often the file is half written, or its includes are missing.
fn emptied(old: &Settings, new: &Settings) -> Option<&'static str> {
    let has_jobs = |it: &Settings| it.has_templates() || it.jobs.iter().any(|job| !job.is_stored);
    if has_jobs(old) {
        (!has_jobs(new)).then_some("job")
    } else {
        (!old.queues.is_empty() && new.queues.is_empty() && !has_jobs(new)).then_some("queue")
    }
}

/// In words. Jobs are matched by the store's rule, so a rename is reported as the history takes it.
fn changes(old: &Settings, new: &Settings) -> String {
    let list = |(job, key): (&Arc<Job>, _)| RegisteredJob::of(job, JobKey(key), &old.zone);
    let listed: Vec<_> = old.jobs.iter().zip(1..).map(list).collect();
    let mut unmatched: Vec<_> = old.jobs.iter().map(Some).collect();
    let (mut added, mut renamed, mut changed) = (Vec::new(), Vec::new(), Vec::new());
    for (job, index) in new.jobs.iter().zip(identify(&new.jobs, &listed)) {
        match index.and_then(|index| unmatched[index].take()) {
            None => added.push(job.name.clone()),
            Some(before) if before.name != job.name => {
                renamed.push(format!("{} to {}", before.name, job.name));
            }
            Some(before) if before != job => changed.push(job.name.clone()),
            Some(_) => {}
        }
    }
    let removed = unmatched.into_iter().flatten().map(|job| job.name.clone()).collect();
    let lists =
        [("added", added), ("renamed", renamed), ("changed", changed), ("removed", removed)];
    let mut parts: Vec<_> = lists
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(verb, names)| format!("{verb} {}", some_of(names, MOST_NAMED)))
        .collect();
    if parts.is_empty() {
        parts.push("no job changed".into());
    }
    parts.extend(other_changes(old, new).map(|what| format!("{what} changed")));
    parts.join("; ")
}

fn other_changes(old: &Settings, new: &Settings) -> impl Iterator<Item = &'static str> {
    let comparisons = [
        (
            "instances or standby",
            (&old.instances, &old.instance_nodes) == (&new.instances, &new.instance_nodes),
        ),
        ("alerts", old.alerts == new.alerts),
        ("queues", old.queues == new.queues),
        ("[log]", old.log == new.log),
        ("[web]", old.web == new.web),
        ("`close_database`", old.close_database == new.close_database),
        ("`control_dir`", old.control_dir == new.control_dir),
        ("`heartbeat`", old.heartbeat == new.heartbeat),
        ("`history`", old.history == new.history),
        ("`lease`", old.lease == new.lease),
        ("`output_total`", old.output_total == new.output_total),
        ("`stop_after`", old.stop_after == new.stop_after),
    ];
    comparisons.into_iter().filter(|(_, is_same)| !is_same).map(|(what, _)| what)
}
