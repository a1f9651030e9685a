//! Reads the switch, the stopped instances and the jobs' overrides as one, and puts them back into
//! a database that has an earlier revision of them.

use std::sync::{MutexGuard, PoisonError};

use super::decisions::write_places;
use super::instances::lock_company;
use super::jobs::read_jobs;
use super::listing::JobSelection;
use super::session::Session;
use super::values::{Row, params};
use super::{Error, JobStateRow, NodeIdentity, Result, Store, StoredJob, control_state};
use crate::model::{Controls, InstanceId, JobOverrides};

impl Store {
    /// `kept` is the state folder's copy, and `named` are instances that must not be stopped.
    /// A copy that `is_from_elsewhere` goes only into a database that has had no controls of its own.
    /// Returns the controls that the database then has, and whether any had to be put back.
    pub async fn restore_controls(
        &self,
        (kept, is_from_elsewhere): (Controls, bool),
        named: &[InstanceId],
        identity: &NodeIdentity,
    ) -> Result<(Controls, bool)> {
        // The folder may have been full, or removed.
        let seen = self.seen_controls().clone();
        let mut ours = if seen.revision > kept.revision { seen } else { kept };
        ours.stopped.retain(|id| !named.contains(id));
        let restore = async |session: &mut Session| {
            let lacks_runs = lock_company(session).await?.last_run < identity.highest_run;
            let stored = read(session).await?;
            // The first release counted no revisions, so all of its backups have the same one.
            let is_older =
                stored.revision < ours.revision || (stored.revision == ours.revision && lacks_runs);
            if !is_older || stored == ours || (is_from_elsewhere && stored.revision > 0) {
                return Ok((stored, false));
            }
            write(session, ours).await?;
            Ok((read(session).await?, true))
        };
        self.write(restore).await.inspect(|(controls, _)| self.note_controls(controls))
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

    fn seen_controls(&self) -> MutexGuard<'_, Controls> {
        self.seen_controls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Fails if the database has gone back to before the revision `seen`.
pub(super) async fn revision_since(session: &mut Session, seen: u64) -> Result<u64> {
    let select = "select controls_revision from lancio_stored_companies where company = $1 and controls_revision >= $2";
    session
        .query_one(select, params![seen])
        .await?
        .ok_or(Error::Unregistered)?
        .get("controls_revision")
}

pub(super) async fn raise_revision(session: &mut Session) -> Result<()> {
    let update = format!(
        "update lancio_stored_companies
         set controls_revision = case when controls_revision < {now} then {now} else controls_revision + 1 end
         where company = $1",
        now = session.clock()
    );
    session.defer(&update, []).await
}

pub(super) async fn stopped_instances(session: &mut Session) -> Result<Vec<InstanceId>> {
    let select = "select id from lancio_stored_instances where company = $1 and stopped = 1";
    session.query(select, []).await?.iter().map(|row| row.get("id")).collect()
}

pub(super) async fn read(session: &mut Session) -> Result<Controls> {
    let select = "select name, state from lancio_stored_places join lancio_stored_jobs using (company, job)
         where company = $1 and present = 1 and (enabled_override is not null or interval_override is not null)";
    let overrides = |row: &Row| {
        Ok((row.get("name")?, JobOverrides::of(&row.json("state")?.unwrap_or_default())))
    };
    Ok(Controls {
        revision: revision_since(session, 0).await?,
        switch_off: !control_state::switch_is_on(session).await?,
        stopped: stopped_instances(session).await?.into_iter().collect(),
        overrides: session.query(select, []).await?.iter().map(overrides).collect::<Result<_>>()?,
    })
}

async fn write(session: &mut Session, controls: Controls) -> Result<()> {
    let Controls { revision, switch_off, stopped, mut overrides } = controls;
    let company = "update lancio_stored_companies set controls_revision = $2, switch_on = $3 where company = $1";
    session.defer(company, params![revision, !switch_off]).await?;
    let start =
        "update lancio_stored_instances set stopped = 0, epoch = epoch + 1 where company = $1";
    session.defer(start, []).await?;
    let stop =
        "update lancio_stored_instances set stopped = 1 where company = $1 and id in ({list})";
    session.query_each(stop, stopped.into_iter().map(Into::into).collect()).await?;

    let changed = |StoredJob { listed, state, .. }| {
        let state = *state.unwrap_or_default();
        let wanted = overrides.remove(&listed.name).unwrap_or_default();
        (wanted != JobOverrides::of(&state)).then(|| JobStateRow {
            job: listed.key,
            state: wanted.put_on(state),
            next_due: None,
        })
    };
    let jobs = read_jobs(session, JobSelection::All).await?.into_iter();
    let places: Vec<_> = jobs.filter(|job| job.listed.present).filter_map(changed).collect();
    write_places(session, &places).await
}
