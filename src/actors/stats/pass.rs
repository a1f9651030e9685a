//! One pass of pruning. Files go before their rows, so that a crash leaves no file forgotten.

use std::time::Instant;

use tracing::debug;

use crate::actors::node::Node;
use crate::keeper::{Output, ledger};
use crate::store::{Prunable, Result};
use crate::time::Time;

/// So many times its own length, so that few starts find the database busy.
const REST_PER_REMOVAL: u32 = 4;

/// Removes the runs that are older than `history`. Returns the bytes of output that remain.
pub(super) async fn prune_history(node: &Node, now: Time, clock_stepped: bool) -> Result<u64> {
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
    node.store.output_kept(&node.host).await
}

/// Removes output until no more than `output_total` is left, and returns how much is.
pub(super) async fn prune_output(node: &Node, mut kept: u64) -> Result<u64> {
    let limit = node.settings().output_total;
    while kept > limit {
        let mut batch = node.store.oldest_output(&node.host, None).await?;
        if batch.is_empty() {
            return Ok(0);
        }
        batch.retain(|run| {
            let must_go = kept > limit;
            kept -= if must_go { run.output_bytes.min(kept) } else { 0 };
            must_go
        });
        remove_output(node, &batch).await;
        node.store.forget_output(&batch).await?;
    }
    Ok(kept)
}

/// On another thread, since removing large files is slow.
async fn remove_output(node: &Node, batch: &[Prunable]) {
    let (folder, batch) = (node.folder.clone(), batch.to_vec());
    let remove = move || batch.iter().for_each(|prunable| Output::remove(&folder, prunable.run));
    let _ = actix_rt::task::spawn_blocking(remove).await;
}
