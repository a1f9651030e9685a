//! Answers a step's [`Lookup`]. Each question goes through an index, and reads only rows of its own range.

use std::borrow::Borrow;
use std::collections::HashMap;

use super::dialect::Dialect;
use super::requests::read_request;
use super::session::Session;
use super::tasks::read_attempt;
use super::transaction::{LATEST_RUN, given};
use super::values::{Row, params};
use super::{Result, Store, StoreError, schema};
use crate::model::{JobKey, Outcome, RunId, SkipReason};
use crate::pipeline::{
    Lookup, NeededHistory, PipelineGraph, RecordSource, Records, RunRecord, WindowRange,
    needed_history,
};
use crate::time::Time;

const NEWS_PER_PAGE: usize = 500;
/// A plan goes by the latest so many rows of each job.
const MOST_ROWS_SINCE: i64 = 20_000;
/// What `lancio_runs_by_window` has.
const END: &str = "coalesce(window_to, scheduled)";
const RANGE_COLUMNS: &str = "job, variant, since, until, is_one_window";
const RUNS_OF_JOB: &str =
    "select id from lancio_stored_runs where company = $1 and job = given.job";

impl RecordSource for Store {
    type Error = StoreError;

    async fn records(&self, lookup: &Lookup) -> Result<impl Borrow<Records>> {
        self.read(async |session| read(session, lookup).await).await
    }
}

impl Store {
    /// Refuses a database of the first release, whose runs have no windows to answer from.
    pub async fn require_windows(&self) -> Result<()> {
        self.read(async |session| schema::require_current(session).await).await
    }

    /// By name, for each job of the graph.
    pub async fn needed_history<'a>(
        &self,
        graph: &'a PipelineGraph,
        now: Time,
    ) -> Result<HashMap<&'a str, NeededHistory>> {
        if graph.is_empty() {
            return Ok(HashMap::new());
        }
        // In this order, since a row that a step hears of meanwhile becomes a request.
        let lookup = Lookup {
            jobs: graph.jobs().map(|job| (job.name().to_owned(), [].into())).collect(),
            ..Lookup::default()
        };
        let records = self.records(&lookup).await?;
        Ok(needed_history(graph, records.borrow(), &self.earliest_requests().await?, now))
    }

    /// All that a plan of the graph's jobs can ask for.
    pub async fn records_for_plan(&self, graph: &PipelineGraph, now: Time) -> Result<Records> {
        let mut lookup = Lookup::default();
        for (job, needed) in self.needed_history(graph, now).await? {
            lookup.job(job).insert(WindowRange::ALL);
            lookup.since.extend(needed.since.map(|since| (job.to_owned(), since)));
        }
        if lookup.jobs.is_empty() {
            return Ok(Records::default());
        }
        self.read(async |session| read(session, &lookup).await).await
    }
}

async fn read(session: &mut Session, lookup: &Lookup) -> Result<Records> {
    let jobs = session.dialect.join_by_index(
        "lancio_stored_jobs",
        "jobs",
        "jobs.company = $1 and jobs.name = wanted.name and present = 1",
    );
    let runs = session.dialect.left_join_by_index(
        "lancio_stored_runs",
        "runs",
        "runs.company = $1 and runs.id = ids.run",
    );
    let select = format!(
        "with wanted (company, name) as ({{rows}}), given as (
             select jobs.name, jobs.job from wanted {jobs}),
         ids (name, job, run) as materialized (
             select name, job, {LATEST_RUN} from given
             union select name, job, ({RUNS_OF_JOB} and outcome = 'running') from given)
         select ids.name, ids.job as key, runs.*,
             (select state from lancio_stored_places where company = $1 and job = ids.job) as state
         from ids {runs} where ids.run is not null"
    );
    let (mut records, mut keys) = (Records::default(), HashMap::new());
    for row in
        session.query_rows(&select, lookup.jobs.keys().map(|name| params![name.as_str()])).await?
    {
        let name: String = row.get("name")?;
        let job = records.of_mut(&name);
        job.state = row.json_or_default("state");
        if row.maybe::<RunId>("id")?.is_some() {
            job.add(read_run(&row)?);
        }
        keys.insert(name, row.get::<JobKey>("key")?);
    }
    // The first release's rows are read once a daemon has added the columns.
    if !schema::is_current(session).await? {
        return Ok(records);
    }
    let names: HashMap<_, _> = keys.iter().map(|(name, key)| (*key, name)).collect();
    let mut runs = news(session, lookup, &keys).await?;
    let is_full = runs.len() >= NEWS_PER_PAGE;
    records.news_end = runs.last().filter(|_| is_full).map(|row| row.get("id")).transpose()?;

    let ranges = lookup.jobs.iter().filter_map(|(name, ranges)| Some((keys.get(name)?, ranges)));
    let ranges = ranges.flat_map(|(key, ranges)| {
        ranges.iter().map(|it| params![*key, it.variant, it.from, it.until, it.is_one_window])
    });
    runs.extend(session.query_rows(&runs_in_ranges(session), ranges.clone()).await?);
    for (name, since) in &lookup.since {
        for variants in ["variant = 0", "variant > 0"] {
            let select = format!(
                "select * from lancio_stored_runs where {variants} and company = $1 and job = $2 and {END} >= $3
                 order by variant desc, {END} desc limit $4"
            );
            runs.extend(
                session
                    .query(&select, params![keys.get(name).copied(), *since, MOST_ROWS_SINCE])
                    .await?,
            );
        }
    }
    for row in runs {
        records.of_mut(names[&row.get("job")?]).add(read_run(&row)?);
    }
    for row in session.query_rows(&requests_in_ranges(session), ranges).await? {
        // Such a row holds up its own job, which reports it.
        let Ok((id, request)) = read_request(&row) else { continue };
        records.of_mut(names[&row.get("job")?]).set_request(id, Some(&request));
    }
    Ok(records)
}

