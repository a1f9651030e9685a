//! The items that have failed, and wait to be tried again.

use super::ClaimHolderId;
use crate::store::session::Session;
use crate::store::values::params;
use crate::store::{Result, Store};
use crate::time::Duration;

/// The holder of such an item. No worker has this id.
pub(super) const DELAYED: ClaimHolderId = ClaimHolderId(0);
const MOST_RELEASED_AT_ONCE: u32 = 2000;

impl Store {
    /// Lets workers claim those whose time has come.
    pub async fn release_delayed(&self, queue: &str) -> Result<()> {
        self.write(async |session| {
            session.force_index_scans().await?;
            let (ours, now) = ("company = $1 and queue = $2", session.now().await?);
            let delete = format!(
                "delete from lancio_stored_queue_delays where {ours} and due <= (
                     select max(due) from (select due from lancio_stored_queue_delays
                         where {ours} and due <= $3 order by due limit {MOST_RELEASED_AT_ONCE}) earliest)
                 returning id"
            );
            let rows = session.query(&delete, params![queue, now]).await?;
            let ids = rows.iter().map(|row| row.get("id")).collect::<Result<Vec<i64>>>()?;
            let release = "update lancio_queue_items set holder = null where {held}";
            session.change_held(release, queue, DELAYED, ids.into_iter()).await.map(drop)
        })
        .await
    }
}

impl Session {
    /// Takes each of the holder's items from it, for so long.
    pub(super) async fn delay(
        &mut self,
        queue: &str,
        holder: ClaimHolderId,
        pauses: &[(i64, Duration)],
    ) -> Result<()> {
        let update = format!(
            "update lancio_queue_items set holder = {}, failures = failures + 1 where {{held}} returning id",
            DELAYED.0
        );
        let held =
            self.change_held(&update, queue, holder, pauses.iter().map(|(id, _)| *id)).await?;
        if held.is_empty() {
            return Ok(());
        }
        let now = self.now().await?;
        let rows = pauses.iter().filter(|(id, _)| held.binary_search(id).is_ok());
        let insert = "insert into lancio_stored_queue_delays (company, queue, due, id) {rows}";
        self.insert(insert, rows.map(|(id, pause)| params![queue, now + *pause, *id])).await
    }

    /// How long until the first is due. Zero if it is.
    pub(super) async fn shortest_delay(
        &mut self,
        queue: &str,
    ) -> Result<Option<std::time::Duration>> {
        let select = format!(
            "select due - {} as rest from lancio_stored_queue_delays
             where company = $1 and queue = $2 order by due limit 1",
            self.clock()
        );
        let row = self.query_one(&select, params![queue]).await?;
        row.map(|row| Ok(row.get::<Duration>("rest")?.to_std().unwrap_or_default())).transpose()
    }
}
