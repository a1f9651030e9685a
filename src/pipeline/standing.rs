//! How each parent of a step stands for one window: succeeded, failed, or yet to be waited for.

use std::collections::BTreeMap;

use super::news::is_unheard;
use super::{GraphJob, JobRecords, Pairing, Records, RunRecord, StepJudge, WindowRange};
use crate::model::{Origin, Outcome, SkipReason, StepCondition, Timeline, UpstreamFailure};
use crate::schedule::Schedule;
use crate::time::TICK;

/// How a job stands for the occurrence that a step needs.
pub(super) enum Standing<'a, 'r> {
    Succeeded(&'r RunRecord),
    /// It has `when = "failure"`, or comes after such a step, and nothing failed.
    NotNeeded(&'r RunRecord),
    Failed(Option<&'r RunRecord>),
    Pending(GraphJob<'a>),
}

/// Of each parent, the leader first.
pub(super) type Standings<'a, 'r> = Vec<(GraphJob<'a>, Standing<'a, 'r>)>;

impl<'a> StepJudge<'a, '_> {
    pub(super) fn standings<'r>(&self, records: &'r Records) -> Standings<'a, 'r> {
        let standing = |link @ (parent, pairing)| match pairing {
            Pairing::Untimed => (parent, self.standing_untimed(parent, records)),
            _ => (parent, self.standing(link, records)),
        };
        self.step.parents().map(standing).collect()
    }

    pub(super) fn own_range(&self) -> WindowRange {
        self.timelines.own_range(self.step, self.task.window.to, self.task.variant)
    }

    /// The parent and the jobs before it, each with the range in which a run of it would reach this window.
    pub(super) fn lineage(
        &self,
        link: (GraphJob<'a>, Pairing),
    ) -> BTreeMap<GraphJob<'a>, WindowRange> {
        let range = self.timelines.needed(self.step, self.own_range(), link);
        let (mut found, mut unvisited) = (BTreeMap::new(), vec![(link.0, range)]);
        while let Some((job, range)) = unvisited.pop() {
            if found.contains_key(&job) {
                continue;
            }
            let variant = if range.variant == 0 { 0 } else { job.variant_for(self.task) };
            found.insert(job, WindowRange { variant, ..range });
            if link.1 != Pairing::Untimed && looks_past_parents(self.step) {
                let timed = job.parents().filter(|(_, pairing)| *pairing != Pairing::Untimed);
                unvisited
                    .extend(timed.map(|link| (link.0, self.timelines.needed(job, range, link))));
            }
        }
        found
    }

    fn standing<'r>(
        &self,
        link: (GraphJob<'a>, Pairing),
        records: &'r Records,
    ) -> Standing<'a, 'r> {
        let (parent, lineage) = (link.0, self.lineage(link));
        let range = lineage[&parent];
        let settled = settled(parent, records.of(parent.name()), range);
        // Once it has succeeded, only a rerun is waited for, and no later occurrence.
        let last_awaited = settled.success().map(|run| run.task.window.to);
        let is_backfill = self.task.origin == Origin::Backfill;
        let is_pending = |(&job, &range): (&GraphJob<'a>, &WindowRange)| {
            let last = if job.root() == parent.root() { last_awaited } else { Some(range.from) };
            let (range, own) =
                (last.map_or(range, |last| range.through(last)), records.of(job.name()));
            let is_to_come = job == parent.root()
                && last.is_none()
                && is_to_come(self.timelines.get(job), own, range);
            let mut before = job.parents().filter_map(|(it, _)| Some((it, *lineage.get(&it)?)));
            let is_yet_to_hear = |earlier| {
                will_follow((job, range), earlier, records).unwrap_or(last_awaited.is_none())
            };
            (is_to_come || own.has_pending(range, is_backfill) || before.any(is_yet_to_hear))
                .then_some(job)
        };
        lineage.iter().find_map(is_pending).map_or(settled, Standing::Pending)
    }

    fn standing_untimed<'r>(&self, parent: GraphJob<'a>, records: &'r Records) -> Standing<'a, 'r> {
        let (theirs, own) = (records.of(parent.name()), records.of(self.step.name()));
        let (success, latest) = (theirs.success(WindowRange::ALL), theirs.latest(WindowRange::ALL));
        let retry = theirs.state.as_ref().and_then(|state| state.retry.as_ref());
        let going = theirs.open().map(|run| &*run.task).or(retry.map(|retry| &*retry.attempt.task));
        let mut pending =
            going.into_iter().chain(theirs.request(WindowRange::ALL, false)).peekable();
        let has_pending = pending.peek().is_some();
        let count = own.state.as_ref().and_then(|state| state.parents.get(parent.name()));
        let is_new = count.is_some_and(|count| theirs.successes().is_news_since(*count))
            || own.state.as_ref().is_some_and(|it| it.served_to >= Some(self.task.window.to));
        let has_failed_since = latest.is_some_and(|run| {
            run.outcome != Outcome::Succeeded && own.last().is_none_or(|own| own.id < run.id)
        });
        let comes_again = matches!(parent.root().job().schedule, Schedule::Cooldown(_))
            && self.step.job().when == StepCondition::Success;
        match success {
            _ if pending.any(|task| task.origin == Origin::Trigger) => Standing::Pending(parent),
            // A past window cannot wait for a new success, so any will do.
            Some(run) if is_new || !self.task.is_regular() => after_success(parent, run),
            _ if has_pending => Standing::Pending(parent),
            _ if !self.task.is_regular() || (has_failed_since && !comes_again) => {
                Standing::Failed(latest)
            }
            _ => Standing::Pending(parent),
        }
    }
}

/// A join must not go by one branch while a rerun is still on its way down another, and a clean-up
/// must not go while any earlier job is at work.
pub(super) fn looks_past_parents(step: GraphJob) -> bool {
    step.parents().len() > 1 || step.job().when != StepCondition::Success
}

/// As [`is_unheard`], but not for a row that is for a later window than the step's.
fn will_follow(
    (step, own): (GraphJob, WindowRange),
    (parent, needed): (GraphJob, WindowRange),
    records: &Records,
) -> Option<bool> {
    let latest = records.of(parent.name()).latest(needed);
    let own = WindowRange { variant: needed.variant, ..own };
    if parent.root() == step.root() && latest.is_some_and(|run| !own.has(&run.task)) {
        return Some(false);
    }
    is_unheard(step, (parent, needed), records)
}

/// Whether a root's schedule will yet bring an occurrence within the range.
pub(super) fn is_to_come(timeline: &Timeline, own: &JobRecords, range: WindowRange) -> bool {
    let cursor = own.state.as_ref().map_or(timeline.seen, |state| state.cursor);
    let next = timeline.job.schedule.next(timeline.seen, cursor.max(range.from - TICK));
    range.variant == 0 && timeline.job.enabled && next.is_some_and(|next| next < range.until)
}

/// By its rows alone. A rerun that failed undoes the success before it, whose data it may have spoiled.
pub(super) fn settled<'a, 'r>(
    job: GraphJob<'a>,
    own: &'r JobRecords,
    range: WindowRange,
) -> Standing<'a, 'r> {
    let latest = own.latest(range);
    let undoes = |success: &RunRecord, later: &RunRecord| {
        later.id > success.id
            && later.task.window.to <= success.task.window.to
            && later
                .skipped
                .is_none_or(|why| matches!(why, SkipReason::Parent | SkipReason::NotNeeded))
    };
    match (own.success(range), latest) {
        (Some(run), _) if !latest.is_some_and(|later| undoes(run, later)) => {
            after_success(job, run)
        }
        (_, Some(run)) if run.skipped == Some(SkipReason::NotNeeded) => Standing::NotNeeded(run),
        _ => Standing::Failed(latest),
    }
}

/// An `always` step passes on a failure before it, however well it went itself.
fn after_success<'a, 'r>(job: GraphJob, run: &'r RunRecord) -> Standing<'a, 'r> {
    if job.job().when == StepCondition::Always && run.task.upstream.failure.is_some() {
        Standing::Failed(Some(run))
    } else {
        Standing::Succeeded(run)
    }
}

impl<'r> Standing<'_, 'r> {
    pub(super) fn run(&self) -> Option<&'r RunRecord> {
        match *self {
            Self::Succeeded(run) | Self::NotNeeded(run) => Some(run),
            Self::Failed(run) => run,
            Self::Pending(_) => None,
        }
    }

    pub(super) fn success(&self) -> Option<&'r RunRecord> {
        self.run().filter(|run| run.outcome == Outcome::Succeeded)
    }

    /// Its own, or one before it that it passes on.
    pub(super) fn failure(&self, job: GraphJob) -> Option<UpstreamFailure> {
        let (parent, run) = (job.name().to_owned(), self.run());
        let passes_on = |run: &&RunRecord| {
            run.skipped == Some(SkipReason::Parent)
                || (run.outcome == Outcome::Succeeded && job.job().when != StepCondition::Success)
        };
        if let Some(run) = run.filter(passes_on) {
            return Some(UpstreamFailure { parent, ..run.task.upstream.failure.clone()? });
        }
        let what = match run {
            _ if !matches!(self, Self::Failed(_)) => return None,
            Some(RunRecord { skipped: Some(reason), .. }) => {
                format!("was skipped ({})", reason.words())
            }
            Some(run) => run.outcome.words(None, None, None),
            None => "did not run for that window".into(),
        };
        let run = run.filter(|run| run.skipped.is_none()).map(|run| run.id);
        Some(UpstreamFailure { job: parent.clone(), parent, run, what })
    }
}
