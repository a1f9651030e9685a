//! Keeps the workers of each `[[queue]]` running.

use std::cell::RefCell;
use std::rc::Rc;

use actix::prelude::*;

use super::mailbox::Wake;
use super::messages::SupervisorMessage;
use super::node::Node;
use super::view::NodePhase;
use crate::worker_pool::{PoolMode, WorkerPools};

pub(super) struct QueueActor {
    node: Rc<Node>,
    /// They outlive the actor, so that its crash interrupts no item.
    pools: Rc<RefCell<WorkerPools>>,
}

impl QueueActor {
    pub fn new(node: Rc<Node>, pools: Rc<RefCell<WorkerPools>>) -> Self {
        Self { node, pools }
    }
}

impl Actor for QueueActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.node.mailboxes.queues.attach(ctx);
        self.node.mailboxes.queues.wake_on(self.pools.borrow().changed.clone(), ctx);
        // Its predecessor may have crashed between a change and the message.
        let has_workers = !self.pools.borrow().is_empty();
        self.node.tell_supervisor(SupervisorMessage::HasQueueWorkers(has_workers));
    }
}

impl Handler<Wake> for QueueActor {
    type Result = ();

    fn handle(&mut self, _: Wake, _: &mut Context<Self>) {
        let (node, view, mut pools) = (&self.node, self.node.view(), self.pools.borrow_mut());
        let is_on = view.control_state.as_ref().is_some_and(|state| state.switch_on);
        let mode = match view.phase {
            NodePhase::Running if is_on => PoolMode::Work,
            NodePhase::Running | NodePhase::Draining => PoolMode::Finish,
            NodePhase::Cancelling => PoolMode::Abandon,
        };
        let was_empty = pools.is_empty();
        pools.update(&node.settings(), mode, &node.problems, &node.alerts);
        if pools.is_empty() != was_empty {
            node.tell_supervisor(SupervisorMessage::HasQueueWorkers(!pools.is_empty()));
        }
    }
}
