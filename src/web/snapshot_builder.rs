//! Takes a snapshot: reads the store once, and has the reports worked out from that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::metrics::RunMetricsCollector;
use super::snapshot::{ResponseCache, SiteSnapshot, StoreReports};
use crate::host;
use crate::plan::MeasuredDurations;
use crate::report::Snapshot;
use crate::report::health::health;
use crate::report::status::status_of;
use crate::settings::{self, EffectiveSettings, Settings, SettingsOverrides};
use crate::store::{self, Store};

/// What changes slowly serves for so many times as long as it took to find out.
const SLOW_DATA_REST_PER_EFFORT: u32 = 100;
const LONGEST_SLOW_DATA_REST: Duration = Duration::from_mins(1);

pub(super) struct SnapshotBuilder<'a> {
    settings: watch::Receiver<Arc<Settings>>,
    store: &'a Store,
    tally: RunMetricsCollector,
    /// With when to find out again.
    slow_data: Option<(SlowChangingData, Instant)>,
}

/// What is costly to find out, and changes slowly.
#[derive(Clone, Default)]
struct SlowChangingData {
    measured: Arc<MeasuredDurations>,
    file_differs: bool,
}

impl<'a> SnapshotBuilder<'a> {
    pub fn new(settings: watch::Receiver<Arc<Settings>>, store: &'a Store) -> Self {
        Self { settings, store, tally: RunMetricsCollector::new(host::now()), slow_data: None }
    }

    /// Marks where the metrics' counters begin. If that fails, the first snapshot does.
    pub async fn begin_counting(&mut self) {
        self.store.close_when_idle(self.settings.borrow().close_database);
        let _ = self.tally.catch_up(self.store).await;
    }

    pub async fn take(&mut self) -> SiteSnapshot {
        if self.settings.has_changed().unwrap_or(false) {
            self.slow_data = None;
        }
        let settings = Settings::clone(&self.settings.borrow_and_update());
        self.store.close_when_idle(settings.close_database);
        let mut in_force = EffectiveSettings { settings, file_differs: false };
        let reports = self.reports(&mut in_force).await;
        let now =
            reports.as_ref().map_or_else(|_| host::now(), |reports| reports.status.now.0.to_utc());
        let scheduler =
            reports.as_ref().map(|reports| reports.scheduler.clone()).map_err(Clone::clone);
        SiteSnapshot {
            now,
            health: health(&in_force.settings, scheduler, now),
            counters: self.tally.counters(&in_force.settings),
            in_force,
            reports,
            answers: ResponseCache::default(),
        }
    }

    async fn reports(&mut self, in_force: &mut EffectiveSettings) -> store::Result<StoreReports> {
        let store = self.store.exists().await?.then_some(self.store);
        let SlowChangingData { measured, file_differs } = match &self.slow_data {
            Some((known, expires)) if Instant::now() < *expires => known.clone(),
            _ => self
                .slow_data
                .insert(SlowChangingData::find(&in_force.settings, store).await?)
                .0
                .clone(),
        };
        in_force.file_differs = file_differs;

        let (settings, now) = (&in_force.settings, host::now());
        let mut scheduler = Snapshot::take(settings, store, now).await?;
        let status = status_of(in_force, scheduler.clone(), store, now).await?;
        scheduler.observe(now);
        if let Some(store) = store {
            self.tally.catch_up(store).await?;
        }
        Ok(StoreReports { scheduler, status, measured })
    }
}

impl SlowChangingData {
    async fn find(settings: &Settings, store: Option<&Store>) -> store::Result<(Self, Instant)> {
        let began = Instant::now();
        let measured = match store {
            Some(store) => Arc::new(store.usual_durations().await?),
            None => Arc::default(),
        };
        let on_disk = settings::load(&settings.file, &SettingsOverrides::from_environment(), None);
        let file_differs = !on_disk.is_ok_and(|file| file.settings.digest == settings.digest);
        let rest = (began.elapsed() * SLOW_DATA_REST_PER_EFFORT).min(LONGEST_SLOW_DATA_REST);
        Ok((Self { measured, file_differs }, began + rest))
    }
}
