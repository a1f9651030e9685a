//! The windows that a parent's new rows give a step to look at.

use super::{GraphJob, JobRecords, Pairing, Records, RunRecord, Timelines, WindowRange};
use crate::model::{Origin, ParentCursor, RunId, SkipReason, Task, Window};
use crate::time::Time;

/// Where a step begins to follow a parent. `count` is that of the parent's successes when the step
/// last ran, which only a step of the first release has without a cursor.
pub fn first_cursor(parent: &JobRecords, count: Option<u64>) -> ParentCursor {
    let (successes, success) = (parent.successes(), parent.success(WindowRange::ALL));
    let unheard = success.filter(|_| count.is_some_and(|count| successes.is_news_since(count)));
    let run = match unheard.or(parent.open()) {
        Some(run) => RunId(run.id.0 - 1),
        None => parent.last().map_or(RunId(0), |run| run.id),
    };
    let latest = parent.latest(WindowRange::ALL).map(|run| run.task.window.to);
    ParentCursor { run, to: latest.unwrap_or_default() }
}

/// Each of the leader's rows gives its window. Another parent's does only if somebody asked for that
/// run. `leader_to` ends the leader's latest regular window. A row of skips may be known up to `heard`.
pub fn tasks_after<'a>(
    step: GraphJob<'a>,
    (parent, pairing): (GraphJob<'a>, Pairing),
    run: &RunRecord,
    heard: ParentCursor,
    leader_to: Time,
    now: Time,
    timelines: &Timelines<'a>,
) -> Vec<Task> {
    let (timeline, Task { origin, variant, command, .. }) = (timelines.get(step), &*run.task);
    let mut window = run.task.window;
    if run.task.lacks_window {
        window = timelines.get(parent).window_at(window.to);
    } else if run.id == heard.run {
        let first = timelines.get(parent).next(heard.to).unwrap_or(window.to).min(window.to);
        window = Window { from: window.from.and(Some(heard.to)), first, ..window };
    }
    let windows = match pairing {
        _ if !run.concerns_steps() => Vec::new(),
        _ if step.leader() == Some(parent) => vec![window],
        _ if *origin == Origin::Schedule => Vec::new(),
        Pairing::Same => vec![window],
        Pairing::Untimed
            if *origin == Origin::Trigger && step.root().job().schedule.watch().is_none() =>
        {
            vec![timeline.window_at(leader_to)]
        }
        Pairing::Nearest | Pairing::Latest if *variant == 0 => {
            let ends = timelines.served(step, (parent, pairing), window.to).into_iter();
            ends.filter(|end| *end <= now).map(|end| timeline.window_at(end)).collect()
        }
        _ => Vec::new(),
    };
    let inherited =
        (pairing == Pairing::Same).then(|| (run.task.params.clone(), run.task.file.clone()));
    let (params, file) = inherited.unwrap_or_default();
    let task = Task {
        origin: *origin,
        params,
        file,
        variant: *variant,
        command: *command,
        ..Task::default()
    };
    windows.into_iter().map(|window| Task { window, ..task.clone() }).collect()
}

/// Whether the parent's latest row within the range will yet become a request of the step.
/// None if the step does not say what it has heard, as one of the first release.
pub(super) fn is_unheard(
    step: GraphJob,
    (parent, range): (GraphJob, WindowRange),
    records: &Records,
) -> Option<bool> {
    let is_leader = step.leader() == Some(parent);
    let matters = |run: &&RunRecord| match run.task.origin {
        // These give no request, but may stand in front of a row that does.
        Origin::Backfill => is_leader,
        _ if run.skipped == Some(SkipReason::Overlap) => is_leader,
        origin => run.concerns_steps() && (is_leader || origin != Origin::Schedule),
    };
    let Some(run) = records.of(parent.name()).latest(range).filter(matters) else {
        return Some(false);
    };
    Some(run.is_after(*records.of(step.name()).state.as_ref()?.heard.get(parent.name())?))
}
