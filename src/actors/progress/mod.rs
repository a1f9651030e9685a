//! Sees to it that no trouble is silent: judges the node's progress, and tells `health`, `why` and
//! the alerts. The heartbeat wakes it, and it has a timer only while a step is overdue.

mod stalls;
mod waits;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use tracing::{error, info};

pub(super) use waits::{Step, Subject, Tracker, Waits};

use super::Wake;
use super::node::Node;
use crate::model::{HealthProblem, HeldUp, JobOverrides, RunId};
use stalls::Stalls;
use waits::Wait;

/// Changes that come together are judged together.
const GATHERING: Duration = Duration::from_millis(200);
/// A run that has not begun after so long is stored as waiting, for SQL and for other hosts.
const SLOW_BEGINNING: Duration = Duration::from_millis(500);
/// By then, a trouble that has outlasted the last daemon has shown itself again.
const SETTLING: Duration = Duration::from_secs(14);
/// A heartbeat that comes so late shows that the whole daemon stood still.
const FROZEN: Duration = Duration::from_secs(10);

pub(super) struct ProgressActor {
    node: Rc<Node>,
    started: Instant,
    /// When it is sure to be woken again.
    expected: Instant,
    timer: Option<SpawnHandle>,
    /// As the alerts have them; none until they have been told.
    told: Option<BTreeMap<String, HealthProblem>>,
    is_storing: bool,
}

impl ProgressActor {
    pub fn new(node: Rc<Node>) -> Self {
        let started = Instant::now();
        Self { node, started, expected: started, timer: None, told: None, is_storing: false }
    }

    fn judge(&mut self, ctx: &mut Context<Self>) {
        let now = Instant::now();
        self.notice_a_freeze(now);
        let raised = self.node.troubles.raised();
        let (mut stalls, mut waiting, mut next) = (Stalls::default(), BTreeMap::new(), None);
        self.node.waits.review(|wait, stalls_at| {
            if let (Step::Begin, Subject::Run { run, .. }) = (wait.step, &wait.subject)
                && (wait.cause.is_some() || now >= wait.since + SLOW_BEGINNING)
            {
                waiting
                    .insert(*run, wait.cause.clone().unwrap_or("it waits for the keeper".into()));
            }
            if is_explained(wait, &raised) {
                // It needs a moment to get on once that is over.
                wait.since = now;
            } else if now >= stalls_at {
                let cause =
                    wait.cause.clone().unwrap_or_else(|| likely_cause(&self.node, wait.step));
                stalls.add(wait, cause);
            } else {
                next = Some(next.unwrap_or(stalls_at).min(stalls_at));
            }
        });
        self.node.troubles.set_stalls(stalls.troubles().map(|(_, trouble)| trouble).collect());
        // They hold up nothing now, but an all-clear would be false.
        let enabled = LazyCell::new(|| enabled_jobs(&self.node));
        for mut wait in self.node.waits.unresolved(|job| enabled.contains(job)) {
            let cause = wait.cause.clone().or(wait.reported.clone()).unwrap_or_default();
            stalls.add(&mut wait, cause);
        }

        // The database has an alert of its own, and what holds up nothing is a plain event.
        let database =
            self.node.database_trouble.borrow().as_ref().map(|raised| raised.trouble().clone());
        let is_alerted =
            |it: &HealthProblem| it.holds_up != HeldUp::Nothing && Some(it) != database.as_ref();
        let raised =
            raised.into_iter().filter(is_alerted).map(|trouble| (trouble.text.clone(), trouble));
        self.tell_alerts(&merged(raised.chain(stalls.troubles())), now);
        self.tell_store(&waiting, ctx);

        // The next heartbeat will do for a step that has only just fallen due.
        let next = next.filter(|next| *next < self.expected);
        let timer = next.map(|next| ctx.run_later((next - now).max(GATHERING), Self::judge));
        std::mem::replace(&mut self.timer, timer).map(|earlier| ctx.cancel_future(earlier));
    }

    fn notice_a_freeze(&mut self, now: Instant) {
        let heartbeat = self.node.heartbeat().to_std().unwrap_or_default();
        let late =
            now.saturating_duration_since(std::mem::replace(&mut self.expected, now + heartbeat));
        if late >= FROZEN {
            self.node.waits.begin_again();
            let duration = late.as_secs();
            error!(
                event = "daemon.frozen",
                duration,
                critical = true,
                "nothing could start for over {duration}s, since the daemon was frozen"
            );
        }
    }

