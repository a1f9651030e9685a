//! Notices a job that seems to have been renamed without saying so.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Settings;
use crate::model::Job;

const MOST_WARNINGS: usize = 20;

impl Settings {
    /// A warning for each job that has come with the command of one that has gone.
    pub fn unannounced_renames(&self, earlier: &Self) -> Vec<String> {
        let (old, new) = (&earlier.jobs, &self.jobs);
        let announced: HashSet<_> = new.iter().flat_map(|job| &job.renamed_from).collect();
        let command = |job: &Job| serde_json::json!(job.command).to_string();
        let gone = lacking(old, new).filter(|job| !announced.contains(&job.name));
        let mut gone: HashMap<_, _> = gone.map(|job| (command(job), &job.name)).collect();
        let warning = |job: &Job| {
            let (name, old_name) = (&job.name, gone.remove(&command(job))?);
            Some(format!(
                "{name:?} has the command of {old_name:?}, which is gone, but not its history, watermark or overrides, such as `disable`. \
                 To keep those, give it renamed_from = {old_name:?}; if the new name is loaded already, \
                 first load the old one again"
            ))
        };
        lacking(new, old)
            .filter(|job| job.renamed_from.is_empty())
            .filter_map(warning)
            .take(MOST_WARNINGS)
            .collect()
    }
}

/// The file's jobs of which `others` have neither the name nor the id.
fn lacking<'a>(jobs: &'a [Arc<Job>], others: &'a [Arc<Job>]) -> impl Iterator<Item = &'a Job> {
    let names: HashSet<_> = others.iter().map(|job| &job.name).collect();
    let ids: HashSet<_> = others.iter().filter_map(|job| job.id).collect();
    let is_lacking = move |job: &&Job| {
        !job.is_stored && !names.contains(&job.name) && job.id.is_none_or(|id| !ids.contains(&id))
    };
    jobs.iter().map(AsRef::as_ref).filter(is_lacking)
}
