//! Connects to PostgreSQL as psql would. sqlx knows one server and few of libpq's settings, so
//! they are all worked out here, and it is given one plain attempt at a time.

mod files;
mod parameters;
mod tls;

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::atomic::Ordering;

use sqlx::any::AnyConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{AnyConnection, ConnectOptions, Connection, Executor};
use tracing::info;
use url::Url;

use super::deadline::{in_time, within};
use super::{Result, Store, StoreError};
use crate::model::{Database, PgUrl, PgVariables};
use parameters::{PgParameters, PgServer};
use tls::TlsSettings;

/// How a connection was made.
pub(super) struct PgRoute {
    url: Url,
    /// The URL may name a file that lasts only as long as these.
    _tls: TlsSettings,
}

impl Store {
    /// Tries the servers in turn, beginning with the one that served last.
    pub(super) async fn connect_to_postgres(
        &self,
        url: &PgUrl,
        variables: Option<&PgVariables>,
    ) -> Result<(AnyConnection, PgRoute)> {
        let parameters = PgParameters::gather(url, variables).map_err(StoreError::Refused)?;
        let mut servers: Vec<_> = parameters.servers.iter().enumerate().collect();
        if parameters.keywords.get("load_balance_hosts") == Some("random") {
            let random = RandomState::new();
            servers.sort_by_key(|(index, _)| random.hash_one(index));
        }
        let last = self.last_server.load(Ordering::Relaxed);
        servers.sort_by_key(|(index, _)| *index != last);

        let mut causes = Vec::new();
        for (index, server) in servers {
            match connect_to(server, &parameters).await {
                Ok(connected) => {
                    let is_another = self.last_server.swap(index, Ordering::Relaxed) != index;
                    if is_another && parameters.servers.len() > 1 {
                        let PgServer { host, port, .. } = server;
                        info!(event = "database.server", "the database is served by {host}:{port}");
                    }
                    return Ok(connected);
                }
                Err(StoreError::Unavailable(cause)) if parameters.servers.len() > 1 => {
                    causes.push(format!("{}:{}: {cause}", server.host, server.port));
                }
                Err(error) => return Err(error),
            }
        }
        Err(StoreError::Unavailable(causes.join("; ")))
    }

    /// It does not connect again by itself, since another server may be the primary by then.
    pub(super) async fn listen(&self, channel: &str) -> Result<PgListener> {
        let Database::Postgres(url, variables) = &self.database else {
            return Err(StoreError::Refused("only PostgreSQL can serve several hosts".into()));
        };
        sqlx::any::install_default_drivers();
        let (trial, route) = Box::pin(self.connect_to_postgres(url, variables.as_ref())).await?;
        let _ = in_time(trial.close()).await;
        let options = PgConnectOptions::from_url(&route.url)?.disable_statement_logging();
        let pool = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
        let mut listener =
            in_time(PgListener::connect_with(&pool.connect_lazy_with(options))).await?;
        listener.eager_reconnect(false);
        in_time(listener.listen(channel)).await?;
        Ok(listener)
    }
}

/// Tries each of its addresses.
async fn connect_to(
    server: &PgServer,
    parameters: &PgParameters,
) -> Result<(AnyConnection, PgRoute)> {
    let tls = TlsSettings::gather(parameters, server).map_err(StoreError::Refused)?;
    let mut failure = StoreError::Unavailable("its name has no address".into());
    for address in within(parameters.connect_timeout(), addresses(server)).await? {
        let url = parameters.plain_url(server, address);
        let attempt = async {
            let (mut connection, url) = log_in(&url, &tls).await?;
            let is_read_only = "select 1 where pg_is_in_recovery() or current_setting('transaction_read_only') = 'on'";
            let is_unfit = parameters.needs_primary()
                && connection.fetch_optional(is_read_only).await?.is_some();
            Ok((connection, url, is_unfit))
        };
        failure = match within(parameters.connect_timeout(), attempt).await {
            Ok((connection, url, false)) => return Ok((connection, PgRoute { url, _tls: tls })),
            Ok((connection, ..)) => {
                let _ = in_time(connection.close()).await;
                let asker =
                    if parameters.servers.len() > 1 { "lancio" } else { "target_session_attrs" };
                StoreError::Unavailable(format!(
                    "it is a standby or read-only, and {asker} asks for read-write"
                ))
            }
            Err(unavailable @ StoreError::Unavailable(_)) => unavailable,
            Err(StoreError::Refused(cause))
                if cause.contains("password") && lacks_password(&url) =>
            {
                return Err(StoreError::Refused(format!(
                    "{cause}: there is none in the URL, in PGPASSWORD, or in a ~/.pgpass of mode 600"
                )));
            }
            Err(error) => return Err(error),
        };
    }
    Err(failure)
}

fn lacks_password(plain_url: &Url) -> bool {
    plain_url.query_pairs().any(|(keyword, value)| keyword == "password" && value.is_empty())
}

/// A Unix socket has no address, and gives a single `None`.
async fn addresses(
    PgServer { host, address, port }: &PgServer,
) -> sqlx::Result<Vec<Option<IpAddr>>> {
    if address.is_some() || host.starts_with('/') {
        return Ok(vec![*address]);
    }
    Ok(tokio::net::lookup_host((&**host, *port)).await?.map(|found| Some(found.ip())).collect())
}

/// With `allow` and `prefer`, a refused attempt with TLS is followed by one without, or the reverse.
async fn log_in(plain_url: &Url, tls: &TlsSettings) -> sqlx::Result<(AnyConnection, Url)> {
    let attempt = async |mode| {
        let url = tls.complete(plain_url, mode);
        let connection =
            AnyConnectOptions::from_url(&url)?.disable_statement_logging().connect().await?;
        Ok((connection, url))
    };
    match (attempt(tls.mode).await, tls.second_mode) {
        (Err(first), Some(mode)) if tls::may_work_otherwise(&first) => attempt(mode)
            .await
            .map_err(|second| if matches!(second, sqlx::Error::Tls(_)) { first } else { second }),
        (result, _) => result,
    }
}
