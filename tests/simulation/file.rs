//! The configurations that the hosts are given, and the edits that are made to them.

use std::sync::Arc;

use crate::model::{
    Concurrency, Instance, InstanceId, Job, MissedPolicy, OverlapPolicy, Parameter, PoolUse,
    RunLimits, StepCondition, ValueRule,
};
use crate::schedule::{IntervalSchedule, Schedule, Standby};
use crate::settings::{self, Settings, SettingsOverrides};
use crate::time::{Duration, Interval, WrittenTime, Zone};
use fastrand::Rng;

use super::world::{BEGINNING, seconds};

const JOBS: usize = 7;
const POOLS: [&str; 2] = ["erp", "ftp"];

pub fn blank() -> Settings {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lancio.toml");
    std::fs::write(&path, "timezone = 'UTC'").unwrap();
    let loaded = settings::load(&path, &SettingsOverrides::default(), None);
    loaded.unwrap_or_else(|problems| panic!("{problems}")).settings
}

pub fn first(blank: &Settings, hosts: usize, dice: &mut Rng) -> Arc<Settings> {
    let mut file = blank.clone();
    file.lease = (hosts > 1).then_some(Duration::seconds(5));
    for number in 0..dice.i64(2..=4) {
        let id = InstanceId::try_from(number).unwrap();
        let (concurrency, standby) =
            (Concurrency::Slots(dice.usize(1..=2)), Standby::never(Zone::UTC));
        file.instances.insert(id, Arc::new(Instance { id, name: None, concurrency, standby }));
        if dice.u8(..5) == 0 {
            file.instance_nodes.insert(id, vec!["a".into(), "c".into()]);
        }
    }
    if dice.bool() {
        file.pools = POOLS.map(|name| (name.to_owned(), dice.u32(2..=3))).into();
    }
    file.jobs = (0..JOBS).map(|number| Arc::new(job(number, &file, dice))).collect();
    with_graph(file)
}

/// Moves a job, reschedules it, or changes its timeout, its pools or a pool's size.
pub fn edited(file: &Settings, dice: &mut Rng) -> Arc<Settings> {
    let mut edited = file.clone();
    let job = Arc::make_mut(&mut edited.jobs[dice.usize(..JOBS)]);
    match dice.u8(..6) {
        4 => job.uses = uses(file, dice),
        5 => edited.pools.values_mut().for_each(|size| *size = dice.u32(2..=3)),
        0 => (job.schedule, job.when) = (grid(dice), StepCondition::Success),
        1 => job.limits = limits(dice),
        _ => job.instance = any_instance(file, dice),
    }
    with_graph(edited)
}

fn with_graph(mut file: Settings) -> Arc<Settings> {
    for job in file.jobs.iter_mut().map(Arc::make_mut) {
        let resized = |it: &PoolUse| {
            let size = file.pools[&it.pool];
            PoolUse { size, places: it.places.min(size), ..it.clone() }
        };
        job.uses = job.uses.iter().map(resized).collect();
        job.digest = job.uses.iter().fold(0, |digest, it| {
            digest * 1_000
                + i64::from(it.pool.as_bytes()[0] % 8) * 100
                + i64::from(it.places * 10 + it.size)
        });
    }
    file.pipelines = file.graph_with(&[]).into();
    Arc::new(file)
}

fn job(number: usize, file: &Settings, dice: &mut Rng) -> Job {
    use StepCondition::{Always, Failure, Success};
    let schedule = match dice.u8(..8) {
        0 => Schedule::Cooldown(seconds(dice, 3..15)),
        1..=4 if number > 0 => Schedule::After(
            (0..dice.u8(1..=3)).map(|_| format!("job-{}", dice.usize(..number))).collect(),
        ),
        _ => grid(dice),
    };
    let is_step = !schedule.parents().is_empty();
    let shop = Parameter {
        name: "shop".into(),
        description: None,
        default: Some("0".into()),
        rule: ValueRule::Integer { min: None, max: None },
    };
    Job {
        name: format!("job-{number}"),
        instance: any_instance(file, dice),
        when: if is_step {
            dice.choice([Success, Success, Success, Success, Always, Failure]).unwrap()
        } else {
            Success
        },
        params: if is_step { Vec::new() } else { vec![shop] },
        schedule,
        missed: dice.choice([MissedPolicy::Once, MissedPolicy::Skip, MissedPolicy::All]).unwrap(),
        overlap: dice.choice([OverlapPolicy::Skip, OverlapPolicy::Queue]).unwrap(),
        retries: dice.u32(..3),
        retry_delay: seconds(dice, 1..4),
        limits: limits(dice),
        uses: uses(file, dice),
        ..Job::default()
    }
}

/// One job in eight that uses a pool needs the whole of it.
fn uses(file: &Settings, dice: &mut Rng) -> Arc<[PoolUse]> {
    let draw = |(pool, &size): (&String, &u32)| {
        let places = if dice.u8(..8) == 0 { size } else { 1 };
        (dice.u8(..3) == 0).then(|| PoolUse { pool: pool.clone(), places, size })
    };
    file.pools.iter().filter_map(draw).collect()
}

fn any_instance(file: &Settings, dice: &mut Rng) -> InstanceId {
    *dice.choice(file.instances.keys()).unwrap()
}

fn grid(dice: &mut Rng) -> Schedule {
    let interval = Interval::Elapsed(seconds(dice, 12..25) * dice.choice([1, 1, 1, 2]).unwrap());
    let start = Some(WrittenTime::Exact(BEGINNING - Duration::hours(1)));
    Schedule::Every(IntervalSchedule { interval, start, zone: Zone::UTC, workdays: None })
}

fn limits(dice: &mut Rng) -> RunLimits {
    let timeout = dice.bool().then(|| seconds(dice, 6..20));
    let release_after_timeout = dice.u8(..4) > 0;
    RunLimits {
        timeout,
        release_after_timeout,
        kill_after: Duration::seconds(2),
        ..Job::default().limits
    }
}
