//! Rereads the configuration while the daemon runs.

use std::collections::HashMap;
use std::sync::Arc;

use actix::prelude::*;
use tracing::{error, info, warn};

use super::Supervisor;
use crate::host;
use crate::log::Log;
use crate::settings::{self, Loaded, Overrides, Settings};

#[derive(Message)]
#[rtype("()")]
pub(in crate::actors) struct Reload;

/// One reading at a time, so that an older one cannot finish after a newer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    Idle,
    Busy,
    BusyAndAskedAgain,
}

impl Handler<Reload> for Supervisor {
    type Result = ();

    fn handle(&mut self, _: Reload, ctx: &mut Context<Self>) {
        if self.reading != Reading::Idle {
            self.reading = Reading::BusyAndAskedAgain;
            return;
        }
        self.reading = Reading::Busy;
        let (current, overrides) = (self.node.settings(), self.node.overrides.clone());
        // On a thread, since a large file would hold up the starts that fall due.
        let reading = actix_rt::task::spawn_blocking(move || read_again(&current, &overrides));
        ctx.spawn(reading.into_actor(self).map(|read, this, ctx| {
            match read.unwrap_or_else(|panic| Err(panic.to_string())) {
                Ok(Loaded { settings, warnings }) => {
                    for warning in warnings {
                        warn!(event = "config.warning", "{warning}");
                    }
                    this.node.next_settings.replace(Some(Arc::new(settings)));
                }
                Err(cause) => {
                    error!(event = "config.refused", "the old configuration stays: {cause}");
                }
            }
            if std::mem::replace(&mut this.reading, Reading::Idle) == Reading::BusyAndAskedAgain {
                ctx.notify(Reload);
            }
            this.tend(ctx);
        }));
    }
}

fn read_again(current: &Settings, overrides: &Overrides) -> Result<Loaded, String> {
    let loaded = settings::load(&current.file, overrides, Some(host::now()))
        .map_err(|errors| errors.to_string())?;
    let new = &loaded.settings;
    let fixed = [
        ("company", new.company == current.company),
        ("state_dir", new.state_dir == current.state_dir),
        ("database", new.database == current.database),
    ];
    if let Some((key, _)) = fixed.iter().find(|(_, is_same)| !is_same) {
        return Err(format!("changing `{key}` takes a restart"));
    }
    Log::check(new)?;
    Ok(loaded)
}

pub(super) fn report_changes(old: &Settings, new: &Settings) {
    let mut gone: HashMap<_, _> = old.jobs.iter().map(|job| (job.name.as_str(), job)).collect();
    let (mut added, mut changed) = (Vec::new(), Vec::new());
    for job in &new.jobs {
        match gone.remove(job.name.as_str()) {
            None => added.push(job.name.as_str()),
            Some(before) if before != job => changed.push(job.name.as_str()),
            Some(_) => {}
        }
    }
    let removed: Vec<_> = old
        .jobs
        .iter()
        .map(|job| job.name.as_str())
        .filter(|name| gone.contains_key(name))
        .collect();
    info!(
        event = "config.reloaded",
        added = added.len(),
        changed = changed.len(),
        removed = removed.len(),
        "reloaded: added {}; changed {}; removed {}",
        some_of(&added),
        some_of(&changed),
        some_of(&removed),
    );
}

fn some_of(names: &[&str]) -> String {
    match names.split_at_checked(20) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ if names.is_empty() => "none".into(),
        _ => names.join(", "),
    }
}
