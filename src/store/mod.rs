//! All SQL, for SQLite and PostgreSQL alike, and the only user of sqlx.
//!
//! # How it fails
//!
//! Any write can fail with its outcome unknown, and none is retried here. The caller instead
//! takes its instance afresh and reads the truth. Taking an instance raises its epoch, and every
//! write of decisions checks that epoch first, so a commit still on its way has either landed by
//! then or never will.

mod clock_trust;
mod cluster;
mod commands;
mod connect;
mod control_state;
mod controls;
mod daemons;
mod decisions;
mod endings;
mod error;
mod history;
mod instances;
mod jobs;
mod listing;
mod pruning;
pub mod queue;
mod registration;
mod replacement;
mod restore;
mod schema;
mod script;
mod session;
mod sqlite_files;
mod tally;
mod totals;
mod values;

use std::future::Future;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Mutex;

pub use cluster::{ClusterState, NodeRow};
pub use commands::{CommandAnswer, CommandEffect, JobEffect, JobFacts};
pub use control_state::{CommandCounts, ControlState, InstanceControl, PendingCommand};
pub use decisions::{Changes, JobStateRow, NewRun};
pub use endings::EndedRun;
pub use error::Error;
pub use history::{HistoryFilter, RunRow};
#[cfg(test)]
pub use instances::Dependencies;
pub use instances::{Fence, InstanceRow, NodeIdentity, StoredInstance};
pub use jobs::{StoredJob, StoredRun};
pub use listing::RegisteredJob;
pub use pruning::PrunableRun;
pub use registration::{Registration, identify};
pub use restore::Restoration;
pub use tally::RunSample;
pub use totals::{DailyTotals, Totals};

use crate::model::{Controls, Database};
use crate::time::Duration;
use connect::ConnectionRole;
use replacement::TrackedFile;
use session::Session;

pub type Result<T> = std::result::Result<T, Error>;

/// No wait on the database lasts longer, so that a frozen one counts as away.
const DEADLINE: std::time::Duration = std::time::Duration::from_secs(10);
const DEADLINE_PARTS: u32 = 10;

/// Shorter than the wait for a lock, so that a frozen node fails no other.
const LONGEST_IDLE: Duration = Duration::seconds(4);

/// One company's view of a database. It connects when first used.
pub struct Store {
    database: Database,
    company: String,
    /// One writer spares SQLite's sleeping for its own lock; a second connection lets a long
    /// read hold up no start.
    writer: Mutex<Option<Session>>,
    reader: Mutex<Option<Session>>,
    renewer: Mutex<Option<Session>>,
    closes_when_idle: AtomicBool,
    /// The id of the node that registers through this store. Commands have none.
    daemon: OnceLock<String>,
    /// Whether the release before is known to be shut out.
    requires_current_schema: AtomicBool,
    file: TrackedFile,
    /// The latest that a daemon has read.
    seen_controls: std::sync::Mutex<Controls>,
    /// How long a transaction may hold its locks while this process does nothing.
    idle_limit: Duration,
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
            idle_limit: LONGEST_IDLE,
        }
    }

    /// So that a frozen node's locks are gone before its lease is.
    #[must_use]
    pub fn with_lease(self, lease: Option<Duration>) -> Self {
        let idle_limit = lease
            .map_or(LONGEST_IDLE, |lease| (lease / 2).clamp(Duration::seconds(1), LONGEST_IDLE));
        Self { idle_limit, ..self }
    }

    /// Whether a daemon has ever used the database. Creates nothing.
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

    /// Closes the connections that are not in use.
    pub async fn close(&self) {
        for slot in [&self.reader, &self.renewer, &self.writer] {
            if let Some(session) = slot.try_lock().ok().and_then(|mut slot| slot.take()) {
                session.close().await;
            }
        }
    }

    async fn write<T>(&self, work: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        self.transaction(&self.writer, ConnectionRole::Writer, work).await
    }

    /// Everything that `work` reads is from one moment.
    async fn read<T>(&self, work: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        self.transaction(&self.reader, ConnectionRole::Reader, work).await
    }

    /// The connection goes back only after a commit. After an error, a panic or a cancellation
    /// it is dropped, which rolls back.
    async fn transaction<T>(
        &self,
        slot: &Mutex<Option<Session>>,
        role: ConnectionRole,
        work: impl AsyncFnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let mut file = None;
        let attempt = async {
            let mut slot = in_time(async { Ok(slot.lock().await) }).await?;
            self.check_file(&mut slot, role).await?;
            file = self.file_in_use();
            let mut session = self.begin(slot.take(), role).await?;
            let result = work(&mut session).await?;
            session.commit().await?;
            *slot = Some(session);
            // No run may begin on a commit to a file that another node has just saved without it.
            if role == ConnectionRole::Writer && self.daemon.get().is_some() {
                self.check_file(&mut slot, role).await?;
            }
            if let Some(session) = slot.take_if(|_| self.closes_when_idle()) {
                session.close().await;
            }
            Ok(result)
        };
        match attempt.await {
            Ok(result) => Ok(result),
            Err(error) => Err(self.set_aside_if_damaged(file, error).await.naming(&self.database)),
        }
    }

    async fn begin(&self, idle: Option<Session>, role: ConnectionRole) -> Result<Session> {
        if let Some(mut session) = idle {
            match session.begin(role).await {
                Ok(()) => return Ok(session),
                // A server may close an idle connection and still be well.
                Err(Error::Away(_)) if matches!(self.database, Database::Postgres(..)) => {}
                Err(error) => return Err(error),
            }
        }
        let mut session = Box::pin(self.connect(role)).await?;
        session.begin(role).await?;
        Ok(session)
    }
}

async fn in_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let mut work = std::pin::pin!(work);
    // In parts, so that a time for which this process was frozen counts as one of them at most.
    for _ in 0..DEADLINE_PARTS {
        if let Ok(result) = tokio::time::timeout(DEADLINE / DEADLINE_PARTS, &mut work).await {
            return Ok(result?);
        }
    }
    Err(Error::Away(format!("no answer within {} seconds", DEADLINE.as_secs())))
}
