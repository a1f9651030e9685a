//! Tells the store which jobs and instances the configuration has.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::instances::{NodeIdentity, raise_epochs, refuse_other_host};
use super::listing::{self, JobSelection, RegisteredJob};
use super::session::Session;
use super::values::params;
use super::{Error, Result, Store};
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
        self.write(async |session| {
            let last_job = enrol_company(session).await?;
            refuse_other_host(session, identity, now).await?;
            let instances = registration.instances.iter().map(|i| params![i.id, i.name.clone()]);
            let upsert = "insert into lancio_stored_instances (company, id, name) {rows}
                 on conflict (company, id) do update set name = excluded.name";
            session.insert(upsert, instances).await?;

            let mut listed = listing::read(session, JobSelection::All, "'null'", |listed, ()| listed).await?;
            let (changed, disturbed) = update(&mut listed, registration, identity.in_cluster, last_job);
            listing::write(session, changed.iter().map(|index| &listed[*index])).await?;
            raise_epochs(session, disturbed).await?;
            let start = "update lancio_stored_instances set stopped = 0 where company = $1 and id in ({list})";
            session.query_each(start, registration.named.iter().copied().map(Into::into).collect()).await?;
            let last_job = listed.last().map_or(last_job, |job| job.key.0.max(last_job));
            let update = "update lancio_stored_companies
                 set last_job = $2, utc_offset = $3, heartbeat_replaces = $4,
                     heartbeat = case when heartbeat_replaces = $4 then heartbeat end
                 where company = $1";
            session.defer(update, params![last_job, registration.zone.offset(now), registration.heartbeat]).await
        })
        .await
    }
}

/// Makes the company's row if need be, and locks it. Returns the last job key used.
async fn enrol_company(session: &mut Session) -> Result<i64> {
    let upsert = "insert into lancio_stored_companies (company) values ($1)
         on conflict (company) do update set company = excluded.company returning last_job";
    let row = session.query_one(upsert, []).await?;
    row.ok_or(Error::Unregistered)?.get("last_job")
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
