//! Tells whoever triggers a job what the rest of its pipeline will do.

use std::borrow::Borrow;
use std::collections::BTreeSet;

use super::standing::Standing;
use super::{
    GraphJob, Lookup, RecordSource, Records, RunRecord, StepJudge, StepVerdict, Timelines,
    WindowRange,
};
use crate::model::{NamedValues, Outcome, RunId, SkipReason, Task, Upstream, Window};
use crate::schedule::listing;

const MOST_NAMED: usize = 12;

/// Remarks on the parents that failed, and on the steps that follow if every run succeeds.
/// `timelines` has those of the whole pipeline.
pub async fn preview_trigger<'a, S: RecordSource>(
    source: &S,
    job: GraphJob<'a>,
    task: &Task,
    timelines: &Timelines<'a>,
) -> Result<Vec<String>, S::Error> {
    let later = if task.only { [job].into() } else { job.downstream() };
    let range = timelines.own_range(job, task.window.to, task.variant);
    let task_for = |(step, range): (GraphJob<'a>, WindowRange)| {
        (step, Task { window: Window::at(range.from), ..task.clone() })
    };
    let tasks: Vec<_> =
        timelines.ranges_around((job, range), &later).into_iter().map(task_for).collect();
    let mut lookup = Lookup::default();
    for (step, task) in &tasks {
        StepJudge { step: *step, task, timelines }.look_up(&mut lookup);
    }
    let mut records: Records = source.records(&lookup).await?.borrow().clone();

    let standings = StepJudge { step: job, task, timelines }.standings(&records);
    let failed = standings.iter().filter(|(_, standing)| matches!(standing, Standing::Failed(_)));
    let failures: Vec<_> =
        failed.filter_map(|(parent, it)| Some(it.failure(*parent)?.words())).collect();
    let mut remarks = Vec::from_iter(
        (!failures.is_empty()).then(|| format!("it runs although {}", listing(&failures))),
    );

    let (mut reached, mut following, mut id) = (BTreeSet::new(), Vec::new(), records.highest_run());
    let mut lacks_others = false;
    for (step, task) in tasks {
        let verdict = match step {
            _ if step == job => None,
            _ if !step.parents().any(|(parent, _)| reached.contains(&parent)) => continue,
            _ => Some(StepJudge { step, task: &task, timelines }.verdict(&records)),
        };
        let state = records.of(step.name()).state.as_ref();
        let (skipped, upstream) = match verdict {
            Some(StepVerdict::Done) => {
                if step.parents().any(|(parent, _)| !reached.contains(&parent)) {
                    remarks.push(format!(
                        "{} follows only once its other parents have run too",
                        step.name()
                    ));
                    lacks_others = true;
                }
                continue;
            }
            Some(StepVerdict::Skip(reason, upstream)) => (Some(reason), upstream),
            Some(_) if state.is_some_and(|state| state.disabled) => {
                (Some(SkipReason::Disabled), Upstream::default())
            }
            Some(StepVerdict::Run { upstream, .. }) => (None, upstream),
            Some(StepVerdict::Wait { .. } | StepVerdict::SplitAt(_)) | None => {
                (None, Upstream::default())
            }
        };
        match (skipped, &upstream.failure) {
            (None, _) => following.extend((step != job).then(|| step.name().to_owned())),
            (Some(SkipReason::Disabled), _) => remarks.push(format!("{} is disabled", step.name())),
            (_, Some(failure))
                if !reached.iter().any(|it: &GraphJob| it.name() == failure.parent) =>
            {
                remarks.push(format!("{} cannot follow: {}", step.name(), failure.words()));
            }
            _ => {}
        }
        reached.insert(step);
        id = RunId(id.0 + 1);
        let own = records.of_mut(step.name());
        if let Some(state) = &mut own.state {
            state.successes.count += u64::from(skipped.is_none());
        }
        own.add(RunRecord {
            id,
            outcome: if skipped.is_some() { Outcome::Skipped } else { Outcome::Succeeded },
            ended: None,
            // `only`, or the later steps would wait to be told of this made-up row.
            task: Task { upstream, only: true, ..task }.into(),
            skipped,
            outputs: NamedValues::new(),
        });
    }
    remarks.truncate(MOST_NAMED);
    if following.len() > MOST_NAMED {
        let more = following.split_off(MOST_NAMED - 1).len();
        following.push(format!("{more} more"));
    }
    if job.children().next().is_some() && !(lacks_others && following.is_empty()) {
        let who = if following.is_empty() { "no later step".into() } else { listing(&following) };
        remarks.push(format!("{who} will follow"));
    }
    Ok(remarks)
}
