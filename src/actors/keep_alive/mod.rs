//! The heartbeat, which is the only thing that wakes an idle daemon.
//!
//! Each beat goes to the store and to the control files, and neither waits for the other.

mod control_files;

use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;

pub(super) use control_files::{ControlFiles, Requests};

use super::Wake;
use super::instance::Ping;
use super::node::Node;
use crate::host;
use crate::model::InstanceId;

/// An instance that takes longer to answer gets no heartbeat.
const PING_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct KeepAliveActor {
    node: Rc<Node>,
    next_beat: Option<SpawnHandle>,
    /// What the last beat went by.
    every: crate::time::Duration,
    instances: Vec<InstanceId>,
    is_storing: bool,
    is_filing: bool,
}

impl KeepAliveActor {
    pub fn new(node: Rc<Node>) -> Self {
        let every = node.heartbeat();
        Self {
            node,
            next_beat: None,
            every,
            instances: Vec::new(),
            is_storing: false,
            is_filing: false,
        }
    }

    fn beat(&mut self, ctx: &mut Context<Self>) {
        self.every = interval(&self.node);
        let next = ctx.run_later(self.every.to_std().unwrap_or_default(), Self::beat);
        self.next_beat.replace(next).map(|earlier| ctx.cancel_future(earlier));
        self.node.log.report_losses();

        let family = self.node.family.borrow();
        family.control.iter().for_each(|control| control.tell(Wake));
        family.stats.iter().for_each(|stats| stats.tell(Wake));
        self.instances = family.instances.keys().copied().collect();
        let addresses: Vec<_> =
            family.instances.iter().map(|(id, child)| (*id, child.address())).collect();
        let answering = async {
            let mut alive = Vec::new();
            for (id, instance) in addresses {
                if instance.send(Ping).timeout(PING_PATIENCE).await == Ok(true) {
                    alive.push(id);
                }
            }
            alive
        };
        ctx.spawn(answering.into_actor(self).map(|alive, this, ctx| {
            this.store(alive.clone(), ctx);
            this.file(alive, ctx);
        }));
    }

    fn store(&mut self, alive: Vec<InstanceId>, ctx: &mut Context<Self>) {
        if !self.node.is_briefed() || std::mem::replace(&mut self.is_storing, true) {
            return;
        }
        let node = self.node.clone();
        let storing = async move {
            let (now, holder) = (host::now(), node.holder());
            let offset = node.settings().zone.offset(now);
            let _ = node.note_write(node.store.heartbeat(&alive, &holder, now, offset).await);
        };
        ctx.spawn(storing.into_actor(self).map(|(), this, _| this.is_storing = false));
    }

    fn file(&mut self, alive: Vec<InstanceId>, ctx: &mut Context<Self>) {
        if std::mem::replace(&mut self.is_filing, true) {
            return;
        }
        let node = self.node.clone();
        let filing = async move { node.control_files.update(&node, alive).await };
        ctx.spawn(filing.into_actor(self).map(|(), this, _| this.is_filing = false));
    }
}

/// Quick while the database is away, so that its return is soon noticed.
fn interval(node: &Node) -> crate::time::Duration {
    if node.database_is_away() { crate::time::Duration::seconds(1) } else { node.heartbeat() }
}

impl Actor for KeepAliveActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.beat(ctx);
    }
}

/// Beats out of turn if the interval or the node's instances have changed.
impl Handler<Wake> for KeepAliveActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        let same_instances = self.node.family.borrow().instances.keys().eq(&self.instances);
        if !same_instances || self.every != interval(&self.node) {
            self.beat(ctx);
        }
    }
}
