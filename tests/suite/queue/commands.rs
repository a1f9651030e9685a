//! `lancio queue`, as an operator uses it.

use super::sequence;
use crate::support::*;

fn a_queue_is_added_to_worked_retried_and_dropped(db: Db) {
    let site = Site::on(db, "");
    assert_eq!(
        site.lancio("queue add q --json -- a -b").succeeded().matches("\"added\": 2").count(),
        1
    );
    site.sh("echo c | lancio queue add q; lancio queue add other x").succeeded();
    assert_eq!(column(&site.entries(), "outcome"), json!(["waiting", "waiting", "waiting"]));

    site.sh("lancio queue work q -- sh -c 'echo \"<$1>\"; [ $1 != -b ]' sh {}").exited(1);
    let counts = |queue, waiting, succeeded, failed| json!({ "queue": queue, "waiting": waiting, "running": 0, "succeeded": succeeded, "failed": failed });
    assert_eq!(site.json("queue list"), json!([counts("other", 1, 0, 0), counts("q", 0, 2, 1)]));
    assert_contains(&site.lancio("queue results q").succeeded(), "-b    failed     <-b>");
    site.lancio("queue results q --wait").exited(1);

    assert_eq!(site.json("queue retry q")["retried"], 1);
    assert_eq!(site.json("queue results q")[1]["outcome"], "waiting");
    site.lancio("queue work q echo again").succeeded();
    assert_eq!(column(&site.entries(), "result"), json!(["<a>", "again -b", "<c>"]));

    site.lancio("queue drop q").succeeded();
    assert_eq!(site.json("queue list"), json!([counts("other", 1, 0, 0)]));
    assert_eq!(site.json("queue list --company ACME"), json!([]));
}

fn a_failure_is_final_unless_retries_are_given(db: Db) {
    let site = Site::on(db, "");
    site.lancio("queue add q 1 3 4").succeeded();
    site.sh("lancio queue work q --retries 2 --attempts 1 -- sh -c '[ $LANCIO_ATTEMPT = $0 ]'")
        .exited(1);
    assert_eq!(column(&site.entries(), "outcome"), json!(["succeeded", "succeeded", "failed"]));
    assert_eq!(column(&site.entries(), "attempts"), json!([1, 3, 3]));
}

fn reading_creates_nothing(db: Db) {
    let site = Site::on(db, "");
    assert_eq!(site.json("queue list"), json!([]));
    for command in ["results q", "retry q", "drop q"] {
        assert_contains(
            &site.lancio(&format!("queue {command}")).exited(2),
            "no queue named \"q\"",
        );
    }
    assert_contains(&site.lancio("queue work q true").exited(0), "no queue named \"q\"");
    assert!(!site.path("lancio-state").exists());
    if db == Db::Postgres {
        assert_eq!(site.sql("select count(*) from pg_tables where tablename like 'lancio%'"), "0");
    }
}

fn dropping_a_queue_ends_its_commands(db: Db) {
    let site = Site::on(db, "");
    site.write("list", sequence(2500).join("\n"));
    let mut map = site.background("lancio map --name q -j 1 --lease 2s ./hold gate < list");
    wait_until("the list", || site.json("queue list")[0]["waiting"] == 2499);
    let pid = site.held("gate");
    site.lancio("queue drop q").succeeded();
    assert_eq!(map.wait().code(), Some(1));
    assert_contains(&site.read("err"), "dropped queue q");
    assert!(!is_alive(pid));
    assert_eq!(site.json("queue list"), json!([]));
}

on_both_databases!(
    a_queue_is_added_to_worked_retried_and_dropped,
    a_failure_is_final_unless_retries_are_given,
    reading_creates_nothing,
    dropping_a_queue_ends_its_commands,
);

#[test]
fn a_missing_program_stops_the_worker_and_costs_no_item() {
    let site = Site::new("");
    site.lancio("queue add q a b c").succeeded();
    assert_contains(&site.lancio("queue work q ./absent").exited(2), "\"./absent\" is missing");
    assert_eq!(column(&site.entries(), "attempts"), json!([0, 0, 0]));
}

