//! Puts settings into force: first in the store, then in the node.

use std::rc::Rc;
use std::sync::Arc;

use tracing::{info, warn};

use crate::actors::messages::SupervisorMessage;
use crate::actors::node::Node;
use crate::actors::view::ViewPublisher;
use crate::alert::Incident;
use crate::folder::NodeNote;
use crate::reconcile::{claim_host_id, restore, sweep_journals};
use crate::settings::{Settings, SettingsOverrides};
use crate::store::{self, Registration};
use crate::{host, reload};

/// Returns what changed once the new settings are in force, or else why the old ones stay.
pub(super) async fn reload(
    node: Rc<Node>,
    overrides: SettingsOverrides,
    force: bool,
) -> Result<String, String> {
    let (settings, changes) = reload::read(node.settings(), overrides, force).await?;
    node.tell_supervisor(SupervisorMessage::Register(settings.clone()));
    let _ = node.watch_settings().wait_for(|current| Arc::ptr_eq(current, &settings)).await;
    info!(event = "config.reloaded", jobs = settings.jobs.len(), "reloaded: {changes}");
    Ok(changes)
}

/// An error is worth another try. What is not ends the node.
pub(super) async fn store_settings(node: Rc<Node>, settings: Arc<Settings>) -> store::Result<()> {
    let refusal = match register(&node, &settings).await {
        Ok(None) => return Ok(()),
        Ok(Some(refusal)) => refusal,
        Err(store::StoreError::Refused(cause) | store::StoreError::Corrupt(cause))
            if !node.view().is_registered =>
        {
            cause
        }
        Err(error) => return Err(error),
    };
    node.exit(Err(refusal));
    std::future::pending().await
}

/// Returns why the node must not run, if another has its host's id.
async fn register(node: &Node, settings: &Settings) -> store::Result<Option<String>> {
    let (Node { store, folder, alerts, .. }, is_first) = (node, !node.view().is_registered);
    if is_first {
        store.refuse_shared_sessions().await?;
    }
    let registration = Registration {
        jobs: &settings.jobs,
        instances: settings.instances.values().map(AsRef::as_ref).collect(),
        zone: &settings.zone,
        heartbeat: settings.heartbeat,
        named: node.only.iter().copied().filter(|_| is_first).collect(),
    };
    store.close_when_idle(settings.close_database);
    let refusal =
        claim_host_id(store, folder, || node.identity(), settings, &node.problems).await?;
    if refusal.is_some() {
        return Ok(refusal);
    }
    store.register(&registration, &node.identity(), host::now()).await?;
    if let Some(what) = store.take_replacement() {
        let message = &format!("database {}: {what}", settings.database);
        alerts.report(Incident::DatabaseReplaced { message });
    }
    restore(store, folder, settings, &registration.named, alerts).await?;
    sweep_journals(store, folder).await?;
    Ok(None)
}

/// Once the store has them.
pub(super) fn put_into_force(node: &Node, publisher: &ViewPublisher, settings: &Arc<Settings>) {
    let is_first = !node.view().is_registered;
    // Instances read the store afresh for other settings. They must now too: its epochs went back.
    let is_again = !is_first && Arc::ptr_eq(settings, &node.settings());
    let in_force = if is_again { Arc::new(Settings::clone(settings)) } else { settings.clone() };
    publisher.settings.send_replace(in_force);
    publisher.update(|view| {
        view.next_settings.take_if(|next| Arc::ptr_eq(next, settings));
        view.is_registered = true;
    });
    node.wake_socket.set_note(NodeNote::Digest, &settings.digest);
    node.log.apply(settings);
    node.mailboxes.control.wake();
    if is_first {
        mark_database(node, settings);
        let (jobs, instances) = (settings.jobs.len(), node.view().instances.len());
        node.alerts.report(Incident::DaemonReady { jobs, instances });
    }
}

fn mark_database(node: &Node, settings: &Settings) {
    let marker = settings.database_marker();
    if let Some(earlier) =
        node.folder.database_marker().filter(|earlier| earlier.address != marker.address)
    {
        let (from, to) = (earlier.address, &marker.address);
        warn!(
            event = "database.changed",
            from, to, "the history and the jobs' places in time stay behind"
        );
    }
    if let Err(cause) = node.folder.set_database_marker(&marker) {
        warn!(event = "folder.failed", "cannot note the database in the state folder: {cause}");
    }
}
