//! Whether a step runs for a window, by how its parents stand.

use std::collections::BTreeMap;

use super::news::is_unheard;
use super::{GraphJob, JobRecords, Lookup, Pairing, Records, RunRecord, Timelines, WindowRange};
use crate::model::{
    NamedValues, Origin, Outcome, SkipReason, StepCondition, Task, Timeline, Upstream,
    UpstreamFailure,
};
use crate::schedule::Schedule;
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

/// How a job stands for the occurrence that a step needs.
pub(super) enum Standing<'a, 'r> {
    Succeeded(&'r RunRecord),
    /// It has `when = "failure"`, or comes after such a step, and nothing failed.
    NotNeeded(&'r RunRecord),
    Failed(Option<&'r RunRecord>),
    Pending(GraphJob<'a>),
}

/// Of each parent, the leader first.
type Standings<'a, 'r> = Vec<(GraphJob<'a>, Standing<'a, 'r>)>;

/// Past so many parents, judging a join again as each of them goes on would hold up its instance.
const MOST_PARENTS_WATCHED: usize = 8;

impl<'a> StepJudge<'a, '_> {
    /// The step, and the jobs whose timelines and records its verdict can depend on.
    pub fn jobs_involved(step: GraphJob<'a>) -> Vec<GraphJob<'a>> {
        let parents = |job: GraphJob<'a>| job.parents().map(|(parent, _)| parent);
        if looks_past_parents(step) {
            GraphJob::closure([step], parents).into_iter().collect()
        } else {
            parents(step).chain([step]).collect()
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
        let Task { window, upstream, .. } = self.task;
        // One that has been through a verdict was merged from parts that had theirs.
        let is_open = window.is_merged() && window.from.is_some() && upstream.runs.is_empty();
        let leading = standings.first()?.1.success().filter(|_| is_open)?;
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
        let mut upstream = upstream(standings);
        let cleans_up = self.step.job().when != StepCondition::Success;
        let links =
            self.step.parents().filter(|(_, pairing)| cleans_up && *pairing != Pairing::Untimed);
        for (job, range) in links.flat_map(|link| self.lineage(link)) {
            if let Some(run) =
                records.of(job.name()).success(range).filter(|it| !it.outputs.is_empty())
            {
                upstream
                    .outputs
                    .entry(job.name().to_owned())
                    .or_insert_with(|| run.outputs.clone());
            }
        }
        upstream
    }

    pub(super) fn standings<'r>(&self, records: &'r Records) -> Standings<'a, 'r> {
        let standing = |link @ (parent, pairing)| match pairing {
            Pairing::Untimed => (parent, self.standing_untimed(parent, records)),
            _ => (parent, self.standing(link, records)),
        };
        self.step.parents().map(standing).collect()
    }

    fn own_range(&self) -> WindowRange {
        self.timelines.own_range(self.step, self.task.window.to, self.task.variant)
    }

    /// The parent and the jobs before it, each with the range in which a run of it would reach this window.
    fn lineage(&self, link: (GraphJob<'a>, Pairing)) -> BTreeMap<GraphJob<'a>, WindowRange> {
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
        let is_new =
            theirs.state.as_ref().zip(count).is_some_and(|(it, n)| it.successes.is_news_since(*n));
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

    /// A step that has had its run for the window follows again only once its parents have run anew.
    fn is_owed(&self, standings: &Standings<'a, '_>, records: &Records) -> bool {
        let (own, range) = (records.of(self.step.name()), self.own_range());
        let anew_since = |mine: &RunRecord| {
            let is_anew = |(parent, standing): &(GraphJob, Standing)| {
                let has_no_basis = mine.skipped.is_some() || mine.task.lacks_window;
                let basis = mine.task.upstream.runs.get(parent.name()).copied();
                standing
                    .run()
                    .is_some_and(|run| Some(run.id) > basis.or(has_no_basis.then_some(mine.id)))
            };
            standings.iter().filter(|it| is_anew(it)).count()
        };
        let needs_each =
            self.task.origin != Origin::Schedule && self.step.job().when != StepCondition::Always;
        // An extra run does not stand in for a scheduled one.
        let counts =
            |run: &&RunRecord| self.task.origin != Origin::Schedule || run.task.is_regular();
        let success = own.success(range).filter(counts);
        let last =
            own.latest(range).filter(counts).into_iter().chain(success).max_by_key(|run| run.id);
        match self.task.origin {
            Origin::Backfill => true,
            // Another parent was run for a window that the leader never had.
            Origin::Trigger | Origin::OneOff
                if matches!(standings[0].1, Standing::Failed(None)) =>
            {
                false
            }
            _ => {
                last.is_none_or(|last| anew_since(last) > 0)
                    && success.is_none_or(|run| !needs_each || anew_since(run) == standings.len())
            }
        }
    }
}

/// Such a step waits for its last parent, and looks at the others only if one has more than routine news.
pub fn is_wide(step: GraphJob) -> bool {
    step.parents().len() > MOST_PARENTS_WATCHED
}

/// A join must not go by one branch while a rerun is still on its way down another, and a clean-up
/// must not go while any earlier job is at work.
fn looks_past_parents(step: GraphJob) -> bool {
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

fn run<'a>(standings: &Standings<'a, '_>, upstream: Upstream) -> StepVerdict<'a> {
    let params = standings
        .first()
        .and_then(|(_, leader)| leader.run())
        .map(|run| run.task.params.clone())
        .unwrap_or_default();
    let due = standings.iter().filter_map(|(_, standing)| standing.run()?.ended).max();
    StepVerdict::Run { upstream, params, due }
}

fn upstream(standings: &Standings) -> Upstream {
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
            return run
                .task
                .upstream
                .failure
                .clone()
                .map(|failure| UpstreamFailure { parent, ..failure });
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
