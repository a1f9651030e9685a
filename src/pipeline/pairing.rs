//! Which occurrences of a parent go with which windows of a step.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{GraphJob, Lookup, RecordSource, Records, WindowRange};
use crate::model::{JobState, Timeline};
use crate::time::{TICK, Time};

/// How a parent's runs are matched to the leader's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// It has the leader's root: the same window and values.
    Same,
    /// It occurs less than twice as often: its nearest occurrence, and in a tie the earlier.
    Nearest,
    /// It occurs more often: its latest occurrence at or before the leader's.
    Latest,
    /// Any success since the step last ran.
    Untimed,
}

/// The timelines of some roots. A step goes by its root's.
pub struct Timelines<'a>(BTreeMap<GraphJob<'a>, Timeline>);

impl<'a> Timelines<'a> {
    pub async fn read<S: RecordSource>(
        source: &S,
        jobs: &BTreeSet<GraphJob<'a>>,
        now: Time,
    ) -> Result<Self, S::Error> {
        let mut lookup = Lookup::default();
        for job in jobs {
            lookup.job(job.root().name());
        }
        Ok(Self::of(jobs.iter().copied(), source.records(&lookup).await?.borrow(), now))
    }

    /// A root that its instance has not seen yet is taken to be first seen `now`.
    pub fn of(jobs: impl IntoIterator<Item = GraphJob<'a>>, records: &Records, now: Time) -> Self {
        let mut timelines = BTreeMap::new();
        for root in jobs.into_iter().map(GraphJob::root) {
            timelines.entry(root).or_insert_with(|| match &records.of(root.name()).state {
                Some(state) => Timeline::of(root.job(), state),
                None => Timeline { seen: now, ..Timeline::of(root.job(), &JobState::default()) },
            });
        }
        Self(timelines)
    }

    /// None unless each root has one.
    pub fn from_roots(
        jobs: &BTreeSet<GraphJob<'a>>,
        timeline: impl Fn(GraphJob<'a>) -> Option<Timeline>,
    ) -> Option<Self> {
        let roots = jobs.iter().filter(|job| job.leader().is_none());
        roots.map(|&root| Some((root, timeline(root)?))).collect::<Option<_>>().map(Self)
    }

    pub fn get(&self, job: GraphJob<'a>) -> &Timeline {
        &self.0[&job.root()]
    }

    /// What counts as the job's run for the window that ends at `to`.
    pub fn own_range(&self, job: GraphJob<'a>, to: Time, variant: i64) -> WindowRange {
        let until = self.get(job).next(to).unwrap_or(to + TICK);
        WindowRange { variant, from: to, until, is_one_window: true }
    }

    /// The parent's occurrence that the step's window needs, and those later ones that count too.
    pub fn needed(
        &self,
        step: GraphJob<'a>,
        own: WindowRange,
        (parent, pairing): (GraphJob<'a>, Pairing),
    ) -> WindowRange {
        match pairing {
            Pairing::Same => own,
            Pairing::Untimed => WindowRange::ALL,
            Pairing::Nearest | Pairing::Latest => {
                let from = self.paired(own.from, parent, pairing);
                let next_window = self.get(step).next(own.from);
                let next_needed = next_window.map(|to| self.paired(to, parent, pairing));
                let single = self.own_range(parent, from, 0);
                let until = next_needed.unwrap_or(from).max(single.until);
                WindowRange { until, is_one_window: false, ..single }
            }
        }
    }

    /// The ends of the step's windows for which the parent's window that ends at `to` counts.
    pub fn served(
        &self,
        step: GraphJob<'a>,
        (parent, pairing): (GraphJob<'a>, Pairing),
        to: Time,
    ) -> Vec<Time> {
        let timeline = self.get(step);
        let latest = timeline.latest(to);
        match pairing {
            Pairing::Same => vec![to],
            Pairing::Untimed => latest.into_iter().collect(),
            Pairing::Nearest | Pairing::Latest => {
                let needed =
                    |end| self.needed(step, self.own_range(step, end, 0), (parent, pairing));
                // Several windows can share an occurrence, and those may begin before it.
                let earliest = std::iter::successors(latest, |end| timeline.latest(*end - TICK))
                    .take_while(|end| needed(*end).until > to)
                    .last();
                let ends = timeline.occurrences(earliest.unwrap_or(to));
                ends.take_while(|end| needed(*end).from <= to).collect()
            }
        }
    }

    /// What goes with the job's window, for those of `jobs` that can be reached from it.
    pub fn ranges_around(
        &self,
        (job, range): (GraphJob<'a>, WindowRange),
        jobs: &BTreeSet<GraphJob<'a>>,
    ) -> BTreeMap<GraphJob<'a>, WindowRange> {
        let (mut found, mut unvisited) = (BTreeMap::new(), VecDeque::from([(job, range)]));
        let moment = range.from;
        while let Some((job, range)) = unvisited.pop_front() {
            if !jobs.contains(&job) || found.contains_key(&job) {
                continue;
            }
            found.insert(job, range);
            for child in job.children().filter(|child| jobs.contains(child)) {
                let later = match child.pairing_of(job) {
                    Pairing::Same => Some(range),
                    _ if range.variant != 0 => None,
                    Pairing::Untimed if !self.get(child).is_periodic() => Some(WindowRange::ALL),
                    pairing => {
                        let to = if pairing == Pairing::Untimed { moment } else { range.from };
                        let ends = self.served(child, (job, pairing), to).into_iter();
                        ends.min_by_key(|end| (*end - to).abs())
                            .map(|end| self.own_range(child, end, 0))
                    }
                };
                // Later steps first, so that each goes by the window of a job that leads to it.
                if let Some(later) = later {
                    unvisited.push_front((child, later));
                }
            }
            let parents = job.parents().filter(|(parent, _)| jobs.contains(parent));
            unvisited.extend(parents.map(|link| (link.0, self.needed(job, range, link))));
        }
        found
    }

    fn paired(&self, time: Time, parent: GraphJob<'a>, pairing: Pairing) -> Time {
        let timeline = self.get(parent);
        let later = timeline.next(time).filter(|_| pairing == Pairing::Nearest);
        let candidates = timeline.latest(time).into_iter().chain(later);
        candidates.min_by_key(|occurrence| (*occurrence - time).abs()).unwrap_or(time)
    }
}
