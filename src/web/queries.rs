//! Finds the runs and the commands that a page or a program asks for, as far as its token reaches.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::commands::CommandReply;
use super::permission::Permission;
use super::snapshot::SiteSnapshot;
use super::{HttpError, WebState};
use crate::host;
use crate::model::{Grant, JobKey, RunId};
use crate::report::audit::AuditEntry;
use crate::report::history::rows;
use crate::store::{AuditFilter, HistoryFilter, RunRow};
use crate::time::{PastTime, Time, Zone};

const USUAL_ROWS: u32 = 50;
const MOST_ROWS: u32 = 1000;
/// Beside the outcomes: any of those that count as a failure.
pub(super) const FAILURES: &str = "failures";

/// An empty text, as a form sends it, matches every run.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct RunSearch {
    pub job: String,
    pub tag: String,
    pub instance: String,
    /// An outcome, or `failures` for failed, timed out, lost and unavailable.
    pub outcome: String,
    /// As `outcome=failures`.
    pub failed: bool,
    /// Runs that were still going then, or began later: a time, or a duration such as 2h.
    pub since: String,
    /// Runs that began before then.
    pub until: String,
    /// Runs with a lower id, for the next page.
    pub before: Option<RunId>,
    /// 50 by default, and 1,000 at most.
    pub limit: Option<u32>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct AuditSearch {
    pub job: String,
    /// A time, or a duration such as 2h.
    pub since: String,
    /// Commands with a lower id, for the next page.
    pub before: Option<i64>,
    /// 50 by default, and 1,000 at most.
    pub limit: Option<u32>,
}

/// Some rows, newest first.
pub(super) struct RowPage<T> {
    pub rows: Vec<T>,
    /// The `before` of the next page, if there may be one.
    pub older: Option<i64>,
}

impl RunSearch {
    pub fn span(&self, zone: &Zone) -> Result<(Option<Time>, Option<Time>), HttpError> {
        let since = time(&self.since, zone)?;
        Ok((since, past_time(&self.until)?.map(|until| until.end(since, zone, host::now()))))
    }

    pub async fn find(
        &self,
        site: &WebState,
        snapshot: &SiteSnapshot,
        grant: &Grant,
    ) -> Result<RowPage<RunRow>, HttpError> {
        let (permission, zone) = (snapshot.permission(grant), &snapshot.settings().zone);
        let mut jobs = chosen_jobs(snapshot, grant, &self.job, &self.tag)?
            .map(|jobs| jobs.into_keys().collect::<Vec<_>>());
        let outcome = given(&self.outcome).filter(|it| *it != FAILURES).map(str::parse).transpose();
        let (since, until) = self.span(zone)?;
        let filter = HistoryFilter {
            job: jobs.take_if(|jobs| jobs.len() == 1).map(|jobs| jobs[0]),
            jobs,
            instance: given(&self.instance).map(str::parse).transpose().map_err(HttpError::bad)?,
            outcome: outcome
                .map_err(|_| HttpError::bad(format!("{:?} is no outcome", self.outcome)))?,
            only_failed: self.failed || self.outcome == FAILURES,
            since,
            until,
            before: self.before,
            limit: limit(self.limit)?,
            ..HistoryFilter::default()
        };
        if filter.since.zip(filter.until).is_some_and(|(since, until)| since > until) {
            return Err(HttpError::bad("`since` is later than `until`"));
        }
        let rows = rows(snapshot.settings(), site.store_for_searches(), &filter).await?;
        let older = rows.last().filter(|_| rows.len() == filter.limit as usize).map(|run| run.id.0);
        Ok(RowPage { rows: rows.into_iter().map(|run| permission.run(run)).collect(), older })
    }
}

