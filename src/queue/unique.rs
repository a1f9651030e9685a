//! Adds only those items that a queue does not have, in any state.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use super::{Queue, Result};
use crate::store::queue::NewItem;

/// Reads the queue once, and keeps a hash of each item.
#[derive(Default)]
pub struct UniqueAdder {
    known: HashSet<[u8; 16]>,
    /// The id of the last item that has been read.
    last: i64,
}

impl UniqueAdder {
    /// Leaves in `batch` those that it has added.
    pub fn add(&mut self, queue: &Queue, batch: &mut Vec<NewItem>) -> Result<()> {
        let mut in_batch = HashSet::new();
        batch.retain(|item| in_batch.insert(hash(&item.text)));
        // It is turned down if another process has added to the queue in between.
        loop {
            let seen = queue.create()?;
            for entry in queue.entries_after(self.last) {
                let entry = entry?;
                self.known.insert(hash(&entry.item));
                self.last = entry.id;
            }
            batch.retain(|item| !self.known.contains(&hash(&item.text)));
            if batch.is_empty() || queue.try_append(Some(seen), batch)? {
                return Ok(());
            }
        }
    }
}

fn hash(item: &str) -> [u8; 16] {
    let whole = Sha256::digest(item);
    std::array::from_fn(|index| whole[index])
}
