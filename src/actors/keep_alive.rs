//! The heartbeat, which is what wakes an idle daemon.
//!
//! Each beat goes to the store and to the control files, and neither waits for the other.
//! Between rare beats, a daemon whose database other machines can reach renews its row there.

use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;
use tokio::sync::oneshot;
use tracing::info;

use super::mailbox::Wake;
use super::messages::{ControlMessage, InstanceMessage, SupervisorMessage};
use super::node::Node;
use super::pacing::{ActorTimer, SingleFlight};
use super::view::NodeView;
use crate::control_dir::{ControlFiles, FileRequest};
use crate::host;
use crate::lease::LONGEST_RENEWAL;
use crate::model::InstanceId;
use crate::store::StoreError;

/// An instance that takes longer to answer gets no heartbeat.
const PING_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct KeepAliveActor {
    node: Rc<Node>,
    files: Rc<ControlFiles>,
    next_beat: ActorTimer,
    next_renewal: ActorTimer,
    // The interval and the instances at the last beat.
    every: crate::time::Duration,
    instances: Vec<InstanceId>,
    /// The instances that answered the last beat.
    alive: Vec<InstanceId>,
    // The latest beat waits for these rather than being dropped: it may carry a new interval or a
    // stopped instance, and the next may be an hour away.
    storing: SingleFlight,
    writing_files: SingleFlight,
}

impl KeepAliveActor {
    pub fn new(node: Rc<Node>, files: Rc<ControlFiles>) -> Self {
        Self {
            every: node.heartbeat(),
            node,
            files,
            next_beat: ActorTimer::default(),
            next_renewal: ActorTimer::default(),
            instances: Vec::new(),
            alive: Vec::new(),
            storing: SingleFlight::default(),
            writing_files: SingleFlight::default(),
        }
    }

    fn beat(&mut self, ctx: &mut Context<Self>) {
        self.every = interval(&self.node);
        self.next_beat.set(Some(self.every.to_std().unwrap_or_default()), ctx, Self::beat);
        self.plan_renewal(ctx);
        self.node.log.report_losses();
        self.node.repair_folder();

        let (mailboxes, view) = (&self.node.mailboxes, self.node.view());
        mailboxes.control.wake();
        mailboxes.progress.wake();
        mailboxes.stats.wake();
        mailboxes.alerts.wake();
        mailboxes.web.wake();
        self.instances = view.instances.keys().copied().collect();
        ctx.spawn(ping_instances(&view).into_actor(self).map(|alive, this, ctx| {
            this.alive = alive;
            this.store(ctx);
            this.write_files(ctx);
        }));
    }

    fn plan_renewal(&mut self, ctx: &mut Context<Self>) {
        let is_needed =
            self.every > LONGEST_RENEWAL && !self.node.settings().has_private_database();
        self.next_renewal.set(
            LONGEST_RENEWAL.to_std().ok().filter(|_| is_needed),
            ctx,
            Self::renew,
        );
    }

    fn renew(&mut self, ctx: &mut Context<Self>) {
        let node = self.node.clone();
        let renewal = async move {
            if node.view().is_registered {
                let _ = node.note_write(node.store.renew_enrolment(&node.identity()).await);
            }
        };
        ctx.spawn(renewal.into_actor(self).map(|(), this, ctx| this.plan_renewal(ctx)));
    }

    fn store(&mut self, ctx: &mut Context<Self>) {
        if !self.node.has_control_state() || !self.storing.begin() {
            return;
        }
        let (node, alive) = (self.node.clone(), self.node.announced(self.alive.iter().copied()));
        let storing = async move {
            let (now, identity) = (host::now(), node.identity());
            let offset = node.settings().zone.offset(now);
            node.note_write(node.store.heartbeat(&alive, &identity, now, offset).await)
        };
        ctx.spawn(storing.into_actor(self).map(|result, this, ctx| {
            // A database trigger on the beat may have put jobs, as that of examples/aglancio does.
            if this.node.settings().has_templates() {
                this.node.mailboxes.control.wake();
            }
            // The next beat may be an hour away.
            if this.storing.end() || matches!(result, Err(StoreError::Busy(_))) {
                this.store(ctx);
            }
        }));
    }

    fn write_files(&mut self, ctx: &mut Context<Self>) {
        if !self.writing_files.begin() {
            return;
        }
        let (node, files, alive) = (self.node.clone(), self.files.clone(), self.alive.clone());
        let writing = async move {
            let own = node.view().instances.keys().copied().collect();
            let is_unowned = |id| node.only.is_empty() && node.folder.owner(id).is_none();
            for request in files.update(node.settings(), own, alive, is_unowned).await {
                let file = request.file_name();
                info!(event = "control_dir.request", file, "found {file}");
                if let FileRequest::Stop(id) = request {
                    node.tell_supervisor(SupervisorMessage::StoppedByFile(id));
                }
                node.mailboxes.control.send(ControlMessage::FileFound(request));
            }
        };
        // A task of its own, so that it keeps its turn at the files if this actor is stopped.
        ctx.spawn(actix_rt::spawn(writing).into_actor(self).map(|_, this, ctx| {
            if this.writing_files.end() {
                this.write_files(ctx);
            }
        }));
    }
}

/// Returns those that answer that they are this node's.
fn ping_instances(view: &NodeView) -> impl Future<Output = Vec<InstanceId>> + use<> {
    let mut answers = Vec::new();
    for (id, instance) in view.instances.iter().filter(|(_, instance)| !instance.has_failed) {
        let (reply, answer) = oneshot::channel();
        instance.mailbox.send(InstanceMessage::Ping(reply));
        answers.push((*id, answer));
    }
    async {
        let mut alive = Vec::new();
        for (id, answer) in answers {
            if tokio::time::timeout(PING_PATIENCE, answer).await == Ok(Ok(true)) {
                alive.push(id);
            }
        }
        alive
    }
}

/// Quick while the database is away, so that its return is soon noticed.
fn interval(node: &Node) -> crate::time::Duration {
    if node.outage.is_ongoing() { crate::time::Duration::seconds(1) } else { node.heartbeat() }
}

impl Actor for KeepAliveActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.beat(ctx);
        self.node.mailboxes.keep_alive.attach(ctx);
    }
}

/// Beats out of turn if the interval or the node's instances have changed.
impl Handler<Wake> for KeepAliveActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        let same_instances = self.node.view().instances.keys().eq(&self.instances);
        if !same_instances || self.every != interval(&self.node) {
            self.beat(ctx);
        }
    }
}
