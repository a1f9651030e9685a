//! The jobs that `after` ties together, and which parent leads each step.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Pairing;
use crate::model::{InstanceId, Job, MissedPolicy, NamedValues, Parameter, Task, variant_of};
use crate::schedule::WatchRule;
use crate::time::{Duration, Zone};

/// A parent comes before its steps. A job with an unknown parent, or in a cycle, is left out.
#[derive(Debug, Default)]
pub struct PipelineGraph {
    nodes: Vec<GraphNode>,
    positions: HashMap<String, usize>,
}

#[derive(Debug)]
struct GraphNode {
    job: Arc<Job>,
    root: usize,
    /// The leader first.
    parents: Vec<(usize, Pairing)>,
    children: Vec<usize>,
    /// Inherited ones too, sorted by name.
    params: Arc<[Parameter]>,
    /// Set on a root if two ways lead from it to one step.
    has_branches_that_meet: bool,
    /// A bit for each instance that has a later step, and for each that has any job of its pipeline.
    downstream_on: u128,
    pipeline_on: u128,
}

/// One job of a graph. They compare by their places in it.
#[derive(Clone, Copy, Debug)]
pub struct GraphJob<'a> {
    graph: &'a PipelineGraph,
    position: usize,
}

/// A cache of the mean time between occurrences, which is slow to work out and alike for many roots.
#[derive(Default)]
struct MeanGaps {
    by_root: HashMap<usize, Option<Duration>>,
    by_schedule: HashMap<String, Option<Duration>>,
}

impl MeanGaps {
    fn of(&mut self, root: usize, Job { schedule, .. }: &Job) -> Option<Duration> {
        *self.by_root.entry(root).or_insert_with(|| {
            let gap = self.by_schedule.entry(schedule.words(&Zone::UTC));
            *gap.or_insert_with(|| schedule.mean_gap())
        })
    }
}

