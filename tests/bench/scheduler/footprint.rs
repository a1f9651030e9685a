//! What a daemon takes while idle, and after a long time at work.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::contenders::Contender::{ApScheduler, Cron, Lancio, Released, Supercronic};
use crate::contenders::{Task, numbered};
use crate::processes::{cpu_seconds, family, mebibytes, wake_ups};
use crate::support::{Db, Ran, Site, job};
use crate::{heading, stamp_program};

pub fn idle() {
    heading("138 jobs, idle after five rounds (cron: one): memory of all its processes (PSS)");
    // One at a time, or two lancios would halve the share of the binary's pages that each is given.
    let lancios = [Db::Sqlite, Db::Postgres].into_iter().flat_map(|db| [Lancio(db), Released(db)]);
    for contender in lancios.chain([Supercronic, ApScheduler, Cron]) {
        if contender.is_available() {
            let running = contender.start(Task {
                jobs: 138,
                period: Duration::from_secs(10),
                phase: Duration::ZERO,
            });
            while running.last_starts().len() < if contender == Cron { 1 } else { 5 } {
                sleep(Duration::from_millis(100));
            }
            // Past a heartbeat.
            sleep(Duration::from_secs(6));
            println!(
                "  {:30}{:8.1} MiB",
                contender.name(),
                mebibytes(&family(running.process.as_ref().unwrap().pid()))
            );
        }
    }

    let site = Site::new(&format!("heartbeat = '1h'\n{}", crate::contenders::idle_jobs(138)));
    let daemon = site.start();
    // Past the deadlines that its first queries were given.
    sleep(Duration::from_secs(15));
    let before = wake_ups(daemon.pid());
    sleep(Duration::from_secs(20));
    println!(
        "  wake-ups of any thread in 20 s between heartbeats: {}",
        wake_ups(daemon.pid()) - before
    );
}

pub fn handled_files() {
    const FILES: u32 = 100_000;
    heading("An idle daemon that watches 100,000 files which have had their runs");
    let site = Site::new(&job("load", "true", "watch = 'in/*.csv'; settle = '1s'"));
    fs::create_dir(site.path("in")).unwrap();
    site.start().stop();
    for number in 1..=FILES {
        fs::File::create(site.path(&format!("in/{number}.csv")))
            .unwrap()
            .set_modified(UNIX_EPOCH)
            .unwrap();
    }
    // As their runs would have left them.
    site.sql(&format!(
        "with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < {FILES})
         insert into lancio_stored_files select 'default', 1, 'in/' || n || '.csv', 0, 0, n, 1, n from numbers"
    ));
    let daemon = site.start();
    sleep(Duration::from_secs(10));
    let (processes, watched) = (family(daemon.pid()), Duration::from_mins(3));
    let before = cpu_seconds(&processes);
    sleep(watched);
    let share = (cpu_seconds(&processes) - before) / watched.as_secs_f64();
    println!("  {:.2}% of a core, and {:.1} MiB", share * 100.0, mebibytes(&processes));
    let arrived = Instant::now();
    site.write("in/new.csv", "");
    assert_eq!(site.wait_for_runs("load", 1).len(), 1);
    println!(
        "  a new file, with `settle = \"1s\"`, has run after {:.1} s",
        arrived.elapsed().as_secs_f64()
    );
}

pub fn soak() {
    heading("1,000 jobs in four lanes without a pause, with `history = \"10s\"`");
    let lanes = "history = '10s'\nheartbeat = '1s'\nlog.level = 'warn'\ninstance = [{ id = 0, concurrency = 4 }]\n";
    let keys = format!("command = ['{}', 'stamps']\nevery = '1s'\n", stamp_program().display());
    let site = Site::new(&(lanes.to_owned() + &numbered("job", 1_000, &keys)));
    let daemon = site.spawn(&mut site.command("run"));
    println!(
        "  {:>8}{:>12}{:>13}{:>7}{:>13}{:>14}",
        "runs", "memory", "descriptors", "files", "stored runs", "state folder"
    );
    for runs in [20_000, 100_000, 200_000] {
        while fs::metadata(site.path("stamps")).map_or(0, |stamps| stamps.len() / 8) < runs {
            sleep(Duration::from_millis(200));
        }
        site.lancio("off").succeeded();
        sleep(Duration::from_secs(13));
        let descriptors = family(daemon.pid())
            .into_iter()
            .map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count());
        let files = Ran::of(site.program("find").args(["lancio-state", "!", "-type", "d"]))
            .succeeded()
            .lines()
            .count();
        let size = Ran::of(site.program("du").args(["-sm", "lancio-state"])).succeeded();
        let (memory, descriptors) = (mebibytes(&family(daemon.pid())), descriptors.sum::<usize>());
        let (stored, size) =
            (site.sql("select count(*) from lancio_runs"), size.split('\t').next().unwrap());
        println!("  {runs:8}{memory:8.1} MiB{descriptors:13}{files:7}{stored:>13}{size:>10} MiB");
        site.lancio("on").succeeded();
    }
}
