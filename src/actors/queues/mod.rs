//! Keeps the workers of each `[[queue]]` running, on one node of a host.

mod crew;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use actix::prelude::*;
use tokio::sync::Notify;

use super::Wake;
use super::node::{Node, Phase};
use crate::folder::Lock;
use crate::model::QueueWorkers;
use crew::Crew;

pub(super) struct QueueActor {
    node: Rc<Node>,
}

/// Kept in the family, so that no item is interrupted by a crash of the actor.
#[derive(Default)]
pub(super) struct Crews {
    by_queue: BTreeMap<String, Crew>,
    duty: Option<Lock>,
    /// A crew's thread has ended.
    news: Arc<Notify>,
}

impl QueueActor {
    pub fn new(node: Rc<Node>) -> Self {
        Self { node }
    }
}

impl Actor for QueueActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let (news, own) = (self.node.family.borrow().crews.news.clone(), ctx.address());
        let listen = async move {
            loop {
                own.do_send(Wake);
                news.notified().await;
            }
        };
        ctx.spawn(listen.into_actor(self));
    }
}

impl Handler<Wake> for QueueActor {
    type Result = ();

    fn handle(&mut self, _: Wake, _: &mut Context<Self>) {
        let crews = &mut self.node.family.borrow_mut().crews;
        let had_some = !crews.is_empty();
        crews.tend(&self.node);
        // A node that is draining waits for this.
        if had_some && crews.is_empty() {
            self.node.tell_supervisor(Wake);
        }
    }
}

impl Crews {
    pub fn is_empty(&self) -> bool {
        self.by_queue.is_empty()
    }

    /// A crew whose settings have changed finishes its items before the new one begins.
    fn tend(&mut self, node: &Node) {
        let settings = node.settings();
        let wanted = self.share_of(&settings.queues, node);
        self.by_queue.retain(|_, crew| {
            crew.check(node);
            crew.is_among(wanted, &settings) || crew.dismiss(node.phase.get() == Phase::Cancelling)
        });
        for workers in wanted {
            let crew = self
                .by_queue
                .entry(workers.name.clone())
                .or_insert_with(|| Crew::new(workers, &settings));
            crew.start_if_due(&settings, &self.news);
        }
        self.duty.take_if(|_| self.by_queue.is_empty());
    }

    /// All of the queues or none.
    fn share_of<'a>(&mut self, queues: &'a [QueueWorkers], node: &Node) -> &'a [QueueWorkers] {
        let is_on = node
            .control_state
            .borrow()
            .as_ref()
            .is_some_and(|control_state| control_state.switch_on);
        if queues.is_empty() || !is_on || node.phase.get() != Phase::Running {
            return &[];
        }
        self.duty = self.duty.take().or_else(|| node.folder.lock_duty("queues"));
        if self.duty.is_some() { queues } else { &[] }
    }
}
