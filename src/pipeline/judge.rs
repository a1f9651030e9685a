//! Whether a step runs for a window, by how its parents stand.

use super::standing::{Standing, Standings, looks_past_parents, settled};
use super::{GraphJob, Lookup, Pairing, Records, RunRecord, Timelines};
use crate::model::{NamedValues, Origin, SkipReason, StepCondition, Task, Upstream};
use crate::time::{TICK, Time};

#[derive(Debug)]
pub enum StepVerdict<'a> {
    Run {
        upstream: Upstream,
        /// The leader's.
        params: NamedValues,
        /// When the last parent ended.
        due: Option<Time>,
    },
    /// For that parent, which can change only once `on` has: itself, or a job before it.
    Wait {
        parent: GraphJob<'a>,
        on: GraphJob<'a>,
        /// It lacks only what the next window will lack too, so the two may as well merge.
        is_for_any_window: bool,
    },
    Skip(SkipReason, Upstream),
    /// The step has already run, or been skipped, after these same runs.
    Done,
    /// A run covers the merged window only from this occurrence on. Each part needs a verdict.
    SplitAt(Time),
}

/// One window of one step.
pub struct StepJudge<'a, 'b> {
    pub step: GraphJob<'a>,
    pub task: &'b Task,
    pub timelines: &'b Timelines<'a>,
}

/// Past so many parents, judging a join again as each of them goes on would hold up its instance.
const MOST_PARENTS_WATCHED: usize = 8;

impl<'a> StepJudge<'a, '_> {
    /// The step, and the jobs whose timelines and records its verdict can depend on.
    pub fn jobs_involved(step: GraphJob<'a>) -> Vec<GraphJob<'a>> {
        if looks_past_parents(step) {
            step.upstream().into_iter().collect()
        } else {
            step.parent_jobs().chain([step]).collect()
        }
    }

    pub fn look_up(&self, lookup: &mut Lookup) {
        lookup.job(self.step.name()).insert(self.own_range());
        for link in self.step.parents() {
            for (job, range) in self.lineage(link) {
                lookup.job(job.name()).insert(range);
            }
        }
    }

    /// For a request that waits for the step's parents.
    pub fn verdict(&self, records: &Records) -> StepVerdict<'a> {
        let standings = self.standings(records);
        if leading_run(&standings).is_some_and(RunRecord::left_its_file) {
            return StepVerdict::Done;
        }
        let (when, upstream) = (self.step.job().when, self.upstream(&standings, records));
        let failed = standings.iter().find(|(_, standing)| matches!(standing, Standing::Failed(_)));
        let waits = self.wait(&standings, &upstream);
        let is_unneeded = match when {
            StepCondition::Success => {
                standings.iter().any(|(_, it)| matches!(it, Standing::NotNeeded(_)))
            }
            StepCondition::Failure => failed.is_none(),
            StepCondition::Always => false,
        };
        let cannot_run = when == StepCondition::Success && failed.is_some();
        let split = || self.split(&standings).map(StepVerdict::SplitAt);
        match waits.filter(|_| !cannot_run).or_else(split) {
            Some(verdict) => verdict,
            _ if !self.is_owed(&standings, records) => self.done(records),
            _ if cannot_run => StepVerdict::Skip(SkipReason::Parent, upstream),
            _ if is_unneeded => StepVerdict::Skip(SkipReason::NotNeeded, upstream),
            _ => run(&standings, upstream),
        }
    }

    /// For a triggered step, which runs whatever its parents did.
    pub fn verdict_regardless(&self, records: &Records) -> StepVerdict<'a> {
        let standings = self.standings(records);
        run(&standings, self.upstream(&standings, records))
    }

    fn wait(&self, standings: &Standings<'a, '_>, upstream: &Upstream) -> Option<StepVerdict<'a>> {
        let mut pending = standings.iter().filter_map(|(parent, standing)| match standing {
            Standing::Pending(on) => Some((*parent, *on)),
            _ => None,
        });
        let (parent, on) = if is_wide(self.step) { pending.max() } else { pending.next() }?;
        let lacks_only_untimed =
            self.step.parents().zip(standings).all(|((_, pairing), (_, it))| {
                matches!(
                    (pairing, it),
                    (_, Standing::Succeeded(_)) | (Pairing::Untimed, Standing::Pending(_))
                )
            });
        let is_for_any_window = lacks_only_untimed && upstream.outputs.is_empty();
        Some(StepVerdict::Wait { parent, on, is_for_any_window })
    }

    /// The leader may have had one run for occurrences of which another parent failed in one.
    fn split(&self, standings: &Standings<'a, '_>) -> Option<Time> {
        let window = self.task.window;
        // One that has been through a verdict was merged from parts that had theirs.
        let may_split = window.is_merged() && window.from.is_some() && !self.task.was_judged();
        let leading = standings.first()?.1.success().filter(|_| may_split)?;
        // The leader's own rows gave the window, but a rerun may have been for its end alone.
        let is_rerun = leading.task.origin != Origin::Schedule;
        let others = self.step.parents().zip(standings).skip(usize::from(!is_rerun));
        let timed = others.filter(|((_, pairing), _)| *pairing != Pairing::Untimed);
        let covered_from = timed.filter_map(|(link, (_, standing))| {
            let served = self.timelines.served(self.step, link, standing.run()?.task.window.first);
            Some(served.first().map_or(window.to, |first| window.to.min(*first)))
        });
        covered_from.max().filter(|from| self.begins_before(*from))
    }

    /// The step's own run may have been for the end of a merged window alone.
    fn done(&self, records: &Records) -> StepVerdict<'a> {
        let own = records.of(self.step.name()).latest(self.own_range());
        let covered_from = own.map(|run| run.task.window.first.min(self.task.window.to));
        covered_from
            .filter(|from| self.begins_before(*from))
            .map_or(StepVerdict::Done, StepVerdict::SplitAt)
    }

    fn begins_before(&self, occurrence: Time) -> bool {
        let earlier = self.timelines.get(self.step).latest(occurrence - TICK);
        self.task.is_regular() && earlier >= Some(self.task.window.first)
    }

    /// A parent that was skipped early has not passed on what the jobs before it gave later.
    fn upstream(&self, standings: &Standings<'a, '_>, records: &Records) -> Upstream {
        let mut upstream = passed_on(standings);
        let cleans_up = self.step.job().when != StepCondition::Success;
        let links =
            self.step.parents().filter(|(_, pairing)| cleans_up && *pairing != Pairing::Untimed);
        for (job, range) in links.flat_map(|link| self.lineage(link)) {
            let success = settled(job, records.of(job.name()), range).success();
            if let Some(run) = success.filter(|it| !it.outputs.is_empty()) {
                upstream
                    .outputs
                    .entry(job.name().to_owned())
                    .or_insert_with(|| run.outputs.clone());
            }
        }
        upstream
    }

    /// A step that has had its run for the window follows again only once its parents have run anew.
    fn is_owed(&self, standings: &Standings<'a, '_>, records: &Records) -> bool {
        let origin = self.task.origin;
        let leader_lacks_window = matches!(standings.first(), Some((_, Standing::Failed(None))));
        match origin {
            Origin::Backfill => return true,
            // Another parent was run for a window that the leader never had.
            Origin::Trigger | Origin::OneOff if leader_lacks_window => return false,
            _ => {}
        }
        // An extra run does not stand in for a scheduled one.
        let counts = |run: &&RunRecord| origin != Origin::Schedule || run.task.is_regular();
        let (own, range) = (records.of(self.step.name()), self.own_range());
        let success = own.success(range).filter(counts);
        let latest = own.latest(range).filter(counts);
        let last = latest.into_iter().chain(success).max_by_key(|run| run.id);

        let has_new_parent = last.is_none_or(|last| parents_run_since(last, standings) > 0);
        let has_only_new_parents =
            success.is_none_or(|run| parents_run_since(run, standings) == standings.len());
        let needs_each =
            origin != Origin::Schedule && self.step.job().when != StepCondition::Always;
        has_new_parent && (has_only_new_parents || !needs_each)
    }
}