    fn tell_alerts(&mut self, troubles: &BTreeMap<String, HealthProblem>, now: Instant) {
        let is_news = match &self.told {
            Some(told) => told != troubles,
            None => !troubles.is_empty() || now >= self.started + SETTLING,
        };
        if is_news {
            self.node.tell_of_troubles(troubles);
            let earlier = self.told.replace(troubles.clone()).into_iter().flatten();
            for (_, HealthProblem { text, .. }) in
                earlier.filter(|(name, _)| !troubles.contains_key(name))
            {
                info!(event = "trouble.cleared", "this is over: {text}");
            }
        }
    }

    fn tell_store(&mut self, waiting: &BTreeMap<RunId, String>, ctx: &mut Context<Self>) {
        let stored = self.node.waits.stored();
        if self.is_storing || stored == *waiting || self.node.database_is_away() {
            return;
        }
        let runs: BTreeSet<_> = stored.keys().chain(waiting.keys()).copied().collect();
        let changed = runs.into_iter().filter(|run| stored.get(run) != waiting.get(run));
        let changes: Vec<_> = changed.map(|run| (run, waiting.get(&run).cloned())).collect();
        let node = self.node.clone();
        let storing = async move {
            if node.store.note_waiting(&changes).await.is_ok() {
                for (run, cause) in changes {
                    node.waits.note_stored(run, cause);
                }
            }
        };
        self.is_storing = true;
        ctx.spawn(storing.into_actor(self).map(|(), this, _| this.is_storing = false));
    }
}

/// Those with one name make one alert, which concerns the jobs of them all.
fn merged(
    troubles: impl Iterator<Item = (String, HealthProblem)>,
) -> BTreeMap<String, HealthProblem> {
    let mut merged = BTreeMap::<_, HealthProblem>::new();
    for (name, trouble) in troubles {
        match (merged.get_mut(&name).map(|first| &mut first.holds_up), &trouble.holds_up) {
            (Some(HeldUp::Jobs(jobs)), HeldUp::Jobs(more)) => jobs.extend_from_slice(more),
            (Some(_), _) => {}
            (None, _) => drop(merged.insert(name, trouble)),
        }
    }
    merged
}

fn enabled_jobs(node: &Node) -> HashSet<String> {
    let (settings, overrides) = (node.settings(), node.folder.controls().overrides);
    let set = |name| overrides.get(name).and_then(|it: &JobOverrides| it.enabled);
    let enabled = settings.jobs.iter().filter(|job| set(&job.name).unwrap_or(job.enabled));
    enabled.map(|job| job.name.clone()).collect()
}

/// Whether a trouble that has been raised accounts for it.
fn is_explained(wait: &Wait, raised: &[HealthProblem]) -> bool {
    raised.iter().any(|HealthProblem { holds_up, .. }| match wait.subject {
        Subject::Node => *holds_up == HeldUp::Everything,
        Subject::Instance(id) => holds_up.includes(id, None),
        Subject::Run { .. } => false,
    })
}

fn likely_cause(node: &Node, step: Step) -> String {
    match step {
        Step::Obey if node.reloading.try_lock().is_err() => {
            "a reload has not finished reading the files".into()
        }
        Step::Obey => "the database does not give or answer them".into(),
        Step::Decide if !node.is_briefed() => "the daemon has not finished starting".into(),
        Step::Decide => "its decisions do not reach the database".into(),
        Step::Begin | Step::Stop | Step::End => node.keeper.condition(),
    }
}

impl Actor for ProgressActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let (changed, own) = (self.node.troubles.changed.clone(), ctx.address());
        let listen = async move {
            loop {
                own.do_send(Wake);
                changed.notified().await;
                tokio::time::sleep(GATHERING).await;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alert_for_one_cause_concerns_every_job_that_it_holds_up() {
        let holding = |jobs: &[&str]| HealthProblem {
            holds_up: HeldUp::Jobs(jobs.iter().map(ToString::to_string).collect()),
            text: "node a has gone silent".into(),
        };
        let parts = [holding(&[]), holding(&["x"]), holding(&["y"])];
        let whole = merged(parts.into_iter().map(|part| (part.text.clone(), part)));
        assert!(whole.into_values().eq([holding(&["x", "y"])]));
    }
}
