//! What raises an alert, and what does not.

use super::*;

const QUICK: &str = "heartbeat = '1s'\n";

#[test]
fn a_job_that_fails_100_times_and_recovers_sends_two_alerts() {
    let receiver = Receiver::up();
    let command = r#"echo >> tries; n=$(wc -l < tries); echo "try $n"; [ "$n" -gt 100 ] || exit 3"#;
    let keys = "every = '1m'; start = 2027-01-04T10:00:00; missed = 'all'; description = 'Orders'";
    let config = [QUICK, &job("sync", command, keys), &last_word(), &receiver.alert("chat", "")];
    let site = Site::new(&config.concat()).with_clock("2027-01-04T09:00:00Z");
    let _daemon = site.start_with("run --node erp1");
    site.set_clock("2027-01-04T11:40:01Z");
    site.wait_for_event("run.succeeded");

    assert_eq!(receiver.everything("chat", &site), ["failed sync", "recovered sync"]);
    let alerts = receiver.alerts("chat", 2);
    let (file, since) = (site.path("lancio.toml").canonicalize().unwrap(), &alerts[0]["since"]);
    let expected = format!(
        "```\nsync failed with exit code 3\n\n\
         Job:      sync\nAbout:    Orders\nHost:     erp1\nSince:    {}\n\
         Next:     lancio -c {} logs --run 1 sync\n\nOutput of run 1:\ntry 1\n```",
        text(since),
        file.display()
    );
    assert_eq!(alerts[0]["text"], expected);
    assert_eq!((&alerts[1]["failures"], &alerts[1]["since"]), (&json!(100), since));
    let next = Ran::of(
        site.program("sh")
            .current_dir("/")
            .args(["-c", &text(&alerts[0]["next"]).replacen("lancio", "\"$LANCIO\"", 1)]),
    );
    assert_eq!(next.succeeded(), "try 1\n");
}

#[test]
fn a_cancel_or_a_retry_wakes_nobody_but_the_last_attempt_does() {
    let receiver = Receiver::up();
    let config = [
        job("flaky", "[ $LANCIO_ATTEMPT = 3 ]", "retries = 2; retry_delay = '1ms'"),
        job("slow", "exec ./hold gate", ""),
        job("hopeless", "sleep 60", "retries = 1; retry_delay = '1ms'; timeout = '50ms'"),
        last_word(),
        receiver.alert("chat", ""),
    ];
    let site = Site::new(&config.concat());
    let _daemon = site.start();
    run(&site, "flaky", "run.succeeded");
    site.lancio("trigger slow").succeeded();
    site.held("gate");
    site.lancio("cancel slow").succeeded();
    site.wait_for_event("run.cancelled");
    site.lancio("trigger hopeless").succeeded();
    let last = site.wait_for_events("run.timed_out", 2).remove(1);

    assert_eq!(receiver.everything("chat", &site), ["failed hopeless"]);
    assert_eq!(receiver.alerts("chat", 1)[0]["run"], last["run"]);
}

#[test]
fn stuck_unavailable_and_output_go_to_those_who_chose_them() {
    let receiver = Receiver::up();
    let config = [
        "include = 'more.toml'\n".into(),
        job("slow", "exec ./hold gate", "stuck_after = '100ms'"),
        job("copy", "echo copied", "requires = 'mount'; tags = 'files'"),
        last_word(),
        receiver.alert("all", ""),
    ];
    let site = Site::new(&config.concat());
    let chosen =
        "on = ['output', 'failed', 'stuck', 'recovered']; tags = 'files'; jobs = 'last-word'";
    site.write("more.toml", receiver.alert("files", chosen));
    let _daemon = site.start();
    run(&site, "slow", "run.stuck");
    site.open("gate");
    site.wait_for_event("run.succeeded");
    run(&site, "copy", "run.unavailable");
    site.write("mount", "");
    run(&site, "copy", "run.succeeded");

    assert_eq!(
        receiver.everything("all", &site),
        ["stuck slow", "recovered slow", "unavailable copy", "recovered copy"]
    );
    assert_eq!(receiver.everything("files", &site), ["output copy"]);
    assert_eq!(receiver.alerts("files", 1)[0]["output"], "copied");
}

