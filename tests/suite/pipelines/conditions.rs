//! `when`, and the ways in which a step cannot run.

use super::*;

const NOTE_UPSTREAM: &str = "echo $LANCIO_JOB $LANCIO_DATE $LANCIO_UPSTREAM >> ran";

fn config() -> String {
    let jobs = [
        step("extract", "at = '02:00'; retries = 1; retry_delay = '10ms'"),
        step("load", "after = 'extract'"),
        job("notify", NOTE_UPSTREAM, "after = 'load'; when = 'failure'"),
        job("cleanup", NOTE_UPSTREAM, "after = ['load', 'notify']; when = 'always'"),
        step("publish", "after = 'cleanup'"),
    ];
    jobs.concat()
}

fn handlers_run_once_for_each_window_and_hide_no_failure(db: Db) {
    let site = site(db, &config());
    let daemon = site.start();
    site.go_to(&daemon, "11T02:00");
    let window = site.wait_for_window("load", "succeeded");
    assert_eq!(
        outcomes(&window),
        "extract succeeded, load succeeded, notify skipped, cleanup succeeded, publish succeeded"
    );

    site.write("broken-extract", "");
    site.go_to(&daemon, "12T02:00");
    let window = site.wait_for_window("load", "failed");
    assert_eq!(
        outcomes(&window),
        "extract failed, load skipped, notify succeeded, cleanup succeeded, publish skipped"
    );
    assert_eq!(site.ran("extract"), ["11", "12", "12"]);

    let answer = site.lancio("trigger load --wait-all").exited(0);
    assert_contains(&answer, "it runs although its parent extract failed in run");
    assert_contains(
        &site.lancio("trigger extract --wait-all").exited(1),
        "of extract failed with exit code 1",
    );
    assert_eq!(site.ran("cleanup")[..3], ["11 succeeded", "12 failed", "12 succeeded"]);
    assert_eq!(site.ran("notify")[..1], ["12 failed"]);
}

fn a_cancel_counts_and_the_clean_up_is_owed_across_a_crash(db: Db) {
    let site = site(db, &config());
    let daemon = site.start();
    site.write("hold-load", "");
    site.go_to(&daemon, "11T02:00");
    site.wait_to_run("load", 1);
    site.lancio("off").succeeded();
    site.lancio("cancel load").succeeded();
    site.wait_for_runs("load", 1);
    daemon.kill();

    let _daemon = site.start();
    site.lancio("on").succeeded();
    site.wait_for_window("load", "failed");
    assert_eq!(
        (site.ran("notify"), site.ran("cleanup")),
        (vec!["11 failed".into()], vec!["11 failed".into()])
    );
    assert_eq!(site.history("notify")[0]["waited_for"], "the switch");
}

on_both_databases!(
    handlers_run_once_for_each_window_and_hide_no_failure,
    a_cancel_counts_and_the_clean_up_is_owed_across_a_crash,
);

#[test]
fn a_disabled_or_unavailable_parent_is_named_at_every_later_step() {
    let jobs = [
        step("root", "at = '02:00'"),
        step("off", "after = 'root'; enabled = false"),
        step("other", "at = '02:00'; enabled = false"),
        step("missing", "after = 'root'; requires = 'absent'"),
        step("a", "after = 'off'"),
        step("b", "after = ['root', 'other']"),
        step("c", "after = 'missing'"),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    let daemon = site.start();
    site.go_to(&daemon, "11T02:00");
    site.wait_for_window("root", "failed");
    for (job, cause) in [
        ("a", "off was skipped (it was disabled"),
        ("b", "other did not run"),
        ("c", "missing is unavailable"),
    ] {
        let rows = site.history(job);
        assert_eq!(column(&rows, "to"), json!([moment("11T02:00")]));
        assert_contains(text(&rows[0]["reason"]), cause);
    }
}

#[test]
fn only_starts_no_later_step() {
    let site = site(Db::Sqlite, &[step("a", ""), step("b", "after = 'a'")].concat());
    let _daemon = site.start();
    assert_contains(
        &site.lancio("trigger a --only --wait-all").exited(0),
        "no later step will follow",
    );
    site.write("broken-b", "");
    assert_contains(&site.lancio("trigger a --wait-all").exited(1), "b did not succeed");
    site.remove("broken-b");
    site.lancio("trigger b --wait").succeeded();
    let window = site.history("a")[1]["to"].clone();
    assert_eq!(column(&site.history("b"), "to"), json!([window, window]));
    assert_eq!(site.ran("b"), ["10 A=10", "10 A=10"]);
}
