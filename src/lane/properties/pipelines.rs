//! Random graphs on one lane. The simulation has them on several hosts.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::scenario::STEP;
use crate::lane::tests::rig::{Rig, after, clock, cron, every, instance, job, key};
use crate::model::{
    Concurrency, Job, JobInstruction, MissedPolicy, Outcome, StepCondition, TriggerArguments,
};
use crate::plan::{MeasuredDurations, PlanSimulation};

fn graphs() -> impl Strategy<Value = Vec<Job>> {
    use StepCondition::{Always, Failure, Success};
    let roots = select(vec![
        every("5m"),
        every("7m"),
        every("20m"),
        cron("*/5 * * * *"),
        cron("3-20/4 * * * *"),
    ]);
    let missed = select(&[MissedPolicy::Once, MissedPolicy::Skip, MissedPolicy::All][..]);
    let one = (
        roots,
        vec(any::<Index>(), 0..4),
        select(&[Success, Success, Success, Always, Failure][..]),
        missed,
        1..5,
        0..2_u32,
    );
    vec(one, 2..7).prop_map(|jobs| {
        let build = |(number, (root, parents, when, missed, lasts, retries)): (
            usize,
            (_, Vec<Index>, _, _, i32, _),
        )| {
            let parents: Vec<_> =
                parents.iter().filter(|_| number > 0).map(|it| it.index(number)).collect();
            let (schedule, when) =
                if parents.is_empty() { (root, Success) } else { (after(&parents), when) };
            Job {
                when,
                missed,
                retries,
                retry_delay: STEP,
                expected: STEP * lasts,
                ..job(schedule, "1s")
            }
        };
        jobs.into_iter().enumerate().map(build).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn after_any_past_the_lane_does_what_the_plan_says_through_restarts(
        jobs in graphs(),
        slots in select(&[Concurrency::Slots(1), Concurrency::Slots(2), Concurrency::Unlimited][..]),
        failures in vec(any::<Index>(), 0..6),
        triggers in vec(any::<Index>(), 0..4),
    ) {
        let mut rig = Rig::on(instance(slots, &["09:50-09:59"]), jobs.clone());
        for job in failures {
            rig.outcomes.entry(job.index(jobs.len())).or_default().push_back(Outcome::Failed);
        }
        for job in triggers {
            rig.run_until(rig.now + STEP * 13);
            rig.obey(job.index(jobs.len()), JobInstruction::Trigger(TriggerArguments::default())).unwrap();
        }
        rig.run_until(clock("09:30"));
        rig.outcomes.clear();

        let (measured, until, past) = (MeasuredDurations::new(), clock("10:30"), rig.runs.len());
        let mut simulation = PlanSimulation::new(vec![rig.lane.clone()], rig.underway(), (rig.records.clone(), <_>::default()), &measured, rig.now);
        let plan = simulation.play(rig.now, until).unwrap();
        while rig.now < until {
            rig.restart_at(rig.now);
            rig.run_until(rig.now + STEP * 3);
        }
        let planned: Vec<_> = plan.runs.iter().map(|run| (run.key, run.start, run.window)).collect();
        let ran = rig.runs[past..].iter().filter(|run| run.start < until);
        prop_assert_eq!(planned, ran.map(|run| (key(run.job), run.start, run.attempt.task.window)).collect::<Vec<_>>());
    }
}
