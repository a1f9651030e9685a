//! Obeys the commands in the store, and passes on what other nodes have changed there.
//! The heartbeat wakes it, and so does a datagram on the node's socket.

mod job;
mod obey;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use actix::prelude::*;
use tokio::net::UnixDatagram;

use super::mailbox::Wake;
use super::messages::{ControlMessage, SupervisorMessage};
use super::node::Node;
use super::pacing::SingleFlight;
use crate::control_dir::FileRequest;
use crate::health::{AwaitedStep, DATABASE_RETRY, ProgressTracker, Waiter};
use crate::model::InstanceId;
use crate::reconcile::copy_controls;
use crate::store::{CommandCounts, Result};

pub(super) struct ControlActor {
    node: Rc<Node>,
    memory: Rc<ControlMemory>,
    passes: SingleFlight,
}

/// What the actor's successor must know.
#[derive(Default)]
pub(super) struct ControlMemory {
    /// Requests from control files that the store has not had yet.
    unsent: RefCell<VecDeque<FileRequest>>,
    /// The stops among them that it has had, and that the supervisor has not been told of.
    stored_stops: RefCell<BTreeSet<InstanceId>>,
    /// How many reloads and stops of every node this one has acted on.
    acted_on: Cell<Option<CommandCounts>>,
}

impl ControlActor {
    pub fn new(node: Rc<Node>, memory: Rc<ControlMemory>) -> Self {
        Self { node, memory, passes: SingleFlight::default() }
    }
}

impl Actor for ControlActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let socket = self.node.wake_socket.socket().and_then(UnixDatagram::from_std);
        let (socket, mailbox) =
            (socket.expect("a node has a socket"), self.node.mailboxes.control.clone());
        mailbox.attach(ctx);
        let listen = async move {
            while socket.recv(&mut [0]).await.is_ok() {
                mailbox.wake();
            }
        };
        ctx.spawn(listen.into_actor(self));
    }
}

impl Handler<ControlMessage> for ControlActor {
    type Result = ();

    fn handle(
        &mut self,
        ControlMessage::FileFound(request): ControlMessage,
        _: &mut Context<Self>,
    ) {
        let mut unsent = self.memory.unsent.borrow_mut();
        if !unsent.contains(&request) {
            unsent.push_back(request);
        }
        self.node.mailboxes.control.wake();
    }
}

impl Handler<Wake> for ControlActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        if !self.passes.begin() {
            return;
        }
        let (node, memory) = (self.node.clone(), self.memory.clone());
        let pass = async move {
            let (tracker, mut writer) = (node.waits.track(Waiter::Node), node.outage.writer());
            while let Err(error) = catch_up(&node, &memory, &tracker).await {
                writer.failed();
                node.note_failure(&error);
                tokio::time::sleep(DATABASE_RETRY).await;
            }
        };
        ctx.spawn(pass.into_actor(self).map(|(), this, _| {
            if this.passes.end() {
                this.node.mailboxes.control.wake();
            }
        }));
    }
}

/// Returns once no command is pending. Until it first has, the node starts nothing.
async fn catch_up(node: &Node, memory: &ControlMemory, tracker: &ProgressTracker) -> Result<()> {
    tracker.expect(AwaitedStep::Obey, None);
    let oldest_request = || memory.unsent.borrow().front().copied();
    while let Some(request) = oldest_request() {
        node.store.issue(&request.command(), &request.file_name()).await?;
        if let Some(FileRequest::Stop(id)) = memory.unsent.borrow_mut().pop_front() {
            memory.stored_stops.borrow_mut().insert(id);
        }
    }
    loop {
        let mut state = node.store.control_state(&node.host).await?;
        let pending = std::mem::take(&mut state.pending);
        if let Some(controls) = state.controls.take() {
            copy_controls(&node.folder, &controls);
        }
        act_on_counts(node, memory, state.counts).await;
        if pending.is_empty() {
            let stored_stops = memory.stored_stops.take();
            node.tell_supervisor(SupervisorMessage::ControlStateRead { state, stored_stops });
            return Ok(());
        } else if node.has_control_state() {
            let stored_stops = BTreeSet::new();
            node.tell_supervisor(SupervisorMessage::ControlStateRead { state, stored_stops });
        }
        for command in pending {
            let flow = obey::obey(node, command, &memory.acted_on).await?;
            tracker.clear();
            tracker.expect(AwaitedStep::Obey, None);
            if flow.is_break() {
                break;
            }
        }
    }
}

/// Acts on each `reload` and bare `stop` that any node has obeyed since this one last looked.
async fn act_on_counts(node: &Node, memory: &ControlMemory, counts: CommandCounts) {
    let earlier = memory.acted_on.replace(Some(counts)).unwrap_or(counts);
    if counts.stops > earlier.stops {
        node.tell_supervisor(SupervisorMessage::Drain { cause: "stop" });
    }
    if counts.reloads > earlier.reloads {
        // It logs a refusal, and there is nobody else to tell.
        let _ = node.reload(counts.forced_reloads > earlier.forced_reloads).await;
    }
}