impl PipelineGraph {
    /// It has the steps, their parents, the jobs with `watch`, and those named in `more`.
    pub fn new<'a>(jobs: impl IntoIterator<Item = &'a Arc<Job>> + Clone, more: &[String]) -> Self {
        let mut children = HashMap::<&str, Vec<&Arc<Job>>>::new();
        let mut lacking = HashMap::new();
        for job in jobs.clone() {
            for parent in job.schedule.parents() {
                children.entry(parent).or_default().push(job);
                *lacking.entry(&job.name).or_insert(0) += 1;
            }
        }
        let is_root = |job: &&Arc<Job>| {
            let has_files = job.schedule.watch().is_some();
            !job.is_step()
                && (children.contains_key(&*job.name) || has_files || more.contains(&job.name))
        };
        let mut ordered: Vec<_> = jobs.into_iter().filter(is_root).collect();
        let (mut graph, mut gaps) = (Self::default(), MeanGaps::default());
        while let Some(&job) = ordered.get(graph.nodes.len()) {
            graph.add(job, &mut gaps);
            for child in children.remove(&*job.name).unwrap_or_default() {
                let lacks = lacking.entry(&child.name).and_modify(|count| *count -= 1).or_default();
                ordered.extend((*lacks == 0).then_some(child));
            }
        }
        graph.mark_downstream_instances();
        graph.mark_pipeline_instances();
        graph
    }

    fn mark_downstream_instances(&mut self) {
        for position in (0..self.nodes.len()).rev() {
            let node = &self.nodes[position];
            let instances = node.downstream_on | instance_bit(&node.job);
            for (parent, _) in node.parents.clone() {
                self.nodes[parent].downstream_on |= instances;
            }
        }
    }

    fn mark_pipeline_instances(&mut self) {
        for position in 0..self.nodes.len() {
            if self.nodes[position].pipeline_on == 0 {
                let jobs = GraphJob { graph: self, position }.pipeline();
                let instances = jobs.iter().fold(0, |bits, job| bits | instance_bit(job.job()));
                for position in jobs.into_iter().map(|job| job.position).collect::<Vec<_>>() {
                    self.nodes[position].pipeline_on = instances;
                }
            }
        }
    }

    fn add(&mut self, job: &Arc<Job>, gaps: &mut MeanGaps) {
        let (position, mut named) = (self.nodes.len(), BTreeSet::new());
        let parents = job.schedule.parents().iter().map(|name| self.positions[name]);
        let mut parents: Vec<_> = parents.filter(|parent| named.insert(*parent)).collect();
        let is_join = parents.len() > 1;
        let mut gap = |parent: usize| {
            let root = is_join.then_some(self.nodes[parent].root)?;
            gaps.of(root, &self.nodes[root].job)
        };
        // The leader has files, or else occurs most seldom. Of equals, it is the first named.
        let has_files =
            |parent: usize| self.nodes[self.nodes[parent].root].job.schedule.watch().is_some();
        let rank = |index: &usize| (has_files(parents[*index]), gap(parents[*index]));
        if let Some(leading) = (0..parents.len()).rev().max_by_key(rank) {
            parents[..=leading].rotate_right(1);
        }
        let leader = parents.first().map(|leader| (&self.nodes[*leader], gap(*leader)));
        let root = leader.map_or(position, |(leader, _)| leader.root);
        let pair = |parent: usize| match (gap(parent), leader.and_then(|(_, gap)| gap)) {
            _ if self.nodes[parent].root == root => (parent, Pairing::Same),
            (Some(own), Some(leading)) if own * 2 > leading => (parent, Pairing::Nearest),
            (Some(_), _) => (parent, Pairing::Latest),
            (None, _) => (parent, Pairing::Untimed),
        };
        let parents: Vec<_> = parents.into_iter().map(pair).collect();
        let of_its_root: Vec<_> = parents
            .iter()
            .filter(|(_, pairing)| *pairing == Pairing::Same)
            .map(|(it, _)| *it)
            .collect();
        let params = self.params_after(&of_its_root, job);
        if of_its_root.len() > 1 {
            self.nodes[root].has_branches_that_meet = true;
        }
        for (parent, _) in &parents {
            self.nodes[*parent].children.push(position);
        }
        self.positions.insert(job.name.clone(), position);
        let (job, children) = (job.clone(), Vec::new());
        self.nodes.push(GraphNode {
            job,
            root,
            parents,
            children,
            params,
            has_branches_that_meet: false,
            downstream_on: 0,
            pipeline_on: 0,
        });
    }

    /// Where two of those parents have a name in common, the first counts.
    fn params_after(&self, parents: &[usize], job: &Job) -> Arc<[Parameter]> {
        let inherited = parents.iter().map(|parent| &self.nodes[*parent].params);
        if let Some(first) = inherited.clone().next()
            && job.params.is_empty()
            && inherited.clone().all(|it| it == first)
        {
            return first.clone();
        }
        let mut names = BTreeSet::new();
        let inherited = inherited.flat_map(|params| params.iter());
        let mut params: Vec<_> =
            inherited.filter(|it| names.insert(&it.name)).chain(&job.params).cloned().collect();
        params.sort_by(|a, b| a.name.cmp(&b.name));
        params.into()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<GraphJob<'_>> {
        self.positions.get(name).map(|&position| GraphJob { graph: self, position })
    }

    pub fn jobs(&self) -> impl DoubleEndedIterator<Item = GraphJob<'_>> {
        (0..self.nodes.len()).map(|position| GraphJob { graph: self, position })
    }

    /// For any job, in a pipeline or not.
    pub fn params_of<'a>(&'a self, job: &'a Job) -> &'a [Parameter] {
        self.get(&job.name).map_or(&job.params, |job| &job.node().params)
    }

    /// That of the job, or of its root.
    pub fn watch_of<'a>(&'a self, job: &'a Arc<Job>) -> Option<&'a Arc<WatchRule>> {
        self.root_of(job).schedule.watch()
    }

    /// Whether no two of the job's windows merge. Without a periodic schedule, a merged window
    /// could not be split again where one branch has failed.
    pub fn keeps_each_window(&self, job: &Arc<Job>) -> bool {
        let root = self.root_of(job);
        let branches_meet =
            || self.get(&root.name).is_some_and(|it| it.node().has_branches_that_meet);
        (root.schedule.is_timed() && root.missed == MissedPolicy::All)
            || root.schedule.watch().is_some()
            || (job.is_step() && !root.schedule.is_periodic() && branches_meet())
    }

    /// The job whose schedule and clock give this one's windows.
    pub fn root_of<'a>(&'a self, job: &'a Arc<Job>) -> &'a Arc<Job> {
        self.get(&job.name).map_or(job, |job| job.root().job())
    }
}

