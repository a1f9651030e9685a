//! The context of every actor of one `lancio run`: who the node is, the services that it has, the
//! actors' mailboxes, and the supervisor's view. No actor keeps its state here.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{SetOnce, oneshot, watch};

use super::keeper_link::KeeperLink;
use super::messages::{InstanceMessage, Mailboxes, ReloadRequest, SupervisorMessage};
use super::view::{NodePhase, NodeView, ViewPublisher};
use crate::alert::AlertInbox;
use crate::folder::{Folder, WakeSocket};
use crate::health::{DatabaseOutage, HealthProblems, RetryingWriter, Waits};
use crate::log::Log;
use crate::model::InstanceId;
use crate::reconcile::{FolderRepair, RepairOutcome};
use crate::relay::OutputRelay;
use crate::settings::Settings;
use crate::store::{self, InstanceControl, NodeIdentity, Store};
use crate::time::Duration;

pub(super) struct Node {
    /// Unlike the name, unique to this process.
    pub id: String,
    pub name: String,
    pub host: String,
    pub boot: String,
    /// The instances that the command line named; empty for all.
    pub only: BTreeSet<InstanceId>,

    pub folder: Folder,
    pub wake_socket: Rc<WakeSocket>,
    pub store: Store,
    pub keeper: Rc<KeeperLink>,
    pub log: Log,
    pub relay: Rc<OutputRelay>,
    pub alerts: AlertInbox,
    pub problems: HealthProblems,
    pub waits: Waits,
    pub outage: Rc<DatabaseOutage>,
    pub mailboxes: Mailboxes,

    repair: FolderRepair,
    settings: watch::Receiver<Arc<Settings>>,
    view: watch::Receiver<Rc<NodeView>>,
    exit: SetOnce<Result<(), String>>,
}

