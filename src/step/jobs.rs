//! Between a lane and the store: what a lane starts from, and what is kept of its decisions.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::lane::{Decision, JobInput, Lane, RunningAttempt};
use crate::model::{Concurrency, Instance, InstanceId, Job, Task, Trigger};
use crate::schedule::{Standby, StandbyOverride};
use crate::settings::Settings;
use crate::store::{
    DecisionRows, EndedRun, HandledFile, HandledFileChange, JobStateRow, NewRun, StoredJob,
};

/// An instance that is no longer declared has no jobs, but may have runs to see to their end.
pub(super) fn instance(
    settings: &Settings,
    id: InstanceId,
    standby: Option<&StandbyOverride>,
) -> Arc<Instance> {
    settings.instance_with(id, standby).unwrap_or_else(|| {
        let standby = Standby::never(settings.zone.clone());
        Arc::new(Instance { id, name: None, concurrency: Concurrency::Slots(1), standby })
    })
}

/// In turn order. A job is the lane's to start only if file and store agree on it; the names of
/// those on which they do not are returned too.
pub(super) fn inputs(
    settings: &Settings,
    id: InstanceId,
    stored: Vec<StoredJob>,
) -> (Vec<JobInput>, Vec<String>) {
    let mut configured = HashMap::with_capacity(stored.len());
    configured
        .extend(settings.jobs_on(id).enumerate().map(|(turn, job)| (&*job.name, (turn, job))));
    let (mut inputs, mut disagreements) = (Vec::with_capacity(stored.len()), BTreeSet::new());
    for StoredJob { listed, state, open, requests, .. } in stored {
        let own = if listed.present { configured.remove(&*listed.name) } else { None };
        let agreed = own.filter(|(_, job)| listed.agrees_with(job));
        disagreements.extend((listed.present && agreed.is_none()).then(|| listed.name.clone()));

        let running = open.map(|open| RunningAttempt {
            run: Some(open.run.id),
            attempt: open.run.attempt,
            holds_slot: open.run.instance == id,
        });
        let (turn, job) = match agreed {
            Some((turn, job)) => (turn, job.clone()),
            None if running.is_some() => (usize::MAX, placeholder_job(listed.name)),
            None => continue,
        };
        inputs.push((
            turn,
            JobInput { key: listed.key, job, state, requests, running, retired: agreed.is_none() },
        ));
    }
    disagreements.extend(configured.into_keys().map(str::to_owned));
    inputs.sort_by_key(|(turn, _)| *turn);
    (inputs.into_iter().map(|(_, input)| input).collect(), disagreements.into_iter().collect())
}

/// For a job that has left the configuration, while its run goes on.
pub fn placeholder_job(name: String) -> Arc<Job> {
    Arc::new(Job { name, ..Job::default() })
}

pub(super) fn changes(lane: &Lane, decision: Decision, ended: Vec<EndedRun>) -> DecisionRows {
    let row = |&job| JobStateRow {
        job,
        state: lane.job_state(job).clone(),
        next_due: lane.next_due(job),
    };
    let day = |time| lane.instance().standby.zone.wall(time).date();
    DecisionRows {
        files: file_changes(lane, &decision, &ended),
        ended,
        skips: decision.skips,
        requests: decision.requests,
        starts: decision
            .starts
            .iter()
            .map(|start| NewRun {
                job: start.job,
                attempt: start.attempt.clone(),
                waited_for: start.waited_for.clone(),
                limits: lane.job(start.job).limits,
                uses: lane.job(start.job).uses.clone(),
            })
            .collect(),
        states: decision.changed.iter().map(row).collect(),
        cycles: decision.cycles.iter().map(|cycle| (day(cycle.start), *cycle)).collect(),
    }
}

fn file_changes(lane: &Lane, decision: &Decision, ended: &[EndedRun]) -> Vec<HandledFileChange> {
    let handled = |task: &Task| Some(HandledFile { file: task.file.clone()?, to: task.window.to });
    let unbegun = ended.iter().filter(|it| {
        let attempt = &it.run.attempt;
        (attempt.trigger, attempt.number) == (Trigger::File, 1)
            && it.ending.outcome.lacked_a_process()
    });
    let left = unbegun.filter_map(|it| {
        Some(HandledFileChange::Left(it.run.job, it.run.attempt.task.file.clone()?.name))
    });
    let skips = decision
        .skips
        .iter()
        .filter(|skip| skip.task.is_regular() && lane.job(skip.job).schedule.watch().is_some());
    let skipped =
        skips.filter_map(|skip| Some(HandledFileChange::Taken(skip.job, handled(&skip.task)?)));
    let started = decision.starts.iter().filter_map(|start| match start.attempt.trigger {
        Trigger::File => Some(HandledFileChange::Taken(start.job, handled(&start.attempt.task)?)),
        Trigger::Manual => handled(&start.attempt.task).map(HandledFileChange::Reopened),
        _ => None,
    });
    left.chain(skipped).chain(started).collect()
}
