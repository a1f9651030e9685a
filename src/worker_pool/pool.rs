//! One queue's workers. They have a thread and connections of their own, so that a busy queue
//! delays no job, and a busy daemon no renewal.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tracing::{debug, info, warn};

use crate::alert::{AlertInbox, Incident};
use crate::health::{HealthProblems, RaisedProblem};
use crate::model::{HeldUp, QueueWorkers};
use crate::queue::guard::{CommandSetup, StderrMode};
use crate::queue::{Control, Error, Event, Options, Queue, Result, excerpt};
use crate::settings::Settings;

/// Workers that have ended start again with the first heartbeat after this.
const RESTART_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct WorkerPool {
    workers: QueueWorkers,
    /// Waiting for items takes a connection. Without one, each heartbeat has a look.
    follows: bool,
    control: Control,
    is_stopping: bool,
    /// Some while the thread runs, which sets it as it ends.
    ending: Option<Arc<OnceLock<Result<()>>>>,
    paused_until: Instant,
    has_recorded: Arc<AtomicBool>,
    /// Raised once, and until the workers record something again.
    problem: Option<RaisedProblem>,
}

impl WorkerPool {
    pub fn new(workers: &QueueWorkers, settings: &Settings) -> Self {
        let (queue, count) = (&*workers.name, workers.terms.workers);
        info!(event = "queue.started", queue, workers = count, "working on queue {queue}");
        Self {
            workers: workers.clone(),
            follows: !settings.close_database,
            control: Control::default(),
            is_stopping: false,
            ending: None,
            paused_until: Instant::now(),
            has_recorded: Arc::default(),
            problem: None,
        }
    }

    pub fn is_among(&self, wanted: &[QueueWorkers], settings: &Settings) -> bool {
        !self.is_stopping
            && self.follows != settings.close_database
            && wanted.contains(&self.workers)
    }

    /// Takes note of what the thread has done since the last time.
    pub fn check(&mut self, problems: &HealthProblems, alerts: &AlertInbox) {
        if self.has_recorded.swap(false, Ordering::Relaxed) {
            self.problem = None;
        }
        let Some(ending) = self.ending.take_if(|ending| ending.get().is_some()) else { return };
        self.paused_until = Instant::now() + RESTART_PAUSE;
        // The daemon says for itself when the database is away.
        if let (Some(Err(Error::Refused(cause))), None) = (ending.get(), &self.problem) {
            let queue = &*self.workers.name;
            let text = format!("queue {queue} cannot be worked: {cause}");
            alerts.report(Incident::QueueFailed { queue, message: &text });
            self.problem = Some(problems.raise(HeldUp::Nothing, &text));
        }
    }

    /// Returns whether it is still at work.
    pub fn stop(&mut self, at_once: bool) -> bool {
        let queue = &*self.workers.name;
        if at_once {
            self.control.abandon();
        }
        if self.ending.is_none() {
            info!(event = "queue.stopped", queue, "no longer working on queue {queue}");
        } else if !std::mem::replace(&mut self.is_stopping, true) {
            self.control.finish();
            info!(event = "queue.stopping", queue, "waiting for the running items of {queue}");
        }
        self.ending.is_some()
    }

    pub fn start_if_due(&mut self, settings: &Settings, ended: &Arc<Notify>) {
        if self.ending.is_some() || Instant::now() < self.paused_until {
            return;
        }
        let ending = self.ending.insert(Arc::default()).clone();
        let (work, its_ending, its_ended) = (self.work(settings), ending.clone(), ended.clone());
        let spawned = std::thread::Builder::new().name("queue".into()).spawn(move || {
            let crashed = |_| Err(Error::Refused("its workers crashed".into()));
            let _ = its_ending.set(catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed));
            its_ended.notify_one();
        });
        if let Err(cause) = spawned {
            let _ = ending.set(Err(Error::Refused(format!("cannot start a thread: {cause}"))));
            ended.notify_one();
        }
    }

    fn work(&self, settings: &Settings) -> impl FnOnce() -> Result<()> + use<> {
        let QueueWorkers { name, command, dir, mut env, terms } = self.workers.clone();
        let (database, company) = (settings.database.clone(), settings.company.clone());
        env.push(("LANCIO_COMPANY".into(), company.clone()));
        env.push(("LANCIO_CONFIG".into(), settings.file.display().to_string()));
        let setting =
            CommandSetup { template: command, dir: Some(dir), env, stderr: StderrMode::Kept };
        let (queue, has_recorded) = (name.clone(), self.has_recorded.clone());
        let options = Options {
            terms,
            follow: self.follows,
            control: self.control.clone(),
            on_event: Arc::new(move |event| {
                has_recorded.fetch_or(matches!(event, Event::Recorded(_)), Ordering::Relaxed);
                log(&queue, event);
            }),
        };
        move || {
            let queue = Queue::at(database, &company, &name)?;
            queue.create()?;
            queue.work_with(&options, &setting).map(drop)
        }
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.control.abandon();
    }
}

fn log(queue: &str, event: Event) {
    match event {
        Event::Recorded(items) => debug!(event = "queue.recorded", queue, items, "{event}"),
        Event::Failed { item, .. } => {
            warn!(event = "item.failed", queue, item = excerpt(item), "{event}");
        }
        Event::Interrupted { item } => {
            warn!(event = "item.interrupted", queue, item = excerpt(item), "{event}");
        }
        Event::Reclaimed { worker, items } => {
            warn!(event = "queue.reclaimed", queue, worker, items, "{event}");
        }
        Event::Evicted => warn!(event = "queue.evicted", queue, "{event}"),
        Event::DatabaseLost { .. } | Event::DatabaseRecovered => {
            debug!(event = "queue.database", queue, "{event}");
        }
    }
}