fn a_job_is_overdue_and_reminded_of_until_it_succeeds(db: Db) {
    let receiver = Receiver::up();
    let config = [
        QUICK,
        &job("report", "true", "fresh_within = '2h'"),
        &job("parked", "true", "fresh_within = '1s'; enabled = false"),
        &last_word(),
        &receiver.alert("chat", "remind = '6h'"),
    ];
    let site = Site::on(db, &config.concat()).with_clock("2027-01-04T10:00:00Z");
    let _daemon = site.start();
    site.set_clock("2027-01-04T12:30:00Z");
    receiver.alerts("chat", 1);
    site.set_clock("2027-01-04T18:40:00Z");
    let alerts = receiver.alerts("chat", 2);
    run(&site, "report", "run.succeeded");

    assert_eq!(
        receiver.everything("chat", &site),
        ["overdue report", "overdue report", "recovered report"]
    );
    assert_eq!(column(&alerts, "reminder"), json!([false, true]));
    assert_eq!(alerts[0]["summary"], "report is overdue: no success within 2h");
    assert_contains(text(&alerts[1]["since"]), "2027-01-04T10:0");
}
on_both_databases!(a_job_is_overdue_and_reminded_of_until_it_succeeds);

#[test]
fn the_switch_and_an_instance_are_forgotten_after_a_day() {
    let receiver = Receiver::up();
    let instances = "[[instance]]\nid = 0\n[[instance]]\nid = 5\n";
    let site = Site::new(&[QUICK, instances, &last_word(), &receiver.alert("chat", "")].concat())
        .with_clock("2027-01-04T10:00:00Z");
    let _daemon = site.start();
    for command in ["stop 5", "off"] {
        site.lancio(command).succeeded();
    }
    wait_until("both to be noted", || {
        site.read("lancio-state/company-default/alerts/ledger").matches("over a day").count() == 2
    });
    assert_eq!(receiver.everything("chat", &site), [""; 0]);

    site.set_clock("2027-01-05T10:30:00Z");
    let summaries = || column(&receiver.alerts("chat", 1), "summary").to_string();
    for summary in ["instance 5 has been stopped for over a day", "the switch has been off for"] {
        wait_until(summary, || summaries().contains(summary));
    }
    site.lancio("on").succeeded();
    wait_until("the all-clear", || summaries().contains("the switch is no longer off"));
}

#[test]
fn the_loss_of_the_database_is_alerted_once_and_so_is_its_return() {
    let (server, receiver) = (Postgres::new(), Receiver::up());
    let ping = format!("ping = '{}'\n", receiver.url("daemon"));
    let config = [QUICK, &ping, &last_word(), &receiver.alert("chat", "")].concat();
    let site = Site::with_database(Some(server.create_database()), &config);
    let daemon = site.start();
    assert_eq!(receiver.requests("daemon", 1)[0].0, "/daemon");

    server.stop();
    let lost = receiver.alerts("chat", 1).remove(0);
    assert_contains(text(&lost["summary"]), &format!("127.0.0.1:{}", server.port));
    assert!(!lost.to_string().contains("hunter2"));
    receiver.requests("daemon/fail", 1);
    site.wait_for_event("alert.sent");
    daemon.stop();
    let _daemon = site.spawn(&mut site.command("run"));
    site.wait_for_events("database.lost", 2);
    server.start();
    receiver.alerts("chat", 2);
    assert_eq!(receiver.everything("chat", &site), ["critical -", "recovered -"]);
}

#[test]
fn any_critical_event_is_alerted_and_its_repeat_is_not() {
    let receiver = Receiver::up();
    let keys = "every = '1h'; start = 2027-01-01T00:00:00";
    let config = [QUICK, &job("tick", "true", keys), &last_word(), &receiver.alert("chat", "")];
    let site = Site::new(&config.concat()).with_clock("2027-01-04T20:10:00Z");
    let _daemon = site.start();
    for (mistakes, time) in (1..).zip(["2027-01-04T16:10:00Z", "2027-01-04T12:10:00Z"]) {
        site.set_clock(time);
        site.wait_for_events("clock.mistake", mistakes);
    }
    assert_eq!(receiver.everything("chat", &site), ["critical -"]);
    assert_contains(text(&receiver.alerts("chat", 1)[0]["summary"]), "ahead of the clock");
}

#[test]
fn a_failing_job_that_is_renamed_recovers_under_its_new_name() {
    let receiver = Receiver::up();
    let config = |jobs: String| [jobs, last_word(), receiver.alert("chat", "")].concat();
    let site = Site::new(&config(job("a", "false", "") + &job("b", "false", "id = 7")));
    let _daemon = site.start();
    run(&site, "a", "run.failed");
    run(&site, "b", "run.failed");
    receiver.alerts("chat", 2);

    site.configure(&config(job("x", "true", "renamed_from = 'a'") + &job("y", "true", "id = 7")));
    site.lancio("reload").succeeded();
    run(&site, "x", "run.succeeded");
    run(&site, "y", "run.succeeded");
    assert_eq!(
        receiver.everything("chat", &site),
        ["failed a", "failed b", "recovered x", "recovered y"]
    );
}
