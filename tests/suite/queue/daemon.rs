//! `[[queue]]`: workers under the daemon.

use std::process::Command;

use crate::support::*;

const HOLDING: &str =
    "heartbeat = '1s'\n[[queue]]\nname = 'q'\ncommand = ['./hold']\npoll = '20ms'";

#[track_caller]
fn wait_for_column(site: &Site, field: &str, expected: &Value) {
    wait_until(&format!("{field}: {expected}"), || column(&site.entries(), field) == *expected);
}

fn the_daemon_works_a_queue_and_logs_its_failures(db: Db) {
    let site = Site::on(
        db,
        r#"company = "ACME"
        [[queue]]
        name = "q"
        workers = 2
        env = { GREETING = "ciao" }
        command = './hold both; echo "$GREETING $1 $LANCIO_COMPANY"; echo no such customer >&2; [ "$1" = a ]'"#,
    );
    let daemon = site.start();
    site.sql("insert into lancio_queue_items (company, queue, item) values ('ACME', 'q', 'a')");
    site.lancio("queue add q b").succeeded();
    site.wait_for_lines("both.pids", 2);
    site.open("both");

    let event = site.wait_for_event("item.failed");
    assert_eq!((&event["queue"], &event["item"]), (&json!("q"), &json!("b")));
    assert_contains(text(&event["message"]), "exit code 1: no such customer");
    wait_for_column(&site, "result", &json!(["ciao a ACME", "ciao b ACME"]));
    daemon.stop();
    assert!(!site.read("daemon.log").contains("\nno such customer"));
}

fn a_killed_daemons_item_goes_to_the_next_daemon(db: Db) {
    let site = Site::on(db, HOLDING);
    site.lancio("queue add q a").succeeded();
    let (daemon, pid) = (site.start(), site.held("a"));
    daemon.kill();
    wait_until("the command to end", || !is_alive(pid));

    site.open("a");
    let _daemon = site.start();
    assert_eq!(site.wait_for_event("queue.reclaimed")["items"], 1);
    wait_for_column(&site, "outcome", &json!(["succeeded"]));
}

on_both_databases!(
    the_daemon_works_a_queue_and_logs_its_failures,
    a_killed_daemons_item_goes_to_the_next_daemon,
);

#[test]
fn sigterm_waits_for_the_running_item_even_after_the_actor_crashed() {
    let site = Site::new(HOLDING);
    site.lancio("queue add q a b").succeeded();
    let (mut daemon, pid) = (site.start(), site.held("a"));
    site.write("panic", "queue");
    daemon.signal(Signal::USR2);
    assert_eq!(site.wait_for_event("actor.restarted")["actor"], "queue");

    daemon.signal(Signal::TERM);
    site.wait_for_event("queue.stopping");
    assert!(daemon.is_running() && is_alive(pid));
    site.open("a");
    assert!(daemon.wait().success());
    assert_eq!(column(&site.entries(), "outcome"), json!(["succeeded", "waiting"]));
}

#[test]
fn a_reload_lets_the_running_item_finish_and_the_switch_holds_the_rest() {
    let site = Site::new(HOLDING);
    site.lancio("queue add q a b").succeeded();
    let _daemon = site.start();
    site.held("a");
    site.configure(&HOLDING.replace("./hold", "echo"));
    site.lancio("reload").succeeded();
    site.wait_for_event("queue.stopping");
    site.open("a");
    wait_for_column(&site, "result", &json!(["", "b"]));

    site.lancio("off").succeeded();
    site.wait_for_events("queue.stopped", 2);
    site.lancio("queue add q c").succeeded();
    assert_eq!(site.entries()[2]["outcome"], "waiting");
    site.lancio("on").succeeded();
    wait_for_column(&site, "result", &json!(["", "b", "c"]));
}

#[test]
fn one_node_of_a_host_works_the_queues_and_another_takes_over() {
    let site = Site::new(&format!("{HOLDING}\n[[instance]]\nid = 1\n[[instance]]\nid = 2"));
    let first = site.start_with("run --instance 1");
    site.wait_for_event("queue.started");
    let second = site.start_with("run --instance 2");
    site.lancio("queue add q a").succeeded();
    site.held("a");
    assert_eq!(site.events("queue.started").len(), 1);

    first.kill();
    site.wait_for_lines("a.pids", 2);
    assert!(text(&site.entries()[0]["worker"]).ends_with(&format!(":{}", second.pid())));
}

