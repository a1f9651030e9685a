//! The JSON API. Each answer has the shape of the command of the same name with `--json`.

use actix_web::HttpResponse;
use actix_web::http::header::{ContentDisposition, ContentType};
use actix_web::web::{Data, Query, ReqData};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::Caller;
use super::output::RunOutput;
use super::queries::{self, AuditSearch, RunSearch};
use super::search::{JobSearch, JobSearchPage};
use super::snapshot::{JobListing, SiteSnapshot};
use super::{HttpError, WebState};
use crate::model::RunId;
use crate::report::history::HistoryRun;
use crate::report::stats;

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

#[derive(Deserialize, JsonSchema)]
pub(super) struct JobQuery {
    job: String,
}

pub(super) async fn why(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Query(JobQuery { job }): Query<JobQuery>,
) -> ApiResponse {
    let (snapshot, question) =
        (site.snapshots.current().await, format!("why {} {job}", caller.form_key));
    shared(&snapshot, &question, async { snapshot.why(&job, &caller.grant) }).await
}

#[derive(Serialize, JsonSchema)]
pub(super) struct JobList {
    total: usize,
    page: usize,
    pages: usize,
    jobs: Vec<JobListing>,
}

pub(super) async fn jobs(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Query(search): Query<JobSearch>,
) -> ApiResponse {
    let snapshot = site.snapshots.current().await;
    let reports = snapshot.reports()?;
    let JobSearchPage { jobs, total, page, pages } = search.among(reports, &caller.grant);
    let jobs = jobs.into_iter().map(|job| snapshot.listing(reports, job, &caller.grant)).collect();
    Ok(HttpResponse::Ok().json(JobList { total, page, pages, jobs }))
}

pub(super) async fn history(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Query(search): Query<RunSearch>,
) -> ApiResponse {
    let snapshot = site.snapshots.current().await;
    let runs = search.find(&site, &snapshot, &caller.grant).await?.rows.into_iter();
    let runs: Vec<_> = runs.map(|row| HistoryRun::new(row, snapshot.settings())).collect();
    Ok(HttpResponse::Ok().json(runs))
}

pub(super) async fn audit(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Query(search): Query<AuditSearch>,
) -> ApiResponse {
    let snapshot = site.snapshots.current().await;
    Ok(HttpResponse::Ok().json(search.find(&site, &snapshot, &caller.grant).await?.rows))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct OutputQuery {
    run: RunId,
    /// The first byte.
    #[serde(default)]
    from: u64,
}

/// The bytes as they are, since they need not be text.
pub(super) async fn logs(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Query(which): Query<OutputQuery>,
) -> ApiResponse {
    let run = queries::run(&site, &caller.grant, which.run).await?;
    let part = RunOutput::open(&site.settings(), &run)?.read(which.from, MOST_OUTPUT)?;
    Ok(HttpResponse::Ok()
        .content_type(ContentType::plaintext())
        .insert_header(("lancio-next", part.next))
        .insert_header(("lancio-outcome", <&str>::from(run.outcome)))
        .body(part.bytes))
}

pub(super) async fn download(
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Query(which): Query<OutputQuery>,
) -> ApiResponse {
    let run = queries::run(&site, &caller.grant, which.run).await?;
    let output = RunOutput::open(&site.settings(), &run)?;
    let is_whole = output.why_incomplete(&run).is_none();
    let name = format!("run-{}{}.log", run.id, if is_whole { "" } else { "-incomplete" });
    let parts = output.into_parts(which.from);
    let parts = parts.map(|part| part.map(|it| actix_web::web::Bytes::from(it.bytes)));
    Ok(HttpResponse::Ok()
        .content_type(ContentType::plaintext())
        .insert_header(ContentDisposition::attachment(name))
        .insert_header(("lancio-whole", is_whole.to_string()))
        .streaming(futures_util::stream::iter(parts)))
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
