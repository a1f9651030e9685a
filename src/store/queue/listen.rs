//! Hears of new items as their transactions commit, on PostgreSQL.

use std::convert::Infallible;
use std::time::Duration;

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use url::Url;

use crate::model::Database;
use crate::store::deadline::in_time;
use crate::store::{Result, Store};

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

impl Store {
    /// Calls `wake` whenever items may have been added. That is a hint: it never comes on SQLite.
    pub async fn listen_for_items(&self, queue: &str, wake: impl Fn()) -> Infallible {
        let Database::Postgres(url, variables) = &self.database else {
            return std::future::pending().await;
        };
        loop {
            // The worker's own statements report a database that is away.
            let _ = listen(&variables.complete(url), queue, &wake).await;
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }
}

async fn listen(url: &Url, queue: &str, wake: impl Fn()) -> Result<()> {
    let options = PgConnectOptions::from_url(url)?.disable_statement_logging();
    let pool = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
    let mut listener = in_time(PgListener::connect_with(&pool.connect_lazy_with(options))).await?;
    listener.eager_reconnect(false);
    in_time(listener.listen("lancio_queue")).await?;
    // For whatever was added while nobody listened.
    wake();
    while let Some(notification) = listener.try_recv().await? {
        if notification.payload() == queue {
            wake();
        }
    }
    Ok(())
}
