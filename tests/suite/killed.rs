//! The daemon, the keeper or both are killed while jobs run.

use std::collections::HashSet;
use std::time::Duration;

use crate::support::*;

const LANES: &str = "
[[instance]]
id = 0
[[instance]]
id = 1
concurrency = 2
";

fn fifty_kills_harm_no_job_and_lose_no_result(db: Db) {
    let mut config = LANES.to_owned();
    for (name, seconds, rest) in [
        ("tick", "0.05", "every = '1s'; missed = 'all'"),
        ("rest", "0.2", "cooldown = '1s'"),
        ("again", "0.1", "every = '1s'; retries = 2; retry_delay = '50ms'"),
        ("long", "1.3", "instance = 1; every = '1s'"),
        ("queued", "0.4", "instance = 1; cron = '* * * * * *'; overlap = 'queue'"),
        ("child", "0.1", "instance = 1; after = 'tick'"),
        ("quick", "0", "instance = 1; every = '1s'; missed = 'all'"),
    ] {
        config += &job(name, &format!("./work {seconds}"), rest);
    }
    let site = Site::on(db, &config).with_diary();

    let mut random = fastrand::Rng::with_seed(138);
    for kill in 0..50 {
        let begun = site.begun().len();
        let daemon = site.spawn(&mut site.command("run"));
        // These sleeps pick the moment: during start-up, close behind a start, or anywhere.
        let within = [120, 15, 500][kill % 3];
        if kill % 3 > 0 {
            wait_until("another run", || site.begun().len() > begun);
        }
        std::thread::sleep(Duration::from_micros(random.u64(..within * 1000)));
        daemon.kill();
    }
    let (daemon, begun) = (site.start(), site.begun().len());
    wait_until("another run", || site.begun().len() > begun);
    daemon.stop();

    site.judge_diary(|instance| [1, 2][usize::from(instance)]);
    let history: Vec<_> =
        site.history("").into_iter().filter(|run| run["outcome"] != "skipped").collect();
    let begun: HashSet<_> = site.begun().iter().map(|entry| entry.run).collect();
    assert_eq!(
        history.iter().map(|run| run["run"].as_u64().unwrap()).collect::<HashSet<_>>(),
        begun
    );
    for run in &history {
        let id = run["run"].as_u64().unwrap();
        let outcome = if id % 3 == 0 { "succeeded" } else { "failed" };
        assert_eq!(
            (&run["outcome"], &run["exit_code"]),
            (&json!(outcome), &json!(id % 3)),
            "{run}"
        );
        let output = site.lancio(&format!("logs --run {id}")).succeeded();
        assert_eq!(output, format!("first words of {id}\nlast words of {id}\n"));
    }
    for job in ["tick", "quick"] {
        let times: Vec<_> = site.history(job).iter().map(|run| time(&run["scheduled"])).collect();
        assert!(
            times.len() > 3 && times.windows(2).all(|pair| (pair[1] - pair[0]).num_seconds() == 1),
            "{times:?}"
        );
    }
}
on_both_databases!(fifty_kills_harm_no_job_and_lose_no_result);

/// Prints more than a pipe holds at each turn, until its gate opens, and then exits 7.
const PRINTER: &str = r#"#!/bin/sh
echo $$ >> "$LANCIO_JOB.pids"
turns=0
while [ ! -e printers.open ] && [ -e hold ]; do
    seq $((turns * 20000 + 1)) $((turns * 20000 + 20000)) || exit 1
    turns=$((turns + 1))
    echo $turns >> "$LANCIO_JOB.turns"
    sleep 0.05
done
exit 7
"#;

fn printers_with_a_job_behind(db: Db) -> Site {
    let printer = |name, instance| {
        job(
            name,
            "exec ./printer",
            &format!("{AT_ONCE}; instance = {instance}; output_limit = '1GiB'"),
        )
    };
    let behind = job("behind", "test -e printers.open", AT_ONCE);
    let site = Site::on(db, &[LANES, &printer("one", 0), &printer("two", 1), &behind].concat());
    site.script("printer", PRINTER);
    site
}

fn wait_for_more_printing(site: &Site) {
    for job in ["one.turns", "two.turns"] {
        site.wait_for_lines(job, site.lines(job).len() + 2);
    }
}

#[track_caller]
fn assert_printers_ended(site: &Site, outcome: &str, exit_code: &Value) {
    site.open("printers");
    assert_eq!(
        site.wait_for_runs("behind", 1)[0]["outcome"],
        "succeeded",
        "it took a slot that was held"
    );
    for job in ["one", "two"] {
        let [run] = &site.wait_for_runs(job, 1)[..] else { panic!() };
        assert_eq!((text(&run["outcome"]), &run["exit_code"]), (outcome, exit_code));
        assert_eq!(site.lines(&format!("{job}.pids")).len(), 1);
        let lines = site.lines(&format!("{job}.turns")).len() * 20000;
        let output = site.lancio(&format!("logs {job}")).succeeded();
        assert!(
            output.lines().map(|line| line.parse::<usize>().unwrap()).eq(1..=lines),
            "{job}'s output has a hole"
        );
    }
}

