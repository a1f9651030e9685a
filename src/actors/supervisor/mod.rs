//! The supervisor: puts settings into force, keeps one actor running for each job to be done,
//! and ends the node when it has drained.

mod family;
mod register;
mod reload;
mod restore;

use std::rc::Rc;

use actix::prelude::*;

pub(super) use family::Family;
pub(super) use reload::{reload, reload_with};
pub(super) use restore::sweep_journals;

use super::Wake;
use super::node::{Node, Phase};
use crate::model::InstanceId;

pub(super) struct Supervisor {
    node: Rc<Node>,
    is_registering: bool,
}

/// From an instance that is to start nothing more, and has nothing left to wait for.
#[derive(Message)]
#[rtype("()")]
pub(super) struct Finished(pub InstanceId);

/// The node has a new bulletin, or a new share of the cluster's instances.
#[derive(Message)]
#[rtype("()")]
pub(super) struct Briefed;

impl Supervisor {
    pub fn new(node: Rc<Node>) -> Self {
        Self { node, is_registering: false }
    }

    /// Makes what is so match what should be. Every path through the supervisor ends here.
    fn tend(&mut self, ctx: &mut Context<Self>) {
        self.register_next_settings(ctx);
        let mut family = self.node.family.borrow_mut();
        family.tend(&self.node);
        let named = &self.node.only;
        let is_over =
            |id: &InstanceId| !self.node.is_wanted(*id) && !family.instances.contains_key(id);
        if !named.is_empty() && named.iter().all(is_over) {
            self.node.drain("its instances have stopped");
        }
        if self.node.phase.get() != Phase::Running
            && family.instances.is_empty()
            && family.crews.is_empty()
        {
            self.node.exit(Ok(()));
        }
    }
}

impl Actor for Supervisor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.notify(Wake);
    }
}

impl Handler<Wake> for Supervisor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.tend(ctx);
        self.node.family.borrow().wake_instances();
    }
}

impl Handler<Finished> for Supervisor {
    type Result = ();

    fn handle(&mut self, Finished(id): Finished, ctx: &mut Context<Self>) {
        self.node.family.borrow_mut().dismiss(id, &self.node);
        self.tend(ctx);
    }
}

impl Handler<Briefed> for Supervisor {
    type Result = ();

    fn handle(&mut self, _: Briefed, ctx: &mut Context<Self>) {
        self.node.family.borrow_mut().adopt(&self.node);
        Handler::<Wake>::handle(self, Wake, ctx);
    }
}
