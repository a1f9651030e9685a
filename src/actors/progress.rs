//! Sees to it that no problem is silent: judges the node's progress, and tells `health`, `why` and
//! the alerts. The heartbeat wakes it, and it has a timer only while a step is overdue.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use actix::prelude::*;

use super::mailbox::Wake;
use super::node::Node;
use super::pacing::{ActorTimer, SingleFlight};
use crate::alert::Incident;
use crate::health::{AwaitedStep, ProgressMonitor};
use crate::model::{JobOverrides, RunId};

/// Changes that come together are judged together.
const DEBOUNCE: Duration = Duration::from_millis(200);
/// A heartbeat that comes so late shows that the whole daemon stood still.
const FROZEN: Duration = Duration::from_secs(10);

pub(super) struct ProgressActor {
    node: Rc<Node>,
    monitor: ProgressMonitor,
    /// When the next heartbeat will wake it, at the latest.
    expected: Instant,
    timer: ActorTimer,
    storing: SingleFlight,
}

impl ProgressActor {
    pub fn new(node: Rc<Node>) -> Self {
        let monitor =
            ProgressMonitor::new(node.problems.clone(), node.waits.clone(), node.outage.clone());
        let (timer, storing) = Default::default();
        Self { node, monitor, expected: Instant::now(), timer, storing }
    }

    fn judge(&mut self, ctx: &mut Context<Self>) {
        let (node, now) = (self.node.clone(), Instant::now());
        let heartbeat = node.heartbeat().to_std().unwrap_or_default();
        let late =
            now.saturating_duration_since(std::mem::replace(&mut self.expected, now + heartbeat));
        if late >= FROZEN {
            node.waits.restart_clocks();
            node.alerts.report(Incident::DaemonFrozen { seconds: late.as_secs() });
        }

        let enabled = LazyCell::new(|| enabled_jobs(&node));
        let report =
            self.monitor.judge(now, |step| likely_cause(&node, step), |job| enabled.contains(job));
        if let Some(problems) = &report.to_alert {
            node.alerts.set_problems(&node.only, problems);
        }
        self.store_waiting(&report.waiting, ctx);
        // The next heartbeat will do for a step that has only just fallen due.
        let next = report.next_stall.filter(|next| *next < self.expected);
        self.timer.set(next.map(|next| (next - now).max(DEBOUNCE)), ctx, Self::judge);
    }

    fn store_waiting(&mut self, waiting: &BTreeMap<RunId, String>, ctx: &mut Context<Self>) {
        let (node, stored) = (self.node.clone(), self.node.waits.stored());
        if stored == *waiting || node.outage.is_ongoing() || !self.storing.begin() {
            return;
        }
        let runs: BTreeSet<_> = stored.keys().chain(waiting.keys()).copied().collect();
        let changed = runs.into_iter().filter(|run| stored.get(run) != waiting.get(run));
        let changes: Vec<_> = changed.map(|run| (run, waiting.get(&run).cloned())).collect();
        let storing = async move {
            if node.store.note_waiting(&changes).await.is_ok() {
                for (run, cause) in changes {
                    node.waits.note_stored(run, cause);
                }
            }
        };
        ctx.spawn(storing.into_actor(self).map(|(), this, ctx| {
            if this.storing.end() {
                this.judge(ctx);
            }
        }));
    }
}

fn enabled_jobs(node: &Node) -> HashSet<String> {
    let (settings, overrides) = (node.settings(), node.folder.controls().overrides);
    let set = |name| overrides.get(name).and_then(|it: &JobOverrides| it.enabled);
    let enabled = settings.jobs.iter().filter(|job| set(&job.name).unwrap_or(job.enabled));
    enabled.map(|job| job.name.clone()).collect()
}

fn likely_cause(node: &Node, step: AwaitedStep) -> String {
    match step {
        AwaitedStep::Obey if node.view().is_reloading => {
            "a reload has not finished reading the files".into()
        }
        AwaitedStep::Obey => "they cannot be read from the database, or answered there".into(),
        AwaitedStep::Decide if !node.has_control_state() => {
            "the daemon has not finished starting".into()
        }
        AwaitedStep::Decide => "its decisions do not reach the database".into(),
        AwaitedStep::Begin | AwaitedStep::Stop | AwaitedStep::End => node.keeper.condition(),
    }
}

impl Actor for ProgressActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let node = self.node.clone();
        node.mailboxes.progress.attach(ctx);
        let listen = async move {
            loop {
                node.problems.changed.notified().await;
                tokio::time::sleep(DEBOUNCE).await;
                node.mailboxes.progress.wake();
            }
        };
        ctx.spawn(listen.into_actor(self));
    }
}

impl Handler<Wake> for ProgressActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.judge(ctx);
    }
}
