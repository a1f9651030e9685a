//! A lane with a pretend daemon around it: a clock, a store, and runs that last `expected`.
//! Every lane and job of these tests is built here.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use crate::lane::{JobInput, Lane, RunningAttempt};
use crate::model::{
    Attempt, Concurrency, CopyOnWrite, Cycle, Ending, Instance, InstanceId, Job, JobInstruction,
    JobKey, JobState, LaneState, Origin, Outcome, Request, RequestId, RunId, Skip, SkipReason,
    Task,
};
use crate::pipeline::{PipelineGraph, Records, now_or_never};
use crate::plan::RunInProgress;
use crate::schedule::{CalendarRule, CalendarSchedule, IntervalSchedule, Schedule, Standby};
use crate::time::{Duration, Interval, Time, Zone, at, parse_duration};

/// A time on the day of the tests, which begin at 09:00.
pub fn clock(time: &str) -> Time {
    let seconds = if time.len() == "09:00".len() { ":00" } else { "" };
    at(&format!("2027-01-04T{time}{seconds}Z"))
}

pub fn span(text: &str) -> Duration {
    parse_duration(text).unwrap()
}

pub fn every(interval: &str) -> Schedule {
    let interval = Interval::parse(interval).unwrap();
    Schedule::Every(IntervalSchedule { interval, start: None, zone: Zone::UTC, workdays: None })
}

pub fn cron(line: &str) -> Schedule {
    Schedule::Cron(CalendarSchedule {
        lines: vec![Arc::new(CalendarRule::cron(line).unwrap())],
        zone: Zone::UTC,
        workdays: None,
    })
}

pub fn after(parents: &[usize]) -> Schedule {
    Schedule::After(parents.iter().copied().map(name).collect())
}

pub fn job(schedule: Schedule, lasts: &str) -> Job {
    Job { schedule, expected: span(lasts), ..Job::default() }
}

pub fn instance(concurrency: Concurrency, standby_hours: &[&str]) -> Instance {
    let hours = standby_hours.iter().map(|hours| hours.parse().unwrap()).collect();
    let standby = Standby { hours, ..Standby::never(Zone::UTC) };
    Instance { id: InstanceId::default(), name: None, concurrency, standby }
}

/// Jobs are known by their place in the list.
pub fn key(job: usize) -> JobKey {
    JobKey(job.try_into().unwrap())
}

pub fn name(job: usize) -> String {
    format!("job-{job}")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub id: RunId,
    pub job: usize,
    pub attempt: Attempt,
    pub start: Time,
    pub end: Time,
    /// The latest that the clock had read by the start, since it may have been set back.
    pub clock_reached: Time,
    /// The jobs that were running when it started.
    pub beside: Vec<usize>,
}

pub struct Rig {
    pub lane: Lane,
    pub jobs: Vec<Job>,
    pub now: Time,
    pub clock_reached: Time,
    pub boot: &'static str,
    /// How each job's next runs end; after these, they succeed.
    pub outcomes: HashMap<usize, VecDeque<Outcome>>,
    pub runs: Vec<Run>,
    /// Each with the latest that the clock had read by then.
    pub skips: Vec<(Skip, Time)>,
    pub clock_mistakes: Vec<Time>,
    cycles: Vec<Cycle>,
    switch_on: bool,
    open: BTreeMap<usize, Run>,
    /// As JSON, and only what a decision said had changed.
    stored: HashMap<JobKey, String>,
    requests: BTreeMap<(JobKey, RequestId), String>,
    pub records: Records,
    last_run: RunId,
}

impl Rig {
    /// With one slot and no standby.
    pub fn new(jobs: impl Into<Vec<Job>>) -> Self {
        Self::on(instance(Concurrency::Slots(1), &[]), jobs)
    }

