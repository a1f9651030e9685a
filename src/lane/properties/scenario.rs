//! Random jobs, and random things that happen to their lane.
//! Times are in steps of 30 seconds, so that events often fall on one instant.

use std::fmt;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::lane::tests::rig::{Rig, after, clock, cron, every, instance, job};
use crate::model::{Concurrency, Instance, Job, MissedPolicy, Outcome, OverlapPolicy};
use crate::schedule::Schedule;
use crate::time::{Duration, TICK, Time, exact_duration};

pub const STEP: Duration = Duration::seconds(30);
/// Less than a lane would take for a wrong clock.
const FURTHEST_BACK: Duration = Duration::hours(2);

#[derive(Clone)]
pub struct Scenario {
    instance: Instance,
    jobs: Vec<Job>,
    outcomes: Vec<Vec<Outcome>>,
}

#[derive(Clone, Debug)]
pub enum ScenarioEvent {
    Pass(Duration),
    Outage(Duration),
    ClockStep(Duration),
    Toggle(prop::sample::Index),
    Reschedule(prop::sample::Index, Schedule),
}

/// One line a job, so that a failing case can be read.
impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}, standby {:?}", self.instance.concurrency, self.instance.standby.hours)?;
        for (job, outcomes) in self.jobs.iter().zip(&self.outcomes) {
            let Job { missed, overlap, retries, on_start, .. } = job;
            let (schedule, lasts) = (job.schedule.fingerprint(), exact_duration(job.expected));
            writeln!(
                f,
                "{schedule}: lasts {lasts}, missed {missed:?}, overlap {overlap:?}, \
                 retries {retries}, on_start {on_start}, ends {outcomes:?}"
            )?;
        }
        Ok(())
    }
}

impl Scenario {
    pub fn rig(&self) -> Rig {
        let mut rig = Rig::on(self.instance.clone(), self.jobs.clone());
        rig.outcomes = self.outcomes.iter().cloned().map(Into::into).enumerate().collect();
        rig
    }

    /// Also returns every occurrence that each job's timed schedules have had.
    pub fn play(&self, events: &[ScenarioEvent]) -> (Rig, Vec<Vec<Time>>) {
        let mut rig = self.rig();
        let mut logs: Vec<_> = self.jobs.iter().map(|_| OccurrenceLog::new(rig.now)).collect();
        for event in events {
            note_occurrences(&mut logs, &rig);
            // Occurrences fall on whole seconds, so none is both before and after a change.
            let quiet_instant = rig.clock_reached + TICK * 2;
            match event {
                ScenarioEvent::Pass(length) => rig.run_until(rig.now + *length),
                ScenarioEvent::Outage(length) => rig.restart_at(rig.now + *length),
                ScenarioEvent::ClockStep(step) => {
                    rig.set_clock((rig.now + *step).max(rig.clock_reached - FURTHEST_BACK));
                }
                ScenarioEvent::Toggle(job) => {
                    rig.run_until(quiet_instant);
                    rig.reconfigure(job.index(logs.len()), |job| job.enabled = !job.enabled);
                }
                ScenarioEvent::Reschedule(job, schedule) => {
                    let job = job.index(logs.len());
                    rig.run_until(quiet_instant);
                    if rig.jobs[job].schedule != *schedule {
                        logs[job].seen = rig.now;
                    }
                    rig.reconfigure(job, |job| job.schedule = schedule.clone());
                }
            }
        }
        rig.run_until(rig.clock_reached);
        note_occurrences(&mut logs, &rig);
        (rig, logs.into_iter().map(|log| log.occurrences).collect())
    }
}

/// A job's occurrences, noted apart from the lane.
struct OccurrenceLog {
    seen: Time,
    through: Time,
    occurrences: Vec<Time>,
}

impl OccurrenceLog {
    fn new(seen: Time) -> Self {
        Self { seen, through: seen - TICK, occurrences: Vec::new() }
    }

    fn extend(&mut self, job: &Job, until: Time) {
        let next = |after: &Time| job.schedule.next(self.seen, *after).filter(|_| job.enabled);
        let times = std::iter::successors(next(&self.through), next);
        self.occurrences.extend(times.take_while(|time| *time <= until));
        self.through = until;
    }
}

fn note_occurrences(logs: &mut [OccurrenceLog], rig: &Rig) {
    for (log, job) in logs.iter_mut().zip(&rig.jobs) {
        log.extend(job, rig.clock_reached);
    }
}

fn steps(range: std::ops::Range<i32>) -> impl Strategy<Value = Duration> {
    range.prop_map(|count| STEP * count)
}

fn repeating_schedules() -> impl Strategy<Value = Schedule> {
    prop_oneof![
        3 => select(&["30s", "2m", "5m", "7m", "20m"][..]).prop_map(every),
        1 => select(&["*/3 * * * *", "10-20,45 * * * *"][..]).prop_map(cron),
        1 => steps(1..20).prop_map(Schedule::Cooldown),
    ]
}

fn jobs() -> impl Strategy<Value = Job> {
    let schedule = prop_oneof![
        6 => repeating_schedules(),
        1 => steps(0..100).prop_map(|wait| Schedule::Once(clock("09:00") + wait)),
        1 => Just(after(&[0])),
    ];
    let missed = select(&[MissedPolicy::Once, MissedPolicy::Skip, MissedPolicy::All][..]);
    let overlap = select(&[OverlapPolicy::Skip, OverlapPolicy::Queue][..]);
    (schedule, missed, overlap, steps(1..16), 0..3_u32, prop::bool::weighted(0.2)).prop_map(
        |(schedule, missed, overlap, expected, retries, on_start)| Job {
            on_start,
            missed,
            overlap,
            retries,
            retry_delay: STEP,
            expected,
            ..job(schedule, "1s")
        },
    )
}

pub fn scenarios() -> impl Strategy<Value = Scenario> {
    use Concurrency::{Slots, Unlimited};
    use Outcome::{Failed, Lost, Succeeded, TimedOut};

    let concurrency = select(&[Slots(1), Slots(1), Slots(2), Slots(3), Unlimited][..]);
    let standby =
        vec(select(&["08:00-09:04", "09:20-09:20", "09:30-09:49", "10:10-10:30"][..]), 0..3);
    let outcomes = vec(vec(select(&[Succeeded, Failed, Failed, TimedOut, Lost][..]), 0..6), 5);
    (concurrency, standby, vec(jobs(), 1..6), outcomes).prop_map(
        |(concurrency, standby, jobs, outcomes)| Scenario {
            instance: instance(concurrency, &standby),
            jobs,
            outcomes,
        },
    )
}

pub fn events() -> impl Strategy<Value = Vec<ScenarioEvent>> {
    let event = prop_oneof![
        6 => steps(1..60).prop_map(ScenarioEvent::Pass),
        2 => steps(0..40).prop_map(ScenarioEvent::Outage),
        2 => steps(-40..40).prop_map(ScenarioEvent::ClockStep),
        1 => any::<prop::sample::Index>().prop_map(ScenarioEvent::Toggle),
        1 => (any::<prop::sample::Index>(), repeating_schedules())
            .prop_map(|(job, schedule)| ScenarioEvent::Reschedule(job, schedule)),
    ];
    vec(event, 1..16)
}
