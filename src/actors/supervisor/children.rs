//! The supervisor's children, and the locks that make instances this node's.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use actix::{Actor, Context};
use tracing::info;

use crate::actors::alerts::AlertActor;
use crate::actors::child::{ActorRole, Child};
use crate::actors::cluster::ClusterActor;
use crate::actors::control::{ControlActor, ControlMemory};
use crate::actors::instance::InstanceActor;
use crate::actors::keep_alive::KeepAliveActor;
use crate::actors::keeper_link::KeeperActor;
use crate::actors::mailbox::Mailbox;
use crate::actors::messages::{InstanceMessage, Mailboxes};
use crate::actors::node::Node;
use crate::actors::progress::ProgressActor;
use crate::actors::queues::QueueActor;
use crate::actors::signals::{SignalActor, Signals};
use crate::actors::stats::StatsActor;
use crate::actors::view::{LocalInstance, NodePhase};
use crate::actors::watch::WatchActor;
use crate::actors::web::WebActor;
use crate::control_dir::ControlFiles;
use crate::folder::{Lock, LockError};
use crate::health::{AwaitedStep, ProgressTracker, Waiter};
use crate::log;
use crate::model::InstanceId;
use crate::worker_pool::WorkerPools;

pub(super) struct Children {
    running: BTreeMap<ActorRole, Child>,
    /// The instances that are this node's.
    instances: BTreeMap<InstanceId, (Lock, Mailbox<InstanceMessage>)>,
    /// Those that should be, but for a lock that cannot be taken.
    unlockable: BTreeMap<InstanceId, ProgressTracker>,

    // Each of these belongs to one child, and is only handed on to its successors.
    signals: Rc<Signals>,
    control_memory: Rc<ControlMemory>,
    control_files: Rc<ControlFiles>,
}

impl Children {
    pub fn new(locks: BTreeMap<InstanceId, Lock>, signals: Signals) -> Self {
        Self {
            running: BTreeMap::new(),
            instances: locks
                .into_iter()
                .map(|(id, lock)| (id, (lock, Mailbox::default())))
                .collect(),
            unlockable: BTreeMap::new(),
            signals: Rc::new(signals),
            control_memory: Rc::default(),
            control_files: Rc::default(),
        }
    }

    /// Takes on each instance that has work, that this node may run and that no other node does.
    pub fn lock_instances(&mut self, node: &Node) {
        let (settings, view) = (node.settings(), node.view());
        let mut earlier = std::mem::take(&mut self.unlockable);
        for (&id, control) in view.control_state.iter().flat_map(|state| &state.instances) {
            let may_run = node.may_hold(id) || !settings.instances.contains_key(&id);
            let has_ends_to_record =
                control.has_runs_here || (control.has_reports && !node.is_wanted(id));
            let has_work = should_run(node, id) || (has_ends_to_record && node.may_start(id));
            // In a cluster, no other host could report this one's runs.
            if (may_run || node.in_cluster()) && has_work && !self.instances.contains_key(&id) {
                match node.folder.lock(id) {
                    Ok(lock) => drop(self.instances.insert(id, (lock, Mailbox::default()))),
                    Err(LockError::Taken { .. }) => {}
                    Err(error) => {
                        let tracker = earlier.remove(&id);
                        let tracker =
                            tracker.unwrap_or_else(|| node.waits.track(Waiter::Instance(id)));
                        tracker.expect(AwaitedStep::Decide, Some(error.to_string()));
                        self.unlockable.insert(id, tracker);
                    }
                }
            }
        }
    }

    /// Lets go of an instance that has finished, unless it is wanted again by now.
    pub fn release_instance(&mut self, id: InstanceId, node: &Node) {
        // A stop by file is stored first, if it can be, or another node would take the instance on.
        let awaits_store = node.view().stopped_by_file.contains(&id) && !node.outage.is_ongoing();
        if !should_run(node, id) && !awaits_store && self.instances.remove(&id).is_some() {
            self.running.remove(&ActorRole::Instance(id));
            let message = if node.instance_control(id).is_some_and(|control| control.stopped) {
                format!("instance {id} is stopped; `lancio start {id}` starts it")
            } else {
                format!("this node no longer runs instance {id}")
            };
            info!(event = "instance.stopped", instance = id.number(), "{message}");
        }
    }

