//! What is asked of the history, and the answer.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};

use crate::model::{
    Attempt, CopyOnWrite, Ending, JobState, NamedValues, Origin, Outcome, ParentCursor, Request,
    RequestId, RequestQueue, RunId, Skip, SkipReason, Successes, Task, Window,
};
use crate::time::{TICK, Time};

/// Where records come from: the store, or records that are already at hand.
pub trait RecordSource {
    type Error;

    /// It may give more than was asked for, but all from one moment.
    async fn records(&self, lookup: &Lookup) -> Result<impl Borrow<Records>, Self::Error>;
}

#[derive(Debug, Default)]
pub struct Lookup {
    /// Of each job: its state, its open run and its latest row, and for each range what
    /// [`JobRecords::success`], [`JobRecords::latest`] and [`JobRecords::request`] go by.
    pub jobs: BTreeMap<String, BTreeSet<WindowRange>>,
    /// A page of the rows that come after each cursor.
    pub news: BTreeMap<String, ParentCursor>,
    /// Every row whose window ends then or later, up to a limit.
    pub since: BTreeMap<String, Time>,
}

/// The occurrences from `from` up to, but not at, `until`, with one set of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WindowRange {
    pub variant: i64,
    pub from: Time,
    pub until: Time,
    /// Only a run for the occurrence at `from` counts, and none that an earlier schedule put
    /// after it. The rest of the range is for the first release's rows, which have no windows.
    pub is_one_window: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Records {
    jobs: HashMap<String, JobRecords>,
    /// Where the page of news ended, if it was full. Later rows may have gaps between them.
    pub news_end: Option<RunId>,
}

#[derive(Clone, Debug, Default)]
pub struct JobRecords {
    /// None until its instance has seen it.
    pub state: Option<CopyOnWrite<JobState>>,
    runs: BTreeMap<RunId, RunRecord>,
    open: Option<RunId>,
    /// The runs by variant and end of window.
    by_window: BTreeSet<(i64, Time, RunId)>,
    /// The runs that stand for several occurrences, by end of window.
    merged: BTreeSet<(Time, RunId)>,
    requests: BTreeMap<RequestId, Arc<Task>>,
    /// By whether it is a backfill's, its variant and its end.
    requests_by_window: BTreeSet<(bool, i64, Time, RequestId)>,
}

/// A row of the history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunRecord {
    pub id: RunId,
    pub outcome: Outcome,
    pub ended: Option<Time>,
    pub task: Arc<Task>,
    pub skipped: Option<SkipReason>,
    pub outputs: NamedValues,
}

impl RecordSource for Records {
    type Error = Infallible;

    async fn records(&self, _: &Lookup) -> Result<impl Borrow<Records>, Infallible> {
        Ok(self)
    }
}

/// The result of work that reads only from records at hand, and so never waits.
pub fn now_or_never<T>(work: impl Future<Output = Result<T, Infallible>>) -> T {
    match std::pin::pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(result)) => result,
        Poll::Pending => unreachable!("it has nothing to wait for"),
    }
}

impl Lookup {
    pub fn job(&mut self, name: &str) -> &mut BTreeSet<WindowRange> {
        self.jobs.entry(name.to_owned()).or_default()
    }
}

impl WindowRange {
    /// The one that it begins with, unless it takes in all time.
    pub fn occurrence(self) -> Option<Time> {
        Some(self.from).filter(|from| *from != Self::ALL.from)
    }

    /// Far outside any window, and still safe to reckon with.
    pub const ALL: Self = Self {
        variant: 0,
        from: Time::from_timestamp(-70_000_000_000, 0).expect("a time"),
        until: Time::from_timestamp(260_000_000_000, 0).expect("a time"),
        is_one_window: false,
    };

    /// Only as far as `time`.
    #[must_use]
    pub fn through(self, time: Time) -> Self {
        Self { until: self.until.min(time + TICK), ..self }
    }

    pub fn meets(self, window: Window) -> bool {
        window.first < self.until && self.from <= window.to
    }

    fn begins_in(self, task: &Task) -> bool {
        self.through(self.from).has(task)
    }

    pub fn has(self, task: &Task) -> bool {
        task.variant == self.variant && self.meets(task.window)
    }
}