    pub fn on(instance: Instance, jobs: impl Into<Vec<Job>>) -> Self {
        let now = clock("09:00");
        let mut rig = Self {
            lane: Lane::new(instance.into(), LaneState::default(), Vec::new(), Arc::default(), now),
            jobs: jobs.into(),
            now,
            clock_reached: now,
            boot: "first",
            outcomes: HashMap::new(),
            runs: Vec::new(),
            skips: Vec::new(),
            clock_mistakes: Vec::new(),
            cycles: Vec::new(),
            switch_on: true,
            open: BTreeMap::new(),
            stored: HashMap::new(),
            requests: BTreeMap::new(),
            records: Records::default(),
            last_run: RunId(0),
        };
        rig.restart_at(now);
        rig
    }

    /// Wakes at each deadline and each end of a run, and at no other time.
    pub fn run_until(&mut self, until: Time) {
        loop {
            let ends = self.open.values().map(|run| run.end);
            let next = ends.chain(self.lane.deadline()).min();
            let Some(next) = next.filter(|next| *next <= until) else { break };
            self.now = self.now.max(next);
            self.wake();
        }
        self.now = until;
        self.clock_reached = self.clock_reached.max(until);
    }

    /// Builds a new lane from the store. Runs went on while there was none.
    pub fn restart_at(&mut self, now: Time) {
        self.now = now;
        let state_of = |job| -> Option<CopyOnWrite<JobState>> {
            self.stored.get(&key(job)).map(|json| serde_json::from_str(json).unwrap())
        };
        let jobs = self
            .jobs
            .iter()
            .enumerate()
            .map(|(index, job)| Arc::new(Job { name: name(index), ..job.clone() }));
        let jobs: Vec<_> = jobs.collect();
        let inputs = jobs.iter().enumerate().map(|(index, job)| {
            let running = |run: &Run| RunningAttempt {
                run: Some(run.id),
                attempt: run.attempt.clone(),
                holds_slot: true,
            };
            let requests = self.requests.iter().filter(|((job, _), _)| *job == key(index));
            let read = |((_, id), json): (&(_, RequestId), &String)| {
                (*id, serde_json::from_str::<Request>(json).unwrap())
            };
            JobInput {
                key: key(index),
                job: job.clone(),
                state: state_of(index),
                requests: requests.map(read).collect(),
                running: self.open.get(&index).map(running),
                retired: false,
            }
        });
        // With every job, so that the records have the past of one that becomes a parent.
        let graph = PipelineGraph::new(&jobs, &(0..jobs.len()).map(name).collect::<Vec<_>>());
        let state = serde_json::from_value(serde_json::json!(self.lane.state())).unwrap();
        let instance = Arc::new(self.lane.instance().clone());
        self.lane = Lane::new(instance, state, inputs.collect(), graph.into(), now);
        self.lane.set_switch(self.switch_on);
        self.lane.booted(self.boot, now);
        self.wake();
    }

    pub fn reconfigure(&mut self, job: usize, change: impl FnOnce(&mut Job)) {
        change(&mut self.jobs[job]);
        self.restart_at(self.now);
    }

    /// Returns the answer. The lane is then built anew, to show that the change was stored.
    pub fn obey(&mut self, job: usize, instruction: JobInstruction) -> Result<String, String> {
        let answer = match instruction {
            JobInstruction::Trigger(order) => self.lane.trigger(
                key(job),
                Task::without_window(self.now, Origin::Trigger),
                order.now,
                self.now,
            ),
            _ => self.lane.obey(key(job), &instruction, self.now),
        };
        self.wake();
        self.restart_at(self.now);
        answer
    }

    pub fn switch(&mut self, on: bool) {
        self.switch_on = on;
        self.restart_at(self.now);
    }

    pub fn set_clock(&mut self, now: Time) {
        self.step_clock(now);
        self.wake();
    }

    pub fn restart_with_clock(&mut self, now: Time) {
        self.step_clock(now);
        self.restart_at(now);
    }

