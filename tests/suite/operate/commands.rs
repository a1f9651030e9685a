//! `lancio_commands`, through the command line and through plain SQL.

use super::*;

/// Gives the commands, and asserts that each is done.
type Give = fn(&Site, &[&str]);

fn by_command_line(site: &Site, commands: &[&str]) {
    for command in commands {
        assert_eq!(site.json(command)["state"], "done");
    }
}

fn by_sql(site: &Site, commands: &[&str]) {
    let row = |command: &&str| {
        let command = command.replace("--now", "now").replace("heartbeat ", "heartbeat  ");
        let words: Vec<_> = command.split(' ').chain([""; 2]).take(3).collect();
        format!("('{}', nullif('{}', ''), nullif('{}', ''))", words[0], words[1], words[2])
    };
    let rows: Vec<_> = commands.iter().map(row).collect();
    let insert = "insert into lancio_commands (command, target, argument) values";
    site.sql(&format!("{insert} {}", rows.join(", ")));
    let answers = site.answers();
    assert!(answers.iter().all(|answer| answer.starts_with("done")), "{answers:#?}");
}

fn every_command_takes_effect(db: Db, heartbeat: &str, give: Give) {
    let config = [
        heartbeat,
        TWO_INSTANCES,
        &job("sync", "echo $LANCIO_EXPORT_ALL >> exported", "every = '1h'"),
        &job("long", "./hold gate", "instance = 5; retries = 3"),
    ]
    .concat();
    let site = Site::on(db, &config);
    let mut daemon = site.start();

    give(&site, &["off", "export-all sync", "trigger sync", "trigger long --now"]);
    site.held("gate");
    assert_eq!((site.reason("sync"), site.history("sync").len()), ("switched_off".into(), 0));

    give(&site, &["cancel long", "on", "stop 5"]);
    assert_eq!(site.wait_for_runs("long", 1)[0]["outcome"], "cancelled");
    assert_eq!(site.wait_for_runs("sync", 1)[0]["trigger"], "manual");
    site.wait_for_instance(5, "stopped");

    give(&site, &["disable sync", "set-interval sync 5m", "trigger sync", "trigger long"]);
    assert_eq!(site.wait_for_lines("exported", 2), ["1", "0"]);
    assert_eq!(site.job_status("sync")["overrides"], json!(["disabled", "interval set to 5m"]));
    assert_contains(site.answers().last().unwrap(), "long waits for `lancio start 5`");

    site.open("gate");
    give(&site, &["enable sync", "start 5"]);
    assert_eq!(site.job_status("sync")["schedule"], "every 5m");
    assert_eq!(column(&site.wait_for_runs("long", 2), "attempt"), json!([1, 1]));

    site.configure(&(config + &job("new", "true", AT_ONCE)));
    give(&site, &["reset sync", "reload", "heartbeat 2s"]);
    assert_eq!(site.job_status("sync")["schedule"], "every 1h");
    site.wait_for_runs("new", 1);
    let interval = "select distinct heartbeat_every from lancio_stored_instances";
    wait_until("the new heartbeat", || site.sql(interval) == "2000000");

    give(&site, &["stop"]);
    assert_eq!(daemon.wait().code(), Some(0));
    assert_eq!(site.events("command.done").len(), 17);
}

/// No heartbeat comes to help, so each answer is owed to the doorbell.
fn the_command_line_is_answered_at_once(db: Db) {
    every_command_takes_effect(db, "heartbeat = '1h'\n", by_command_line);
}

fn sql_is_answered_at_the_heartbeat(db: Db) {
    every_command_takes_effect(db, FAST, by_sql);
}

fn nonsense_is_refused_with_the_reason_and_blocks_nothing(db: Db) {
    let site = Site::on(db, &[FAST, &job("sync", "true", "at = '10:00'")].concat());
    let _daemon = site.start();
    let unreadable = if db == Db::Sqlite { "x'ff00fe'" } else { "repeat('x', 1000000)" };
    let cases = [
        ("'launch', 'sync', null", "\"launch\" is not a command"),
        ("'', null, null", "is not a command"),
        (&format!("'trigger', {unreadable}, null"), "there is no job named"),
        ("'trigger', 'snyc', null", "did you mean `sync`?"),
        ("'trigger', null, null", "needs a job"),
        ("'trigger', 'sync', '; touch owned'", "does not take"),
        ("'off', 'sync', null", "does not take"),
        ("'set-interval', 'sync', '5'", "has no unit"),
        ("'set-interval', 'sync', '5m'", "has no interval"),
        ("'heartbeat', null, '2h'", "from 1s to 1h"),
        ("'stop', '7', null", "no instance 7"),
        ("'cancel', 'sync', null", "neither running nor waiting"),
        ("'release', 'sync', null", "no run to release"),
    ];
    let rows: Vec<_> = cases.iter().map(|(row, _)| format!("({row}),")).collect();
    site.sql(&format!(
        "insert into lancio_commands (command, target, argument) values {} (' TRIGGER ', 'sync  ', '')",
        rows.concat()
    ));

    for ((_, reason), answer) in cases.iter().zip(site.answers()) {
        assert!(answer.starts_with("refused") && answer.contains(reason), "{answer}");
    }
    site.wait_for_runs("sync", 1);
    assert_contains(&site.lancio("trigger snyc").exited(2), "did you mean `sync`?");
    assert_contains(&site.lancio("set-interval sync 5").exited(2), "has no unit");
}

