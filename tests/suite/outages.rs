//! The database is locked, stopped or absent.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use crate::support::*;

/// Another program's write transaction, which lasts until its input closes.
pub fn lock_out_writers(site: &Site) -> Child {
    let lock = match site.database {
        Some(_) => "begin; lock table lancio_stored_companies in exclusive mode;",
        None => "begin immediate;",
    };
    let mut client =
        site.sql_client().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(client.stdin.as_ref().unwrap(), "{lock} select 'locked';").unwrap();
    let answer = BufReader::new(client.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(answer, "locked");
    client
}

fn a_locked_database_loses_no_result_and_is_caught_up_with_one_run(db: Db) {
    let grid = "every = '5m'; start = 2027-01-04T10:00:00";
    let site =
        Site::on(db, &format!("heartbeat = '1s'\n{}", job("sync", "exec ./hold gate", grid)))
            .with_clock("2027-01-04T09:59:00Z");
    let _daemon = site.start();
    wait_until("the instance", || site.json("status")["instances"][0]["state"] == "idle");
    site.set_clock("2027-01-04T10:00:00Z");
    let pid = site.held("gate");

    let mut locker = lock_out_writers(&site);
    site.open("gate");
    assert_eq!(site.wait_for_event("database.lost")["critical"], true);
    assert!(!is_alive(pid));
    site.set_clock("2027-01-04T10:32:00Z");
    assert_eq!(site.lines("gate.pids").len(), 1);
    locker.wait().unwrap();

    let runs = site.wait_for_runs("sync", 2);
    assert!(time(&runs[0]["end"]) < time(&json!("2027-01-04T10:01:00Z")));
    assert_eq!(runs[1]["scheduled"], "2027-01-04T10:05:00+00:00");
    assert_eq!(column(&site.history("sync"), "outcome"), json!(["succeeded", "succeeded"]));
    assert_eq!(site.job_status("sync")["next"], "2027-01-04T10:35:00+00:00");
    site.wait_for_event("database.recovered");
    assert_eq!(
        (site.events("database.lost").len(), site.events("database.recovered").len()),
        (1, 1)
    );
}
on_both_databases!(a_locked_database_loses_no_result_and_is_caught_up_with_one_run);

#[test]
fn with_postgresql_away_the_daemon_stops_starts_and_catches_up() {
    let server = Postgres::new();
    let jobs = job("sync", "./hold gate; exit 3", AT_ONCE) + &job("tick", "true", "every = '1s'");
    let site = Site::with_database(Some(server.create_database()), &jobs);
    let mut daemon = site.start();
    site.held("gate");

    server.stop();
    site.wait_for_event("database.lost");
    assert_contains(&site.lancio("status").exited(1), &format!("127.0.0.1:{}", server.port));
    daemon.signal(Signal::TERM);
    site.wait_for_event("daemon.waiting");
    site.open("gate");
    assert_eq!(daemon.wait().code(), Some(0));

    let stopped_early = site.spawn(&mut site.command("run"));
    site.wait_for_events("database.lost", 2);
    stopped_early.stop();

    let _daemon = site.spawn(&mut site.command("run"));
    site.wait_for_events("database.lost", 3);
    let ticks = site.events("run.succeeded").len();
    server.start();
    assert_eq!(site.wait_for_event("run.failed")["exit_code"], 3);
    site.wait_for_events("run.succeeded", ticks + 2);
    assert_eq!(site.events("database.lost").len(), 3);
    assert!(!site.read("daemon.log").contains("hunter2"));
}

#[test]
fn logs_and_stop_work_on_this_host_while_postgresql_is_down() {
    let server = Postgres::new();
    let jobs = job("done", "echo first", AT_ONCE)
        + &job("open", "echo second; ./hold gate; echo third", AT_ONCE);
    let site = Site::with_database(Some(server.create_database()), &jobs);
    let mut daemon = site.start();
    let _ = (site.held("gate"), site.wait_for_runs("done", 1));
    server.stop();
    assert_eq!(site.lancio("logs done").succeeded(), "first\n");
    wait_until("the open run's output", || site.json("logs open")["output"] == "second\n");
    assert_contains(&site.lancio("logs --run 99").exited(1), "no such run");

    for _ in 0..2 {
        assert_contains(&site.lancio("stop").succeeded(), "Stopping on this host");
        site.wait_for_event("daemon.stopping");
    }
    site.open("gate");
    assert_eq!(site.lancio("logs open --follow").succeeded(), "second\nthird\n");
    daemon.wait();
    assert_eq!(site.events("daemon.leaving").len(), 0);
}
