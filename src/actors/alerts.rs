//! Each node's alert actor, which exists only if something is to be sent. One node of a host is on
//! duty and delivers; the others leave their events for it. Rounds and deliveries run on threads.
//!
//! It has no timer while nothing waits: an event wakes it, and so does the heartbeat.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;
use tokio::sync::oneshot;
use tracing::warn;

use super::child::Child;
use super::mailbox::Wake;
use super::messages::FlushAlerts;
use super::node::Node;
use super::pacing::{ActorTimer, SingleFlight};
use super::view::NodePhase;
use crate::alert::{
    AlertDispatcher, AlertInputs, AlertSender, Deliveries, DeliveryOutcome, DeliveryResult,
    PendingAlert, Ping, PingQueue, PingSignal,
};
use crate::model::HealthProblem;
use crate::runtime::{block_on, on_a_thread};
use crate::settings::DestinationId;

/// How long an exit waits for what is on its way. The rest is the next daemon's to send.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);
/// Between two batches of a node that is off duty, so that it does not make a file for each run.
const BATCH_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct AlertActor {
    node: Rc<Node>,
    /// None off duty, and while a round has it.
    dispatcher: Option<Box<AlertDispatcher>>,
    rounds: SingleFlight,
    /// Set while alerts are held back for a digest.
    digest_timer: ActorTimer,
    deliveries: Deliveries,
    pings: PingQueue,
    /// Dropped once nothing is on its way.
    flush: Option<oneshot::Sender<()>>,
}

/// Gives the node's last alerts a moment to go out, and hands the duty on.
pub(super) async fn flush_and_stop(node: &Node, actor: Child) {
    let (flush, is_over) = oneshot::channel();
    node.mailboxes.alerts.send(FlushAlerts(flush));
    let _ = tokio::time::timeout(FLUSH_PATIENCE, is_over).await;
    drop(actor);
    leave_events(node);
    // The actor lets go of the duty when its task is next polled.
    tokio::task::yield_now().await;
    node.wake_other_nodes();
}

/// Saves this node's events for the node on duty. Returns whether there were any.
fn leave_events(node: &Node) -> bool {
    let Some(batch) = node.alerts.close_batch() else { return false };
    if let Some((_, cause)) = batch.unspooled {
        warn!(
            event = "alert.unsaved",
            "cannot save events for the node that sends alerts: {cause}"
        );
    }
    if batch.is_urgent {
        node.wake_other_nodes();
    }
    true
}

impl AlertActor {
    pub fn new(node: Rc<Node>) -> Self {
        Self {
            node,
            dispatcher: None,
            rounds: SingleFlight::default(),
            digest_timer: ActorTimer::default(),
            deliveries: Deliveries::default(),
            pings: PingQueue::default(),
            flush: None,
        }
    }

    fn begin_round(&mut self, ctx: &mut Context<Self>) {
        self.send_pings(ctx);
        if !self.rounds.begin() {
            return;
        }
        let (node, view, dispatcher) = (&self.node, self.node.view(), self.dispatcher.take());
        let duty = if dispatcher.is_none() { node.folder.lock_duty("alerts") } else { None };
        if dispatcher.is_none() && duty.is_none() {
            if leave_events(node) {
                ctx.run_later(BATCH_PAUSE, Self::end_round);
            } else {
                self.end_round(ctx);
            }
            return;
        }
        let unspooled = node.alerts.close_batch().and_then(|batch| batch.unspooled);

        let may_use_store =
            !node.outage.is_ongoing() && view.phase == NodePhase::Running && self.flush.is_none();
        let inputs = AlertInputs {
            settings: node.settings(),
            unspooled: unspooled.map(|(events, _)| events).unwrap_or_default(),
            results: self.deliveries.take_results(),
            control_state: view.control_state.as_deref().filter(|_| may_use_store).cloned(),
        };
        let (settings, host) = (node.settings(), node.host.clone());
        let round = on_a_thread(move || {
            let problems =
                settings.alerts.ping.as_ref().map(|_| settings.folder().health_problems());
            let open = || Some(Box::new(AlertDispatcher::open(duty?, settings, host)));
            let mut dispatcher = dispatcher.or_else(open)?;
            let due = block_on(dispatcher.round(inputs));
            Some((dispatcher, due, problems.unwrap_or_default()))
        });
        ctx.spawn(round.into_actor(self).map(|result, this, ctx| {
            // A round that crashed is this actor's crash.
            let Some((dispatcher, due, problems)) = result.flatten() else { return ctx.stop() };
            this.digest_timer.set(dispatcher.next_round_in(), ctx, Self::begin_round);
            this.dispatcher = Some(dispatcher);
            let waiting = due.iter().map(|(to, _)| to.clone()).collect();
            for (to, alert) in due {
                this.deliver(to, alert, &waiting, ctx);
            }
            this.ping_for_daemon(&problems, ctx);
            this.end_round(ctx);
        }));
    }

