//! One instance: it takes a step whenever something has happened or is due, and watches its runs.
//!
//! One step is under way at a time. If a step fails, for whatever cause, its state is thrown away
//! and loaded again from the store, which is also how a restarted actor or daemon begins.

mod live_runs;
mod warnings;

use std::collections::VecDeque;
use std::rc::Rc;

use actix::prelude::*;
use tokio::sync::oneshot;
use tracing::{info, warn};

use super::driver::{InstanceDriver, StepOutcome};
use super::mailbox::{Mailbox, Wake};
use super::messages::{InstanceMessage, SupervisorMessage};
use super::node::Node;
use super::pacing::{ActorTimer, SingleFlight};
use super::process::RunOver;
use crate::health::{AwaitedStep, DATABASE_RETRY, ProgressTracker, RetryingWriter, Waiter};
use crate::model::{InstanceId, RunId};
use crate::runtime::WallClockTimer;
use crate::step::StepInput;
use crate::store;
use live_runs::LiveRuns;
use warnings::{DISAGREEMENT_PATIENCE, InstanceWarnings};

const RUNS_AT_A_TIME: usize = 8;

pub(super) struct InstanceActor {
    node: Rc<Node>,
    id: InstanceId,
    mailbox: Mailbox<InstanceMessage>,
    deadline: Option<Rc<WallClockTimer>>,
    steps: SingleFlight,
    /// None while a step has it, or if the next must begin by reading the store.
    driver: Option<Box<InstanceDriver>>,
    /// Its endings stay until the store has them.
    input: StepInput,
    /// For the commands in `input`.
    reply: Option<oneshot::Sender<bool>>,
    runs: LiveRuns,
    warnings: InstanceWarnings,
    warning_timer: ActorTimer,
    tracker: ProgressTracker,
    writer: RetryingWriter,
    /// Whether the last step failed for want of the database.
    is_retrying: bool,
    /// Whether the last step found the instance to be this node's.
    is_held: Option<bool>,
}

impl InstanceActor {
    pub fn new(node: Rc<Node>, id: InstanceId, mailbox: Mailbox<InstanceMessage>) -> Self {
        Self {
            tracker: node.waits.track(Waiter::Instance(id)),
            writer: node.outage.writer(),
            node,
            id,
            mailbox,
            deadline: None,
            steps: SingleFlight::default(),
            driver: None,
            reply: None,
            input: StepInput::default(),
            runs: LiveRuns::default(),
            warnings: InstanceWarnings::default(),
            warning_timer: ActorTimer::default(),
            is_retrying: false,
            is_held: None,
        }
    }

    fn request_step(&mut self, ctx: &mut Context<Self>) {
        self.tracker.expect(AwaitedStep::Decide, None);
        if self.node.has_control_state() && self.steps.begin() {
            self.step(ctx);
        }
        self.follow_phase();
    }

    fn step(&mut self, ctx: &mut Context<Self>) {
        self.tracker.expect(AwaitedStep::Decide, None);
        let kept = StepInput { endings: self.input.endings.clone(), ..StepInput::default() };
        let input = std::mem::replace(&mut self.input, kept);
        let (node, id, earlier, reply) =
            (self.node.clone(), self.id, self.driver.take(), self.reply.take());
        let mut known = self.runs.without_journals();
        known.extend(input.endings.keys());
        let step = async move {
            let mut driver = match earlier {
                Some(driver) => driver.refresh(&node, &input, &known).await?,
                None => InstanceDriver::take(&node, id, false, &known).await?,
            };
            driver.step(&node, input, true).await?;
            if let Some(reply) = reply {
                let _ = reply.send(driver.outcome.has_answered);
            }
            Ok(driver)
        };
        ctx.spawn(step.into_actor(self).map(Self::stepped));
    }

    fn stepped(
        result: store::Result<Box<InstanceDriver>>,
        this: &mut Self,
        ctx: &mut Context<Self>,
    ) {
        this.is_retrying = false;
        match result {
            Ok(driver) => {
                this.writer.succeeded();
                this.input.endings.retain(|run, _| driver.state.local_runs.contains_key(run));
                if driver.outcome.has_read_the_store {
                    this.note_holding(&driver);
                }
                // A release ends the warning about its run.
                if (driver.outcome.has_read_the_store || driver.outcome.has_answered)
                    && this.warnings.update(&this.node, &driver.state)
                {
                    this.warning_timer.set(Some(DISAGREEMENT_PATIENCE), ctx, |this, _| {
                        this.warnings.raise_disagreement(&this.node);
                    });
                }
                let runs = this.runs.update(&driver);
                return this.add_runs(runs, driver, ctx);
            }
            Err(store::StoreError::Superseded) => this.step(ctx),
            Err(error) => {
                this.tracker.expect(AwaitedStep::Decide, Some(error.to_string()));
                match error {
                    // The database itself is well.
                    store::StoreError::Conflict(_) => this.writer.succeeded(),
                    _ => this.writer.failed(),
                }
                this.is_retrying = true;
                ctx.run_later(DATABASE_RETRY, Self::step);
            }
        }
        this.follow_phase();
    }

