//! The work queue's tables. In every statement `$1` is the company and `$2` the queue.
//!
//! An item is a row of `lancio_queue_items` until it is finished. The transaction that deletes
//! that row inserts the result, and deletes it only if the worker still holds it: so each item
//! gets exactly one result, whoever else has begun it.

mod delays;
mod entries;
mod exchange;
mod holders;
mod listen;
mod terms;
mod upkeep;

pub use entries::{Entry, EntryFilter, EntryPage, State, Summary};
pub use exchange::{ClaimExchange, ClaimedItem, ExchangeReply, FinishedItem, ReturnReason};
pub use holders::{ClaimHolder, ClaimHolderId, HeartbeatCount};
pub use terms::StartSlots;
pub use upkeep::NewItem;

use super::dialect::Dialect;
use super::session::Session;
use super::values::Row;
use super::{Result, StoreError};

/// A queue goes from empty to millions of rows and back faster than PostgreSQL gathers
/// statistics. Every statement here is meant to walk the primary key, whatever those say.
const FORCE_INDEX_SCANS: &str = "
    set local enable_seqscan = off; set local enable_bitmapscan = off;
    set local enable_sort = off; set local jit = off";

impl Session {
    async fn force_index_scans(&mut self) -> Result<()> {
        match self.dialect {
            Dialect::Sqlite => Ok(()),
            Dialect::Postgres => self.run(FORCE_INDEX_SCANS).await,
        }
    }
}

impl Dialect {
    /// A condition: the row's id is among those that [`Self::ids`] made into `$3`.
    fn is_listed(self) -> &'static str {
        match self {
            Self::Sqlite => "id in (select value from json_each($3))",
            // `is true` gets a hashed lookup, where `= any` or a join would search the list.
            Self::Postgres => "(id in (select unnest($3::bigint[]))) is true",
        }
    }

    /// An SQL client can store an item of any length, and in SQLite any bytes. This reads enough
    /// of one to tell that it is past the limit, even if each of its bytes is stored as four.
    fn item_bytes(self) -> &'static str {
        match self {
            Self::Sqlite => "coalesce(substr(cast(item as blob), 1, 262145), x'') as item",
            Self::Postgres => "convert_to(left(item, 65537), 'UTF8') as item",
        }
    }
}

impl Row {
    fn item_bytes(&self) -> Result<Vec<u8>> {
        sqlx::Row::try_get(&self.0, "item").map_err(StoreError::unreadable)
    }
}
