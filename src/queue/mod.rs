//! The work queue: a list of text items in the store, worked by any number of processes and hosts.
//!
//! ```
//! use lancio::queue::{Item, Options, Queue};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let database = folder.path().join("work.db").display().to_string();
//! let queue = Queue::open(&database, "default", "words")?;
//! queue.add(["uno", "due", "tre"])?;
//! queue.work(&Options::default(), |item: &Item| Ok::<_, String>(item.text().to_uppercase()))?;
//!
//! let first = queue.entries().next().unwrap()?;
//! assert_eq!(first.result.as_deref(), Some("UNO"));
//! # Ok(())
//! # }
//! ```
//!
//! Every call blocks. From async code, make them inside `spawn_blocking`.

mod error;
pub(crate) mod guard;
pub(crate) mod input;
mod lease;
pub(crate) mod map;
mod options;
mod text;
pub(crate) mod unique;
mod worker;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use tokio::runtime::{self, Runtime};
use tokio::sync::watch;

pub use error::{Error, Result};
pub use lease::Item;
pub use options::{Control, Event, Options, Tally};
pub use text::{MOST_ITEM_BYTES, MOST_RESULT_BYTES};
pub(crate) use text::{escape, excerpt, is_plain, new_item, readable, shortened, unescape};

pub use crate::model::Terms;
pub use crate::store::queue::{Entry, State, Summary};

use crate::model::{Database, Rate};
use crate::store::queue::{EntryFilter, EntryPage, NewItem};
use crate::store::{self, Store};
use guard::{CommandSetup, GuardHandle};
use worker::AttemptOutcome;

/// One queue. Its clones share their connections, and can be used from any thread.
#[derive(Clone)]
pub struct Queue(Arc<QueueInner>);

struct QueueInner {
    name: String,
    store: Store,
    /// The hash of the command, if this is a `map`'s.
    command: OnceLock<String>,
    /// Tells this process's workers of the items that it adds, on SQLite too.
    added: watch::Sender<()>,
    /// None only while this is being dropped.
    runtime: Option<Runtime>,
}

impl Queue {
    /// `database` is a `postgres://` URL or the path of a SQLite file. The file, lancio's tables
    /// and the queue are made if they are missing.
    pub fn open(database: &str, company: &str, name: &str) -> Result<Self> {
        let here = std::env::current_dir().unwrap_or_else(|_| Path::new("/").into());
        let database = Database::parse(database, &here).map_err(Error::Refused)?;
        let queue = Self::at(database, company, name)?;
        queue.create()?;
        Ok(queue)
    }

    /// Neither connects nor creates anything.
    pub(crate) fn at(database: Database, company: &str, name: &str) -> Result<Self> {
        text::check_name(name).map_err(Error::Refused)?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Away(format!("cannot start: {error}")))?;
        Ok(Self(Arc::new(QueueInner {
            name: name.to_owned(),
            store: Store::new(database, company),
            command: OnceLock::new(),
            added: watch::Sender::new(()),
            runtime: Some(runtime),
        })))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Adds the items in order, a batch to a transaction. One that is too long or holds a NUL
    /// keeps its place, and fails without being begun.
    pub fn add(&self, items: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        let mut items = items.into_iter().map(|item| text::stored_item(item.into().into_bytes()));
        self.create()?;
        loop {
            let batch = input::batch(&mut items);
            if batch.is_empty() {
                return Ok(());
            }
            self.append(&batch)?;
        }
    }

    /// Calls `function` for one item after another, on `options.terms.workers` threads, until every
    /// item is finished. What it returns is the item's result; an error or a panic fails the item.
    ///
    /// While the database is away, this waits for it. A function cannot be ended from outside as
    /// a command can, so a long one should give up once [`Item::is_held`] is false.
    pub fn work<E: Display>(
        &self,
        options: &Options,
        function: impl Fn(&Item) -> std::result::Result<String, E> + Sync,
    ) -> Result<Tally> {
        let call = |item: &Item| match catch_unwind(AssertUnwindSafe(|| function(item))) {
            Ok(Ok(result)) if result.contains('\0') => {
                AttemptOutcome::failed("its result is not text: it holds a NUL byte")
            }
            Ok(Ok(result)) => AttemptOutcome::of_output(result.as_bytes(), None),
            Ok(Err(_)) if !item.is_held() => AttemptOutcome::Interrupted,
            Ok(Err(error)) => AttemptOutcome::failed(&error.to_string()),
            Err(_) => AttemptOutcome::failed("its function panicked"),
        };
        worker::run(self, options, |_, _| call)
    }

    /// As [`Self::work`], with a process for each item. Only lancio's own binary can do this,
    /// since it starts itself as their guard.
    pub(crate) fn work_with(&self, options: &Options, setup: &CommandSetup) -> Result<Tally> {
        worker::run(self, options, |presence, worker| {
            let mut guard = GuardHandle::new(setup, options.terms.lease, presence);
            move |item: &Item| {
                (options.on_event)(Event::Began { item: item.text(), worker });
                let (began, outcome) = (Instant::now(), guard.run(item));
                (options.on_event)(Event::Ended {
                    item: item.text(),
                    worker,
                    took: began.elapsed(),
                });
                outcome
            }
        })
    }

