//! Reads the switch, the stopped instances and the jobs' overrides as one, and puts them back into
//! a database that has an earlier revision of them.

use std::sync::{MutexGuard, PoisonError};

use super::changes::write_states;
use super::jobs::read_jobs;
use super::listing::JobSelection;
use super::session::Session;
use super::transaction::Transaction;
use super::values::{Row, params};
use super::{JobStateRow, Result, Store, StoreError, StoredJob};
use crate::model::{Controls, InstanceId, JobOverrides};

impl Store {
    /// `kept` is the state folder's copy, and `named` are instances that must not be stopped.
    /// A copy that `is_from_elsewhere` goes only into a database that has had no controls of its own.
    /// Returns the controls that the database then has, and whether any had to be put back.
    pub async fn restore_controls(
        &self,
        kept: Controls,
        is_from_elsewhere: bool,
        named: &[InstanceId],
        lacks_runs: bool,
    ) -> Result<(Controls, bool)> {
        // The folder may have been full, or removed.
        let seen = self.seen_controls().clone();
        let mut ours = if seen.revision > kept.revision { seen } else { kept };
        ours.stopped.retain(|id| !named.contains(id));
        let stored = self.read(read).await?;
        // The first release counted no revisions, so all of its backups have the same one.
        let is_older =
            stored.revision < ours.revision || (stored.revision == ours.revision && lacks_runs);
        let must_go_back =
            is_older && stored != ours && !(is_from_elsewhere && stored.revision > 0);
        let controls = if must_go_back {
            self.put_controls_back(ours, stored.revision).await?;
            self.read(read).await?
        } else {
            stored
        };
        self.note_controls(&controls);
        Ok((controls, must_go_back))
    }

    async fn put_controls_back(&self, controls: Controls, replaces: u64) -> Result<()> {
        let Controls { revision, switch_off, standby, stopped, mut overrides } = controls;
        let commits = "(select cast(coalesce(sum(commits), 0) as bigint) from lancio_stored_instances where company = $1)";
        let read = async |session: &mut Session| {
            Ok((session.number(commits).await?, read_jobs(session, JobSelection::All).await?))
        };
        let (commits_read, jobs) = self.read(read).await?;
        let changed = |StoredJob { listed, state, .. }| {
            let state = state.unwrap_or_default();
            let wanted = overrides.remove(&listed.name).unwrap_or_default();
            let is_changed = wanted != JobOverrides::of(&state);
            is_changed.then(|| JobStateRow {
                job: listed.key,
                state: wanted.apply_to((*state).clone()).into(),
                next_due: None,
            })
        };
        let states: Vec<_> =
            jobs.into_iter().filter(|job| job.listed.present).filter_map(changed).collect();

        let mut transaction = self.transaction();
        let dialect = transaction.dialect;
        transaction.lock_company();
        let stop = format!(
            "epoch = epoch + 1, stopped = case when {} then 1 else 0 end",
            dialect.is_among_ids("id")
        );
        transaction.update_instances(&stop, "true", [dialect.instance_ids(&stopped)]);
        let is_unchanged = format!(
            "($4 = 0 or {commits} = $2) and exists (
                 select 1 from lancio_stored_companies where company = $1 and controls_revision = $3)"
        );
        transaction.require(&is_unchanged, params![commits_read, replaces, !states.is_empty()]);
        let company = "update lancio_stored_companies set controls_revision = $2, switch_on = $3, standby = $4 where company = $1";
        transaction.push(company, params![revision, !switch_off, standby]);
        write_states(&mut transaction, &states);
        self.submit(&transaction).await.map(drop)
    }

    /// As of the latest [`Self::control_state`].
    pub fn enabled_override(&self, job: &str) -> Option<bool> {
        self.seen_controls().overrides.get(job)?.enabled
    }

    /// Read before a transaction, it is the least that the transaction may find.
    pub(super) fn seen_revision(&self) -> u64 {
        self.seen_controls().revision
    }

    pub(super) fn note_controls(&self, controls: &Controls) {
        let mut seen = self.seen_controls();
        if controls.revision >= seen.revision {
            seen.clone_from(controls);
        }
    }

    pub(super) fn seen_controls(&self) -> MutexGuard<'_, Controls> {
        self.seen_controls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn raise_revision(transaction: &mut Transaction) {
    let update = format!(
        "update lancio_stored_companies
         set controls_revision = case when controls_revision < {now} then {now} else controls_revision + 1 end
         where company = $1",
        now = transaction.dialect.clock()
    );
    transaction.push(&update, []);
}

async fn stopped_instances(session: &mut Session) -> Result<Vec<InstanceId>> {
    let select = "select id from lancio_stored_instances where company = $1 and stopped = 1";
    session.query(select, []).await?.iter().map(|row| row.get("id")).collect()
}

pub(super) async fn read(session: &mut Session) -> Result<Controls> {
    let select = "select name, state from lancio_stored_places join lancio_stored_jobs using (company, job)
         where company = $1 and present = 1 and (enabled_override is not null or interval_override is not null or paused = 1)";
    let overrides =
        |row: &Row| Ok((row.get("name")?, JobOverrides::of(&row.json_or_default("state"))));
    let company = "select controls_revision, switch_on, standby from lancio_stored_companies where company = $1";
    let company = session.query_one(company, []).await?.ok_or(StoreError::Unregistered)?;
    Ok(Controls {
        revision: company.get("controls_revision")?,
        switch_off: !company.get::<bool>("switch_on")?,
        standby: company.maybe("standby")?,
        stopped: stopped_instances(session).await?.into_iter().collect(),
        overrides: session.query(select, []).await?.iter().map(overrides).collect::<Result<_>>()?,
    })
}
