//! `lancio_stored_requests`. A job's instance writes its rows, and so does a backfill, which
//! raises every instance's epoch.

use std::collections::HashMap;

use super::listing::JobSelection;
use super::session::Session;
use super::transaction::{Transaction, given};
use super::values::{Param, Row, params, to_json};
use super::{Result, Store, StoreError, schema};
use crate::model::{JobKey, Request, RequestId};
use crate::time::{Duration, Time};

/// What is added to the answer of a backfill.
const CANCELLED: &str = "; it was cancelled";
const COLUMNS: &str = "queue, rank, variant, window_first, window_to, command, request";
const WITH_NAMES: &str = "lancio_stored_requests join lancio_stored_jobs using (company, job) where company = $1 and present = 1";

/// A request with what is to be stored in its place.
pub type RequestChange = (JobKey, RequestId, Option<Request>);

/// What `backfill`, or the cancelling of one, does to the requests of several instances.
#[derive(Clone, Debug, Default)]
pub struct BackfillChange {
    /// Each with its job's name.
    pub spans: Vec<(String, RequestId, Request)>,
    pub cancelled: Vec<CancelledBackfill>,
}

/// A job loses what is left of the backfill that a command asked for.
#[derive(Clone, Debug)]
pub struct CancelledBackfill {
    pub job: String,
    pub command: i64,
    /// It keeps the windows that one of these jobs has begun.
    pub begun_by: Vec<String>,
    /// By how much its window may end later than theirs.
    pub reach: Duration,
}

/// A job that has windows left in the backfill which that command asked for.
pub struct PendingBackfill {
    pub job: String,
    pub command: i64,
}

impl Store {
    /// By name, the earliest end of a window that each job has yet to run for.
    pub async fn earliest_requests(&self) -> Result<HashMap<String, Time>> {
        let select =
            format!("select name, min(window_first) as earliest from {WITH_NAMES} group by name");
        let rows = self.read(async |session| query_if_current(session, &select).await).await?;
        rows.iter().map(|row| Ok((row.get("name")?, row.get("earliest")?))).collect()
    }

    pub async fn was_backfill_cancelled(&self, command: i64) -> Result<bool> {
        let answer = self.answer_to(command).await?.and_then(|answer| answer.result.ok());
        Ok(answer.is_some_and(|answer| answer.ends_with(CANCELLED)))
    }

    pub async fn pending_backfills(&self) -> Result<Vec<PendingBackfill>> {
        let select =
            format!("select distinct name, command from {WITH_NAMES} and queue = 'backfill'");
        let rows = self.read(async |session| query_if_current(session, &select).await).await?;
        rows.iter()
            .map(|row| Ok(PendingBackfill { job: row.get("name")?, command: row.get("command")? }))
            .collect()
    }
}

/// A database that no new daemon has used yet has no requests.
async fn query_if_current(session: &mut Session, select: &str) -> Result<Vec<Row>> {
    if schema::is_current(session).await? {
        session.query(select, []).await
    } else {
        Ok(Vec::new())
    }
}

/// None for a row that cannot be read.
pub(super) async fn read_requests(
    session: &mut Session,
    which: JobSelection,
) -> Result<HashMap<JobKey, Vec<Option<(RequestId, Request)>>>> {
    let mut requests = HashMap::<_, Vec<_>>::new();
    if !schema::is_current(session).await? {
        return Ok(requests);
    }
    let select = format!(
        "select job, {COLUMNS} from lancio_stored_requests as requests where company = $1 and ($2 < 0 or $2 = (
             select instance from lancio_stored_jobs where company = $1 and job = requests.job))"
    );
    let instance = match which {
        JobSelection::All => -1,
        JobSelection::On(id) => i64::from(id.number()),
    };
    for row in session.query(&select, params![instance]).await? {
        requests.entry(row.get("job")?).or_default().push(read_request(&row).ok());
    }
    Ok(requests)
}

pub(super) fn read_request(row: &Row) -> Result<(RequestId, Request)> {
    let mut request: Request =
        row.json("request")?.ok_or(StoreError::unreadable("request is null"))?;
    let window = &mut request.attempt.task_mut().window;
    (window.first, window.to) = (row.get("window_first")?, row.get("window_to")?);
    Ok((RequestId { queue: row.get("queue")?, rank: row.get("rank")? }, request))
}

