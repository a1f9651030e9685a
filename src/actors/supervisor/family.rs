//! The supervisor's children. They are kept in the node, so that they outlive its crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::actors::Wake;
use crate::actors::child::{Child, Role};
use crate::actors::instance::InstanceActor;
use crate::actors::keep_alive::KeepAliveActor;
use crate::actors::node::{Node, Phase};
use crate::actors::stats::StatsActor;
use crate::folder::InstanceLock;
use crate::model::InstanceId;

#[derive(Default)]
pub(in crate::actors) struct Family {
    pub instances: BTreeMap<InstanceId, Child<InstanceActor>>,
    pub keep_alive: Option<Child<KeepAliveActor>>,
    pub stats: Option<Child<StatsActor>>,
    /// The instances that are this node's.
    locks: BTreeMap<InstanceId, InstanceLock>,
    /// The store has known the settings at least once, so that instances can begin.
    is_registered: bool,
}

impl Family {
    pub fn with_locks(locks: BTreeMap<InstanceId, InstanceLock>) -> Self {
        Self { locks, ..Self::default() }
    }

    pub fn is_registered(&self) -> bool {
        self.is_registered
    }

    pub fn owned(&self) -> impl Iterator<Item = InstanceId> {
        self.locks.keys().copied()
    }

    /// Takes on those of the instances that this node may run and no other node does.
    pub(super) fn adopt(&mut self, instances: BTreeSet<InstanceId>, node: &Node) {
        self.is_registered = true;
        for id in instances {
            let is_declared = node.settings().instances.contains_key(&id);
            let may_run = node.only.is_empty() || node.only.contains(&id) || !is_declared;
            if may_run && !self.locks.contains_key(&id) {
                self.locks.extend(node.folder.lock(id).ok().map(|lock| (id, lock)));
            }
        }
    }

    /// Starts each child that is missing, and restarts each that crashed.
    pub(super) fn tend(&mut self, node: &Rc<Node>) {
        let wake_supervisor = || {
            let node = node.clone();
            move || node.tell_supervisor(Wake)
        };
        let keep_alive = || KeepAliveActor::new(node.clone());
        self.keep_alive
            .get_or_insert_with(|| Child::spawn(Role::KeepAlive, keep_alive(), wake_supervisor()))
            .restart_if_due(keep_alive);
        if !self.is_registered {
            return;
        }
        let stats = || StatsActor::new(node.clone());
        self.stats
            .get_or_insert_with(|| Child::spawn(Role::Stats, stats(), wake_supervisor()))
            .restart_if_due(stats);
        if node.phase.get() == Phase::Running {
            for &id in self.locks.keys() {
                let spawn = || {
                    Child::spawn(
                        Role::Instance(id),
                        InstanceActor::new(node.clone(), id),
                        wake_supervisor(),
                    )
                };
                self.instances.entry(id).or_insert_with(spawn);
            }
        } else {
            self.instances.retain(|_, child| !child.has_failed());
        }
        for (&id, child) in &mut self.instances {
            child.restart_if_due(|| InstanceActor::new(node.clone(), id));
        }
    }

    pub fn wake_instances(&self) {
        self.instances.values().for_each(|child| child.tell(Wake));
    }

    /// Lets go of an instance that has finished, unless it has been declared again since.
    pub(super) fn dismiss(&mut self, id: InstanceId, node: &Node) {
        if node.phase.get() != Phase::Running || !node.settings().instances.contains_key(&id) {
            self.instances.remove(&id);
            self.locks.remove(&id);
        }
    }

    /// Stops every child. Returns whether the node had got as far as running.
    pub fn disband(&mut self) -> bool {
        (self.instances, self.keep_alive, self.stats) = Default::default();
        self.is_registered
    }
}
