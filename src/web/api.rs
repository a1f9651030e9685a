//! The JSON API. Each answer has the shape of the command of the same name with `--json`.

use actix_web::HttpResponse;
use actix_web::http::header::ContentType;
use actix_web::web::{Data, Query};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::search::{JobSearch, JobSearchPage};
use super::snapshot::{JobView, SiteSnapshot};
use super::{HttpError, WebState, output};
use crate::model::RunId;
use crate::report::history::{HistoryRun, rows};
use crate::report::status::JobStatus;
use crate::report::{stats, why};
use crate::store::HistoryFilter;

const MOST_RUNS: u32 = 1000;
const MOST_OUTPUT: u64 = 1 << 20;

type ApiResponse = Result<HttpResponse, HttpError>;

/// Needs no token, and so gives no cause.
pub(super) async fn healthz(site: Data<WebState>) -> HttpResponse {
    if site.snapshots.current().await.health.healthy {
        HttpResponse::Ok().content_type(ContentType::plaintext()).body("healthy\n")
    } else {
        HttpResponse::ServiceUnavailable()
            .content_type(ContentType::plaintext())
            .body("unhealthy\n")
    }
}

pub(super) async fn health(site: Data<WebState>) -> HttpResponse {
    HttpResponse::Ok().json(&site.snapshots.current().await.health)
}

pub(super) async fn status(site: Data<WebState>) -> ApiResponse {
    let snapshot = site.snapshots.current().await;
    shared(&snapshot, "status", async { Ok(&snapshot.reports()?.status) }).await
}

pub(super) async fn plan(site: Data<WebState>) -> ApiResponse {
    let day = site.days.current().await;
    shared(&day.snapshot, "plan", async { day.snapshot.reports().map(|_| &day.forecast) }).await
}

pub(super) async fn queues(site: Data<WebState>) -> ApiResponse {
    let snapshot = site.snapshots.current().await;
    shared(&snapshot, "queues", async { Ok(&snapshot.reports()?.status.queues) }).await
}

pub(super) async fn stats(site: Data<WebState>) -> ApiResponse {
    let snapshot = site.snapshots.current().await;
    let report = Box::pin(stats::stats(snapshot.settings(), Some(site.store()), 2, snapshot.now));
    shared(&snapshot, "stats", async { Ok(report.await?) }).await
}

#[derive(Deserialize)]
pub(super) struct JobQuery {
    job: String,
}

pub(super) async fn why(
    site: Data<WebState>,
    Query(JobQuery { job }): Query<JobQuery>,
) -> ApiResponse {
    let snapshot = site.snapshots.current().await;
    shared(&snapshot, &format!("why {job}"), async { snapshot.why(&job) }).await
}

#[derive(Serialize)]
struct JobListing<'a> {
    #[serde(flatten)]
    status: &'a JobStatus,
    tags: &'a [String],
    reason: &'static str,
    why: String,
}

pub(super) async fn jobs(site: Data<WebState>, Query(search): Query<JobSearch>) -> ApiResponse {
    let snapshot = site.snapshots.current().await;
    let reports = snapshot.reports()?;
    let JobSearchPage { jobs, total, page, pages } = search.among(reports);
    let jobs = jobs.into_iter().map(|JobView { lane, key, status }| {
        let (reason, why) =
            why::in_brief(snapshot.settings(), &reports.scheduler, (lane, key), snapshot.now);
        JobListing { status, tags: &lane.job(key).tags, reason, why }
    });
    let jobs: Vec<_> = jobs.collect();
    Ok(HttpResponse::Ok()
        .json(json!({ "total": total, "page": page, "pages": pages, "jobs": jobs })))
}

#[derive(Deserialize)]
pub(super) struct RunsQuery {
    job: Option<String>,
    before: Option<RunId>,
    limit: Option<u32>,
    #[serde(default)]
    failed: bool,
}

pub(super) async fn history(site: Data<WebState>, Query(which): Query<RunsQuery>) -> ApiResponse {
    let (settings, limit) = (site.settings(), which.limit.unwrap_or(50));
    if limit > MOST_RUNS {
        return Err(HttpError::bad(format_args!(
            "`limit` can be {MOST_RUNS} at most: page with `before`"
        )));
    }
    let mut filter = HistoryFilter {
        before: which.before,
        only_failed: which.failed,
        limit,
        ..HistoryFilter::default()
    };
    if let Some(name) = &which.job {
        filter.job = Some(site.snapshots.current().await.job(name)?.key);
    }
    let runs = rows(&settings, site.store(), &filter).await?.into_iter();
    Ok(HttpResponse::Ok().json(runs.map(|row| HistoryRun::new(row, &settings)).collect::<Vec<_>>()))
}

#[derive(Deserialize)]
pub(super) struct OutputQuery {
    run: RunId,
    #[serde(default)]
    from: u64,
}

/// The bytes as they are, since they need not be text.
pub(super) async fn logs(site: Data<WebState>, Query(which): Query<OutputQuery>) -> ApiResponse {
    let run = output::find_run(&site, which.run).await?;
    let part = output::read(&site.settings(), &run, Some(which.from), MOST_OUTPUT)?;
    Ok(HttpResponse::Ok()
        .content_type(ContentType::plaintext())
        .insert_header(("lancio-next", part.next))
        .insert_header(("lancio-outcome", <&str>::from(run.outcome)))
        .body(part.bytes))
}

async fn shared<T: Serialize>(
    snapshot: &SiteSnapshot,
    question: &str,
    report: impl Future<Output = Result<T, HttpError>>,
) -> ApiResponse {
    let json =
        async { Ok(serde_json::to_vec(&report.await?).map_err(HttpError::internal)?.into()) };
    Ok(HttpResponse::Ok()
        .content_type(ContentType::json())
        .body(snapshot.answer(question.into(), json).await?))
}
