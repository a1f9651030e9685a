//! Finds jobs by text, tag, instance and state, a page at a time.

use serde::Deserialize;

use super::snapshot::{JobView, StoreReports};
use crate::model::Grant;
use crate::report::status::JobActivity;

pub(super) const JOBS_PER_PAGE: usize = 50;
/// Beside the states that `status` knows: the job's last run failed.
pub(super) const FAILING: &str = "failing";

/// An empty field, as a form sends it, matches every job.
#[derive(Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct JobSearch {
    /// Words of a name, a description or a tag.
    pub q: String,
    pub tag: String,
    pub instance: String,
    /// As in `status`, or `failing`.
    pub state: String,
    /// From 1.
    pub page: usize,
}

pub(super) struct JobSearchPage<'a> {
    pub jobs: Vec<JobView<'a>>,
    pub total: usize,
    pub page: usize,
    pub pages: usize,
}

impl JobSearch {
    /// Those that need attention come first, then the steps that they block, and the rest in turn order.
    pub fn among<'a>(&self, reports: &'a StoreReports, grant: &Grant) -> JobSearchPage<'a> {
        let words: Vec<_> = self.q.split_whitespace().take(10).map(str::to_lowercase).collect();
        let mut jobs: Vec<_> = reports
            .jobs()
            .filter(|job| grant.covers(job.job()) && self.matches(*job, &words))
            .collect();
        jobs.sort_by_key(|job| {
            (!job.status.needs_attention(), job.status.state != JobActivity::Blocked)
        });
        let (total, pages) = (jobs.len(), jobs.len().div_ceil(JOBS_PER_PAGE));
        let page = self.page.max(1);
        let before = (page - 1).saturating_mul(JOBS_PER_PAGE);
        JobSearchPage {
            jobs: jobs.into_iter().skip(before).take(JOBS_PER_PAGE).collect(),
            total,
            page,
            pages,
        }
    }

    fn matches(&self, seen: JobView, words: &[String]) -> bool {
        let job = seen.lane.job(seen.key);
        let has_word = |word: &String| {
            let texts = std::iter::once(&job.name).chain(&job.description).chain(&job.tags);
            texts.into_iter().any(|text| text.to_lowercase().contains(word))
        };
        let has_state = match self.state.as_str() {
            "" => true,
            FAILING => seen.status.is_failing(),
            state => seen.status.state.to_string() == state,
        };
        has_state
            && (self.tag.is_empty() || job.tags.contains(&self.tag))
            && (self.instance.is_empty() || self.instance.parse() == Ok(job.instance))
            && words.iter().all(has_word)
    }
}
