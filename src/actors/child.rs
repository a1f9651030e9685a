//! A parent's hold on an actor that it restarts.
//!
//! `actix::Supervisor` restarts an actor that stops, but not one that panics. So each child runs
//! as a task of its own, whose end wakes the parent.

use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use actix::dev::ToEnvelope;
use actix::{Actor, Addr, Context, Handler, Message};
use tokio::task::AbortHandle;
use tracing::{error, warn};

use super::troubles::HealthProblems;
use crate::model::{HeldUp, InstanceId, RunId};

const WINDOW: Duration = Duration::from_mins(1);
const MOST_RESTARTS_IN_WINDOW: usize = 5;
/// Doubles with each crash in the window, up to 320 ms.
const FIRST_BACKOFF: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Supervisor,
    Instance(InstanceId),
    Process(InstanceId, RunId),
    KeepAlive,
    Progress,
    Control,
    Cluster,
    Stats,
    Alerts,
    Queue,
    Web,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Supervisor => "supervisor",
            Self::Instance(_) => "instance",
            Self::Process(..) => "process",
            Self::KeepAlive => "keepalive",
            Self::Progress => "progress",
            Self::Control => "control",
            Self::Cluster => "cluster",
            Self::Stats => "stats",
            Self::Alerts => "alerts",
            Self::Queue => "queue",
            Self::Web => "web",
        }
    }

    /// If it fails. A run's own lack of progress is reported without this.
    fn holds_up(self) -> HeldUp {
        match self {
            Self::Supervisor | Self::Control | Self::Cluster => HeldUp::Everything,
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

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instance(id) => write!(f, "the actor of instance {id}"),
            Self::Process(_, run) => write!(f, "the actor of run {run}"),
            _ => write!(f, "the {} actor", self.name()),
        }
    }
}

/// Dropping it stops the actor.
pub(super) struct Child<A: Actor> {
    address: Addr<A>,
    tasks: [AbortHandle; 2],
    watch: Rc<Watch>,
}

struct Watch {
    role: Role,
    troubles: HealthProblems,
    wake_parent: Box<dyn Fn()>,
    crashes: Cell<VecDeque<Instant>>,
    state: Cell<State>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    BackingOff,
    /// Crashed too often; tried once a minute.
    Failed,
    DueForRestart,
}

impl<A: Actor<Context = Context<A>>> Child<A> {
    pub fn spawn(
        role: Role,
        actor: A,
        troubles: &HealthProblems,
        wake_parent: impl Fn() + 'static,
    ) -> Self {
        let (wake_parent, state) = (Box::new(wake_parent), Cell::new(State::Running));
        Self::start(
            actor,
            Rc::new(Watch {
                role,
                troubles: troubles.clone(),
                wake_parent,
                crashes: Cell::default(),
                state,
            }),
        )
    }

    /// For the parent to call when it is woken.
    pub fn restart_if_due(&mut self, fresh: impl FnOnce() -> A) {
        if self.watch.state.get() == State::DueForRestart {
            *self = Self::start(fresh(), self.watch.clone());
            self.watch.troubles.count_restart();
            let (role, (instance, run)) = (self.watch.role, self.watch.role.fields());
            warn!(
                event = "actor.restarted",
                actor = role.name(),
                instance,
                run,
                "{role} was restarted"
            );
        }
    }

    pub fn has_failed(&self) -> bool {
        self.watch.state.get() == State::Failed
    }

    pub fn address(&self) -> Addr<A> {
        self.address.clone()
    }

    /// Lost if the child is down, whose successor then starts from the truth anyway.
    pub fn tell<M>(&self, message: M)
    where
        M: Message<Result: Send> + Send,
        A: Handler<M>,
        Context<A>: ToEnvelope<A, M>,
    {
        self.address.do_send(message);
    }

    fn start(actor: A, watch: Rc<Watch>) -> Self {
        watch.state.set(State::Running);
        let future = Context::new().into_future(actor);
        let address = future.address();
        let task = actix_rt::spawn(future);
        let (running, watching) = (task.abort_handle(), watch.clone());
        let watcher = actix_rt::spawn(async move {
            // No child ends of its own accord, so any end is a crash.
            let _ = task.await;
            watching.back_off().await;
        });
        Self { address, tasks: [watcher.abort_handle(), running], watch }
    }
}

impl<A: Actor> Drop for Child<A> {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

impl Watch {
    async fn back_off(&self) {
        let mut crashes = self.crashes.take();
        let backoff = backoff(&mut crashes, Instant::now());
        self.crashes.set(crashes);
        self.state.set(if backoff.is_some() { State::BackingOff } else { State::Failed });
        let failure =
            || self.troubles.raise(self.role.holds_up(), &format!("{} has failed", self.role));
        let _trouble = backoff.is_none().then(failure);
        if backoff.is_none() {
            let (role, (instance, run)) = (self.role, self.role.fields());
            error!(
                event = "actor.failed",
                actor = role.name(),
                instance,
                run,
                critical = true,
                lasting = (role.holds_up() != HeldUp::Nothing).then_some(true),
                "{role} keeps crashing, and will be tried once a minute"
            );
            (self.wake_parent)();
        }
        tokio::time::sleep(backoff.unwrap_or(WINDOW)).await;
        self.state.set(State::DueForRestart);
        (self.wake_parent)();
    }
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
