//! Which part of the history the waiting windows can still need.

use std::collections::{BTreeSet, HashMap};

use super::{GraphJob, PipelineGraph, Records, Timelines};
use crate::model::RunId;
use crate::time::{TICK, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NeededHistory {
    /// Some step has not heard of the rows after this one.
    pub after: Option<RunId>,
    /// The windows that end then or later.
    pub since: Option<Time>,
}

impl NeededHistory {
    pub fn has(self, run: RunId, to: Time) -> bool {
        self.after.is_some_and(|after| run >= after) || self.since.is_some_and(|since| to >= since)
    }
}

/// `records` has every job of the graph, and `requested` the earliest end of a window that each has a request for.
pub fn needed_history<'a>(
    graph: &'a PipelineGraph,
    records: &Records,
    requested: &HashMap<String, Time>,
    now: Time,
) -> HashMap<&'a str, NeededHistory> {
    let timelines = Timelines::of(graph.jobs(), records, now);
    let state_of = |job: GraphJob| records.of(job.name()).state.as_deref();
    let slowest_cursor = |job: GraphJob| {
        let cursors =
            job.children().filter_map(|child| state_of(child)?.heard.get(job.name()).copied());
        cursors
            .min()
            .filter(|cursor| records.of(job.name()).last().is_some_and(|run| run.is_after(*cursor)))
    };
    let earliest = |job: GraphJob| {
        let (state, open) = (state_of(job), records.of(job.name()).open());
        let retry = state.and_then(|state| Some(state.retry.as_ref()?.attempt.task.window.first));
        let owed = state.and_then(|state| Some(state.owed?.first));
        // An occurrence can pass unseen while nobody runs its instance.
        let unseen = state
            .filter(|state| !state.disabled && job.root() == job)
            .and_then(|state| timelines.get(job).next(state.cursor))
            .filter(|next| *next <= now);
        let unheard = slowest_cursor(job).map(|cursor| cursor.to);
        let waiting = [
            requested.get(job.name()).copied(),
            open.map(|run| run.task.window.first),
            retry,
            owed,
            state.and_then(|state| state.overlapped),
            unseen,
            unheard,
        ];
        waiting.into_iter().flatten().min()
    };
    let (mut needed, mut seen) = (HashMap::new(), BTreeSet::new());
    for job in graph.jobs() {
        if seen.contains(&job) {
            continue;
        }
        let pipeline = job.pipeline();
        let earliest = pipeline.iter().copied().filter_map(earliest).min();
        // A window reaches back to the occurrence before it, of the job that occurs most seldom.
        let roots: BTreeSet<_> = pipeline.iter().map(|job| job.root()).collect();
        let before =
            |time| roots.iter().filter_map(|root| timelines.get(*root).latest(time - TICK)).min();
        let since = earliest.map(|time| before(time).filter(|_| roots.len() > 1).unwrap_or(time));
        for job in &pipeline {
            needed.insert(
                job.name(),
                NeededHistory { after: slowest_cursor(*job).map(|cursor| cursor.run), since },
            );
        }
        seen.extend(pipeline);
    }
    needed
}
