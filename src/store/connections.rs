//! The ways of using a connection: one at a time, opened on demand, and dropped after a failure.

use std::sync::atomic::Ordering;

use tokio::sync::{Mutex, MutexGuard};

use super::connect::ConnectionRole;
use super::deadline::in_time;
use super::dialect::Dialect;
use super::session::Session;
use super::transaction::Transaction;
use super::values::Row;
use super::{Result, Store, StoreError};
use crate::model::Database;

/// A connection, unless it is yet to be opened.
pub(super) type SessionSlot = Mutex<Option<Session>>;

impl Store {
    pub(super) fn dialect(&self) -> Dialect {
        match self.database {
            Database::Sqlite(_) => Dialect::Sqlite,
            Database::Postgres(..) => Dialect::Postgres,
        }
    }

    pub(super) fn transaction(&self) -> Transaction {
        Transaction::new(self.dialect())
    }

    /// It must do no harm if it lands twice.
    pub(super) async fn submit(&self, transaction: &Transaction) -> Result<Vec<Row>> {
        self.submit_on(&self.writer, transaction).await
    }

    pub(super) async fn submit_on(
        &self,
        slot: &SessionSlot,
        transaction: &Transaction,
    ) -> Result<Vec<Row>> {
        let is_postgres = transaction.dialect == Dialect::Postgres;
        let submit = async |slot: &mut Option<Session>| loop {
            let (mut session, was_idle) = match slot.take() {
                Some(session) => (session, true),
                None => (Box::pin(self.connect(ConnectionRole::Writer)).await?, false),
            };
            let result = session.submit(transaction).await;
            match result {
                Ok(_) => *slot = Some(session),
                // A server may close an idle connection and still be well.
                Err(StoreError::Unavailable(_)) if was_idle && is_postgres => continue,
                Err(StoreError::Superseded | StoreError::Conflict(_)) => {
                    *slot = session.run("rollback").await.ok().map(|()| session);
                }
                Err(_) => {}
            }
            break result;
        };
        self.with_session(slot, ConnectionRole::Writer, submit).await
    }

    /// A transaction that waits for this process between its statements. It is for the queue, and
    /// for rows that no other node's decisions need.
    pub(super) async fn write<T>(
        &self,
        work: impl AsyncFnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        self.in_transaction(&self.writer, ConnectionRole::Writer, work).await
    }

    /// Everything that `work` reads is from one moment.
    pub(super) async fn read<T>(
        &self,
        work: impl AsyncFnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        self.in_transaction(&self.reader, ConnectionRole::Reader, work).await
    }

    /// The connection goes back only after a commit. After an error, a panic or a cancellation
    /// it is dropped, which rolls back.
    pub(super) async fn in_transaction<T>(
        &self,
        slot: &SessionSlot,
        role: ConnectionRole,
        work: impl AsyncFnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let transact = async |slot: &mut Option<Session>| {
            let mut session = self.begin(slot.take(), role).await?;
            let result = work(&mut session).await?;
            session.commit().await?;
            *slot = Some(session);
            Ok(result)
        };
        self.with_session(slot, role, transact).await
    }

    async fn with_session<T>(
        &self,
        slot: &SessionSlot,
        role: ConnectionRole,
        work: impl AsyncFnOnce(&mut Option<Session>) -> Result<T>,
    ) -> Result<T> {
        let mut file = None;
        let attempt = async {
            let mut slot = self.await_turn(slot).await?;
            self.check_file(&mut slot, role).await?;
            file = self.file_in_use();
            let result = work(&mut slot).await;
            if !matches!(result, Err(StoreError::Unavailable(_))) {
                self.answers.fetch_add(1, Ordering::Relaxed);
            }
            let result = result?;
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

    /// A long queue is no outage, for as long as the database answers.
    async fn await_turn<'a>(
        &self,
        slot: &'a SessionSlot,
    ) -> Result<MutexGuard<'a, Option<Session>>> {
        let mut turn = std::pin::pin!(async { Ok(slot.lock().await) });
        loop {
            let answers = self.answers.load(Ordering::Relaxed);
            let result = in_time(&mut turn).await;
            if result.is_ok() || answers == self.answers.load(Ordering::Relaxed) {
                return result;
            }
        }
    }

    async fn begin(&self, idle: Option<Session>, role: ConnectionRole) -> Result<Session> {
        if let Some(mut session) = idle {
            match session.begin(role).await {
                Ok(()) => return Ok(session),
                // A server may close an idle connection and still be well.
                Err(StoreError::Unavailable(_)) if self.dialect() == Dialect::Postgres => {}
                Err(error) => return Err(error),
            }
        }
        let mut session = Box::pin(self.connect(role)).await?;
        session.begin(role).await?;
        Ok(session)
    }
}
