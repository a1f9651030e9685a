//! Each node's alert actor, which exists only if something is to be sent. One node of a host is on
//! duty and delivers; the others leave their news for it. All that can block runs on a thread.
//!
//! It has no timer while nothing waits: news wakes it, and the heartbeat.

mod deliveries;
mod inbox;
mod pings;

use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;
use tokio::sync::oneshot;
use tracing::warn;

pub(super) use inbox::Inbox;

use super::child::Child;
use super::node::{Node, Phase};
use super::{Wake, block_on, on_a_thread};
use crate::alert::{AlertDispatcher, AlertEvent, AlertInputs, AlertSpool};
use deliveries::Deliveries;
use pings::Pings;

/// How long an exit waits for what is on its way. The rest is the next daemon's to send.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct AlertActor {
    node: Rc<Node>,
    /// None off duty, and while a round has it.
    desk: Option<Box<AlertDispatcher>>,
    is_in_round: bool,
    is_stirred: bool,
    /// Set while alerts are held back for a digest.
    digest_timer: SpawnHandle,
    deliveries: Deliveries,
    pings: Pings,
    /// Dropped once nothing is on its way.
    farewell: Option<oneshot::Sender<()>>,
}

#[derive(Message)]
#[rtype("()")]
struct Farewell(oneshot::Sender<()>);

/// Gives the node's last alerts a moment to go out, and hands the duty on.
pub(super) async fn see_off(node: &Node, actor: Option<Child<AlertActor>>) {
    let Some(actor) = actor else { return };
    let (farewell, is_over) = oneshot::channel();
    actor.tell(Farewell(farewell));
    let _ = tokio::time::timeout(FAREWELL_PATIENCE, is_over).await;
    drop(actor);
    leave(&AlertSpool::of(&node.folder), &node.alerts.take_news().0);
    // The actor lets go of the duty when its task is next polled.
    tokio::task::yield_now().await;
    node.ring_other_nodes();
}

fn leave(spool: &AlertSpool, news: &[AlertEvent]) {
    if !news.is_empty()
        && let Err(cause) = spool.leave(news)
    {
        warn!(event = "alert.unsaved", "cannot leave news for the alerts: {cause}");
    }
}

impl AlertActor {
    pub fn new(node: Rc<Node>) -> Self {
        Self {
            node,
            desk: None,
            is_in_round: false,
            is_stirred: false,
            digest_timer: SpawnHandle::default(),
            deliveries: Deliveries::default(),
            pings: Pings::default(),
            farewell: None,
        }
    }

    fn stir(&mut self, ctx: &mut Context<Self>) {
        self.send_pings(ctx);
        self.is_stirred = std::mem::replace(&mut self.is_in_round, true);
        if self.is_stirred {
            return;
        }
        let (news, lost) = self.node.alerts.take_news();
        if lost > 0 {
            warn!(event = "alert.dropped", alerts = lost, "{lost} events came too fast to alert");
        }
        let duty = if self.desk.is_none() { self.node.folder.lock_duty("alerts") } else { None };
        if self.desk.is_none() && duty.is_none() {
            return self.pass_on(news, ctx);
        }

        let node = &self.node;
        let may_ask = !node.database_is_away()
            && node.phase.get() == Phase::Running
            && self.farewell.is_none();
        let errands = AlertInputs {
            settings: node.settings(),
            news,
            receipts: self.deliveries.take_receipts(),
            control_state: node.control_state.borrow().clone().filter(|_| may_ask),
        };
        let (desk, settings, host) = (self.desk.take(), node.settings(), node.host.clone());
        let round = on_a_thread(move || {
            let troubles = settings.alerts.ping.as_ref().map(|_| settings.folder().troubles());
            let mut desk =
                desk.or_else(|| Some(Box::new(AlertDispatcher::open(duty?, settings, host))))?;
            let letters = block_on(desk.round(errands));
            Some((desk, letters, troubles.unwrap_or_default()))
        });
        ctx.spawn(round.into_actor(self).map(|result, this, ctx| {
            // A round that crashed is this actor's crash, for the supervisor to see.
            let Some((desk, letters, troubles)) = result.flatten() else { return ctx.stop() };
            if let Some(wait) = desk.next_round_in() {
                let timer = ctx.notify_later(Wake, wait);
                ctx.cancel_future(std::mem::replace(&mut this.digest_timer, timer));
            }
            this.desk = Some(desk);
            this.deliver(letters, ctx);
            this.ping_for_daemon(&troubles, ctx);
            this.end_round(ctx);
        }));
    }

    fn pass_on(&mut self, news: Vec<AlertEvent>, ctx: &mut Context<Self>) {
        if news.is_empty() {
            return self.end_round(ctx);
        }
        let (spool, can_wait) =
            (AlertSpool::of(&self.node.folder), news.iter().all(AlertEvent::is_routine));
        let leaving = on_a_thread(move || leave(&spool, &news));
        ctx.spawn(leaving.into_actor(self).map(move |_, this, ctx| {
            if !can_wait {
                this.node.ring_other_nodes();
            }
            this.end_round(ctx);
        }));
    }

    fn end_round(&mut self, ctx: &mut Context<Self>) {
        self.is_in_round = false;
        if self.is_stirred {
            self.stir(ctx);
        }
        self.leave_if_done();
    }

    fn leave_if_done(&mut self) {
        if !self.is_in_round && self.deliveries.is_idle() && self.pings.is_idle() {
            self.farewell = None;
        }
    }
}

impl Actor for AlertActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let (bell, own) = (self.node.alerts.bell.clone(), ctx.address());
        let listen = async move {
            loop {
                own.do_send(Wake);
                bell.notified().await;
            }
        };
        ctx.spawn(listen.into_actor(self));
    }
}

impl Handler<Wake> for AlertActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.stir(ctx);
    }
}

impl Handler<Farewell> for AlertActor {
    type Result = ();

    fn handle(&mut self, Farewell(farewell): Farewell, ctx: &mut Context<Self>) {
        self.farewell = Some(farewell);
        self.stir(ctx);
    }
}
