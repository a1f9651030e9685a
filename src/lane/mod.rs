//! One instance's decisions: what starts, what waits, what is skipped, and when to look again.
//!
//! The daemon, `plan` and `status` all drive this one state machine. They tell it what happened,
//! then call [`Lane::decide`] with the time. It reads no clock and does no I/O.

mod ahead;
mod arrival;
mod clock;
mod configuration;
mod control;
mod cycles;
mod entry;
mod files;
mod gate;
mod judging;
mod pause;
mod pools;
#[cfg(test)]
mod properties;
mod reason;
mod recording;
mod replay;
mod requests;
mod skips;
mod start;
mod steps;
#[cfg(test)]
mod tests;
mod turns;
mod waits;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub use reason::Reason;
pub use replay::replay;

use crate::model::{
    Attempt, CopyOnWrite, Cycle, Ending, Instance, Job, JobKey, JobState, LaneState, Request,
    RequestId, RequestQueue, RunId, Skip, Trigger, WaitCause,
};
use crate::pipeline::PipelineGraph;
use crate::time::Time;
use entry::JobEntry;
use gate::Gate;
use pools::PoolQueues;
use start::Urgency;
pub use steps::JobChange;
use steps::StepsToJudge;
use waits::PastHolds;

/// A job as it is handed to a lane.
pub struct JobInput {
    pub key: JobKey,
    pub job: Arc<Job>,
    /// None for a job that has never been seen.
    pub state: Option<CopyOnWrite<JobState>>,
    pub requests: Vec<(RequestId, Request)>,
    pub running: Option<RunningAttempt>,
    /// No longer configured here: its open run is seen to its end, and nothing follows.
    pub retired: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunningAttempt {
    /// None until the start is stored.
    pub run: Option<RunId>,
    pub attempt: Attempt,
    /// False for a run that another instance started before the job moved here.
    pub holds_slot: bool,
}

/// Everything that follows from one look at the clock.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Decision {
    /// In turn order.
    pub starts: Vec<Start>,
    pub skips: Vec<Skip>,
    /// The cycles that have finished.
    pub cycles: Vec<Cycle>,
    /// The jobs whose state is to be stored along with the above.
    pub changed: Vec<JobKey>,
    /// Each with what the store is to have in its place.
    pub requests: Vec<(JobKey, RequestId, Option<Request>)>,
    /// A time that the lane had gone by, and that the clock now proves wrong.
    pub clock_mistake: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub job: JobKey,
    pub attempt: Attempt,
    pub waited_for: Option<WaitCause>,
}

#[derive(Clone)]
pub struct Lane {
    instance: Arc<Instance>,
    state: LaneState,
    gate: Gate,
    /// In turn order; a job's position here is its number in the fields below.
    entries: Vec<JobEntry>,
    positions: HashMap<JobKey, usize>,
    graph: Arc<PipelineGraph>,
    to_judge: StepsToJudge,
    /// For each step with a window that is ready, the counts of its parents' successes that it will have used.
    parent_counts: HashMap<usize, BTreeMap<String, u64>>,
    pools: PoolQueues,

    /// When each job next needs a look. This is all that an idle job costs.
    deadlines: BTreeSet<(Time, usize)>,
    /// For each [`Urgency`], the jobs that are ready with it.
    ready: [BTreeSet<usize>; 3],
    changed: BTreeSet<usize>,
    skips: Vec<Skip>,
    cycle_runs: cycles::OpenRuns,
    slots_held: usize,
    /// Slots held by runs whose jobs have since moved to another instance.
    slots_lent: usize,
    holds: PastHolds,
    /// The latest time that the lane has gone by.
    high_water: Time,
}

impl Lane {
    /// `inputs` come in turn order.
    pub fn new(
        instance: Arc<Instance>,
        state: LaneState,
        inputs: Vec<JobInput>,
        graph: Arc<PipelineGraph>,
        now: Time,
    ) -> Self {
        let mut lane = Self {
            gate: Gate::default(),
            instance,
            state,
            entries: Vec::with_capacity(inputs.len()),
            positions: HashMap::with_capacity(inputs.len()),
            graph,
            to_judge: StepsToJudge::default(),
            parent_counts: HashMap::new(),
            pools: PoolQueues::default(),
            deadlines: BTreeSet::new(),
            ready: Default::default(),
            cycle_runs: HashMap::new(),
            changed: BTreeSet::new(),
            skips: Vec::new(),
            slots_held: 0,
            slots_lent: 0,
            holds: PastHolds::default(),
            high_water: now,
        };
        for input in inputs {
            lane.add(input, now);
        }
        lane.rejudge_every_step();
        lane
    }

