//! `backfill` and its cancelling, which concern the jobs of several instances at once.

use std::collections::BTreeSet;

use crate::model::{
    Attempt, BackfillArguments, Origin, Request, RequestId, RequestQueue, StepCondition, Task,
    Trigger,
};
use crate::pipeline::{BackfillPlan, BackfillWindow, GraphJob, PipelineGraph, RecordSource};
use crate::schedule::listing;
use crate::settings::Settings;
use crate::store::{BackfillChange, CancelledBackfill, PendingBackfill};
use crate::time::Time;

/// `graph` is [`Settings::graph_with`] the order's jobs. The inner error is the reason for refusing.
pub async fn plan_backfill<'a, S: RecordSource>(
    source: &S,
    settings: &Settings,
    graph: &'a PipelineGraph,
    order: &BackfillArguments,
    now: Time,
) -> Result<Result<BackfillPlan<'a>, String>, S::Error> {
    match order.jobs.iter().find(|name| graph.get(name).is_none()) {
        Some(name) => Ok(Err(settings.no_such_job(name, true))),
        None => BackfillPlan::of(source, graph, order, now, settings.history).await,
    }
}

/// The requests to store for the command with that id, and its answer.
pub fn start_backfill(plan: &BackfillPlan, command: i64, now: Time) -> (BackfillChange, String) {
    let span = |(job, BackfillWindow { window, goes_first }): (GraphJob, _)| {
        let task = Task { command: Some(command), ..Task::of(window, Origin::Backfill) };
        let request =
            Request { goes_first, ..Request::new(Attempt::first(now, Trigger::Backfill, task)) };
        (job.name().to_owned(), RequestId::by_window(RequestQueue::Backfill, window), request)
    };
    let change =
        BackfillChange { spans: plan.spans().map(span).collect(), ..BackfillChange::default() };
    (change, plan.summary())
}

/// Drops the backfills that have windows left for the job or its later steps. A step that cleans up
/// keeps the windows that were begun.
pub fn cancel_backfill(
    job: GraphJob,
    spans: &[PendingBackfill],
) -> Result<(BackfillChange, String), String> {
    let later: BTreeSet<_> = job.downstream().into_iter().map(GraphJob::name).collect();
    let commands: BTreeSet<_> =
        spans.iter().filter(|it| later.contains(&*it.job)).map(|it| it.command).collect();
    let left: BTreeSet<_> = spans
        .iter()
        .filter(|it| commands.contains(&it.command))
        .map(|it| (&*it.job, it.command))
        .collect();
    let (mut change, mut names) = (BackfillChange::default(), Vec::new());
    for job in job.pipeline() {
        for &(name, command) in left.range((job.name(), i64::MIN)..=(job.name(), i64::MAX)) {
            let cleans_up = job.job().when != StepCondition::Success;
            let before = if cleans_up { job.upstream() } else { BTreeSet::new() };
            // Another root's occurrence for a window may come before that window's end.
            let has_other_root = before.iter().any(|it| it.root() != job.root());
            let gap = job.root().job().schedule.mean_gap().filter(|_| has_other_root);
            let begun_by =
                before.into_iter().filter(|it| *it != job).map(|it| it.name().into()).collect();
            change.cancelled.push(CancelledBackfill {
                job: name.into(),
                command,
                begun_by,
                reach: gap.unwrap_or_default() / 2,
            });
            names.push(name.to_owned());
        }
    }
    names.dedup();
    if names.is_empty() {
        return Err(format!("{} has no backfill left to cancel", job.name()));
    }
    let answer = format!(
        "the rest of the backfill of {} is dropped; runs that have begun go on",
        listing(&names)
    );
    Ok((change, answer))
}
