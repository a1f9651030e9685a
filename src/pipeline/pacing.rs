//! Takes a backfill through its whole pipeline one window at a time, since steps may share files.

use super::{GraphJob, Lookup, Records, Timelines, WindowRange};
use crate::model::{Origin, Timeline};
use crate::time::{TICK, Time};

/// What must be over before a job begins a window of a backfill.
pub struct EarlierWindows<'a> {
    steps: Vec<GraphJob<'a>>,
    range: WindowRange,
    timeline: Timeline,
}

impl<'a> EarlierWindows<'a> {
    /// None if the pipeline's steps have different roots. Their windows are then in no one order,
    /// and two jobs could wait for each other. `timelines` has those of the whole pipeline.
    pub fn before(job: GraphJob<'a>, to: Time, timelines: &Timelines<'a>) -> Option<Self> {
        let steps: Vec<_> = job.pipeline().into_iter().filter(|job| job.job().is_step()).collect();
        let root = steps.first()?.root();
        if steps.iter().any(|step| step.root() != root) {
            return None;
        }
        let window = match job.children().next().filter(|_| job.root() != root) {
            Some(child) => *timelines.served(child, (job, child.pairing_of(job)), to).first()?,
            None => timelines.get(root).latest(to)?,
        };
        let last = timelines.get(root).latest(window - TICK)?;
        Some(Self {
            steps,
            range: WindowRange::ALL.through(last),
            timeline: timelines.get(root).clone(),
        })
    }

    pub fn look_up(&self, lookup: &mut Lookup) {
        for step in &self.steps {
            lookup.job(step.name()).insert(self.range);
        }
    }

    /// The last step that has yet to finish one of them.
    pub fn unfinished(&self, records: &Records) -> Option<GraphJob<'a>> {
        self.steps.iter().rev().copied().find(|step| {
            let own = records.of(step.name());
            let open = own.open().filter(|run| run.task.origin == Origin::Backfill);
            // A window of an earlier schedule has no place in this order.
            open.is_some_and(|run| self.range.has(&run.task))
                || own.request(self.range, true).is_some_and(|it| self.timeline.has(it.window))
        })
    }
}
