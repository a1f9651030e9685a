//! Works out the runs of a backfill.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};

use super::coverage::{Coverage, coverage, needs};
use super::{GraphJob, Lookup, PipelineGraph, RecordSource, Timelines, WindowRange};
use crate::model::{BackfillArguments, StepCondition, Window};
use crate::schedule::listing;
use crate::time::{Duration, Time, exact_duration};

const MOST_WINDOWS: usize = 100_000;

pub struct BackfillPlan<'a> {
    /// Those that each job is to run for, oldest first. Parents come before their steps.
    pub windows: BTreeMap<GraphJob<'a>, Vec<BackfillWindow>>,
    /// The jobs of these pipelines that are disabled and were not named.
    disabled: BTreeSet<GraphJob<'a>>,
}

#[derive(Clone, Copy)]
pub struct BackfillWindow {
    pub window: Window,
    /// The job is in a pipeline, and no parent of it runs for this window.
    pub goes_first: bool,
}

/// A job, and the end of one of its windows.
type JobWindow<'a> = (GraphJob<'a>, Time);

impl<'a> BackfillPlan<'a> {
    /// `graph` has the order's jobs. The inner error is the reason for refusing.
    pub async fn of<S: RecordSource>(
        source: &S,
        graph: &'a PipelineGraph,
        order: &BackfillArguments,
        now: Time,
        history: Duration,
    ) -> Result<Result<Self, String>, S::Error> {
        let named: Vec<_> = order.jobs.iter().filter_map(|name| graph.get(name)).collect();
        let jobs: BTreeSet<_> = named.iter().flat_map(|job| job.pipeline()).collect();
        let timelines = Timelines::read(source, &jobs, now).await?;
        let asked = match asked_windows(&named, order, &timelines, now, history) {
            Ok(asked) => asked,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let scope = with_later_steps(asked.clone(), &timelines, now);
        let coverage = coverage(source, &scope, &timelines).await?;
        let disabled = disabled(source, &(&jobs - &named.into_iter().collect())).await?;
        let blocked = blocked(&disabled, &coverage, &timelines);

        let mut runs = BTreeSet::new();
        for &(job, to) in &scope {
            let own = timelines.own_range(job, to, 0);
            let anew = parents_among(&runs, (job, own), &timelines);
            let is_wanted = match (coverage[&(job, own)], job.job().when) {
                (Coverage::InAnotherBackfill, _) => false,
                _ if blocked.contains(&(job, own)) => false,
                _ if order.redo => anew > 0 || asked.contains(&(job, to)),
                (Coverage::Lacking, StepCondition::Success | StepCondition::Always) => true,
                (_, StepCondition::Failure | StepCondition::Always) => anew > 0,
                (_, StepCondition::Success) => anew > 0 && anew == job.parents().len(),
            };
            runs.extend(is_wanted.then_some((job, to)));
        }

        let can_be_added = |(job, range): (GraphJob<'a>, WindowRange)| {
            let is_lacking = matches!(
                coverage.get(&(job, range)),
                Some(Coverage::Lacking | Coverage::UnderAnotherSchedule)
            );
            is_lacking && !blocked.contains(&(job, range)) && range.from <= now
        };
        let runs = with_earlier_jobs(runs, &timelines, can_be_added);

        let mut plan = BTreeMap::<_, Vec<_>>::new();
        for &(job, to) in &runs {
            let is_in_pipeline = job.job().is_step() || job.children().next().is_some();
            let goes_first = is_in_pipeline
                && parents_among(&runs, (job, timelines.own_range(job, to, 0)), &timelines) == 0;
            plan.entry(job)
                .or_default()
                .push(BackfillWindow { window: timelines.get(job).window(to, to), goes_first });
        }
        Ok(Ok(Self { windows: plan, disabled }))
    }

    /// It leaves out the steps that run only after a failure.
    pub fn summary(&self) -> String {
        let certain =
            self.windows.iter().filter(|(job, _)| job.job().when != StepCondition::Failure);
        let counts: Vec<_> = certain.map(|(job, windows)| (job.name(), windows.len())).collect();
        let runs: usize = counts.iter().map(|(_, count)| count).sum();
        let each: Vec<_> = counts.iter().map(|(job, count)| format!("{count} of {job}")).collect();
        let disabled: Vec<_> = self.disabled.iter().map(|job| job.name().to_owned()).collect();
        let planned = match runs {
            0 if !disabled.is_empty() => "nothing to fill".into(),
            0 => "nothing to fill: every window has had its run, or has one on its way".into(),
            1 => format!("the backfill has 1 run of {}", counts[0].0),
            _ => format!("the backfill has {runs} runs: {}", listing(&each)),
        };
        match disabled.len() {
            0 => planned,
            1 => format!(
                "{planned}; {} is disabled, so it and the runs that need it are left out",
                disabled[0]
            ),
            _ => format!(
                "{planned}; {} are disabled, so they and the runs that need them are left out",
                listing(&disabled)
            ),
        }
    }

    /// With consecutive windows as one.
    pub fn spans(&self) -> impl Iterator<Item = (GraphJob<'a>, BackfillWindow)> {
        self.windows.iter().flat_map(|(job, windows)| {
            let spans = windows.chunk_by(|earlier, later| {
                earlier.window.reaches(later.window) && earlier.goes_first == later.goes_first
            });
            spans.map(|span| {
                let window = span[0].window.with(span[span.len() - 1].window);
                (*job, BackfillWindow { window, ..span[0] })
            })
        })
    }
}

/// The named jobs' windows within the span. The error is the reason for refusing.
fn asked_windows<'a>(
    jobs: &[GraphJob<'a>],
    BackfillArguments { from, to, redo, .. }: &BackfillArguments,
    timelines: &Timelines<'a>,
    now: Time,
    history: Duration,
) -> Result<BTreeSet<JobWindow<'a>>, String> {
    let mut asked = BTreeSet::new();
    for &job in jobs {
        let (timeline, name) = (timelines.get(job), job.name());
        let (first, last) = (from.start(&timeline.job.zone), to.end(&timeline.job.zone));
        let ends = timeline.occurrences(first).take_while(|end| *end <= last.min(now));
        let ends: Vec<_> = ends.take(MOST_WINDOWS + 1).collect();
        if !timeline.is_periodic() {
            return Err(format!(
                "{name} has no windows to fill: only jobs with `every`, `at` or `cron`, and their steps, have windows"
            ));
        } else if last < first {
            return Err(format!("the span ends at {to}, before it begins at {from}"));
        } else if ends.is_empty() {
            return Err(format!("{name} has no past occurrence from {from} to {to}"));
        } else if ends.len() > MOST_WINDOWS {
            return Err(format!(
                "a backfill can have 100,000 windows of {name} at most: ask for a shorter span"
            ));
        } else if !redo && ends[0] < now - history {
            return Err(format!(
                "the history goes back only {}, so it cannot tell what has run since {from}: \
                 give --redo to run every window",
                exact_duration(history)
            ));
        }
        asked.extend(ends.into_iter().map(|end| (job, end)));
    }
    Ok(asked)
}