/// The oldest rows after the cursors. As in `history`, the range keeps PostgreSQL to the index by job.
async fn news(
    session: &mut Session,
    lookup: &Lookup,
    keys: &HashMap<String, JobKey>,
) -> Result<Vec<Row>> {
    let pages = match session.dialect {
        Dialect::Postgres => format!(
            "select runs.* from given cross join lateral (
                 select * from lancio_stored_runs where company = $1 and job between given.job and given.job
                 and id >= given.run order by job, id limit {NEWS_PER_PAGE} + 1) as runs where"
        ),
        Dialect::Sqlite => format!(
            ", pages as materialized (select *, coalesce(({RUNS_OF_JOB} and id >= given.run
                 order by id limit 1 offset {NEWS_PER_PAGE}), {LATEST_RUN}) as page_end from given)
             select runs.* from pages cross join lancio_stored_runs as runs
             where runs.company = $1 and runs.job = pages.job and runs.id between run and page_end and"
        ),
    };
    let select = format!(
        "{} {pages} (runs.id > run or (outcome = 'skipped' and window_to > heard_to))
         order by runs.id limit {NEWS_PER_PAGE}",
        given("job, run, heard_to")
    );
    let cursors = lookup
        .news
        .iter()
        .filter_map(|(name, cursor)| Some(params![*keys.get(name)?, cursor.run, cursor.to]));
    let mut rows = Vec::new();
    for row in session.query_rows(&select, cursors).await? {
        rows.push((row.get::<RunId>("id")?, row));
    }
    // Very many parents take several statements.
    rows.sort_by_key(|(id, _)| *id);
    Ok(rows.into_iter().map(|(_, row)| row).take(NEWS_PER_PAGE).collect())
}

fn runs_in_ranges(session: &Session) -> String {
    let within = format!(
        "{RUNS_OF_JOB} and variant = given.variant and {END} >= given.since and {END} < given.until"
    );
    let beyond = format!("{RUNS_OF_JOB} and window_first is not null and window_to >= given.until");
    let exact = format!(
        "{RUNS_OF_JOB} and variant = given.variant and {END} = given.since and is_one_window = 1"
    );
    let questions = [
        format!("{exact} order by id desc"),
        format!("{exact} and outcome = 'succeeded' order by id desc"),
        format!("{within} order by {END} desc, id desc"),
        format!("{within} and outcome = 'succeeded' order by {END} desc, id desc"),
        format!(
            "{beyond} and (outcome <> 'skipped' or reason <> 'overlap') order by window_to, id"
        ),
        format!("{beyond} and outcome <> 'skipped' order by window_to, id"),
        format!("{beyond} and outcome = 'succeeded' order by window_to, id"),
    ];
    let ids =
        questions.map(|question| format!("select ({question} limit 1) from given")).join(" union ");
    format!(
        "{} select * from lancio_stored_runs where company = $1 and {}",
        given(RANGE_COLUMNS),
        session.dialect.is_among_rows("id", &ids)
    )
}

fn requests_in_ranges(session: &Session) -> String {
    let of_job = "lancio_stored_requests where company = $1 and job = given.job";
    let other = format!(
        "{of_job} and variant = given.variant and window_to >= given.since and queue <> 'backfill'
         order by window_to, queue, rank limit 1"
    );
    let first_in = |queue| {
        format!(
            "select job, '{queue}', (select min(rank) from {of_job} and queue = '{queue}' and rank >= given.since) from given"
        )
    };
    let joined = session.dialect.join_by_index(
        "lancio_stored_requests",
        "requests",
        "requests.company = $1 and requests.job = found.job
         and requests.queue = found.queue and requests.rank = found.rank",
    );
    format!(
        "{}, found (job, queue, rank) as materialized (
             select job, (select queue from {other}), (select rank from {other}) from given
             union {} union {})
         select requests.* from found {joined}",
        given(RANGE_COLUMNS),
        first_in("window"),
        first_in("backfill"),
    )
}

fn read_run(row: &Row) -> Result<RunRecord> {
    let outcome = row.get("outcome")?;
    // A skip for a parent's sake names that parent in place of its reason.
    let reason = row.maybe::<String>("reason")?.and_then(|reason| reason.parse().ok());
    Ok(RunRecord {
        id: row.get("id")?,
        outcome,
        ended: row.maybe("ended")?,
        task: read_attempt(row)?.task,
        skipped: (outcome == Outcome::Skipped).then(|| reason.unwrap_or(SkipReason::Parent)),
        outputs: row.json_or_default("outputs"),
    })
}
