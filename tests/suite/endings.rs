//! How runs end: exit statuses, timeouts, retries, and what is missing.

use crate::support::*;

#[test]
fn a_background_child_neither_delays_its_run_nor_is_harmed() {
    let command = r#"(./hold child; echo late; touch "alive.$LANCIO_RUN") & echo done"#;
    let site = Site::new(&job("sync", command, "every = '1s'; missed = 'all'; timeout = '2s'"));
    let daemon = site.start();
    site.wait_for_runs("sync", 4);
    // The children outlive the first run's timeout, a keeper and the daemon.
    signal(daemon.keeper(), Signal::KILL);
    site.wait_for_event("keeper.lost");
    let runs = site.wait_for_runs("sync", site.history("sync").len() + 1);
    daemon.stop();

    site.open("child");
    for run in &runs[..4] {
        assert_eq!(run["outcome"], "succeeded");
        wait_until("the child's file", || site.path(&format!("alive.{}", run["run"])).exists());
        wait_until("its output", || {
            site.lancio(&format!("logs --run {}", run["run"])).succeeded() == "done\nlate\n"
        });
    }
}

#[test]
fn a_timeout_ends_the_whole_group_whatever_it_does() {
    let limits = format!("{AT_ONCE}; timeout = '3s'; kill_after = '1s'");
    let site = Site::new(
        &[
            job("polite", "trap 'exit 0' TERM; ./hold polite & wait", &limits),
            job("deaf", "trap '' TERM; exec ./hold deaf", &limits),
            job("leaves-a-child", "(trap '' TERM; exec ./hold child) & wait", &limits),
            job("suspended", "echo $$ > suspended.pids; kill -STOP $$", &limits),
        ]
        .concat(),
    );
    let _daemon = site.start();
    for (job, gate, exit_code, signal, least_seconds) in [
        ("polite", "polite", json!(0), Value::Null, 3),
        ("suspended", "suspended", Value::Null, json!(15), 3),
        ("leaves-a-child", "child", Value::Null, json!(15), 4),
        ("deaf", "deaf", Value::Null, json!(9), 4),
    ] {
        let run = site.wait_for_runs(job, 1).remove(0);
        assert!(!is_alive(site.held(gate)), "{job}");
        assert_eq!(
            [&run["outcome"], &run["exit_code"], &run["signal"]],
            [&json!("timed_out"), &exit_code, &signal]
        );
        assert!((time(&run["end"]) - time(&run["start"])).num_seconds() >= least_seconds, "{run}");
    }
}

fn a_failure_is_retried_with_doubling_delays_and_frees_its_slot_meanwhile(db: Db) {
    let flaky = r#"echo "attempt $LANCIO_ATTEMPT"; [ "$LANCIO_ATTEMPT" = 3 ]"#;
    let jobs = [
        job("flaky", flaky, &format!("{AT_ONCE}; retries = 5; retry_delay = '300ms'")),
        job("killed", "kill -SEGV $$", &format!("{AT_ONCE}; retries = 1; retry_delay = '0s'")),
    ];
    let site = Site::on(db, &format!("[[instance]]\nid = 0\n{}", jobs.concat()));
    let daemon = site.start();
    let runs = site.wait_for_runs("flaky", 3);
    let killed = site.wait_for_runs("killed", 2);
    daemon.stop();

    assert_eq!(column(&site.history("flaky"), "outcome"), json!(["failed", "failed", "succeeded"]));
    assert_eq!(column(&runs, "attempt"), json!([1, 2, 3]));
    assert!(runs.iter().all(|run| run["scheduled"] == runs[0]["scheduled"]));
    for (pair, delay) in runs.windows(2).zip([300, 600]) {
        assert!((time(&pair[1]["start"]) - time(&pair[0]["end"])).num_milliseconds() >= delay);
    }
    assert_eq!(column(&site.history("killed"), "signal"), json!([11, 11]));
    assert!(time(&killed[0]["start"]) < time(&runs[1]["start"]));
    assert_eq!(site.events("run.failed")[0]["output"], "attempt 1");
    assert_eq!(site.json("history --failed").as_array().unwrap().len(), 4);
}
on_both_databases!(a_failure_is_retried_with_doubling_delays_and_frees_its_slot_meanwhile);

#[test]
fn a_job_that_lacks_something_is_unavailable_until_it_is_there() {
    let site = Site::new(
        r#"defaults = { retries = 3 }
        job = [
            { name = "program", command = ["./sync"], cooldown = "1s" },
            { name = "mount", command = "true", requires = ["share"], cooldown = "1s" },
            { name = "user", command = "true", user = "no-such-user", cooldown = "1s" },
            { name = "not-executable", command = ["./lancio.toml"], cooldown = "1s" },
            { name = "windows", command = ["./crlf"], cooldown = "1s" },
        ]"#,
    );
    site.script("crlf", "#!/bin/sh\r\ntrue\r\n");
    assert_eq!(
        site.json("check")["warnings"].as_array().unwrap().len(),
        5,
        "four jobs, and no alert"
    );
    let _daemon = site.start();
    let causes = [
        ("program", "./sync"),
        ("mount", "share"),
        ("user", "no-such-user"),
        ("not-executable", "may not"),
        ("windows", "CRLF"),
    ];
    for (job, cause) in causes {
        for run in site.wait_for_runs(job, 2) {
            assert_eq!((&run["outcome"], &run["attempt"]), (&json!("unavailable"), &json!(1)));
            assert_contains(text(&run["reason"]), cause);
        }
        wait_until("the status", || site.job_status(job)["state"] == "unavailable");
    }
    site.wait_for_events("run.unavailable", 5);
    assert_eq!((site.events("run.unavailable").len(), site.events("run.started").len()), (5, 0));

    site.script("sync.new", "#!/bin/sh\n");
    std::fs::rename(site.path("sync.new"), site.path("sync")).unwrap();
    site.write("share/.keep", "");
    site.wait_for_events("job.available", 2);
    assert_eq!(site.job_status("mount")["detail"], Value::Null);
}

#[test]
fn a_missing_folder_or_env_file_fails_the_run_with_the_cause() {
    let site = Site::new(
        &(job("folder", "true", &format!("{AT_ONCE}; dir = 'gone'"))
            + &job("file", "true", &format!("{AT_ONCE}; env_file = 'gone.env'"))),
    );
    let _daemon = site.start();
    for (job, cause) in [("folder", "gone does not exist"), ("file", "gone.env")] {
        let run = site.wait_for_runs(job, 1).remove(0);
        assert_eq!(run["outcome"], "failed");
        assert_contains(text(&run["reason"]), cause);
    }
}

#[test]
fn a_stuck_run_is_reported_and_not_touched_and_its_skips_share_a_row() {
    let site = Site::new(&job("sync", "./hold gate", "every = '1s'; stuck_after = '1s'"));
    let _daemon = site.start();
    assert_eq!(site.wait_for_event("run.stuck")["critical"], true);
    assert_eq!(site.job_status("sync")["state"], "stuck");
    wait_until("three skips", || {
        site.history("sync").get(1).is_some_and(|row| row["count"].as_u64() >= Some(3))
    });

    site.open("gate");
    site.wait_for_runs("sync", 2);
    let history = site.history("sync");
    assert_eq!(column(&history[..3], "outcome"), json!(["succeeded", "skipped", "succeeded"]));
    assert_eq!(history[1]["reason"], "overlap");
    let between = time(&history[2]["scheduled"]) - time(&history[0]["to"]);
    assert_eq!(history[1]["count"], between.num_seconds() - 1);
}