fn instance_bit(job: &Job) -> u128 {
    1 << job.instance.number()
}

impl<'a> GraphJob<'a> {
    fn node(self) -> &'a GraphNode {
        &self.graph.nodes[self.position]
    }

    fn at(self, position: usize) -> Self {
        Self { position, ..self }
    }

    pub fn job(self) -> &'a Arc<Job> {
        &self.node().job
    }

    pub fn name(self) -> &'a str {
        &self.job().name
    }

    /// The job that is reached by going from leader to leader.
    pub fn root(self) -> Self {
        self.at(self.node().root)
    }

    /// The variant of its run that goes with a later step's task. The step may have parameters of its own.
    pub fn variant_for(self, task: &Task) -> i64 {
        if task.variant == 0 { 0 } else { self.variant_with(&task.params) }
    }

    /// The variant of its run with these values, of which it may declare only some.
    pub fn variant_with(self, values: &NamedValues) -> i64 {
        variant_of(&self.node().params, values)
    }

    pub fn leader(self) -> Option<Self> {
        self.parent_jobs().next()
    }

    /// The leader first.
    pub fn parents(self) -> impl ExactSizeIterator<Item = (Self, Pairing)> + Clone {
        self.node().parents.iter().map(move |&(parent, pairing)| (self.at(parent), pairing))
    }

    /// As [`Self::parents`], without their pairings.
    pub fn parent_jobs(self) -> impl Iterator<Item = Self> {
        self.parents().map(|(parent, _)| parent)
    }

    /// Panics if that is no parent of it.
    pub fn pairing_of(self, parent: Self) -> Pairing {
        self.parents().find(|(own, _)| *own == parent).expect("a parent").1
    }

    pub fn children(self) -> impl DoubleEndedIterator<Item = Self> {
        self.node().children.iter().map(move |&child| self.at(child))
    }

    /// The instances of its later steps, or with `whole_pipeline` of every job that is tied to it.
    pub fn instances(self, whole_pipeline: bool) -> impl Iterator<Item = InstanceId> {
        let bits = if whole_pipeline { self.node().pipeline_on } else { self.node().downstream_on };
        let numbers =
            (0..i64::from(128 - bits.leading_zeros())).filter(move |n| bits >> n & 1 == 1);
        numbers.filter_map(|number| number.try_into().ok())
    }

    /// The jobs themselves, and all that `neighbours` leads to from them.
    pub fn closure<I: IntoIterator<Item = Self>>(
        jobs: impl IntoIterator<Item = Self>,
        neighbours: impl Fn(Self) -> I,
    ) -> BTreeSet<Self> {
        let (mut found, mut unvisited) = (BTreeSet::new(), Vec::from_iter(jobs));
        while let Some(job) = unvisited.pop() {
            if found.insert(job) {
                unvisited.extend(neighbours(job));
            }
        }
        found
    }

    /// Itself and every job before it.
    pub fn upstream(self) -> BTreeSet<Self> {
        Self::closure([self], Self::parent_jobs)
    }

    /// Itself and its later steps.
    pub fn downstream(self) -> BTreeSet<Self> {
        Self::closure([self], Self::children)
    }

    /// Itself and every job that `after` ties to it, in either direction.
    pub fn pipeline(self) -> BTreeSet<Self> {
        Self::closure([self], |job| job.parent_jobs().chain(job.children()))
    }
}

impl PartialEq for GraphJob<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position
    }
}

impl Eq for GraphJob<'_> {}

impl PartialOrd for GraphJob<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for GraphJob<'_> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.position.cmp(&other.position)
    }
}
