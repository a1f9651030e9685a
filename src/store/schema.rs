//! Migrations. A released one is never edited: the next change is a new one.
//!
//! Only a daemon upgrades a database, so commands and reports must work on every earlier version.
//!
//! A lancio refuses a database whose highest version it does not know. So that a cluster can be
//! upgraded node by node, a migration only adds, and its version is stored negated until no node
//! of the release before has been alive for an hour, or each has signed off.

use std::sync::atomic::Ordering;

use sqlx::AssertSqlSafe;

use super::connect::ConnectionRole;
use super::dialect::Dialect;
use super::session::Session;
use super::values::params;
use super::{Result, Store, StoreError};
use crate::time::{Duration, Time};

/// A node that has been silent for less may only be frozen or cut off.
const GONE_AFTER: Duration = Duration::hours(1);

const QUEUE_TABLES: &str = include_str!("migrations/2/queue.sql");

/// The scripts of each version, in order. One without a dialect is for both databases.
const MIGRATIONS: [&[(Option<Dialect>, &str)]; 2] = [
    &[
        (None, include_str!("migrations/1/tables.sql")),
        (Some(Dialect::Sqlite), include_str!("migrations/1/public_sqlite.sql")),
        (Some(Dialect::Postgres), include_str!("migrations/1/public_postgres.sql")),
        (None, include_str!("migrations/1/queue.sql")),
        (Some(Dialect::Sqlite), include_str!("migrations/1/queue_sqlite.sql")),
        (Some(Dialect::Postgres), include_str!("migrations/1/queue_postgres.sql")),
    ],
    &[
        (None, include_str!("migrations/2/tables.sql")),
        (None, QUEUE_TABLES),
        (Some(Dialect::Postgres), include_str!("migrations/2/run_ids_postgres.sql")),
        (Some(Dialect::Postgres), include_str!("migrations/2/audit_postgres.sql")),
        (Some(Dialect::Sqlite), include_str!("migrations/2/public_sqlite.sql")),
        (Some(Dialect::Postgres), include_str!("migrations/2/public_postgres.sql")),
    ],
];

pub(super) const LATEST: usize = MIGRATIONS.len();

/// 0 for a database that lancio has never used. A newer one is refused.
pub(super) async fn version(session: &mut Session) -> Result<usize> {
    if !has_table(session, "lancio_schema").await? {
        return Ok(0);
    }
    let select = "select max(version) as required, max(abs(version)) as applied from lancio_schema";
    let row = session.query_one(select, []).await?.ok_or(StoreError::unreadable("no version"))?;
    let number = |name| row.maybe::<u32>(name).map(|version| version.unwrap_or(0) as usize);
    match number("required")? {
        newer if newer > LATEST => Err(StoreError::Refused(format!(
            "a newer lancio wrote it (its schema is version {newer}, and this lancio knows {LATEST}): \
             upgrade lancio"
        ))),
        _ => Ok(number("applied")?.min(LATEST)),
    }
}

/// Whether every migration has been applied. Once so, it costs a session nothing.
pub(super) async fn is_current(session: &mut Session) -> Result<bool> {
    session.is_current = session.is_current || version(session).await? == LATEST;
    Ok(session.is_current)
}

/// Refuses a database of the first release.
pub(super) async fn require_current(session: &mut Session) -> Result<()> {
    let refusal = "the database has not been upgraded yet: first start a daemon of this release";
    is_current(session).await?.then_some(()).ok_or(StoreError::Conflict(refusal.into()))
}

impl Store {
    /// Whether a node of the first release may still hold an instance.
    pub async fn may_have_first_release(&self) -> Result<bool> {
        let select = "select 1 from lancio_schema where version < 0";
        self.read(async |session| Ok(session.query_one(select, []).await?.is_some())).await
    }

