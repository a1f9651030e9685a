//! The steps that are due and have not happened yet, and which of them have stalled.
//!
//! Whatever stands between a due job and its process, or between a timeout and a run's end, is such
//! a step. Only the time that it takes is judged, so a cause that nobody foresaw is caught too.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::model::{InstanceId, RunId};

/// A job that has not been due again for so long is no longer taken to be held up.
const TIMED_OUT_KEPT: Duration = Duration::from_hours(25);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AwaitedStep {
    /// The node reads and obeys its commands.
    Obey,
    /// An instance decides what is due, and stores that.
    Decide,
    Begin,
    /// A run that was cancelled or has timed out ends.
    Stop,
    /// A run whose process has ended is known to be over.
    End,
}

impl AwaitedStep {
    fn patience(self) -> Duration {
        match self {
            // Longer than the store's own, even for a step that was slow before the database froze.
            Self::Obey | Self::Decide => Duration::from_secs(13),
            Self::Begin | Self::Stop | Self::End => Duration::from_secs(7),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Waiter {
    Node,
    Instance(InstanceId),
    Run { instance: InstanceId, run: RunId, job: String },
}

#[derive(Clone, Debug)]
pub(super) struct Wait {
    pub waiter: Waiter,
    pub step: AwaitedStep,
    pub since: Instant,
    /// As far as it is known.
    pub cause: Option<String>,
    /// The cause that it was reported with. It keeps that, so that it is reported once.
    pub reported: Option<String>,
}

#[derive(Clone, Default)]
pub struct Waits {
    table: Rc<RefCell<WaitTable>>,
    /// Has the waits judged before the next heartbeat.
    changed: Arc<Notify>,
}

#[derive(Default)]
struct WaitTable {
    waits: BTreeMap<u64, Wait>,
    trackers: u64,
    /// By job, a run that timed out before it could begin, and when. The next run's wait continues it.
    timed_out: BTreeMap<String, (Wait, Instant)>,
    /// What the store says that runs wait for.
    stored: BTreeMap<RunId, String>,
    /// The tracker of the latest run to have begun, and when. Runs begin in the order of their
    /// trackers, so later ones are moving up.
    front: Option<(u64, Instant)>,
}

/// Says which step its waiter waits for, if any.
pub struct ProgressTracker {
    waits: Waits,
    key: u64,
    waiter: Waiter,
}

impl Wait {
    /// The time that a run spends in a queue that moves does not count.
    fn move_up(&mut self, key: u64, front: Option<(u64, Instant)>) {
        if let Some((_, moved)) = front.filter(|(front, _)| key > *front)
            && self.step == AwaitedStep::Begin
            && self.cause.is_none()
        {
            self.since = self.since.max(moved);
        }
    }
}

impl Waits {
    pub fn new(changed: Arc<Notify>) -> Self {
        Self { table: Rc::default(), changed }
    }

    pub fn track(&self, waiter: Waiter) -> ProgressTracker {
        let mut table = self.table.borrow_mut();
        table.trackers += 1;
        ProgressTracker { waits: self.clone(), key: table.trackers, waiter }
    }

    /// Shows each wait to `look`, with the moment from which it counts as stalled.
    pub(super) fn review(&self, mut look: impl FnMut(&mut Wait, Instant)) {
        let WaitTable { waits, front, timed_out, .. } = &mut *self.table.borrow_mut();
        for (key, wait) in waits {
            if let (AwaitedStep::Begin, Waiter::Run { job, .. }, Some(_)) =
                (wait.step, &wait.waiter, &wait.cause)
                && let Some((earlier, ended)) = timed_out.remove(job)
            {
                wait.since = wait.since.checked_sub(ended - earlier.since).unwrap_or(earlier.since);
                wait.reported = earlier.reported;
            }
            wait.move_up(*key, *front);
            let stalls_at = wait.since + wait.step.patience();
            look(wait, stalls_at);
        }
    }

    /// The stalls that were cut short by a timeout, and so are not known to be over.
    pub(super) fn unresolved(&self, is_enabled: impl Fn(&str) -> bool) -> Vec<Wait> {
        let timed_out = &mut self.table.borrow_mut().timed_out;
        timed_out.retain(|job, (_, at)| is_enabled(job) && at.elapsed() < TIMED_OUT_KEPT);
        timed_out
            .values()
            .map(|(wait, _)| wait)
            .filter(|it| it.reported.is_some())
            .cloned()
            .collect()
    }

    pub fn stored(&self) -> BTreeMap<RunId, String> {
        self.table.borrow().stored.clone()
    }

    /// With no cause, the store says that the run does not wait.
    pub fn note_stored(&self, run: RunId, cause: Option<String>) {
        let stored = &mut self.table.borrow_mut().stored;
        match cause {
            Some(cause) => stored.insert(run, cause),
            None => stored.remove(&run),
        };
        self.changed.notify_one();
    }

    /// After the whole daemon has stood still, no step is to blame for the time that has passed.
    pub fn restart_clocks(&self) {
        self.review(|wait, _| wait.since = Instant::now());
    }
}

impl ProgressTracker {
    /// The time counts from the first of these calls for a step. A step that is held up by the
    /// cause of the one before goes on from there.
    pub fn expect(&self, step: AwaitedStep, cause: Option<String>) {
        let WaitTable { waits, front, .. } = &mut *self.waits.table.borrow_mut();
        if cause.is_some() && waits.get(&self.key).is_none_or(|wait| wait.cause != cause) {
            self.waits.changed.notify_one();
        }
        let is_same =
            |wait: &&mut Wait| wait.step == step || (cause.is_some() && wait.cause == cause);
        if let Some(wait) = waits.get_mut(&self.key).filter(is_same) {
            wait.move_up(self.key, *front);
            (wait.step, wait.cause) = (step, cause.or(wait.cause.take()));
        } else {
            let (waiter, since) = (self.waiter.clone(), Instant::now());
            waits.insert(self.key, Wait { waiter, step, since, cause, reported: None });
        }
    }

    pub fn cause(&self) -> Option<String> {
        self.waits.table.borrow().waits.get(&self.key)?.cause.clone()
    }

    /// The run's timeout has passed, and it has not begun.
    pub fn time_out(&self) {
        let table = &mut *self.waits.table.borrow_mut();
        if let (Entry::Occupied(wait), Waiter::Run { job, .. }) =
            (table.waits.entry(self.key), &self.waiter)
            && wait.get().step == AwaitedStep::Begin
        {
            table.timed_out.entry(job.clone()).or_insert((wait.remove(), Instant::now()));
            self.waits.changed.notify_one();
        }
    }

    /// The run has begun, and so the queue has moved.
    pub fn begin(&self) {
        let WaitTable { waits, front, .. } = &mut *self.waits.table.borrow_mut();
        let passed = front.map_or(0, |(front, _)| front);
        if passed < self.key
            && waits.get(&self.key).is_some_and(|wait| wait.step == AwaitedStep::Begin)
        {
            let now = Instant::now();
            for (key, wait) in waits.range_mut(passed..self.key) {
                wait.move_up(*key, Some((passed, now)));
            }
            *front = Some((self.key, now));
        }
    }

    /// Nothing is due.
    pub fn clear(&self) {
        let table = &mut *self.waits.table.borrow_mut();
        let Some(wait) = table.waits.remove(&self.key) else { return };
        let mut is_news = wait.cause.is_some() || wait.reported.is_some();
        if let (AwaitedStep::Begin, Waiter::Run { job, .. }) = (wait.step, wait.waiter) {
            is_news |= table.timed_out.remove(&job).is_some();
        }
        if is_news {
            self.waits.changed.notify_one();
        }
    }
}

impl Drop for ProgressTracker {
    fn drop(&mut self) {
        self.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_behind_others_that_are_beginning_has_not_stalled_but_one_that_they_pass_has() {
        let waits = Waits::default();
        let [passed, begun, behind] = [1, 2, 3].map(|run| {
            let (instance, run, job) = (InstanceId::default(), RunId(run), String::new());
            let tracker = waits.track(Waiter::Run { instance, run, job });
            tracker.expect(AwaitedStep::Begin, None);
            tracker
        });
        waits.review(|wait, _| wait.since -= Duration::from_secs(8));
        begun.begin();
        begun.clear();
        let stalled = || {
            let mut stalled = Vec::new();
            waits.review(|_, stalls_at| stalled.push(stalls_at <= Instant::now()));
            stalled
        };
        // Its time counts from when it was passed.
        assert_eq!(stalled(), [false, false]);
        waits.review(|wait, _| wait.since -= Duration::from_secs(8));
        assert_eq!(stalled(), [true, false]);
        drop((passed, behind));
    }

    #[test]
    fn a_stall_lasts_into_the_next_step_only_if_its_cause_does() {
        for (cause, lasts) in [("its shim is stopped", true), ("another", false)] {
            let waits = Waits::default();
            let tracker = waits.track(Waiter::Node);
            tracker.expect(AwaitedStep::End, Some("its shim is stopped".into()));
            waits.review(|wait, _| wait.since -= Duration::from_secs(8));
            tracker.expect(AwaitedStep::Stop, Some(cause.into()));
            let mut stalled = Vec::new();
            waits.review(|wait, stalls_at| stalled.push((wait.step, stalls_at <= Instant::now())));
            assert_eq!(stalled, [(AwaitedStep::Stop, lasts)]);
        }
    }
}
