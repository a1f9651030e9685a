//! One job's rounds: scan, offer what is ready, move what is over, and rest.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, sleep_until};
use tracing::{error, info};

use super::inventory::Inventory;
use super::notifier::FolderListener;
use super::{FolderNotifier, listing, moving};
use crate::health::{HealthProblems, RaisedProblem};
use crate::host;
use crate::model::{FileName, FileOffer, HeldUp, JobKey, NamedValues, Window};
use crate::pipeline::{RunRecord, StepProgress, Timelines, survey};
use crate::runtime::on_a_thread;
use crate::schedule::WatchRule;
use crate::settings::Settings;
use crate::store::{HandledFile, Store, StoreError};
use crate::time::Time;

/// Between the scans of a folder in which nothing happens.
const USUAL_REST: Duration = Duration::from_secs(2);
/// Such a rest is also at least this many times the processor time of the last round.
const IDLE_REST_FACTOR: u32 = 200;
/// The same two, while files come and go.
const SHORTEST_REST: Duration = Duration::from_millis(100);
const BUSY_REST_FACTOR: u32 = 4;
/// A folder that gives no answer for so long is reported.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
const MOVES_AT_A_TIME: u32 = 100;
/// A handled file is forgotten once it has been missing for between half of this and all of it.
const FORGET_AFTER: crate::time::Duration = crate::time::Duration::days(90);

#[derive(Clone)]
pub struct WatchServices {
    pub settings: watch::Receiver<Arc<Settings>>,
    pub problems: HealthProblems,
    pub notifier: Arc<FolderNotifier>,
}

pub struct FolderWatcher {
    job: String,
    rule: Arc<WatchRule>,
    services: WatchServices,
    inventory: Inventory,
    listener: Arc<FolderListener>,
    last_offer: Option<FileOffer>,
    /// When the handled files that have long been missing are next forgotten.
    forget_at: Instant,
    /// The processor time that this round has taken on threads.
    cpu: Duration,
    problem: Option<RaisedProblem>,
}

#[derive(Default)]
struct FolderScan {
    offer: FileOffer,
    /// When the next file will have settled.
    next_settled: Option<Instant>,
    /// Why it had to leave out a part of the folder.
    fault: Option<String>,
}

struct FinishedFile {
    handled: HandledFile,
    /// Whether all its steps did. None if the history no longer tells.
    has_succeeded: Option<bool>,
}

enum RoundError {
    /// It is left to the instances to report.
    Store,
    /// As the rest of "JOB cannot …".
    Folder(String),
}

impl From<StoreError> for RoundError {
    fn from(_: StoreError) -> Self {
        Self::Store
    }
}

impl FolderWatcher {
    pub fn new(job: String, rule: Arc<WatchRule>, services: WatchServices) -> Self {
        let listener = Arc::new(FolderListener { rule: rule.clone(), changed: Notify::new() });
        // Not at once, when a mount may be yet to come.
        let forget_at = Instant::now() + Duration::from_hours(1);
        Self {
            job,
            rule,
            services,
            inventory: Inventory::default(),
            listener,
            last_offer: None,
            forget_at,
            cpu: Duration::ZERO,
            problem: None,
        }
    }

    pub async fn run(mut self, store: &Store, send: impl Fn(JobKey, FileOffer)) {
        loop {
            let round = self.round(store, &send).await;
            let (cpu, now) = (std::mem::take(&mut self.cpu), Instant::now());
            let next = match round {
                Ok(next) => {
                    self.problem = None;
                    next
                }
                Err(RoundError::Folder(cause)) => {
                    self.report(&cause);
                    None
                }
                Err(RoundError::Store) => None,
            };
            let usual = now + USUAL_REST.max(cpu * IDLE_REST_FACTOR);
            // A move that fails is a change in the folder too.
            let shortest = if self.problem.is_some() { USUAL_REST } else { SHORTEST_REST };
            sleep(shortest.max(cpu * BUSY_REST_FACTOR)).await;
            tokio::select! {
                () = self.listener.changed.notified() => {}
                () = sleep_until(next.map_or(usual, |next| next.min(usual)).into()) => {}
            }
        }
    }

