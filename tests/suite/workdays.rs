//! Calendars of workdays, and `spread`.

use crate::support::*;

const ITALY: &str =
    "timezone = 'Europe/Rome'\ncalendar.it.holidays = ['01-01', '01-06', 'easter+1']\n";

fn site(jobs: &str) -> Site {
    let site = Site::new("");
    site.write("lancio.toml", format!("{ITALY}{jobs}"));
    site
}

/// Without the year and the offset.
fn next(keys: &str, from: &str, count: usize) -> Vec<String> {
    let times = site(&job("a", "true", keys)).json(&format!("next a --from {from} -n {count}"));
    times.as_array().unwrap().iter().map(|time| text(time)[5..16].to_owned()).collect()
}

fn starts(site: &Site, span: &str) -> Vec<Value> {
    site.json(&format!("plan --fresh {span}"))["runs"].as_array().unwrap().clone()
}

#[test]
fn next_gives_the_times_that_were_computed_elsewhere() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../cases/workdays.json")).unwrap();
    let keys = |table: &Value| {
        table
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| format!("{key} = {value}\n"))
            .collect::<Vec<_>>()
            .concat()
    };
    let site = Site::new("");
    for case in &cases {
        let (zone, calendar, job) =
            (&case["timezone"], keys(&case["calendar"]), keys(&case["job"]));
        site.write("lancio.toml", format!("timezone = {zone}\n[calendar.c]\n{calendar}[[job]]\nname = 'a'\ncommand = 'true'\ncalendar = 'c'\n{job}"));
        let count = case["next"].as_array().unwrap().len();
        assert_eq!(
            site.json(&format!("next a --from {} -n {count}", text(&case["from"]))),
            case["next"],
            "{job}"
        );
    }
    assert!(cases.len() >= 12);
}

#[test]
fn every_kind_of_schedule_follows_the_calendar() {
    // 1 January 2027 is a Friday, and the clocks go forward on Easter Sunday, 28 March.
    let new_year = "2026-12-31T13:00";
    assert_eq!(next("at = 'workday 07:30'", new_year, 2), ["01-01T07:30", "01-04T07:30"]);
    assert_eq!(
        next("at = 'workday -2 07:30'; calendar = 'it'", new_year, 2),
        ["01-28T07:30", "02-25T07:30"]
    );
    assert_eq!(
        next("cron = '0 12 * * *'; calendar = 'it'", new_year, 3),
        ["01-04T12:00", "01-05T12:00", "01-07T12:00"]
    );
    assert_eq!(
        next("every = '12h'; start = 2026-12-01T06:00:00; calendar = 'it'", new_year, 2),
        ["12-31T18:00", "01-04T06:00"]
    );
    let moved = |keys, to| format!("{keys}; calendar = 'it'; on_holiday = '{to}'");
    assert_eq!(
        next(&moved("at = ['sat 09:00', 'mon 10:00']", "next"), new_year, 2),
        ["01-04T09:00", "01-04T10:00"]
    );
    assert_eq!(
        next(&moved("every = '1mo'; start = 2026-12-06T08:00:00", "previous"), new_year, 2),
        ["01-05T08:00", "02-05T08:00"]
    );
    assert_eq!(next(&moved("once = 2027-01-06T08:00:00", "next"), new_year, 2), ["01-07T08:00"]);
    for keys in ["at = '02:30'", "every = '1d'; start = 2027-01-01T02:30:00"] {
        assert_eq!(
            next(&moved(keys, "next"), "2027-03-26T12:00", 2),
            ["03-30T02:30", "03-31T02:30"]
        );
        assert_eq!(
            next(&moved(keys, "previous"), "2027-03-25T12:00", 2),
            ["03-26T02:30", "03-30T02:30"]
        );
    }
}

#[test]
fn a_cooldown_waits_for_a_workday_even_if_it_came_due_on_one() {
    let site = site(&format!(
        "standby.hours = '23:00-05:00'\n{}",
        job("a", "true", "cooldown = '3h'; calendar = 'it'")
    ));
    let times: Vec<_> = starts(&site, "--from 2027-01-08T20:30 --for 3d")
        .iter()
        .map(|run| text(&run["start"])[5..16].to_owned())
        .collect();
    assert_eq!(times[..2], ["01-08T20:30", "01-11T05:01"]);
}

#[test]
fn a_window_reaches_back_over_the_days_off() {
    let site =
        site(&job("a", "echo $LANCIO_FROM $LANCIO_TO > window", "at = '06:00'; calendar = 'it'"))
            .with_clock("2027-01-10T12:00:00Z");
    let _daemon = site.start();
    site.lancio("trigger a --for 2027-01-04 --wait").succeeded();
    assert_eq!(site.lines("window"), ["2026-12-31T06:00:00+01:00 2027-01-04T06:00:00+01:00"]);
    assert_contains(
        &site.lancio("backfill a --from 2027-01-01 --to 2027-01-10").succeeded(),
        "3 runs",
    );
}

