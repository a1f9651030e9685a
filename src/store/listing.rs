//! The table of jobs: what the store knows of each from the configuration.

use super::dialect::Dialect;
use super::session::Session;
use super::transaction::Transaction;
use super::values::{Row, params};
use super::{Result, StoreError, schema};
use crate::model::{InstanceId, Job, JobKey};
use crate::time::{Duration, Zone};

const COLUMNS: &str = "job, name, id, instance, present, enabled, kind, schedule, fingerprint,
    description, stuck_after";
type JobColumns = (
    i64,
    String,
    Option<u32>,
    InstanceId,
    u8,
    u8,
    String,
    String,
    String,
    Option<String>,
    i64,
    Option<i64>,
);
/// Null if a node of the first release has changed the row since.
const DIGEST: &str =
    "case when digest_of = instance || ' ' || enabled || ' ' || fingerprint then digest end";
const KEYS_PER_PAGE: usize = 1024;

/// A job as it was last registered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisteredJob {
    pub key: JobKey,
    pub name: String,
    pub id: Option<u32>,
    pub instance: InstanceId,
    /// False once it has left the configuration.
    pub present: bool,
    pub enabled: bool,
    pub kind: String,
    pub schedule: String,
    pub fingerprint: String,
    pub description: Option<String>,
    pub stuck_after: Duration,
    /// None outside a cluster, where no other node would run the job, and from the first release.
    pub digest: Option<i64>,
}

#[derive(Clone, Copy)]
pub(super) enum JobSelection {
    All,
    On(InstanceId),
}

impl RegisteredJob {
    /// Whether the job as a node's file has it is the one that the store has.
    pub fn agrees_with(&self, job: &Job) -> bool {
        self.present
            && (self.instance, self.enabled) == (job.instance, job.enabled)
            && self.fingerprint == job.schedule.fingerprint()
            && self.digest.is_none_or(|digest| digest == job.digest)
    }

    pub fn of(job: &Job, key: JobKey, zone: &Zone) -> Self {
        Self {
            key,
            name: job.name.clone(),
            id: job.id,
            instance: job.instance,
            present: true,
            enabled: job.enabled,
            kind: job.schedule.kind().to_owned(),
            schedule: job.schedule.words(zone),
            fingerprint: job.schedule.fingerprint(),
            description: job.description.clone(),
            stuck_after: job.stuck_after,
            digest: Some(job.digest),
        }
    }

    fn from_columns(columns: JobColumns) -> Self {
        Self {
            key: JobKey(columns.0),
            name: columns.1,
            id: columns.2,
            instance: columns.3,
            present: columns.4 != 0,
            enabled: columns.5 != 0,
            kind: columns.6,
            schedule: columns.7,
            fingerprint: columns.8,
            description: columns.9,
            stuck_after: Duration::microseconds(columns.10),
            digest: columns.11,
        }
    }
}

/// In order of key. `more` is an expression for a text that `complete` gets with each job.
/// A page comes as one JSON text, since sqlx spends microseconds on each value of a row.
pub(super) async fn read<T>(
    session: &mut Session,
    which: JobSelection,
    more: &str,
    mut complete: impl FnMut(RegisteredJob, Option<String>) -> T,
) -> Result<Vec<T>> {
    let (condition, value) = match which {
        JobSelection::All => ("", None),
        JobSelection::On(instance) => ("and instance = $3", Some(instance.into())),
    };
    let array = match session.dialect {
        Dialect::Sqlite => "json_array",
        Dialect::Postgres => "json_build_array",
    };
    let digest = if schema::is_current(session).await? { DIGEST } else { "null" };
    let select = format!(
        "select (select max(job) from lancio_stored_jobs where company = $1) as last,
             '[' || string_agg(cast({array}({array}({COLUMNS}, {digest}), {more}) as text), ',') || ']' as page
         from lancio_stored_jobs as jobs
         where company = $1 and job > $2 and job <= $2 + {KEYS_PER_PAGE} {condition}"
    );
    let mut fetch = async |after: i64| {
        let values = params![after].into_iter().chain(value.clone());
        session.query_one(&select, values).await?.ok_or(StoreError::unreadable("no page"))
    };
    let mut jobs = Vec::new();
    let mut unpack = |row: Row| {
        let mut page: Vec<(JobColumns, Option<String>)> = row.json("page")?.unwrap_or_default();
        page.sort_by_key(|((key, ..), _)| *key);
        jobs.extend(
            page.into_iter().map(|(job, more)| complete(RegisteredJob::from_columns(job), more)),
        );
        Ok(())
    };
    let mut row = fetch(0).await?;
    for after in (0..row.maybe("last")?.unwrap_or(0)).step_by(KEYS_PER_PAGE).skip(1) {
        // The database works on one page while the one before is unpacked.
        (row, ()) = tokio::try_join!(biased; fetch(after), async { unpack(row) })?;
    }
    unpack(row).map(|()| jobs)
}

pub(super) fn write<'a>(
    transaction: &mut Transaction,
    jobs: impl Iterator<Item = &'a RegisteredJob>,
) {
    let rows = jobs.cloned().map(|job| {
        let (instance, enabled) = (job.instance.number(), u8::from(job.enabled));
        let digest_of = job.digest.map(|_| format!("{instance} {enabled} {}", job.fingerprint));
        params![
            job.key,
            job.name,
            job.id,
            job.instance,
            job.present,
            job.enabled,
            job.kind,
            job.schedule,
            job.fingerprint,
            job.description,
            job.stuck_after,
            job.digest,
            digest_of
        ]
    });
    let upsert = format!(
        "insert into lancio_stored_jobs (company, {COLUMNS}, digest, digest_of) {{rows}}
         on conflict (company, job) do update
         set name = excluded.name, id = excluded.id, instance = excluded.instance,
             present = excluded.present, enabled = excluded.enabled, kind = excluded.kind,
             schedule = excluded.schedule, description = excluded.description,
             fingerprint = excluded.fingerprint, stuck_after = excluded.stuck_after,
             digest = excluded.digest, digest_of = excluded.digest_of"
    );
    transaction.push_rows(&upsert, &[], rows);
}