impl Node {
    /// Starts the log, and opens the node's sockets.
    pub fn open(
        name: String,
        host: String,
        boot: String,
        only: BTreeSet<InstanceId>,
        publisher: &ViewPublisher,
    ) -> Result<Self, String> {
        let settings = publisher.settings.borrow().clone();
        let (folder, log) = (settings.folder(), Log::start(&settings)?);
        let in_folder = |error| settings.folder_error(&error);
        let socket = Rc::new(folder.bind_wake_socket().map_err(in_folder)?);
        let problems = HealthProblems::new(socket.clone()).map_err(in_folder)?;
        let alerts = AlertInbox::new(publisher.settings.subscribe());
        Ok(Self {
            id: socket.name.clone(),
            store: Store::new(settings.database.clone(), &settings.company),
            keeper: Rc::default(),
            relay: Rc::new(OutputRelay::new(folder.clone(), log.clone())),
            waits: Waits::new(problems.changed.clone()),
            outage: Rc::new(DatabaseOutage::new(problems.clone(), alerts.clone())),
            mailboxes: Mailboxes::default(),
            repair: FolderRepair::new(
                folder.clone(),
                host.clone(),
                socket.clone(),
                problems.clone(),
                alerts.clone(),
            ),
            settings: publisher.settings.subscribe(),
            view: publisher.view.subscribe(),
            exit: SetOnce::new(),
            wake_socket: socket,
            name,
            host,
            boot,
            only,
            folder,
            log,
            alerts,
            problems,
        })
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    pub fn watch_settings(&self) -> watch::Receiver<Arc<Settings>> {
        self.settings.clone()
    }

    pub fn view(&self) -> Rc<NodeView> {
        self.view.borrow().clone()
    }

    pub fn identity(&self) -> NodeIdentity {
        NodeIdentity {
            id: self.id.clone(),
            node: self.name.clone(),
            host: self.host.clone(),
            boot: self.boot.clone(),
            config_digest: self.settings().digest.clone(),
            heartbeat: self.heartbeat(),
            in_cluster: self.in_cluster(),
        }
    }

    pub fn heartbeat(&self) -> Duration {
        let set = self.view().control_state.as_ref().and_then(|state| state.heartbeat);
        set.unwrap_or(self.settings().heartbeat)
    }

    pub fn has_control_state(&self) -> bool {
        self.view().control_state.is_some()
    }

    pub fn instance_control(&self, id: InstanceId) -> Option<InstanceControl> {
        self.view().control_state.as_ref()?.instances.get(&id).copied()
    }

    pub fn in_cluster(&self) -> bool {
        self.settings.borrow().lease.is_some()
    }

    /// False if the node is stopping, or a control file has stopped the instance.
    pub fn may_start(&self, id: InstanceId) -> bool {
        let view = self.view();
        view.phase == NodePhase::Running && !view.stopped_by_file.contains(&id)
    }

    /// Whether the command line and the file let this node have the instance.
    pub fn may_hold(&self, id: InstanceId) -> bool {
        (self.only.is_empty() || self.only.contains(&id)) && self.settings().allows(&self.name, id)
    }

    pub fn has_share(&self, id: InstanceId) -> bool {
        !self.in_cluster() || self.view().share.contains(&id)
    }

    /// Whether the instance is to run, here or on another node.
    pub fn is_wanted(&self, id: InstanceId) -> bool {
        let is_stopped = self.instance_control(id).is_some_and(|control| control.stopped);
        self.may_start(id) && !is_stopped && self.settings().instances.contains_key(&id)
    }

    /// Each with the latest of its commits whose events this host has announced.
    pub fn announced(
        &self,
        instances: impl IntoIterator<Item = InstanceId>,
    ) -> Vec<(InstanceId, u64)> {
        let all = self.folder.all_announced();
        instances.into_iter().map(|id| (id, all.get(&id).copied().unwrap_or(0))).collect()
    }

    pub fn tell_supervisor(&self, message: SupervisorMessage) {
        self.mailboxes.supervisor.send(message);
    }

    /// False if the instance does not run on this node.
    pub fn tell_instance(&self, id: InstanceId, message: InstanceMessage) -> bool {
        self.view().instances.get(&id).map(|instance| instance.mailbox.send(message)).is_some()
    }

    pub fn wake_other_nodes(&self) {
        self.folder.wake_nodes(Some(&self.wake_socket));
        self.mailboxes.other_hosts.notify_one();
    }

    /// Returns what changed once the new settings are in force, or else why the old ones stay.
    pub async fn reload(&self, force: bool) -> Result<String, String> {
        let (reply, answer) = oneshot::channel();
        self.tell_supervisor(SupervisorMessage::Reload(ReloadRequest {
            force,
            reply: Some(reply),
        }));
        answer.await.unwrap_or_else(|_| Err("the daemon is stopping".into()))
    }

    /// For writes only, since a locked or full database still answers reads.
    pub fn note_write<T>(&self, result: store::Result<T>) -> store::Result<T> {
        result.inspect(|_| self.outage.note_write()).inspect_err(|error| self.note_failure(error))
    }

    /// For a write that will be tried again, so that the outage lasts until it succeeds.
    pub fn note_retried_failure(&self, writer: &mut RetryingWriter, error: &store::StoreError) {
        writer.failed();
        self.note_failure(error);
    }

    pub fn note_failure(&self, error: &store::StoreError) {
        match error {
            store::StoreError::Superseded | store::StoreError::Conflict(_) => {}
            store::StoreError::Unregistered => {
                self.tell_supervisor(SupervisorMessage::RegisterAgain)
            }
            cause => {
                if self.outage.note_failure(cause) {
                    self.mailboxes.supervisor.wake();
                }
            }
        }
    }

    /// Makes the state folder anew, at once, if it was removed.
    pub fn repair_folder(&self) {
        let view = self.view();
        match self.repair.run(view.is_registered && view.next_settings.is_none()) {
            RepairOutcome::Unchanged => {}
            RepairOutcome::Remade { has_new_socket } => {
                self.tell_supervisor(SupervisorMessage::FolderRemade { has_new_socket });
            }
            RepairOutcome::Displaced(cause) => self.exit(Err(cause)),
        }
    }

    /// Ends the process, even if the supervisor is down. The first cause stands.
    pub fn exit(&self, result: Result<(), String>) {
        let _ = self.exit.set(result);
    }

    pub async fn wait_for_exit(&self) -> Result<(), String> {
        self.exit.wait().await.clone()
    }
}
