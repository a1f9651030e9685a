//! What the actors of one `lancio run` share, and what outlives any of them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use actix::dev::ToEnvelope;
use actix::{Context, Handler, Message};
use tokio::sync::{Mutex, SetOnce, watch};
use tracing::{error, info, warn};

use super::Wake;
use super::alerts;
use super::child::Child;
use super::cluster::Membership;
use super::keep_alive::{ControlFiles, Requests};
use super::keeper_link::KeeperLink;
use super::process::Relays;
use super::progress::Waits;
use super::supervisor::{Family, Spares, Supervisor};
use super::troubles::{HealthProblems, Raised};
use crate::folder::{Folder, NodeNote, WakeSocket};
use crate::host;
use crate::log::Log;
use crate::model::{HeldUp, InstanceId};
use crate::settings::{Settings, SettingsOverrides};
use crate::store::{self, CommandCounts, ControlState, InstanceControl, NodeIdentity, Store};
use crate::time::Duration;

/// How long an actor waits before it tries a database that was away again.
pub(super) const DATABASE_RETRY: std::time::Duration = std::time::Duration::from_millis(250);

pub(super) struct Node {
    /// Unlike the name, unique to this process.
    pub id: String,
    pub name: String,
    pub host: String,
    pub boot: String,
    /// The instances that the command line named; empty for all.
    pub only: BTreeSet<InstanceId>,
    pub overrides: SettingsOverrides,
    pub folder: Folder,
    pub store: Store,
    pub keeper: Rc<KeeperLink>,
    pub log: Log,
    pub alerts: alerts::Inbox,

    pub wake_socket: Rc<WakeSocket>,
    pub troubles: HealthProblems,
    pub waits: Waits,
    pub relays: Relays,
    pub spares: Spares,
    pub control_files: ControlFiles,

    pub settings: watch::Sender<Arc<Settings>>,
    /// Valid settings that come into force once the store has them.
    pub next_settings: RefCell<Option<Arc<Settings>>>,
    pub reloading: Mutex<()>,
    /// Whether the store has had the settings at least once.
    pub is_registered: Cell<bool>,
    /// None until the commands that waited for a daemon have been obeyed.
    pub control_state: RefCell<Option<ControlState>>,
    /// How many reloads and stops of every node this one has acted on.
    pub heeded: Cell<Option<CommandCounts>>,
    pub cluster: Membership,
    pub requests: RefCell<Requests>,
    pub phase: Cell<Phase>,
    /// How many jobs have been read, and runs ended, since the heap was last trimmed.
    pub churn: Cell<usize>,
    pub database_trouble: RefCell<Option<Raised>>,
    /// Each part of the daemon holds a clone while its own writes fail. On a full disk others' go
    /// through, and that is no recovery.
    pub failing: Rc<()>,

    pub supervisor: RefCell<Option<Child<Supervisor>>>,
    pub family: RefCell<Family>,
    /// Ends the process, with the cause if it could not run.
    pub exit: SetOnce<Result<(), String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Running,
    /// Nothing new starts, and the node exits when its runs have ended.
    Draining,
    /// As draining, but the runs are told to stop.
    Cancelling,
}

impl Node {
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    pub fn heartbeat(&self) -> Duration {
        let set =
            self.control_state.borrow().as_ref().and_then(|control_state| control_state.heartbeat);
        set.unwrap_or(self.settings().heartbeat)
    }

    pub fn is_briefed(&self) -> bool {
        self.control_state.borrow().is_some()
    }

    pub fn news_of(&self, id: InstanceId) -> Option<InstanceControl> {
        self.control_state.borrow().as_ref()?.instances.get(&id).copied()
    }

    /// False if the node is stopping, or a control file has stopped the instance.
    pub fn may_start(&self, id: InstanceId) -> bool {
        self.phase.get() == Phase::Running && !self.requests.borrow().stopping.contains(&id)
    }

