//! A parent's hold on an actor that it restarts.
//!
//! `actix::Supervisor` restarts an actor that stops, but not one that panics. So each child runs
//! in a task of its own, which catches the panic and builds a fresh actor.

use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use actix::{Actor, Context};
use tokio::task::JoinHandle;
use tracing::{Span, error, warn};

use super::node::Node;
use crate::alert::Incident;
use crate::model::{HeldUp, InstanceId, RunId};

const WINDOW: Duration = Duration::from_mins(1);
const MOST_RESTARTS_IN_WINDOW: usize = 5;
/// Doubles with each crash in the window, up to 320 ms.
const FIRST_BACKOFF: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(super) enum ActorRole {
    Supervisor,
    Instance(InstanceId),
    Process(InstanceId, RunId),
    Keeper,
    Signals,
    KeepAlive,
    Progress,
    Control,
    Cluster,
    Stats,
    Alerts,
    Queue,
    Watch,
    Web,
}

impl ActorRole {
    fn name(self) -> &'static str {
        self.into()
    }

    /// What its failure holds up. A run that makes no progress is reported as a stall instead.
    fn holds_up(self) -> HeldUp {
        match self {
            Self::Supervisor | Self::Keeper | Self::Control | Self::Cluster => HeldUp::Everything,
            Self::Instance(id) => HeldUp::Instances(vec![id]),
            _ => HeldUp::Nothing,
        }
    }

    /// The `instance` and `run` fields of its log events.
    fn fields(self) -> (Option<u8>, Option<i64>) {
        match self {
            Self::Instance(instance) => (Some(instance.number()), None),
            Self::Process(instance, run) => (Some(instance.number()), Some(run.0)),
            _ => (None, None),
        }
    }
}

impl fmt::Display for ActorRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instance(id) => write!(f, "the actor of instance {id}"),
            Self::Process(_, run) => write!(f, "the actor of run {run}"),
            _ => write!(f, "the {} actor", self.name()),
        }
    }
}

/// Dropping it stops the actor.
pub(super) struct Child {
    task: JoinHandle<()>,
    has_failed: Rc<Cell<bool>>,
}

impl Child {
    /// `build` makes the actor and each successor. They log in the span that is current now.
    pub fn spawn<A: Actor<Context = Context<A>>>(
        role: ActorRole,
        node: &Rc<Node>,
        build: impl Fn(Rc<Node>) -> A + 'static,
    ) -> Self {
        let (node, span, has_failed) = (node.clone(), Span::current(), Rc::new(Cell::new(false)));
        let task_has_failed = has_failed.clone();
        let task = actix_rt::spawn(async move {
            let mut crashes = VecDeque::new();
            loop {
                run_until_crash(|| build(node.clone()), role, &span).await;
                match backoff(&mut crashes, Instant::now()) {
                    Some(pause) => tokio::time::sleep(pause).await,
                    None => rest_as_failed(role, &node, &task_has_failed).await,
                }
                node.folder.count_restart();
                let (actor, (instance, run)) = (role.name(), role.fields());
                warn!(event = "actor.restarted", actor, instance, run, "{role} was restarted");
            }
        });
        Self { task, has_failed }
    }

    /// Whether it has crashed too often, and is tried only once a minute.
    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// No child ends of its own accord, so any end is a crash.
#[cfg_attr(not(debug_assertions), expect(unused_variables, unused_mut, reason = "for faults"))]
async fn run_until_crash<A: Actor<Context = Context<A>>>(
    build: impl FnOnce() -> A,
    role: ActorRole,
    span: &Span,
) {
    let Ok(actor) = catch_unwind(AssertUnwindSafe(|| span.in_scope(build))) else { return };
    let mut ctx = Context::new();
    #[cfg(debug_assertions)]
    super::fault::panic_on_request(role.name(), role.fields().0, &mut ctx);
    let mut running = ctx.into_future(actor);
    std::future::poll_fn(|task| {
        let poll = AssertUnwindSafe(|| span.in_scope(|| Pin::new(&mut running).poll(task)));
        catch_unwind(poll).unwrap_or(Poll::Ready(()))
    })
    .await;
    let _ = catch_unwind(AssertUnwindSafe(|| drop(running)));
}

async fn rest_as_failed(role: ActorRole, node: &Node, has_failed: &Cell<bool>) {
    let _problem = node.problems.raise(role.holds_up(), &format!("{role} has failed"));
    let actor = role.name();
    let message = format!("{role} keeps crashing, and will be tried once a minute");
    if role.holds_up() == HeldUp::Nothing {
        let run = if let ActorRole::Process(id, run) = role { Some((id, run)) } else { None };
        node.alerts.report(Incident::ActorFailed { actor, run, message: &message });
    } else {
        let instance = role.fields().0;
        error!(
            event = "actor.failed",
            actor,
            instance,
            critical = true,
            lasting = true,
            "{message}"
        );
    }
    has_failed.set(true);
    node.mailboxes.supervisor.wake();
    tokio::time::sleep(WINDOW).await;
    has_failed.set(false);
    node.mailboxes.supervisor.wake();
}

/// Notes a crash, and returns the pause before the restart; none if the child has failed.
fn backoff(crashes: &mut VecDeque<Instant>, now: Instant) -> Option<Duration> {
    // One that crashes right after its minute's rest is still failed.
    let still_failed = crashes.len() > MOST_RESTARTS_IN_WINDOW
        && crashes.pop_back().is_some_and(|last| now - last < 2 * WINDOW);
    if !still_failed {
        crashes.retain(|crash| now - *crash < WINDOW);
    }
    crashes.push_back(now);
    (crashes.len() <= MOST_RESTARTS_IN_WINDOW).then(|| FIRST_BACKOFF * (1 << (crashes.len() - 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Unbuildable;

    impl Actor for Unbuildable {
        type Context = Context<Self>;
    }

    #[test]
    fn a_panic_in_a_constructor_is_a_crash_like_any_other() {
        let has_tried = Cell::new(false);
        let build = || -> Unbuildable {
            has_tried.set(true);
            panic!("as a constructor might")
        };
        crate::runtime::block_on(run_until_crash(build, ActorRole::Alerts, &Span::none()));
        assert!(has_tried.get());
    }

    #[test]
    fn restarts_are_quick_until_the_sixth_in_a_minute_and_again_after_a_good_spell() {
        let (start, mut crashes) = (Instant::now(), VecDeque::new());
        let pauses = [0, 1, 2, 3, 4, 5, 66, 127, 400]
            .map(|second| backoff(&mut crashes, start + Duration::from_secs(second)))
            .map(|pause| pause.map(|pause| pause.as_millis()));
        assert_eq!(
            pauses,
            [Some(20), Some(40), Some(80), Some(160), Some(320), None, None, None, Some(20)]
        );
    }
}
