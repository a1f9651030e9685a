//! The supervisor's children. They are kept in the node, so that they outlive its crashes.

use std::collections::BTreeMap;
use std::rc::Rc;

use actix::{Actor, Context};
use tracing::info;

use crate::actors::Wake;
use crate::actors::alerts::AlertActor;
use crate::actors::child::{Child, Role};
use crate::actors::cluster::ClusterActor;
use crate::actors::control::ControlActor;
use crate::actors::instance::InstanceActor;
use crate::actors::keep_alive::KeepAliveActor;
use crate::actors::node::{Node, Phase};
use crate::actors::progress::{ProgressActor, Step, Subject, Tracker};
use crate::actors::queues::{Crews, QueueActor};
use crate::actors::stats::StatsActor;
use crate::actors::web::WebActor;
use crate::folder::{Lock, LockError};
use crate::model::InstanceId;

#[derive(Default)]
pub(in crate::actors) struct Family {
    pub instances: BTreeMap<InstanceId, Child<InstanceActor>>,
    pub keep_alive: Option<Child<KeepAliveActor>>,
    pub progress: Option<Child<ProgressActor>>,
    pub control: Option<Child<ControlActor>>,
    pub cluster: Option<Child<ClusterActor>>,
    pub stats: Option<Child<StatsActor>>,
    pub alerts: Option<Child<AlertActor>>,
    pub queues: Option<Child<QueueActor>>,
    pub crews: Crews,
    pub web: Option<Child<WebActor>>,
    /// The instances that are this node's.
    locks: BTreeMap<InstanceId, Lock>,
    /// Those that should be, but for a lock that cannot be taken.
    unlockable: BTreeMap<InstanceId, Tracker>,
}

impl Family {
    pub fn with_locks(locks: BTreeMap<InstanceId, Lock>) -> Self {
        Self { locks, ..Self::default() }
    }

    pub fn owned(&self) -> impl Iterator<Item = InstanceId> {
        self.locks.keys().copied()
    }

    /// Takes on each instance that has work, that this node may run and that no other node does.
    pub(super) fn adopt(&mut self, node: &Node) {
        let (settings, control_state) = (node.settings(), node.control_state.borrow());
        let mut earlier = std::mem::take(&mut self.unlockable);
        for (&id, news) in control_state.iter().flat_map(|control_state| &control_state.instances) {
            let may_run = node.may_hold(id) || !settings.instances.contains_key(&id);
            let has_ends_to_record =
                news.has_runs_here || (news.has_reports && !node.is_wanted(id));
            let has_work = node.should_run(id) || (has_ends_to_record && node.may_start(id));
            // In a cluster, no other host could report this one's runs.
            if (may_run || node.in_cluster()) && has_work && !self.locks.contains_key(&id) {
                match node.folder.lock(id) {
                    Ok(lock) => drop(self.locks.insert(id, lock)),
                    Err(LockError::Taken { .. }) => {}
                    Err(error) => {
                        let tracker = earlier
                            .remove(&id)
                            .unwrap_or_else(|| node.waits.track(Subject::Instance(id)));
                        tracker.expect(Step::Decide, Some(error.to_string()));
                        self.unlockable.insert(id, tracker);
                    }
                }
            }
        }
    }

    /// Starts each child that is missing, and restarts each that crashed.
    pub(super) fn tend(&mut self, node: &Rc<Node>) {
        if node.phase.get() != Phase::Running {
            let failed: Vec<_> =
                self.instances.extract_if(.., |_, child| child.has_failed()).collect();
            self.locks.retain(|id, _| failed.iter().all(|(other, _)| other != id));
        }
        for &id in self.locks.keys() {
            let mut child = self.instances.remove(&id);
            keep(&mut child, Role::Instance(id), node, |node| InstanceActor::new(node, id));
            self.instances.extend(child.map(|child| (id, child)));
        }
        keep(&mut self.keep_alive, Role::KeepAlive, node, KeepAliveActor::new);
        keep(&mut self.progress, Role::Progress, node, ProgressActor::new);
        if node.is_registered.get() {
            keep(&mut self.control, Role::Control, node, ControlActor::new);
            keep(&mut self.stats, Role::Stats, node, StatsActor::new);
            keep(&mut self.queues, Role::Queue, node, QueueActor::new);
        }
        if node.is_registered.get() && node.in_cluster() {
            keep(&mut self.cluster, Role::Cluster, node, ClusterActor::new);
        }
        if node.settings().alerts.is_silent() {
            self.alerts = None;
        } else {
            keep(&mut self.alerts, Role::Alerts, node, AlertActor::new);
        }
        self.alerts.iter().for_each(|child| child.tell(Wake));
        self.keep_alive.iter().for_each(|child| child.tell(Wake));
        self.stats.iter().for_each(|child| child.tell(Wake));
        self.cluster.iter().for_each(|child| child.tell(Wake));
        self.queues.iter().for_each(|child| child.tell(Wake));
        match node.settings().web {
            Some(_) => keep(&mut self.web, Role::Web, node, WebActor::new),
            None => self.web = None,
        }
        self.web.iter().for_each(|child| child.tell(Wake));
    }

    pub fn wake_instances(&self) {
        self.instances.values().for_each(|child| child.tell(Wake));
    }

    /// Lets go of an instance that has finished, unless it is wanted again by now.
    pub(super) fn dismiss(&mut self, id: InstanceId, node: &Node) {
        // A stop by file is stored first, if it can be, or another node would take the instance on.
        let awaits_store =
            node.requests.borrow().stopping.contains(&id) && !node.database_is_away();
        if !node.should_run(id) && !awaits_store && self.instances.remove(&id).is_some() {
            self.locks.remove(&id);
            let message = if node.news_of(id).is_some_and(|news| news.stopped) {
                format!("instance {id} is stopped; `lancio start {id}` starts it")
            } else {
                format!("this node no longer runs instance {id}")
            };
            info!(event = "instance.stopped", instance = id.number(), "{message}");
        }
    }
}

fn keep<A: Actor<Context = Context<A>>>(
    child: &mut Option<Child<A>>,
    role: Role,
    node: &Rc<Node>,
    fresh: impl Fn(Rc<Node>) -> A,
) {
    let spawn = || {
        let parent = node.clone();
        Child::spawn(role, fresh(node.clone()), &node.troubles, move || {
            parent.tell_supervisor(Wake)
        })
    };
    child.get_or_insert_with(spawn).restart_if_due(|| fresh(node.clone()));
}