    fn note_holding(&mut self, driver: &InstanceDriver) {
        let (instance, jobs) = (self.id, driver.state.lane.keys().count());
        let was_holder = self.is_held.replace(driver.is_holder()) == Some(true);
        match (was_holder, driver.is_holder()) {
            (false, true) => {
                info!(event = "instance.started", jobs, "instance {instance} has started")
            }
            (true, false) => {
                warn!(event = "instance.lost", "this node's lease on instance {instance} ran out")
            }
            _ => {}
        }
    }

    /// Yields after every few, so that the first can begin while the others get their journals.
    fn add_runs(
        &mut self,
        mut runs: VecDeque<(RunId, bool)>,
        driver: Box<InstanceDriver>,
        ctx: &mut Context<Self>,
    ) {
        if runs.is_empty() {
            return self.end_step(driver, ctx);
        }
        for run in runs.drain(..runs.len().min(RUNS_AT_A_TIME)) {
            if !self.input.endings.contains_key(&run.0) {
                self.runs.add(&self.node, &driver, run, ctx.address().recipient());
            }
        }
        // Each batch is progress, so a step with many runs does not count as stalled.
        self.tracker.clear();
        self.tracker.expect(AwaitedStep::Decide, None);
        let turn = tokio::task::yield_now().into_actor(self);
        ctx.spawn(turn.map(|(), this, ctx| this.add_runs(runs, driver, ctx)));
    }

    /// Once the step's runs are on their way.
    fn end_step(&mut self, driver: Box<InstanceDriver>, ctx: &mut Context<Self>) {
        self.tracker.clear();
        let driver = self.driver.insert(driver);
        driver.archive(&self.node);
        let StepOutcome { needs_another_step, .. } = std::mem::take(&mut driver.outcome);
        if needs_another_step || !self.input.endings.is_empty() {
            return self.step(ctx);
        }
        let deadline = driver.state.next_step_at(&driver.context(&self.node));
        if let Some(timer) = &self.deadline {
            timer.set(deadline);
        }
        let is_wanted_again = self.steps.end();
        // Before the next step: with a slow database one is always wanted, which must not keep the
        // instance from finishing.
        self.follow_phase();
        if is_wanted_again {
            self.request_step(ctx);
        }
    }

    /// Reports to the supervisor once nothing more is to start and nothing is left to wait for.
    fn follow_phase(&mut self) {
        let node = &self.node;
        self.runs.follow_phase(node.view().phase);
        let is_stopping = !node.may_start(self.id);
        let is_done = match &self.driver {
            Some(driver) => driver.state.is_finished(&driver.context(node)),
            // Results wait on disk, so a database that is away keeps nobody from stopping.
            None if self.is_retrying => is_stopping || !node.has_share(self.id),
            None => !self.steps.is_running() && is_stopping && node.outage.is_ongoing(),
        };
        if is_done && self.runs.is_empty() {
            node.tell_supervisor(SupervisorMessage::InstanceFinished(self.id));
        }
    }

    fn await_deadline(&mut self, timer: Rc<WallClockTimer>, ctx: &mut Context<Self>) {
        let expiry = async move {
            timer.expiry().await;
            timer
        };
        ctx.spawn(expiry.into_actor(self).map(|timer, this, ctx| {
            this.request_step(ctx);
            this.await_deadline(timer, ctx);
        }));
    }
}

impl Actor for InstanceActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let timer = Rc::new(WallClockTimer::new().expect("an instance needs a timerfd"));
        self.deadline = Some(timer.clone());
        self.await_deadline(timer, ctx);
        self.mailbox.attach(ctx);
    }
}

impl Handler<Wake> for InstanceActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.input.store_may_have_changed = true;
        self.request_step(ctx);
    }
}

impl Handler<RunOver> for InstanceActor {
    type Result = ();

    fn handle(&mut self, RunOver { run, ending }: RunOver, ctx: &mut Context<Self>) {
        self.runs.remove(run);
        self.input.endings.insert(run, ending);
        self.request_step(ctx);
    }
}

impl Handler<InstanceMessage> for InstanceActor {
    type Result = ();

    fn handle(&mut self, message: InstanceMessage, ctx: &mut Context<Self>) {
        match message {
            InstanceMessage::Sibling(message) => self.input.messages.push(message),
            InstanceMessage::Files(job, offer) => drop(self.input.files.insert(job, offer)),
            // Any that were here have been given up on, and are among these if they still wait.
            InstanceMessage::Commands(commands, reply) => {
                (self.input.commands, self.reply) = (commands, Some(reply))
            }
            InstanceMessage::Ping(reply) => {
                let _ = reply.send(self.is_held != Some(false));
                return;
            }
        }
        self.request_step(ctx);
    }
}
