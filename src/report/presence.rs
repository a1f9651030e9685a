//! Whether anything runs an instance, or a host. On this host a lock or a socket tells at once
//! whether a node lives; elsewhere only its lease or its heartbeat does.

use std::collections::BTreeSet;

use crate::folder::Folder;
use crate::host::{self, ProcStat};
use crate::model::InstanceId;
use crate::store::{self, ClusterState, InstanceRow, Store};
use crate::time::Time;

/// Why nothing is deciding for an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AbsenceReason {
    Stopped,
    /// Its node exits once its runs have ended.
    Draining,
    /// Its node lives, but has missed its heartbeats.
    Silent,
    /// Its node, on another host, has missed its heartbeats.
    NodeLost,
    NoDaemon,
}

/// `draining` has the pids of this host's nodes that are stopping.
pub fn absence(
    id: InstanceId,
    row: Option<&InstanceRow>,
    folder: &Folder,
    draining: &[String],
    now: Time,
) -> Option<AbsenceReason> {
    if row.is_some_and(|row| row.stopped) {
        Some(AbsenceReason::Stopped)
    } else {
        let is_draining =
            || folder.owner(id).is_some_and(|pid| draining.contains(&pid.to_string()));
        absence_of_node(id, row, folder, now)
            .or_else(|| is_draining().then_some(AbsenceReason::Draining))
    }
}

fn absence_of_node(
    id: InstanceId,
    row: Option<&InstanceRow>,
    folder: &Folder,
    now: Time,
) -> Option<AbsenceReason> {
    let is_beating = row.is_some_and(|row| row.has_fresh_heartbeat(now));
    if row.is_some_and(InstanceRow::is_leased_but_silent) {
        Some(AbsenceReason::Silent)
    } else if folder.owner(id).is_some() {
        (!is_beating).then_some(AbsenceReason::Silent)
    } else if row.is_some_and(|row| row.is_held && row.host != folder.host_id()) {
        (!is_beating).then_some(AbsenceReason::NodeLost)
    } else {
        Some(AbsenceReason::NoDaemon)
    }
}

/// Those that a live node has, or in a cluster may take.
pub async fn instances_with_daemon(
    folder: &Folder,
    store: &Store,
) -> store::Result<BTreeSet<InstanceId>> {
    Ok(with_daemon(&store.instances().await?, &store.cluster_state().await?, folder))
}

/// Whether a node has the instance, is there to take it, or waits for `lancio start`.
pub async fn may_be_run(folder: &Folder, store: &Store, id: InstanceId) -> store::Result<bool> {
    let rows = store.instances().await?;
    Ok(rows.iter().any(|row| row.id == id && row.stopped)
        || with_daemon(&rows, &store.cluster_state().await?, folder).contains(&id))
}

fn with_daemon(
    rows: &[InstanceRow],
    cluster: &ClusterState,
    folder: &Folder,
) -> BTreeSet<InstanceId> {
    let has_node = |row: &&InstanceRow| {
        let absence = absence_of_node(row.id, Some(row), folder, host::now());
        !matches!(absence, Some(AbsenceReason::NodeLost | AbsenceReason::NoDaemon))
    };
    let offered = cluster.live_leases().flat_map(|lease| lease.eligible.iter().copied());
    rows.iter().filter(has_node).map(|row| row.id).chain(offered).collect()
}

/// Whether a node lives on that host, or with none named on any.
pub async fn has_daemon(folder: &Folder, store: &Store, on: Option<&str>) -> store::Result<bool> {
    let here = folder.host_id();
    if (on.is_none() || on == here.as_deref()) && folder.has_live_node() {
        return Ok(true);
    }
    if !store.exists().await? {
        return Ok(false);
    }
    let (rows, cluster) = (store.instances().await?, store.cluster_state().await?);
    let is_meant = |host: &String| Some(host) != here.as_ref() && on.is_none_or(|on| on == host);
    Ok(live_hosts(&rows, &cluster, host::now()).iter().any(is_meant))
}

/// As far as the store shows.
pub(super) fn live_hosts(rows: &[InstanceRow], cluster: &ClusterState, now: Time) -> Vec<String> {
    let beating = rows.iter().filter(|row| row.has_fresh_heartbeat(now));
    let leased = cluster.live_leases().map(|lease| lease.host.clone());
    beating.filter_map(|row| row.host.clone()).chain(leased).collect()
}

/// What the kernel shows of a silent daemon, as the end of a sentence; often nothing.
pub(super) fn silence_cause(folder: &Folder, id: InstanceId) -> String {
    let daemon = folder.owner(id).and_then(|pid| ProcStat::read(pid).ok());
    let words =
        daemon.and_then(|daemon| Some(format!(": the daemon's {daemon} {}", daemon.hindrance()?)));
    words.unwrap_or_default()
}
