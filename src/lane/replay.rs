//! Brings a job's state from a backup up to date with a run that the backup does not have.

use std::collections::HashMap;
use std::sync::Arc;

use super::JobInput;
use super::entry::JobEntry;
use crate::model::{Job, JobState, PastRun, Successes, Trigger};

/// Runs come in order of start. `start_is_stored` is for one that the backup has as open.
pub fn replay(
    job: Arc<Job>,
    state: Box<JobState>,
    PastRun { run, ending, .. }: &PastRun,
    start_is_stored: bool,
    parents: &HashMap<String, Successes>,
) -> Box<JobState> {
    let mut entry = JobEntry::from(JobInput {
        key: run.job,
        job,
        state: Some(state),
        running: None,
        retired: false,
    });
    if !start_is_stored {
        let takes_one = entry.runs_all_missed();
        let state = &mut entry.state;
        // A new database has no place in time for the job, and would give it one from now on.
        if state.schedule.is_empty()
            && entry.job.schedule.is_timed()
            && run.attempt.trigger == Trigger::Schedule
        {
            (state.schedule, state.seen) =
                (entry.job.schedule.fingerprint(), run.attempt.scheduled);
        }
        (state.retry, state.request, state.triggered, state.skipping) = (None, None, None, None);
        if run.attempt.number == 1 && !takes_one {
            // All that waited when it started merged into it.
            (state.owed, state.cursor) = (None, state.cursor.max(run.started));
        } else if run.attempt.number == 1 && run.attempt.trigger == Trigger::Schedule {
            (state.owed, state.cursor) = (None, run.attempt.scheduled);
        }
        for (parent, count) in &mut state.parents {
            let news = parents.get(parent).copied().unwrap_or_default();
            *count = news.count.saturating_sub((news.last_end > run.started).into()).max(*count);
        }
    }
    if let Some(ending) = ending {
        entry.end(run.attempt, ending);
    }
    entry.state
}
