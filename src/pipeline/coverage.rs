//! Which windows already have their runs, so that a backfill can leave them out.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use super::standing::{Standing, is_to_come, settled};
use super::{GraphJob, Lookup, Pairing, RecordSource, RunRecord, Timelines, WindowRange};
use crate::time::{TICK, Time};

/// Other readers get their turn between two lookups.
const RANGES_PER_LOOKUP: usize = 250;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    Lacking,
    Succeeded,
    /// A run of it, or of its leader, is going or waits.
    OnItsWay,
    /// Runs under an earlier schedule have covered its time, but no step can go by those.
    UnderAnotherSchedule,
    InAnotherBackfill,
}

/// Of the windows in scope, and of all that those could need.
pub(super) async fn coverage<'a, S: RecordSource>(
    source: &S,
    scope: &BTreeSet<(GraphJob<'a>, Time)>,
    timelines: &Timelines<'a>,
) -> Result<BTreeMap<(GraphJob<'a>, WindowRange), Coverage>, S::Error> {
    let mut unvisited: Vec<_> =
        scope.iter().map(|&(job, to)| (job, timelines.own_range(job, to, 0))).collect();
    let (mut ranges, mut coverage) = (BTreeSet::new(), BTreeMap::new());
    while let Some((job, range)) = unvisited.pop() {
        if ranges.insert((job, range)) {
            unvisited.extend(needs(job, timelines.own_range(job, range.from, 0), timelines));
        }
    }
    for part in Vec::from_iter(ranges).chunks(RANGES_PER_LOOKUP) {
        let mut lookup = Lookup::default();
        // Each window's beginning and end, which two runs of an earlier schedule may have covered.
        let ends = |job, range: WindowRange| {
            let before = timelines.get(job).latest(range.from - TICK).unwrap_or(range.from);
            let earlier = WindowRange { from: before + TICK, until: range.from + TICK, ..range };
            [earlier, range].map(|range| WindowRange { is_one_window: false, ..range })
        };
        for &(job, range) in part {
            lookup.job(job.name()).extend([range, ends(job, range)[0]]);
        }
        let records = source.records(&lookup).await?;
        for &(job, range) in part {
            let own = records.borrow().of(job.name());
            let (standing, ends) = (settled(job, own, range), ends(job, range));
            let reaches_back = |run: &RunRecord| run.task.window.from < Some(ends[0].from);
            let has_run =
                standing.success().is_some_and(|it| !range.is_one_window || reaches_back(it))
                    || matches!(standing, Standing::NotNeeded(_));
            let [first, last] = ends.map(|range| settled(job, own, range).success());
            let was_covered = range.is_one_window
                && standing.run().is_none()
                && first.zip(last).is_some_and(|(first, last)| {
                    reaches_back(first) && first.task.window.reaches(last.task.window)
                });
            let of_leader = job.leader().and_then(|leader| coverage.get(&(leader, range)));
            let state = match own.request(range, true) {
                Some(_) => Coverage::InAnotherBackfill,
                None if own.has_pending(range, false) => Coverage::OnItsWay,
                None if has_run => Coverage::Succeeded,
                // It is past, but held back by a `spread`.
                None if job == job.root() && is_to_come(timelines.get(job), own, range) => {
                    Coverage::OnItsWay
                }
                None if of_leader == Some(&Coverage::OnItsWay) => Coverage::OnItsWay,
                None if was_covered => Coverage::UnderAnotherSchedule,
                None => Coverage::Lacking,
            };
            coverage.insert((job, range), state);
        }
    }
    Ok(coverage)
}

/// What the step's window needs of each parent that has windows.
pub(super) fn needs<'a>(
    step: GraphJob<'a>,
    own: WindowRange,
    timelines: &Timelines<'a>,
) -> impl Iterator<Item = (GraphJob<'a>, WindowRange)> {
    let timed = step.parents().filter(|(_, pairing)| *pairing != Pairing::Untimed);
    timed.map(move |link| (link.0, timelines.needed(step, own, link)))
}
