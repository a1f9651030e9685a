//! How far a pipeline has got with its windows.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use super::news::is_unheard;
use super::standing::{is_to_come, settled};
use super::{GraphJob, Lookup, RecordSource, RunRecord, Timelines, WindowRange};
use crate::model::{NamedValues, Window};
use crate::time::{Duration, TICK, Time, whole_second};

pub struct StepProgress<'a> {
    pub job: GraphJob<'a>,
    /// The end of its own window that goes with the one in question. A job with no schedule may have none.
    pub to: Option<Time>,
    /// The row that counts for the window: the open run, if there is one.
    pub run: Option<RunRecord>,
    /// It is running or waits, or a job before it does.
    pub is_pending: bool,
}

/// The job's last windows up to `time`, the latest first. Without a periodic schedule, only the history knows them.
pub async fn latest_windows<'a, S: RecordSource>(
    source: &S,
    job: GraphJob<'a>,
    values: &NamedValues,
    time: Time,
    count: usize,
    timelines: &Timelines<'a>,
) -> Result<Vec<Window>, S::Error> {
    let timeline = timelines.get(job);
    if timeline.is_periodic() {
        let ends = std::iter::successors(timeline.latest(time), |end| timeline.latest(*end - TICK));
        return Ok(ends.take(count).map(|end| timeline.window(end, end)).collect());
    }
    let runs = latest_runs(source, job.root(), values, time, count).await?;
    Ok(runs.iter().map(|run| run.task.window).collect())
}

/// Of a root without a periodic schedule, one for each of its last windows up to `time`.
pub async fn latest_runs<S: RecordSource>(
    source: &S,
    root: GraphJob<'_>,
    values: &NamedValues,
    time: Time,
    count: usize,
) -> Result<Vec<RunRecord>, S::Error> {
    // Such a window ends on a microsecond, and people write seconds.
    let mut through =
        if time == whole_second(time) { time + Duration::seconds(1) - TICK } else { time };
    let (mut runs, variant, root) = (Vec::new(), root.variant_with(values), root.name());
    while runs.len() < count {
        let (range, mut lookup) =
            (WindowRange { variant, ..WindowRange::ALL.through(through) }, Lookup::default());
        lookup.job(root).insert(range);
        let records = source.records(&lookup).await?;
        let Some(run) = records.borrow().of(root).latest(range) else { break };
        runs.push(run.clone());
        through = run.task.window.first - TICK;
    }
    Ok(runs)
}

/// For each of the job's windows, those of `jobs` that go with it, parents first.
pub async fn survey<'a, S: RecordSource>(
    source: &S,
    job: GraphJob<'a>,
    values: &NamedValues,
    windows: &[Window],
    jobs: &BTreeSet<GraphJob<'a>>,
    timelines: &Timelines<'a>,
) -> Result<Vec<Vec<StepProgress<'a>>>, S::Error> {
    let around = |window: &Window| {
        let own = timelines.own_range(job, window.to, job.variant_with(values));
        let mut ranges = timelines.ranges_around((job, own), jobs);
        for (other, range) in ranges.iter_mut().filter(|(it, _)| it.root() == job.root()) {
            range.variant = other.variant_with(values);
        }
        ranges
    };
    let (all, mut lookup): (Vec<_>, _) = (windows.iter().map(around).collect(), Lookup::default());
    for (job, range) in all.iter().flatten() {
        lookup.job(job.name()).insert(*range);
    }
    let records = source.records(&lookup).await?;
    let records = records.borrow();
    let progress = |ranges: &BTreeMap<GraphJob<'a>, WindowRange>| {
        let mut steps = BTreeMap::<_, StepProgress>::new();
        for (&job, &range) in ranges {
            let to = range.occurrence();
            let own = records.of(job.name());
            let standing = settled(job, own, range);
            // Of a parent that occurs often, later runs than the one that counts do not matter.
            let range = standing.success().map_or(range, |run| range.through(run.task.window.to));
            let is_behind = |(parent, _)| {
                steps.get(&parent).is_some_and(|step| {
                    step.is_pending
                        || is_unheard(job, (parent, ranges[&parent]), records) == Some(true)
                })
            };
            let is_ahead = !job.job().is_step()
                && standing.run().is_none()
                && is_to_come(timelines.get(job), own, range);
            let is_pending =
                is_ahead || own.has_pending(range, true) || job.parents().any(is_behind);
            steps.insert(job, StepProgress { job, to, run: standing.run().cloned(), is_pending });
        }
        steps.into_values().collect()
    };
    Ok(all.iter().map(progress).collect())
}
