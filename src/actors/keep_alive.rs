//! The heartbeat, which is the only thing that wakes an idle daemon.

use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;

use super::Wake;
use super::instance::{Ping, Stored};
use super::node::Node;
use crate::host;

/// An instance that takes longer to answer gets no heartbeat.
const PING_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct KeepAliveActor {
    node: Rc<Node>,
}

impl KeepAliveActor {
    pub fn new(node: Rc<Node>) -> Self {
        Self { node }
    }

    /// The next beat is timed from the end of this one, so that slow ones cannot pile up.
    fn beat(&mut self, ctx: &mut Context<Self>) {
        ctx.spawn(beat(self.node.clone()).into_actor(self).map(|(), this, ctx| this.rest(ctx)));
    }

    fn rest(&mut self, ctx: &mut Context<Self>) {
        ctx.run_later(self.node.settings().heartbeat.to_std().unwrap_or_default(), Self::beat);
    }
}

impl Actor for KeepAliveActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.beat(ctx);
    }
}

async fn beat(node: Rc<Node>) {
    node.log.report_losses();
    let instances: Vec<_> =
        node.family.borrow().instances.iter().map(|(id, child)| (*id, child.address())).collect();
    let mut alive = Vec::new();
    for (id, instance) in instances {
        alive.extend(instance.send(Ping).timeout(PING_PATIENCE).await.map(|()| id));
    }
    if alive.is_empty() {
        return;
    }
    let tenures = node.note_write(node.store.heartbeat(&alive, &node.holder(), host::now()).await);
    let family = node.family.borrow();
    for tenure in tenures.into_iter().flatten() {
        family.instances.get(&tenure.instance).inspect(|instance| instance.tell(Stored(tenure)));
    }
    family.stats.iter().for_each(|stats| stats.tell(Wake));
}
