//! `lancio run`, from the first check to the exit.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Notify, SetOnce, watch};
use tracing::{info, warn};

use super::alerts;
use super::child::{Child, Role};
use super::cluster::Membership;
use super::keep_alive::ControlFiles;
use super::node::{Node, Phase};
use super::process::Relays;
use super::progress::Waits;
use super::signals::Signals;
use super::supervisor::{Family, Spares, Supervisor, recover_folder};
use super::troubles::HealthProblems;
use crate::folder::{Folder, Lock, LockError};
use crate::log::Log;
use crate::model::{Database, InstanceId};
use crate::settings::{LoadedSettings, SavedConfig, Settings, SettingsOverrides};
use crate::store::Store;
use crate::{host, keeper};

/// A daemon that was just killed may take a moment to let go of its locks.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
const SIGN_OFF_PATIENCE: Duration = Duration::from_secs(1);

pub struct Options {
    /// The name under which runs are recorded.
    pub node: String,
    /// The instances to run; empty for all.
    pub only: BTreeSet<InstanceId>,
    pub overrides: SettingsOverrides,
}

/// Returns when told to stop. An error is the reason why it could not run at all.
/// `load` is called once signals are caught, since a large configuration takes a while.
pub fn run<E: From<String>>(
    options: Options,
    load: impl FnOnce() -> Result<LoadedSettings, E>,
) -> Result<(), E> {
    super::block_on(async {
        let signals = Signals::catch().map_err(|error| format!("cannot catch signals: {error}"))?;
        let LoadedSettings { settings, warnings, texts, .. } = load()?;
        let node = Rc::new(prepare(Arc::new(settings), &texts, options)?);
        alerts::Inbox::listen_to_log(&node);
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
        drop((settings, texts));

        keeper::settle_orphans(&node.folder, &node.boot);
        Relays::catch_up(&node);
        actix_rt::spawn(node.keeper.clone().serve(node.folder.clone()));
        actix_rt::spawn(signals.serve(node.clone()));
        actix_rt::spawn(super::systemd::serve());
        let result = supervise(&node).await;
        shut_down(&node, &result).await;
        Ok(result?)
    })
}

fn prepare(
    settings: Arc<Settings>,
    texts: &SavedConfig,
    Options { node, only, overrides }: Options,
) -> Result<Node, String> {
    for id in &only {
        settings.instance(*id)?;
    }
    if settings.lease.is_some() && !matches!(settings.database, Database::Postgres(..)) {
        return Err("`cluster = true` needs PostgreSQL: set `database` or LANCIO_DATABASE".into());
    }
    let folder = settings.folder();
    // An operator who changes the database means it. One who lacks a variable does not.
    let forgotten = folder.database_marker().is_some_and(|marker| marker.from_environment)
        && !settings.database_is_from_environment;
    if folder.has_live_node() {
        settings.wait_for_database()?;
    } else if forgotten {
        settings.check_database()?;
    }
    let boot =
        host::boot_id().map_err(|error| format!("cannot read the boot id from /proc: {error}"))?;
    recover_folder(&folder, &boot)?;
    let host = settings.prepare_folder()?;
    // Another file's daemon may have claimed the folder since this file was read.
    let _turn = folder.lock_start();
    settings.check_folder(&overrides)?;
    let wanted = settings
        .instances
        .keys()
        .filter(|id| (only.is_empty() || only.contains(id)) && settings.allows(&node, **id));
    let mut locks = lock_all(&folder, wanted.copied()).map_err(|error| error.to_string())?;
    // In a cluster they only showed that no other node here has them; the leases decide.
    locks.retain(|_, _| settings.lease.is_none());
    let log = Log::start(&settings)?;
    let wake_socket =
        Rc::new(folder.put_up_wake_socket().map_err(|error| settings.folder_error(&error))?);
    let troubles =
        HealthProblems::new(wake_socket.clone()).map_err(|error| settings.folder_error(&error))?;
    texts.save(&folder);
    Ok(Node {
        id: wake_socket.name.clone(),
        name: node,
        host,
        boot,
        only,
        overrides,
        folder,
        store: Store::new(settings.database.clone(), &settings.company).with_lease(settings.lease),
        keeper: Rc::default(),
        log,
        alerts: alerts::Inbox::default(),
        waits: Waits::new(troubles.changed.clone()),
        troubles,
        relays: Relays::default(),
        spares: Spares::default(),
        wake_socket,
        control_files: ControlFiles::default(),
        next_settings: RefCell::new(Some(settings.clone())),
        settings: watch::Sender::new(settings),
        reloading: Mutex::default(),
        is_registered: Cell::new(false),
        control_state: RefCell::default(),
        heeded: Cell::default(),
        cluster: Membership::default(),
        requests: RefCell::default(),
        phase: Cell::new(Phase::Running),
        churn: Cell::new(0),
        database_trouble: RefCell::default(),
        failing: Rc::default(),
        supervisor: RefCell::new(None),
        family: RefCell::new(Family::with_locks(locks)),
        exit: SetOnce::new(),
    })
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

/// Restarts the supervisor itself, should it crash.
async fn supervise(node: &Rc<Node>) -> Result<(), String> {
    let crashed = Rc::new(Notify::new());
    let notify = crashed.clone();
    let fresh = || Supervisor::new(node.clone());
    node.supervisor.replace(Some(Child::spawn(
        Role::Supervisor,
        fresh(),
        &node.troubles,
        move || notify.notify_one(),
    )));
    loop {
        tokio::select! {
            result = node.exit.wait() => return result.clone(),
            () = crashed.notified() => {
                node.supervisor.borrow_mut().iter_mut().for_each(|child| child.restart_if_due(fresh));
            }
        }
    }
}

async fn shut_down(node: &Node, result: &Result<(), String>) {
    node.supervisor.take();
    let alert_actor = node.family.take().alerts;
    let leave = async {
        node.control_files.update(node, Vec::new()).await;
        if node.is_registered.get() && !node.database_is_away() {
            // Failing this, other hosts wait for the heartbeat to go stale.
            let _ = node.store.sign_off(&node.identity()).await;
        }
        node.store.close().await;
    };
    let _ = tokio::time::timeout(SIGN_OFF_PATIENCE, leave).await;
    node.database_trouble.take();
    node.wake_socket.take_down();
    node.ring_other_nodes();
    // The actors let go of their runs when their tasks are next polled.
    tokio::task::yield_now().await;
    node.relays.finish().await;
    node.log.flush();
    node.log.report_losses();
    match result {
        Ok(()) => info!(event = "daemon.stopped", "lancio has stopped"),
        Err(cause) => {
            tracing::error!(event = "daemon.failed", critical = true, "lancio cannot run: {cause}");
        }
    }
    alerts::see_off(node, alert_actor).await;
    node.log.flush();
}
