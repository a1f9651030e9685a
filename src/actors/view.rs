//! What the supervisor publishes, and every other actor only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::watch;

use super::mailbox::Mailbox;
use super::messages::InstanceMessage;
use crate::lease::LeaseMonitor;
use crate::model::InstanceId;
use crate::settings::Settings;
use crate::store::ControlState;

#[derive(Clone, Default)]
pub(super) struct NodeView {
    pub phase: NodePhase,
    /// Whether the store has had the settings at least once.
    pub is_registered: bool,
    /// Valid settings that come into force once the store has them.
    pub next_settings: Option<Arc<Settings>>,
    pub is_reloading: bool,
    /// None until the commands that waited for a daemon have been obeyed.
    pub control_state: Option<Rc<ControlState>>,
    /// These start nothing until the store has their stop, so that control files work without it.
    pub stopped_by_file: BTreeSet<InstanceId>,
    /// In a cluster, the instances that this node should hold, and that no other still does.
    pub share: BTreeSet<InstanceId>,
    /// Of the other hosts, at the last survey.
    pub silence: Rc<LeaseMonitor>,
    /// Those that run on this node.
    pub instances: BTreeMap<InstanceId, LocalInstance>,
}

impl NodeView {
    /// False for an instance that does not run on this node.
    pub fn has_failed(&self, id: InstanceId) -> bool {
        self.instances.get(&id).is_some_and(|instance| instance.has_failed)
    }
}

#[derive(Clone)]
pub(super) struct LocalInstance {
    pub mailbox: Mailbox<InstanceMessage>,
    /// Its actor keeps crashing.
    pub has_failed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NodePhase {
    #[default]
    Running,
    /// Nothing new starts, and the node exits when its runs have ended.
    Draining,
    /// As draining, but the runs are told to stop.
    Cancelling,
}

/// The right to change the view, which the supervisor alone has.
pub(super) struct ViewPublisher {
    /// Apart from the rest, since other threads read them too.
    pub settings: watch::Sender<Arc<Settings>>,
    pub view: watch::Sender<Rc<NodeView>>,
}

impl ViewPublisher {
    pub fn new(settings: Arc<Settings>) -> Self {
        let view = NodeView { next_settings: Some(settings.clone()), ..NodeView::default() };
        Self { settings: watch::Sender::new(settings), view: watch::Sender::new(Rc::new(view)) }
    }

    /// The view is locked meanwhile, so `change` must not read it through the node.
    pub fn update(&self, change: impl FnOnce(&mut NodeView)) {
        self.view.send_modify(|view| change(Rc::make_mut(view)));
    }
}
