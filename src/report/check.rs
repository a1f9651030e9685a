//! The jobs of a valid configuration, as lancio understood them.

use serde::Serialize;

use crate::model::{InstanceId, Job, JobCommand};
use crate::settings::LoadedSettings;
use crate::time::Zone;

#[derive(Serialize)]
pub struct CheckReport<'a> {
    pub jobs: Vec<CheckedJob<'a>>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct CheckedJob<'a> {
    pub name: &'a str,
    pub id: Option<u32>,
    pub instance: InstanceId,
    pub command: &'a JobCommand,
    /// The schedule in words.
    pub description: String,
    /// The job's own `description`.
    pub about: Option<&'a str>,
    pub enabled: bool,
    pub tags: &'a [String],
}

pub fn check(LoadedSettings { settings, warnings, .. }: &LoadedSettings) -> CheckReport<'_> {
    let jobs = settings.jobs.iter().map(|job| CheckedJob {
        name: &job.name,
        id: job.id,
        instance: job.instance,
        command: &job.command,
        description: schedule_words(job, &settings.zone),
        about: job.description.as_deref(),
        enabled: job.enabled,
        tags: &job.tags,
    });
    CheckReport {
        jobs: jobs.collect(),
        warnings: warnings.iter().map(ToString::to_string).collect(),
    }
}

pub fn schedule_words(job: &Job, zone: &Zone) -> String {
    match (job.on_start, job.schedule.words(zone)) {
        (true, _) if job.schedule == crate::schedule::Schedule::Manual => "after each boot".into(),
        (true, words) => format!("{words}, and after each boot"),
        (false, words) => words,
    }
}
