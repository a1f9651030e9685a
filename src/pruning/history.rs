//! Keeps the history within its length. Files go before their rows, so that a crash leaves no file
//! forgotten.

use std::collections::HashMap;
use std::time::Instant;

use tracing::debug;

use super::orphans::remove_orphans;
use super::output::remove_output;
use crate::folder::Folder;
use crate::host;
use crate::keeper::ledger;
use crate::pipeline::NeededHistory;
use crate::settings::Settings;
use crate::store::{Result, Store};
use crate::time::{Duration, Time};

/// Between passes; a short `history` shortens it.
const LONGEST_REST: Duration = Duration::minutes(10);
/// Each removal is followed by a rest so many times as long, so that few starts find the database busy.
const REST_PER_REMOVAL: u32 = 4;
/// The wall clock gaining this much on the uptime is a step.
const CLOCK_STEP: Duration = Duration::minutes(1);
/// Seldom, since after the first pass only a host that was cut off has orphaned output.
const ORPHANS_EVERY: Duration = Duration::days(1);

#[derive(Clone, Copy)]
pub struct HistoryPruner {
    /// The wall clock less the uptime, at the last pass.
    boot_time: Time,
    // These two are uptimes.
    last_pass: Option<Duration>,
    last_orphan_search: Option<Duration>,
}

impl Default for HistoryPruner {
    fn default() -> Self {
        Self { boot_time: host::now() - host::uptime(), last_pass: None, last_orphan_search: None }
    }
}

impl HistoryPruner {
    pub fn is_due(&self, history: Duration) -> bool {
        has_passed((history / 10).min(LONGEST_REST), self.last_pass)
    }

    /// Removes the runs that are older than `history`, and that no waiting window needs.
    pub async fn prune(
        &mut self,
        store: &Store,
        folder: &Folder,
        host: &str,
        settings: &Settings,
    ) -> Result<()> {
        // One reading, so that no step can fall between the check and the use.
        let now = host::now();
        let boot_time = now - host::uptime();
        let clock_stepped = boot_time - self.boot_time > CLOCK_STEP;
        if let Some(trusted) = store.trusted_time(now, clock_stepped).await? {
            let cutoff = trusted - settings.history;
            let needed = store.needed_history(&settings.pipelines, now).await?;
            remove_runs(store, folder, host, cutoff, &needed).await?;
            ledger::prune(folder, cutoff.max(trusted - ledger::RETENTION));
            if has_passed(ORPHANS_EVERY, self.last_orphan_search) {
                remove_orphans(store, folder, host, cutoff).await?;
                self.last_orphan_search = Some(host::uptime());
            }
        }
        (self.last_pass, self.boot_time) = (Some(host::uptime()), boot_time);
        Ok(())
    }
}

fn has_passed(length: Duration, since: Option<Duration>) -> bool {
    since.is_none_or(|since| host::uptime() - since >= length)
}

async fn remove_runs(
    store: &Store,
    folder: &Folder,
    host: &str,
    cutoff: Time,
    needed: &HashMap<&str, NeededHistory>,
) -> Result<()> {
    let (mut last, mut runs) = (None, 0);
    loop {
        let batch = store.expired_runs(host, cutoff, last).await?;
        last = batch.last().copied();
        if last.is_none() {
            break;
        }
        let batch = store.unneeded_runs(&batch, needed).await?;
        remove_output(folder, &batch).await;
        let began = Instant::now();
        store.delete_runs(&batch).await?;
        tokio::time::sleep(began.elapsed() * REST_PER_REMOVAL).await;
        runs += batch.len();
    }
    if runs > 0 {
        debug!(event = "prune.runs", runs, "removed {runs} old runs");
    }
    Ok(())
}