    /// No real time passes, so each run still has as long to go.
    fn step_clock(&mut self, now: Time) {
        for run in self.open.values_mut() {
            run.end += now - self.now;
        }
        self.now = now;
    }

    /// Steps as often as the lane has something to do at once.
    pub fn wake(&mut self) {
        self.clock_reached = self.clock_reached.max(self.now);
        for _ in 0..1_000 {
            self.step();
            if self.lane.deadline().is_none_or(|next| next > self.now) {
                return;
            }
        }
        panic!("the lane would spin at {}", self.now);
    }

    fn step(&mut self) {
        let now = self.now;
        now_or_never(self.lane.consult(&self.records, now));
        for (job, run) in self.open.extract_if(.., |_, run| run.end <= now) {
            let outcome = self.outcomes.get_mut(&job).and_then(VecDeque::pop_front);
            let ending = Ending::new(outcome.unwrap_or(Outcome::Succeeded), run.start, run.end);
            self.lane.ended(key(job), &ending, now);
            self.records.add_end(&name(job), run.id, &ending);
        }
        let decision = self.lane.decide(now);
        let ids = self.lane.record(&decision, &mut self.records, &mut self.last_run, now);
        for job in decision.changed {
            self.stored.insert(job, serde_json::to_string(self.lane.job_state(job)).unwrap());
        }
        for (job, id, request) in decision.requests {
            self.requests.remove(&(job, id));
            self.requests
                .extend(request.map(|it| ((job, id), serde_json::to_string(&it).unwrap())));
        }
        self.cycles.extend(decision.cycles);
        self.clock_mistakes.extend(decision.clock_mistake);
        self.skips.extend(decision.skips.into_iter().map(|skip| (skip, self.clock_reached)));
        for (start, id) in decision.starts.into_iter().zip(ids) {
            let job = start.job.0.try_into().unwrap();
            let run = Run {
                id,
                job,
                attempt: start.attempt,
                start: now,
                end: now + self.lane.job(start.job).expected,
                clock_reached: self.clock_reached,
                beside: self.open.keys().copied().collect(),
            };
            self.open.insert(job, run.clone());
            self.runs.push(run);
        }
    }

    pub fn underway(&self) -> Vec<RunInProgress> {
        let instance = self.lane.instance().id;
        let underway = |run: &Run| RunInProgress {
            end: run.end,
            start: run.start,
            instance,
            job: key(run.job),
            run: run.id,
        };
        self.open.values().map(underway).collect()
    }

    pub fn runs_of(&self, job: usize) -> impl Iterator<Item = &Run> + Clone {
        self.runs.iter().filter(move |run| run.job == job)
    }

    /// Each as "09:10", or as "09:10 for 09:05" if it was scheduled for another time.
    pub fn starts(&self, job: usize) -> Vec<String> {
        let words = |run: &Run| match run.attempt.scheduled {
            scheduled if scheduled == run.start => reading(run.start),
            scheduled => format!("{} for {}", reading(run.start), reading(scheduled)),
        };
        self.runs_of(job).map(words).collect()
    }

    /// Those that have finished, each as "09:00-09:05".
    pub fn cycles(&self) -> Vec<String> {
        let words = |cycle: &Cycle| format!("{}-{}", reading(cycle.start), reading(cycle.end));
        self.cycles.iter().map(words).collect()
    }

    /// The job's skips as the history would hold them: reason, first occurrence and count.
    pub fn skipped(&self, job: usize) -> Vec<(SkipReason, Time, u64)> {
        let mut rows: Vec<(_, _, u64)> = Vec::new();
        for (skip, _) in self.skips.iter().filter(|(skip, _)| skip.job == key(job)) {
            if skip.continues {
                rows.last_mut().unwrap().2 += skip.count;
            } else {
                rows.push((skip.reason, skip.first, skip.count));
            }
        }
        rows
    }
}

fn reading(time: Time) -> String {
    let text = time.format("%T").to_string();
    text.strip_suffix(":00").unwrap_or(&text).to_owned()
}
