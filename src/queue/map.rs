//! The two ends of `map`: a list goes into a queue, and its results come out in the same order.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::input::ItemReader;
use super::{Entry, Error, Queue, Result, State, excerpt};
use crate::model::CommandTemplate;
use crate::store::queue::{EntryFilter, NewItem};

/// The list is read no further ahead of the results, so that an endless one cannot fill the disk.
const MOST_ITEMS_AHEAD: u64 = 2_000_000;
/// Between looks for results that other processes record, and tries of a database that is away.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub fn temporary_name() -> String {
    format!("map-{}-{}", std::process::id(), crate::host::now().timestamp_micros())
}

pub struct MapSession {
    queue: Queue,
    /// How much of the list is known to be in the queue.
    fed: AtomicU64,
    is_fed: AtomicBool,
    collected: AtomicU64,
}

/// How far the queue has been compared with the list.
#[derive(Default)]
pub struct Comparison {
    pub finished: u64,
    count: u64,
    last_id: i64,
    /// How many of those an SQL client has added, which lancio does not count.
    foreign: u64,
}

impl MapSession {
    /// Reads past the part of the list that an earlier round has put into the queue.
    pub fn resume(
        queue: &Queue,
        list: &ItemReader,
        command: &CommandTemplate,
    ) -> Result<(Self, Comparison)> {
        let (name, mut comparison) = (queue.name(), Comparison::default());
        let hash = BASE64_STANDARD.encode(Sha256::digest(serde_json::json!(command).to_string()));
        queue.create()?;
        for entry in queue.entries() {
            comparison.compare(name, &entry?, list.next_item().map_err(unreadable)?.as_ref())?;
        }
        // Read afresh, since another `map` may have added what was just compared.
        comparison.foreign = comparison.count.saturating_sub(queue.create()?);
        queue.0.command.get_or_init(|| hash);
        queue.bind_command()?;
        let session = Self {
            queue: queue.clone(),
            fed: comparison.count.into(),
            is_fed: false.into(),
            collected: 0.into(),
        };
        Ok((session, comparison))
    }

    /// Adds the rest of the list, and returns the length of the whole.
    pub fn feed(&self, list: &ItemReader, mut comparison: Comparison) -> Result<u64> {
        loop {
            let batch = list.next_batch().map_err(unreadable)?;
            if batch.is_empty() {
                self.is_fed.store(true, SeqCst);
                return Ok(self.fed.load(SeqCst));
            }
            while self.fed.load(SeqCst) > self.collected.load(SeqCst) + MOST_ITEMS_AHEAD {
                std::thread::sleep(POLL_INTERVAL);
            }
            let mut rest = &batch[..];
            while !rest.is_empty() {
                let count = retry_while_away(|| self.add_or_find(rest, &mut comparison))?;
                self.fed.fetch_add(count as u64, SeqCst);
                rest = &rest[count..];
            }
        }
    }

    /// Returns how many of the items are in the queue now. They may be there already, through
    /// another `map` with the same list, or a commit whose answer never came.
    fn add_or_find(&self, items: &[NewItem], comparison: &mut Comparison) -> Result<usize> {
        let fed = self.fed.load(SeqCst);
        if self.queue.try_append(Some(fed - comparison.foreign), items)? {
            return Ok(items.len());
        }
        let (mut entries, mut found) = (self.queue.entries_after(comparison.last_id), Vec::new());
        while found.len() < items.len()
            && let Some(entry) = entries.next().transpose()?
        {
            if comparison.count < fed {
                (comparison.count, comparison.last_id) = (comparison.count + 1, entry.id);
            } else {
                found.push(entry);
            }
        }
        for (entry, item) in found.iter().zip(items) {
            comparison.compare(self.queue.name(), entry, Some(item))?;
        }
        if found.is_empty() { Err(self.queue.dropped()) } else { Ok(found.len()) }
    }

    /// Gives `show` the results in order, each as soon as all before it are recorded.
    /// `wake_ups` says when to look, and must also get a message when the feeding is over.
    pub fn collect<E: From<Error>>(
        &self,
        wake_ups: &Receiver<()>,
        mut show: impl FnMut(&[Entry]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut after = 0;
        loop {
            let (is_fed, fed) = (self.is_fed.load(SeqCst), self.fed.load(SeqCst));
            let due = usize::try_from(fed - self.collected.load(SeqCst)).unwrap_or(usize::MAX);
            if due == 0 && is_fed {
                return Ok(());
            }
            let mut page = retry_while_away(|| self.queue.page(after, EntryFilter::Finished))?;
            // Another `map` may be further on in the list.
            page.entries.truncate(due);
            if let Some(last) = page.entries.last() {
                // Until there was a result, another command could take the queue.
                if after == 0 {
                    retry_while_away(|| self.queue.bind_command())?;
                }
                after = last.id;
                self.collected.fetch_add(page.entries.len() as u64, SeqCst);
                show(&page.entries)?;
            } else if !page.has_unfinished && due > 0 {
                return Err(self.queue.dropped_while_reading().into());
            }
            if page.entries.is_empty()
                || (!page.is_full && page.has_unfinished && page.entries.len() < due)
            {
                let _ = wake_ups.recv_timeout(POLL_INTERVAL);
            }
        }
    }
}

impl Comparison {
    fn compare(&mut self, name: &str, stored: &Entry, given: Option<&NewItem>) -> Result<()> {
        (self.count, self.last_id) = (self.count + 1, stored.id);
        self.finished += u64::from(!matches!(stored.outcome, State::Waiting | State::Running));
        if given.is_some_and(|given| given.text == stored.item) {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "queue {name} holds another list: its item {} is {:?}, where the input {}. Choose \
             another name, or first run `lancio queue drop {name}`",
            self.count,
            excerpt(&stored.item),
            given.map_or("has ended".into(), |it| format!("has {:?}", excerpt(&it.text))),
        )))
    }
}

/// Silently, since the worker already reports the outage.
fn retry_while_away<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match attempt() {
            Err(Error::Away(_)) => std::thread::sleep(POLL_INTERVAL),
            result => return result,
        }
    }
}

#[expect(clippy::needless_pass_by_value, reason = "for map_err")]
fn unreadable(error: std::io::Error) -> Error {
    Error::Refused(format!("cannot read the list: {error}"))
}
