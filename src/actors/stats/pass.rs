//! One pass over the history. Files go before their rows, so that a crash leaves no file forgotten.

use std::time::Instant;

use tracing::debug;

use crate::actors::node::Node;
use crate::actors::on_a_thread;
use crate::keeper::{StoredOutput, ledger};
use crate::store::{PrunableRun, Result};
use crate::time::Time;

/// So many times its own length, so that few starts find the database busy.
const REST_PER_REMOVAL: u32 = 4;

/// Removes the runs that are older than `history`.
pub(super) async fn prune_history(node: &Node, now: Time, clock_stepped: bool) -> Result<()> {
    if let Some(trusted) = node.store.trusted_time(now, clock_stepped).await? {
        let (cutoff, mut last, mut runs) = (trusted - node.settings().history, None, 0);
        loop {
            let batch = node.store.expired_runs(&node.host, cutoff, last).await?;
            if batch.is_empty() {
                break;
            }
            remove_output(node, &batch).await;
            let began = Instant::now();
            node.store.delete_runs(&batch).await?;
            tokio::time::sleep(began.elapsed() * REST_PER_REMOVAL).await;
            (last, runs) = (batch.last().copied(), runs + batch.len());
        }
        ledger::prune(&node.folder, cutoff.max(trusted - ledger::RETENTION));
        if runs > 0 {
            debug!(event = "prune.runs", runs, "removed {runs} old runs");
        }
    }
    Ok(())
}

/// On another thread, since removing large files is slow.
pub(super) async fn remove_output(node: &Node, batch: &[PrunableRun]) {
    let (folder, batch) = (node.folder.clone(), batch.to_vec());
    let remove =
        move || batch.iter().for_each(|prunable| StoredOutput::remove(&folder, prunable.run));
    on_a_thread(remove).await;
}
