//! Says once that the database is down, damaged or kept busy, and once that it is back.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::problems::{HealthProblems, RaisedProblem};
use crate::alert::{AlertInbox, Incident};
use crate::model::{HealthProblem, HeldUp};
use crate::store;

/// The pause before a database that was away is tried again.
pub const DATABASE_RETRY: Duration = Duration::from_millis(250);

/// A lock only delays, unless nothing at all can be written for so long after the first wait gave up.
const BUSY_PATIENCE: Duration = Duration::from_millis(4_500);

pub struct DatabaseOutage {
    problems: HealthProblems,
    alerts: AlertInbox,
    ongoing: RefCell<Option<RaisedProblem>>,
    failing_writers: Cell<usize>,
    /// The first and the latest of the waits for a lock that have given up in a row.
    busy: Cell<Option<[Instant; 2]>>,
}

/// A part of the daemon that tries its write until it succeeds. Till then the outage goes on: on a
/// full disk the writes of others go through, and that is no recovery.
pub struct RetryingWriter {
    outage: Rc<DatabaseOutage>,
    is_failing: bool,
}

impl DatabaseOutage {
    pub fn new(problems: HealthProblems, alerts: AlertInbox) -> Self {
        Self {
            problems,
            alerts,
            ongoing: RefCell::default(),
            failing_writers: Cell::new(0),
            busy: Cell::new(None),
        }
    }

    pub fn writer(self: &Rc<Self>) -> RetryingWriter {
        RetryingWriter { outage: self.clone(), is_failing: false }
    }

    pub fn is_ongoing(&self) -> bool {
        self.ongoing.borrow().is_some()
    }

    pub(super) fn problem(&self) -> Option<HealthProblem> {
        self.ongoing.borrow().as_ref().map(|raised| raised.problem().clone())
    }

    /// Returns whether the outage begins with this.
    pub fn note_failure(&self, error: &store::StoreError) -> bool {
        if self.is_ongoing() {
            return false;
        }
        let what = match error {
            store::StoreError::Busy(_) => {
                let in_a_row =
                    self.busy.get().filter(|[_, latest]| latest.elapsed() < 3 * BUSY_PATIENCE);
                let since = in_a_row.map_or_else(Instant::now, |[first, _]| first);
                self.busy.set(Some([since, Instant::now()]));
                if since.elapsed() < BUSY_PATIENCE {
                    return false;
                }
                "is kept waiting by"
            }
            store::StoreError::Corrupt(_) => "cannot read",
            _ => "has lost",
        };
        // The error begins with "database", and then names it.
        let text = format!("the daemon {what} its {error}");
        self.ongoing.replace(Some(self.problems.raise(HeldUp::Everything, &text)));
        self.alerts.report(Incident::DatabaseLost { cause: &error.to_string() });
        true
    }

    /// Only a write ends an outage, since a locked or full database still answers reads.
    pub fn note_write(&self) {
        self.busy.set(None);
        if self.failing_writers.get() == 0 && self.ongoing.take().is_some() {
            self.alerts.report(Incident::DatabaseRecovered);
        }
    }
}

impl RetryingWriter {
    pub fn failed(&mut self) {
        if !std::mem::replace(&mut self.is_failing, true) {
            self.outage.failing_writers.update(|count| count + 1);
        }
    }

    pub fn succeeded(&mut self) {
        if self.stop_failing() {
            self.outage.note_write();
        }
    }

    fn stop_failing(&mut self) -> bool {
        let was_failing = std::mem::take(&mut self.is_failing);
        self.outage.failing_writers.update(|count| count - usize::from(was_failing));
        was_failing
    }
}

impl Drop for RetryingWriter {
    fn drop(&mut self) {
        self.stop_failing();
    }
}
