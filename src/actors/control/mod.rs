//! Obeys the commands in the store, and passes on what other nodes have changed there.
//! The heartbeat wakes it, and so does a datagram on the node's socket.

mod backfill;
mod definitions;
mod dispatch;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;
use tokio::net::UnixDatagram;

use super::announce;
use super::mailbox::Wake;
use super::messages::{ControlMessage, SupervisorMessage};
use super::node::Node;
use super::pacing::SingleFlight;
use crate::control_dir::FileRequest;
use crate::health::{AwaitedStep, DATABASE_RETRY, ProgressTracker, RetryingWriter, Waiter};
use crate::model::{InstanceId, Instruction, Issuer, PendingCommand};
use crate::reconcile::copy_controls;
use crate::step::CommandBatch;
use crate::store::{CommandCounts, ControlChange, ControlState, Result, StoreError};
use dispatch::{CommandDispatcher, DispatchResult};

/// After a round in which nothing was answered. It doubles, up to the pause for a failed write.
const FIRST_PAUSE: Duration = Duration::from_millis(4);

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
    /// A change that was sent, and that may have been stored without the answer arriving.
    unconfirmed: RefCell<Option<ControlChange>>,
    /// Set from when commands are turned down until none is pending, since another client may have some locked.
    avoids_locked: Cell<bool>,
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
        let socket = socket.expect("a node has a socket");
        let mailbox = self.node.mailboxes.control.clone();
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
            while let Err(error) = catch_up(&node, &memory, &tracker, &mut writer).await {
                tracker.expect(AwaitedStep::Obey, Some(error.to_string()));
                node.note_retried_failure(&mut writer, &error);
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

/// Returns once no command is pending. A new node starts nothing until it has answered the backlog,
/// which is the commands that it finds at first.
async fn catch_up(
    node: &Node,
    memory: &ControlMemory,
    tracker: &ProgressTracker,
    writer: &mut RetryingWriter,
) -> Result<()> {
    tracker.expect(AwaitedStep::Obey, None);
    let oldest_request = || memory.unsent.borrow().front().copied();
    while let Some(request) = oldest_request() {
        let issuer = Issuer { name: request.file_name(), origin: request.file_name() };
        node.store.issue(&request.command(), &issuer).await?;
        if let Some(FileRequest::Stop(id)) = memory.unsent.borrow_mut().pop_front() {
            memory.stored_stops.borrow_mut().insert(id);
        }
    }
    let (mut dispatcher, mut pause) = (CommandDispatcher::default(), FIRST_PAUSE);
    let mut backlog_end = None;
    loop {
        let mut state = node.store.control_state(&node.host).await?;
        if let Some(controls) = state.controls.take() {
            copy_controls(&node.folder, &controls);
        }
        if let Some(change) =
            memory.unconfirmed.take().filter(|it| Some(it.mark(&node.id)) == state.last_answer)
        {
            confirm(node, memory, &change);
        }
        act_on_counts(node, memory, state.counts).await;
        definitions::follow(node, state.counts.definitions_revision).await?;
        let (mut pending, has_pending) = (VecDeque::new(), state.newest_pending.is_some());
        memory.avoids_locked.update(|avoids| avoids && has_pending);
        if has_pending {
            let counts;
            (pending, counts) = node.store.pending_commands(memory.avoids_locked.get()).await?;
            // Another node has obeyed a command in the meantime, and the state is from before that.
            if counts != state.counts || (pending.is_empty() && !memory.avoids_locked.get()) {
                continue;
            }
        }
        let backlog_end = *backlog_end.get_or_insert(state.newest_pending);
        let is_backlog_answered =
            pending.front().is_none_or(|oldest| Some(oldest.id) > backlog_end);
        if is_backlog_answered || node.has_control_state() {
            let stored_stops =
                if is_backlog_answered { memory.stored_stops.take() } else { BTreeSet::new() };
            node.tell_supervisor(SupervisorMessage::ControlStateRead {
                state: Box::new(state.clone()),
                stored_stops,
            });
        }
        if pending.is_empty() {
            return Ok(());
        }
        let results = obey(node, memory, &state, &mut dispatcher, pending).await?;
        if results.contains(&DispatchResult::TurnedDown) {
            memory.avoids_locked.set(true);
        }
        if results.contains(&DispatchResult::Answered) {
            writer.succeeded();
            node.wake_other_nodes();
            tracker.clear();
            tracker.expect(AwaitedStep::Obey, None);
            pause = FIRST_PAUSE;
        } else {
            tokio::time::sleep(pause).await;
            pause = DATABASE_RETRY.min(pause * 2);
        }
    }
}

/// Goes on until a batch is not answered whole, or one changes what the rest must go by.
async fn obey(
    node: &Node,
    memory: &ControlMemory,
    state: &ControlState,
    dispatcher: &mut CommandDispatcher,
    mut pending: VecDeque<PendingCommand>,
) -> Result<Vec<DispatchResult>> {
    let (settings, mut results) = (node.settings(), Vec::new());
    let may_end_a_run =
        |command: &PendingCommand| command.text.parse().is_ok_and(|it| it.ends_a_run());
    let mut running = HashMap::new();
    if pending.iter().any(may_end_a_run) {
        running = node.store.instances_of_running_jobs().await?;
    }
    let is_answered =
        |results: &[DispatchResult]| results.iter().all(|it| *it == DispatchResult::Answered);
    while !pending.is_empty() && is_answered(&results) {
        let batch = CommandBatch::take_from(&mut pending, &settings, &running, &node.only);
        if batch.changes_the_node() {
            pending.clear();
        }
        let CommandBatch { controls, last, definitions, jobs } = batch;
        if !controls.answers.is_empty() {
            results.push(change_controls(node, memory, controls).await?);
        }
        if is_answered(&results) {
            results.extend(dispatcher.dispatch(node, state, jobs).await?);
        }
        if !definitions.is_empty() && is_answered(&results) {
            let change = definitions::change(settings.clone(), definitions).await;
            results.push(change_controls(node, memory, change).await?);
            // A reload in the meantime may have changed the templates that the jobs were listed by.
            if !node.settings().has_same_files(&settings) || node.view().next_settings.is_some() {
                node.tell_supervisor(SupervisorMessage::RegisterAgain);
            }
        }
        if let Some((command, instruction)) = last.filter(|_| is_answered(&results)) {
            let change = match instruction {
                Instruction::Reload { force } => {
                    ControlChange::of_reload(command, force, node.reload(force).await)
                }
                _ => backfill::change(node, command, &instruction).await?,
            };
            results.push(change_controls(node, memory, change).await?);
        }
    }
    Ok(results)
}

async fn change_controls(
    node: &Node,
    memory: &ControlMemory,
    change: ControlChange,
) -> Result<DispatchResult> {
    match node.note_write(node.store.change_controls(&change, &node.id).await) {
        Ok(()) => {
            confirm(node, memory, &change);
            Ok(DispatchResult::Answered)
        }
        Err(error) => {
            memory.unconfirmed.replace(Some(change));
            if error == StoreError::Superseded {
                Ok(DispatchResult::TurnedDown)
            } else {
                Err(error)
            }
        }
    }
}

fn confirm(node: &Node, memory: &ControlMemory, change: &ControlChange) {
    change.answers.iter().for_each(announce::answer);
    node.wake_other_nodes();
    // This node has already made the reload that the count now asks of every node.
    let count = |counts: CommandCounts| CommandCounts {
        reloads: counts.reloads + change.counts.reloads,
        forced_reloads: counts.forced_reloads + change.counts.forced_reloads,
        ..counts
    };
    memory.acted_on.update(|counts| counts.map(count));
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
