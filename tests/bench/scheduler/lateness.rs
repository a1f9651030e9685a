//! How late jobs start, by their own stamps. All contenders run at once, each at a phase of its
//! own, so that a noisy spell hits them alike and none is in another's way.

use std::thread::sleep;
use std::time::Duration;

use crate::contenders::Contender::{
    ApScheduler, Cron, Floor, Lancio, LancioCrowded, Released, Supercronic,
};
use crate::contenders::{Contender, Running, Task, durable_site, stamping_jobs};
use crate::support::Db;
use crate::{heading, percentile};

/// The floor comes first. Each has its phase in milliseconds.
fn race(contenders: &[(Contender, u64)], jobs: usize, period: Duration, span: Duration) -> f64 {
    let start = |&(contender, phase): &(Contender, u64)| {
        (contender, contender.start(Task { jobs, period, phase: Duration::from_millis(phase) }))
    };
    let running: Vec<_> =
        contenders.iter().filter(|(contender, _)| contender.is_available()).map(start).collect();
    // Rounds that fell while another was starting up are left out.
    sleep(Duration::from_secs(2));
    let earlier: Vec<_> = running.iter().map(|(_, running)| running.last_starts().len()).collect();
    sleep(span);

    let samples = running
        .iter()
        .zip(earlier)
        .map(|((_, running), skip)| running.last_starts().split_off(skip));
    let samples: Vec<_> = samples.collect();
    let floor = percentile(&samples[0], 50);
    println!(
        "  {:30}{:>11}{:>9}{:>11}{:>9}{:>8}",
        "", "median", "× floor", "p99", "× floor", "rounds"
    );
    for ((contender, _), samples) in running.iter().zip(&samples) {
        let [median, p99] = [50, 99].map(|hundredths| percentile(samples, hundredths));
        let (name, rounds) = (contender.name(), samples.len());
        println!(
            "  {name:30}{median:8.2} ms{:9.2}{p99:8.2} ms{:9.2}{rounds:8}",
            median / floor,
            p99 / floor
        );
    }
    floor
}

pub fn one_job() {
    heading("One job each second: its lateness");
    let contenders = [
        (Floor, 150),
        (Lancio(Db::Sqlite), 270),
        (Released(Db::Sqlite), 390),
        (Lancio(Db::Postgres), 510),
        (Released(Db::Postgres), 630),
        (LancioCrowded, 750),
        (ApScheduler, 900),
        (Supercronic, 0),
        (Cron, 0),
    ];
    let floor = race(&contenders, 1, Duration::from_secs(1), Duration::from_secs(101));

    heading("A serial instance: from one job's stamp, just before its exit, to the next one's");
    let both = |db| [(Lancio(db), db), (Released(db), db)];
    let cases = [Db::Sqlite, Db::Postgres].into_iter().flat_map(both);
    for (contender, db) in cases.filter(|(contender, _)| contender.is_available()) {
        let task = Task { jobs: 300, period: Duration::from_hours(24), phase: Duration::ZERO };
        let site = durable_site(
            db,
            &format!("[[instance]]\nid = 0\n{}", stamping_jobs(task, "on_start = true")),
        );
        let running = Running { process: Some(contender.daemon(&site)), site, task };
        while running.stamps().len() < task.jobs {
            sleep(Duration::from_secs(1));
        }
        let gaps = running
            .stamps()
            .windows(2)
            .map(|pair| pair[1].abs_diff(pair[0]).as_secs_f64() * 1e3)
            .collect::<Vec<_>>();
        let median = percentile(&gaps, 50);
        println!("  {:30}{median:8.2} ms{:9.2}", contender.name(), median / floor);
    }
}

pub fn bursts() {
    let contenders = [
        (Floor, 5_000),
        (Lancio(Db::Sqlite), 6_000),
        (Released(Db::Sqlite), 8_000),
        (Lancio(Db::Postgres), 10_000),
        (Released(Db::Postgres), 12_000),
        (Supercronic, 14_000),
        (ApScheduler, 16_000),
        (Cron, 0),
    ];
    for jobs in [138, 1_000] {
        heading(&format!("{jobs} jobs due at once: the last one's lateness"));
        race(&contenders, jobs, Duration::from_secs(20), Duration::from_secs(102));
    }
}
