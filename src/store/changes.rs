//! The rows that decisions write: ends, skips, starts, the jobs' new state and the totals.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::NaiveDate;

use super::endings::{self, EndedRun};
use super::files::{HandledFileChange, write_files};
use super::requests::{RequestChange, write_requests};
use super::run_ids::{count_run_ids, next_run_id};
use super::tasks::{TASK_COLUMNS, task_values};
use super::transaction::{LATEST_RUN, Transaction, given};
use super::values::{Param, escape_nul, params, to_json};
use super::{Commit, NodeIdentity, totals};
use crate::model::{
    Attempt, CopyOnWrite, Cycle, Deadline, JobKey, JobState, PoolUse, RunLimits, Skip, WaitCause,
};
use crate::time::{Duration, Time};

/// For a killed process to be gone, and for two clocks to run at different rates.
const EXPIRY_MARGIN: Duration = Duration::seconds(1);

#[derive(Clone, Debug, Default)]
pub struct DecisionRows {
    pub ended: Vec<EndedRun>,
    pub skips: Vec<Skip>,
    pub starts: Vec<NewRun>,
    pub states: Vec<JobStateRow>,
    pub requests: Vec<RequestChange>,
    pub files: Vec<HandledFileChange>,
    /// Each with the day whose totals it adds to.
    pub cycles: Vec<(NaiveDate, Cycle)>,
}

#[derive(Clone, Debug)]
pub struct NewRun {
    pub job: JobKey,
    pub attempt: Attempt,
    pub limits: RunLimits,
    pub uses: Arc<[PoolUse]>,
    pub waited_for: Option<WaitCause>,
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
    pub state: CopyOnWrite<JobState>,
    pub next_due: Option<Time>,
}

/// The instances must be locked: that is what makes the ids of each one's runs rise.
pub(super) fn write(transaction: &mut Transaction, commits: &[&Commit], identity: &NodeIdentity) {
    let ended = commits.iter().flat_map(|commit| &commit.changes.ended);
    endings::close(transaction, ended.clone());
    totals::add_runs(transaction, ended);
    totals::add_cycles(transaction, commits);
    write_states(transaction, commits.iter().flat_map(|commit| &commit.changes.states));
    write_requests(transaction, commits.iter().flat_map(|commit| &commit.changes.requests));
    write_files(transaction, commits.iter().flat_map(|commit| &commit.changes.files));
    let origin = params![&*identity.node, &*identity.host, &*identity.boot];
    write_skips(transaction, commits, &origin);
    write_starts(transaction, commits, &origin);
}

pub(super) fn write_states<'a>(
    transaction: &mut Transaction,
    states: impl IntoIterator<Item = &'a JobStateRow>,
) {
    let upsert = "insert into lancio_stored_places
             (company, job, state, next_due, last_success, enabled_override, interval_override, paused, unavailable)
         {rows}
         on conflict (company, job) do update
         set state = excluded.state, next_due = excluded.next_due,
             last_success = excluded.last_success, enabled_override = excluded.enabled_override,
             interval_override = excluded.interval_override, paused = excluded.paused,
             unavailable = excluded.unavailable";
    let rows = states.into_iter().map(|JobStateRow { job, state, next_due }| {
        let interval = state.interval_override.as_ref().map(|set| set.interval.clone());
        params![
            *job,
            to_json(state),
            *next_due,
            state.watermark,
            state.enabled_override,
            interval,
            state.pause.is_some(),
            state.unavailable.as_deref().map(escape_nul)
        ]
    });
    transaction.push_rows(upsert, &[], rows);
}

fn write_skips(transaction: &mut Transaction, commits: &[&Commit], origin: &[Param]) {
    // A skip that continues another adds to its row, which may be new in this same commit.
    let (mut rows, mut latest) = (Vec::<(&Commit, Skip)>::new(), HashMap::<_, usize>::new());
    for commit in commits {
        for skip in &commit.changes.skips {
            match latest.get(&skip.job).filter(|_| skip.continues) {
                Some(&index) => {
                    let row = &mut rows[index].1;
                    row.count += skip.count;
                    let window = &mut Arc::make_mut(&mut row.task).window;
                    window.to = window.to.max(skip.task.window.to);
                }
                None => {
                    latest.insert(skip.job, rows.len());
                    rows.push((commit, skip.clone()));
                }
            }
        }
    }
    let (continued, new): (Vec<_>, Vec<_>) = rows.into_iter().partition(|(_, skip)| skip.continues);
    let continued = continued
        .iter()
        .map(|(commit, skip)| params![skip.job, skip.count, commit.now, skip.task.window.to]);
    let add = "occurrences = occurrences + more, ended = at,
         window_first = case when latest > coalesce(window_to, scheduled)
             then coalesce(window_first, window_to, scheduled) else window_first end,
         window_to = case when latest > coalesce(window_to, scheduled) then latest else window_to end";
    transaction.update_runs(
        ("job, more, at, latest", LATEST_RUN),
        (add, "outcome = 'skipped'"),
        continued,
    );

    let columns = format!("job, instance, scheduled, occurrences, ended, reason, {TASK_COLUMNS}");
    let insert = format!(
        "{} insert into lancio_stored_runs (company, id, node, host, boot, cause, attempt, outcome, {columns})
         select $1, {}, $3, $4, $5, 'schedule', 0, 'skipped', {columns} from given {}",
        given(&columns),
        next_run_id(transaction.dialect),
        count_run_ids(transaction.dialect)
    );
    let new = new.iter().map(|(Commit { fence, now, .. }, skip)| {
        let [from, first, to, variant, task, params, places, file] = task_values(&skip.task);
        let reason = skip.cause().unwrap_or_else(|| skip.reason.to_string());
        params![
            skip.job,
            fence.instance,
            skip.first,
            skip.count,
            *now,
            reason,
            from,
            first,
            to,
            variant,
            task,
            params,
            places,
            file
        ]
    });
    transaction.push_rows(&insert, origin, new);
}

fn write_starts(transaction: &mut Transaction, commits: &[&Commit], origin: &[Param]) {
    let dialect = transaction.dialect;
    let columns = format!(
        "job, instance, cause, scheduled, attempt, started, timeout_uptime, kill_uptime, waited_for, {TASK_COLUMNS}"
    );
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
        let Attempt { scheduled, number, trigger, .. } = start.attempt;
        let [from, first, to, variant, task, params, places, file] =
            task_values(&start.attempt.task);
        let deadline = Deadline::of(start.limits, *uptime);
        let (timeout, kill) = deadline.map(|deadline| (deadline.timeout, deadline.kill)).unzip();
        let (expiry, waited_for) =
            (start.expires_after(), start.waited_for.as_ref().map(ToString::to_string));
        params![
            start.job,
            fence.instance,
            trigger,
            scheduled,
            number,
            *now,
            timeout,
            kill,
            waited_for,
            from,
            first,
            to,
            variant,
            task,
            params,
            places,
            file,
            expiry
        ]
    });
    transaction.push_rows(&insert, origin, rows);
}
