//! Makes sure that no other live machine has this host's id, as a cloned state folder would.

use std::os::unix::fs::MetadataExt;

use tracing::{error, info};

use crate::folder::Folder;
use crate::health::{DATABASE_RETRY, HealthProblems};
use crate::host;
use crate::lease::{Liveness, LivenessMonitor};
use crate::model::HeldUp;
use crate::settings::Settings;
use crate::store::{NodeIdentity, Result, Store};
use crate::time::Duration;

/// A restart never has to wait so long.
const SHORTEST_LOGGED_WAIT: Duration = Duration::seconds(1);
/// A reboot seldom has to, nor does a clone outside a cluster. It ends before the instances
/// would be reported as standing still.
const LONGEST_QUIET_WAIT: Duration = Duration::seconds(10);

/// Enrols the node, or returns why it must not run. Each daemon of this host that is not in this
/// folder has died or is elsewhere, and may have to be watched to tell which.
pub async fn claim_host_id(
    store: &Store,
    folder: &Folder,
    identity: impl Fn() -> NodeIdentity,
    settings: &Settings,
    problems: &HealthProblems,
) -> Result<Option<String>> {
    let began = host::uptime();
    let inode = folder.path().metadata().map(|folder| (folder.dev(), folder.ino()));
    let place = format!("{} {:?}", identity().boot, inode.unwrap_or_default());
    let is_private = settings.has_private_database();
    let mut problem = None;
    let (mut monitor, mut dead, mut is_logged) = (LivenessMonitor::default(), Vec::new(), false);
    loop {
        let is_sibling = |id: &str| folder.is_node_live(id);
        let others = store.enrol(&identity(), &place, &dead, is_sibling).await?;
        if others.is_empty() {
            return Ok(None);
        }
        let (now, mut awaited) = (host::uptime(), None);
        dead.clear();
        for other in others {
            let who = format!("pid {} on {}", other.pid, other.name);
            match if is_private { Liveness::Dead } else { monitor.observe(&other, now) } {
                Liveness::Alive => return Ok(Some(refusal(&who, &settings.state_dir))),
                Liveness::Dead => dead.push(other.id),
                Liveness::Unknown => awaited = Some(who),
            }
        }
        let Some(who) = awaited else { continue };
        let wait =
            format!("waiting to see whether {who}, which has this host's id, is still alive");
        if now - began > LONGEST_QUIET_WAIT && problem.is_none() {
            let text = format!("the daemon is {wait}");
            error!(
                event = "daemon.stalled",
                critical = true,
                lasting = true,
                "nothing can start: {text}"
            );
            problem = Some(problems.raise(HeldUp::Everything, &text));
        } else if now - began > SHORTEST_LOGGED_WAIT && !std::mem::replace(&mut is_logged, true) {
            info!(event = "host.checking", "{wait}");
        }
        tokio::time::sleep(DATABASE_RETRY).await;
    }
}

fn refusal(who: &str, state_dir: &std::path::Path) -> String {
    format!(
        "the lancio with {who} is alive and has the same host-id, so one state folder is a copy of \
         the other: on the copy, stop lancio, remove the whole folder and start again \
         (here it is {})",
        state_dir.display()
    )
}