fn with_later_steps<'a>(
    mut scope: BTreeSet<JobWindow<'a>>,
    timelines: &Timelines<'a>,
    now: Time,
) -> BTreeSet<JobWindow<'a>> {
    let mut unvisited: Vec<_> = scope.iter().copied().collect();
    while let Some((job, to)) = unvisited.pop() {
        for child in job.children() {
            let ends = timelines.served(child, (job, child.pairing_of(job)), to).into_iter();
            let windows = ends.filter(|end| *end <= now).map(|end| (child, end));
            unvisited.extend(windows.filter(|window| scope.insert(*window)));
        }
    }
    scope
}

/// Adds the runs that these need of their parents, and so on upstream.
fn with_earlier_jobs<'a>(
    mut runs: BTreeSet<JobWindow<'a>>,
    timelines: &Timelines<'a>,
    can_be_added: impl Fn((GraphJob<'a>, WindowRange)) -> bool,
) -> BTreeSet<JobWindow<'a>> {
    let mut unvisited: Vec<_> = runs.iter().copied().collect();
    while let Some((job, to)) = unvisited.pop() {
        for (parent, range) in needs(job, timelines.own_range(job, to, 0), timelines) {
            if can_be_added((parent, range)) && runs.insert((parent, range.from)) {
                unvisited.push((parent, range.from));
            }
        }
    }
    runs
}

/// How many of the step's parents have one of these runs for its window.
fn parents_among<'a>(
    runs: &BTreeSet<JobWindow<'a>>,
    (step, own): (GraphJob<'a>, WindowRange),
    timelines: &Timelines<'a>,
) -> usize {
    let has_one = |(parent, range): &(GraphJob<'a>, WindowRange)| {
        runs.range((*parent, range.from)..(*parent, range.until)).next().is_some()
    };
    needs(step, own, timelines).filter(has_one).count()
}

async fn disabled<'a, S: RecordSource>(
    source: &S,
    jobs: &BTreeSet<GraphJob<'a>>,
) -> Result<BTreeSet<GraphJob<'a>>, S::Error> {
    let mut lookup = Lookup::default();
    for job in jobs {
        lookup.job(job.name());
    }
    let records = source.records(&lookup).await?;
    let is_disabled = |job: &GraphJob| {
        let state = records.borrow().of(job.name()).state.as_ref();
        state.map_or(!job.job().enabled, |state| state.disabled)
    };
    Ok(jobs.iter().copied().filter(is_disabled).collect())
}

/// The windows of the disabled jobs, and those that need a success that one of these lacks.
fn blocked<'a>(
    disabled: &BTreeSet<GraphJob<'a>>,
    coverage: &BTreeMap<(GraphJob<'a>, WindowRange), Coverage>,
    timelines: &Timelines<'a>,
) -> BTreeSet<(GraphJob<'a>, WindowRange)> {
    let mut blocked = BTreeSet::new();
    for &(job, range) in coverage.keys().filter(|_| !disabled.is_empty()) {
        let mut needed = needs(job, timelines.own_range(job, range.from, 0), timelines);
        let is_lacking = |need| blocked.contains(&need) && coverage[&need] == Coverage::Lacking;
        if disabled.contains(&job)
            || (job.job().when != StepCondition::Always && needed.any(is_lacking))
        {
            blocked.insert((job, range));
        }
    }
    blocked
}
