//! What the actors of one `lancio run` share, and what outlives any of them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use actix::dev::ToEnvelope;
use actix::{Context, Handler, Message};
use tokio::sync::SetOnce;
use tracing::{error, info};

use super::Wake;
use super::child::Child;
use super::keeper_link::KeeperLink;
use super::supervisor::{Family, Supervisor};
use crate::folder::Folder;
use crate::log::Log;
use crate::model::InstanceId;
use crate::settings::{Overrides, Settings};
use crate::store::{self, Holder, Store};

/// How long an actor waits before it tries a database that was away again.
pub(super) const DATABASE_RETRY: std::time::Duration = std::time::Duration::from_millis(250);

pub(super) struct Node {
    pub name: String,
    pub host: String,
    pub boot: String,
    /// The instances that the command line named; empty for all.
    pub only: BTreeSet<InstanceId>,
    pub overrides: Overrides,
    pub folder: Folder,
    pub store: Store,
    pub keeper: Rc<KeeperLink>,
    pub log: Log,

    pub settings: RefCell<Arc<Settings>>,
    /// Valid settings that come into force once the store has them.
    pub next_settings: RefCell<Option<Arc<Settings>>>,
    pub phase: Cell<Phase>,
    pub database_is_away: Cell<bool>,
    pub supervisor: RefCell<Option<Child<Supervisor>>>,
    pub family: RefCell<Family>,
    /// Ends the process, with the cause if it could not run.
    pub exit: SetOnce<Result<(), String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Running,
    /// Nothing new starts, and the node exits when its runs have ended.
    Draining,
    /// As draining, but the runs are told to stop.
    Cancelling,
}

impl Node {
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    pub fn holder(&self) -> Holder {
        let settings = self.settings();
        Holder {
            node: self.name.clone(),
            host: self.host.clone(),
            boot: self.boot.clone(),
            config_digest: settings.digest.clone(),
            heartbeat: settings.heartbeat,
        }
    }

    pub fn tell_supervisor<M>(&self, message: M)
    where
        M: Message<Result: Send> + Send,
        Supervisor: Handler<M>,
        Context<Supervisor>: ToEnvelope<Supervisor, M>,
    {
        if let Some(supervisor) = &*self.supervisor.borrow() {
            supervisor.tell(message);
        }
    }

    /// Says once that the database is away, and once that it is back. For writes only, since a
    /// locked or full database still answers reads.
    pub fn note_write<T>(&self, result: store::Result<T>) -> store::Result<T> {
        match &result {
            Err(store::Error::Superseded) => {}
            Err(store::Error::Unregistered) => {
                self.next_settings.borrow_mut().get_or_insert_with(|| self.settings());
                self.tell_supervisor(Wake);
            }
            Err(cause) if !self.database_is_away.replace(true) => {
                error!(event = "database.lost", critical = true, "nothing can start: {cause}");
            }
            Ok(_) if self.database_is_away.replace(false) => {
                info!(event = "database.recovered", "the database answers again");
            }
            _ => {}
        }
        result
    }

    pub fn exit(&self, result: Result<(), String>) {
        // The first cause stands.
        let _ = self.exit.set(result);
    }
}
