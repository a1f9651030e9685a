//! What will run when: the reports of `plan` and `next`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::{AbsenceReason, LocalTime, Snapshot};
use crate::host;
use crate::lane::Lane;
use crate::log::counted;
use crate::model::{InstanceId, Job, JobKey, NamedValues, Origin, SkipReason, WaitCause};
use crate::plan::{MeasuredDurations, Plan, PlanTooLong, PlannedRun};
use crate::schedule::{Schedule, Standby};
use crate::settings::Settings;
use crate::time::{Duration, Time, rounded_duration};

/// A shorter wait for a slot is no cause for a warning.
const LATE: Duration = Duration::minutes(1);

#[derive(Serialize, JsonSchema)]
pub struct Forecast {
    pub from: LocalTime,
    pub until: LocalTime,
    pub runs: Vec<ForecastRun>,
    pub instances: Vec<InstanceLoad>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ForecastRun {
    #[serde(serialize_with = "by_name")]
    #[schemars(with = "String")]
    pub job: Arc<Job>,
    pub instance: InstanceId,
    pub scheduled: LocalTime,
    #[serde(flatten)]
    pub extra: Option<ExtraRun>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub start: LocalTime,
    pub end: LocalTime,
    /// When it is due, or else when its pause ends.
    #[serde(skip)]
    pub waits_from: Time,
}

/// What a one-off, or a backfill's run, is for.
#[derive(Serialize, JsonSchema)]
pub struct ExtraRun {
    pub origin: Origin,
    pub from: Option<LocalTime>,
    pub to: LocalTime,
    pub params: NamedValues,
}

#[derive(Serialize, JsonSchema)]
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
    from: Time,
    until: Time,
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

    // The lanes forget a pause once they have played its end.
    let pause_ends: HashMap<_, _> = simulation.lanes.iter().flat_map(pause_ends).collect();
    let (plan, lanes) = (simulation.play(from, until)?, simulation.lanes);
    let local = |time| LocalTime::new(&settings.zone, time);
    let instances = lanes.iter().map(|lane| load(lane, &plan.runs, from, until)).collect();
    let off =
        (!switch_on).then(|| "the switch is off, so nothing starts until `lancio on`".to_owned());
    let stopped =
        stopped.iter().map(|id| format!("instance {id} is stopped, and so not in the plan"));
    let warnings = off
        .into_iter()
        .chain(stopped)
        .chain(lanes.iter().flat_map(|lane| warnings(lane, &plan, &pause_ends)))
        .collect();
    let runs = plan.runs.into_iter().map(
        |PlannedRun { key, job, instance, scheduled, due, window, task, start, end, .. }| {
            ForecastRun {
                waits_from: pause_ends.get(&key).map_or(due, |end| due.max(*end)).min(start),
                job,
                instance,
                scheduled: local(scheduled),
                extra: task.as_ref().filter(|task| !task.is_regular()).map(|task| ExtraRun {
                    origin: task.origin,
                    from: window.from.map(local),
                    to: local(window.to),
                    params: task.params.clone(),
                }),
                file: task.and_then(|task| Some(task.file.as_ref()?.name.to_string())),
                start: local(start),
                end: local(end),
            }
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

/// A job's next start, as far as it can be promised.
pub struct NextStart<'a> {
    pub run: &'a ForecastRun,
    /// The job whose overdue run it waits for.
    pub after: Option<String>,
}

impl Forecast {
    /// Each job's first, but for those that could not begin. The snapshot has observed `now`.
    pub fn next_starts<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        measured: &'a MeasuredDurations,
        now: Time,
    ) -> impl Iterator<Item = NextStart<'a>> {
        let mut seen = HashSet::new();
        self.runs.iter().filter(move |run| seen.insert(&run.job.name)).filter_map(move |run| {
            let (lane, key) = snapshot.find(&run.job.name)?;
            let after = snapshot.overdue_run_ahead(lane, key, measured, now);
            let can_begin = lane.job_state(key).unavailable.is_none() && run.job.defect.is_none();
            can_begin.then_some(NextStart { run, after })
        })
    }
}

fn load(lane: &Lane, runs: &[PlannedRun], from: Time, until: Time) -> InstanceLoad {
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

fn pause_ends(lane: &Lane) -> impl Iterator<Item = (JobKey, Time)> {
    lane.keys().filter_map(|key| Some((key, lane.job_state(key).pause.as_ref()?.until?)))
}

/// Names each job that will wait long for a slot, or be skipped.
fn warnings(lane: &Lane, plan: &Plan, pause_ends: &HashMap<JobKey, Time>) -> Vec<String> {
    let (id, standby) = (lane.instance().id, &lane.instance().standby);
    let mut waits = BTreeMap::<JobKey, (usize, Duration, Option<&WaitCause>)>::new();
    let first_attempts = plan.runs.iter().filter(|run| run.instance == id && !run.is_retry);
    for run in first_attempts.filter(|run| run.start - run.due >= LATE) {
        // Waiting out standby or a pause is what was asked for.
        let pause_end = pause_ends.get(&run.key).copied();
        let free = standby.last_end_within(run.due, run.start).max(pause_end);
        let wait = run.start - free.unwrap_or(run.due).max(run.due);
        if wait >= LATE {
            let (times, longest, cause) = waits.entry(run.key).or_default();
            *times += 1;
            if wait > *longest {
                (*longest, *cause) = (wait, run.waited_for.as_ref());
            }
        }
    }
    let late = waits.into_iter().map(|(key, (times, longest, cause))| {
        let behind = match cause {
            Some(WaitCause::Run { job, .. }) => format!(" with {job}"),
            _ => String::new(),
        };
        let (job, times, longest) = (&lane.job(key).name, counted(times, "time"), rounded_duration(longest));
        let pools = lane
            .job(key)
            .uses
            .iter()
            .map(|it| format!(" or pool {}", it.pool))
            .collect::<Vec<_>>()
            .concat();
        format!(
            "{job} will be late {times}, by up to {longest}, while instance {id}{pools} is busy{behind}"
        )
    });
    let skipped = plan
        .skips
        .iter()
        .filter(|((key, reason), _)| lane.has(*key) && *reason != SkipReason::NotNeeded);
    let skipped = skipped.map(|(&(key, reason), &count): (&(_, SkipReason), _)| {
        let times = counted(count, "time");
        format!("{} will be skipped {times} because {}", lane.job(key).name, reason.words())
    });
    late.chain(skipped).collect()
}

/// The occurrences later than `after` of a schedule that was first seen at `seen`.
pub fn occurrences(schedule: &Schedule, seen: Time, after: Time) -> impl Iterator<Item = Time> {
    std::iter::successors(schedule.next(seen, after), move |time| schedule.next(seen, *time))
}
