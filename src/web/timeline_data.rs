//! A snapshot with the runs before and after it. Only the timeline pays for these.

use std::sync::Arc;

use super::HttpError;
use super::snapshot::{SiteSnapshot, StoreReports};
use crate::plan::RunInProgress;
use crate::report::forecast::{Forecast, forecast};
use crate::report::history;
use crate::store::{HistoryFilter, RunRow, Store};
use crate::time::{Duration, Time};

/// How far it reaches into the past and the future, unless there are too many runs.
const REACH: Duration = Duration::hours(12);
const MOST_PAST_RUNS: u32 = 10_000;

pub(super) struct TimelineData {
    pub snapshot: Arc<SiteSnapshot>,
    pub past: PastRuns,
    pub underway: Vec<RunInProgress>,
    pub forecast: Option<Forecast>,
}

/// The runs that are over: newest first, and complete back to `from`.
pub(super) struct PastRuns {
    pub runs: Vec<RunRow>,
    pub from: Time,
}

impl PastRuns {
    pub async fn read(
        snapshot: &SiteSnapshot,
        store: &Store,
        from: Time,
        until: Option<Time>,
    ) -> Result<Self, HttpError> {
        let (scheduler, now) = (&snapshot.reports()?.scheduler, snapshot.now);
        let filter = HistoryFilter {
            since: Some(from),
            until,
            only_started: true,
            limit: MOST_PAST_RUNS,
            ..HistoryFilter::default()
        };
        let mut runs = history::rows(snapshot.settings(), store, &filter).await?;
        let cut = runs.get(MOST_PAST_RUNS as usize - 1).and_then(|oldest| oldest.started);
        // The history is newer than the snapshot, which has the say on what is over.
        runs.retain(|run| {
            let is_open = scheduler.open_runs.get(&run.key).is_some_and(|open| open.id == run.id);
            !is_open && run.ended.is_some() && run.started <= Some(now)
        });
        Ok(Self { runs, from: cut.unwrap_or(from) })
    }
}

impl TimelineData {
    /// What cannot be read is left blank.
    pub async fn around(snapshot: Arc<SiteSnapshot>, store: &Store) -> Self {
        let (settings, now) = (snapshot.settings(), snapshot.now);
        let past = PastRuns::read(&snapshot, store, now - REACH, None).await;
        let past = past.unwrap_or(PastRuns { runs: Vec::new(), from: now });
        let Ok(StoreReports { scheduler, measured, .. }) = snapshot.reports() else {
            return Self { snapshot, past, underway: Vec::new(), forecast: None };
        };
        let (underway, mut scheduler) = (scheduler.underway(measured, now), scheduler.clone());
        let forecast = scheduler.read_history(settings, store, now).await.ok().and_then(|()| {
            let until = scheduler.clone().into_plan(measured, |_| true, now).horizon(now + REACH);
            forecast(settings, scheduler, measured, now, now, until).ok()
        });
        Self { snapshot, past, underway, forecast }
    }
}