/// How many of the parents have a newer run than the one that the step's `own` row went by.
fn parents_run_since(own: &RunRecord, standings: &Standings) -> usize {
    // Such a row may name no run of a parent, so its own id marks the moment.
    let own_mark = (own.skipped.is_some() || own.task.lacks_window).then_some(own.id);
    let has_run_since = |(parent, standing): &&(GraphJob, Standing)| {
        let basis = own.task.upstream.runs.get(parent.name()).copied().or(own_mark);
        standing.run().is_some_and(|run| Some(run.id) > basis)
    };
    standings.iter().filter(has_run_since).count()
}

/// Whether it is a join of many parents. It then waits for its last parent,
/// and looks at the others only if one has more than a routine success.
pub fn is_wide(step: GraphJob) -> bool {
    step.parents().len() > MOST_PARENTS_WATCHED
}

fn leading_run<'r>(standings: &Standings<'_, 'r>) -> Option<&'r RunRecord> {
    standings.first()?.1.run()
}

fn run<'a>(standings: &Standings<'a, '_>, upstream: Upstream) -> StepVerdict<'a> {
    let params = leading_run(standings).map(|run| run.task.params.clone()).unwrap_or_default();
    let due = standings.iter().filter_map(|(_, standing)| standing.run()?.ended).max();
    StepVerdict::Run { upstream, params, due }
}

/// The runs, outputs and failure that the parents' own rows give.
fn passed_on(standings: &Standings) -> Upstream {
    let mut upstream = Upstream::default();
    // The leader comes last, so that its outputs win where two parents have a job before them in common.
    for (parent, standing) in standings.iter().rev() {
        upstream.failure = standing.failure(*parent).or(upstream.failure.take());
        let Some(run) = standing.run() else { continue };
        upstream.runs.insert(parent.name().to_owned(), run.id);
        upstream.outputs.extend(run.task.upstream.outputs.clone());
    }
    let own =
        standings.iter().filter_map(|(parent, standing)| Some((parent.name(), standing.run()?)));
    let own = own.filter(|(_, run)| !run.outputs.is_empty());
    upstream.outputs.extend(own.map(|(parent, run)| (parent.to_owned(), run.outputs.clone())));
    upstream
}
