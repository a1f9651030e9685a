//! Keeps this host's output within `output_total`, and off the last of its disk.
//!
//! The store has the sizes of ended runs, and the disk those of open runs and of what leftovers
//! print. Removing needs no write to the store, so it works with the disk full.

use std::collections::BTreeMap;

use tracing::warn;

use super::pass::remove_output;
use crate::actors::node::Node;
use crate::actors::on_a_thread;
use crate::folder::Folder;
use crate::keeper::{StoredOutput, spare_bytes};
use crate::model::RunId;
use crate::store::Result;

/// So many bytes of output stay when something else has filled the disk.
const TOO_LITTLE_TO_HELP: i64 = 1 << 20;

/// What is known of the output's size between two passes.
#[derive(Default)]
pub(super) struct Account {
    /// The bytes of ended runs; none if they must be counted again.
    pub ended: Option<u64>,
    /// The sizes that the store has been told of runs whose leftovers may still print.
    noted: BTreeMap<RunId, u64>,
    lacks_room: bool,
}

/// The output of runs that have a FIFO, or had one until lately.
#[derive(Default)]
struct Unsettled {
    open_bytes: u64,
    with_leftovers: BTreeMap<RunId, u64>,
    /// Those whose last leftover has gone.
    closed: Vec<RunId>,
}

impl Account {
    pub async fn prune(&mut self, node: &Node) -> Result<()> {
        let Unsettled { open_bytes, with_leftovers, closed } = Unsettled::read(&node.folder).await;
        let noted = self.note(node, with_leftovers, &closed).await;
        let mut kept = match self.ended.take() {
            Some(bytes) => bytes,
            None => node.store.output_kept(&node.host).await?,
        };
        // Half of the room is left for the runs to come.
        let spare = spare_bytes(&node.folder);
        let on_disk = (spare.saturating_add_unsigned(kept) / 2).max(TOO_LITTLE_TO_HELP);
        if !std::mem::replace(&mut self.lacks_room, spare <= 0) && self.lacks_room {
            warn!(
                event = "output.no_room",
                "the state folder's disk is nearly full, so old output is removed and new output is not kept"
            );
        }
        let limit = node
            .settings()
            .output_total
            .saturating_sub(open_bytes)
            .min(on_disk.try_into().unwrap_or(0));

        let (mut last, mut forgotten) = (None, Ok(()));
        while kept > limit {
            let mut batch = node.store.oldest_output(&node.host, last).await?;
            kept = if batch.is_empty() { 0 } else { kept };
            batch.retain(|run| {
                let must_go = kept > limit;
                kept -= if must_go { run.output_bytes.min(kept) } else { 0 };
                must_go
            });
            remove_output(node, &batch).await;
            self.noted.retain(|noted, _| batch.iter().all(|gone| gone.run != *noted));
            if forgotten.is_ok() {
                forgotten = node.store.forget_output(&batch).await;
            }
            last = batch.last().copied();
        }
        self.ended = forgotten.is_ok().then_some(kept);
        noted.and(forgotten)
    }

    /// Tells the store what leftovers have printed.
    async fn note(
        &mut self,
        node: &Node,
        sizes: BTreeMap<RunId, u64>,
        closed: &[RunId],
    ) -> Result<()> {
        let has_grown =
            |(run, bytes): &(RunId, u64)| *bytes > 0 && self.noted.get(run) != Some(bytes);
        let grown: Vec<_> = sizes.clone().into_iter().filter(has_grown).collect();
        if !grown.is_empty() {
            self.ended = None;
            for forgotten in node.store.set_output_bytes(&grown).await? {
                StoredOutput::remove(&node.folder, forgotten);
            }
        }
        self.noted = sizes;
        for run in closed {
            let _ = std::fs::remove_file(node.folder.uncounted(*run));
        }
        Ok(())
    }
}

impl Unsettled {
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
                    found.open_bytes += bytes;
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
