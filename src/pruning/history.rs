//! One pass over the history. Files go before their rows, so that a crash leaves no file forgotten.

use std::time::Instant;

use tracing::debug;

use super::output::remove_output;
use crate::folder::Folder;
use crate::keeper::ledger;
use crate::store::{Result, Store};
use crate::time::{Duration, Time};

/// So many times its own length, so that few starts find the database busy.
const REST_PER_REMOVAL: u32 = 4;

/// Removes the runs that are older than `history`.
pub async fn prune_history(
    store: &Store,
    folder: &Folder,
    host: &str,
    history: Duration,
    now: Time,
    clock_stepped: bool,
) -> Result<()> {
    if let Some(trusted) = store.trusted_time(now, clock_stepped).await? {
        let (cutoff, mut last, mut runs) = (trusted - history, None, 0);
        loop {
            let batch = store.expired_runs(host, cutoff, last).await?;
            if batch.is_empty() {
                break;
            }
            remove_output(folder, &batch).await;
            let began = Instant::now();
            store.delete_runs(&batch).await?;
            tokio::time::sleep(began.elapsed() * REST_PER_REMOVAL).await;
            (last, runs) = (batch.last().copied(), runs + batch.len());
        }
        ledger::prune(folder, cutoff.max(trusted - ledger::RETENTION));
        if runs > 0 {
            debug!(event = "prune.runs", runs, "removed {runs} old runs");
        }
    }
    Ok(())
}
