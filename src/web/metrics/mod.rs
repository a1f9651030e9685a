//! `/metrics`, for Prometheus.

mod tally;

use std::sync::atomic::AtomicU64;

use actix_web::HttpResponse;
use actix_web::web::Data;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

pub(super) use tally::{RunMetrics, RunMetricsCollector};

use super::snapshot::{JobView, SiteSnapshot, StoreReports};
use super::{HttpError, WebState};
use crate::log::printable;
use crate::model::InstanceId;
use crate::report::status::InstanceStatus;
use crate::time::Time;

type MetricLabel = (&'static str, String);
type MetricLabels<const N: usize> = [MetricLabel; N];

/// Prometheus has its own uses for `instance` and `job`.
fn instance_label(id: InstanceId) -> MetricLabel {
    ("instance_id", id.to_string())
}

fn job_label(job: JobView) -> MetricLabel {
    ("job_name", printable(&job.status.name).into_owned())
}

pub(super) async fn scrape(site: Data<WebState>) -> Result<HttpResponse, HttpError> {
    let snapshot = site.snapshots.current().await;
    let text = snapshot.answer("metrics".into(), async {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry(&snapshot)).map_err(HttpError::internal)?;
        Ok(text.into())
    });
    Ok(HttpResponse::Ok()
        .content_type("text/plain; version=0.0.4; charset=utf-8")
        .body(text.await?))
}

fn registry(snapshot: &SiteSnapshot) -> Registry {
    let mut registry = Registry::with_prefix("lancio");
    let RunMetrics { runs, lateness, duration } = snapshot.counters.clone();
    let restarts = ConstCounter::new(snapshot.settings().folder().restarts());
    registry.register(
        "healthy",
        "Whether `lancio health` finds nothing",
        flag(snapshot.health.healthy),
    );
    registry.register(
        "database_up",
        "Whether the database can be read",
        flag(snapshot.reports.is_ok()),
    );
    registry.register("actor_restarts", "Actors restarted after a crash, on this host", restarts);
    registry.register("runs", "Runs that ended and occurrences that were skipped", runs);
    registry.register("run_lateness_seconds", "From an occurrence to its first start", lateness);
    registry.register("run_duration_seconds", "From a run's start to its end", duration);
    if let Ok(reports) = &snapshot.reports {
        registry.register(
            "switch_on",
            "Whether the master switch is on",
            flag(reports.scheduler.switch_on),
        );
        add_instances(&mut registry, reports);
        add_jobs(&mut registry, reports);
        add_queues(&mut registry, reports);
    }
    registry
}

fn add_instances(registry: &mut Registry, reports: &StoreReports) {
    let instances = || reports.status.instances.iter();
    let mut add = |name, help, value: fn(&InstanceStatus) -> Option<f64>| {
        let values = instances().filter_map(|it| Some(([instance_label(it.id)], value(it)?)));
        registry.register(name, help, gauges(values));
    };
    add("jobs_waiting", "Jobs that are due and have not started", |it| Some(number(it.waiting)));
    add("jobs_running", "Jobs that hold a slot", |it| Some(number(it.running.len())));
    add("instance_heartbeat_timestamp_seconds", "The instance's last heartbeat", |it| {
        Some(timestamp(it.heartbeat?.0.to_utc()))
    });
    let states =
        instances().map(|it| ([instance_label(it.id), ("state", it.state.to_string())], 1.));
    registry.register("instance_state", "1 for the state that the instance is in", gauges(states));
}

fn add_jobs(registry: &mut Registry, reports: &StoreReports) {
    let mut add = |name, help, value: fn(JobView) -> Option<f64>| {
        let values = reports.jobs().filter_map(|job| Some(([job_label(job)], value(job)?)));
        registry.register(name, help, gauges(values));
    };
    add("job_failing", "Whether the job's last run failed, timed out or was lost", |job| {
        Some(job.status.is_failing().into())
    });
    add("job_last_duration_seconds", "How long the job's last run took", |job| {
        job.status.last.as_ref()?.seconds
    });
    add("job_last_success_timestamp_seconds", "When the job's last success ended", |job| {
        job.lane.job_state(job.key).successes.last().map(timestamp)
    });
    let states =
        reports.jobs().map(|job| ([job_label(job), ("state", job.status.state.to_string())], 1.));
    registry.register("job_state", "1 for the state that the job is in", gauges(states));
}

fn add_queues(registry: &mut Registry, reports: &StoreReports) {
    let items = reports.status.queues.iter().flat_map(|it| {
        let counts = [
            ("waiting", it.waiting),
            ("running", it.running),
            ("succeeded", it.succeeded),
            ("failed", it.failed),
        ];
        counts.map(|(state, count)| {
            ([("queue", printable(&it.queue).into_owned()), ("state", state.into())], number(count))
        })
    });
    registry.register("queue_items", "A work queue's items in each state", gauges(items));
}

fn gauges<const N: usize>(
    values: impl Iterator<Item = (MetricLabels<N>, f64)>,
) -> Family<MetricLabels<N>, Gauge<f64, AtomicU64>> {
    let family = Family::<_, Gauge<f64, AtomicU64>>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).set(value);
    }
    family
}

fn flag(holds: bool) -> ConstGauge {
    ConstGauge::new(holds.into())
}

fn number(count: impl TryInto<u32>) -> f64 {
    count.try_into().unwrap_or(u32::MAX).into()
}

fn timestamp(time: Time) -> f64 {
    (time - Time::UNIX_EPOCH).as_seconds_f64()
}
