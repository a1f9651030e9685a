//! A pipeline's steps, window by window.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use super::LocalTime;
use crate::model::{NamedValues, Outcome, RunId, SkipReason, UpstreamFailure, Window};
use crate::pipeline::{
    GraphJob, PipelineGraph, RecordSource, StepProgress, Timelines, latest_windows, survey,
};
use crate::time::{Time, Zone};

#[derive(Serialize)]
pub struct PipelineReport {
    /// The latest first.
    pub windows: Vec<WindowReport>,
}

#[derive(Serialize)]
pub struct WindowReport {
    pub from: Option<LocalTime>,
    pub to: LocalTime,
    /// The watched one.
    pub file: Option<String>,
    pub outcome: WindowOutcome,
    /// Parents before their steps.
    pub steps: Vec<StepReport>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct StepReport {
    pub job: String,
    /// The leader first.
    pub after: Vec<String>,
    pub run: Option<RunId>,
    pub outcome: StepState,
    pub reason: Option<String>,
    pub outputs: NamedValues,
    /// The `--for` of a trigger that runs it for this window, which another root meets at another time.
    #[serde(skip)]
    pub trigger_time: Option<Time>,
    /// When its next window ends. Until then, a plain trigger is for this one too.
    #[serde(skip)]
    pub current_until: Option<Time>,
    #[serde(skip)]
    pub has_failed: bool,
    #[serde(skip)]
    pub is_unneeded: bool,
}

#[derive(Clone, Copy, Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WindowOutcome {
    Failed,
    Running,
    Skipped,
    Succeeded,
    Incomplete,
    None,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StepState {
    Ran(Outcome),
    Waiting,
    Absent,
}

impl StepState {
    pub fn words(self) -> &'static str {
        match self {
            Self::Ran(outcome) => outcome.into(),
            Self::Waiting => "waiting",
            Self::Absent => "none",
        }
    }
}

impl Serialize for StepState {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.words())
    }
}

/// The `count` latest windows of the job up to `time`, with one set of values.
pub async fn pipeline<S: RecordSource>(
    source: &S,
    job: GraphJob<'_>,
    values: &NamedValues,
    time: Time,
    count: usize,
    zone: &Zone,
    now: Time,
) -> Result<PipelineReport, S::Error> {
    let jobs = job.pipeline();
    let timelines = Timelines::read(source, &jobs, now).await?;
    let windows = latest_windows(source, job, values, time, count, &timelines).await?;
    let progress = survey(source, job, values, &windows, &jobs, &timelines).await?;
    let windows = windows.into_iter().zip(progress);
    let windows = windows.map(|(window, steps)| WindowReport::new(window, steps, &timelines, zone));
    Ok(PipelineReport { windows: windows.collect() })
}

/// The jobs of each pipeline.
pub fn pipelines(graph: &PipelineGraph) -> Vec<BTreeSet<GraphJob<'_>>> {
    let (mut seen, mut all) = (HashSet::new(), Vec::new());
    for job in graph.jobs() {
        if !seen.contains(job.name()) {
            let jobs = job.pipeline();
            seen.extend(jobs.iter().map(|it| it.name()));
            all.push(jobs);
        }
    }
    all
}

/// The job and its later steps, for one window.
pub async fn later_steps<S: RecordSource>(
    source: &S,
    job: GraphJob<'_>,
    values: &NamedValues,
    window: Window,
    now: Time,
) -> Result<Vec<StepReport>, S::Error> {
    let (jobs, timelines): (BTreeSet<_>, _) =
        (job.downstream(), Timelines::read(source, &job.pipeline(), now).await?);
    let progress = survey(source, job, values, &[window], &jobs, &timelines).await?;
    Ok(progress.into_iter().flatten().map(|step| StepReport::new(step, &timelines)).collect())
}

impl WindowReport {
    fn new<'a>(
        window: Window,
        steps: Vec<StepProgress<'a>>,
        timelines: &Timelines<'a>,
        zone: &Zone,
    ) -> Self {
        let file = steps
            .iter()
            .find_map(|step| Some(step.run.as_ref()?.task.file.as_ref()?.name.to_string()));
        let steps: Vec<_> =
            steps.into_iter().map(|step| StepReport::new(step, timelines)).collect();
        let needed = || steps.iter().filter(|step| !step.is_unneeded);
        let all_are = |outcome| needed().all(|step| step.outcome == outcome);
        let outcome = match () {
            () if steps.iter().any(|step| step.has_failed) => WindowOutcome::Failed,
            () if steps.iter().any(StepReport::is_pending) => WindowOutcome::Running,
            () if needed().any(|step| step.outcome == StepState::Ran(Outcome::Skipped)) => {
                WindowOutcome::Skipped
            }
            () if all_are(StepState::Ran(Outcome::Succeeded)) => WindowOutcome::Succeeded,
            () if all_are(StepState::Absent) => WindowOutcome::None,
            () => WindowOutcome::Incomplete,
        };
        let local = |time| LocalTime::new(zone, time);
        Self { from: window.from.map(local), to: local(window.to), file, outcome, steps }
    }
}

impl StepReport {
    fn new<'a>(
        StepProgress { job, to, run, is_pending }: StepProgress<'a>,
        timelines: &Timelines<'a>,
    ) -> Self {
        let run = run.filter(|run| !is_pending || run.outcome.is_open());
        let skipped = run.as_ref().and_then(|run| run.skipped);
        let failure = run.as_ref().and_then(|run| run.task.upstream.failure.as_ref());
        let cause =
            failure.filter(|_| skipped == Some(SkipReason::Parent)).map(UpstreamFailure::words);
        let outcome = run.as_ref().map(|run| run.outcome);
        Self {
            job: job.name().to_owned(),
            after: job.parents().map(|(parent, _)| parent.name().to_owned()).collect(),
            run: run.as_ref().map(|run| run.id),
            outcome: outcome.map_or(
                if is_pending { StepState::Waiting } else { StepState::Absent },
                StepState::Ran,
            ),
            reason: cause.or(skipped.map(|reason| reason.words().to_owned())),
            trigger_time: to,
            current_until: to
                .filter(|_| timelines.get(job).is_periodic())
                .and_then(|to| timelines.get(job).next(to)),
            has_failed: skipped.is_none()
                && outcome.is_some_and(|it| !it.is_open() && it != Outcome::Succeeded),
            is_unneeded: skipped == Some(SkipReason::NotNeeded),
            outputs: run.map(|run| run.outputs).unwrap_or_default(),
        }
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.outcome, StepState::Waiting | StepState::Ran(Outcome::Running))
    }
}
