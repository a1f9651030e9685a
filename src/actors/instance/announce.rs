//! What an instance logs.

use tracing::{debug, error, info, trace, warn};

use crate::actors::node::Node;
use crate::alert::Incident;
use crate::keeper::StoredOutput;
use crate::lane::{Decision, Lane};
use crate::model::{Ending, OpenRun, Outcome, Skip};
use crate::store::{EndedRun, NewRun};
use crate::time::{Duration, Zone, roughly};

/// How much of a failed run's output its event carries.
const OUTPUT_TAIL_BYTES: u64 = 1_000;

pub(super) fn holding(lane: &Lane, is_held: bool, was_held: Option<bool>) {
    let (instance, jobs) = (lane.instance().id.number(), lane.keys().count());
    match (was_held == Some(true), is_held) {
        (false, true) => {
            info!(event = "instance.started", instance, jobs, "instance {instance} has started")
        }
        (true, false) => warn!(
            event = "instance.lost",
            instance, "this node's lease on instance {instance} ran out"
        ),
        _ => {}
    }
}

pub(super) fn reported(lane: &Lane, EndedRun { run, ending, .. }: &EndedRun) {
    let (instance, job) = (run.instance.number(), &lane.job(run.job).name);
    info!(
        event = "run.reported",
        instance,
        job,
        run = run.id.0,
        "{job} {}; another node records it",
        ending.words()
    );
}

/// Called once the decision is stored, so that nothing is logged twice.
pub(super) fn decision(
    node: &Node,
    lane: &Lane,
    zone: &Zone,
    ended: &[EndedRun],
    decision: &Decision,
) {
    let id = lane.instance().id;
    if let Some(time) = decision.clock_mistake {
        node.alerts.report(Incident::ClockMistake { instance: id, stored: &zone.rfc3339(time) });
    }
    for run in ended {
        ending(node, lane, zone, run);
    }
    decision.skips.iter().for_each(|skip| skipped(lane, zone, skip));
    for cycle in &decision.cycles {
        let (instance, duration) = (id.number(), (cycle.end - cycle.start).as_seconds_f64());
        debug!(
            event = "cycle.ended",
            instance,
            duration,
            "a cycle took {}",
            roughly(cycle.end - cycle.start)
        );
    }
    if node.log.traces(id) {
        for &key in &decision.changed {
            let (instance, job, reason) = (id.number(), &lane.job(key).name, lane.reason(key));
            let next = lane.next_due(key).map(|time| zone.rfc3339(time));
            trace!(
                event = "job.examined",
                instance,
                job,
                decision = reason.name(),
                next,
                "examined {job}"
            );
        }
    }
}

fn ending(node: &Node, lane: &Lane, zone: &Zone, EndedRun { run, ending, .. }: &EndedRun) {
    let (instance, job) = (run.instance.number(), &lane.job(run.job).name);
    let (attempt, lateness) =
        (run.attempt.number, (ending.started - run.attempt.scheduled).as_seconds_f64());
    let duration = ending.known_duration().map(Duration::as_seconds_f64);
    let took = roughly(ending.duration());
    let Ending { outcome, exit_code, signal, records, reason, .. } = ending;
    let (event, run_id) = (format!("run.{outcome}"), run.id.0);
    node.alerts.run_ended(lane.job(run.job), run.id, ending, lane.is_retrying(run.job));
    match outcome {
        Outcome::Unavailable => {}
        Outcome::Succeeded => {
            info!(
                event,
                instance,
                job,
                run = run_id,
                attempt,
                lateness,
                duration,
                records,
                reason,
                "{job} succeeded in {took}"
            );
        }
        _ => {
            let output = StoredOutput::open(&node.folder, run.id).ok().flatten();
            let output = output.and_then(|output| output.tail(OUTPUT_TAIL_BYTES).ok());
            let retry = lane.job_state(run.job).retry.map(|retry| zone.rfc3339(retry.at));
            let what = ending.words();
            error!(
                event,
                instance,
                job,
                run = run_id,
                attempt,
                lateness,
                duration,
                records,
                exit_code,
                signal,
                retry,
                output,
                "{job} {what}"
            );
        }
    }
}

/// Only when it changes, which takes the state from before the ending.
pub(super) fn unavailability(lane: &Lane, run: &OpenRun, ending: &Ending) {
    let (instance, job) = (run.instance.number(), &lane.job(run.job).name);
    let lacks = ending.reason.as_ref().filter(|_| ending.outcome == Outcome::Unavailable);
    let state = lane.job_state(run.job);
    // What was found before any run has only been a warning.
    match (state.last_end.and(state.unavailable.as_ref()), lacks) {
        (before, Some(reason)) if before != lacks => {
            error!(
                event = "run.unavailable",
                instance,
                job,
                run = run.id.0,
                "{job} is unavailable: {reason}"
            );
        }
        (Some(_), None) => {
            info!(event = "job.available", instance, job, "{job} is available again");
        }
        _ => {}
    }
}

fn skipped(lane: &Lane, zone: &Zone, skip: &Skip) {
    let (instance, job) = (lane.instance().id.number(), &lane.job(skip.job).name);
    let (scheduled, reason) = (zone.rfc3339(skip.first), <&str>::from(skip.reason));
    let (count, words) = (skip.count, skip.reason.words());
    info!(
        event = "run.skipped",
        instance, job, scheduled, reason, count, "{job} was skipped: {words}"
    );
}

pub(super) fn repeat_refused(lane: &Lane, zone: &Zone, start: &NewRun) {
    let (instance, job) = (lane.instance().id.number(), &lane.job(start.job).name);
    let scheduled = zone.rfc3339(start.attempt.scheduled);
    warn!(
        event = "run.not_repeated",
        instance, job, scheduled, "{job} has already run for this time"
    );
}