impl Records {
    /// Empty for a job of which nothing is known.
    pub fn of(&self, job: &str) -> &JobRecords {
        static NONE: LazyLock<JobRecords> = LazyLock::new(JobRecords::default);
        self.jobs.get(job).unwrap_or(&NONE)
    }

    pub fn of_mut(&mut self, job: &str) -> &mut JobRecords {
        self.jobs.entry(job.to_owned()).or_default()
    }

    pub fn has(&self, job: &str) -> bool {
        self.jobs.contains_key(job)
    }

    /// Does nothing for a run of which there is no row.
    pub fn add_end(
        &mut self,
        job: &str,
        id: RunId,
        Ending { outcome, ended, outputs, .. }: &Ending,
    ) {
        let Some(run) = self.of(job).runs.get(&id).cloned() else { return };
        self.of_mut(job).add(RunRecord {
            outcome: *outcome,
            ended: Some(*ended),
            outputs: outputs.clone(),
            ..run
        });
    }

    pub fn highest_run(&self) -> RunId {
        self.jobs.values().filter_map(|job| Some(job.last()?.id)).max().unwrap_or(RunId(0))
    }
}

const LOWEST: RunId = RunId(i64::MIN);

impl JobRecords {
    /// In place of any row with its id.
    pub fn add(&mut self, run: RunRecord) {
        self.unindex(run.id);
        let Task { window, variant, .. } = *run.task;
        self.by_window.insert((variant, window.to, run.id));
        self.merged.extend(window.is_merged().then_some((window.to, run.id)));
        self.open =
            run.outcome.is_open().then_some(run.id).or(self.open.filter(|id| *id != run.id));
        self.runs.insert(run.id, run);
    }

    #[cfg(test)]
    pub fn remove(&mut self, id: RunId) {
        self.unindex(id);
        self.runs.remove(&id);
    }

    pub fn add_start(&mut self, id: RunId, attempt: &Attempt) {
        self.add(RunRecord {
            id,
            outcome: Outcome::Running,
            ended: None,
            task: attempt.task.clone(),
            skipped: None,
            outputs: NamedValues::new(),
        });
    }

    /// `id` is for a skip that needs a row of its own.
    pub fn add_skip(&mut self, id: RunId, skip: &Skip, now: Time) {
        let row = match self.last().filter(|last| skip.continues && last.skipped.is_some()) {
            Some(last) => {
                let window =
                    Window { to: last.task.window.to.max(skip.task.window.to), ..last.task.window };
                RunRecord {
                    task: Task { window, ..Task::clone(&last.task) }.into(),
                    ..last.clone()
                }
            }
            None => RunRecord {
                id,
                outcome: Outcome::Skipped,
                ended: None,
                task: skip.task.clone(),
                skipped: Some(skip.reason),
                outputs: NamedValues::new(),
            },
        };
        self.add(RunRecord { ended: Some(now), ..row });
    }

    pub fn set_request(&mut self, id: RequestId, request: Option<&Request>) {
        let key =
            |task: &Task| (id.queue == RequestQueue::Backfill, task.variant, task.window.to, id);
        if let Some(old) = self.requests.remove(&id) {
            self.requests_by_window.remove(&key(&old));
        }
        if let Some(task) = request.map(|request| &request.attempt.task) {
            self.requests_by_window.insert(key(task));
            self.requests.insert(id, task.clone());
        }
    }

    pub fn successes(&self) -> Successes {
        self.state.as_ref().map(|state| state.successes).unwrap_or_default()
    }

    pub fn open(&self) -> Option<&RunRecord> {
        self.runs.get(&self.open?)
    }

    /// The row with the highest id.
    pub fn last(&self) -> Option<&RunRecord> {
        self.runs.values().next_back()
    }

    pub fn after(&self, cursor: ParentCursor) -> impl Iterator<Item = &RunRecord> {
        self.runs.range(cursor.run..).map(|(_, run)| run).filter(move |run| run.is_after(cursor))
    }

    /// The latest that ends within the range; failing that, a merged one that covers its beginning.
    pub fn success(&self, range: WindowRange) -> Option<&RunRecord> {
        let is_success = |run: &&RunRecord| run.outcome == Outcome::Succeeded;
        let covering =
            || self.merged_beyond(range).find(is_success).filter(|run| range.begins_in(&run.task));
        self.within(range).find(is_success).or_else(covering)
    }

