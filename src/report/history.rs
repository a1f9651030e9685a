//! Past and present runs, newest first.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::LocalTime;
use crate::keeper::{Journal, JournalRecord};
use crate::model::{InstanceId, NamedValues, Origin, Outcome, RunId, SkipReason, Trigger};
use crate::settings::Settings;
use crate::store::{self, HistoryFilter, RunRow, Store};

#[derive(Serialize, JsonSchema)]
pub struct HistoryRun {
    pub run: RunId,
    pub job: String,
    pub instance: InstanceId,
    pub node: String,
    pub attempt: Option<u32>,
    pub trigger: Trigger,
    pub scheduled: LocalTime,
    /// Its window. A run of the first release has none.
    pub from: Option<LocalTime>,
    pub to: Option<LocalTime>,
    pub origin: Origin,
    /// Who gave the trigger or the backfill that it comes from.
    pub by: Option<String>,
    /// That command's id.
    pub command: Option<i64>,
    pub params: NamedValues,
    /// A watched file's path from the watched folder.
    pub file: Option<String>,
    pub outputs: NamedValues,
    pub waited_for: Option<String>,
    pub start: Option<LocalTime>,
    /// For a lost run, only when it was given up, or else its start.
    pub end: Option<LocalTime>,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub records: Option<i64>,
    pub reason: Option<String>,
    pub cpu_seconds: Option<f64>,
    /// In bytes.
    pub peak_memory: Option<u64>,
    /// How many occurrences a skipped row stands for; 1 in any other.
    pub count: u64,
}

/// An open run of this host goes by its journal, which knows of its beginning and its end first.
pub async fn rows(
    settings: &Settings,
    store: &Store,
    filter: &HistoryFilter,
) -> store::Result<Vec<RunRow>> {
    let folder = settings.folder();
    let host = folder.host_id();
    let mut without_journal = HashSet::new();
    let by_journal = |row: RunRow| {
        if !row.outcome.is_open() || host.as_ref() != Some(&row.host) {
            return row;
        }
        match Journal::read(&folder, row.id) {
            Ok(Some(JournalRecord { ending: Some(ending), .. })) => row.with(ending),
            Ok(Some(JournalRecord { began: Some(_), .. })) => {
                RunRow { outcome: Outcome::Running, reason: None, ..row }
            }
            Ok(Some(_)) => RunRow { outcome: Outcome::Waiting, ..row },
            Ok(None) => {
                without_journal.insert(row.id);
                row
            }
            Err(_) => row,
        }
    };
    let mut rows: Vec<_> = store.history(filter).await?.into_iter().map(by_journal).collect();
    if !without_journal.is_empty() {
        // A journal is also gone once the run's end is stored, which may have happened meanwhile.
        let still_open: HashSet<_> = store.open_runs().await?.into_iter().collect();
        let waiting = &without_journal & &still_open;
        for row in rows.iter_mut().filter(|row| waiting.contains(&row.id)) {
            row.outcome = Outcome::Waiting;
        }
    }
    Ok(rows)
}

/// The run that one waited for, from the words that are stored of that.
pub fn awaited_run(waited_for: &str) -> Option<(RunId, &str)> {
    let (id, job) = waited_for.strip_prefix("run ")?.split_once(" of ")?;
    Some((RunId(id.parse().ok()?), job))
}

/// None for a plain success, or a run that is simply going.
pub fn cause(run: &RunRow) -> Option<String> {
    let skip = run.reason.as_deref().and_then(|reason| reason.parse::<SkipReason>().ok());
    match (run.outcome, skip) {
        (Outcome::Skipped, Some(reason)) => Some(reason.words().into()),
        (Outcome::Succeeded | Outcome::Running | Outcome::Skipped, _) => run.reason.clone(),
        _ => Some(run.words()),
    }
}

pub fn asked_by(run: &RunRow) -> Option<String> {
    let how = if run.task.origin == Origin::Backfill { "backfilled" } else { "triggered" };
    run.triggered_by.as_ref().map(|name| format!("{how} by {name}"))
}

impl HistoryRun {
    pub fn new(row: RunRow, settings: &Settings) -> Self {
        let local = |time| LocalTime::new(&settings.zone, time);
        Self {
            run: row.id,
            job: row.job,
            instance: row.instance,
            node: row.node,
            attempt: row.attempt,
            trigger: row.trigger,
            scheduled: local(row.scheduled),
            from: row.task.window.from.map(local),
            to: (!row.task.lacks_window).then(|| local(row.task.window.to)),
            origin: row.task.origin,
            by: row.triggered_by,
            command: row.task.command,
            params: row.task.params.clone(),
            file: row.task.file.as_ref().map(|file| file.name.to_string()),
            outputs: row.outputs,
            waited_for: row.waited_for,
            start: row.started.map(local),
            end: row.ended.map(local),
            outcome: row.outcome,
            exit_code: row.exit_code,
            signal: row.signal,
            records: row.records,
            reason: row.reason,
            cpu_seconds: row.usage.map(|usage| usage.cpu.as_seconds_f64()),
            peak_memory: row.usage.map(|usage| usage.peak_memory),
            count: row.occurrences,
        }
    }
}