    pub fn in_cluster(&self) -> bool {
        self.settings.borrow().lease.is_some()
    }

    /// Whether the command line and the file let this node have the instance.
    pub fn may_hold(&self, id: InstanceId) -> bool {
        (self.only.is_empty() || self.only.contains(&id))
            && self.settings.borrow().allows(&self.name, id)
    }

    pub fn has_share(&self, id: InstanceId) -> bool {
        !self.in_cluster() || self.cluster.share.borrow().contains(&id)
    }

    pub fn should_run(&self, id: InstanceId) -> bool {
        self.is_wanted(id) && self.has_share(id)
    }

    /// Whether the instance is to run, here or on another node.
    pub fn is_wanted(&self, id: InstanceId) -> bool {
        let is_stopped = self.news_of(id).is_some_and(|news| news.stopped);
        self.may_start(id) && !is_stopped && self.settings().instances.contains_key(&id)
    }

    pub fn drain(&self, cause: &str) {
        if self.phase.get() == Phase::Running {
            info!(
                event = "daemon.stopping",
                cause, "starting nothing new; a second signal stops the waiting"
            );
            self.phase.set(Phase::Draining);
            self.wake_socket.post(NodeNote::Draining, &std::process::id().to_string());
            self.tell_supervisor(Wake);
        }
    }

    /// Has the runs cancelled, and exits once they have ended.
    pub fn cancel_runs(&self, why: &str) {
        if self.phase.replace(Phase::Cancelling) != Phase::Cancelling {
            warn!(event = "daemon.cancelling", "cancelling the runs, since {why}");
            self.tell_supervisor(Wake);
        }
    }

    pub fn ring_other_nodes(&self) {
        self.folder.ring_nodes(Some(&self.wake_socket));
        self.cluster.ring.notify_one();
    }

    pub fn identity(&self) -> NodeIdentity {
        let settings = self.settings();
        NodeIdentity {
            id: self.id.clone(),
            node: self.name.clone(),
            host: self.host.clone(),
            boot: self.boot.clone(),
            config_digest: settings.digest.clone(),
            heartbeat: self.heartbeat(),
            in_cluster: self.in_cluster(),
            uptime: host::uptime(),
            highest_run: self.folder.noted_run(),
        }
    }

    pub fn tell_supervisor<M>(&self, message: M)
    where
        M: Message<Result: Send> + Send,
        Supervisor: Handler<M>,
        Context<Supervisor>: ToEnvelope<Supervisor, M>,
    {
        if let Some(supervisor) = &*self.supervisor.borrow() {
            supervisor.tell(message);
        }
    }

    /// Says once that the database is away, and once that it is back. For writes only, since a
    /// locked or full database still answers reads.
    pub fn note_write<T>(&self, result: store::Result<T>) -> store::Result<T> {
        match &result {
            Err(error) => self.note_failure(error),
            Ok(_) if Rc::strong_count(&self.failing) > 1 => {}
            Ok(_) if self.database_trouble.take().is_some() => {
                info!(event = "database.recovered", "the database answers again");
            }
            Ok(_) => {}
        }
        result
    }

    pub fn note_failure(&self, error: &store::Error) {
        match error {
            store::Error::Superseded => return,
            store::Error::Unregistered => {
                self.next_settings.borrow_mut().get_or_insert_with(|| self.settings());
            }
            _ if self.database_is_away() => return,
            cause => {
                error!(event = "database.lost", critical = true, "nothing can start: {cause}");
                self.database_trouble.replace(Some(
                    self.troubles
                        .raise(HeldUp::Everything, &format!("the daemon has lost its {cause}")),
                ));
            }
        }
        self.tell_supervisor(Wake);
    }

    pub fn database_is_away(&self) -> bool {
        self.database_trouble.borrow().is_some()
    }

    pub fn exit(&self, result: Result<(), String>) {
        // The first cause stands.
        let _ = self.exit.set(result);
    }
}
