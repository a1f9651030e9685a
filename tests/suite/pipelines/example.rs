//! examples/pipeline, broken, resumed, rerun and backfilled while lancio is killed again and again.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

/// Summer time begins on 28 March 2027, at the very hour of the extracts.
const MONTH: &str = "--from 2027-03-01 --to 2027-03-31";
const JOBS: [&str; 6] = ["orders", "payments", "transform", "load", "report", "cleanup"];

fn example_site(db: Db) -> Site {
    let read = |name: &str| project_files(&format!("examples/pipeline/{name}")).remove(0).1;
    let site = Site::on(db, &read("lancio.toml")).with_clock("2027-03-31T12:00:00Z");
    for script in ["setup", "extract", "transform", "load", "report", "cleanup"] {
        site.script(script, &read(script));
    }
    Ran::of(&mut site.program("./setup")).succeeded();
    site
}

fn query(site: &Site, database: &str, sql: &str) -> String {
    Ran::of(site.program("sqlite3").args([database, sql])).succeeded()
}

/// Has the daemon killed, with its keeper every other time, whenever some more runs have started.
fn under_sigkills<T>(site: &Site, work: impl FnOnce() -> T) -> (T, usize) {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let killer = scope.spawn(|| {
            for kills in 0.. {
                let runs =
                    || site.sql("select count(*) from lancio_runs").parse::<usize>().unwrap();
                let (before, daemon) = (runs(), site.start());
                let is_due = || runs() > before + kills % 7;
                wait_until("more runs", || is_due() || is_over.load(Ordering::Relaxed));
                if is_over.load(Ordering::Relaxed) {
                    daemon.stop();
                    return kills;
                }
                let keeper = (kills % 2 == 0).then(|| daemon.keeper());
                daemon.kill();
                kill_all(keeper.as_slice());
            }
            unreachable!()
        });
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_over.store(true, Ordering::Relaxed);
        (result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)), killer.join().unwrap())
    })
}

fn a_troubled_month_ends_as_a_clean_one(db: Db) {
    let clean = example_site(Db::Sqlite);
    let daemon = clean.start();
    clean.lancio(&format!("backfill orders {MONTH} --wait")).succeeded();
    clean.set_clock("2027-04-01T00:30:00Z");
    daemon.signal(Signal::HUP);
    clean.wait_for_window("orders", "succeeded");
    daemon.stop();

    let site = example_site(db);
    site.start().stop();
    std::fs::rename(site.path("bank.db"), site.path("away.db")).unwrap();
    site.set_clock("2027-04-01T00:30:00Z");
    // A command that finds no daemon stays pending, and one that loses it half-way is stored all the same.
    let give = |command: &str| assert!(site.lancio(command).code <= 1);
    let (watermarks, kills) = under_sigkills(&site, || {
        let window = site.wait_for_window("orders", "failed");
        assert_eq!(
            outcomes(&window),
            "orders succeeded, payments failed, transform skipped, load skipped, report skipped, cleanup succeeded"
        );
        std::fs::rename(site.path("away.db"), site.path("bank.db")).unwrap();
        give("trigger payments");
        site.wait_for_window("orders", "succeeded");
        let watermarks = JOBS.map(|job| site.json(&format!("watermark {job}")));

        give(&format!("backfill orders {MONTH}"));
        for runs in (10..34).step_by(6).chain([33]) {
            site.wait_for_runs("cleanup", runs);
        }
        query(&site, "warehouse.db", "update balances set paid = 0 where day = '2027-03-09'");
        give("trigger orders --for 2027-03-09");
        give("trigger payments --for 2027-03-09");
        site.wait_for_runs("cleanup", 34);
        watermarks
    });
    assert!(kills > 5, "only {kills} kills");

    let balances =
        |site| query(site, "warehouse.db", "select * from balances order by day, customer");
    assert_eq!(balances(&site), balances(&clean));
    assert_eq!(site.read("reports/2027-03-28.csv"), clean.read("reports/2027-03-28.csv"));
    // No order is lost or counted twice, though one night is an hour short.
    let all = "select sum(cents) from orders where at > unixepoch('2027-02-28 01:00') and at <= unixepoch('2027-04-01 00:00')";
    assert_eq!(
        query(&site, "warehouse.db", "select sum(ordered) from balances"),
        query(&site, "shop.db", all)
    );
    assert_eq!(JOBS.map(|job| site.json(&format!("watermark {job}"))), watermarks);
    assert_eq!(JOBS.map(|job| site.wait_for_runs(job, 1).len()), [33, 34, 33, 33, 33, 34]);
}

on_both_databases!(a_troubled_month_ends_as_a_clean_one);
