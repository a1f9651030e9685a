//! A part of lancio, or what it stands on, makes no progress.

use super::*;
use crate::outages::lock_out_writers;

#[test]
fn a_stopped_keeper_is_reported_once_for_all_the_jobs_that_it_holds_up_and_again_the_next_time() {
    let site = Site::new(&[&tick(), &job("tock", "true", "every = '1s'"), NOTED_ALERTS].concat());
    let daemon = site.start();
    signal(daemon.keeper(), Signal::STOP);
    site.wait_for_trouble("tick", "(lancio-keeper), is stopped");
    assert_eq!(site.json("why tick")["reason"], "blocked");
    signal(daemon.keeper(), Signal::CONT);
    site.wait_for_all_clear("tick");

    signal(daemon.keeper(), Signal::STOP);
    wait_until("another alert", || site.noted_alerts("critical").len() == 2);
    signal(daemon.keeper(), Signal::CONT);
}

#[test]
fn a_timeout_that_a_stopped_shim_cannot_enforce_is_reported() {
    let command = "echo $PPID > shim.pids; ./hold main; kill -STOP $PPID; ./hold gate";
    let site = Site::new(
        &[&job("sync", command, &format!("{AT_ONCE}; timeout = '3s'")), &tick(), NOTED_ALERTS]
            .concat(),
    );
    let _daemon = site.start();
    site.wait_for_event("run.started");
    site.open("main");
    site.wait_for_trouble("sync", "cannot be stopped: its process");
    assert_contains(&site.lancio("status").stdout, "sync cannot be stopped");
    wait_for_more_ticks(&site);
    signal(site.held("shim"), Signal::CONT);
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "timed_out");
    site.wait_for_all_clear("sync");
}

#[test]
fn a_locked_database_is_named_by_why() {
    let site = Site::new(&(tick() + NOTED_ALERTS));
    let _daemon = site.start();
    let mut locker = lock_out_writers(&site);
    site.wait_for_trouble("tick", "database is locked");
    assert_ne!(site.json("why tick")["reason"], "instance_busy");
    locker.wait().unwrap();
    site.wait_for_all_clear("tick");
}

#[test]
fn a_reload_that_hangs_is_reported_since_no_cancel_could_get_past_it() {
    let site = Site::new(&["include = 'more/*'\n", &tick(), NOTED_ALERTS].concat());
    let _daemon = site.start();
    site.write("more/.keep", "");
    Ran::of(site.program("mkfifo").arg("more/fifo")).succeeded();
    site.sql("insert into lancio_commands (command) values ('reload')");
    let cause = "a reload has not finished";
    wait_until("the alert", || site.noted_alerts("critical").concat().contains(cause));
    let fifo = std::fs::File::options().write(true).open(site.path("more/fifo")).unwrap();
    std::fs::remove_file(site.path("more/fifo")).unwrap();
    site.wait_for_trouble("tick", cause);
    drop(fifo);
    site.wait_for_all_clear("tick");
}

#[test]
fn a_frozen_daemon_fails_health_and_tells_of_it_when_it_thaws() {
    let site = Site::new(&["heartbeat = '1s'\n", &tick(), NOTED_ALERTS].concat());
    let daemon = site.start();
    wait_for_more_ticks(&site);
    // So that it is frozen while it waits for the database, which is not to blame.
    let mut locker = lock_out_writers(&site);
    wait_until("a step that waits", || site.json("why tick")["reason"] == "instance_busy");
    daemon.signal(Signal::STOP);
    locker.wait().unwrap();
    wait_until("a long silence", || {
        let health = site.lancio("health").stdout;
        (13..60).any(|seconds| health.contains(&format!("no heartbeat for {seconds}")))
    });
    assert_contains(&site.lancio("why tick").stdout, "(lancio) is stopped");
    daemon.signal(Signal::CONT);
    wait_until("the alert", || site.noted_alerts("critical").concat().contains("was frozen"));
    wait_until("health", || site.lancio("health").code == 0);
    assert_eq!(site.noted_alerts("critical").len(), 1);
}

#[test]
fn why_says_of_an_open_run_that_its_daemon_is_frozen_or_gone() {
    let site = Site::new(&format!("heartbeat = '1s'\n{}", job("sync", "./hold gate", AT_ONCE)));
    let daemon = site.start();
    site.wait_for_event("run.started");
    daemon.signal(Signal::STOP);
    wait_until("the cause", || site.lancio("why sync").stdout.contains("(lancio) is stopped"));
    daemon.kill();
    assert_contains(&site.lancio("why sync").stdout, "but no daemon runs instance 0");
    assert_eq!(site.json("why sync")["reason"], "running");
}

#[test]
fn a_cancel_is_not_lost_while_the_run_s_actor_is_down() {
    let site = Site::new(&job("sync", "./hold gate", AT_ONCE));
    let daemon = site.start();
    site.held("gate");
    site.write("panic", "process 0");
    // The fifth restart comes after the longest pause.
    for crashes in 1..=5 {
        site.wait_for_events("actor.restarted", crashes - 1);
        daemon.signal(Signal::USR2);
        site.wait_for_events("actor.panicked", crashes);
    }
    site.lancio("cancel sync").succeeded();
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "cancelled");
}

#[test]
fn a_job_that_has_been_failing_for_its_stuck_after_is_alerted_though_retries_remain() {
    let keys = format!("{AT_ONCE}; retries = 1000; retry_delay = '200ms'");
    let jobs = [
        job(
            "sync",
            "test -e mended",
            &format!("{keys}; retry_max_delay = '200ms'; stuck_after = '2s'"),
        ),
        job("flaky", "test $LANCIO_ATTEMPT = 3", &keys),
    ];
    let site = Site::new(&["heartbeat = '1s'\n", &jobs.concat(), NOTED_ALERTS].concat());
    let _daemon = site.start();
    wait_until("the alert", || !site.noted_alerts("failed").is_empty());
    site.wait_for_runs("sync", site.history("sync").len() + 2);
    site.write("mended", "");
    wait_until("the recovery", || !site.noted_alerts("recovered").is_empty());
    assert_eq!(
        site.noted_alerts("failed"),
        ["sync failed with exit code 1, and is still being retried"]
    );
    assert_eq!(site.noted_alerts("recovered"), ["sync has recovered"]);
}

#[test]
fn a_daemon_reports_the_death_of_the_one_beside_it() {
    let other = "[[instance]]\nid = 5\n".to_owned() + &job("other", "true", "instance = 5");
    let site = Site::new(&["heartbeat = '1s'\n", &tick(), &other, NOTED_ALERTS].concat());
    let (first, _second) =
        (site.start_with("run --instance 0"), site.start_with("run --instance 5"));
    first.kill();
    wait_until("the alert", || !site.noted_alerts("critical").is_empty());
    assert_contains(&site.noted_alerts("critical")[0], "no daemon runs instance 0");
    let _first = site.start_with("run --instance 0");
    site.wait_for_all_clear("tick");
}
