//! What the actors say to each other, besides waking each other.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use actix::Message;
use tokio::sync::{Notify, oneshot};

use super::mailbox::Mailbox;
use crate::control_dir::FileRequest;
use crate::keeper::KeeperNotice;
use crate::lease::LeaseMonitor;
use crate::model::{FileOffer, InstanceId, JobDefinitions, JobKey};
use crate::settings::Settings;
use crate::step::{RoutedCommand, SiblingMessage};
use crate::store::ControlState;

/// Those of the instances come and go, and are in the node's view.
#[derive(Default)]
pub(super) struct Mailboxes {
    pub supervisor: Mailbox<SupervisorMessage>,
    pub control: Mailbox<ControlMessage>,
    pub stats: Mailbox<StatsMessage>,
    pub alerts: Mailbox<FlushAlerts>,
    pub keep_alive: Mailbox,
    pub progress: Mailbox,
    pub cluster: Mailbox,
    pub queues: Mailbox,
    pub watch: Mailbox,
    pub web: Mailbox,
    /// Has the cluster actor wake the other hosts.
    pub other_hosts: Notify,
}

#[derive(Message)]
#[rtype("()")]
pub(super) enum SupervisorMessage {
    /// Start nothing new, and exit when the runs have ended.
    Drain {
        cause: &'static str,
    },
    /// Stop the runs, and exit when they have ended.
    CancelRuns {
        why: &'static str,
    },
    Reload(ReloadRequest),
    /// Put these settings into the store, and then into force.
    Register(Arc<Settings>),
    /// The store has these already, and they are to come into force.
    DefinitionsRead(Arc<JobDefinitions>),
    /// The store has lost the settings that are in force.
    RegisterAgain,
    FolderRemade {
        has_new_socket: bool,
    },
    /// `stored_stops` are the stops by control file that the state takes in.
    ControlStateRead {
        state: Box<ControlState>,
        stored_stops: BTreeSet<InstanceId>,
    },
    /// A control file has stopped the instance, and the store does not know yet.
    StoppedByFile(InstanceId),
    /// With no `share`, the database did not answer.
    ClusterSurveyed {
        share: Option<BTreeSet<InstanceId>>,
        silence: Rc<LeaseMonitor>,
    },
    /// The instance is to start nothing more, and has nothing left to wait for.
    InstanceFinished(InstanceId),
    HasQueueWorkers(bool),
}

pub(super) struct ReloadRequest {
    /// Whether the new settings may leave nothing to run.
    pub force: bool,
    /// What changed, once the new settings are in force; or else why the old ones stay.
    pub reply: Option<oneshot::Sender<Result<String, String>>>,
}

#[derive(Message)]
#[rtype("()")]
pub(super) enum InstanceMessage {
    Sibling(SiblingMessage),
    /// In place of the last for that job.
    Files(JobKey, FileOffer),
    /// The reply says whether their answers are stored.
    Commands(Vec<RoutedCommand>, oneshot::Sender<bool>),
    /// An instance that answers true is alive, and this node's.
    Ping(oneshot::Sender<bool>),
}

#[derive(Message)]
#[rtype("()")]
pub(super) enum ProcessMessage {
    /// Stop the run, for this reason.
    Cancel(&'static str),
    Keeper(KeeperNotice),
    /// A new keeper starts, which has had none of the earlier orders.
    KeeperReplaced,
}

#[derive(Message)]
#[rtype("()")]
pub(super) enum ControlMessage {
    /// To be stored as a command.
    FileFound(FileRequest),
}

#[derive(Message)]
#[rtype("()")]
pub(super) enum StatsMessage {
    /// A run has ended, and left so many bytes of output.
    OutputKept(u64),
    /// So many jobs have been read or runs ended, which leaves free memory in the heap.
    HeapChurn(usize),
}

/// The node is about to exit. The sender is dropped once no alert is on its way.
#[derive(Message)]
#[rtype("()")]
pub(super) struct FlushAlerts(pub oneshot::Sender<()>);