fn jobs_print_on_through_the_death_of_their_keeper(db: Db) {
    let site = printers_with_a_job_behind(db);
    let daemon = site.start();
    for kill in 1..=3 {
        wait_for_more_printing(&site);
        signal(daemon.keeper(), Signal::KILL);
        site.wait_for_events("keeper.lost", kill);
    }
    wait_for_more_printing(&site);
    assert_eq!(site.job_status("behind")["state"], "waiting");
    assert_printers_ended(&site, "failed", &json!(7));
}
on_both_databases!(jobs_print_on_through_the_death_of_their_keeper);

#[test]
fn jobs_that_outlive_daemon_and_keeper_have_their_true_results() {
    let site = printers_with_a_job_behind(Db::Sqlite);
    let daemon = site.start();
    wait_for_more_printing(&site);
    let keeper = daemon.keeper();
    daemon.kill();
    kill_all(&[keeper]);
    wait_for_more_printing(&site);

    let _daemon = site.start();
    assert_printers_ended(&site, "failed", &json!(7));
}

#[test]
fn jobs_print_on_through_the_deaths_of_their_shims() {
    let site = printers_with_a_job_behind(Db::Sqlite);
    let daemon = site.start();
    for with_keeper in [false, true, false] {
        wait_for_more_printing(&site);
        kill_all(
            &site
                .shims()
                .into_iter()
                .chain(with_keeper.then(|| daemon.keeper()))
                .collect::<Vec<_>>(),
        );
    }
    wait_for_more_printing(&site);
    assert_printers_ended(&site, "failed", &json!(7));
}

#[test]
fn jobs_that_outlive_all_of_lancio_keep_their_slots_and_output() {
    let site = printers_with_a_job_behind(Db::Sqlite);
    let daemon = site.start();
    wait_for_more_printing(&site);
    site.kill_lancio(daemon);

    let _daemon = site.start();
    wait_for_more_printing(&site);
    assert_printers_ended(&site, "lost", &Value::Null);
}

#[test]
fn a_run_that_died_with_everything_else_is_lost_and_what_followed_is_caught_up() {
    let site =
        Site::new(&job("sync", "exec ./hold gate", "at = ['10:00', '11:00']; on_start = true"))
            .with_clock("2027-01-04T09:00:00Z");
    let daemon = site.start();
    let pid = site.held("gate");
    site.kill_lancio(daemon);
    signal(pid, Signal::KILL);
    wait_until("the job to die", || !is_alive(pid));

    site.open("gate");
    site.set_clock("2027-01-04T11:30:00Z");
    let _daemon = site.start();
    let runs = site.wait_for_runs("sync", 2);
    assert_eq!(column(&runs, "outcome"), json!(["lost", "succeeded"]));
    assert_eq!(runs[1]["scheduled"], "2027-01-04T10:00:00+00:00");
}

#[test]
fn an_order_left_with_a_frozen_keeper_starts_nothing_when_it_wakes() {
    let site = Site::new(&job("sync", "./work 0 0", "at = '10:00'"))
        .with_diary()
        .with_clock("2027-01-04T09:00:00Z");
    let daemon = site.start();
    let frozen = daemon.keeper();
    signal(frozen, Signal::STOP);
    site.set_clock("2027-01-04T10:00:00Z");
    daemon.signal(Signal::HUP);
    wait_until("the order", || site.path("lancio-state/company-default/runs/1").exists());
    daemon.kill();

    let daemon = site.start();
    site.wait_for_event("run.succeeded");
    signal(frozen, Signal::CONT);
    wait_until("the old keeper to exit", || !is_alive(frozen));
    daemon.stop();
    assert_eq!(site.begun().len(), 1);
}

#[test]
fn an_open_run_from_an_earlier_boot_is_lost_and_not_started() {
    let site = Site::new(&job("sync", "./hold gate", AT_ONCE));
    let daemon = site.start();
    let pid = site.held("gate");
    daemon.kill();
    site.open("gate");
    wait_until("the job to end", || !is_alive(pid));
    site.wait_for_runs("sync", 1);
    // As after a power cut, which the store outlives and the journal may not.
    std::fs::remove_file(site.path("lancio-state/company-default/runs/1")).unwrap();
    site.sql("update lancio_stored_runs set boot = 'earlier'");

    let _daemon = site.start();
    assert_contains(text(&site.wait_for_event("run.lost")["message"]), "the host restarted");
    assert_eq!(site.lines("gate.pids").len(), 1);
}

#[test]
fn a_timeout_holds_and_is_recorded_with_no_daemon_running() {
    let site = Site::new(&job("sync", "exec ./hold gate", &format!("{AT_ONCE}; timeout = '2s'")));
    let daemon = site.start();
    let pid = site.held("gate");
    daemon.kill();
    wait_until("the timeout", || !is_alive(pid));
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "timed_out");
    let _daemon = site.start();
    assert_eq!(site.wait_for_event("run.timed_out")["signal"], 15);
}

#[test]
fn a_keeper_starts_after_the_binary_has_been_removed() {
    let site = Site::new(&job("tick", "true", "every = '1s'"));
    Ran::of(site.program("cp").args([LANCIO, "old-lancio"])).succeeded();
    let daemon = site.spawn(site.program("./old-lancio").arg("run"));
    let keeper = daemon.keeper();
    std::fs::remove_file(site.path("old-lancio")).unwrap();
    signal(keeper, Signal::KILL);
    site.wait_for_event("keeper.lost");
    site.wait_for_events("run.succeeded", site.events("run.succeeded").len() + 2);
}
