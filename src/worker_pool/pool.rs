//! One queue's workers. They have a thread and connections of their own, so that a busy queue
//! delays no job, and a busy daemon no renewal.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tracing::info;

use super::activity::{PoolActivity, log};
use crate::alert::{AlertInbox, Incident};
use crate::health::{HealthProblems, RaisedProblem};
use crate::model::{HeldUp, QueueWorkers};
use crate::queue::guard::{CommandSetup, StderrMode};
use crate::queue::{Control, Error, Options, Queue, Result};
use crate::settings::Settings;

/// Workers that have ended start again with the first heartbeat after this.
const RESTART_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct WorkerPool {
    workers: QueueWorkers,
    withheld: Vec<String>,
    /// Whether the workers wait for new items, which keeps a connection open. If not, each
    /// heartbeat starts them again.
    follows: bool,
    control: Control,
    is_stopping: bool,
    /// Some while the thread runs, which sets it as it ends.
    ending: Option<Arc<OnceLock<Result<()>>>>,
    paused_until: Instant,
    activity: Arc<Mutex<PoolActivity>>,
    /// Raised while an item is stuck.
    stuck: Option<RaisedProblem>,
    /// Raised once, and until the workers record something again.
    problem: Option<RaisedProblem>,
}

impl WorkerPool {
    pub fn new(workers: &QueueWorkers, settings: &Settings) -> Self {
        let (queue, count) = (&*workers.name, workers.terms.workers);
        info!(event = "queue.started", queue, workers = count, "working on queue {queue}");
        Self {
            workers: workers.clone(),
            withheld: settings.withheld.clone(),
            follows: !settings.close_database,
            control: Control::default(),
            is_stopping: false,
            ending: None,
            paused_until: Instant::now(),
            activity: Arc::default(),
            stuck: None,
            problem: None,
        }
    }

    pub fn is_among(&self, wanted: &[QueueWorkers], settings: &Settings) -> bool {
        !self.is_stopping
            && self.follows != settings.close_database
            && self.withheld == settings.withheld
            && wanted.contains(&self.workers)
    }

    /// Takes note of what the thread has done since the last time.
    pub fn check(&mut self, problems: &HealthProblems, alerts: &AlertInbox) {
        let (queue, mut activity) = (&*self.workers.name, lock(&self.activity));
        if std::mem::take(&mut activity.has_recorded) {
            self.problem = None;
        }
        if let Some(message) = &activity.take_failures(queue) {
            alerts.report(Incident::ItemsFailed { queue, message });
        }
        match &activity.stuck_item(queue, self.workers.stuck_after) {
            Some(message) if self.stuck.is_none() => {
                alerts.report(Incident::ItemStuck { queue, message });
                self.stuck = Some(problems.raise(HeldUp::Nothing, message));
            }
            Some(_) => {}
            None => self.stuck = None,
        }
        let Some(ending) = self.ending.take_if(|ending| ending.get().is_some()) else { return };
        self.paused_until = Instant::now() + RESTART_PAUSE;
        // The daemon says for itself when the database is away.
        if let (Some(Err(Error::Refused(cause))), None) = (ending.get(), &self.problem) {
            let text = format!("the workers of queue {queue} cannot run: {cause}");
            self.problem = Some(problems.raise(HeldUp::Nothing, &text));
            alerts.report(Incident::QueueFailed { queue, message: &text });
        }
    }

    /// Returns whether it is still at work.
    pub fn stop(&mut self, now_or_never: bool) -> bool {
        let queue = &*self.workers.name;
        if now_or_never {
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

    pub fn start_if_due(&mut self, settings: &Settings, changed: &Arc<Notify>) {
        if self.ending.is_some() || Instant::now() < self.paused_until {
            return;
        }
        let ending = self.ending.insert(Arc::default()).clone();
        let work = self.work(settings, changed.clone());
        let (its_ending, on_end) = (ending.clone(), changed.clone());
        let spawned = std::thread::Builder::new().name("queue".into()).spawn(move || {
            let crashed = |_| Err(Error::Refused("its workers crashed".into()));
            let _ = its_ending.set(catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed));
            on_end.notify_one();
        });
        if let Err(cause) = spawned {
            let _ = ending.set(Err(Error::Refused(format!("cannot start a thread: {cause}"))));
            changed.notify_one();
        }
    }

    fn work(
        &self,
        settings: &Settings,
        changed: Arc<Notify>,
    ) -> impl FnOnce() -> Result<()> + use<> {
        let QueueWorkers { name, mut command, terms, rate, .. } = self.workers.clone();
        let (database, company) = (settings.database.clone(), settings.company.clone());
        command.env = settings.env_with(&command.env, [("LANCIO_COMPANY".into(), company.clone())]);
        let setup =
            CommandSetup { command, withheld: self.withheld.clone(), stderr: StderrMode::Kept };
        let (queue, activity) = (name.clone(), self.activity.clone());
        let options = Options {
            terms,
            follow: self.follows,
            control: self.control.clone(),
            on_event: Arc::new(move |event| {
                log(&queue, event);
                if lock(&activity).note(event) {
                    changed.notify_one();
                }
            }),
        };
        move || {
            let queue = Queue::at(database, &company, &name)?;
            queue.create()?;
            queue.set_rate(rate.as_ref())?;
            queue.work_with(&options, &setup).map(drop)
        }
    }
}

fn lock(activity: &Mutex<PoolActivity>) -> MutexGuard<'_, PoolActivity> {
    activity.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.control.abandon();
    }
}
