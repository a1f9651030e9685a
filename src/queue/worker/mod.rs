//! A process's work on a queue: a thread for each item at a time, and a dispatcher that deals with
//! the store for them all. They share a buffer.

mod backoff;
mod buffer;
mod claims;
mod dispatcher;
mod prefetch;
mod presence;

use std::thread;
use std::time::Instant;

use serde::{Deserialize, Serialize};

pub(super) use backoff::Backoff;
pub(super) use presence::WorkerPresence;

use super::{Error, Item, Options, Queue, Result, Tally, text};
use buffer::{CompletedItem, WorkBuffer};
use dispatcher::Dispatcher;

const MOST_ERROR_CHARS: usize = 2000;

/// How one attempt at an item ended.
#[derive(Serialize, Deserialize)]
pub(super) enum AttemptOutcome {
    Succeeded(String),
    Failed {
        result: Option<String>,
        error: String,
    },
    /// It was ended from outside, through no fault of its own.
    Interrupted,
    /// It could not be begun, and nor could any other item.
    Unable(String),
}

impl AttemptOutcome {
    /// `error` is why the attempt failed, if it did, whatever its output.
    pub fn of_output(output: &[u8], error: Option<String>) -> Self {
        match (text::result(output), error) {
            (Ok(result), None) => Self::Succeeded(result),
            (Ok(result), Some(error)) => Self::Failed {
                result: Some(result),
                error: text::shortened(&error, MOST_ERROR_CHARS),
            },
            (Err(error), None) | (Err(_), Some(error)) => Self::failed(&error),
        }
    }

    pub fn failed(error: &str) -> Self {
        Self::Failed { result: None, error: text::shortened(error, MOST_ERROR_CHARS) }
    }
}

/// `make_handler` makes the function that one thread calls for each of its items.
pub(super) fn run<H: FnMut(&Item) -> AttemptOutcome + Send>(
    queue: &Queue,
    options: &Options,
    make_handler: impl Fn(&WorkerPresence, usize) -> H,
) -> Result<Tally> {
    options.check().map_err(Error::Refused)?;
    let cannot_start = |error| Error::Away(format!("cannot start a worker: {error}"));
    let presence = WorkerPresence::announce(options.terms.lease).map_err(cannot_start)?;
    let buffer = WorkBuffer::default();
    thread::scope(|scope| {
        let _closing = buffer.closing();
        for number in 1..=options.terms.workers {
            let (buffer, handler) = (&buffer, make_handler(&presence, number));
            let thread = thread::Builder::new().name(format!("worker-{number}"));
            thread
                .spawn_scoped(scope, move || serve(buffer, number, handler))
                .map_err(cannot_start)?;
        }
        queue.block_on(async {
            let wake = || queue.0.added.send_replace(());
            tokio::select! {
                tally = Dispatcher::new(queue, options, &presence, &buffer).run() => tally,
                never = queue.0.store.listen_for_items(queue.name(), wake) => match never {},
            }
        })
    })
}

fn serve(buffer: &WorkBuffer, worker: usize, mut handler: impl FnMut(&Item) -> AttemptOutcome) {
    let mut done = None;
    while let Some(item) = buffer.swap(done.take()) {
        if let Some(turn) = item.not_before {
            thread::sleep(turn.saturating_duration_since(Instant::now()));
        }
        let began = Instant::now();
        let attempt_outcome = handler(&item);
        done = Some(CompletedItem { item, attempt_outcome, worker, took: began.elapsed() });
    }
}
