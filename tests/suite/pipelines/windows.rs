//! Each run's window, its watermark, and what it waited for.

use super::*;

const NOTE_WINDOW: &str = r#"echo "$LANCIO_FROM $LANCIO_TO $LANCIO_DATE" >> windows"#;

#[test]
fn a_run_is_told_its_window_on_the_job_s_clock() {
    let jobs = [
        job("nightly", NOTE_WINDOW, "at = '00:30'; timezone = 'Europe/Rome'"),
        job("manual", NOTE_WINDOW, ""),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    let daemon = site.start();
    site.go_to(&daemon, "12T23:45");
    site.wait_for_runs("nightly", 1);
    for arguments in [
        "nightly",
        "nightly --for 2026-10-26",
        "nightly --for 2026-10-26T00:29",
        "manual --for 2026-05-05T10:00",
    ] {
        site.lancio(&format!("trigger {arguments} --wait")).succeeded();
    }
    assert_eq!(
        site.lines("windows"),
        [
            "2027-01-10T00:30:00+01:00 2027-01-13T00:30:00+01:00 2027-01-13",
            "2027-01-12T00:30:00+01:00 2027-01-13T00:30:00+01:00 2027-01-13",
            "2026-10-25T00:30:00+02:00 2026-10-26T00:30:00+01:00 2026-10-26",
            "2026-10-24T00:30:00+02:00 2026-10-25T00:30:00+02:00 2026-10-25",
            " 2026-05-05T10:00:00+00:00 2026-05-05",
        ]
    );
    assert_contains(&site.lancio("trigger nightly --for 2027-01-14").exited(1), "still to come");
    assert_eq!(
        site.sql("select from_at, to_at from lancio_runs where run = 1"),
        "2027-01-09 23:30:00.000|2027-01-12 23:30:00.000"
    );
}

#[test]
fn windows_join_up_across_overlap_and_a_one_off_replaces_no_owed_run() {
    let site = site(Db::Sqlite, &step("sync", "every = '1h'; start = 2027-01-10T13:00:00"));
    let daemon = site.start();
    site.write("hold-sync", "");
    site.go_to(&daemon, "10T13:00");
    site.wait_to_run("sync", 1);
    site.go_to(&daemon, "10T15:30");
    site.wait_for_event("run.skipped");
    site.remove("hold-sync");
    site.wait_for_runs("sync", 1);

    site.write("hold-sync", "");
    site.lancio("trigger sync --for 2027-01-01T08:30").succeeded();
    site.wait_to_run("sync", 2);
    site.go_to(&daemon, "10T16:00");
    wait_until("the occurrence to wait", || {
        site.sql("select state from lancio_stored_places").contains("owed")
    });
    site.remove("hold-sync");
    let runs = site.wait_for_runs("sync", 3);
    assert_eq!(column(&runs, "from"), json!(["10T12:00", "01T07:00", "10T13:00"].map(moment)));
    assert_eq!(column(&runs, "to"), json!(["10T13:00", "01T08:00", "10T16:00"].map(moment)));
    assert_eq!(runs[2]["waited_for"], format!("run {} of sync", runs[1]["run"]));
}

fn a_watermark_is_shown_and_set_and_a_run_that_was_going_does_not_undo_that(db: Db) {
    let site =
        site(db, &job("sync", "echo \"since $LANCIO_LAST_SUCCESS\" >> ran; ./hold gate", ""));
    let _daemon = site.start();
    assert_contains(&site.lancio("watermark sync --back 1d").exited(1), "has no watermark");
    site.lancio("trigger sync").succeeded();
    site.held("gate");
    site.lancio("watermark sync 2027-01-05").succeeded();
    site.open("gate");
    site.wait_for_runs("sync", 1);
    site.lancio("watermark sync --back 2d").succeeded();
    assert_eq!(site.lancio("watermark sync").succeeded().trim(), moment("03T00:00"));
    assert_contains(&site.lancio("watermark sync 2028-01-01").exited(1), "in the future");

    site.lancio("trigger sync --for 2027-01-01 --wait").succeeded();
    site.lancio("trigger sync --wait").succeeded();
    assert_eq!(site.json("watermark sync")["watermark"], site.history("sync")[2]["start"]);
    site.lancio("watermark sync --clear").succeeded();
    site.lancio("trigger sync --wait").succeeded();
    let since = moment("03T00:00");
    assert_eq!(site.ran("since"), ["", &since[8..], &since[8..], ""]);
}

fn a_restored_database_repeats_no_request_and_its_steps_go_on(db: Db) {
    let site = site(db, &[step("a", "at = '02:00'"), step("b", "after = 'a'")].concat());
    let daemon = site.start();
    site.lancio("off").succeeded();
    site.lancio("backfill a --from 2027-01-01 --to 2027-01-02").succeeded();
    site.lancio("trigger a --for 2027-01-05").succeeded();
    let backup = site.back_up();
    site.lancio("on").succeeded();
    site.wait_for_runs("b", 3);
    site.wait_for_copy_of("\"switch_off\":false");
    daemon.stop();

    site.restore(&backup);
    let daemon = site.start();
    site.go_to(&daemon, "11T02:00");
    site.wait_for_window("a", "succeeded");
    let mut ran = site.ran("b");
    ran.sort();
    assert_eq!(ran, ["01 A=01", "02 A=02", "05 A=05", "11 A=11"]);
    assert_eq!(site.ran("a").len(), 4);
    assert_eq!(site.history("a")[0]["outputs"], json!({ "day": "2027-01-05" }));
}

fn pruning_spares_what_a_waiting_window_needs(db: Db) {
    let burst = "cron = '0-24 0 13 * * *'; missed = 'all'";
    let jobs =
        [step("a", burst), step("b", "after = 'a'; instance = 1"), job("filler", "true", burst)];
    let site = site(
        db,
        &format!("history = '1s'\nheartbeat = '1s'\ninstance = [{{ id = 1 }}]\n{}", jobs.concat()),
    );
    let daemon = site.start();
    site.lancio("stop 1").succeeded();
    daemon.stop();
    site.set_clock(&moment("10T13:01"));
    let _daemon = site.start();
    site.wait_for_events("run.succeeded", 50);
    wait_until("pruning", || site.history("filler").len() == 20);
    assert_eq!(site.history("a").len(), 25);
    site.lancio("start 1").succeeded();
    assert_eq!(site.wait_to_run("b", 25), ["10 A=10"; 25]);
    wait_until("pruning", || site.history("a").len() == 20);
}

on_both_databases!(
    a_watermark_is_shown_and_set_and_a_run_that_was_going_does_not_undo_that,
    a_restored_database_repeats_no_request_and_its_steps_go_on,
    pruning_spares_what_a_waiting_window_needs,
);

#[test]
fn a_late_run_says_what_it_waited_for() {
    let jobs = [
        step("first", "at = '02:00'"),
        step("second", "at = '02:00'"),
        step("third", "at = '04:00'"),
        step("fourth", "at = '06:00'"),
    ];
    let site = site(
        Db::Sqlite,
        &format!("standby.hours = '04:00-04:59'\ninstance = [{{ id = 0 }}]\n{}", jobs.concat()),
    );
    let daemon = site.start();
    site.set_clock("2027-01-11T01:59:55Z");
    daemon.signal(Signal::HUP);
    site.wait_for_runs("second", 1);
    site.set_clock("2027-01-11T04:59:55Z");
    daemon.signal(Signal::HUP);
    site.wait_for_runs("third", 1);
    daemon.stop();
    site.set_clock(&moment("11T07:00"));
    let _daemon = site.start();
    site.wait_for_runs("fourth", 1);
    let waits = column(&site.history(""), "waited_for");
    assert_eq!(
        waits.as_array().unwrap()[1..],
        [json!("run 1 of first"), json!("standby"), json!("an outage")]
    );
}
