//! How a process works on a queue, how it is told to stop, and what it tells of its work.

use std::fmt;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::excerpt;
use crate::model::Terms;

#[derive(Clone)]
pub struct Options {
    pub terms: Terms,
    /// Whether to wait for more items when all are finished.
    pub follow: bool,
    /// Keep a clone of this to stop the work from another thread.
    pub control: Control,
    /// Mostly called on the thread that renews the claims, so it must be quick.
    pub on_event: Arc<dyn Fn(Event) + Send + Sync>,
}

impl Options {
    pub fn with_workers(workers: usize) -> Self {
        let terms = Terms { workers, ..Terms::default() };
        Self { terms, follow: false, control: Control::default(), on_event: Arc::new(|_| {}) }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        self.terms.fault().map_or(Ok(()), |(name, range)| Err(format!("{name} must be {range}")))
    }
}

/// A worker for each core.
impl Default for Options {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self::with_workers(cores.min(Terms::MOST_WORKERS))
    }
}

/// Stops the work of every worker whose options have a clone of it.
#[derive(Clone, Default)]
pub struct Control(pub(super) watch::Sender<WorkPhase>);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WorkPhase {
    #[default]
    Working,
    Finishing,
    Abandoning,
}

impl Control {
    /// Begin nothing more, and return when the running items are recorded.
    pub fn finish(&self) {
        self.0.send_modify(|phase| *phase = WorkPhase::Finishing.max(*phase));
    }

    /// End the running commands too. Their items go back to the queue, with no attempt counted.
    pub fn abandon(&self) {
        self.0.send_replace(WorkPhase::Abandoning);
    }

    pub(super) fn phase(&self) -> WorkPhase {
        *self.0.borrow()
    }
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A worker, numbered from 1, starts an item's command. A function's calls are not announced.
    Began {
        item: &'a str,
        worker: usize,
    },
    /// That command is over, whatever came of it.
    Ended {
        item: &'a str,
        worker: usize,
        took: Duration,
    },
    /// The queue has this rate from now on, or none.
    RateChanged(Option<&'a str>),
    /// There is nothing to do until a failed item may be tried again.
    AwaitingRetry {
        pause: Duration,
    },
    /// So many more results are in the database.
    Recorded(u64),
    /// An item is recorded as failed or lost.
    Failed {
        item: &'a str,
        error: &'a str,
    },
    /// An item went back to the queue, since its claim could not be renewed or its guard died.
    Interrupted {
        item: &'a str,
    },
    /// The items of a dead worker went back to the queue.
    Reclaimed {
        worker: &'a str,
        items: u64,
    },
    /// This worker's claims were taken from it, or its queue was dropped.
    Evicted,
    DatabaseLost {
        cause: &'a str,
    },
    DatabaseRecovered,
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: u64| if count == 1 { "" } else { "s" };
        match *self {
            Self::Began { item, worker } => write!(f, "worker {worker} took {:?}", excerpt(item)),
            Self::Ended { item, worker, took } => {
                write!(
                    f,
                    "worker {worker} finished {:?} in {:.3}s",
                    excerpt(item),
                    took.as_secs_f64()
                )
            }
            Self::RateChanged(Some(rate)) => {
                write!(f, "the queue has a rate of {rate}, for all its workers")
            }
            Self::RateChanged(None) => f.write_str("the queue no longer has a rate"),
            Self::AwaitingRetry { pause } => {
                write!(
                    f,
                    "the next retry is in {}s; `lancio queue retry` ends the wait",
                    pause.as_secs()
                )
            }
            Self::Recorded(count) => write!(f, "recorded {count} result{}", plural(count)),
            Self::Failed { item, error } => write!(f, "{:?} failed: {error}", excerpt(item)),
            Self::Interrupted { item } => {
                write!(f, "{:?} was interrupted, and goes back to the queue", excerpt(item))
            }
            Self::Reclaimed { worker, items } => {
                let s = plural(items);
                write!(f, "took back {items} item{s} from {worker}, which has ended or gone silent")
            }
            Self::Evicted => f.write_str("this worker's claims ran out, or its queue was dropped"),
            Self::DatabaseLost { cause } => write!(f, "waiting for the {cause}"),
            Self::DatabaseRecovered => f.write_str("the database answers again"),
        }
    }
}

/// The results that one process has recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Tally {
    pub succeeded: u64,
    /// With the lost ones.
    pub failed: u64,
}
