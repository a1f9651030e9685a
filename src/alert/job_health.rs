//! Reads how each job stands, on a connection of its own.

use std::collections::HashMap;
use std::sync::Arc;

use super::AlertContent;
use crate::model::{CopyOnWrite, Ending, Job, JobState, Outcome, RunId};
use crate::settings::AlertKind;
use crate::store::{Result, RunRow, Store};
use crate::time::Time;

pub(super) struct StoredJobHealth {
    pub job: Arc<Job>,
    pub state: CopyOnWrite<JobState>,
    pub open_run: Option<RunId>,
    /// False while another live host runs its instance, and so speaks for it.
    pub is_ours: bool,
    /// Its last run, if that was asked for and failed for good on this host.
    pub last_failure: Option<AlertContent>,
}

pub(super) struct JobHealthQuery<'a> {
    pub jobs: &'a HashMap<String, Arc<Job>>,
    pub host_id: &'a str,
    pub now: Time,
    pub with_failures: bool,
}

impl JobHealthQuery<'_> {
    pub async fn read(&self, store: &Store) -> Result<Vec<StoredJobHealth>> {
        let mut elsewhere = store.instances().await?;
        elsewhere.retain(|instance| {
            instance.has_fresh_heartbeat(self.now) && instance.host.as_deref() != Some(self.host_id)
        });
        let mut latest =
            if self.with_failures { store.latest_runs().await? } else { HashMap::new() };
        let present = store.jobs().await?.into_iter().filter(|stored| stored.listed.present);
        let job_health = present.filter_map(|stored| {
            let (job, state) = (self.jobs.get(&stored.listed.name)?.clone(), stored.state?);
            let last = latest.remove(&stored.listed.key).filter(|run| run.ended == state.last_end);
            Some(StoredJobHealth {
                open_run: stored.open.map(|open| open.run.id),
                is_ours: elsewhere.iter().all(|instance| instance.id != job.instance),
                last_failure: last
                    .filter(|_| !state.disabled)
                    .and_then(|run| self.failure(run, &job)),
                job,
                state,
            })
        });
        Ok(job_health.collect())
    }

    fn failure(&self, run: RunRow, job: &Job) -> Option<AlertContent> {
        let kind = match run.outcome {
            _ if run.host != self.host_id => return None,
            Outcome::Failed | Outcome::TimedOut if run.attempt > Some(job.retries) => {
                AlertKind::Failed
            }
            Outcome::Lost => AlertKind::Failed,
            Outcome::Unavailable => AlertKind::Unavailable,
            _ => return None,
        };
        let RunRow { exit_code, signal, reason, .. } = run;
        let bare = Ending::new(run.outcome, run.started?, run.ended?);
        let ending = Ending { exit_code, signal, reason, ..bare };
        let file = run.task.file.as_ref().map(|file| &file.name);
        Some(AlertContent::of_ending(kind, &job.name, run.id, &ending, file))
    }
}
