//! The clock is set while jobs are scheduled.

use crate::support::*;

const SHOW: &str = r#"echo "$LANCIO_SCHEDULED since $LANCIO_LAST_SUCCESS" >> ran"#;

fn a_boot_decades_ahead_stops_nothing_for_good(db: Db) {
    let jobs = [
        job("even-hours", SHOW, "cron = '0 */2 * * *'; on_start = true"),
        job("grid", "true", "every = '1h'"),
        job("rest", "true", "cooldown = '1h'"),
        job("single", "true", "once = 2027-01-04T09:30:00"),
    ];
    let site = Site::on(db, &format!("heartbeat = '1s'\nhistory = '1h'\n{}", jobs.concat()))
        .with_clock("2027-01-04T09:00:00Z");
    let daemon = site.start();
    let first_runs = site.wait_for_runs("", 2);
    daemon.stop();

    site.set_clock("2098-06-01T13:00:00Z");
    let daemon = site.start();
    site.wait_for_runs("", 5);
    daemon.stop();

    site.set_clock("2027-01-04T09:05:00Z");
    let _daemon = site.start();
    assert_eq!(site.wait_for_event("clock.mistake")["critical"], true);
    assert_eq!(site.job_status("even-hours")["next"], "2027-01-04T10:00:00+00:00");
    site.set_clock("2027-01-04T10:10:00Z");
    assert_eq!(site.wait_for_lines("ran", 3)[2], "2027-01-04T10:00:00+00:00 since ");
    for (job, runs) in [("grid", 2), ("rest", 3), ("single", 1)] {
        let last = site.wait_for_runs(job, runs).pop().unwrap();
        assert!(text(&last["start"]).starts_with("2027-01-04T10:10"), "{last}");
    }
    assert_eq!(site.history("")[..2], first_runs);
}
on_both_databases!(a_boot_decades_ahead_stops_nothing_for_good);

fn a_clock_set_back_repeats_no_occurrence(db: Db) {
    let site = Site::on(
        db,
        &format!("heartbeat = '1s'\n{}", job("sync", SHOW, "at = ['10:00', '10:30']")),
    )
    .with_clock("2027-01-04T09:00:00Z");
    let _daemon = site.start();
    let step_to = |time: &str| {
        site.set_clock(&format!("2027-01-04T{time}:00Z"));
        let heartbeat = || site.json("status")["instances"][0]["heartbeat"].to_string();
        wait_until("a heartbeat", || heartbeat().contains(time));
        let first = heartbeat();
        wait_until("another", || heartbeat() != first);
    };
    step_to("09:00");
    step_to("10:01");
    site.wait_for_runs("sync", 1);
    step_to("09:50");
    step_to("10:02");
    assert_eq!((site.lines("ran").len(), site.events("clock.mistake").len()), (1, 0));

    step_to("05:00");
    site.wait_for_event("clock.mistake");
    step_to("10:03");
    site.wait_for_event("run.not_repeated");
    step_to("10:31");
    site.wait_for_runs("sync", 2);
    assert_eq!(
        site.lines("ran"),
        ["2027-01-04T10:00:00+00:00 since ", "2027-01-04T10:30:00+00:00 since "]
    );
    assert_eq!((site.events("clock.mistake").len(), site.events("run.not_repeated").len()), (1, 1));
}
on_both_databases!(a_clock_set_back_repeats_no_occurrence);

#[test]
fn a_step_forward_counts_as_missed_and_fires_no_timeout() {
    let jobs = [
        job("long", "./hold gate", "on_start = true; timeout = '1h'"),
        job("once", "true", "cron = '30 * * * *'"),
        job("skip", "true", "cron = '30 * * * *'; missed = 'skip'"),
        job("all", "true", "cron = '30 * * * *'; missed = 'all'"),
    ];
    let site = Site::new(&format!("heartbeat = '1s'\n{}", jobs.concat()))
        .with_clock("2027-01-04T09:00:00Z");
    let daemon = site.start();
    site.held("gate");
    site.set_clock("2027-01-04T12:00:00Z");
    site.wait_for_runs("all", 3);
    site.open("gate");
    daemon.stop();

    let hours = |job| {
        site.history(job)
            .iter()
            .map(|run| text(&run["scheduled"])[11..16].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(hours("once"), ["09:30"]);
    assert_eq!(hours("all"), ["09:30", "10:30", "11:30"]);
    let [skipped] = &site.history("skip")[..] else { panic!() };
    assert_eq!((&skipped["reason"], &skipped["count"]), (&json!("missed"), &json!(3)));
    assert_eq!(site.history("long")[0]["outcome"], "succeeded");
}

/// Such a start is committed a moment ahead.
#[test]
fn a_timed_job_never_finds_the_clock_before_its_time() {
    let note = r#"echo "$(date +%s%N) $(date -d "$LANCIO_SCHEDULED" +%s%N)" >> times"#;
    let site = Site::new(&job("tick", note, "every = '1s'"));
    let _daemon = site.start();
    site.wait_for_lines("times", 3);
    for line in site.lines("times") {
        let (began, due) = line.split_once(' ').unwrap();
        assert!(began.parse::<u128>().unwrap() >= due.parse().unwrap(), "{line}");
    }
}
