//! The pools have no table. A place is held by an open run, and an instance's row has its jobs that wait.

use std::collections::BTreeMap;

use super::dialect::Dialect;
use super::transaction::Transaction;
use super::values::{Row, params};
use super::{NewRun, Result, Store};
use crate::model::{LaneState, PoolHolder, PoolUsage};
use crate::time::Time;

const HOLDING: &str = "company = $1 and ended is null and places is not null";

impl Store {
    /// A stopped or silent instance claims nothing, since it could not take what was left for it.
    pub async fn pool_usage(&self, now: Time) -> Result<PoolUsage> {
        let holders = format!(
            "select id, job, places, (select name from lancio_stored_jobs where company = $1 and job = runs.job) as name
             from lancio_stored_runs as runs where {HOLDING}"
        );
        let holder = |row: &Row| {
            let places = row.json_or_default("places");
            Ok(PoolHolder {
                run: row.get("id")?,
                job: row.get("job")?,
                name: row.get("name")?,
                places,
            })
        };
        let waits =
            |row: &Row| Ok((row.get("id")?, row.json_or_default::<LaneState>("lane").pool_waits));
        self.read(async |session| {
            let waiting = format!(
                "select id, lane from lancio_stored_instances
                 where company = $1 and stopped = 0 and lane like '%pool_waits%' and case
                     when holder is null then alive_until > $2
                     else holder in (select id from lancio_stored_nodes where company = $1 and lease_until > {})
                 end",
                session.clock()
            );
            Ok(PoolUsage {
                holders: session.query(&holders, []).await?.iter().map(holder).collect::<Result<_>>()?,
                waits: session.query(&waiting, params![now]).await?.iter().map(waits).collect::<Result<_>>()?,
            })
        })
        .await
    }
}

/// Comes after the starts are written, and last in the transaction. So one lock serves all pools:
/// it is held only for the commit, and nobody who has it waits for another.
pub(super) fn require_room<'a>(
    transaction: &mut Transaction,
    starts: impl Iterator<Item = &'a NewRun>,
) {
    let sizes: BTreeMap<_, _> =
        starts.flat_map(|start| start.uses.iter()).map(|it| (&*it.pool, it.size)).collect();
    if sizes.is_empty() {
        return;
    }
    if transaction.dialect == Dialect::Postgres {
        transaction.require(
            "cast(pg_advisory_xact_lock(hashtext('lancio pools'), hashtext($1)) as text) = ''",
            [],
        );
    }
    let has_room = format!(
        "coalesce((select sum({}) from lancio_stored_runs where {HOLDING}), 0) <= given.capacity",
        transaction.dialect.json_integer("places", "given.pool")
    );
    transaction.require_of_each(
        "pool, capacity",
        &has_room,
        &[],
        sizes.into_iter().map(|(pool, size)| params![pool, size]),
    );
}
