//! Tells the store which jobs and instances the configuration has.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::instances::{NodeIdentity, refuse_other_host, require_no_other_host};
use super::listing::{self, JobSelection, RegisteredJob};
use super::session::Session;
use super::transaction::given;
use super::values::params;
use super::{Result, Store, StoreError};
use crate::model::{Instance, InstanceId, Job, JobKey};
use crate::time::{Duration, Time, Zone};

pub struct Registration<'a> {
    pub jobs: &'a [Arc<Job>],
    pub instances: Vec<&'a Instance>,
    pub zone: &'a Zone,
    pub heartbeat: Duration,
    /// The instances that the node was told to run, which ends any `stop` of theirs.
    pub named: Vec<InstanceId>,
}

/// For each job, the index of the listed one that it continues. A job that was in the file
/// beats one that had left it; after that, the name beats `renamed_from`, which beats the id.
pub fn identify(jobs: &[Arc<Job>], listed: &[impl Borrow<RegisteredJob>]) -> Vec<Option<usize>> {
    let mut found = vec![None; jobs.len()];
    let mut claimed = vec![false; listed.len()];
    for present in [true, false] {
        let candidates =
            listed.iter().map(Borrow::borrow).zip(0..).filter(|(job, _)| job.present == present);
        let names: HashMap<_, _> =
            candidates.clone().map(|(job, index)| (&job.name, index)).collect();
        let ids: HashMap<_, _> =
            candidates.filter_map(|(job, index)| Some((job.id?, index))).collect();
        let mut claim_by = |clue: &dyn Fn(&Job) -> Option<usize>| {
            for (job, found) in jobs.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
                *found = clue(job).filter(|index| !std::mem::replace(&mut claimed[*index], true));
            }
        };
        claim_by(&|job| names.get(&job.name).copied());
        claim_by(&|job| job.renamed_from.iter().find_map(|name| names.get(name).copied()));
        claim_by(&|job| ids.get(&job.id?).copied());
    }
    found
}

impl Store {
    /// Follows [`Self::enrol`]. Repeating it changes nothing.
    pub async fn register(
        &self,
        registration: &Registration<'_>,
        identity: &NodeIdentity,
        now: Time,
    ) -> Result<()> {
        loop {
            match self.try_to_register(registration, identity, now).await {
                // Another node has registered in the meantime.
                Err(StoreError::Superseded) => {}
                result => return result,
            }
        }
    }

    async fn try_to_register(
        &self,
        registration: &Registration<'_>,
        identity: &NodeIdentity,
        now: Time,
    ) -> Result<()> {
        let read = async |session: &mut Session| {
            refuse_other_host(session, identity, now).await?;
            let select =
                "select last_job, jobs_revision from lancio_stored_companies where company = $1";
            let counters: (i64, i64) = match session.query_one(select, []).await? {
                Some(row) => (row.get("last_job")?, row.get("jobs_revision")?),
                None => (0, 0),
            };
            let listed = listing::read(session, JobSelection::All, "null", |job, _| job).await?;
            Ok((counters, listed))
        };
        let ((last_job, revision), mut listed) = self.read(read).await?;
        let (changed, disturbed) = update(&mut listed, registration, identity.in_cluster, last_job);

        let mut transaction = self.transaction();
        let dialect = transaction.dialect;
        let ids = |ids: &mut dyn Iterator<Item = &InstanceId>| {
            [dialect.ids(ids.map(|id| id.number().into()))]
        };
        transaction.push(
            "insert into lancio_stored_companies (company) values ($1) on conflict do nothing",
            [],
        );
        transaction.lock_company();
        // The first release counts no revisions, but it does move `last_job`.
        let is_unchanged = "exists (select 1 from lancio_stored_companies
             where company = $1 and last_job = $2 and jobs_revision = $3)";
        transaction.require(is_unchanged, params![last_job, revision]);
        require_no_other_host(&mut transaction, identity, now);

        // Only a row that changes is locked, since a commit that meets the lock is turned down.
        let instances = registration.instances.iter().map(|it| params![it.id, it.name.clone()]);
        let insert = format!(
            "{} insert into lancio_stored_instances (company, id, name) select * from given
             where not exists (select 1 from lancio_stored_instances as stored
                 where stored.company = $1 and stored.id = given.id and stored.name is not distinct from given.name)
             on conflict (company, id) do update set name = excluded.name",
            given("id, name")
        );
        transaction.push_rows(&insert, &[], instances);
        let is_meant = dialect.is_among_ids("id");
        transaction.raise_epochs_where(&is_meant, ids(&mut disturbed.iter()));
        let (start, is_stopped) =
            ("stopped = 0, epoch = epoch + 1", format!("stopped = 1 and {is_meant}"));
        transaction.update_instances(start, &is_stopped, ids(&mut registration.named.iter()));
        listing::write(&mut transaction, changed.iter().map(|index| &listed[*index]));

        let update = "update lancio_stored_companies
             set last_job = $2, jobs_revision = jobs_revision + $3, utc_offset = $4, heartbeat_replaces = $5,
                 heartbeat = case when heartbeat_replaces = $5 then heartbeat end
             where company = $1";
        let last_job = listed.last().map_or(last_job, |job| job.key.0.max(last_job));
        let (offset, heartbeat) = (registration.zone.offset(now), registration.heartbeat);
        transaction.push(update, params![last_job, !changed.is_empty(), offset, heartbeat]);
        self.submit(&transaction).await.map(drop)
    }
}

/// Returns the indexes that changed, and the instances that must therefore read their jobs again.
fn update(
    listed: &mut Vec<RegisteredJob>,
    registration: &Registration,
    in_cluster: bool,
    mut last_job: i64,
) -> (Vec<usize>, BTreeSet<InstanceId>) {
    let (mut changed, mut disturbed) = (Vec::new(), BTreeSet::new());
    let list = |job: &Job, key| RegisteredJob {
        digest: in_cluster.then_some(job.digest),
        ..RegisteredJob::of(job, key, registration.zone)
    };
    let mut left_over: Vec<_> = listed.iter().map(|job| job.present).collect();
    for (job, index) in registration.jobs.iter().zip(identify(registration.jobs, listed)) {
        if let Some(index) = index {
            left_over[index] = false;
            let current = list(job, listed[index].key);
            if current == listed[index] {
                continue;
            }
            disturbed.insert(std::mem::replace(&mut listed[index], current).instance);
        } else {
            last_job += 1;
            listed.push(list(job, JobKey(last_job)));
        }
        changed.push(index.unwrap_or(listed.len() - 1));
        disturbed.insert(job.instance);
    }
    for (index, _) in left_over.into_iter().enumerate().filter(|(_, left)| *left) {
        listed[index].present = false;
        changed.push(index);
        disturbed.insert(listed[index].instance);
    }
    (changed, disturbed)
}