impl AuditSearch {
    pub async fn find(
        &self,
        site: &WebState,
        snapshot: &SiteSnapshot,
        grant: &Grant,
    ) -> Result<RowPage<AuditEntry>, HttpError> {
        let jobs = chosen_jobs(snapshot, grant, &self.job, "")?;
        let filter = AuditFilter {
            jobs: jobs.map(|jobs| jobs.into_values().cloned().collect()),
            since: time(&self.since, &snapshot.settings().zone)?,
            before: self.before,
            limit: limit(self.limit)?,
            ..AuditFilter::default()
        };
        let (rows, permission) =
            (site.store_for_searches().audit(&filter).await?, snapshot.permission(grant));
        let older = rows.last().filter(|_| rows.len() == filter.limit as usize).map(|row| row.id);
        Ok(RowPage {
            rows: rows.into_iter().filter_map(|row| permission.audit_entry(row)).collect(),
            older,
        })
    }
}

pub(super) async fn run(site: &WebState, grant: &Grant, id: RunId) -> Result<RunRow, HttpError> {
    let filter = HistoryFilter { run: Some(id), limit: 1, ..HistoryFilter::default() };
    let settings = &site.settings();
    let (permission, run) =
        (Permission { grant, settings }, rows(settings, site.store(), &filter).await?.pop());
    let run = run.filter(|run| permission.covers(&run.job)).map(|run| permission.run(run));
    run.ok_or_else(|| HttpError::not_found(format_args!("the history has no run {id}")))
}

pub(super) async fn command(
    site: &WebState,
    grant: &Grant,
    id: i64,
) -> Result<CommandReply, HttpError> {
    let (row, settings) = (site.store().command(id).await?, &site.settings());
    let reply = row.and_then(|row| {
        // The command itself may have taken the job out of the token's reach.
        let state = Some(row.state).filter(|_| row.given_by.as_ref() == Some(&grant.name));
        let bare = state.map(|state| (state, Some(format!("the command is {state}"))));
        let entry = Permission { grant, settings }.audit_entry(row);
        let (state, answer) = entry.map(|entry| (entry.state, entry.answer)).or(bare)?;
        Some(CommandReply { id, state, answer })
    });
    reply.ok_or_else(|| HttpError::not_found(format!("there is no command {id}")))
}

/// None for all. Those that have left the configuration count too, since their history stays.
fn chosen_jobs<'a>(
    snapshot: &'a SiteSnapshot,
    grant: &Grant,
    name: &str,
    tag: &str,
) -> Result<Option<HashMap<JobKey, &'a String>>, HttpError> {
    if name.is_empty() && tag.is_empty() && !grant.is_narrowed() {
        return Ok(None);
    }
    let present: HashMap<_, _> =
        snapshot.settings().jobs.iter().map(|job| (&job.name, job)).collect();
    let is_chosen = |stored: &String| {
        (name.is_empty() || name == stored)
            && match present.get(stored) {
                Some(job) => {
                    grant.covers(job) && (tag.is_empty() || job.tags.iter().any(|it| it == tag))
                }
                None => grant.covers_name(stored) && tag.is_empty(),
            }
    };
    let names = snapshot.reports()?.scheduler.names.iter();
    let jobs: HashMap<_, _> =
        names.filter(|(_, it)| is_chosen(it)).map(|(key, it)| (*key, it)).collect();
    if jobs.is_empty() && !name.is_empty() {
        snapshot.job(name, grant)?;
    }
    Ok(Some(jobs))
}

fn given(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

pub(super) fn time(text: &str, zone: &Zone) -> Result<Option<Time>, HttpError> {
    Ok(past_time(text)?.map(|time| time.start(zone, host::now())))
}

fn past_time(text: &str) -> Result<Option<PastTime>, HttpError> {
    given(text).map(str::parse).transpose().map_err(HttpError::bad)
}

fn limit(given: Option<u32>) -> Result<u32, HttpError> {
    let refusal =
        || HttpError::bad(format_args!("`limit` can be {MOST_ROWS} at most: page with `before`"));
    Some(given.unwrap_or(USUAL_ROWS)).filter(|limit| *limit <= MOST_ROWS).ok_or_else(refusal)
}