    /// As [`Self::success`], with any outcome.
    pub fn latest(&self, range: WindowRange) -> Option<&RunRecord> {
        // A run that was owed for long may reach back over occurrences that were skipped meanwhile.
        let covering = || {
            let any =
                self.merged_beyond(range).find(|run| run.skipped != Some(SkipReason::Overlap));
            let begun = || self.merged_beyond(range).find(|run| run.skipped.is_none());
            let covers = |run: &&RunRecord| range.begins_in(&run.task);
            any.filter(covers).or_else(|| begun().filter(covers))
        };
        self.within(range).next().or_else(covering)
    }

    /// The first of a backfill's, or of the others, that ends at `from` or later.
    pub fn request(&self, range: WindowRange, of_backfill: bool) -> Option<&Task> {
        let lowest = RequestId { queue: RequestQueue::Trigger, rank: i64::MIN };
        let (is_backfill, .., id) = self
            .requests_by_window
            .range((of_backfill, range.variant, range.from, lowest)..)
            .next()?;
        Some(&*self.requests[id]).filter(|task| *is_backfill == of_backfill && range.has(task))
    }

    /// Whether a run within the range is going or waits. What is left of a backfill counts only if asked.
    pub fn has_pending(&self, range: WindowRange, with_backfill: bool) -> bool {
        let state = self.state.as_deref();
        let retry = state.and_then(|state| state.retry.as_ref()).map(|retry| &retry.attempt.task);
        let owed = state.and_then(|state| {
            Some(Window { from: None, first: state.owed?.first, to: state.cursor })
        });
        // A trigger for a later occurrence may end before the merged window that takes this one in.
        let first = RequestId::by_window(RequestQueue::Window, Window::at(range.from));
        let merged = self.requests.range(first..).next().filter(|(id, _)| id.queue == first.queue);
        let going = self.open().map(|run| &run.task).into_iter().chain(retry);
        going.chain(merged.map(|(_, task)| task)).any(|task| range.has(task))
            || owed.is_some_and(|owed| range.variant == 0 && range.meets(owed))
            || self.request(range, false).is_some()
            || (with_backfill && self.request(range, true).is_some())
    }

    fn unindex(&mut self, id: RunId) {
        if let Some(old) = self.runs.get(&id) {
            self.by_window.remove(&(old.task.variant, old.task.window.to, id));
            self.merged.remove(&(old.task.window.to, id));
        }
    }

    /// The latest first.
    fn within(&self, range: WindowRange) -> impl Iterator<Item = &RunRecord> {
        let WindowRange { variant, from, until, is_one_window } = range;
        let keys =
            self.by_window.range((variant, from, LOWEST)..(variant, until.max(from), LOWEST));
        let counts = move |run: &&RunRecord| {
            !is_one_window || run.task.lacks_window || range.begins_in(&run.task)
        };
        keys.rev().map(|(.., id)| &self.runs[id]).filter(counts)
    }

    fn merged_beyond(&self, range: WindowRange) -> impl Iterator<Item = &RunRecord> {
        self.merged.range((range.until, LOWEST)..).map(|(_, id)| &self.runs[id])
    }
}

impl RunRecord {
    pub fn is_after(&self, cursor: ParentCursor) -> bool {
        let has_grown =
            self.skipped.is_some() && self.task.is_regular() && self.task.window.to > cursor.to;
        self.id > cursor.run || (self.id == cursor.run && has_grown)
    }

    /// It succeeded, or was not needed.
    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Succeeded || self.skipped == Some(SkipReason::NotNeeded)
    }

    /// It did not begin, and the file will be offered again for another window.
    pub fn left_its_file(&self) -> bool {
        let is_unbegun =
            self.outcome == Outcome::Unavailable || self.skipped == Some(SkipReason::FileChanged);
        is_unbegun && self.task.file.is_some() && self.task.is_regular() && !self.task.was_judged()
    }

    /// A backfill makes its steps' requests itself, and what was skipped for overlap is in the next run's window.
    pub fn concerns_steps(&self) -> bool {
        !self.task.only
            && self.task.origin != Origin::Backfill
            && self.skipped != Some(SkipReason::Overlap)
    }
}
