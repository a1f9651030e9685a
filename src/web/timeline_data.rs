//! A snapshot with the runs before and after it. Only the timeline pays for these.

use std::sync::Arc;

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
    /// The runs that are over: newest first, and complete back to `past_from`.
    pub past: Vec<RunRow>,
    pub past_from: Time,
    pub underway: Vec<RunInProgress>,
    pub forecast: Option<Forecast>,
}

impl TimelineData {
    /// What cannot be read is left blank.
    pub async fn around(snapshot: Arc<SiteSnapshot>, store: &Store) -> Self {
        let (settings, now) = (snapshot.settings(), snapshot.now);
        let Ok(StoreReports { scheduler, measured, .. }) = snapshot.reports() else {
            return Self {
                snapshot,
                past: Vec::new(),
                past_from: now,
                underway: Vec::new(),
                forecast: None,
            };
        };
        let recent = HistoryFilter {
            since: Some(now - REACH),
            only_started: true,
            limit: MOST_PAST_RUNS,
            ..HistoryFilter::default()
        };
        let (past_from, mut past) = match history::rows(settings, store, &recent).await {
            Ok(past) => {
                let cut = past.get(MOST_PAST_RUNS as usize - 1).and_then(|oldest| oldest.started);
                (cut.unwrap_or(now - REACH), past)
            }
            Err(_) => (now, Vec::new()),
        };
        // The history is newer than the snapshot, which has the say on what is over.
        past.retain(|run| {
            let is_open = scheduler.open_runs.get(&run.key).is_some_and(|open| open.id == run.id);
            !is_open && run.ended.is_some() && run.started <= Some(now)
        });

        let (underway, mut scheduler) = (scheduler.underway(measured, now), scheduler.clone());
        let forecast = scheduler.read_history(settings, store, now).await.ok().and_then(|()| {
            let until = scheduler.clone().into_plan(measured, |_| true, now).horizon(now + REACH);
            forecast(settings, scheduler, measured, now, (now, until)).ok()
        });
        Self { snapshot, past, past_from, underway, forecast }
    }
}

impl AsRef<SiteSnapshot> for TimelineData {
    fn as_ref(&self) -> &SiteSnapshot {
        &self.snapshot
    }
}

impl AsRef<SiteSnapshot> for SiteSnapshot {
    fn as_ref(&self) -> &SiteSnapshot {
        self
    }
}