    /// Returns when the next round is due, if sooner than usual.
    async fn round(
        &mut self,
        store: &Store,
        send: &impl Fn(JobKey, FileOffer),
    ) -> Result<Option<Instant>, RoundError> {
        let job = store.job_key(&self.job).await?.ok_or(RoundError::Store)?;
        let FolderScan { offer, next_settled: mut next, fault } = self.scan(store, job).await?;
        let is_new = self.last_offer.as_ref() != Some(&offer);
        // Again while there is anything, since a step that fails loses its input.
        if is_new || offer != FileOffer::default() {
            send(job, offer.clone());
        }
        self.last_offer = Some(offer);
        if self.move_finished(store, job).await? || is_new {
            next = Some(Instant::now());
        }
        if let Some(cause) = fault {
            return Err(RoundError::Folder(format!("see all of its files: {cause}")));
        } else if Instant::now() >= self.forget_at {
            self.forget_missing(store, job).await?;
            self.forget_at = Instant::now() + Duration::from_hours(24);
        }
        Ok(next)
    }

    async fn scan(&mut self, store: &Store, job: JobKey) -> Result<FolderScan, RoundError> {
        let (notifier, listener) = (self.services.notifier.clone(), self.listener.clone());
        let listed_at = Instant::now();
        let list = move |rule: &WatchRule, inventory: &mut Inventory, progress: &AtomicU64| {
            let listed =
                listing::list(rule, |folder| notifier.follow(folder, &listener), progress)?;
            let asked = inventory.update(listed.files);
            Ok(((!asked.is_empty() || inventory.has_unhandled()).then_some(asked), listed.fault))
        };
        let (asked, fault) = self
            .run_blocking(list)
            .await?
            .map_err(|cause: String| RoundError::Folder(format!("start: {cause}")))?;
        let Some(asked) = asked else { return Ok(FolderScan { fault, ..FolderScan::default() }) };
        let handled = store.handled_files(job, &asked).await?;
        self.run_blocking(move |rule, inventory, progress| {
            inventory.learn(&asked, &handled);
            let (offer, next_settled) = inventory.offer(rule, listed_at, progress);
            FolderScan { offer, next_settled, fault }
        })
        .await
    }

    /// Returns whether there were any.
    async fn move_finished(&mut self, store: &Store, job: JobKey) -> Result<bool, RoundError> {
        if self.rule.move_to.is_none() && self.rule.move_failed_to.is_none() {
            return Ok(false);
        }
        let (mut gone, mut staying, mut failure) = (Vec::new(), Vec::new(), None);
        let mut finished = self.finished(store, job, Time::UNIX_EPOCH).await?.into_iter();
        while let Some(FinishedFile { handled, has_succeeded }) = finished.next() {
            let (to, last) = (has_succeeded.and_then(|it| self.rule.destination(it)), handled.to);
            match self.take_away(&handled, to).await? {
                Ok(true) => gone.push(handled),
                // It may only be out of reach, and must not run again when it is back.
                Ok(false) => staying.push(handled),
                Err(cause) => failure = failure.or(Some(cause)),
            }
            // Those that cannot be moved must not hold up the rest.
            if finished.len() == 0 && gone.is_empty() && staying.is_empty() {
                finished = self.finished(store, job, last).await?.into_iter();
            }
        }
        let has_any = !gone.is_empty() || !staying.is_empty();
        if has_any {
            store.note_moves(job, &gone, &staying).await?;
        }
        failure.map_or(Ok(has_any), |cause| Err(RoundError::Folder(cause)))
    }

    /// Returns whether it went, or what kept it.
    async fn take_away(
        &mut self,
        handled: &HandledFile,
        to: Option<PathBuf>,
    ) -> Result<Result<bool, String>, RoundError> {
        let Some(to) = to else { return Ok(Ok(false)) };
        let (file, name) = (handled.file.clone(), &handled.file.name);
        let failed = format!("move {name} to {}", to.display());
        let moved = self
            .run_blocking(move |rule, _, progress| moving::take_away(rule, &file, &to, progress))
            .await?;
        if let Ok(Some(path)) = &moved {
            let (job, file, to) = (&self.job, name.to_string(), path.display().to_string());
            info!(event = "file.moved", job, file, to, "moved {name} to {to}");
            self.inventory.forget(name);
        }
        Ok(moved.map(|path| path.is_some()).map_err(|error| format!("{failed}: {error}")))
    }

