//! Opens a connection and sets it up.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use sqlx::any::AnyConnectOptions;
use sqlx::{ConnectOptions, any};
use url::Url;

use super::session::{Dialect, Session};
use super::{Error, Result, in_time, schema};
use crate::model::Database;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Creates and migrates the database.
    Writer,
    /// Changes nothing.
    Reader,
}

/// With these, a frozen node holds no row for long, and a start is never merely buffered.
const POSTGRES_SETUP: &str = "
    set lock_timeout = '5s';
    set idle_in_transaction_session_timeout = '10s';
    set statement_timeout = '10s';
    select set_config('synchronous_commit', 'on', false)
    where current_setting('synchronous_commit') = 'off'";

pub(super) async fn connect(database: &Database, company: &str, role: Role) -> Result<Session> {
    any::install_default_drivers();
    let (url, dialect) = match database {
        Database::Sqlite(path) => (sqlite_url(path, role)?, Dialect::Sqlite),
        Database::Postgres(url) => (url.clone(), Dialect::Postgres),
    };
    let options = AnyConnectOptions::from_url(&url)?.disable_statement_logging();
    let mut session = Session::new(in_time(options.connect()).await?, dialect, company);
    session
        .run(match (dialect, role) {
            (Dialect::Postgres, _) => POSTGRES_SETUP,
            (Dialect::Sqlite, Role::Writer) => {
                "pragma busy_timeout = 2000; pragma synchronous = full"
            }
            // A read-only connection would leave its -wal and -shm files behind.
            (Dialect::Sqlite, Role::Reader) => "pragma query_only = true",
        })
        .await?;
    if role == Role::Writer {
        schema::migrate(&mut session).await?;
    }
    Ok(session)
}

fn sqlite_url(path: &Path, role: Role) -> Result<Url> {
    // Made here, since SQLite would let everyone read it.
    if role == Role::Writer
        && let Err(error) = File::options().write(true).create_new(true).mode(0o600).open(path)
        && !path.exists()
    {
        let full = error.kind() == std::io::ErrorKind::StorageFull;
        let cause = format!("cannot create it: {error}");
        return Err(if full { Error::Away(cause) } else { Error::Refused(cause) });
    }
    let file = Url::from_file_path(path).ok();
    let url = file.and_then(|file| Url::parse(&format!("sqlite://{}", file.path())).ok());
    url.ok_or_else(|| Error::Refused("its path is not absolute".into()))
}