#[test]
fn check_reads_the_dates_back_in_words() {
    let shown = site(&format!(
        "standby.dates = '12-06'\n{}",
        job("a", "true", "at = 'workday 3 06:00'; calendar = 'it'")
    ))
    .lancio("check")
    .succeeded();
    assert_contains(&shown, "at 06:00 on workday 3 of the month, by calendar it");
    assert_contains(
        &shown,
        "calendar it: Saturdays, Sundays, 1 January, 6 January and Easter Monday.",
    );
    assert_contains(&shown, "Standby: 6 December.");
}

#[test]
fn a_spread_delays_each_job_by_its_own_fixed_amount() {
    let site = site(&job(
        "a-{n}",
        "true",
        "each.n = [1, 2, 3, 4, 5, 6, 7, 8]; cron = '0 * * * *'; spread = '10m'",
    ));
    let delay = |run: &Value| {
        (
            text(&run["job"]).to_owned(),
            (time(&run["start"]) - time(&run["scheduled"])).num_seconds(),
        )
    };
    let delays: std::collections::BTreeSet<_> =
        starts(&site, "--from 2027-01-04T00:30 --for 5h").iter().map(delay).collect();
    let lengths: std::collections::BTreeSet<_> = delays.iter().map(|(_, delay)| *delay).collect();
    assert_eq!((delays.len(), lengths.len()), (8, 8), "{delays:?}");
    assert!(lengths.iter().all(|delay| (0..600).contains(delay)));
}

#[test]
fn a_spread_start_is_never_early_and_keeps_its_window() {
    let site = site(&job(
        "a",
        "true",
        "every = '2s'; start = 2020-01-01T00:00:00Z; spread = '1900ms'; missed = 'all'",
    ));
    let planned = &starts(&site, "--for 1m")[0];
    let delay = time(&planned["start"]) - time(&planned["scheduled"]);
    assert!(delay.num_milliseconds() > 50, "another name would show more");
    let _daemon = site.start();
    for run in site.wait_for_runs("a", 2) {
        assert_eq!(
            (time(&run["to"]), time(&run["to"]).timestamp_millis() % 2_000),
            (time(&run["scheduled"]), 0)
        );
        assert!(time(&run["start"]) >= time(&run["to"]) + delay, "{run}");
    }
}

#[test]
fn neither_a_backfill_nor_an_interval_gets_round_a_spread() {
    let site =
        site(&job("a", "true", "every = '1h'; start = 2027-01-01T00:00:00Z; spread = '50m'"))
            .with_clock("2027-01-04T10:50:00Z");
    let _daemon = site.start();
    site.set_clock("2027-01-04T11:00:01Z");
    let hour = "2027-01-04T11:00:00Z";
    let backfill = site.lancio(&format!("backfill a --from {hour} --to {hour}"));
    assert_contains(&(backfill.stdout + &backfill.stderr), "nothing");
    assert_contains(&site.lancio("set-interval a 1m").exited(1), "`spread` of 50m");
}

#[test]
fn a_join_is_led_by_the_parent_that_keeps_to_workdays() {
    let jobs = [
        job("daily", "true", "at = '01:00'"),
        job("office", "true", "every = '1d'; start = 2027-01-01T02:00:00; calendar = 'it'"),
        job("both", "true", "after = ['daily', 'office']"),
    ];
    assert_contains(&site(&jobs.concat()).lancio("check").succeeded(), "both: office leads");
}

#[test]
fn a_holiday_that_is_added_moves_a_run_back_and_loses_none() {
    let site = site(&job("a", "true", "at = 'workday last 18:00'; calendar = 'it'"))
        .with_clock("2027-01-27T12:00:00Z");
    let daemon = site.start();
    site.set_clock("2027-01-28T20:00:00Z");
    site.write("lancio.toml", site.read("lancio.toml").replace("'01-06'", "'01-29'"));
    daemon.signal(Signal::HUP);
    assert_eq!(site.wait_for_runs("a", 1)[0]["to"], "2027-01-28T18:00:00+01:00");
}

#[test]
fn a_calendar_that_no_job_names_is_warned_of() {
    let check = |keys| site(&job("close", "true", keys)).lancio("check").exited(0);
    assert_contains(&check("at = 'workday last 18:00'"), "no job observes the calendar it");
    assert!(!check("at = 'workday last 18:00'; calendar = 'it'").contains("no job observes"));

    let tables = "[calendar.used]\n[calendar.spare]\n[calendar.extra]\n";
    let close = job("close", "true", "at = 'workday last 18:00'; calendar = 'used'");
    let said = Site::new(&format!("{tables}{close}")).lancio("check").exited(0);
    let is_shown = ["used", "spare", "extra"].map(|it| said.contains(&format!("[calendar.{it}]")));
    assert_eq!(is_shown, [false, true, true], "{said}");
}
