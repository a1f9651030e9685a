//! Past and present runs, newest first.

use serde::Serialize;

use super::Local;
use crate::keeper::Journal;
use crate::model::{InstanceId, Outcome, RunId, Trigger};
use crate::settings::Settings;
use crate::store::{self, HistoryFilter, RunRow, Store};

#[derive(Serialize)]
pub struct Run {
    pub run: RunId,
    pub job: String,
    pub instance: InstanceId,
    pub node: String,
    pub attempt: Option<u32>,
    pub trigger: Trigger,
    pub scheduled: Local,
    pub start: Option<Local>,
    pub end: Option<Local>,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub records: Option<i64>,
    pub reason: Option<String>,
    /// How many occurrences a skipped row stands for; 1 in any other.
    pub count: u64,
}

/// A run that is over shows its ending even before a daemon has recorded it.
pub async fn rows(
    settings: &Settings,
    store: &Store,
    filter: &HistoryFilter,
) -> store::Result<Vec<RunRow>> {
    let folder = settings.folder();
    let host = folder.host_id();
    let with_ending = |row: RunRow| {
        let is_open_here = row.outcome == Outcome::Running && host.as_ref() == Some(&row.host);
        match is_open_here.then(|| Journal::read(&folder, row.id).ok()??.ending).flatten() {
            Some(ending) => row.with(ending),
            None => row,
        }
    };
    Ok(store.history(filter).await?.into_iter().map(with_ending).collect())
}

impl Run {
    pub fn new(row: RunRow, settings: &Settings) -> Self {
        let local = |time| Local::new(&settings.zone, time);
        Self {
            run: row.id,
            job: row.job,
            instance: row.instance,
            node: row.node,
            attempt: row.attempt,
            trigger: row.trigger,
            scheduled: local(row.scheduled),
            start: row.started.map(local),
            end: row.ended.map(local),
            outcome: row.outcome,
            exit_code: row.exit_code,
            signal: row.signal,
            records: row.records,
            reason: row.reason,
            count: row.occurrences,
        }
    }
}