    /// Shuts out the first release, unless a node of it may be alive.
    pub(super) async fn require_current_schema(&self, now: Time) -> Result<()> {
        if self.requires_current_schema.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut transaction = self.transaction();
        let is_gone = format!(
            "exists (select 1 from lancio_schema where version = $3)
             and not exists (select 1 from lancio_stored_nodes
                 where lease_until > {} - $4 and id not in (select id from lancio_stored_daemons))
             and not exists (select 1 from lancio_stored_instances
                 where holder is null and alive_until > $2
                     and (host, pid) not in (select host, pid from lancio_stored_daemons))",
            transaction.dialect.clock()
        );
        let negated = -(LATEST as u64).cast_signed();
        let values = params![now - GONE_AFTER, negated, GONE_AFTER];
        if transaction.dialect == Dialect::Postgres {
            let hand_over =
                format!("case when {is_gone} then lancio_begin_run_ids() else true end");
            transaction.require(&hand_over, values);
        } else {
            let update = format!(
                "update lancio_schema set version = -version where version = $3 and {is_gone}"
            );
            transaction.push(&update, values);
        }
        transaction.then_ask("select 1 from lancio_schema where version = $2", params![negated]);
        let is_required = self.submit(&transaction).await?.is_empty();
        self.requires_current_schema.store(is_required, Ordering::Relaxed);
        Ok(())
    }
}

/// Makes the tables of version `wanted` if there are none, and with `upgrade` brings older ones up to that.
pub(super) async fn migrate(session: &mut Session, upgrade: bool, wanted: usize) -> Result<()> {
    let found = version(session).await?;
    if session.dialect == Dialect::Sqlite {
        use_write_ahead_log(session).await?;
    }
    if found >= wanted || (found > 0 && !upgrade) {
        return Ok(());
    }
    session.begin(ConnectionRole::Writer).await?;
    lock(session).await?;
    let done = version(session).await?;
    for (version, migration) in (1_i64..).zip(MIGRATIONS).take(wanted).skip(done) {
        for (dialect, script) in migration {
            if dialect.is_none_or(|only| only == session.dialect) {
                session.run(AssertSqlSafe(in_dialect(script, session.dialect))).await?;
            }
        }
        let version = if done == 0 { version } else { -version };
        session.query("insert into lancio_schema (version) values ($2)", params![version]).await?;
    }
    session.commit().await
}

/// Adds version 2's queue tables to an older schema, since a queue needs no daemon to upgrade it.
/// The first release ignores them. To be called within a transaction.
pub(super) async fn add_queue_tables(session: &mut Session) -> Result<()> {
    if is_current(session).await? || has_table(session, "lancio_stored_queue_delays").await? {
        return Ok(());
    }
    lock(session).await?;
    // The daemon's role must own them.
    let become_owner = "select set_config('role', pg_get_userbyid(relowner), true) from pg_class
                        where oid = 'lancio_schema'::regclass and pg_has_role(relowner, 'member')";
    if session.dialect == Dialect::Postgres && session.query_one(become_owner, []).await?.is_none()
    {
        return Err(StoreError::Refused(
            "it lacks the queue's newer tables: upgrade its daemon, or give this command once as the \
             role that owns lancio's tables".into(),
        ));
    }
    session.run(QUEUE_TABLES).await
}

/// Of processes that start together, the later ones wait here and then find the work done.
async fn lock(session: &mut Session) -> Result<()> {
    match session.dialect {
        Dialect::Sqlite => Ok(()),
        Dialect::Postgres => {
            session.run("select pg_advisory_xact_lock(hashtext('lancio_schema'))").await
        }
    }
}

async fn has_table(session: &mut Session, name: &str) -> Result<bool> {
    let select = match session.dialect {
        Dialect::Sqlite => "select 1 from sqlite_master where name = $2",
        Dialect::Postgres => {
            "select 1 from pg_class where relname = cast($2 as name) and pg_table_is_visible(oid)"
        }
    };
    Ok(session.query_one(select, params![name]).await?.is_some())
}

fn in_dialect(script: &str, dialect: Dialect) -> String {
    match dialect {
        Dialect::Sqlite => script.replace("/* without rowid */", "without rowid"),
        Dialect::Postgres => script.to_owned(),
    }
}

/// SQLite does not wait for the lock that this needs, which a node starting alongside may hold.
async fn use_write_ahead_log(session: &mut Session) -> Result<()> {
    let give_up = std::time::Instant::now() + std::time::Duration::from_secs(1);
    loop {
        match session.run("pragma journal_mode = wal").await {
            Err(StoreError::Busy(_)) if std::time::Instant::now() < give_up => {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
            result => return result,
        }
    }
}
