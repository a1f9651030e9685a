//! Everything that the pages, the API and the metrics say about the site at one moment.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use actix_web::web::Bytes;
use tokio::sync::OnceCell;

use super::HttpError;
use super::metrics::RunMetrics;
use super::permission::Permission;
use crate::lane::Lane;
use crate::model::{Grant, Job, JobKey};
use crate::plan::MeasuredDurations;
use crate::report::Snapshot;
use crate::report::health::HealthReport;
use crate::report::status::{JobStatus, StatusReport};
use crate::report::why::{self, Explanation, WhyReport};
use crate::settings::{EffectiveSettings, Settings};
use crate::store;
use crate::time::Time;

const MOST_ANSWERS_KEPT: usize = 64;

/// By the question that each answers.
pub(super) type ResponseCache = Mutex<HashMap<String, Arc<OnceCell<Result<Bytes, HttpError>>>>>;

pub(super) struct SiteSnapshot {
    pub now: Time,
    pub in_force: EffectiveSettings,
    pub health: HealthReport,
    pub counters: RunMetrics,
    pub reports: store::Result<StoreReports>,
    pub answers: ResponseCache,
}

/// The part that comes from the store.
pub(super) struct StoreReports {
    pub scheduler: Snapshot,
    pub status: StatusReport,
    pub measured: Arc<MeasuredDurations>,
}

/// A job as its lane and its status have it.
#[derive(Clone, Copy)]
pub(super) struct JobView<'a> {
    pub lane: &'a Lane,
    pub key: JobKey,
    pub status: &'a JobStatus,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
pub(super) struct JobListing {
    #[serde(flatten)]
    pub status: JobStatus,
    pub tags: Vec<String>,
    pub reason: &'static str,
    pub why: String,
}

impl SiteSnapshot {
    pub fn settings(&self) -> &Settings {
        &self.in_force.settings
    }

    pub fn reports(&self) -> Result<&StoreReports, HttpError> {
        self.reports.as_ref().map_err(|error| error.clone().into())
    }

    pub fn permission<'a>(&'a self, grant: &'a Grant) -> Permission<'a> {
        Permission { grant, settings: self.settings() }
    }

    pub fn job(&self, name: &str, grant: &Grant) -> Result<JobView<'_>, HttpError> {
        let job =
            self.reports()?.jobs().find(|job| job.status.name == name && grant.covers(job.job()));
        job.ok_or_else(|| {
            HttpError::not_found(if grant.is_narrowed() {
                format!("this token is for no job named {name:?}")
            } else {
                self.settings().no_such_job(name, true)
            })
        })
    }

    pub fn why(&self, name: &str, grant: &Grant) -> Result<WhyReport, HttpError> {
        let (job, reports) = (self.job(name, grant)?, self.reports()?);
        let report =
            why::why(&self.in_force, reports.scheduler.clone(), &reports.measured, name, self.now)
                .ok_or_else(|| HttpError::not_found(name))?;
        let JobListing { status, why, .. } = self.listing(reports, job, grant);
        let named = |job: String| {
            if self.permission(grant).covers(&job) { job } else { "another job".into() }
        };
        Ok(WhyReport {
            detail: why,
            schedule: status.schedule,
            next_after: report.next_after.map(named),
            ..report
        })
    }

    /// For a narrowed token, it names no other job.
    pub fn listing(&self, reports: &StoreReports, view: JobView, grant: &Grant) -> JobListing {
        let in_brief = if grant.is_narrowed() { why::in_brief_redacted } else { why::in_brief };
        let Explanation { reason, detail } =
            in_brief(self.settings(), &reports.scheduler, view.lane, view.key, self.now);
        let (mut status, permission) = (view.status.clone(), self.permission(grant));
        status.detail.take_if(|_| grant.is_narrowed());
        status.schedule = permission.schedule(view.job(), status.schedule);
        JobListing { status, tags: view.job().tags.clone(), reason: reason.name(), why: detail }
    }

    /// Makes each answer once, however many clients ask the same `question`.
    pub async fn answer(
        &self,
        question: String,
        make: impl Future<Output = Result<Bytes, HttpError>>,
    ) -> Result<Bytes, HttpError> {
        let cell = {
            let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
            if answers.len() < MOST_ANSWERS_KEPT {
                answers.entry(question).or_default().clone()
            } else {
                answers.get(&question).cloned().unwrap_or_default()
            }
        };
        cell.get_or_init(|| make).await.clone()
    }
}

impl StoreReports {
    pub fn jobs(&self) -> impl Iterator<Item = JobView<'_>> {
        let lanes = self.scheduler.lanes.iter();
        let keys = lanes.flat_map(|lane| lane.keys().map(move |key| (lane, key)));
        keys.zip(&self.status.jobs).map(|((lane, key), status)| JobView { lane, key, status })
    }
}

impl<'a> JobView<'a> {
    pub fn job(self) -> &'a Job {
        self.lane.job(self.key)
    }
}
