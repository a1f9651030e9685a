//! Opens a connection and sets it up.

use std::io::ErrorKind;
use std::path::Path;

use rustix::fs::{Access, access};
use rustix::io::Errno;
use sqlx::any::AnyConnectOptions;
use sqlx::{ConnectOptions, any};
use url::Url;

use super::deadline::in_time;
use super::dialect::Dialect;
use super::session::Session;
use super::sqlite_files::{self, OpenFiles};
use super::{Result, Store, StoreError, daemons, schema};
use crate::model::Database;

/// With these, a frozen client's transaction and a dead machine's sessions end, and a commit is on
/// disk before its run starts. A statement gives up before the client does, which tells overload
/// from silence.
const POSTGRES_SETUP: &str = "
    set lock_timeout = '5s'; set statement_timeout = '9s'; set jit = off;
    set idle_in_transaction_session_timeout = '4s';
    set tcp_keepalives_idle = 15; set tcp_keepalives_interval = 5; set tcp_keepalives_count = 3;
    select set_config('synchronous_commit', 'on', false)
    where current_setting('synchronous_commit') = 'off'";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ConnectionRole {
    /// Creates the database.
    Writer,
    /// Changes nothing.
    Reader,
}

impl Store {
    pub(super) async fn connect(&self, role: ConnectionRole) -> Result<Session> {
        let mut session = self.open(role).await?;
        match (session.dialect, role) {
            (Dialect::Postgres, ConnectionRole::Reader) => session.run(POSTGRES_SETUP).await?,
            (Dialect::Postgres, ConnectionRole::Writer) => {
                session.run(POSTGRES_SETUP).await?;
                require_unicode(&mut session).await?;
            }
            (Dialect::Sqlite, ConnectionRole::Writer) => {
                // A daemon tries again by itself. Others must outlast busy writers, which take no turns.
                let wait = match self.daemon.get() {
                    Some(_) => "pragma busy_timeout = 2000",
                    None => "pragma busy_timeout = 8000",
                };
                session.run(wait).await?;
                // Without the limit, a log that a long reader has let grow would never shrink.
                session
                    .run("pragma synchronous = full; pragma journal_size_limit = 4194304")
                    .await?
            }
            // A read-only connection would leave its -wal and -shm files behind.
            (Dialect::Sqlite, ConnectionRole::Reader) => {
                session.run("pragma query_only = true").await?
            }
        }
        if session.dialect == Dialect::Sqlite {
            // In KiB. The kernel has the pages too.
            session.run("pragma cache_size = -256").await?;
        }
        let daemon = self.daemon.get();
        let is_empty = daemon.is_some() && schema::version(&mut session).await? == 0;
        if role == ConnectionRole::Writer {
            schema::migrate(&mut session, daemon.is_some(), self.new_schema).await?;
        } else if is_empty {
            return Err(StoreError::Unregistered);
        }
        if let Some(path) = &self.file.path {
            let files = session.files.insert(OpenFiles::of(path));
            self.file.connected_to(files.database(), is_empty);
        } else if let Some(id) = daemon {
            daemons::mark_connection(&mut session, id).await?;
        }
        self.check_halt().map(|()| session)
    }

    /// Refuses a pooler that lends its connections by the transaction. Through one, the limits
    /// that a session sets would fall on other programs, and not on lancio.
    pub async fn refuse_shared_sessions(&self) -> Result<()> {
        let is_shared = async {
            let mut sessions = [
                self.open(ConnectionRole::Reader).await?,
                self.open(ConnectionRole::Reader).await?,
            ];
            let mut backends = Vec::new();
            for turn in [0, 1, 0, 0, 1, 1] {
                backends.push((turn, sessions[turn].backend().await?));
            }
            for session in sessions {
                session.close().await;
            }
            Ok(backends.iter().any(|(turn, backend)| (*turn == 0) != (*backend == backends[0].1)))
        };
        if matches!(self.database, Database::Postgres(..))
            && is_shared.await.map_err(|error: StoreError| error.naming(&self.database))?
        {
            let cause =
                "it is behind a pooler in transaction mode: use session mode, or connect directly";
            return Err(StoreError::Refused(cause.into()).naming(&self.database));
        }
        Ok(())
    }

    async fn open(&self, role: ConnectionRole) -> Result<Session> {
        any::install_default_drivers();
        let (connection, dialect) = match &self.database {
            Database::Sqlite(path) => {
                let options =
                    AnyConnectOptions::from_url(&sqlite_url(path)?)?.disable_statement_logging();
                self.prepare_file(self.file.path.as_ref().unwrap_or(path), role).await?;
                (in_time(options.connect()).await?, Dialect::Sqlite)
            }
            Database::Postgres(url, variables) => (
                Box::pin(self.connect_to_postgres(url, variables.as_ref())).await?.0,
                Dialect::Postgres,
            ),
        };
        Ok(Session::new(connection, dialect, &self.company))
    }

    async fn prepare_file(&self, path: &Path, role: ConnectionRole) -> Result<()> {
        // A folder that was there is made again by the daemon. One that never was is a mistake.
        if self.file.has_connected() && path.parent().is_some_and(|folder| !folder.exists()) {
            return Err(StoreError::Unavailable("its folder is gone".into()));
        }
        if role == ConnectionRole::Reader {
            let is_lost = self.daemon.get().is_some() && !path.exists();
            return if is_lost { Err(StoreError::Unregistered) } else { Ok(()) };
        }
        sqlite_files::create(path).await.map_err(|error| {
            let cause = format!("cannot create it: {error}");
            let may_pass = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::WouldBlock);
            if may_pass { StoreError::Unavailable(cause) } else { StoreError::Refused(cause) }
        })
    }
}

/// In any other encoding, one character that it lacks would keep a whole commit from being stored.
async fn require_unicode(session: &mut Session) -> Result<()> {
    let other = "select encoding from current_setting('server_encoding') as encoding
                 where encoding not in ('UTF8', 'SQL_ASCII')";
    let Some(row) = session.query_one(other, []).await? else { return Ok(()) };
    Err(StoreError::Refused(format!(
        "its encoding is {}, and lancio needs UTF8: give it a database of its own, as by \
         `createdb -E UTF8 -T template0 --locale C lancio`",
        row.get::<String>("encoding")?
    )))
}

fn sqlite_url(path: &Path) -> Result<Url> {
    // SQLite would name no cause. Opening the file to find out would drop this process's locks on it.
    if access(path, Access::READ_OK) == Err(Errno::ACCESS) {
        return Err(StoreError::Refused("permission denied: run this as the daemon's user".into()));
    }
    let file = Url::from_file_path(path).ok();
    let url = file.and_then(|file| Url::parse(&format!("sqlite://{}", file.path())).ok());
    url.ok_or_else(|| StoreError::Refused("its path is not absolute".into()))
}
