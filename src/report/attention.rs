//! What needs a person's attention, beside the jobs that say so themselves.

use std::collections::HashSet;

use super::Snapshot;
use super::health::HealthReport;
use super::status::{InstanceActivity, JobStatus, StatusReport};
use crate::log::counted;
use crate::settings::Settings;
use crate::store::queue::Summary;

/// The problems that are not of one of those jobs, so that nothing counts twice.
pub fn problems_beside<'a>(
    health: &'a HealthReport,
    jobs: impl Iterator<Item = &'a JobStatus>,
) -> Vec<&'a String> {
    let of_jobs: HashSet<_> = jobs.filter_map(|job| health.of_jobs.get(&job.name)).collect();
    health.problems.iter().filter(|problem| !of_jobs.contains(problem)).collect()
}

/// What someone asked for or did, and may have forgotten.
pub fn reminders(status: &StatusReport, snapshot: &Snapshot) -> Vec<String> {
    let off = (!snapshot.switch_on).then(|| "nothing starts while the switch is off".into());
    let stopped = status.instances.iter().filter(|it| it.state == InstanceActivity::Stopped);
    let stopped =
        stopped.map(|it| format!("instance {0} is stopped; `lancio start {0}` starts it", it.id));
    let edited = "the configuration has changed since it was loaded; `lancio reload` loads it";
    let backfill = status.jobs.iter().filter(|job| job.backfill > 0).max_by_key(|job| job.backfill);
    let backfill = backfill.map(|job| {
        format!("a backfill of {} has {} to go", job.name, counted(job.backfill, "window"))
    });
    let edited = status.file_differs.then(|| edited.into());
    off.into_iter().chain(stopped).chain(edited).chain(backfill).collect()
}

/// Those of the file's queues that have failed items.
pub fn failed_queues<'a>(status: &'a StatusReport, settings: &Settings) -> Vec<&'a Summary> {
    let is_in_file = |it: &Summary| settings.queues.iter().any(|queue| queue.name == it.queue);
    status.queues.iter().filter(|it| it.failed > 0 && is_in_file(it)).collect()
}