    /// The next files to be moved whose steps have all ended for good. One page is enough, since
    /// steps take their files in order.
    async fn finished(
        &self,
        store: &Store,
        job: JobKey,
        after: Time,
    ) -> Result<Vec<FinishedFile>, StoreError> {
        let files = store.files_to_move(job, after, MOVES_AT_A_TIME).await?;
        let graph = self.services.settings.borrow().pipelines.clone();
        let Some(root) = graph.get(&self.job).filter(|_| !files.is_empty()) else {
            return Ok(Vec::new());
        };
        let steps: BTreeSet<_> =
            root.downstream().into_iter().filter(|step| step.root() == root).collect();
        let windows: Vec<_> = files.iter().map(|file| Window::at(file.to)).collect();
        let timelines = Timelines::read(store, &root.pipeline(), host::now()).await?;
        let progress =
            survey(store, root, &NamedValues::new(), &windows, &steps, &timelines).await?;
        let is_over =
            |(_, steps): &(_, Vec<StepProgress>)| steps.iter().all(|step| !step.is_pending);
        let finished = |(handled, steps): (_, Vec<StepProgress>)| {
            let runs = steps.iter().filter_map(|step| step.run.as_ref());
            let has_succeeded = runs.map(RunRecord::is_ok).reduce(|a, b| a && b);
            FinishedFile { handled, has_succeeded }
        };
        Ok(files.into_iter().zip(progress).filter(is_over).map(finished).collect())
    }

    async fn forget_missing(&self, store: &Store, job: JobKey) -> Result<(), StoreError> {
        let (now, mut last) = (host::now(), FileName(String::new()));
        loop {
            let unseen = store.files_unseen_since(job, now - FORGET_AFTER / 2, &last).await?;
            let Some(name) = unseen.last() else { return Ok(()) };
            last = name.clone();
            let (present, absent): (Vec<_>, Vec<_>) =
                unseen.into_iter().partition(|name| self.inventory.has(name));
            store.note_seen(job, &present, now, &absent, now - FORGET_AFTER).await?;
        }
    }

    /// Runs `work` on a thread. Waits for as long as it takes, but reports if it makes no progress.
    async fn run_blocking<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&WatchRule, &mut Inventory, &AtomicU64) -> T + Send + 'static,
    ) -> Result<T, RoundError> {
        let (rule, mut inventory) = (self.rule.clone(), std::mem::take(&mut self.inventory));
        let progress = Arc::<AtomicU64>::default();
        let its_progress = progress.clone();
        let mut working = std::pin::pin!(on_a_thread(move || {
            let result = work(&rule, &mut inventory, &its_progress);
            let cpu = clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default();
            (result, inventory, cpu)
        }));
        loop {
            let before = progress.load(Ordering::Relaxed);
            if let Ok(done) = tokio::time::timeout(STALL_TIMEOUT, &mut working).await {
                let (result, inventory, cpu) =
                    done.ok_or(RoundError::Folder("start: its scan has crashed".into()))?;
                (self.inventory, self.cpu) = (inventory, self.cpu.saturating_add(cpu));
                return Ok(result);
            } else if progress.load(Ordering::Relaxed) == before {
                self.report(&format!(
                    "start: {}, or a folder that its files go to, does not answer",
                    self.rule.folder.display()
                ));
            }
        }
    }

    fn report(&mut self, cause: &str) {
        let (job, text) = (&self.job, format!("{} cannot {cause}", self.job));
        if self.problem.as_ref().is_none_or(|it| it.problem().text != crate::log::printable(&text))
        {
            error!(event = "watch.failed", job, critical = true, lasting = true, "{text}");
            self.problem =
                Some(self.services.problems.raise(HeldUp::Jobs(vec![job.clone()]), &text));
        }
    }
}
