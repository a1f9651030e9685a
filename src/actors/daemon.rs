//! `lancio run`, from the first check to the exit.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::child::{ActorRole, Child};
use super::node::Node;
use super::signals::Signals;
use super::supervisor::{Supervisor, SupervisorState};
use super::view::ViewPublisher;
use super::{alerts, systemd};
use crate::alert::Incident;
use crate::folder::{Folder, Lock, LockError};
use crate::model::{Database, InstanceId};
use crate::reconcile::prepare_folder;
use crate::settings::{LoadedSettings, SavedConfig, Settings, SettingsOverrides};
use crate::{host, keeper, runtime};

/// A daemon that was just killed may take a moment to let go of its locks.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
const SIGN_OFF_PATIENCE: Duration = Duration::from_secs(1);

pub struct DaemonOptions {
    /// The name under which runs are recorded.
    pub node: String,
    /// The instances to run; empty for all.
    pub only: BTreeSet<InstanceId>,
    pub overrides: SettingsOverrides,
}

/// Returns when told to stop. An error is the reason why it could not run at all.
/// `load` is called once signals are caught, since a large configuration takes a while.
pub fn run<E: From<String>>(
    options: DaemonOptions,
    load: impl FnOnce() -> Result<LoadedSettings, E>,
) -> Result<(), E> {
    runtime::block_on(async {
        let signals = Signals::catch().map_err(|error| format!("cannot catch signals: {error}"))?;
        let LoadedSettings { settings, warnings, saved, .. } = load()?;
        let (node, state) = prepare(Arc::new(settings), &saved, options, signals)?;
        let settings = node.settings();
        info!(
            event = "daemon.started",
            version = env!("CARGO_PKG_VERSION"),
            pid = std::process::id(),
            config = %settings.file.display(),
            database = %settings.database,
            "lancio is starting"
        );
        for warning in warnings {
            warn!(event = "config.warning", "{warning}");
        }
        keeper::settle_orphans(&node.folder, &node.boot);
        if settings.log.output {
            node.relay.catch_up(|id| node.may_hold(id));
        }
        drop((settings, saved));

        actix_rt::spawn(systemd::serve());
        let state = Rc::new(RefCell::new(state));
        let kept = state.clone();
        let supervisor = Child::spawn(ActorRole::Supervisor, &node, move |node| {
            Supervisor::new(node, kept.clone())
        });
        let result = node.wait_for_exit().await;
        drop(supervisor);
        shut_down(&node, &state, &result).await;
        Ok(result?)
    })
}

fn prepare(
    settings: Arc<Settings>,
    saved: &SavedConfig,
    DaemonOptions { node, only, overrides }: DaemonOptions,
    signals: Signals,
) -> Result<(Rc<Node>, SupervisorState), String> {
    for id in &only {
        settings.instance(*id)?;
    }
    if settings.lease.is_some() && !matches!(settings.database, Database::Postgres(..)) {
        return Err("`cluster = true` needs PostgreSQL: set `database` or LANCIO_DATABASE".into());
    }
    let folder = settings.folder();
    // Another database in the file is meant, but a missing LANCIO_DATABASE is probably a mistake.
    let lacks_variable = folder.database_marker().is_some_and(|marker| marker.from_environment)
        && !settings.database_is_from_environment;
    if folder.has_live_node() {
        settings.wait_for_database()?;
    } else if lacks_variable {
        settings.check_database()?;
    }
    let boot =
        host::boot_id().map_err(|error| format!("cannot read the boot id from /proc: {error}"))?;
    let host = prepare_folder(&settings)?;
    // Another file's daemon may have claimed the folder since this file was read.
    let _turn = folder.lock_start();
    settings.check_folder(&overrides)?;
    let wanted = settings
        .instances
        .keys()
        .filter(|id| (only.is_empty() || only.contains(id)) && settings.allows(&node, **id));
    let mut locks = lock_all(&folder, wanted.copied()).map_err(|error| error.to_string())?;
    // In a cluster the leases decide, so the locks were only a check for another node on this host.
    locks.retain(|_, _| settings.lease.is_none());
    let publisher = ViewPublisher::new(settings);
    let node = Node::open(node, host, boot, only, &publisher)?;
    saved.save(&folder);
    Ok((Rc::new(node), SupervisorState::new(publisher, overrides, locks, signals)))
}

fn lock_all(
    folder: &Folder,
    instances: impl Iterator<Item = InstanceId>,
) -> Result<BTreeMap<InstanceId, Lock>, LockError> {
    let give_up = Instant::now() + LOCK_PATIENCE;
    let lock = |id| loop {
        match folder.lock(id) {
            Err(_) if Instant::now() < give_up => std::thread::sleep(Duration::from_millis(5)),
            result => return result.map(|lock| (id, lock)),
        }
    };
    instances.map(lock).collect()
}

async fn shut_down(node: &Node, state: &RefCell<SupervisorState>, result: &Result<(), String>) {
    let (alert_actor, control_files) = state.borrow_mut().stop_children();
    let leave = async {
        control_files.withdraw_all().await;
        if node.view().is_registered && !node.outage.is_ongoing() {
            // Failing this, other hosts wait for the heartbeat to go stale.
            let _ = node
                .store
                .sign_off(&node.identity(), &Vec::from_iter(node.folder.all_announced()))
                .await;
        }
        node.store.close().await;
    };
    let _ = tokio::time::timeout(SIGN_OFF_PATIENCE, leave).await;
    node.wake_socket.unlink();
    node.wake_other_nodes();
    // The actors let go of their runs when their tasks are next polled.
    tokio::task::yield_now().await;
    node.relay.finish().await;
    node.log.flush();
    node.log.report_losses();
    match result {
        Ok(()) => info!(event = "daemon.stopped", "lancio has stopped"),
        Err(cause) => node.alerts.report(Incident::DaemonFailed { cause }),
    }
    if let Some(actor) = alert_actor {
        alerts::flush_and_stop(node, actor).await;
    }
    node.log.flush();
}
