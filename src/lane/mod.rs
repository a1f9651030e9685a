//! One instance's decisions: what starts, what waits, what is skipped, and when to look again.
//!
//! The daemon, `plan` and `status` all drive this one state machine. They tell it what happened,
//! then call [`Lane::decide`] with the time. It reads no clock and does no I/O.

mod ahead;
mod arrival;
mod clock;
mod control;
mod cycles;
mod entry;
mod gate;
#[cfg(test)]
mod properties;
mod reason;
mod replay;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub use reason::Reason;
pub use replay::replay;

use crate::model::{
    Attempt, Cycle, Ending, Instance, Job, JobKey, JobState, LaneState, Outcome, Skip, Successes,
    Trigger,
};
use crate::time::Time;
use entry::JobEntry;
use gate::Gate;

/// A job as it is handed to a lane.
pub struct JobInput {
    pub key: JobKey,
    pub job: Arc<Job>,
    /// None for a job that has never been seen.
    pub state: Option<Box<JobState>>,
    pub running: Option<RunningAttempt>,
    /// No longer configured here: its open run is seen to its end, and nothing follows.
    pub retired: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunningAttempt {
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
    /// Those that have finished.
    pub cycles: Vec<Cycle>,
    /// The jobs whose state is to be stored along with the above.
    pub changed: Vec<JobKey>,
    /// A time that the lane had gone by, and that the clock now proves wrong.
    pub clock_mistake: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Start {
    pub job: JobKey,
    pub attempt: Attempt,
}

#[derive(Clone)]
pub struct Lane {
    instance: Arc<Instance>,
    state: LaneState,
    gate: Gate,
    /// In turn order; a job's position here is its number in the fields below.
    entries: Vec<JobEntry>,
    positions: HashMap<JobKey, usize>,
    /// The jobs that wait for each parent, by the parent's name.
    children: HashMap<String, Vec<usize>>,
    parents: HashMap<String, Successes>,

    /// All that an idle job costs.
    deadlines: BTreeSet<(Time, usize)>,
    ready: BTreeSet<usize>,
    /// Those of the ready ones that pass a closed gate.
    urgent: BTreeSet<usize>,
    changed: BTreeSet<usize>,
    skips: Vec<Skip>,
    cycle_runs: cycles::OpenRuns,
    slots_held: usize,
    /// Slots held by runs whose jobs have since moved to another instance.
    slots_lent: usize,
    /// The latest time that the lane has gone by.
    high_water: Time,
}

impl Lane {
    /// `inputs` come in turn order; `parents` has each job that one of them comes `after`.
    pub fn new(
        instance: Arc<Instance>,
        state: LaneState,
        inputs: Vec<JobInput>,
        parents: HashMap<String, Successes>,
        now: Time,
    ) -> Self {
        let mut lane = Self {
            gate: Gate::default(),
            instance,
            state,
            entries: Vec::with_capacity(inputs.len()),
            positions: HashMap::with_capacity(inputs.len()),
            children: HashMap::new(),
            parents,
            deadlines: BTreeSet::new(),
            ready: BTreeSet::new(),
            urgent: BTreeSet::new(),
            cycle_runs: HashMap::new(),
            changed: BTreeSet::new(),
            skips: Vec::new(),
            slots_held: 0,
            slots_lent: 0,
            high_water: now,
        };
        for input in inputs {
            lane.entry(input, now);
        }
        lane
    }

    fn entry(&mut self, input: JobInput, now: Time) {
        let position = self.entries.len();
        let mut entry = JobEntry::from(input);
        if entry.follow_configuration(&self.parents, now, &mut self.skips) {
            self.changed.insert(position);
        }
        for parent in entry.job.schedule.parents() {
            self.children.entry(parent.clone()).or_default().push(position);
        }
        if entry.running.is_some_and(|run| run.holds_slot) {
            self.slots_held += 1;
            *self.cycle_runs.entry(entry.state.cycle.unwrap_or_default()).or_default() += 1;
        }
        self.high_water = self.high_water.max(entry.latest_time());
        self.positions.insert(entry.key, position);
        self.entries.push(entry);
        self.reindex(position);
    }

    pub fn instance(&self) -> &Instance {
        &self.instance
    }

    pub fn state(&self) -> &LaneState {
        &self.state
    }

    /// Panics on a job of another lane, as do the other lookups by key.
    pub fn job(&self, key: JobKey) -> &Arc<Job> {
        &self.entries[self.positions[&key]].job
    }

    pub fn job_state(&self, key: JobKey) -> &JobState {
        &self.entries[self.positions[&key]].state
    }

    pub fn has(&self, key: JobKey) -> bool {
        self.positions.contains_key(&key)
    }

    pub fn is_configured(&self, key: JobKey) -> bool {
        !self.entries[self.positions[&key]].retired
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
            if entry.job.on_start && entry.is_active() {
                entry.request(now, Trigger::OnStart);
                self.touch(position);
            }
        }
    }

    /// Says by name what the host lacks for its jobs. Once a job has been tried, its runs tell.
    pub fn note_lacks(&mut self, lacks: &HashMap<String, String>) {
        for (position, entry) in self.entries.iter_mut().enumerate() {
            let is_finished = || entry.job.schedule.is_timed() && entry.next_occurrence().is_none();
            let lack = lacks.get(&entry.job.name).filter(|_| !is_finished());
            if entry.state.last_end.is_none() && entry.state.unavailable.as_ref() != lack {
                entry.state.unavailable = lack.cloned();
                self.changed.insert(position);
            }
        }
    }

    /// The job's open run is over. The ending may be old news, as after a restart.
    pub fn ended(&mut self, job: JobKey, ending: &Ending, now: Time) {
        let position = self.positions[&job];
        let entry = &mut self.entries[position];
        let Some(run) = entry.running else { return };
        entry.arrive_before(
            ending.ended,
            self.gate.holds(&self.instance.standby),
            now,
            &mut self.skips,
        );
        entry.end(run.attempt, ending);
        let cycle = entry.state.cycle.take().unwrap_or_default();
        self.high_water = self.high_water.max(ending.ended);
        if ending.outcome == Outcome::Succeeded && !entry.retired {
            let (name, successes) = (entry.job.name.clone(), entry.state.successes);
            self.parent_succeeded(&name, successes);
        }
        if run.holds_slot {
            self.slots_held -= 1;
            self.leave_cycle(cycle, ending);
        }
        self.touch(position);
    }

    /// Ends a run in whichever of the lanes has its job, and tells all of them.
    /// Returns that lane's index.
    pub fn ended_among(
        lanes: &mut [Self],
        job: JobKey,
        ending: &Ending,
        now: Time,
    ) -> Option<usize> {
        let index = lanes.iter().position(|lane| lane.has(job))?;
        lanes[index].ended(job, ending, now);
        let (parent, successes) =
            (lanes[index].job(job).clone(), lanes[index].job_state(job).successes);
        for lane in lanes {
            lane.parent_succeeded(&parent.name, successes);
        }
        Some(index)
    }

    /// News of any job, from any instance. Repeating it does no harm.
    pub fn parent_succeeded(&mut self, parent: &str, successes: Successes) {
        if !self.knows_later_success(parent, successes) {
            self.set_successes(parent, successes);
        }
    }

    /// If so, the news is old, or the parent has begun afresh. Only the store can tell which.
    pub fn knows_later_success(&self, parent: &str, successes: Successes) -> bool {
        self.parents
            .get(parent)
            .is_some_and(|known| known.count >= successes.count && *known != successes)
    }

    /// As the store has them now.
    pub fn set_successes(&mut self, parent: &str, successes: Successes) {
        let Some(children) = self.children.get(parent) else { return };
        if self.parents.insert(parent.to_owned(), successes) != Some(successes) {
            for position in children.clone() {
                self.reindex(position);
            }
        }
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
        Decision { starts, clock_mistake, ..self.hand_over() }
    }

    /// Lets occurrences arrive but starts nothing, so that [`Self::reason`] speaks of `now`.
    /// Returns the [`Decision::clock_mistake`].
    pub fn observe(&mut self, now: Time) -> Option<Time> {
        let clock_mistake = self.correct_for_clock(now);
        self.look_at_standby(now);
        self.take_arrivals(now);
        clock_mistake
    }

    /// Decides nothing new, and lets the cycle finish: for an instance that is stopping.
    pub fn settle(&mut self) -> Decision {
        self.state.is_mid_cycle = false;
        self.hand_over()
    }

    fn hand_over(&mut self) -> Decision {
        let changed = std::mem::take(&mut self.changed);
        Decision {
            skips: std::mem::take(&mut self.skips),
            cycles: self.take_finished_cycles(),
            changed: changed.into_iter().map(|position| self.entries[position].key).collect(),
            ..Decision::default()
        }
    }

    /// When [`Self::decide`] next has something to do, if no run ends before.
    pub fn deadline(&self) -> Option<Time> {
        let job = self.deadlines.first().map(|(time, _)| *time);
        job.into_iter().chain(self.gate.next_change()).min()
    }

    fn take_arrivals(&mut self, now: Time) {
        while let Some(&(_, position)) = self.deadlines.first().filter(|(time, _)| *time <= now) {
            let entry = &mut self.entries[position];
            entry.arrive(
                self.gate.holds(&self.instance.standby),
                &self.parents,
                now,
                &mut self.skips,
            );
            self.touch(position);
        }
    }

    fn take_turns(&mut self, now: Time) -> Vec<Start> {
        let mut starts = Vec::new();
        while self.has_free_slot() {
            let Some(position) = self.next_in_turn() else {
                (self.state.turn, self.state.is_mid_cycle) = (None, false);
                break;
            };
            let entry = &mut self.entries[position];
            let Some(attempt) = entry.start(now) else { break };
            let job = entry.key;
            starts.push(Start { job, attempt });
            self.join_cycle(position);
            self.state.turn = Some(job);
            self.slots_held += 1;
            self.touch(position);
        }
        starts
    }

    /// The first waiting job after the one started last, wrapping to the top.
    fn next_in_turn(&self) -> Option<usize> {
        let last = self.state.turn.and_then(|key| self.positions.get(&key));
        let waiting = if self.gate.is_open() { &self.ready } else { &self.urgent };
        let further_down = last.and_then(|last| waiting.range(last + 1..).next());
        further_down.or(waiting.first()).copied()
    }

    pub fn has_free_slot(&self) -> bool {
        let slots = self.instance.concurrency.slots();
        slots.is_none_or(|slots| self.slots_held + self.slots_lent < slots)
    }

    fn touch(&mut self, position: usize) {
        self.changed.insert(position);
        self.reindex(position);
    }

    fn reindex(&mut self, position: usize) {
        let entry = &mut self.entries[position];
        let deadline = entry.next_deadline(&self.parents);
        if let Some(old) = std::mem::replace(&mut entry.deadline, deadline) {
            self.deadlines.remove(&(old, position));
        }
        self.deadlines.extend(deadline.map(|time| (time, position)));
        for (set, belongs) in
            [(&mut self.ready, entry.is_ready()), (&mut self.urgent, entry.is_urgent())]
        {
            if belongs {
                set.insert(position);
            } else {
                set.remove(&position);
            }
        }
    }
}
