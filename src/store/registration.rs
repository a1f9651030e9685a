//! Tells the store which jobs and instances the configuration has.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::instances::{NodeIdentity, refuse_other_host, require_no_other_host};
use super::listing::{self, JobSelection, RegisteredJob};
use super::session::Session;
use super::transaction::{Transaction, given};
use super::values::params;
use super::{Result, Store, StoreError, definitions};
use crate::model::{Instance, InstanceId, Job, JobDefinitions, JobKey};
use crate::schedule::Standby;
use crate::time::{Duration, Time, Zone};

pub struct Registration<'a> {
    pub jobs: &'a [Arc<Job>],
    /// Those that `jobs` was made with. If the store has an older revision, it gets these.
    pub definitions: &'a JobDefinitions,
    pub stored_revision: u64,
    pub instances: Vec<&'a Instance>,
    pub zone: &'a Zone,
    pub heartbeat: Duration,
    pub standby: &'a Standby,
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
        let Registration { jobs, definitions, stored_revision, zone, heartbeat, standby, .. } =
            *registration;
        let read = async |session: &mut Session| {
            refuse_other_host(session, identity, now).await?;
            JobTable::read(session).await
        };
        let table = self.read(read).await?;
        if table.definitions_revision != stored_revision {
            return Err(StoreError::Conflict("the stored jobs have just changed".into()));
        }

        let mut transaction = self.transaction();
        let dialect = transaction.dialect;
        transaction.push(
            "insert into lancio_stored_companies (company) values ($1) on conflict do nothing",
            [],
        );
        transaction.lock_company();
        definitions::require_revision(&mut transaction, stored_revision);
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
        table.update(&mut transaction, (jobs, zone, identity.in_cluster), |_| true);
        let is_stopped = format!("stopped = 1 and {}", dialect.is_among_ids("id"));
        transaction.update_instances(
            "stopped = 0, epoch = epoch + 1",
            &is_stopped,
            [dialect.instance_ids(&registration.named)],
        );
        if definitions.revision != stored_revision {
            definitions::replace_all(&mut transaction, definitions);
        }

        let update = "update lancio_stored_companies
             set utc_offset = $2, heartbeat_replaces = $3, standby_replaces = $4,
                 heartbeat = case when heartbeat_replaces = $3 then heartbeat end,
                 standby = case when standby_replaces = $4 then standby end
             where company = $1";
        transaction
            .push(update, params![zone.offset(now), heartbeat, standby.as_override().to_string()]);
        self.submit(&transaction).await.map(drop)
    }
}

/// The table of jobs as it was read.
pub(super) struct JobTable {
    listed: Vec<RegisteredJob>,
    last_job: i64,
    revision: i64,
    definitions_revision: u64,
}

impl JobTable {
    pub async fn read(session: &mut Session) -> Result<Self> {
        let company = session.company_row().await?;
        let counter = |name| company.as_ref().map_or(Ok(0), |row| row.get::<i64>(name));
        Ok(Self {
            last_job: counter("last_job")?,
            revision: counter("jobs_revision")?,
            definitions_revision: counter("definitions_revision")?.cast_unsigned(),
            listed: listing::read(session, JobSelection::All, "null", |job, _| job).await?,
        })
    }

    /// Makes the table agree with `jobs` for the selected names, and has the instances
    /// concerned read their jobs again. The company must be locked. Returns the jobs that have left.
    pub fn update(
        self,
        transaction: &mut Transaction,
        (jobs, zone, in_cluster): (&[Arc<Job>], &Zone, bool),
        is_selected: impl Fn(&str) -> bool,
    ) -> Vec<JobKey> {
        let Self { mut listed, mut last_job, revision, .. } = self;
        // The first release counts no revisions, but it does move `last_job`.
        let is_unchanged = "exists (select 1 from lancio_stored_companies
             where company = $1 and last_job = $2 and jobs_revision = $3)";
        transaction.require(is_unchanged, params![last_job, revision]);

        let (mut changed, mut affected) = (Vec::new(), BTreeSet::new());
        let list = |job: &Job, key| RegisteredJob {
            digest: in_cluster.then_some(job.digest),
            ..RegisteredJob::of(job, key, zone)
        };
        let mut left_over: Vec<_> =
            listed.iter().map(|job| job.present && is_selected(&job.name)).collect();
        for (job, index) in jobs.iter().zip(identify(jobs, &listed)) {
            index.inspect(|index| left_over[*index] = false);
            if !is_selected(&job.name) {
                continue;
            }
            if let Some(index) = index {
                let current = list(job, listed[index].key);
                if current == listed[index] {
                    continue;
                }
                affected.insert(std::mem::replace(&mut listed[index], current).instance);
            } else {
                last_job += 1;
                listed.push(list(job, JobKey(last_job)));
            }
            changed.push(index.unwrap_or(listed.len() - 1));
            affected.insert(job.instance);
        }
        let mut gone = Vec::new();
        for (index, _) in left_over.into_iter().enumerate().filter(|(_, left)| *left) {
            gone.push(listed[index].key);
            listed[index].present = false;
            changed.push(index);
            affected.insert(listed[index].instance);
        }

        let dialect = transaction.dialect;
        transaction
            .raise_epochs_where(&dialect.is_among_ids("id"), [dialect.instance_ids(&affected)]);
        listing::write(transaction, changed.iter().map(|index| &listed[*index]));
        let update = "update lancio_stored_companies set last_job = $2, jobs_revision = jobs_revision + $3 where company = $1";
        transaction.push(update, params![last_job, !changed.is_empty()]);
        gone
    }
}