#[test]
fn a_missing_program_is_a_trouble_until_it_is_there() {
    let site = Site::new(&HOLDING.replace("./hold", "./later"));
    site.lancio("queue add q a").succeeded();
    let _daemon = site.start();
    assert_eq!(site.wait_for_event("queue.failed")["critical"], true);
    wait_until("health to name the program", || {
        let health = site.lancio("health");
        (health.stdout + &health.stderr).contains("\"./later\" is missing")
    });

    site.script("later", "#!/bin/sh\necho found");
    wait_for_column(&site, "result", &json!(["found"]));
    wait_until("health", || site.lancio("health").code == 0);
    assert_eq!((site.events("queue.failed").len(), &site.entries()[0]["attempts"]), (1, &json!(1)));
}

#[test]
fn with_close_database_an_idle_queue_holds_no_connection() {
    let site = Site::on(Db::Postgres, &format!("close_database = true\n{HOLDING}"));
    let _daemon = site.start();
    site.open("a");
    site.lancio("queue add q a").succeeded();
    wait_for_column(&site, "outcome", &json!(["succeeded"]));
    let others = "select count(*) from pg_stat_activity
                  where datname = current_database() and pid <> pg_backend_pid()";
    wait_until("no connection", || site.sql(others) == "0");
}

#[test]
fn check_shows_every_fault_of_a_queue_with_its_line() {
    let site = Site::new(
        "include = 'more.toml'\n[[queue]]\nname = 'q'\ncommand = 'gzip {}'\nworkers = 0\nretrys = 1\n\
         [[queue]]\nname = 'r'\ncommand = ['gzip']",
    );
    site.write("more.toml", "[[queue]]\nname = 'r'\ncommand = ['gzip']");
    let errors = site.lancio("check").exited(2);
    for part in ["$LANCIO_ITEM", "lancio.toml:4", "from 1 to 256", "retries", "declared twice"] {
        assert_contains(&errors, part);
    }
}

#[test]
fn failed_and_stuck_items_raise_one_alert_each_and_show_in_the_reports() {
    let queue = "[[queue]]\nname = 'q'\npoll = '20ms'\nstuck_after = '1s'\nrate = '100/s'\n\
                 command = '[ $1 = slow ] && exec ./hold slow; false'\n";
    let site = Site::new(&["heartbeat = '1s'\n", queue, NOTED_ALERTS].concat());
    assert_eq!(site.json("check")["queues"][0]["rate"], "100/s");
    let _daemon = site.start();
    site.sh("seq 20 | lancio queue add q; lancio queue add q slow").succeeded();
    assert_eq!(site.wait_for_event("item.stuck")["queue"], "q");
    wait_until("health to fail", || site.lancio("health").stdout.contains("\"slow\" is stuck"));
    site.open("slow");
    wait_until("20 failures", || site.json("status")["queues"][0]["failed"] == 20);
    wait_until("health to return", || site.lancio("health").code == 0);
    assert_contains(&site.lancio("health").exited(0), "In queue q, 20 items failed.");
    wait_until("both alerts", || {
        ["failed", "stuck"].map(|kind| site.noted_alerts(kind).len()) == [1, 1]
    });
    assert_contains(&site.noted_alerts("failed")[0], "in queue q");
}

#[test]
fn a_queue_s_command_has_the_user_and_environment_that_a_job_would() {
    let user = if is_root() {
        "nobody".into()
    } else {
        Ran::of(Command::new("id").arg("-un")).succeeded()
    };
    let site = Site::new(&format!(
        "[[queue]]\nname = 'q'\npoll = '20ms'\nuser = '{}'\nenv_file = 'q.env'\nsuccess_codes = [3]\ntimeout = '1m'\n\
         command = 'echo \"$(id -un) $A ${{LANCIO:-clean}}\" > /dev/stdout; echo $DB_PASSWORD >&2; exit $1'",
        user.trim()
    ));
    assert_contains(&site.lancio("check").exited(0), "q.env does not exist");
    site.write("q.env", "A=a b\nDB_PASSWORD=hunter22");
    let _daemon = site.start();
    site.lancio("queue add q 3 0").succeeded();
    wait_for_column(&site, "error", &json!([null, "exit code 0: ***"]));
    assert_eq!(site.entries()[0]["result"], format!("{} a b clean", user.trim()));
}
