//! The jobs of a valid configuration, as lancio understood them.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{
    InstanceId, Job, JobCommand, Parameter, PoolPlaces, PoolUse, QueueWorkers, StepCondition,
};
use crate::pipeline::{GraphJob, Pairing, Records, Timelines};
use crate::schedule::{Schedule, listing};
use crate::settings::LoadedSettings;
use crate::time::{Duration, Time, Zone, exact_duration};

#[derive(Serialize)]
pub struct CheckReport<'a> {
    pub jobs: Vec<CheckedJob<'a>>,
    pub templates: Vec<&'a str>,
    /// The days off of each, in words.
    pub calendars: BTreeMap<&'a str, String>,
    pub standby: Option<String>,
    pub pools: &'a BTreeMap<String, u32>,
    pub queues: Vec<CheckedQueue<'a>>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct CheckedQueue<'a> {
    pub name: &'a str,
    pub workers: usize,
    pub program: &'a str,
    pub retries: u32,
    pub timeout: Option<String>,
    pub rate: Option<String>,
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
    /// The places that it takes of each pool.
    pub uses: PoolPlaces,
    /// Inherited ones too.
    pub params: &'a [Parameter],
    /// The parent whose windows a step takes.
    pub leader: Option<&'a str>,
    /// What a step with several parents needs of each, for its next window.
    pub pairing: Option<String>,
}

pub fn check(
    LoadedSettings { settings, warnings, .. }: &LoadedSettings,
    now: Time,
) -> CheckReport<'_> {
    let (graph, timelines) =
        (&settings.pipelines, Timelines::of(settings.pipelines.jobs(), &Records::default(), now));
    let jobs = settings.jobs.iter().map(|job| CheckedJob {
        name: &job.name,
        id: job.id,
        instance: job.instance,
        command: &job.command,
        description: schedule_words(job, &settings.zone),
        about: job.description.as_deref(),
        enabled: job.enabled,
        tags: &job.tags,
        uses: PoolUse::places_of(&job.uses),
        params: graph.params_of(job),
        leader: graph.get(&job.name).and_then(GraphJob::leader).map(GraphJob::name),
        pairing: graph
            .get(&job.name)
            .and_then(|step| pairing(step, &timelines, &settings.zone, now)),
    });
    CheckReport {
        jobs: jobs.collect(),
        templates: settings.template_names(),
        calendars: settings
            .calendars
            .iter()
            .map(|(name, it)| (name.as_str(), it.to_string()))
            .collect(),
        standby: (!settings.standby.is_never()).then(|| settings.standby.to_string()),
        pools: &settings.pools,
        queues: settings.queues.iter().map(checked_queue).collect(),
        warnings: warnings.iter().map(ToString::to_string).collect(),
    }
}

fn checked_queue(
    QueueWorkers { name, command, terms, rate, .. }: &QueueWorkers,
) -> CheckedQueue<'_> {
    CheckedQueue {
        name,
        workers: terms.workers,
        program: command.template.program(),
        retries: terms.retries,
        timeout: command
            .timeout
            .and_then(|timeout| Duration::from_std(timeout).ok())
            .map(exact_duration),
        rate: rate.as_ref().map(ToString::to_string),
    }
}

fn pairing<'a>(
    step: GraphJob<'a>,
    timelines: &Timelines<'a>,
    zone: &Zone,
    now: Time,
) -> Option<String> {
    let leader = step.leader().filter(|_| step.parents().len() > 1)?;
    let (next, clock) = (timelines.get(step).next(now), |time| zone.wall(time).format("%a %F %T"));
    let own = timelines.own_range(step, next.unwrap_or(now), 0);
    let needs = step.parents().skip(1).map(|link @ (parent, pairing)| match pairing {
        Pairing::Same => format!("{} for the same window", parent.name()),
        Pairing::Untimed => format!("any new success of {}", parent.name()),
        _ => format!("{} for {}", parent.name(), clock(timelines.needed(step, own, link).from)),
    });
    let window =
        next.map_or("each of its runs".into(), |next| format!("its run for {}", clock(next)));
    Some(format!(
        "{} leads, and {window} goes with {}",
        leader.name(),
        listing(&needs.collect::<Vec<_>>())
    ))
}

pub fn schedule_words(job: &Job, zone: &Zone) -> String {
    let parents = job.schedule.parents();
    let workdays = job.workdays.as_ref().filter(|_| matches!(job.schedule, Schedule::Cooldown(_)));
    let workdays = workdays.map(|it| format!(", on the workdays of {}", it.calendar.name));
    let delay =
        (!job.delay.is_zero()).then(|| format!(", spread by {}", exact_duration(job.delay)));
    let words = match job.when {
        StepCondition::Success => {
            job.schedule.words(zone) + &workdays.or(delay).unwrap_or_default()
        }
        StepCondition::Failure => format!("after a failure of {}", parents.join(" or ")),
        StepCondition::Always => format!("after {}, whatever the outcome", listing(parents)),
    };
    match (job.on_start, words) {
        (true, _) if job.schedule == Schedule::Manual => "after each boot".into(),
        (true, words) => format!("{words}, and after each boot"),
        (false, words) => words,
    }
}
