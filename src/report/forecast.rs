//! What will run when: the reports of `plan` and `next`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::{AbsenceReason, LocalTime, Snapshot, counted};
use crate::host;
use crate::lane::Lane;
use crate::model::{InstanceId, Job, JobKey, NamedValues, Origin, SkipReason};
use crate::plan::{MeasuredDurations, Plan, PlanTooLong, PlannedRun};
use crate::schedule::{Schedule, Standby};
use crate::settings::Settings;
use crate::time::{Duration, Time, roughly};

/// A shorter wait for a slot is no cause for a warning.
const LATE: Duration = Duration::minutes(1);

#[derive(Serialize)]
pub struct Forecast {
    pub from: LocalTime,
    pub until: LocalTime,
    pub runs: Vec<ForecastRun>,
    pub instances: Vec<InstanceLoad>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct ForecastRun {
    #[serde(serialize_with = "by_name")]
    pub job: Arc<Job>,
    pub instance: InstanceId,
    pub scheduled: LocalTime,
    #[serde(flatten)]
    pub extra: Option<ExtraRun>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub start: LocalTime,
    pub end: LocalTime,
}

/// What a one-off, or a backfill's run, is for.
#[derive(Serialize)]
pub struct ExtraRun {
    pub origin: Origin,
    pub from: Option<LocalTime>,
    pub to: LocalTime,
    pub params: NamedValues,
}

#[derive(Serialize)]
pub struct InstanceLoad {
    pub id: InstanceId,
    pub name: Option<String>,
    /// None for unlimited.
    pub concurrency: Option<usize>,
    pub runs: usize,
    pub busy_seconds: f64,
    /// The share of its slots' time in use; for an unlimited one, the mean number of runs.
    pub load: f64,
    #[serde(skip)]
    pub standby: Standby,
}

fn by_name<S: serde::Serializer>(job: &Arc<Job>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&job.name)
}

/// Plays the lanes forward from `now`, and reports the runs that start from `from` to `until`.
pub fn forecast(
    settings: &Settings,
    snapshot: Snapshot,
    measured: &MeasuredDurations,
    now: Time,
    (from, until): (Time, Time),
) -> Result<Forecast, PlanTooLong> {
    let (switch_on, absences) = (snapshot.switch_on, snapshot.absences.iter());
    let stopped: Vec<_> =
        absences.filter(|(_, why)| **why == AbsenceReason::Stopped).map(|(id, _)| *id).collect();
    let mut simulation =
        snapshot.into_plan(measured, |lane| !stopped.contains(&lane.instance().id), now);
    let boot = host::boot_id().unwrap_or_default();
    for lane in &mut simulation.lanes {
        lane.booted(&boot, now);
    }

    let (plan, lanes) = (simulation.play((from, until))?, simulation.lanes);
    let local = |time| LocalTime::new(&settings.zone, time);
    let instances = lanes.iter().map(|lane| load(lane, &plan.runs, (from, until))).collect();
    let off =
        (!switch_on).then(|| "the switch is off, so nothing starts until `lancio on`".to_owned());
    let stopped =
        stopped.iter().map(|id| format!("instance {id} is stopped, and so not in the plan"));
    let warnings = off
        .into_iter()
        .chain(stopped)
        .chain(lanes.iter().flat_map(|lane| warnings(lane, &plan)))
        .collect();
    let runs = plan.runs.into_iter().map(
        |PlannedRun { job, instance, scheduled, task, start, end, .. }| ForecastRun {
            job,
            instance,
            scheduled: local(scheduled),
            extra: (!task.is_regular()).then(|| ExtraRun {
                origin: task.origin,
                from: task.window.from.map(local),
                to: local(task.window.to),
                params: task.params.clone(),
            }),
            file: task.file.as_ref().map(|file| file.name.to_string()),
            start: local(start),
            end: local(end),
        },
    );
    Ok(Forecast {
        from: local(from),
        until: local(until),
        runs: runs.collect(),
        instances,
        warnings,
    })
}

fn load(lane: &Lane, runs: &[PlannedRun], (from, until): (Time, Time)) -> InstanceLoad {
    let instance = lane.instance();
    let runs = runs.iter().filter(|run| run.instance == instance.id);
    let busy: Duration = runs.clone().map(|run| run.end.min(until) - run.start).sum();
    let slots = instance.concurrency.slots();
    let capacity = (until - from).as_seconds_f64()
        * f64::from(slots.map_or(1, |n| u32::try_from(n).unwrap_or(1)));
    InstanceLoad {
        id: instance.id,
        name: instance.name.clone(),
        concurrency: slots,
        runs: runs.count(),
        busy_seconds: busy.as_seconds_f64(),
        load: busy.as_seconds_f64() / capacity,
        standby: instance.standby.clone(),
    }
}

/// Names each job that will wait long for a slot, or be skipped.
fn warnings(lane: &Lane, plan: &Plan) -> Vec<String> {
    let (id, standby) = (lane.instance().id, &lane.instance().standby);
    let mut waits = BTreeMap::<JobKey, (usize, Duration)>::new();
    let first_attempts = plan.runs.iter().filter(|run| run.instance == id && !run.is_retry);
    for run in first_attempts.filter(|run| run.start - run.due >= LATE) {
        // Waiting out standby or a pause is what was asked for.
        let pause_end = lane.job_state(run.key).pause.as_ref().and_then(|pause| pause.until);
        let free = standby.last_end_within(run.due, run.start).max(pause_end);
        let wait = run.start - free.unwrap_or(run.due).max(run.due);
        if wait >= LATE {
            let (times, longest) = waits.entry(run.key).or_default();
            (*times, *longest) = (*times + 1, wait.max(*longest));
        }
    }
    let late = waits.into_iter().map(|(key, (times, longest))| {
        let (job, times, longest) = (&lane.job(key).name, counted(times, "time"), roughly(longest));
        let pools = lane
            .job(key)
            .uses
            .iter()
            .map(|it| format!(" or pool {}", it.pool))
            .collect::<Vec<_>>()
            .concat();
        format!(
            "{job} will be late {times}, by up to {longest}, while instance {id}{pools} is busy"
        )
    });
    let skipped = plan
        .skips
        .iter()
        .filter(|((key, reason), _)| lane.has(*key) && *reason != SkipReason::NotNeeded);
    let skipped = skipped.map(|(&(key, reason), &count): (&(_, SkipReason), _)| {
        let times = counted(usize::try_from(count).unwrap_or(usize::MAX), "time");
        format!("{} will be skipped {times} because {}", lane.job(key).name, reason.words())
    });
    late.chain(skipped).collect()
}

/// The occurrences later than `after` of a schedule that was first seen at `seen`.
pub fn occurrences(schedule: &Schedule, seen: Time, after: Time) -> impl Iterator<Item = Time> {
    std::iter::successors(schedule.next(seen, after), move |time| schedule.next(seen, *time))
}
