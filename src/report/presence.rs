//! Whether anything runs an instance.

use crate::folder::{Folder, Post};
use crate::host::Stat;
use crate::model::InstanceId;
use crate::store::InstanceRow;
use crate::time::Time;

/// Why nothing is deciding for an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    Stopped,
    /// Its node exits once its runs have ended.
    Draining,
    /// Its node lives, but has missed its heartbeats.
    Silent,
    /// Its node, on another host, has missed its heartbeats.
    NodeLost,
    NoDaemon,
}

/// On this host the lock tells at once whether a node lives; elsewhere only its heartbeat does.
pub fn absence(
    id: InstanceId,
    row: Option<&InstanceRow>,
    folder: &Folder,
    now: Time,
) -> Option<Absence> {
    let is_beating = row.is_some_and(|row| row.has_fresh_heartbeat(now));
    if row.is_some_and(|row| row.stopped) {
        Some(Absence::Stopped)
    } else if let Some(pid) = folder.owner(id) {
        let is_draining = || folder.posts(Post::Draining).contains(&pid.to_string());
        if is_beating { is_draining().then_some(Absence::Draining) } else { Some(Absence::Silent) }
    } else if row.is_some_and(|row| row.is_held && row.host != folder.host_id()) {
        (!is_beating).then_some(Absence::NodeLost)
    } else {
        Some(Absence::NoDaemon)
    }
}

/// What the kernel shows of a silent daemon, as the end of a sentence; often nothing.
pub(super) fn hindrance(folder: &Folder, id: InstanceId) -> String {
    let daemon = folder.owner(id).and_then(|pid| Stat::read(pid).ok());
    let words =
        daemon.and_then(|daemon| Some(format!(": the daemon's {daemon} {}", daemon.hindrance()?)));
    words.unwrap_or_default()
}
