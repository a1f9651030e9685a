//! The supervisor: puts settings into force, keeps its child actors running,
//! publishes the node's view, and ends the node when it has drained.

mod children;
mod register;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use actix::prelude::*;
use tracing::{info, warn};

use super::child::Child;
use super::mailbox::Wake;
use super::messages::{ReloadRequest, SupervisorMessage};
use super::node::Node;
use super::pacing::SingleFlight;
use super::signals::Signals;
use super::view::{NodePhase, NodeView, ViewPublisher};
use crate::control_dir::ControlFiles;
use crate::folder::{Lock, NodeNote};
use crate::health::{DATABASE_RETRY, RetryingWriter};
use crate::model::InstanceId;
use crate::settings::SettingsOverrides;
use children::Children;

pub(super) struct Supervisor {
    node: Rc<Node>,
    state: Rc<RefCell<SupervisorState>>,
    registration: SingleFlight,
    /// One at a time, so that an older reading cannot finish after a newer.
    reload: SingleFlight,
    writer: RetryingWriter,
}

/// Outlives a crash of the supervisor, so its children go on undisturbed.
pub(super) struct SupervisorState {
    publisher: ViewPublisher,
    children: Children,
    overrides: SettingsOverrides,
    /// Each stays until it is answered.
    reloads: VecDeque<ReloadRequest>,
    has_queue_workers: bool,
}

impl SupervisorState {
    pub fn new(
        publisher: ViewPublisher,
        overrides: SettingsOverrides,
        locks: BTreeMap<InstanceId, Lock>,
        signals: Signals,
    ) -> Self {
        let (children, reloads) = (Children::new(locks, signals), VecDeque::new());
        Self { publisher, children, overrides, reloads, has_queue_workers: false }
    }

    /// Returns what the exit still has to see to: the alert actor, and the control files.
    pub fn stop_children(&mut self) -> (Option<Child>, Rc<ControlFiles>) {
        self.children.stop()
    }
}

impl Supervisor {
    pub fn new(node: Rc<Node>, state: Rc<RefCell<SupervisorState>>) -> Self {
        Self {
            writer: node.outage.writer(),
            node,
            state,
            registration: SingleFlight::default(),
            reload: SingleFlight::default(),
        }
    }

    fn publish(&self, change: impl FnOnce(&mut NodeView)) {
        self.state.borrow().publisher.update(change);
    }

    /// Makes the children match what should be, and exits once they have drained.
    fn update_children(&mut self) {
        let (node, mut state) = (&self.node, self.state.borrow_mut());
        let instances = state.children.update(node);
        let is_over = |id: &InstanceId| !node.is_wanted(*id) && !instances.contains_key(id);
        let are_named_over = !node.only.is_empty() && node.only.iter().all(is_over);
        let is_idle = instances.is_empty() && !state.has_queue_workers;
        state.publisher.update(|view| view.instances = instances);
        match node.view().phase {
            NodePhase::Running if are_named_over => {
                node.tell_supervisor(SupervisorMessage::Drain {
                    cause: "its instances have stopped",
                });
            }
            NodePhase::Draining | NodePhase::Cancelling if is_idle => node.exit(Ok(())),
            _ => {}
        }
    }

    fn register_next_settings(&mut self, ctx: &mut Context<Self>) {
        let Some(settings) = self.node.view().next_settings.clone() else { return };
        // A store that went with the folder must learn of the open runs before anything starts.
        self.node.repair_folder();
        if !self.registration.begin() {
            return;
        }
        let attempt = register::store_settings(self.node.clone(), settings.clone());
        let end = |this: &mut Self, _: &mut Context<Self>| {
            this.registration.end();
            this.node.mailboxes.supervisor.wake();
        };
        ctx.spawn(attempt.into_actor(self).map(move |result, this, ctx| match result {
            Ok(in_force) => {
                register::put_into_force(
                    &this.node,
                    &this.state.borrow().publisher,
                    &settings,
                    in_force,
                );
                this.writer.succeeded();
                this.node.outage.note_write();
                end(this, ctx);
            }
            Err(error) => {
                this.node.note_retried_failure(&mut this.writer, &error);
                ctx.run_later(DATABASE_RETRY, end);
            }
        }));
    }

