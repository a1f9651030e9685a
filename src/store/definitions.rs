//! `lancio_stored_definitions`: the jobs that applications have put.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::registration::JobTable;
use super::transaction::{Transaction, given};
use super::values::{Row, params};
use super::{Result, Store, schema};
use crate::model::{Job, JobDefinitions};
use crate::time::Zone;

/// What some `put-job` and `remove-job` commands come to.
#[derive(Clone, Debug)]
pub struct DefinitionChange {
    /// The revision that it was worked out from.
    pub replaces: u64,
    pub definitions: Arc<JobDefinitions>,
    pub changed: BTreeSet<String>,
    /// All that this node then has. Only the changed ones are listed, since its file may be the older.
    pub jobs: Vec<Arc<Job>>,
    pub zone: Zone,
    pub in_cluster: bool,
}

impl Store {
    /// One that cannot be read has no keys, and so makes an unavailable job.
    pub async fn definitions(&self) -> Result<JobDefinitions> {
        self.read(async |session| {
            if !schema::is_current(session).await? {
                return Ok(JobDefinitions::default());
            }
            let company = session.company_row().await?;
            let revision = company.map_or(Ok(0), |row| row.get("definitions_revision"))?;
            let rows = session
                .query("select * from lancio_stored_definitions where company = $1", [])
                .await?;
            let read = |row: &Row| Ok((row.get("name")?, row.json_or_default("definition")));
            Ok(JobDefinitions { revision, jobs: rows.iter().map(read).collect::<Result<_>>()? })
        })
        .await
    }

    /// The transaction is superseded if anything that the change went by has changed.
    pub(super) async fn redefine(
        &self,
        transaction: &mut Transaction,
        change: &DefinitionChange,
    ) -> Result<()> {
        let DefinitionChange { replaces, definitions, changed, jobs, zone, in_cluster } = change;
        let table = self.read(JobTable::read).await?;
        transaction.lock_company();
        require_revision(transaction, *replaces);
        let gone =
            table.update(transaction, (jobs, zone, *in_cluster), |name| changed.contains(name));
        // A later job of the same name must not inherit them.
        let delete = format!(
            "{} delete from lancio_stored_requests where (company, job) in (select company, job from given)",
            given("job")
        );
        transaction.push_rows(&delete, &[], gone.iter().map(|job| params![*job]));
        let removed = changed.iter().filter(|name| !definitions.jobs.contains_key(*name));
        let delete = format!(
            "{} delete from lancio_stored_definitions where (company, name) in (select company, name from given)",
            given("name")
        );
        transaction.push_rows(&delete, &[], removed.map(|name| params![&**name]));
        write(transaction, definitions, |name| changed.contains(name));
        Ok(())
    }
}

pub(super) fn require_revision(transaction: &mut Transaction, revision: u64) {
    let is_unchanged = "exists (select 1 from lancio_stored_companies where company = $1 and definitions_revision = $2)";
    transaction.require(is_unchanged, params![revision]);
}

/// For a database that has gone back in time.
pub(super) fn replace_all(transaction: &mut Transaction, definitions: &JobDefinitions) {
    transaction.push("delete from lancio_stored_definitions where company = $1", []);
    write(transaction, definitions, |_| true);
}

fn write(
    transaction: &mut Transaction,
    JobDefinitions { revision, jobs }: &JobDefinitions,
    is_changed: impl Fn(&str) -> bool,
) {
    let upsert = "insert into lancio_stored_definitions (company, name, definition) {rows}
         on conflict (company, name) do update set definition = excluded.definition";
    let changed = jobs.iter().filter(|(name, _)| is_changed(name));
    transaction.push_rows(
        upsert,
        &[],
        changed.map(|(name, definition)| params![&**name, definition.to_json()]),
    );
    let update = "update lancio_stored_companies set definitions_revision = $2 where company = $1";
    transaction.push(update, params![*revision]);
}
