//! What becomes of an item when its worker, its guard or the database goes away.

use crate::support::*;

/// The first attempt ignores SIGTERM and waits in a child, under whatever `$1` names.
/// A later attempt says whether that child is still there.
const STUBBORN: &str = r#"#!/bin/sh
trap '' TERM
if [ "$LANCIO_ATTEMPT" = 1 ]; then $1 ./hold first; exit; fi
grep -qs 'State:.[RSDT]' "/proc/$(cat first.pids)/status" && echo overlap || echo alone
"#;

/// A worker in the middle of its one item.
fn busy_worker(site: &Site, item: &str, lease: &str) -> Daemon {
    site.script("stubborn", STUBBORN);
    site.lancio(&format!("queue add q {item}")).succeeded();
    let worker = site.background(&format!("lancio queue work q --lease {lease} ./stubborn"));
    site.held("first");
    worker
}

#[track_caller]
fn assert_taken_over_alone(site: &Site) {
    assert_contains(&site.lancio("queue work q ./stubborn").exited(0), "took back 1 item");
    let [entry] = &site.entries()[..] else { panic!() };
    assert_eq!((&entry["result"], &entry["attempts"]), (&json!("alone"), &json!(2)));
}

fn guard_of(worker: &Daemon) -> u32 {
    child_named(worker.pid(), "lancio-guard").unwrap()
}

fn a_killed_workers_processes_end_and_its_item_returns_without_waiting_for_the_lease(db: Db) {
    let site = Site::on(db, "");
    busy_worker(&site, "setsid", "1h").kill();
    assert_taken_over_alone(&site);
}

fn a_stopped_workers_processes_end_before_its_claim_does_and_it_records_nothing(db: Db) {
    let site = Site::on(db, "");
    let mut worker = busy_worker(&site, "setsid", "2s");
    stop_outside_a_transaction(&site, &worker);
    assert_taken_over_alone(&site);

    let recorded = site.entries();
    worker.signal(Signal::CONT);
    assert!(worker.wait().success());
    assert_contains(&site.read("err"), "claims ran out");
    assert_eq!(site.entries(), recorded);
}

/// One that is stopped inside a transaction keeps its locks.
fn stop_outside_a_transaction(site: &Site, worker: &Daemon) {
    let write = "update lancio_stored_queue_holders set name = name";
    wait_until("the worker to stop with no lock", || {
        worker.signal(Signal::CONT);
        std::thread::yield_now();
        worker.signal(Signal::STOP);
        let mut client = site.sql_client();
        match site.database {
            Some(_) => client.args(["-c", "set lock_timeout = 100", "-c", write]),
            None => client.args([".timeout 100", write]),
        };
        Ran::of(&mut client).code == 0
    });
}

fn a_worker_that_keeps_dying_loses_only_the_item_that_kills_it(db: Db) {
    let site = Site::on(db, "");
    site.script("work", "#!/bin/sh\n[ $1 != 40 ] || kill -9 $(cut -d' ' -f4 /proc/$PPID/stat)");
    site.sh("seq 80 | lancio queue add q").succeeded();
    let work = || site.lancio("queue work q -j 1 --attempts 2 ./work");
    assert_eq!([work().code, work().code], [-1, -1]);
    assert_contains(&work().exited(1), r#""40" failed: its worker died or lost its claim 2 times"#);

    let mut entries = site.entries();
    let lost = entries.remove(39);
    assert_eq!((&lost["outcome"], &lost["attempts"]), (&json!("lost"), &json!(2)));
    assert!(entries.iter().all(|entry| entry["outcome"] == "succeeded"));
}

on_both_databases!(
    a_killed_workers_processes_end_and_its_item_returns_without_waiting_for_the_lease,
    a_stopped_workers_processes_end_before_its_claim_does_and_it_records_nothing,
    a_worker_that_keeps_dying_loses_only_the_item_that_kills_it,
);

#[test]
fn the_kernel_ends_the_command_when_worker_and_guard_are_both_killed() {
    let site = Site::new("");
    let worker = busy_worker(&site, "env", "1h");
    let guard = guard_of(&worker);
    signal(guard, Signal::STOP);
    worker.signal(Signal::STOP);
    signal(guard, Signal::KILL);
    worker.kill();
    wait_until("the command to end", || !is_alive(site.held("first")));
    assert_taken_over_alone(&site);
}

#[test]
fn the_kernel_ends_the_command_in_time_when_worker_and_guard_are_both_stopped() {
    let site = Site::new("");
    let worker = busy_worker(&site, "env", "3s");
    signal(guard_of(&worker), Signal::STOP);
    stop_outside_a_transaction(&site, &worker);
    assert_taken_over_alone(&site);
}

#[test]
fn a_live_worker_keeps_an_item_for_many_leases() {
    let site = Site::new("");
    let mut worker = busy_worker(&site, "env", "4s");
    let mut rival = site.background("lancio queue work q ./stubborn");
    let beat = || site.sql("select beat from lancio_stored_queue_holders").parse::<u64>().unwrap();
    let two_leases_on = beat() + 10;
    wait_until("ten renewals", || beat() >= two_leases_on);
    site.open("first");
    assert!(worker.wait().success() && rival.wait().success());
    assert_eq!(column(&site.entries(), "attempts"), json!([1]));
}

#[test]
fn a_worker_without_its_database_ends_its_command_and_then_catches_up() {
    let server = Postgres::new();
    let site = Site::with_database(Some(server.create_database()), "");
    let mut worker = busy_worker(&site, "setsid", "2s");
    server.stop();
    wait_until("the command to end", || !is_alive(site.held("first")));
    let refusal = site.lancio("queue work q true").exited(1);

    server.start();
    assert!(worker.wait().success());
    assert_eq!(column(&site.entries(), "result"), json!(["alone"]));
    let messages = site.read("err");
    assert_eq!(messages.matches("waiting for the database").count(), 1, "{messages}");
    assert!(!(messages + &refusal).contains("hunter2"));
}

#[test]
fn broken_connections_cost_no_item_and_repeat_none() {
    let site = Site::on(Db::Postgres, "");
    site.write("list", super::sequence(600).join("\n"));
    let mut map =
        site.background("lancio map --name q --lease 1h sh -c 'echo $0 >> begun; echo $0' < list");
    site.wait_for_lines("begun", 1);
    let cut = "select pg_terminate_backend(pid) from pg_stat_activity
               where datname = current_database() and pid <> pg_backend_pid() and state <> 'idle'";
    let mut cuts = 0;
    while cuts < 6 && map.is_running() {
        cuts += site.sql(cut).lines().count();
    }
    site.wait_while_it_grows("begun", &mut map);
    assert_eq!(site.lines("out"), super::sequence(600));
    assert_eq!(site.lines("begun").len(), 600);
}
