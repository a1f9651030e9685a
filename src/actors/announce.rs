//! Turns what an instance has stored into log lines, alerts and pings.

use tracing::{debug, error, info, trace, warn};

use super::node::Node;
use crate::alert::Incident;
use crate::keeper::StoredOutput;
use crate::lane::Lane;
use crate::log;
use crate::model::{
    AnsweredCommand, Attempt, CommandText, Ending, InstanceEvent, Outcome, PendingCommand,
    RecordedEnd,
};
use crate::step::placeholder_job;
use crate::store::{EndedRun, JobStateRow};
use crate::time::{Duration, rounded_duration};

/// How much of a failed run's output its event carries.
const OUTPUT_TAIL_BYTES: u64 = 1_000;

pub(super) fn event(node: &Node, lane: &Lane, event: &InstanceEvent) {
    let (instance, zone) = (lane.instance().id, &node.settings().zone);
    match *event {
        InstanceEvent::RunEnded(ref end) => ended(node, lane, end),
        InstanceEvent::Skipped { ref job, first, count, reason, ref cause } => {
            let scheduled = zone.rfc3339(first);
            let words = cause.as_deref().unwrap_or(reason.words());
            let reason = <&str>::from(reason);
            info!(
                event = "run.skipped",
                job, scheduled, reason, count, "{job} was skipped: {words}"
            );
        }
        InstanceEvent::CycleEnded(took) => {
            debug!(
                event = "cycle.ended",
                duration = took.as_seconds_f64(),
                "a cycle took {}",
                rounded_duration(took)
            );
        }
        InstanceEvent::ClockMistake(time) => {
            node.alerts.report(Incident::ClockMistake { instance, stored: &zone.rfc3339(time) });
        }
        InstanceEvent::LaneStateLost => {
            node.alerts.report(Incident::InstanceUnreadable { instance })
        }
        InstanceEvent::CommandAnswered(ref answered) => answer(answered),
    }
}

pub(super) fn answer(AnsweredCommand { command, answer }: &AnsweredCommand) {
    let PendingCommand {
        id,
        text: CommandText { command, target, argument, params, reason },
        issued_by,
        given_by,
        ..
    } = command;
    match answer {
        Ok(answer) => {
            info!(parent: None, event = "command.done", id, command, target, argument, params, reason, issued_by, given_by, "{answer}");
        }
        Err(why) => {
            warn!(parent: None, event = "command.refused", id, command, target, argument, issued_by, given_by, "refused: {why}");
        }
    }
}

fn ended(node: &Node, lane: &Lane, end: &RecordedEnd) {
    let RecordedEnd { run, job, ending, retry_at, lacked_before, .. } = end;
    // It may have moved to another instance since the commit.
    let configured =
        if lane.has(run.job) { lane.job(run.job).clone() } else { placeholder_job(job.clone()) };
    node.alerts.run_ended(&configured, end);

    let _span = log::run_span(run, job).entered();
    let Ending { outcome, exit_code, signal, records, reason, .. } = ending;
    let lacks = reason.as_ref().filter(|_| *outcome == Outcome::Unavailable);
    match (lacked_before.as_ref(), lacks) {
        (before, Some(reason)) if before != lacks => {
            error!(event = "run.unavailable", "{job} is unavailable: {reason}");
        }
        (Some(_), None) => {
            let instance = run.instance.number();
            info!(parent: None, event = "job.available", instance, job, "{job} is available again");
        }
        _ => {}
    }
    let (event, attempt) = (format!("run.{outcome}"), run.attempt.number);
    let lateness = (ending.started - run.attempt.scheduled).as_seconds_f64();
    let duration = ending.known_duration().map(Duration::as_seconds_f64);
    let file = run.attempt.task.file.as_ref().map(|file| file.name.to_string());
    match outcome {
        Outcome::Unavailable => {}
        Outcome::Skipped => info!(event, reason, file, "{job} {}", ending.words()),
        Outcome::Succeeded => {
            let took = rounded_duration(ending.duration());
            info!(
                event,
                attempt, lateness, duration, records, reason, file, "{job} succeeded in {took}"
            );
        }
        _ => {
            let output = StoredOutput::open(&node.folder, run.id).ok().flatten();
            let output = output.and_then(|output| output.tail(OUTPUT_TAIL_BYTES).ok());
            let retry = retry_at.map(|at| node.settings().zone.rfc3339(at));
            let what = ending.words();
            error!(
                event,
                attempt,
                lateness,
                duration,
                records,
                exit_code,
                signal,
                retry,
                file,
                output,
                "{job} {what}"
            );
        }
    }
}

pub(super) fn reported(lane: &Lane, EndedRun { run, ending, .. }: &EndedRun) {
    let (job, what) = (&lane.job(run.job).name, ending.words());
    info!(parent: log::run_span(run, job), event = "run.reported", "{job} {what}; another node records it");
}

pub(super) fn not_repeated(node: &Node, job: &str, attempt: &Attempt) {
    let scheduled = node.settings().zone.rfc3339(attempt.scheduled);
    warn!(event = "run.not_repeated", job, scheduled, "{job} has already run for this time");
}

pub(super) fn examined(node: &Node, lane: &Lane, states: &[JobStateRow]) {
    if node.log.traces(lane.instance().id) {
        for row in states {
            let (job, decision) = (&lane.job(row.job).name, lane.reason(row.job).name());
            let next = row.next_due.map(|time| node.settings().zone.rfc3339(time));
            trace!(event = "job.examined", job, decision, next, "examined {job}");
        }
    }
}