    /// Every item in the order of adding, finished or not. They are read a page at a time.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry>> + '_ {
        self.entries_after(0)
    }

    fn entries_after(&self, id: i64) -> impl Iterator<Item = Result<Entry>> + '_ {
        let mut after = Some(id);
        let pages =
            std::iter::from_fn(move || match self.page(after.take()?, EntryFilter::Everything) {
                Ok(page) => {
                    after = page.entries.last().map(|entry| entry.id);
                    Some(page.entries.into_iter().map(Ok).collect())
                }
                Err(error) => Some(vec![Err(error)]),
            });
        pages.flatten()
    }

    /// Counts the items in each state.
    pub fn summary(&self) -> Result<Summary> {
        let found = self.with_store(async |store| store.queue_summaries(Some(self.name())).await);
        Ok(found?
            .pop()
            .unwrap_or_else(|| Summary { queue: self.name().into(), ..Summary::default() }))
    }

    /// Returns once no item is waiting or running.
    pub fn wait(&self) -> Result<()> {
        let mut pause = worker::Backoff::default();
        while self.with_store(async |store| store.has_unfinished_items(self.name()).await)? {
            std::thread::sleep(pause.next());
        }
        Ok(())
    }

    /// Makes the failed and lost items wait again, and returns their number.
    pub fn retry(&self) -> Result<u64> {
        self.retry_chosen(|_| true)
    }

    pub(crate) fn retry_chosen(&self, mut is_chosen: impl FnMut(&str) -> bool) -> Result<u64> {
        let count = self.with_store(async |store| {
            let delayed = store.end_delays(self.name(), |_, item| is_chosen(item)).await?;
            Ok(delayed + store.retry_items(self.name(), |_, item| is_chosen(item)).await?)
        })?;
        self.0.added.send_replace(());
        Ok(count)
    }

    /// Deletes the queue with its items and results.
    pub fn remove(&self) -> Result<()> {
        self.with_store(async |store| store.drop_queue(self.name()).await)
    }

    /// For all its workers, until it is set again.
    pub(crate) fn set_rate(&self, rate: Option<&Rate>) -> Result<()> {
        self.with_store(async |store| store.set_queue_rate(self.name(), rate).await)
    }

    /// Creates nothing.
    pub(crate) fn exists(&self) -> Result<bool> {
        self.with_store(async |store| {
            Ok(store.exists().await? && store.has_queue(self.name()).await?)
        })
    }

    /// Tells a queue that was dropped from one that has no more items to read or to wait for.
    pub(crate) fn require_not_dropped(&self) -> Result<()> {
        if self.exists()? { Ok(()) } else { Err(self.dropped_while_reading()) }
    }

    /// Closes the connections now, for a process that will not wait for its other threads.
    pub(crate) fn close(&self) {
        self.block_on(self.0.store.close());
    }

    /// Makes the queue if it is new, and returns how many items lancio has added to it so far.
    pub(crate) fn create(&self) -> Result<u64> {
        self.with_store(async |store| store.create_queue(self.name()).await)
    }

    pub(crate) fn append(&self, items: &[NewItem]) -> Result<()> {
        if self.try_append(None, items)? { Ok(()) } else { Err(self.dropped()) }
    }

    /// False if the queue is gone, or if `seen` is no longer how many items lancio has added to it.
    fn try_append(&self, seen: Option<u64>, items: &[NewItem]) -> Result<bool> {
        let is_added =
            self.with_store(async |store| store.add_items(self.name(), seen, items).await)?;
        self.0.added.send_replace(());
        Ok(is_added)
    }

    fn dropped(&self) -> Error {
        Error::Refused(format!("another process dropped queue {}", self.name()))
    }

    /// As [`Self::dropped`], but reported as a failure and not as a wrong request.
    fn dropped_while_reading(&self) -> Error {
        Error::Away(self.dropped().to_string())
    }

    /// Stores its `map`'s command, or fails if the queue belongs to another.
    fn bind_command(&self) -> Result<()> {
        let Some(hash) = self.0.command.get() else { return Ok(()) };
        let is_set =
            self.with_store(async |store| store.set_queue_command(self.name(), hash).await)?;
        if is_set { Ok(()) } else { Err(self.other_command_error()) }
    }

    fn other_command_error(&self) -> Error {
        let name = self.name();
        Error::Refused(format!(
            "queue {name} belongs to another command. Choose another name, or first run `lancio queue drop {name}`"
        ))
    }

    fn page(&self, after: i64, filter: EntryFilter) -> Result<EntryPage> {
        self.with_store(async |store| store.queue_page(self.name(), after, filter).await)
    }

    fn with_store<T>(&self, work: impl AsyncFnOnce(&Store) -> store::Result<T>) -> Result<T> {
        Ok(self.block_on(work(&self.0.store))?)
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.runtime.as_ref().expect("only a drop takes the runtime").block_on(work)
    }
}

impl Drop for QueueInner {
    fn drop(&mut self) {
        let Some(runtime) = self.runtime.take() else { return };
        if runtime::Handle::try_current().is_ok() {
            // In async code, blocking panics, and so does dropping a runtime.
            runtime.shutdown_background();
        } else {
            // Closing in good order makes SQLite remove its -wal and -shm files.
            runtime.block_on(self.store.close());
        }
    }
}
