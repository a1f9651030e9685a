//! The node's side of the control folder: what to write there, and what becomes of requests.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;

use tokio::sync::Mutex;
use tracing::{info, warn};

use crate::actors::node::Node;
use crate::actors::{Wake, on_a_thread};
use crate::control_dir::{ControlDir, Request};
use crate::host;
use crate::model::{CommandText, InstanceId};

/// One update at a time, so that no alive file is written after its removal.
#[derive(Default)]
pub(in crate::actors) struct ControlFiles(Mutex<Written>);

#[derive(Default)]
struct Written {
    /// The folder, and the instances that have an alive file in it.
    alive: Option<(PathBuf, BTreeSet<InstanceId>)>,
    is_failing: bool,
}

/// Requests from files that the store has not had yet.
#[derive(Default)]
pub(in crate::actors) struct Requests {
    pub unsent: VecDeque<Request>,
    /// These start nothing meanwhile, so that the files work while the database is away.
    pub stopping: BTreeSet<InstanceId>,
}

impl Request {
    pub(in crate::actors) fn command(self) -> CommandText {
        match self {
            Self::Stop(id) => CommandText::new("stop", Some(id.to_string()), None),
            Self::Reload => CommandText::new("reload", None, None),
        }
    }
}

impl ControlFiles {
    pub async fn update(&self, node: &Node, answering: Vec<InstanceId>) {
        let mut written = self.0.lock().await;
        let (settings, own) =
            (node.settings(), node.family.borrow().owned().collect::<BTreeSet<_>>());
        let current = settings.control_dir.clone().map(|path| (path, own.clone()));
        if let Some((path, earlier)) = std::mem::replace(&mut written.alive, current) {
            let moved = settings.control_dir.as_ref() != Some(&path);
            let gone: Vec<_> =
                earlier.into_iter().filter(|id| moved || !own.contains(id)).collect();
            if !gone.is_empty() {
                on_a_thread(move || ControlDir::at(path).withdraw(&gone)).await;
            }
        }
        let Some(dir) =
            settings.control_dir.clone().map(ControlDir::at).filter(|_| !node.exit.initialized())
        else {
            return;
        };
        // A request for an instance that nobody runs would otherwise lie in wait for the next node.
        let is_unowned = |id: &InstanceId| node.only.is_empty() && node.folder.owner(*id).is_none();
        let listening: Vec<_> = settings
            .instances
            .keys()
            .copied()
            .filter(|id| own.contains(id) || is_unowned(id))
            .collect();
        let alive: Vec<_> = answering.into_iter().filter(|id| own.contains(id)).collect();
        let time = settings.zone.rfc3339(crate::time::whole_second(host::now()));

        // On a thread, since the folder is often a network share.
        let visit = on_a_thread(move || {
            let with_jobs = settings.jobs.iter().map(|job| job.instance).collect();
            (dir.publish(&alive, &with_jobs, &time), dir.take_requests(&listening))
        });
        let Some((published, requests)) = visit.await else { return };
        let was_failing = std::mem::replace(&mut written.is_failing, published.is_err());
        if let Some(cause) = published.err().filter(|_| !was_failing) {
            warn!(event = "control_dir.failed", "cannot write the control files: {cause}");
        }
        for request in requests {
            pass_on(node, request);
        }
    }
}

fn pass_on(node: &Node, request: Request) {
    let file = request.file_name();
    info!(event = "control_dir.request", file, "found {file}");
    let mut requests = node.requests.borrow_mut();
    if let Request::Stop(id) = request {
        requests.stopping.insert(id);
    }
    if !requests.unsent.contains(&request) {
        requests.unsent.push_back(request);
    }
    node.family.borrow().control.iter().for_each(|control| control.tell(Wake));
    node.tell_supervisor(Wake);
}