    fn end_round(&mut self, ctx: &mut Context<Self>) {
        if self.rounds.end() {
            self.begin_round(ctx);
        }
        self.end_flush_if_idle();
    }

    fn end_flush_if_idle(&mut self) {
        if !self.rounds.is_running() && self.deliveries.is_idle() && self.pings.is_idle() {
            self.flush = None;
        }
    }

    fn deliver(
        &mut self,
        to: DestinationId,
        alert: PendingAlert,
        waiting: &BTreeSet<DestinationId>,
        ctx: &mut Context<Self>,
    ) {
        let (node, settings, number) = (&self.node, self.node.settings(), alert.number);
        let destination = settings.alerts.destination(&to);
        let Some(destination) = destination.filter(|_| self.deliveries.begin(&to)) else { return };
        let sender =
            AlertSender { settings, host: node.name.clone(), runner: node.alerts.runner.clone() };
        let waiting = waiting.clone();
        let attempt = on_a_thread(move || sender.deliver_in_order(&alert, &destination, &waiting));
        ctx.spawn(attempt.into_actor(self).map(move |result, this, ctx| {
            let outcome = result.unwrap_or(DeliveryOutcome::Failed(Duration::ZERO));
            let result = DeliveryResult { destination: to.clone(), number, outcome };
            if let Some(pause) = this.deliveries.end(result) {
                ctx.run_later(pause, move |this, ctx| {
                    this.deliveries.resume(&to);
                    this.begin_round(ctx);
                });
            }
            this.begin_round(ctx);
        }));
    }

    fn send_pings(&mut self, ctx: &mut Context<Self>) {
        self.pings.extend(self.node.alerts.take_pings());
        while let Some(ping) = self.pings.begin() {
            let (check, settings) = (ping.check.clone(), self.node.settings());
            let sending = on_a_thread(move || ping.send_with_retries(&settings));
            ctx.spawn(sending.into_actor(self).map(move |result, this, ctx| {
                this.pings.end(&check, result.unwrap_or_else(|| Err("its thread failed".into())));
                this.send_pings(ctx);
                this.end_flush_if_idle();
            }));
        }
    }

    /// Only the node on duty pings, so `problems` are those of the whole host.
    fn ping_for_daemon(&mut self, problems: &[HealthProblem], ctx: &mut Context<Self>) {
        let settings = self.node.settings();
        let Some(check) = settings.alerts.ping.as_ref().filter(|_| self.flush.is_none()) else {
            return;
        };
        let problems: Vec<_> = problems.iter().map(|problem| problem.text.as_str()).collect();
        let signal = match problems[..] {
            [] if !self.node.has_control_state() => return,
            [] if !self.node.outage.is_ongoing() => PingSignal::Success,
            _ => PingSignal::Fail,
        };
        self.pings.push_for_daemon(Ping::new(check, signal, problems.join("; ")));
        self.send_pings(ctx);
    }
}

impl Actor for AlertActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.node.mailboxes.alerts.attach(ctx);
        self.node.mailboxes.alerts.wake_on(self.node.alerts.arrivals.clone(), ctx);
    }
}

impl Handler<Wake> for AlertActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.begin_round(ctx);
    }
}

impl Handler<FlushAlerts> for AlertActor {
    type Result = ();

    fn handle(&mut self, FlushAlerts(flush): FlushAlerts, ctx: &mut Context<Self>) {
        self.flush = Some(flush);
        self.begin_round(ctx);
    }
}
