//! Puts settings into force: first in the store, then in the node.

use std::rc::Rc;
use std::sync::Arc;

use tracing::{info, warn};

use crate::actors::messages::SupervisorMessage;
use crate::actors::node::Node;
use crate::actors::view::ViewPublisher;
use crate::alert::Incident;
use crate::folder::NodeNote;
use crate::reconcile::{claim_host_id, latest_definitions, restore, sweep_journals};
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
    let _ = node.watch_settings().wait_for(|current| current.has_same_files(&settings)).await;
    info!(event = "config.reloaded", jobs = settings.jobs.len(), "reloaded: {changes}");
    Ok(changes)
}

/// Returns the settings with the stored jobs added. An error is worth another try; a failure that
/// is not ends the node instead.
pub(super) async fn store_settings(
    node: Rc<Node>,
    settings: Arc<Settings>,
) -> store::Result<Settings> {
    let refusal = match register(&node, &settings).await {
        Ok(Ok(in_force)) => return Ok(in_force),
        Ok(Err(refusal)) => refusal,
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

/// The inner error is why the node must not run: another has its host's id.
async fn register(node: &Node, settings: &Settings) -> store::Result<Result<Settings, String>> {
    let Node { store, folder, alerts, .. } = node;
    let is_first = !node.view().is_registered;
    if is_first {
        store.refuse_shared_sessions().await?;
    }
    store.close_when_idle(settings.close_database);
    let refusal =
        claim_host_id(store, folder, || node.identity(), settings, &node.problems).await?;
    if let Some(refusal) = refusal {
        return Ok(Err(refusal));
    }
    let stored = store.definitions().await?;
    let stored_revision = stored.revision;
    let in_force = settings.with_definitions(latest_definitions(stored, folder, &node.settings()));
    let settings = &in_force;
    let registration = Registration {
        jobs: &settings.jobs,
        definitions: &settings.definitions,
        stored_revision,
        instances: settings.instances.values().map(AsRef::as_ref).collect(),
        zone: &settings.zone,
        heartbeat: settings.heartbeat,
        standby: &settings.standby,
        named: node.only.iter().copied().filter(|_| is_first).collect(),
    };
    store.register(&registration, &node.identity(), host::now()).await?;
    if let Some(what) = store.take_replacement() {
        let message = &format!("database {}: {what}", settings.database);
        alerts.report(Incident::DatabaseReplaced { message });
    }
    restore(store, folder, settings, &registration.named, alerts).await?;
    sweep_journals(store, folder).await?;
    Ok(Ok(in_force))
}

/// Once the store has them. `in_force` is `settings` with the stored jobs.
pub(super) fn put_into_force(
    node: &Node,
    publisher: &ViewPublisher,
    settings: &Arc<Settings>,
    mut in_force: Settings,
) {
    // A job may have been put while they were being stored.
    let definitions = node.settings().definitions.clone();
    if definitions.revision > in_force.definitions.revision {
        in_force = in_force.with_definitions(definitions);
        node.tell_supervisor(SupervisorMessage::RegisterAgain);
    }
    let is_first = !node.view().is_registered;
    let jobs = in_force.jobs.len();
    publish(node, publisher, in_force);
    publisher.update(|view| {
        view.next_settings.take_if(|next| Arc::ptr_eq(next, settings));
        view.is_registered = true;
    });
    node.wake_socket.set_note(NodeNote::Digest, &settings.digest);
    node.log.apply(settings);
    node.mailboxes.control.wake();
    if is_first {
        mark_database(node, settings);
        node.alerts.report(Incident::DaemonReady { jobs, instances: node.view().instances.len() });
    }
}

/// Each instance reads the store afresh for new settings, even if they say the same.
pub(super) fn publish(node: &Node, publisher: &ViewPublisher, settings: Settings) {
    if let Err(cause) = node.folder.set_definitions(&settings.definitions) {
        warn!(event = "folder.failed", "cannot copy the stored jobs to the state folder: {cause}");
    }
    if !node.view().is_registered || !settings.has_same_files(&node.settings()) {
        for warning in settings.stored_job_warnings() {
            warn!(event = "config.warning", "{warning}");
        }
    }
    publisher.settings.send_replace(Arc::new(settings));
}

fn mark_database(node: &Node, settings: &Settings) {
    if let Err(cause) = node.folder.set_database_marker(&settings.database_marker()) {
        warn!(event = "folder.failed", "cannot note the database in the state folder: {cause}");
    }
}
