//! Obeys the commands in the store, and passes on what other nodes have changed there.
//! The heartbeat wakes it, and so does whoever rings the node's doorbell.

mod job;
mod obey;

use std::rc::Rc;

use actix::prelude::*;
use tokio::net::UnixDatagram;

use super::Wake;
use super::node::{DATABASE_RETRY, Node};
use super::progress::{Step, Subject, Tracker};
use super::supervisor::{self, Briefed};
use crate::store::{CommandCounts, Result};

pub(super) struct ControlActor {
    node: Rc<Node>,
    is_busy: bool,
    is_woken: bool,
}

impl ControlActor {
    pub fn new(node: Rc<Node>) -> Self {
        Self { node, is_busy: false, is_woken: false }
    }
}

impl Actor for ControlActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let socket = self.node.wake_socket.socket().and_then(UnixDatagram::from_std);
        let (socket, own) = (socket.expect("the doorbell is a socket"), ctx.address());
        let listen = async move {
            while socket.recv(&mut [0]).await.is_ok() {
                own.do_send(Wake);
            }
        };
        ctx.spawn(listen.into_actor(self));
        ctx.notify(Wake);
    }
}

impl Handler<Wake> for ControlActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.is_woken = std::mem::replace(&mut self.is_busy, true);
        if self.is_woken {
            return;
        }
        let node = self.node.clone();
        let pass = async move {
            let tracker = node.waits.track(Subject::Node);
            let mut failing = None;
            while let Err(error) = catch_up(&node, &tracker).await {
                failing.get_or_insert_with(|| node.failing.clone());
                node.note_failure(&error);
                tokio::time::sleep(DATABASE_RETRY).await;
            }
        };
        ctx.spawn(pass.into_actor(self).map(|(), this, ctx| {
            this.is_busy = false;
            if this.is_woken {
                ctx.notify(Wake);
            }
        }));
    }
}

/// Returns once no command is pending. Until it first has, the node starts nothing.
async fn catch_up(node: &Rc<Node>, tracker: &Tracker) -> Result<()> {
    tracker.expect(Step::Obey, None);
    let stopped_by_file = node.requests.borrow().stopping.clone();
    let oldest_request = || node.requests.borrow().unsent.front().copied();
    while let Some(request) = oldest_request() {
        node.store.issue(&request.command(), &request.file_name()).await?;
        node.requests.borrow_mut().unsent.pop_front();
    }
    loop {
        let mut control_state = node.store.control_state(&node.host).await?;
        let pending = std::mem::take(&mut control_state.pending);
        if let Some(controls) = control_state.controls.take() {
            supervisor::copy_controls(node, &controls);
        }
        heed_counts(node, control_state.counts).await;
        if pending.is_empty() {
            node.requests.borrow_mut().stopping.retain(|id| !stopped_by_file.contains(id));
        }
        if pending.is_empty() || node.is_briefed() {
            node.control_state.replace(Some(control_state));
            node.tell_supervisor(Briefed);
        }
        if pending.is_empty() {
            return Ok(());
        }
        for command in pending {
            let flow = obey::obey(node, command).await?;
            tracker.rest();
            tracker.expect(Step::Obey, None);
            if flow.is_break() {
                break;
            }
        }
    }
}

/// Acts on each `reload` and bare `stop` that any node has obeyed since this one last looked.
async fn heed_counts(node: &Rc<Node>, counts: CommandCounts) {
    let heeded = node.heeded.replace(Some(counts)).unwrap_or(counts);
    if counts.stops > heeded.stops {
        node.drain("stop");
    }
    if counts.reloads > heeded.reloads {
        // It logs a refusal, and there is nobody else to tell.
        let _ = supervisor::reload_with(node, counts.forced_reloads > heeded.forced_reloads).await;
    }
}
