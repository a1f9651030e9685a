//! Keeps this host's output within `output_total`, and off the last of its disk.
//!
//! The store has the sizes of ended runs, and the disk those of open runs and of what leftovers
//! print. Removing needs no write to the store, so it works with the disk full.

use std::collections::BTreeMap;

use tracing::warn;

use crate::folder::Folder;
use crate::keeper::{StoredOutput, spare_bytes};
use crate::model::RunId;
use crate::runtime::on_a_thread;
use crate::store::{PrunableRun, Result, Store};

/// So many bytes of output stay when something else has filled the disk.
const TOO_LITTLE_TO_HELP: i64 = 1 << 20;

/// What is known of the output's size between two passes.
#[derive(Default)]
pub struct OutputPruner {
    /// The bytes of ended runs; none if they must be counted again.
    ended: Option<u64>,
    /// The sizes that the store has been told of runs whose leftovers may still print.
    noted: BTreeMap<RunId, u64>,
    lacks_room: bool,
}

/// The output of runs that have a FIFO, or had one until lately.
#[derive(Default)]
struct GrowingOutput {
    with_journal: BTreeMap<RunId, u64>,
    with_leftovers: BTreeMap<RunId, u64>,
    /// Those whose last leftover has gone.
    closed: Vec<RunId>,
}

impl OutputPruner {
    /// Runs have ended, and left so many bytes.
    pub fn add(&mut self, bytes: u64) {
        self.ended = self.ended.map(|ended| ended + bytes);
    }

    /// Has the next pass ask the store.
    pub fn forget_total(&mut self) {
        self.ended = None;
    }

    pub async fn prune(
        &mut self,
        store: &Store,
        folder: &Folder,
        host: &str,
        output_total: u64,
    ) -> Result<()> {
        let GrowingOutput { with_journal, with_leftovers, closed } =
            GrowingOutput::read(folder).await;
        let noted = self.note(store, folder, with_leftovers, &closed).await;
        let mut kept = match self.ended.take() {
            Some(bytes) => bytes,
            None => store.output_kept(host).await?,
        };
        let open_bytes = still_open_bytes(store, &with_journal).await;
        // Half of the room is left for the runs to come.
        let spare = spare_bytes(folder);
        let on_disk = (spare.saturating_add_unsigned(kept) / 2).max(TOO_LITTLE_TO_HELP);
        let lacked_room = std::mem::replace(&mut self.lacks_room, spare <= 0);
        if self.lacks_room && !lacked_room {
            warn!(
                event = "output.no_room",
                "the state folder's disk is nearly full, so old output is removed and new output is not kept"
            );
        }
        let limit = output_total.saturating_sub(open_bytes).min(on_disk.try_into().unwrap_or(0));

        let (mut last, mut forgotten) = (None, Ok(()));
        while kept > limit {
            let mut batch = store.oldest_output(host, last).await?;
            if batch.is_empty() {
                kept = 0;
            }
            batch.retain(|run| {
                let must_go = kept > limit;
                if must_go {
                    kept = kept.saturating_sub(run.output_bytes);
                }
                must_go
            });
            remove_output(folder, &batch).await;
            self.noted.retain(|noted, _| batch.iter().all(|gone| gone.run != *noted));
            if forgotten.is_ok() {
                forgotten = store.forget_output(&batch).await;
            }
            last = batch.last().copied();
        }
        self.ended = forgotten.is_ok().then_some(kept);
        noted.and(forgotten)
    }

    /// Tells the store what leftovers have printed.
    async fn note(
        &mut self,
        store: &Store,
        folder: &Folder,
        sizes: BTreeMap<RunId, u64>,
        closed: &[RunId],
    ) -> Result<()> {
        let has_grown =
            |(run, bytes): &(RunId, u64)| *bytes > 0 && self.noted.get(run) != Some(bytes);
        let grown: Vec<_> = sizes.clone().into_iter().filter(has_grown).collect();
        if !grown.is_empty() {
            self.ended = None;
            for forgotten in store.set_output_bytes(&grown).await? {
                StoredOutput::remove(folder, forgotten);
            }
        }
        self.noted = sizes;
        for run in closed {
            let _ = std::fs::remove_file(folder.uncounted(*run));
        }
        Ok(())
    }
}

impl GrowingOutput {
    async fn read(folder: &Folder) -> Self {
        let (folder, pipes, closed) = (folder.clone(), folder.pipes(), folder.all_uncounted());
        if pipes.is_empty() && closed.is_empty() {
            return Self::default();
        }
        let measure = move || {
            let mut found = Self::default();
            let all = pipes
                .iter()
                .map(|pipe| (pipe.run, false))
                .chain(closed.iter().map(|run| (*run, true)));
            for (run, is_closed) in all {
                let (bytes, _) = StoredOutput::measure(&folder, run);
                // Until its journal is gone, the store may yet be given the size at the run's end.
                if folder.journal(run).exists() {
                    found.with_journal.extend((bytes > 0).then_some((run, bytes)));
                } else {
                    found.with_leftovers.insert(run, bytes);
                    found.closed.extend(is_closed.then_some(run));
                }
            }
            found
        };
        on_a_thread(measure).await.unwrap_or_default()
    }
}

/// A journal outlasts its run's end by a moment, in which the run must not count twice.
async fn still_open_bytes(store: &Store, sizes: &BTreeMap<RunId, u64>) -> u64 {
    if sizes.is_empty() {
        return 0;
    }
    match store.open_runs().await {
        Ok(open) => open.iter().filter_map(|run| sizes.get(run)).sum(),
        Err(_) => sizes.values().sum(),
    }
}

/// On another thread, since removing large files is slow.
pub(super) async fn remove_output(folder: &Folder, batch: &[PrunableRun]) {
    let (folder, batch) = (folder.clone(), batch.to_vec());
    let remove =
        move || batch.iter().for_each(|prunable| StoredOutput::remove(&folder, prunable.run));
    on_a_thread(remove).await;
}
