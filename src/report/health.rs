//! Whatever keeps lancio from its work, for a monitor to ask about.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::presence::silence_cause;
use super::{AbsenceReason, Snapshot};
use crate::lane::{Lane, Reason};
use crate::log::counted;
use crate::model::{HealthProblem, HeldUp, OpenRun};
use crate::settings::Settings;
use crate::store::{self, StoreError};
use crate::time::{Time, rounded_duration};

#[derive(Serialize, JsonSchema)]
pub struct HealthReport {
    pub healthy: bool,
    pub problems: Vec<String>,
    /// Those of the problems that are about one job, by its name.
    #[serde(skip)]
    pub of_jobs: HashMap<String, String>,
}

/// A store that cannot be read is one more problem.
pub fn health(settings: &Settings, snapshot: store::Result<Snapshot>, now: Time) -> HealthReport {
    let problems = snapshot
        .as_ref()
        .map_or_else(|_| settings.folder().health_problems(), |it| it.problems.clone());
    let of_one_job = |problem: &HealthProblem| match &problem.holds_up {
        HeldUp::Jobs(jobs) if jobs.len() == 1 => Some((jobs[0].clone(), problem.text.clone())),
        _ => None,
    };
    let mut of_jobs: HashMap<_, _> = problems.iter().filter_map(of_one_job).collect();
    let mut said = std::collections::HashSet::new();
    let texts = problems.into_iter().map(|problem| problem.text);
    let mut problems: Vec<_> = texts.filter(|text| said.insert(text.clone())).collect();
    match snapshot {
        Ok(mut snapshot) => {
            snapshot.observe(now);
            problems.extend(absences(settings, &snapshot, now));
            let lost = snapshot
                .cluster
                .nodes
                .iter()
                .filter(|node| node.lease.until <= snapshot.cluster.now);
            problems
                .extend(lost.map(|node| format!("node {} is lost: its lease ran out", node.name)));
            let mut runs: Vec<_> = snapshot.open_runs.values().collect();
            runs.sort_by_key(|run| run.id);
            for run in runs {
                let problem = problem_with(run, &snapshot, now);
                of_jobs.extend(snapshot.names.get(&run.job).cloned().zip(problem.clone()));
                problems.extend(problem);
            }
        }
        Err(StoreError::Conflict(cause)) => problems.push(cause),
        Err(cause) => problems.push(format!("cannot read the {cause}")),
    }
    HealthReport { healthy: problems.is_empty(), problems, of_jobs }
}

fn absences(settings: &Settings, snapshot: &Snapshot, now: Time) -> Vec<String> {
    if snapshot
        .lanes
        .iter()
        .all(|lane| snapshot.absences.get(&lane.instance().id) == Some(&AbsenceReason::NoDaemon))
    {
        return vec!["no daemon is running, so no instance has a heartbeat".into()];
    }
    let problem = |lane: &Lane| {
        let id = lane.instance().id;
        let row = snapshot.instances.get(&id);
        let node = row.and_then(|row| row.node.as_deref()).unwrap_or_default();
        let last = row.and_then(|row| row.heartbeat);
        let silence = last.map_or("has had no heartbeat yet".into(), |last| {
            format!("has had no heartbeat for {}", rounded_duration(now - last))
        });
        match snapshot.absences.get(&id)? {
            AbsenceReason::Stopped | AbsenceReason::Draining => None,
            // A site that runs a process per instance starts none for an empty one.
            AbsenceReason::NoDaemon if lane.keys().next().is_none() => None,
            AbsenceReason::NoDaemon => {
                Some(format!("instance {id} has no daemon, and so no heartbeat"))
            }
            AbsenceReason::Silent => {
                Some(format!("instance {id} {silence}{}", silence_cause(&settings.folder(), id)))
            }
            AbsenceReason::NodeLost => {
                Some(format!("instance {id} {silence}: its node {node} is lost"))
            }
        }
    };
    snapshot.lanes.iter().filter_map(problem).collect()
}

fn problem_with(run: &OpenRun, snapshot: &Snapshot, now: Time) -> Option<String> {
    let name = snapshot.names.get(&run.job)?;
    if snapshot.is_on_silent_host(run) {
        // That is among the snapshot's problems.
        return None;
    }
    let job = snapshot.lanes.iter().find(|lane| lane.has(run.job))?.job(run.job);
    if now - run.started <= job.stuck_after {
        return None;
    }
    let is_held_up = |lane: &Lane, key| match lane.reason(key) {
        Reason::WaitingForParents { parents, .. } => parents.contains(name),
        reason => super::snapshot::lacks_place_of(lane, &reason, run.id, run.instance),
    };
    let held_up: usize = snapshot
        .lanes
        .iter()
        .map(|lane| lane.keys().filter(|key| is_held_up(lane, *key)).count())
        .sum();
    let (age, others) = (rounded_duration(now - run.started), counted(held_up, "job"));
    (held_up > 0)
        .then(|| format!("{name} is stuck: run {} has lasted {age}, and holds up {others}", run.id))
}
