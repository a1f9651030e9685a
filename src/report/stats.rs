//! Totals by day, for jobs and for instances' cycles.

use std::collections::HashMap;
use std::hash::Hash;

use chrono::{Days, NaiveDate};
use schemars::JsonSchema;
use serde::Serialize;

use super::{LocalTime, Snapshot};
use crate::lane::Lane;
use crate::model::{InstanceId, JobKey, Outcome};
use crate::settings::Settings;
use crate::store::{self, RunRow, Store, Totals};
use crate::time::{Duration, Time};

#[derive(Serialize, JsonSchema)]
pub struct StatsReport {
    pub now: LocalTime,
    pub jobs: Vec<JobStats>,
    pub instances: Vec<InstanceStats>,
}

#[derive(Serialize, JsonSchema)]
pub struct JobStats {
    pub name: String,
    pub instance: InstanceId,
    pub last_seconds: Option<f64>,
    /// When the last finished run started, when the open one did, and when the next is due.
    pub previous: Option<LocalTime>,
    pub current: Option<LocalTime>,
    pub next: Option<LocalTime>,
    #[serde(flatten)]
    pub totals: TotalsByDay<JobDayTotals>,
}

#[derive(Serialize, JsonSchema)]
pub struct InstanceStats {
    pub id: InstanceId,
    pub name: Option<String>,
    pub jobs: usize,
    pub active_jobs: usize,
    pub last_started: Option<JobWithTime>,
    pub last_finished: Option<JobWithTime>,
    pub heartbeat: Option<LocalTime>,
    pub version: Option<String>,
    pub stopped: bool,
    #[serde(flatten)]
    pub totals: TotalsByDay<InstanceDayTotals>,
}

#[derive(Serialize, JsonSchema)]
pub struct JobWithTime {
    pub job: String,
    pub at: LocalTime,
}

#[derive(Serialize, JsonSchema)]
pub struct TotalsByDay<Day> {
    pub today: Day,
    pub yesterday: Day,
    /// The days asked for on which there was anything, newest first.
    pub days: Vec<Day>,
}

#[derive(Serialize, JsonSchema)]
pub struct JobDayTotals {
    pub day: NaiveDate,
    pub runs: u64,
    pub failures: u64,
    pub records: i64,
    pub total_seconds: f64,
    pub mean_seconds: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct InstanceDayTotals {
    pub day: NaiveDate,
    pub cycles: u64,
    pub total_seconds: f64,
    pub mean_seconds: Option<f64>,
}

pub async fn stats(
    settings: &Settings,
    store: Option<&Store>,
    days: u32,
    now: Time,
) -> store::Result<StatsReport> {
    let today = settings.zone.wall(now).date();
    let span = DateRange { today, first: today - Days::new(days.saturating_sub(1).into()) };
    let mut snapshot = Snapshot::take(settings, store, now).await?;
    snapshot.observe(now);
    let (latest, job_days, instance_days) = match store {
        Some(store) => {
            let from = span.first.min(span.yesterday());
            (
                store.latest_runs().await?,
                store.job_totals(from).await?,
                store.instance_totals(from).await?,
            )
        }
        None => Default::default(),
    };
    let (job_days, instance_days) = (by_key(job_days), by_key(instance_days));
    let local = |time| LocalTime::new(&settings.zone, time);

    let last_real = |key| latest.get(&key).filter(|run| run.outcome != Outcome::Unavailable);
    let job = |lane: &Lane, key: JobKey| JobStats {
        name: lane.job(key).name.clone(),
        instance: lane.instance().id,
        last_seconds: last_real(key).and_then(RunRow::duration).map(Duration::as_seconds_f64),
        previous: last_real(key).and_then(|run| run.started).map(local),
        current: snapshot.open_runs.get(&key).map(|run| local(run.started)),
        next: lane.next_due(key).map(local),
        totals: span.of(job_days.get(&key), JobDayTotals::new),
    };
    let job_at = |last: Option<(JobKey, Time)>| {
        last.and_then(|(key, time)| {
            Some(JobWithTime { job: snapshot.names.get(&key)?.clone(), at: local(time) })
        })
    };
    let instance = |lane: &Lane| {
        let (id, row) = (lane.instance().id, snapshot.instances.get(&lane.instance().id));
        InstanceStats {
            id,
            name: lane.instance().name.clone(),
            jobs: lane.keys().count(),
            active_jobs: lane.keys().filter(|key| lane.job(*key).enabled).count(),
            last_started: job_at(row.and_then(|row| row.last_started)),
            last_finished: job_at(row.and_then(|row| row.last_ended)),
            heartbeat: row.and_then(|row| row.heartbeat).map(local),
            version: row.and_then(|row| row.version.clone()),
            stopped: row.is_some_and(|row| row.stopped),
            totals: span.of(instance_days.get(&id), InstanceDayTotals::new),
        }
    };
    let lanes = snapshot.lanes.iter();
    let jobs = lanes.clone().flat_map(|lane| lane.keys().map(move |key| (lane, key)));
    Ok(StatsReport {
        now: local(now),
        jobs: jobs.map(|(lane, key)| job(lane, key)).collect(),
        instances: lanes.map(instance).collect(),
    })
}

type DailyHistory = std::collections::BTreeMap<NaiveDate, Totals>;

fn by_key<Key: Eq + Hash>(days: store::DailyTotals<Key>) -> HashMap<Key, DailyHistory> {
    let mut histories = HashMap::<Key, DailyHistory>::new();
    for ((key, day), totals) in days {
        histories.entry(key).or_default().insert(day, totals);
    }
    histories
}

struct DateRange {
    first: NaiveDate,
    today: NaiveDate,
}

impl DateRange {
    fn yesterday(&self) -> NaiveDate {
        self.today - Days::new(1)
    }

    fn of<Day>(
        &self,
        history: Option<&DailyHistory>,
        new: fn(NaiveDate, Totals) -> Day,
    ) -> TotalsByDay<Day> {
        let on = |day| {
            new(day, history.and_then(|history| history.get(&day)).copied().unwrap_or_default())
        };
        let days =
            history.into_iter().flat_map(|history| history.range(self.first..=self.today).rev());
        TotalsByDay {
            today: on(self.today),
            yesterday: on(self.yesterday()),
            days: days.map(|(day, _)| on(*day)).collect(),
        }
    }
}

impl JobDayTotals {
    fn new(day: NaiveDate, totals: Totals) -> Self {
        let Totals { runs, failures, records, duration, .. } = totals;
        Self {
            day,
            runs,
            failures,
            records,
            total_seconds: duration.as_seconds_f64(),
            mean_seconds: mean(totals),
        }
    }
}

impl InstanceDayTotals {
    fn new(day: NaiveDate, totals: Totals) -> Self {
        Self {
            day,
            cycles: totals.runs,
            total_seconds: totals.duration.as_seconds_f64(),
            mean_seconds: mean(totals),
        }
    }
}

fn mean(Totals { runs, lost, duration, .. }: Totals) -> Option<f64> {
    u32::try_from(runs.saturating_sub(lost))
        .ok()
        .filter(|runs| *runs > 0)
        .map(|runs| duration.as_seconds_f64() / f64::from(runs))
}