fn row(job: Param, id: RequestId, request: &Request) -> [Param; 8] {
    let task = &request.attempt.task;
    params![
        job,
        id.queue,
        id.rank,
        task.variant,
        task.window.first,
        task.window.to,
        task.command,
        to_json(request)
    ]
}

fn upsert(rows: &str) -> String {
    format!(
        "insert into lancio_stored_requests (company, job, {COLUMNS}) {rows}
         on conflict (company, job, queue, rank) do update
         set variant = excluded.variant, window_first = excluded.window_first,
             window_to = excluded.window_to, command = excluded.command, request = excluded.request"
    )
}

pub(super) fn write_requests<'a>(
    transaction: &mut Transaction,
    changes: impl Iterator<Item = &'a RequestChange> + Clone,
) {
    let removed = changes.clone().filter(|(.., request)| request.is_none());
    let delete = format!(
        "{} delete from lancio_stored_requests
         where (company, job, queue, rank) in (select company, job, queue, rank from given)",
        given("job, queue, rank")
    );
    transaction.push_rows(
        &delete,
        &[],
        removed.map(|(job, id, _)| params![*job, id.queue, id.rank]),
    );
    let kept =
        changes.filter_map(|(job, id, request)| Some(row((*job).into(), *id, request.as_ref()?)));
    transaction.push_rows(&upsert("{rows}"), &[], kept);
}

pub(super) fn change_backfill(transaction: &mut Transaction, change: &BackfillChange) {
    let BackfillChange { spans, cancelled } = change;
    if spans.is_empty() && cancelled.is_empty() {
        return;
    }
    let dialect = transaction.dialect;
    // This node's file may have the jobs on other instances than the store has.
    transaction.raise_every_epoch();

    let rows = format!("select company, {}, {COLUMNS} from given where true", key_of("given.name"));
    let insert = format!("{} {}", given(&format!("name, {COLUMNS}")), upsert(&rows));
    transaction.push_rows(
        &insert,
        &[],
        spans.iter().map(|(job, id, request)| row(job.as_str().into(), *id, request)),
    );

    for it in cancelled {
        drop_unbegun_windows(transaction, it);
    }
    // For `backfill --wait` to tell.
    let commands = dialect.ids(cancelled.iter().map(|it| it.command));
    let is_cancelled = format!(
        "company = $1 and {} and answer not like '%{CANCELLED}'",
        dialect.is_among_ids("id")
    );
    transaction.push(
        &format!(
            "update lancio_commands set answer = answer || '{CANCELLED}' where {is_cancelled}"
        ),
        [commands],
    );
}

fn drop_unbegun_windows(transaction: &mut Transaction, cancelled: &CancelledBackfill) {
    let CancelledBackfill { job, command, begun_by, reach } = cancelled;
    let own =
        format!("company = $1 and job = {} and queue = 'backfill' and command = $3", key_of("$2"));
    let names: Vec<_> = (5..).zip(begun_by).map(|(number, _)| format!(", ${number}")).collect();
    let begun = format!(
        "(select max(window_to) + $4 from lancio_stored_runs where variant = 0 and company = $1
             and job in (select job from lancio_stored_jobs where company = $1 and name in (''{}))
             and coalesce(window_to, scheduled) >= (select min(window_first) - $4 from lancio_stored_requests where {own})
             and {} = $3)",
        names.concat(),
        transaction.dialect.json_integer("task", "'command'")
    );
    let names = begun_by.iter().map(|name| name.as_str().into());
    let values = params![job.as_str(), *command, *reach].into_iter().chain(names);
    let delete = format!(
        "delete from lancio_stored_requests where {own} and not coalesce(window_first <= {begun}, false)"
    );
    let shorten = format!(
        "update lancio_stored_requests set window_to = {begun} where {own} and window_to > {begun}"
    );
    transaction.push(&delete, values.clone());
    transaction.push(&shorten, values);
}

fn key_of(name: &str) -> String {
    format!(
        "(select job from lancio_stored_jobs where company = $1 and name = {name} and present = 1)"
    )
}