#[test]
fn one_signal_finishes_the_running_items_and_a_second_gives_them_back() {
    let site = Site::new("");
    site.lancio("queue add q a b c").succeeded();
    let mut worker = site.background("lancio queue work q -j 2 --follow ./hold");
    let pids = [site.held("a"), site.held("b")];
    worker.signal(Signal::TERM);
    site.wait_for_message("Finishing");
    site.open("a");
    wait_until("a's result", || site.entries()[0]["outcome"] == "succeeded");
    assert!(text(&site.entries()[1]["worker"]).ends_with(&worker.pid().to_string()));

    worker.signal(Signal::TERM);
    assert!(worker.wait().success());
    assert!(!pids.into_iter().any(is_alive));
    assert_eq!(column(&site.entries(), "attempts"), json!([1, 0, 0]));
}

#[test]
fn a_background_child_neither_delays_its_item_nor_is_harmed() {
    let site = Site::new("");
    assert_eq!(
        site.sh("echo a | lancio map sh -c './hold $0 2>&- & echo done'").succeeded(),
        "done\n"
    );
    assert!(is_alive(site.held("a")));
}

#[test]
fn items_claimed_behind_a_long_one_go_to_another_worker() {
    let site = Site::new("");
    site.sh("seq 200 | lancio queue add q").succeeded();
    let work = "lancio queue work q -j 1 -- sh -c '[ $0 != 100 ] || ./hold gate'";
    let _first = site.background(work);
    site.held("gate");
    let _second = site.background(work);
    wait_until("all the others", || site.json("queue list")[0]["succeeded"] == 199);
    assert!(site.entries().iter().all(|entry| entry["attempts"] == 1));
}

#[test]
fn no_command_silently_uses_another_database_than_the_daemon() {
    let mut site = Site::new("");
    let url = Postgres::shared().create_database();
    site.env.push(("LANCIO_DATABASE", url.clone()));
    let daemon = site.start();
    let seen = site.sh("echo a | lancio map --name q sh -c 'echo \"<$LANCIO_DATABASE>\"'");
    assert_eq!(seen.succeeded(), "<>\n");

    site.env.clear();
    assert_eq!(site.json("queue list")[0]["succeeded"], 1);
    daemon.stop();
    for command in ["queue add q a", "queue list", "map --name q true"] {
        let refusal = site.lancio(command).exited(2);
        assert_contains(&refusal, "set LANCIO_DATABASE");
        assert!(!refusal.contains("hunter2"));
    }
    assert_eq!(site.json(&format!("queue list --database {url}"))[0]["succeeded"], 1);
}

#[test]
fn wrong_options_are_refused_by_name() {
    let site = Site::new("");
    for (options, cause) in [
        ("-j 0", "workers must be from 1 to 256"),
        ("--attempts 0", "attempts must be at least 1"),
        ("--lease 10ms", "lease must be from 1s"),
        ("--lease 5", "unit"),
        ("--csv --json", "one of --json and --csv"),
        ("--name=", "1 to 200 bytes"),
        ("--database mysql://erp:hunter2@db/erp", "postgres:// URL"),
    ] {
        let refusal = site.lancio(&format!("map {options} true")).exited(2);
        assert_contains(&refusal, cause);
        assert!(!refusal.contains("hunter2"));
    }
}

#[test]
fn waiting_for_the_results_of_a_queue_that_is_dropped_fails() {
    let site = Site::on(Db::Postgres, "");
    site.lancio("queue add q 1 2").succeeded();
    let mut waiter = site.background("lancio queue results q --wait --csv");
    let looks = "select count(*) > 1 from pg_stat_activity where datname = current_database()";
    wait_until("the waiter", || site.sql(looks) == "t");
    site.lancio("queue drop q").succeeded();
    assert!(!waiter.wait().success());
    assert_eq!(site.read("out"), "");
}
