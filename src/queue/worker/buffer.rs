//! Where the dispatcher puts claimed items, and the threads put what they have done.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::AttemptOutcome;
use crate::queue::Item;

/// With more results than this waiting to be recorded, no item is begun.
const MOST_DONE_BYTES: usize = 16 << 20;

pub struct CompletedItem {
    pub item: Item,
    pub attempt_outcome: AttemptOutcome,
    /// The thread's number.
    pub worker: usize,
    pub took: Duration,
}

#[derive(Default)]
pub struct WorkBuffer {
    contents: Mutex<BufferContents>,
    for_threads: Condvar,
    for_dispatcher: Notify,
}

#[derive(Default)]
struct BufferContents {
    waiting: VecDeque<Item>,
    running: usize,
    done: Vec<CompletedItem>,
    done_bytes: usize,
    first_done_at: Option<Instant>,
    /// The dispatcher is woken when no more items than this are waiting.
    low_water: usize,
    is_closed: bool,
}

#[derive(Clone, Copy)]
pub struct BufferLevels {
    pub waiting: usize,
    pub running: usize,
    pub first_done_at: Option<Instant>,
}

impl WorkBuffer {
    /// Hands in an item, and waits for the next. None once the buffer is closed.
    pub fn swap(&self, done: Option<CompletedItem>) -> Option<Item> {
        let mut contents = self.lock();
        if let Some(done) = done {
            let should_wake =
                contents.done.is_empty() || contents.waiting.len() <= contents.low_water;
            if let AttemptOutcome::Succeeded(result)
            | AttemptOutcome::Failed { result: Some(result), .. } = &done.attempt_outcome
            {
                contents.done_bytes += result.len();
            }
            contents.running -= 1;
            contents.first_done_at.get_or_insert_with(Instant::now);
            contents.done.push(done);
            if should_wake {
                self.for_dispatcher.notify_one();
            }
        }
        while !contents.is_closed {
            if contents.done_bytes < MOST_DONE_BYTES
                && let Some(item) = contents.waiting.pop_front_if(|item| item.is_held())
            {
                contents.running += 1;
                return Some(item);
            }
            contents = self.for_threads.wait(contents).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }

    pub fn levels(&self) -> BufferLevels {
        let contents = self.lock();
        let (waiting, running) = (contents.waiting.len(), contents.running);
        BufferLevels { waiting, running, first_done_at: contents.first_done_at }
    }

    /// Also has the threads look again at items whose lease had lapsed.
    pub fn put(&self, items: Vec<Item>, low_water: usize) {
        let mut contents = self.lock();
        contents.waiting.extend(items);
        contents.low_water = low_water;
        if !contents.waiting.is_empty() {
            self.for_threads.notify_all();
        }
    }

    pub fn take_done(&self) -> Vec<CompletedItem> {
        let mut contents = self.lock();
        (contents.done_bytes, contents.first_done_at) = (0, None);
        std::mem::take(&mut contents.done)
    }

    /// Takes back waiting items, until no more than `limit` are waiting or running.
    pub fn take_beyond(&self, limit: usize) -> VecDeque<Item> {
        let mut contents = self.lock();
        let kept = limit.saturating_sub(contents.running).min(contents.waiting.len());
        contents.waiting.split_off(kept)
    }

    pub async fn notified(&self) {
        self.for_dispatcher.notified().await;
    }

    /// Closes the buffer when dropped, so that the threads end however the dispatcher does.
    pub fn closing(&self) -> impl Drop {
        struct CloseOnDrop<'a>(&'a WorkBuffer);
        impl Drop for CloseOnDrop<'_> {
            fn drop(&mut self) {
                self.0.lock().is_closed = true;
                self.0.for_threads.notify_all();
            }
        }
        CloseOnDrop(self)
    }

    fn lock(&self) -> MutexGuard<'_, BufferContents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
