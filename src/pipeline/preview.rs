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
    let records: Records = source.records(&lookup).await?.borrow().clone();

    let standings = StepJudge { step: job, task, timelines }.standings(&records);
    let failed = standings.iter().filter(|(_, standing)| matches!(standing, Standing::Failed(_)));
    let failures: Vec<_> =
        failed.filter_map(|(parent, it)| Some(it.failure(*parent)?.words())).collect();
    let remarks = Vec::from_iter(
        (!failures.is_empty()).then(|| format!("it runs although {}", listing(&failures))),
    );

    let mut preview = TriggerPreview {
        last_run: records.highest_run(),
        records,
        reached: BTreeSet::new(),
        following: Vec::new(),
        lacks_other_parents: false,
        remarks,
    };
    for (step, task) in tasks {
        if step == job {
            preview.add_row(step, task, None, Upstream::default());
        } else {
            preview.follow(step, task, timelines);
        }
    }
    Ok(preview.into_remarks(job))
}

/// The history as it would be, with a made-up row for each step that the trigger has reached.
struct TriggerPreview<'a> {
    records: Records,
    last_run: RunId,
    reached: BTreeSet<GraphJob<'a>>,
    /// The later steps that would run.
    following: Vec<String>,
    lacks_other_parents: bool,
    remarks: Vec<String>,
}

impl<'a> TriggerPreview<'a> {
    /// Its parents have been followed already.
    fn follow(&mut self, step: GraphJob<'a>, task: Task, timelines: &Timelines<'a>) {
        if !step.parent_jobs().any(|parent| self.reached.contains(&parent)) {
            return;
        }
        let name = step.name();
        let is_disabled = self.records.of(name).state.as_ref().is_some_and(|state| state.disabled);
        let verdict = StepJudge { step, task: &task, timelines }.verdict(&self.records);
        let (skipped, upstream) = match verdict {
            StepVerdict::Done => {
                if step.parent_jobs().any(|parent| !self.reached.contains(&parent)) {
                    self.remarks
                        .push(format!("{name} follows only once its other parents have run too"));
                    self.lacks_other_parents = true;
                }
                return;
            }
            StepVerdict::Skip(reason, upstream) => (Some(reason), upstream),
            _ if is_disabled => (Some(SkipReason::Disabled), Upstream::default()),
            StepVerdict::Run { upstream, .. } => (None, upstream),
            StepVerdict::Wait { .. } | StepVerdict::SplitAt(_) => (None, Upstream::default()),
        };
        match (skipped, &upstream.failure) {
            (None, _) => self.following.push(name.to_owned()),
            (Some(SkipReason::Disabled), _) => self.remarks.push(format!("{name} is disabled")),
            (_, Some(failure)) if !self.reached.iter().any(|it| it.name() == failure.parent) => {
                self.remarks.push(format!("{name} cannot follow: {}", failure.words()));
            }
            _ => {}
        }
        self.add_row(step, task, skipped, upstream);
    }

    fn add_row(
        &mut self,
        step: GraphJob<'a>,
        task: Task,
        skipped: Option<SkipReason>,
        upstream: Upstream,
    ) {
        self.reached.insert(step);
        self.last_run = RunId(self.last_run.0 + 1);
        let own = self.records.of_mut(step.name());
        if let Some(state) = &mut own.state {
            state.successes.count += u64::from(skipped.is_none());
        }
        own.add(RunRecord {
            id: self.last_run,
            outcome: if skipped.is_some() { Outcome::Skipped } else { Outcome::Succeeded },
            ended: None,
            // `only`, or the later steps would wait to be told of this made-up row.
            task: Task { upstream, only: true, ..task }.into(),
            skipped,
            outputs: NamedValues::new(),
        });
    }

    fn into_remarks(self, triggered: GraphJob) -> Vec<String> {
        let Self { mut remarks, mut following, lacks_other_parents, .. } = self;
        remarks.truncate(MOST_NAMED);
        if following.len() > MOST_NAMED {
            let more = following.split_off(MOST_NAMED - 1).len();
            following.push(format!("{more} more"));
        }
        if triggered.children().next().is_some() && !(lacks_other_parents && following.is_empty()) {
            let who =
                if following.is_empty() { "no later step".into() } else { listing(&following) };
            remarks.push(format!("{who} will follow"));
        }
        remarks
    }
}
