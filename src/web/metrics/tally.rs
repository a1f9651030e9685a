//! Counts runs as they appear in the history. So the counts cover every node, and cost the
//! scheduler nothing.

use std::collections::HashMap;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

use super::{MetricLabels, instance_label};
use crate::model::{InstanceId, JobKey, Outcome, RunId};
use crate::settings::Settings;
use crate::store::{self, HistoryCursor, RunSample, Store};
use crate::time::{Duration, Time};

const ROWS_PER_BATCH: u32 = 2000;
/// After a long time without a client, the rest is counted with the following snapshots.
const MOST_BATCHES: usize = 25;
const SECONDS: [f64; 12] = [0.005, 0.025, 0.1, 0.5, 1., 5., 15., 60., 300., 900., 3600., 14400.];
const ENDINGS: [Outcome; 7] = {
    use Outcome::{Cancelled, Failed, Lost, Skipped, Succeeded, TimedOut, Unavailable};
    [Succeeded, Failed, TimedOut, Cancelled, Lost, Skipped, Unavailable]
};

#[derive(Clone)]
pub(in crate::web) struct RunMetrics {
    pub runs: Family<MetricLabels<2>, Counter>,
    pub lateness: Family<MetricLabels<1>, Histogram>,
    pub duration: Family<MetricLabels<1>, Histogram>,
}

pub(in crate::web) struct RunMetricsCollector {
    since: Time,
    cursor: Option<HistoryCursor>,
    /// The rows that can still change, with how many occurrences of each are counted: open runs,
    /// and the skips in `last_skips`.
    unsettled: HashMap<RunId, u64>,
    /// A job's skips add to one row until another row follows.
    last_skips: HashMap<JobKey, RunId>,
    counters: RunMetrics,
}

impl RunMetricsCollector {
    pub fn new(since: Time) -> Self {
        let histograms = || Family::<_, _>::new_with_constructor(|| Histogram::new(SECONDS));
        let counters =
            RunMetrics { runs: Family::default(), lateness: histograms(), duration: histograms() };
        Self {
            since,
            cursor: None,
            unsettled: HashMap::new(),
            last_skips: HashMap::new(),
            counters,
        }
    }

    /// Each series is there from zero, or `increase()` would miss its first step.
    pub fn counters(&self, settings: &Settings) -> RunMetrics {
        for &id in settings.instances.keys() {
            for outcome in ENDINGS {
                self.count(id, outcome, 0);
            }
            for family in [&self.counters.lateness, &self.counters.duration] {
                drop(family.get_or_create(&[instance_label(id)]));
            }
        }
        self.counters.clone()
    }

    pub async fn catch_up(&mut self, store: &Store) -> store::Result<()> {
        for _ in 0..MOST_BATCHES {
            let cursor = match &mut self.cursor {
                Some(cursor) => cursor,
                none => {
                    let (cursor, recent) = store.history_mark(self.since).await?;
                    self.unsettled = recent.into_iter().map(|run| (run, 0)).collect();
                    none.insert(cursor)
                }
            };
            let [old, new] =
                store.run_samples(self.unsettled.keys().copied(), cursor, ROWS_PER_BATCH).await?;
            let counted = std::mem::take(&mut self.unsettled);
            for row in &old {
                self.note(row, counted[&row.id]);
            }
            for row in &new {
                self.last_skips.remove(&row.job).map(|skip| self.unsettled.remove(&skip));
                self.note(row, 0);
            }
            if new.len() < ROWS_PER_BATCH as usize {
                break;
            }
        }
        Ok(())
    }

    fn note(&mut self, row: &RunSample, counted: u64) {
        if row.outcome.is_open() {
            self.unsettled.insert(row.id, 0);
            return;
        } else if row.outcome == Outcome::Skipped {
            self.unsettled.insert(row.id, row.occurrences);
            self.last_skips.insert(row.job, row.id);
        }
        self.count(row.instance, row.outcome, row.occurrences.saturating_sub(counted));
        if !matches!(row.outcome, Outcome::Skipped | Outcome::Unavailable) {
            observe(&self.counters.lateness, row.instance, row.lateness);
            observe(&self.counters.duration, row.instance, row.duration);
        }
    }

    fn count(&self, instance: InstanceId, outcome: Outcome, more: u64) {
        let labels = [instance_label(instance), ("outcome", outcome.to_string())];
        self.counters.runs.get_or_create(&labels).inc_by(more);
    }
}

fn observe(
    family: &Family<MetricLabels<1>, Histogram>,
    instance: InstanceId,
    length: Option<Duration>,
) {
    if let Some(length) = length {
        family.get_or_create(&[instance_label(instance)]).observe(length.as_seconds_f64().max(0.));
    }
}
