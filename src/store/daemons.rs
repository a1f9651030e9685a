//! The daemons that use the database, so that no two machines act under one host id.
//!
//! A daemon takes no instance without a row here, and gets one only while every other row of its
//! host is a node in its own state folder.

use std::sync::atomic::Ordering;

use super::dialect::Dialect;
use super::session::Session;
use super::transaction::Transaction;
use super::values::{Row, params};
use super::{NodeIdentity, Result, Store, StoreError};
use crate::lease::SameHostDaemon;
use crate::time::Duration;

/// How long the row of a daemon that died on a host that never came back is kept.
const REMEMBERED: Duration = Duration::days(30);

/// The row of the daemon `$2`.
pub(super) const ENROLMENT: &str =
    "select 1 from lancio_stored_daemons where company = $1 and id = $2";

impl Store {
    /// Creates and upgrades the database if need be, forgets the `dead`, and gives this daemon its
    /// row. Or else returns the daemons that stand in the way: those that are not `is_sibling`.
    pub async fn enrol(
        &self,
        identity: &NodeIdentity,
        place: &str,
        dead: &[String],
        is_sibling: impl Fn(&str) -> bool,
    ) -> Result<Vec<SameHostDaemon>> {
        if self.daemon.set(identity.id.clone()).is_ok() {
            // A connection from before now was set up as a command's.
            self.close().await;
        }
        self.file.resume();
        self.requires_current_schema.store(false, Ordering::Relaxed);
        self.write(async |session| {
            if is_enrolled(session, identity).await? {
                return Ok(Vec::new());
            }
            // Of daemons that start together, the later ones wait here and then see the first.
            if session.dialect == Dialect::Postgres {
                let lock = "select 1 from pg_advisory_xact_lock(hashtext('lancio_host'), hashtext($2))";
                session.query(lock, params![&*identity.host]).await?;
            }
            let (now, delete) = (session.clock(), "delete from lancio_stored_daemons where company = $1");
            for id in dead {
                session.query(&format!("{delete} and id = $2"), params![id.as_str()]).await?;
            }
            session.query(&format!("{delete} and seen < {now} - $2"), params![REMEMBERED]).await?;

            let mut others = of_host(session, &identity.host, place).await?;
            others.retain(|other| !is_sibling(&other.id));
            if others.is_empty() {
                let insert = format!(
                    "insert into lancio_stored_daemons (company, id, name, host, pid, place, seen, heartbeat)
                     values ($1, $2, $3, $4, $5, $6, {now}, $7)"
                );
                let NodeIdentity { id, node, host, heartbeat, .. } = identity.clone();
                let values = params![id, node, host, std::process::id(), place, heartbeat];
                session.query(&insert, values).await?;
            }
            Ok(others)
        })
        .await
    }

    /// Shows between two heartbeats that this daemon is alive.
    pub async fn renew_enrolment(&self, identity: &NodeIdentity) -> Result<()> {
        let mut transaction = self.transaction();
        beat(&mut transaction, identity);
        self.submit(&transaction).await.map(drop).map_err(StoreError::into_unregistered)
    }
}

async fn of_host(session: &mut Session, host: &str, place: &str) -> Result<Vec<SameHostDaemon>> {
    let is_connected = match session.dialect {
        Dialect::Sqlite => "false",
        Dialect::Postgres => {
            "not pg_try_advisory_xact_lock(hashtext('lancio_daemon'), hashtext(id))"
        }
    };
    let select = format!(
        "select id, daemons.name, daemons.pid, place, heartbeat, lease_until - renewed as lease,
             case when renewed > seen then renewed else seen end as seen, {} as now,
             case when {is_connected} then 1 else 0 end as is_connected
         from lancio_stored_daemons as daemons left join lancio_stored_nodes using (company, id)
         where company = $1 and daemons.host = $2",
        session.clock()
    );
    let read = |row: &Row| {
        Ok(SameHostDaemon {
            id: row.get("id")?,
            name: row.get("name")?,
            pid: row.get("pid")?,
            is_from_here: row.get::<String>("place")? == place,
            is_connected: row.get("is_connected")?,
            seen: row.get("seen")?,
            now: row.get("now")?,
            heartbeat: row.get("heartbeat")?,
            lease: row.maybe("lease")?,
        })
    };
    session.query(&select, params![host]).await?.iter().map(read).collect()
}

/// With a lock that lasts as long as the connection, and that nobody waits for.
pub(super) async fn mark_connection(session: &mut Session, daemon: &str) -> Result<()> {
    let lock = "select 1 from pg_advisory_lock_shared(hashtext('lancio_daemon'), hashtext($2))";
    session.query(lock, params![daemon]).await.map(drop)
}

async fn is_enrolled(session: &mut Session, identity: &NodeIdentity) -> Result<bool> {
    Ok(session.query_one(ENROLMENT, params![&*identity.id]).await?.is_some())
}

/// Requires that the daemon is enrolled.
pub(super) fn beat(transaction: &mut Transaction, identity: &NodeIdentity) {
    let update = format!(
        "update lancio_stored_daemons set seen = {}, heartbeat = $3 where company = $1 and id = $2",
        transaction.dialect.clock()
    );
    transaction.require(&format!("exists ({ENROLMENT})"), params![&*identity.id]);
    transaction.push(&update, params![&*identity.id, identity.heartbeat]);
}