    fn add(&mut self, mut input: JobInput, now: Time) {
        if self.graph.get(&input.job.name).is_none() {
            // It has left its pipeline, and so has nobody to wait for.
            input.requests.iter_mut().for_each(|(_, request)| request.goes_first = false);
        }
        let position = self.entries.len();
        let mut entry = JobEntry::new(input, &self.graph);
        if entry.follow_configuration(now, &mut self.skips) {
            self.changed.insert(position);
        }
        for parent in entry.job.schedule.parents() {
            self.to_judge.children.entry(parent.clone()).or_default().push(position);
        }
        if entry.running.as_ref().is_some_and(|run| run.holds_slot) {
            self.slots_held += 1;
            *self.cycle_runs.entry(entry.state.cycle.unwrap_or_default()).or_default() += 1;
        }
        self.high_water = self.high_water.max(entry.latest_time());
        self.positions.insert(entry.key, position);
        self.entries.push(entry);
        self.mark_for_judging(position);
        self.reindex(position);
    }

    pub fn instance(&self) -> &Instance {
        &self.instance
    }

    pub fn state(&self) -> &LaneState {
        &self.state
    }

    /// Panics on a job of another lane, as do the other lookups by key.
    fn entry(&self, key: JobKey) -> &JobEntry {
        &self.entries[self.positions[&key]]
    }

    pub fn job(&self, key: JobKey) -> &Arc<Job> {
        &self.entry(key).job
    }

    pub fn job_state(&self, key: JobKey) -> &CopyOnWrite<JobState> {
        &self.entry(key).state
    }

    pub fn has(&self, key: JobKey) -> bool {
        self.positions.contains_key(&key)
    }

    pub fn is_configured(&self, key: JobKey) -> bool {
        !self.entry(key).retired
    }

    /// The configured jobs, in turn order.
    pub fn keys(&self) -> impl Iterator<Item = JobKey> {
        self.entries.iter().filter(|entry| !entry.retired).map(|entry| entry.key)
    }

    /// Of every job in turn order, and then of those that only have a run to finish.
    pub fn names(&self) -> impl Iterator<Item = (JobKey, &String)> {
        self.entries.iter().map(|entry| (entry.key, &entry.job.name))
    }

    /// For a job that was given a blank state, in place of one that cannot be read.
    pub fn hold_back(&mut self, job: JobKey) {
        let position = self.positions[&job];
        self.entries[position].is_held_back = true;
        self.entries[position].requests.take_changes();
        self.changed.remove(&position);
        self.skips.retain(|skip| skip.job != job);
        self.reindex(position);
    }

    /// Returns whether the boot is a new one.
    pub fn remember_boot(&mut self, boot: &str) -> bool {
        // A few are remembered, since in a cluster the instance goes from host to host.
        const BOOTS_REMEMBERED: usize = 32;
        let boot: String = boot.chars().take(8).collect();
        let is_new = !self.state.boots.contains(&boot);
        if is_new {
            self.state.boots.insert(0, boot);
            self.state.boots.truncate(BOOTS_REMEMBERED);
        }
        is_new
    }

    /// Adds the `on_start` occurrences, unless that was done during this boot.
    pub fn booted(&mut self, boot: &str, now: Time) {
        if !self.remember_boot(boot) {
            return;
        }
        for position in 0..self.entries.len() {
            let entry = &mut self.entries[position];
            let is_asked = || entry.requests.queue(RequestQueue::Boot).next().is_some();
            if entry.job.on_start && entry.is_active() && !is_asked() {
                entry.enqueue(
                    RequestQueue::Boot,
                    Request::new(Attempt::first(now, Trigger::OnStart, None)),
                );
                self.mark_for_judging(position);
                self.touch(position);
            }
        }
    }

    /// `lacks` has what is missing on this host, by job. It counts only until the job's first run has ended.
    pub fn note_lacks(&mut self, lacks: &HashMap<String, String>) {
        for (position, entry) in self.entries.iter_mut().enumerate() {
            let is_finished = || entry.job.schedule.is_timed() && entry.next_occurrence().is_none();
            let lack =
                entry.job.defect.as_ref().or(lacks.get(&entry.job.name).filter(|_| !is_finished()));
            if entry.state.last_end.is_none() && entry.state.unavailable.as_ref() != lack {
                entry.state.unavailable = lack.cloned();
                self.changed.insert(position);
            }
        }
    }

    /// Once a start is stored.
    pub fn opened(&mut self, job: JobKey, id: RunId) {
        if let Some(running) = &mut self.entries[self.positions[&job]].running {
            running.run = Some(id);
        }
    }