fn commands_wait_for_a_daemon_and_some_expire(db: Db) {
    let jobs = ["eager", "late"].map(|name| job(name, "true", AT_ONCE)).concat();
    let site = Site::on(db, &(jobs + &job("asked", "true", "")));
    for command in ["trigger asked", "cancel eager", "stop 0", "release eager", "disable eager"] {
        assert_contains(&site.lancio(command).exited(0), "no daemon is running");
    }
    assert_contains(&site.order("stop"), "nothing to stop");
    site.sql("update lancio_commands set issued_at = '2020-01-01 00:00:00'");
    assert_eq!(site.json("off")["state"], "pending");
    site.order("trigger asked --now");
    assert_contains(&site.lancio("trigger nobody").exited(2), "no job named");
    assert_contains(&site.order("status"), "Commands wait");
    assert_contains(&site.lancio("why asked").exited(0), "Commands wait");

    let daemon = site.start();
    let answers = site.answers();
    assert_eq!(answers[..4], ["refused: it expired after waiting an hour for a daemon"; 4]);
    assert_eq!(answers[4], "done: eager is disabled");
    site.wait_for_runs("asked", 1);
    daemon.kill();

    let _daemon = site.start();
    assert_eq!([site.reason("eager"), site.reason("late")], ["disabled", "switched_off"]);
    assert_eq!(column(&site.history(""), "job"), json!(["asked"]));
    assert_eq!(site.json("status")["commands_pending"], false);
}

fn each_instance_can_have_a_process_of_its_own(db: Db) {
    let config = [TWO_INSTANCES, &job("long", "./hold gate", "instance = 5")].concat();
    let site = Site::on(db, &config);
    let (mut zero, mut five) =
        (site.start_with("run istanza_00"), site.start_with("run istanza_05"));

    site.order("trigger long");
    site.held("gate");
    site.order("stop 5");
    site.wait_for_instance(5, "stopping");
    assert!(five.is_running());
    site.open("gate");
    assert_eq!(five.wait().code(), Some(0));
    assert_eq!(site.order("health"), "healthy");

    let mut five = site.start_with("run --instance 5");
    let added = job("a", "true", AT_ONCE) + &job("b", "true", "cooldown = '1h'; instance = 5");
    site.configure(&(config + &added));
    assert_eq!(site.order("reload"), "added a, b");
    site.wait_for_runs("", 3);

    site.order("stop");
    assert_eq!((zero.wait().code(), five.wait().code()), (Some(0), Some(0)));
}

fn only_a_run_on_another_host_can_be_released(db: Db) {
    let site = Site::on(db, &job("sync", "./hold gate", AT_ONCE));
    let daemon = site.start();
    site.held("gate");
    assert_contains(&site.lancio("release sync").exited(1), "use `cancel`");
    daemon.kill();
    site.sql("update lancio_stored_runs set host = 'another', node = 'far'");

    let _daemon = site.start();
    assert_eq!(site.reason("sync"), "node_lost");
    assert_contains(&site.lancio("health").stdout, "far");
    site.order("release sync");
    assert_eq!(column(&site.history("sync"), "outcome"), json!(["lost"]));
    wait_until("health", || site.lancio("health").code == 0);
    assert_eq!([site.reason("sync"), site.order("health")], ["not_due", "healthy"]);
}

on_both_databases!(
    the_command_line_is_answered_at_once,
    sql_is_answered_at_the_heartbeat,
    nonsense_is_refused_with_the_reason_and_blocks_nothing,
    commands_wait_for_a_daemon_and_some_expire,
    each_instance_can_have_a_process_of_its_own,
    only_a_run_on_another_host_can_be_released,
);

#[test]
fn a_stopped_instance_stays_so_across_a_restart() {
    let site = Site::new(&[TWO_INSTANCES, &job("sync", "true", "instance = 5")].concat());
    let daemon = site.start();
    site.order("stop 5");
    site.order("trigger sync --now");
    daemon.stop();

    let _daemon = site.start();
    assert_eq!((site.reason("sync"), site.history("").len()), ("instance_stopped".into(), 0));
    wait_until("the log to say so", || {
        site.read("daemon.log").contains("`lancio start 5` starts it")
    });
    site.order("start 5");
    site.wait_for_runs("sync", 1);
}
