//! The rows that decisions write: ends, skips, starts, the jobs' new state and the totals.

use std::collections::HashMap;

use chrono::NaiveDate;

use super::endings::{self, EndedRun};
use super::run_ids::{count_run_ids, next_run_id};
use super::transaction::{LATEST_RUN, Transaction, given};
use super::values::{Param, params, to_json};
use super::{Commit, NodeIdentity, totals};
use crate::model::{Attempt, Cycle, Deadline, JobKey, JobState, RunLimits, Skip};
use crate::time::{Duration, Time};

/// For a killed process to be gone, and for two clocks to run at different rates.
const EXPIRY_MARGIN: Duration = Duration::seconds(1);

#[derive(Clone, Debug, Default)]
pub struct DecisionRows {
    pub ended: Vec<EndedRun>,
    pub skips: Vec<Skip>,
    pub starts: Vec<NewRun>,
    pub states: Vec<JobStateRow>,
    /// Each with the day whose totals it adds to.
    pub cycles: Vec<(NaiveDate, Cycle)>,
}

#[derive(Clone, Copy, Debug)]
pub struct NewRun {
    pub job: JobKey,
    pub attempt: Attempt,
    pub limits: RunLimits,
}

impl NewRun {
    /// How long after its start other hosts may take it to be over, if ever.
    pub fn expires_after(&self) -> Option<Duration> {
        let timeout = self.limits.timeout.filter(|_| self.limits.release_after_timeout)?;
        Some(timeout + self.limits.kill_after + EXPIRY_MARGIN)
    }
}

#[derive(Clone, Debug)]
pub struct JobStateRow {
    pub job: JobKey,
    pub state: JobState,
    pub next_due: Option<Time>,
}

/// The instances must be locked: that is what makes the ids of each one's runs rise.
pub(super) fn write(transaction: &mut Transaction, commits: &[&Commit], identity: &NodeIdentity) {
    let ended = commits.iter().flat_map(|commit| &commit.changes.ended);
    endings::close(transaction, ended.clone());
    totals::add_runs(transaction, ended);
    totals::add_cycles(transaction, commits);
    write_states(transaction, commits.iter().flat_map(|commit| &commit.changes.states));
    let origin = params![&*identity.node, &*identity.host, &*identity.boot];
    write_skips(transaction, commits, &origin);
    write_starts(transaction, commits, &origin);
}

pub(super) fn write_states<'a>(
    transaction: &mut Transaction,
    states: impl IntoIterator<Item = &'a JobStateRow>,
) {
    let upsert = "insert into lancio_stored_places
             (company, job, state, next_due, last_success, enabled_override, interval_override)
         {rows}
         on conflict (company, job) do update
         set state = excluded.state, next_due = excluded.next_due,
             last_success = excluded.last_success, enabled_override = excluded.enabled_override,
             interval_override = excluded.interval_override";
    let rows = states.into_iter().map(|JobStateRow { job, state, next_due }| {
        let interval = state.interval_override.as_ref().map(|set| set.interval.clone());
        params![*job, to_json(state), *next_due, state.watermark, state.enabled_override, interval]
    });
    transaction.push_rows(upsert, &[], rows);
}

fn write_skips(transaction: &mut Transaction, commits: &[&Commit], origin: &[Param]) {
    // A skip that continues another adds to its row, which may be new in this same commit.
    let (mut rows, mut latest) = (Vec::<(&Commit, Skip)>::new(), HashMap::<_, usize>::new());
    for commit in commits {
        for skip in &commit.changes.skips {
            match latest.get(&skip.job).filter(|_| skip.continues) {
                Some(&index) => rows[index].1.count += skip.count,
                None => {
                    latest.insert(skip.job, rows.len());
                    rows.push((commit, *skip));
                }
            }
        }
    }
    let (continued, new): (Vec<_>, Vec<_>) = rows.into_iter().partition(|(_, skip)| skip.continues);
    let continued =
        continued.iter().map(|(commit, skip)| params![skip.job, skip.count, commit.now]);
    let add = ("occurrences = occurrences + more, ended = at", "outcome = 'skipped'");
    transaction.update_runs(("job, more, at", LATEST_RUN), add, continued);

    let insert = format!(
        "{} insert into lancio_stored_runs (company, id, node, host, boot, cause, attempt, outcome,
             job, instance, scheduled, occurrences, ended, reason)
         select $1, {}, $3, $4, $5, 'schedule', 0, 'skipped',
             job, instance, scheduled, occurrences, ended, reason
         from given {}",
        given("job, instance, scheduled, occurrences, ended, reason"),
        next_run_id(transaction.dialect),
        count_run_ids(transaction.dialect)
    );
    let new = new.iter().map(|(commit, Skip { job, reason, first, count, .. })| {
        params![*job, commit.fence.instance, *first, *count, commit.now, reason.to_string()]
    });
    transaction.push_rows(&insert, origin, new);
}

fn write_starts(transaction: &mut Transaction, commits: &[&Commit], origin: &[Param]) {
    let dialect = transaction.dialect;
    let columns = "job, instance, cause, scheduled, attempt, started, timeout_uptime, kill_uptime";
    let insert = format!(
        "{} insert into lancio_stored_runs
             (company, id, node, host, boot, outcome, {columns}, expires, may_expire)
         select $1, {}, $3, $4, $5, 'running', {columns},
             {} + expires_after, case when expires_after is null then 0 else 1 end
         from given where true
         on conflict (company, job, scheduled, attempt) where cause = 'schedule' and attempt > 0
         do nothing {}",
        given(&format!("{columns}, expires_after")),
        next_run_id(dialect),
        dialect.clock(),
        count_run_ids(dialect)
    );
    let starts =
        commits.iter().flat_map(|it| it.changes.starts.iter().map(move |start| (it, start)));
    let rows = starts.map(|(Commit { fence, now, uptime, .. }, start)| {
        let Attempt { scheduled, number, trigger } = start.attempt;
        let deadline = Deadline::of(start.limits, *uptime);
        let (timeout, kill) = deadline.map(|deadline| (deadline.timeout, deadline.kill)).unzip();
        let expiry = start.expires_after();
        params![start.job, fence.instance, trigger, scheduled, number, *now, timeout, kill, expiry]
    });
    transaction.push_rows(&insert, origin, rows);
}
