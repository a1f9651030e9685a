//! `next`: the coming occurrences of a cron line or a job.

use crate::support::*;

fn try_cron(site: &Site, line: &str, arguments: &str) -> Ran {
    Ran::of(site.command(&format!("next --json {arguments}")).args(["--cron", line]))
}

fn next_of_cron(site: &Site, line: &str, zone: &str, from: &str, count: usize) -> Value {
    let ran = try_cron(site, line, &format!("--timezone {zone} --from {from} -n {count}"));
    serde_json::from_str(&ran.succeeded()).unwrap()
}

fn site_with_job(top: &str, keys: &str) -> Site {
    Site::new(&format!("{top}\n[[job]]\nname = 'job'\ncommand = 'true'\n{keys}"))
}

/// The times in `calendar.json` come from the Python package cronsim.
#[test]
fn cron_lines_fire_when_another_implementation_says() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../cases/calendar.json")).unwrap();
    let site = Site::new("");
    for case in cases {
        let [line, zone, from] = ["cron", "timezone", "from"].map(|key| text(&case[key]));
        let count = case["next"].as_array().unwrap().len();
        assert_eq!(next_of_cron(&site, line, zone, from, count), case["next"], "{case}");
    }
}

#[test]
fn a_nightly_job_fires_once_when_the_clocks_go_back() {
    for (zone, day, next_day, (hour, minute), summer, winter) in [
        ("Europe/Berlin", "2027-10-31", "2027-11-01", (2, 0), "+02:00", "+01:00"),
        ("America/New_York", "2027-11-07", "2027-11-08", (1, 0), "-04:00", "-05:00"),
        ("America/Havana", "2027-11-07", "2027-11-08", (0, 0), "-04:00", "-05:00"),
        ("America/Santiago", "2027-04-03", "2027-04-04", (23, 0), "-03:00", "-04:00"),
        ("Australia/Lord_Howe", "2027-04-04", "2027-04-05", (1, 30), "+11:00", "+10:30"),
    ] {
        let clock = format!("{hour:02}:{minute:02}");
        let first_pass = format!("{day}T{clock}:00{summer}");
        let next_night = format!("{next_day}T{clock}:00{winter}");
        for schedule in [
            format!("cron = '{minute} {hour} * * *'"),
            format!("at = '{clock}'"),
            format!("every = '1d'\nstart = '2027-01-01T{clock}:00'"),
        ] {
            let site = site_with_job(&format!("timezone = '{zone}'"), &schedule);
            let next = |minutes_after_first_pass, count| {
                let from =
                    time(&json!(first_pass)) + chrono::Duration::minutes(minutes_after_first_pass);
                site.json(&format!("next job --from {} -n {count}", from.to_rfc3339()))
            };
            assert_eq!(next(-14 * 60, 2), json!([first_pass, next_night]), "{zone} {schedule}");
            for minutes in [0, 29, 30, 59, 60] {
                assert_eq!(next(minutes, 1), json!([next_night]), "{zone} {schedule} {minutes}");
            }
        }
    }
}

#[test]
fn a_job_in_its_own_zone_ignores_the_clock_changes_of_its_host() {
    for schedule in
        ["cron = '30 1 * * *'", "at = '01:30'", "every = '1d'\nstart = '2027-01-01T01:30:00'"]
    {
        let mut site = site_with_job("", &format!("timezone = 'UTC'\n{schedule}"));
        site.env.push(("TZ", "Europe/London".into()));
        for (eve, nights) in [
            ("2027-10-30", ["2027-10-31", "2027-11-01"]),
            ("2027-03-27", ["2027-03-28", "2027-03-29"]),
        ] {
            let expected = json!(nights.map(|night| format!("{night}T01:30:00+00:00")));
            assert_eq!(site.json(&format!("next job --from {eve}T12:00Z -n 2")), expected);

            let plan = site.json(&format!("plan --fresh --from {eve}T12:00Z --for 48h"));
            let starts: Vec<_> =
                plan["runs"].as_array().unwrap().iter().map(|run| time(&run["start"])).collect();
            assert_eq!(starts, [time(&expected[0]), time(&expected[1])], "{schedule}");
        }
    }
}

#[test]
fn a_weekday_range_fires_on_all_its_days_or_is_refused_with_a_form_that_does() {
    use chrono::Datelike;

    let site = Site::new("");
    let days_of = |weekdays: &str| {
        let times = next_of_cron(&site, &format!("0 8 * * {weekdays}"), "UTC", "2027-01-04", 7);
        let days = times.as_array().unwrap().iter().map(|at| time(at).weekday().to_string());
        let mut days: Vec<_> = days.collect();
        days.sort();
        days.dedup();
        days.join(" ")
    };
    for (range, days) in [
        ("2-7/2", "Sat Thu Tue"),
        ("tue-sun/2", "Sat Thu Tue"),
        ("3-7/2", "Fri Sun Wed"),
        ("sat-sun", "Sat Sun"),
        ("6-0", "Sat Sun"),
        ("7-7", "Sun"),
    ] {
        assert_eq!(days_of(range), days, "{range}");
    }
    for (range, days) in
        [("fri-mon", "Fri Mon Sat Sun"), ("6-2", "Mon Sat Sun Tue"), ("7-1", "Mon Sun")]
    {
        let refusal = try_cron(&site, &format!("0 8 * * {range}"), "").exited(2);
        let (_, advice) = refusal.split_once("write ").unwrap();
        assert_eq!(days_of(advice.split_whitespace().next().unwrap()), days, "{range}");
    }
}

#[test]
fn next_knows_each_kind_of_schedule() {
    for (schedule, times) in [
        ("every = '7m'", &["01-31T10:07", "01-31T10:14"][..]),
        ("every = '1h'\nstart = '2027-01-01T00:20:00'", &["01-31T10:20", "01-31T11:20"]),
        ("every = '1mo'\nstart = '2026-12-31T10:00:00'", &["02-28T10:00", "03-31T10:00"]),
        ("at = ['mon-fri 07:30', 'day last 22:00']", &["01-31T22:00", "02-01T07:30"]),
        ("cron = ['0 12 * * *', '0 12,13 * * sun']", &["01-31T12:00", "01-31T13:00"]),
        ("once = '2027-02-15T10:00:00'", &["02-15T10:00"]),
        ("once = '2027-01-31T10:00:00'", &[]),
        // No clock can tell when these come next.
        ("cooldown = '1h'", &[]),
        ("after = ['other']\n[[job]]\nname = 'other'\ncommand = 'true'", &[]),
        ("", &[]),
    ] {
        let site = site_with_job("timezone = 'Asia/Tokyo'", schedule);
        let expected: Value = times.iter().map(|time| format!("2027-{time}:00+09:00")).collect();
        assert_eq!(site.json("next job --from 2027-01-31T10:00 -n 2"), expected, "{schedule}");
    }
}