    /// The job's open run is over. The ending may be old news, as after a restart.
    pub fn ended(&mut self, job: JobKey, ending: &Ending, now: Time) {
        let position = self.positions[&job];
        let entry = &mut self.entries[position];
        let Some(run) = entry.running.clone() else { return };
        entry.arrive_before(
            ending.ended,
            self.gate.blockers(&self.instance.standby),
            now,
            &mut self.skips,
        );
        let change = JobChange::of_end(&run.attempt.task, ending.outcome);
        entry.end(run.attempt, ending);
        let cycle = entry.state.cycle.take().unwrap_or_default();
        self.high_water = self.high_water.max(ending.ended);
        let job = entry.job.name.clone();
        self.note_change(&job, change);
        self.mark_for_judging(position);
        if let Some(run) = run.run {
            self.note_freed_slot(WaitCause::Run { run, job }, ending);
        }
        if run.holds_slot {
            self.slots_held -= 1;
            self.leave_cycle(cycle, ending);
        }
        self.touch(position);
    }

    pub fn slots_lent(&self) -> usize {
        self.slots_lent
    }

    pub fn set_slots_lent(&mut self, slots: usize) {
        self.slots_lent = slots;
    }

    /// Decides all that is due at `now`: occurrences arrive, then runs start.
    pub fn decide(&mut self, now: Time) -> Decision {
        let clock_mistake = self.observe(now);
        let starts = self.take_turns(now);
        Decision { starts, clock_mistake, ..self.take_decision() }
    }

    /// Lets occurrences arrive but starts nothing, so that [`Self::reason`] speaks of `now`.
    /// Returns the [`Decision::clock_mistake`].
    pub fn observe(&mut self, now: Time) -> Option<Time> {
        let clock_mistake = self.correct_for_clock(now);
        self.update_gate(now);
        self.take_arrivals(now);
        clock_mistake
    }

    /// Decides nothing new, and lets the cycle finish: for an instance that is stopping.
    pub fn settle(&mut self) -> Decision {
        self.state.is_mid_cycle = false;
        self.state.pool_waits.clear();
        self.take_decision()
    }

    /// All that has been decided since the last call, but for the starts.
    fn take_decision(&mut self) -> Decision {
        let mut decision = Decision {
            skips: std::mem::take(&mut self.skips),
            cycles: self.take_finished_cycles(),
            ..Decision::default()
        };
        let skipped: BTreeSet<_> = decision.skips.iter().map(|skip| skip.job).collect();
        for position in std::mem::take(&mut self.changed) {
            let JobEntry { key, job, requests, .. } = &mut self.entries[position];
            let (key, job, requests) = (*key, job.clone(), requests.take_changes());
            decision.requests.extend(requests.into_iter().map(|(id, it)| (key, id, it)));
            decision.changed.push(key);
            self.note_change(
                &job.name,
                if skipped.contains(&key) { JobChange::Rows } else { JobChange::State },
            );
        }
        decision
    }

    /// When [`Self::decide`] next has something to do, if no run ends before.
    pub fn deadline(&self) -> Option<Time> {
        let at_once =
            (self.needs_consulting() || self.to_judge.withheld_slots).then_some(Time::MIN_UTC);
        let job = self.deadlines.first().map(|(time, _)| *time);
        [at_once, job, self.gate.next_change()].into_iter().flatten().min()
    }

    fn take_arrivals(&mut self, now: Time) {
        while let Some(&(due, position)) = self.deadlines.first().filter(|(time, _)| *time <= now) {
            // A cooldown's time can have passed long before the job was free.
            if due + waits::OUTAGE < now
                && self.entries[position].state.last_end.is_none_or(|end| end < due)
            {
                self.holds.outage = Some(now);
            }
            self.arrive(position, now);
        }
    }

    fn arrive(&mut self, position: usize, now: Time) {
        let blockers = self.gate.blockers(&self.instance.standby);
        self.entries[position].arrive(blockers, now, &mut self.skips);
        self.touch(position);
    }

    /// After any change to a job, so that it is stored and the lane's indexes follow.
    fn touch(&mut self, position: usize) {
        self.changed.insert(position);
        self.reindex(position);
    }

    fn reindex(&mut self, position: usize) {
        let entry = &mut self.entries[position];
        let deadline = entry.next_deadline();
        if let Some(old) = std::mem::replace(&mut entry.deadline, deadline) {
            self.deadlines.remove(&(old, position));
        }
        self.deadlines.extend(deadline.map(|time| (time, position)));
        self.reindex_pools(position);
        self.reindex_ready(position);
    }

    fn reindex_ready(&mut self, position: usize) {
        let entry = &self.entries[position];
        for urgency in [Urgency::Backfill, Urgency::InTurn, Urgency::Now] {
            if entry.is_ready_for(urgency) {
                self.ready[urgency as usize].insert(position);
            } else {
                self.ready[urgency as usize].remove(&position);
            }
        }
    }
}
