//! What a backfill would run, and how far one has got.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::LocalTime;
use crate::model::{JobKey, Origin, Outcome, RunId, SkipReason, StepCondition, Window};
use crate::pipeline::{BackfillPlan, GraphJob};
use crate::store::{self, AcceptedCommand, HistoryFilter, Store};
use crate::time::{Time, Zone};

const ROWS_AT_A_TIME: u32 = 1_000;

#[derive(Serialize)]
pub struct BackfillPreview {
    /// Oldest first. A step that runs only after a failure is left out.
    pub runs: Vec<BackfillRun>,
}

#[derive(Serialize)]
pub struct BackfillRun {
    pub job: String,
    pub from: Option<LocalTime>,
    pub to: LocalTime,
}

impl BackfillPreview {
    pub fn new(plan: &BackfillPlan, zone: &Zone) -> Self {
        let (mut runs, local) = (Vec::new(), |time| LocalTime::new(zone, time));
        for (job, windows) in
            plan.windows.iter().filter(|(job, _)| job.job().when != StepCondition::Failure)
        {
            let run = |it: &Window| BackfillRun {
                job: job.name().into(),
                from: it.from.map(local),
                to: local(it.to),
            };
            runs.extend(windows.iter().map(|it| run(&it.window)));
        }
        runs.sort_by_key(|run| run.to);
        Self { runs }
    }
}

/// Follows one backfill through the history.
pub struct BackfillFollower {
    command: i64,
    /// For each job, the row up to which all are over.
    cursors: BTreeMap<JobKey, RunId>,
    outcomes: HashMap<(JobKey, Time), Outcome>,
    pub progress: BackfillProgress,
}

/// Each window of each job counts once, by its last attempt.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct BackfillProgress {
    pub succeeded: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl BackfillFollower {
    pub async fn new(
        store: &Store,
        jobs: impl IntoIterator<Item = GraphJob<'_>>,
        AcceptedCommand { id: command, last_run }: AcceptedCommand,
    ) -> store::Result<Self> {
        let mut cursors = BTreeMap::new();
        for job in jobs {
            cursors.extend(store.job_key(job.name()).await?.map(|key| (key, last_run)));
        }
        Ok(Self {
            command,
            cursors,
            outcomes: HashMap::new(),
            progress: BackfillProgress::default(),
        })
    }

    /// Takes in the runs that have ended. Returns whether any more is going or waits.
    pub async fn catch_up(&mut self, store: &Store) -> store::Result<bool> {
        let command = self.command;
        let mut goes_on = store.pending_backfills().await?.iter().any(|it| it.command == command);
        for (&job, cursor) in &mut self.cursors {
            let filter = HistoryFilter {
                job: Some(job),
                after: Some(*cursor),
                limit: ROWS_AT_A_TIME,
                ..HistoryFilter::default()
            };
            let rows = store.history(&filter).await?;
            goes_on |= rows.len() == ROWS_AT_A_TIME as usize;
            for row in rows {
                let is_its_own =
                    row.task.origin == Origin::Backfill && row.task.command == Some(command);
                if is_its_own && row.outcome.is_open() {
                    goes_on = true;
                    break;
                }
                // It may have left a retry since the spans were read.
                goes_on |= is_its_own && row.outcome.is_failure();
                *cursor = row.id;
                if is_its_own && row.reason.as_deref() != Some(SkipReason::NotNeeded.into()) {
                    if let Some(earlier) =
                        self.outcomes.insert((job, row.task.window.to), row.outcome)
                    {
                        *self.progress.count_of(earlier) -= 1;
                    }
                    *self.progress.count_of(row.outcome) += 1;
                }
            }
        }
        Ok(goes_on)
    }
}

impl BackfillProgress {
    fn count_of(&mut self, outcome: Outcome) -> &mut usize {
        match outcome {
            Outcome::Succeeded => &mut self.succeeded,
            Outcome::Skipped => &mut self.skipped,
            _ => &mut self.failed,
        }
    }
}
