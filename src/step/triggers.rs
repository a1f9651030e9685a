//! Turns a `trigger` into the task of a run.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::RoutedCommand;
use crate::model::{
    Job, JobInstruction, Origin, Task, Timeline, TriggerArguments, WatchedFile, Window,
    resolve_params,
};
use crate::pipeline::{
    GraphJob, PipelineGraph, RecordSource, RunRecord, Timelines, latest_runs, preview_trigger,
};
use crate::time::{Time, whole_second};

/// Each takes a look at the history, which a flood of triggers cannot wait for.
const MOST_PREVIEWS: usize = 5;

/// What only the history can tell about a trigger in a pipeline.
#[derive(Clone, Debug, Default)]
pub(super) struct PreparedTrigger {
    /// Set for a step, whose root may be on another instance, and for a job with files.
    pub task: Option<Result<Task, String>>,
    pub remarks: Vec<String>,
}

/// `timeline` is that of the job's root. The error is the reason for refusing.
pub(super) fn task_of(
    order: &TriggerArguments,
    job: &Arc<Job>,
    graph: &PipelineGraph,
    timeline: &Timeline,
    now: Time,
) -> Result<Task, String> {
    let (params, variant) = resolve_params(job, graph.params_of(job), &order.params)?;
    let mut window = timeline.window_at(now);
    if let Some(time) = order.window {
        let (start, end) = (time.start(&timeline.job.zone), time.end(&timeline.job.zone));
        // Of today, the latest occurrence so far will do.
        let is_under_way = timeline.is_periodic() && start <= window.to && now < end;
        if !is_under_way {
            // A moment still to come would count as later than the runs before it.
            window = timeline.window_at(if timeline.is_periodic() || start > now {
                end
            } else {
                end.min(now)
            });
        }
        if window.to > now {
            return Err(format!("{} cannot run for {time}, which is still to come", job.name));
        }
    }
    let origin =
        if order.window.is_some() || variant != 0 { Origin::OneOff } else { Origin::Trigger };
    Ok(Task { params, variant, only: order.only, ..Task::of(window, origin) })
}

pub(super) async fn prepare<S: RecordSource>(
    source: &S,
    graph: &PipelineGraph,
    commands: &mut [RoutedCommand],
    now: Time,
) -> Result<(), S::Error> {
    let triggers = commands.iter_mut().filter_map(|command| match &command.instruction {
        JobInstruction::Trigger(order) => {
            Some((graph.get(&command.job)?, order, &mut command.prepared))
        }
        _ => None,
    });
    let triggers: Vec<_> = triggers.collect();
    if triggers.is_empty() {
        return Ok(());
    }
    let triggered: BTreeSet<_> = triggers.iter().map(|(job, ..)| *job).collect();
    let mut jobs = BTreeSet::new();
    for job in &triggered {
        if !jobs.contains(job) {
            jobs.extend(job.pipeline());
        }
    }
    let timelines = Timelines::read(source, &jobs, now).await?;
    for (number, (job, order, prepared)) in triggers.into_iter().enumerate() {
        let task = task_in_pipeline(source, job, graph, order, &timelines, now).await?;
        let is_prepared = job.job().is_step() || graph.watch_of(job.job()).is_some();
        prepared.task = is_prepared.then(|| task.clone());
        let Ok(task) = task else { continue };
        // A preview would mislead beside other triggers in its pipeline, which the history lacks so far.
        let is_alone = || job.pipeline().intersection(&triggered).count() == 1;
        if number < MOST_PREVIEWS && is_alone() {
            prepared.remarks = preview_trigger(source, job, &task, &timelines).await?;
        }
    }
    Ok(())
}

/// What a trigger would be for and what would follow it, or why it would be refused.
pub async fn trigger_effect<S: RecordSource>(
    source: &S,
    job: GraphJob<'_>,
    graph: &PipelineGraph,
    order: &TriggerArguments,
    now: Time,
) -> Result<Result<(Task, Vec<String>), String>, S::Error> {
    let timelines = Timelines::read(source, &job.pipeline(), now).await?;
    Ok(match task_in_pipeline(source, job, graph, order, &timelines, now).await? {
        Ok(task) => {
            let remarks = preview_trigger(source, job, &task, &timelines).await?;
            Ok((task, remarks))
        }
        Err(refusal) => Err(refusal),
    })
}

/// Without a periodic schedule, the window and the file are those of a run in the history.
async fn task_in_pipeline<'a, S: RecordSource>(
    source: &S,
    job: GraphJob<'a>,
    graph: &PipelineGraph,
    order: &TriggerArguments,
    timelines: &Timelines<'a>,
    now: Time,
) -> Result<Result<Task, String>, S::Error> {
    let (timeline, has_files) = (timelines.get(job), graph.watch_of(job.job()).is_some());
    let mut task = match task_of(order, job.job(), graph, timeline, now) {
        Ok(task) if has_files || (job.job().is_step() && !timeline.is_periodic()) => task,
        other => return Ok(other),
    };
    let runs = latest_runs(source, job.root(), &task.params, task.window.to, 2).await?;
    if let Some(root) = runs.first() {
        (task.window, task.file) = (Window::at(root.task.window.to), root.task.file.clone());
    }
    if !has_files {
        return Ok(Ok(task));
    }
    // It is for a file that has had its regular run, and must merge with no other.
    task.origin = Origin::OneOff;
    Ok(refusal_about_file(job, order, &runs).map_or(Ok(task), Err))
}

/// `runs` are the root's last two by the time that was asked for, the later first.
fn refusal_about_file(
    job: GraphJob,
    order: &TriggerArguments,
    runs: &[RunRecord],
) -> Option<String> {
    let root = job.root().job();
    let asked = order.window.map(|time| time.start(&root.zone));
    let files: Vec<_> = runs
        .iter()
        .filter_map(|run| Some((&run.task.file.as_ref()?.name, run.task.window.to)))
        .collect();
    match files[..] {
        [] => Some(format!("{} has had no file yet, so there is none to run again", root.name)),
        [(last, _), (other, at)] if asked == Some(whole_second(at)) => Some(format!(
            "both {other} and {last} came in that second: give the time with its fraction of a second, as `lancio pipeline {} --last 20` shows it",
            root.name
        )),
        _ => None,
    }
}

impl RoutedCommand {
    /// Of a trigger that runs a job for a watched file again, with the name of that job.
    pub fn file(&self) -> Option<(&str, &WatchedFile)> {
        Some((&self.job, self.prepared.task.as_ref()?.as_ref().ok()?.file.as_ref()?))
    }

    pub fn refuse_trigger(&mut self, cause: String) {
        self.prepared.task = Some(Err(cause));
    }
}
