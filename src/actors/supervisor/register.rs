//! Puts settings into force: first in the store, then in the node.

mod host_id;

use std::rc::Rc;
use std::sync::Arc;

use actix::prelude::*;
use tracing::{error, info, warn};

use super::Supervisor;
use super::restore::{restore, sweep_journals};
use crate::actors::Wake;
use crate::actors::node::{DATABASE_RETRY, Node};
use crate::folder::NodeNote;
use crate::host;
use crate::settings::Settings;
use crate::store::{self, Registration};

impl Supervisor {
    pub(super) fn register_next_settings(&mut self, ctx: &mut Context<Self>) {
        let Some(settings) = self.node.next_settings.borrow().clone() else { return };
        if std::mem::replace(&mut self.is_registering, true) {
            return;
        }
        let node = self.node.clone();
        let attempt = async move {
            match register(&node, settings).await {
                Err(store::Error::Refused(cause)) if !node.is_registered.get() => {
                    give_up(&node, cause).await;
                    None
                }
                Ok(()) => None,
                Err(error) => {
                    let failing = node.failing.clone();
                    node.note_failure(&error);
                    tokio::time::sleep(DATABASE_RETRY).await;
                    Some(failing)
                }
            }
        };
        ctx.spawn(attempt.into_actor(self).map(|failing, this, ctx| {
            (this.is_registering, this.failing) = (false, failing);
            if this.failing.is_none() {
                let _ = this.node.note_write(Ok(()));
            }
            ctx.notify(Wake);
        }));
    }
}

async fn give_up(node: &Node, cause: String) {
    node.exit(Err(cause));
    // Trying again at once would leave the thread no turn to exit.
    std::future::pending().await
}

async fn register(node: &Rc<Node>, settings: Arc<Settings>) -> store::Result<()> {
    if !node.is_registered.get() {
        node.store.refuse_shared_sessions().await?;
    }
    let registration = Registration {
        jobs: &settings.jobs,
        instances: settings.instances.values().map(AsRef::as_ref).collect(),
        zone: &settings.zone,
        heartbeat: settings.heartbeat,
        named: node.only.iter().copied().filter(|_| !node.is_registered.get()).collect(),
    };
    node.store.close_when_idle(settings.close_database);
    if let Some(refusal) = host_id::claim(node).await? {
        give_up(node, refusal).await;
    }
    node.store.register(&registration, &node.identity(), host::now()).await?;
    if let Some(what) = node.store.take_replacement() {
        error!(
            event = "database.replaced",
            critical = true,
            "database {}: {what}",
            settings.database
        );
    }
    restore(node, &settings, &registration.named).await?;
    sweep_journals(node).await?;

    node.next_settings.borrow_mut().take_if(|next| Arc::ptr_eq(next, &settings));
    // Instances read the store afresh for other settings. They must now too: its epochs went back.
    let is_again = node.is_registered.get() && Arc::ptr_eq(&settings, &node.settings());
    node.settings.send_replace(if is_again {
        Arc::new(Settings::clone(&settings))
    } else {
        settings.clone()
    });
    node.wake_socket.post(NodeNote::Digest, &settings.digest);
    node.log.apply(&settings);
    let family = node.family.borrow();
    family.control.iter().for_each(|control| control.tell(Wake));
    if !node.is_registered.replace(true) {
        mark_database(node, &settings);
        let (jobs, instances) = (settings.jobs.len(), family.owned().count());
        info!(event = "daemon.ready", jobs, instances, "the configuration is loaded");
    }
    Ok(())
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
