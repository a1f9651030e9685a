//! No wait on the database lasts for ever, so that a frozen one counts as unavailable.

use std::time::Duration;

use super::{Result, StoreError};

pub(super) const DEADLINE: Duration = Duration::from_secs(10);

pub(super) async fn in_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    within(DEADLINE, work).await
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> Result<T> {
    let mut work = std::pin::pin!(work);
    // By seconds, so that a time for which this process was frozen counts as one of them at most.
    for _ in 0..limit.as_secs() {
        if let Ok(result) = tokio::time::timeout(Duration::from_secs(1), &mut work).await {
            return Ok(result?);
        }
    }
    Err(StoreError::Unavailable(format!("no answer within {} seconds", limit.as_secs())))
}
