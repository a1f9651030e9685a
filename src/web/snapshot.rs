//! Everything that the pages, the API and the metrics say about the site at one moment.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use actix_web::web::Bytes;
use tokio::sync::OnceCell;

use super::HttpError;
use super::metrics::RunMetrics;
use crate::lane::Lane;
use crate::model::JobKey;
use crate::plan::MeasuredDurations;
use crate::report::Snapshot;
use crate::report::health::HealthReport;
use crate::report::status::{JobStatus, StatusReport};
use crate::report::why::{self, WhyReport};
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

impl SiteSnapshot {
    pub fn settings(&self) -> &Settings {
        &self.in_force.settings
    }

    pub fn reports(&self) -> Result<&StoreReports, HttpError> {
        self.reports.as_ref().map_err(|error| error.clone().into())
    }

    pub fn job(&self, name: &str) -> Result<JobView<'_>, HttpError> {
        self.settings().job(name).map_err(HttpError::not_found)?;
        let job = self.reports()?.jobs().find(|job| job.status.name == name);
        job.ok_or_else(|| HttpError::not_found(format_args!("{name} is on no instance")))
    }

    pub fn why(&self, name: &str) -> Result<WhyReport, HttpError> {
        let (job, StoreReports { scheduler, measured, .. }) = (self.job(name)?, self.reports()?);
        why::why(&self.in_force, scheduler.clone(), measured, &job.status.name, self.now)
            .ok_or_else(|| HttpError::not_found(name))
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

impl JobView<'_> {
    pub fn is_failing(self) -> bool {
        self.status.last.as_ref().is_some_and(|last| last.outcome.is_failure())
    }
}
