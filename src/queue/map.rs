//! The two ends of `map`: a list goes into a queue, and its results come out in the same order.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use super::input::ItemReader;
use super::{Entry, Error, Queue, Result, State, excerpt};
use crate::store::queue::EntryFilter;

/// The list is read no further ahead of the results, so that an endless one cannot fill the disk.
const MOST_ITEMS_AHEAD: u64 = 2_000_000;
/// How soon a result shows that another process recorded, or a database that was away is tried.
const PATIENCE: Duration = Duration::from_millis(200);

pub fn temporary_name() -> String {
    format!("map-{}-{}", std::process::id(), crate::host::now().timestamp_micros())
}

pub struct MapSession {
    pub finished_before: u64,
    queue: Queue,
    fed: AtomicU64,
    is_fed: AtomicBool,
    collected: AtomicU64,
}

impl MapSession {
    /// Reads past the part of the list that an earlier round has put into the queue.
    pub fn resume(queue: &Queue, list: &ItemReader) -> Result<Self> {
        let (name, fed) = (queue.name(), queue.create()?);
        let (mut count, mut finished_before) = (0, 0);
        for entry in queue.entries() {
            let Entry { item: stored, outcome, .. } = entry?;
            let given = list.next_item().map_err(unreadable)?;
            count += 1;
            finished_before += u64::from(!matches!(outcome, State::Waiting | State::Running));
            if given.as_ref().is_none_or(|given| given.text != stored) {
                let given =
                    given.map_or("has ended".into(), |it| format!("has {:?}", excerpt(&it.text)));
                return Err(Error::Refused(format!(
                    "queue {name} holds another list: its item {count} is {:?}, where the input \
                     {given}. Choose another name, or first run `lancio queue drop {name}`",
                    excerpt(&stored),
                )));
            }
        }
        let (queue, is_fed, collected) = (queue.clone(), false.into(), 0.into());
        Ok(Self { finished_before, queue, fed: fed.into(), is_fed, collected })
    }

    /// Adds the rest of the list, and returns the length of the whole.
    pub fn feed(&self, list: &ItemReader) -> Result<u64> {
        loop {
            let (batch, fed) = (list.next_batch().map_err(unreadable)?, self.fed.load(SeqCst));
            if batch.is_empty() {
                self.is_fed.store(true, SeqCst);
                return Ok(fed);
            }
            while fed > self.collected.load(SeqCst) + MOST_ITEMS_AHEAD {
                std::thread::sleep(PATIENCE);
            }
            let (count, mut is_in_doubt) = (batch.len() as u64, false);
            patiently(|| {
                // A commit whose answer never came shows in the count.
                if std::mem::replace(&mut is_in_doubt, true) && self.queue.create()? == fed + count
                {
                    return Ok(());
                }
                self.queue.append(Some(fed), &batch)
            })?;
            self.fed.store(fed + count, SeqCst);
        }
    }

    /// Gives `show` the results in order, each as soon as all before it are recorded.
    /// `news` says when to look; it must also be told when the feeding is over.
    pub fn collect<E: From<Error>>(
        &self,
        wake_ups: &Receiver<()>,
        mut show: impl FnMut(&[Entry]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut after = 0;
        loop {
            let (is_fed, fed) = (self.is_fed.load(SeqCst), self.fed.load(SeqCst));
            let page = patiently(|| self.queue.page(after, EntryFilter::Finished))?;
            if let Some(last) = page.entries.last() {
                after = last.id;
                self.collected.fetch_add(page.entries.len() as u64, SeqCst);
                show(&page.entries)?;
            } else if !page.has_unfinished && self.collected.load(SeqCst) < fed {
                let name = self.queue.name();
                return Err(Error::Away(format!("another process dropped queue {name}")).into());
            } else if !page.has_unfinished && is_fed {
                return Ok(());
            }
            if !page.is_full && (page.has_unfinished || page.entries.is_empty()) {
                let _ = wake_ups.recv_timeout(PATIENCE);
            }
        }
    }
}

/// The worker says that the database is away, so this only waits.
fn patiently<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match attempt() {
            Err(Error::Away(_)) => std::thread::sleep(PATIENCE),
            result => return result,
        }
    }
}

#[expect(clippy::needless_pass_by_value, reason = "for map_err")]
fn unreadable(error: std::io::Error) -> Error {
    Error::Refused(format!("cannot read the list: {error}"))
}
