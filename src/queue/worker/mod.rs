//! A process's work on a queue: a thread for each item at a time, and a foreman who deals with
//! the store for them all. They meet at a tray.

mod foreman;
mod ledger;
mod lookout;
mod pace;
mod presence;
mod tray;

use std::thread;
use std::time::Instant;

use serde::{Deserialize, Serialize};

pub(super) use lookout::Backoff;
pub(super) use presence::WorkerPresence;

use super::{Error, Item, Options, Queue, Result, Tally, text};
use foreman::Dispatcher;
use tray::{CompletedItem, WorkBuffer};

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
    pub fn of_output(output: Vec<u8>, error: Option<String>) -> Self {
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

/// `hire` makes the function that one thread calls for each of its items.
pub(super) fn run<H: FnMut(&Item) -> AttemptOutcome + Send>(
    queue: &Queue,
    options: &Options,
    hire: impl Fn(&WorkerPresence) -> H,
) -> Result<Tally> {
    options.check().map_err(Error::Refused)?;
    let cannot = |error| Error::Away(format!("cannot start a worker: {error}"));
    let presence = WorkerPresence::announce(options.terms.lease).map_err(cannot)?;
    let tray = WorkBuffer::default();
    thread::scope(|scope| {
        let _closing = tray.closing();
        for number in 1..=options.terms.workers {
            let (tray, hand) = (&tray, hire(&presence));
            let thread = thread::Builder::new().name(format!("worker-{number}"));
            thread.spawn_scoped(scope, move || serve(tray, number, hand)).map_err(cannot)?;
        }
        queue.with_store(async |store| {
            let wake = || queue.0.added.send_replace(());
            tokio::select! {
                tally = Dispatcher::new(queue, options, &presence, &tray).run() => tally,
                never = store.listen_for_items(queue.name(), wake) => match never {},
            }
        })
    })
}

fn serve(tray: &WorkBuffer, worker: usize, mut hand: impl FnMut(&Item) -> AttemptOutcome) {
    let mut done = None;
    while let Some(item) = tray.swap(done.take()) {
        let began = Instant::now();
        let verdict = hand(&item);
        done = Some(CompletedItem { item, verdict, worker, took: began.elapsed() });
    }
}
