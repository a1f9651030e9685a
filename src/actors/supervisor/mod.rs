//! The supervisor: puts settings into force, keeps one actor running for each job to be done,
//! and ends the node when it has drained.

mod family;
mod folder;
mod register;
mod reload;
mod restore;

use std::rc::Rc;

use actix::prelude::*;

pub(super) use family::Family;
pub(super) use folder::{Spares, mend_folder, recover_folder};
pub(super) use reload::{reload, reload_with};
pub(super) use restore::{copy_controls, sweep_journals};

use super::Wake;
use super::node::{Node, Phase};
use crate::model::InstanceId;

pub(super) struct Supervisor {
    node: Rc<Node>,
    is_registering: bool,
    /// Held from a registration that fails until one succeeds.
    failing: Option<Rc<()>>,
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
        Self { node, is_registering: false, failing: None }
    }

    /// Makes what is so match what should be. Every path through the supervisor ends here.
    fn tend(&mut self, ctx: &mut Context<Self>) {
        if self.node.next_settings.borrow().is_some() {
            // A store that went with the folder must learn of the open runs before anything starts.
            mend_folder(&self.node);
        }
        self.register_next_settings(ctx);
        self.node.keeper.set_output_total(self.node.settings().output_total);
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