    /// Starts each child that is missing, and stops each that has no more to do.
    /// Returns the instances that then run.
    pub fn update(&mut self, node: &Rc<Node>) -> BTreeMap<InstanceId, LocalInstance> {
        let (view, settings) = (node.view(), node.settings());
        let (signals, files) = (self.signals.clone(), self.control_files.clone());
        self.start(ActorRole::Keeper, node, |node| {
            KeeperActor::new(node.keeper.clone(), node.folder.clone())
        });
        self.start(ActorRole::Signals, node, move |node| SignalActor::new(node, signals.clone()));
        let instances = self.update_instances(node);
        self.start(ActorRole::KeepAlive, node, move |node| {
            KeepAliveActor::new(node, files.clone())
        });
        self.start(ActorRole::Progress, node, ProgressActor::new);
        if view.is_registered {
            let memory = self.control_memory.clone();
            let pools = Rc::<RefCell<WorkerPools>>::default();
            self.start(ActorRole::Control, node, move |node| {
                ControlActor::new(node, memory.clone())
            });
            self.start(ActorRole::Stats, node, StatsActor::new);
            self.start(ActorRole::Queue, node, move |node| QueueActor::new(node, pools.clone()));
        }
        self.start_if(
            view.is_registered && node.in_cluster(),
            ActorRole::Cluster,
            node,
            ClusterActor::new,
        );
        self.start_if(!settings.alerts.is_silent(), ActorRole::Alerts, node, AlertActor::new);
        let has_files = settings.pipelines.jobs().any(|job| job.job().schedule.watch().is_some());
        self.start_if(
            node.has_control_state() && has_files,
            ActorRole::Watch,
            node,
            WatchActor::new,
        );
        self.start_if(settings.web.is_some(), ActorRole::Web, node, WebActor::new);

        let Mailboxes { alerts, stats, keep_alive, cluster, queues, watch, web, .. } =
            &node.mailboxes;
        alerts.wake();
        stats.wake();
        [keep_alive, cluster, queues, watch, web].into_iter().for_each(Mailbox::wake);
        instances
    }

    /// After the state folder was made anew, fresh control and web actors must listen on the new
    /// socket and write their files again.
    pub fn replace_listeners(&mut self) {
        self.running.retain(|role, _| !matches!(role, ActorRole::Control | ActorRole::Web));
    }

    /// The signal actor goes on, since the commands of the last alerts must be reaped.
    pub fn stop(&mut self) -> (Option<Child>, Rc<ControlFiles>) {
        let alerts = self.running.remove(&ActorRole::Alerts);
        self.running.retain(|role, _| matches!(role, ActorRole::Keeper | ActorRole::Signals));
        self.instances.clear();
        (alerts, self.control_files.clone())
    }

    fn update_instances(&mut self, node: &Rc<Node>) -> BTreeMap<InstanceId, LocalInstance> {
        let (mut local, is_stopping) = (BTreeMap::new(), node.view().phase != NodePhase::Running);
        self.instances.retain(|&id, (_, mailbox)| {
            let role = ActorRole::Instance(id);
            let child = self.running.entry(role).or_insert_with(|| {
                let mailbox = mailbox.clone();
                let build = move |node| InstanceActor::new(node, id, mailbox.clone());
                log::instance_span(id).in_scope(|| Child::spawn(role, node, build))
            });
            let has_failed = child.has_failed();
            if has_failed && is_stopping {
                self.running.remove(&role);
            } else {
                local.insert(id, LocalInstance { mailbox: mailbox.clone(), has_failed });
            }
            local.contains_key(&id)
        });
        local
    }

    fn start<A: Actor<Context = Context<A>>>(
        &mut self,
        role: ActorRole,
        node: &Rc<Node>,
        build: impl Fn(Rc<Node>) -> A + 'static,
    ) {
        self.running.entry(role).or_insert_with(|| Child::spawn(role, node, build));
    }

    /// Stops the child if it is not wanted.
    fn start_if<A: Actor<Context = Context<A>>>(
        &mut self,
        is_wanted: bool,
        role: ActorRole,
        node: &Rc<Node>,
        build: fn(Rc<Node>) -> A,
    ) {
        if is_wanted { self.start(role, node, build) } else { drop(self.running.remove(&role)) }
    }
}

fn should_run(node: &Node, id: InstanceId) -> bool {
    node.is_wanted(id) && node.has_share(id)
}