    fn reload_if_asked(&mut self, ctx: &mut Context<Self>) {
        let force = self.state.borrow().reloads.front().map(|request| request.force);
        self.publish(|view| view.is_reloading = force.is_some());
        let Some(force) = force.filter(|_| self.reload.begin()) else { return };
        let reload =
            register::reload(self.node.clone(), self.state.borrow().overrides.clone(), force);
        ctx.spawn(reload.into_actor(self).map(|result, this, ctx| {
            let request = this.state.borrow_mut().reloads.pop_front();
            if let Some(reply) = request.and_then(|request| request.reply) {
                let _ = reply.send(result);
            }
            this.reload.end();
            this.reload_if_asked(ctx);
        }));
    }

    fn register_again(&self) {
        let in_force = self.node.settings();
        self.publish(|view| view.next_settings = view.next_settings.take().or(Some(in_force)));
    }

    /// Returns whether the node was in an earlier phase.
    fn advance_to(&self, phase: NodePhase) -> bool {
        let is_earlier = self.node.view().phase < phase;
        self.publish(|view| view.phase = view.phase.max(phase));
        is_earlier
    }
}

impl Actor for Supervisor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.node.mailboxes.supervisor.attach(ctx);
    }
}

impl Handler<Wake> for Supervisor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.register_next_settings(ctx);
        self.reload_if_asked(ctx);
        self.node.keeper.set_output_total(self.node.settings().output_total);
        self.update_children();
        self.node.view().instances.values().for_each(|instance| instance.mailbox.wake());
    }
}

/// A message changes the view or the state, and the wake that follows acts on that.
impl Handler<SupervisorMessage> for Supervisor {
    type Result = ();

    fn handle(&mut self, message: SupervisorMessage, _: &mut Context<Self>) {
        let node = &self.node;
        match message {
            SupervisorMessage::Drain { cause } => {
                if self.advance_to(NodePhase::Draining) {
                    info!(
                        event = "daemon.stopping",
                        cause,
                        "stopping: no new jobs will start, and lancio exits when the running ones finish; a second signal ends the wait"
                    );
                    node.wake_socket.set_note(NodeNote::Draining, &std::process::id().to_string());
                }
            }
            SupervisorMessage::CancelRuns { why } => {
                if self.advance_to(NodePhase::Cancelling) {
                    warn!(event = "daemon.cancelling", "cancelling the runs, since {why}");
                }
            }
            SupervisorMessage::Reload(request) => {
                self.state.borrow_mut().reloads.push_back(request)
            }
            SupervisorMessage::Register(settings) => {
                self.publish(|view| view.next_settings = Some(settings));
            }
            SupervisorMessage::DefinitionsRead(definitions) => {
                let settings = node.settings();
                if definitions.revision > settings.definitions.revision {
                    register::publish(
                        node,
                        &self.state.borrow().publisher,
                        settings.with_definitions(definitions),
                    );
                }
            }
            SupervisorMessage::RegisterAgain => self.register_again(),
            SupervisorMessage::FolderRemade { has_new_socket } => {
                if has_new_socket {
                    self.state.borrow_mut().children.replace_listeners();
                }
                self.register_again();
            }
            SupervisorMessage::ControlStateRead { state, stored_stops } => {
                self.publish(|view| {
                    view.control_state = Some(state.into());
                    view.stopped_by_file.retain(|id| !stored_stops.contains(id));
                });
                self.state.borrow_mut().children.lock_instances(node);
            }
            SupervisorMessage::StoppedByFile(id) => {
                self.publish(|view| view.stopped_by_file.extend([id]));
            }
            SupervisorMessage::ClusterSurveyed { share, silence } => {
                self.publish(|view| view.silence = silence);
                let Some(share) = share else { return };
                self.publish(|view| view.share = share);
                self.state.borrow_mut().children.lock_instances(node);
            }
            SupervisorMessage::InstanceFinished(id) => {
                self.state.borrow_mut().children.release_instance(id, node);
                // With no wake: an instance that has to stay would answer that with this again.
                return self.update_children();
            }
            SupervisorMessage::HasQueueWorkers(has_some) => {
                self.state.borrow_mut().has_queue_workers = has_some;
            }
        }
        node.mailboxes.supervisor.wake();
    }
}
