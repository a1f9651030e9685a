//! Removes output whose run is no longer in the store. While a host is stopped or silent, the
//! others prune its rows, and cannot reach its files.

use std::collections::BTreeMap;

use crate::folder::Folder;
use crate::keeper::StoredOutput;
use crate::model::RunId;
use crate::runtime::on_a_thread;
use crate::store::{PrunableRun, Result, Store};
use crate::time::Time;

const RUNS_PER_WRITE: usize = 128;

/// Only rows from before `cutoff` can have been pruned, so newer files are not asked about.
pub(super) async fn remove_orphans(
    store: &Store,
    folder: &Folder,
    host: &str,
    cutoff: Time,
) -> Result<()> {
    let its_folder = folder.clone();
    let mut old = on_a_thread(move || sizes_before(&its_folder, cutoff)).await.unwrap_or_default();

    // Most belong to the runs that each job keeps however old, and reading shows that.
    let mut previous = None;
    while let Some(&highest) = old.keys().last() {
        let batch = store.oldest_output(host, previous).await?;
        let Some(&last) = batch.last() else { break };
        for stored in &batch {
            old.remove(&stored.run);
        }
        // Successes and failures each come in order of id, so the rest of this kind is too new.
        let run = if last.run > highest { RunId(i64::MAX) } else { last.run };
        previous = Some(PrunableRun { run, ..last });
    }

    // A row that lacked its size gets it, so that the file is counted from now on.
    for unaccounted in Vec::from_iter(old).chunks(RUNS_PER_WRITE) {
        let (orphans, folder) = (store.set_output_bytes(unaccounted).await?, folder.clone());
        on_a_thread(move || orphans.iter().for_each(|run| StoredOutput::remove(&folder, *run)))
            .await;
    }
    Ok(())
}

/// Of the ended runs whose output was last written before `cutoff`.
fn sizes_before(folder: &Folder, cutoff: Time) -> BTreeMap<RunId, u64> {
    let size_if_old = |run| {
        let (bytes, written) = StoredOutput::measure(folder, run);
        (written? < cutoff && !folder.journal(run).exists()).then_some((run, bytes))
    };
    folder.outputs().filter_map(size_if_old).collect()
}
