//! Hears of new items as their transactions commit, on PostgreSQL.

use std::convert::Infallible;
use std::time::Duration;

use crate::model::Database;
use crate::store::{Result, Store};

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

impl Store {
    /// Calls `wake` whenever items may have been added. That is a hint: it never comes on SQLite.
    pub async fn listen_for_items(&self, queue: &str, wake: impl Fn()) -> Infallible {
        if matches!(self.database, Database::Sqlite(_)) {
            return std::future::pending().await;
        }
        loop {
            // The worker's own statements report a database that is away.
            let _ = self.listen_while_connected(queue, &wake).await;
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn listen_while_connected(&self, queue: &str, wake: impl Fn()) -> Result<()> {
        let mut listener = self.listen("lancio_queue").await?;
        // For whatever was added while nobody listened.
        wake();
        while let Some(notification) = listener.try_recv().await? {
            if notification.payload() == queue {
                wake();
            }
        }
        Ok(())
    }
}
