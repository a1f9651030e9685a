//! All SQL, for SQLite and PostgreSQL alike, and the only user of sqlx.
//!
//! # How it fails
//!
//! A daemon reads from a snapshot, works its write out, and sends that as one `Transaction`. It
//! holds no lock in between, so each write requires that what it went by is still so.
//!
//! A write can fail with its outcome unknown. An instance then takes itself afresh and reads the
//! truth. That raises its epoch, which every commit checks first, so a commit that is still on its
//! way has either landed by then or never will.

mod audit;
mod backup;
mod changes;
mod clock_trust;
mod cluster;
mod commands;
mod commit;
mod connect;
mod connections;
mod control_state;
mod controls;
mod daemons;
mod deadline;
mod definitions;
mod dialect;
mod endings;
mod error;
mod files;
mod history;
mod instances;
mod issuing;
mod jobs;
mod listing;
mod pools;
mod postgres;
mod pruning;
pub mod queue;
mod records;
mod registration;
mod replacement;
mod requests;
mod restore;
mod run_ids;
mod schema;
mod script;
mod session;
mod sqlite_files;
mod take;
mod tally;
mod tasks;
mod tokens;
mod totals;
mod transaction;
mod values;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use tokio::sync::Mutex;

pub use audit::{AuditFilter, AuditRow};
pub use backup::{BackupHeader, BackupReader, BackupWriter};
pub use changes::{DecisionRows, JobStateRow, NewRun};
pub use cluster::{ClusterState, NodeRow};
pub use commands::{AcceptedCommand, CommandAnswer, ControlChange};
pub use commit::{Commit, OpenedRuns};
pub use control_state::{CommandCounts, ControlState, GateState, InstanceControl};
pub use definitions::DefinitionChange;
pub use endings::EndedRun;
pub use error::StoreError;
pub use files::{HandledFile, HandledFileChange};
pub use history::{HistoryFilter, RunRow};
pub use instances::{InstanceRow, NodeIdentity};
pub use jobs::StoredJob;
#[cfg(test)]
pub use jobs::StoredRun;
pub use listing::RegisteredJob;
pub use pruning::PrunableRun;
pub use registration::{Registration, identify};
pub use requests::{BackfillChange, CancelledBackfill, PendingBackfill};
pub use restore::{Restoration, RestoreBasis};
pub use take::{Fence, InstanceAccess, StoredInstance, TakeRequest};
pub use tally::{HistoryCursor, RunSample};
pub use totals::{DailyTotals, Totals};

use crate::model::{Controls, Database};
use connections::SessionSlot;
use dialect::Dialect;
use replacement::TrackedFile;

pub type Result<T> = std::result::Result<T, StoreError>;

/// One company's view of a database. It connects when first used.
pub struct Store {
    database: Database,
    company: String,
    /// There is only one, so that SQLite never sleeps on a lock of this same process.
    writer: SessionSlot,
    /// Apart, so that a long read holds up no start.
    reader: SessionSlot,
    /// For the lease alone, which no other work may delay.
    renewer: SessionSlot,
    closes_when_idle: AtomicBool,
    /// The id of the node that registers through this store. Commands have none.
    daemon: OnceLock<String>,
    /// Whether the release before is known to be shut out.
    requires_current_schema: AtomicBool,
    file: TrackedFile,
    /// The latest that a daemon has read.
    seen_controls: std::sync::Mutex<Controls>,
    queued_commits: std::sync::Mutex<Vec<commit::QueuedCommit>>,
    committing: Mutex<()>,
    /// How many transactions the database has answered, if only to say that it is busy.
    answers: AtomicU64,
    /// Which of PostgreSQL's servers gave the last connection.
    last_server: AtomicUsize,
    /// The version of the tables that it makes in a database that has none.
    new_schema: usize,
}

impl Store {
    pub fn new(database: Database, company: &str) -> Self {
        let file = match &database {
            Database::Sqlite(path) => Some(sqlite_files::followed(path)),
            Database::Postgres(..) => None,
        };
        Self {
            database,
            company: company.to_owned(),
            writer: Mutex::default(),
            reader: Mutex::default(),
            renewer: Mutex::default(),
            closes_when_idle: AtomicBool::new(false),
            daemon: OnceLock::new(),
            requires_current_schema: AtomicBool::new(false),
            file: TrackedFile::of(file),
            seen_controls: std::sync::Mutex::default(),
            queued_commits: std::sync::Mutex::default(),
            committing: Mutex::default(),
            answers: AtomicU64::new(0),
            last_server: AtomicUsize::new(usize::MAX),
            new_schema: schema::LATEST,
        }
    }

    /// Whether the database has lancio's tables. Creates nothing.
    pub async fn exists(&self) -> Result<bool> {
        if matches!(&self.database, Database::Sqlite(path) if matches!(path.try_exists(), Ok(false)))
        {
            return Ok(false);
        }
        self.read(async |session| Ok(schema::version(session).await? > 0)).await
    }

    /// If so, each transaction has a connection of its own.
    pub fn close_when_idle(&self, close: bool) {
        self.closes_when_idle.store(close, Ordering::Relaxed);
    }

    fn closes_when_idle(&self) -> bool {
        self.closes_when_idle.load(Ordering::Relaxed)
    }

    /// For a command: SQLite tidies its files only when it is closed.
    pub async fn closing<T>(&self, work: impl Future<Output = T>) -> T {
        let result = work.await;
        self.close().await;
        result
    }

    /// Frees what SQLite has kept of a burst of work. PostgreSQL keeps that on the server.
    pub async fn release_memory(&self) {
        if self.dialect() == Dialect::Sqlite {
            for slot in [&self.reader, &self.writer] {
                if let Some(session) = slot.lock().await.as_mut() {
                    let _ = session.release_memory().await;
                }
            }
        }
    }

    /// Closes the connections that are not in use.
    pub async fn close(&self) {
        for slot in [&self.reader, &self.renewer, &self.writer] {
            if let Some(session) = slot.try_lock().ok().and_then(|mut slot| slot.take()) {
                session.close().await;
            }
        }
    }
}
