//! Daily totals and cycles.

use std::collections::BTreeMap;

use super::*;

/// Runs, failures, records and microseconds, by job and day.
type Totals = BTreeMap<(String, String), [i64; 4]>;

fn sums_of(runs: &[Value]) -> Totals {
    let mut totals = Totals::new();
    for run in runs.iter().filter(|run| !run["end"].is_null()) {
        let key = (text(&run["job"]).into(), text(&run["start"])[..10].into());
        let took = (time(&run["end"]) - time(&run["start"])).num_microseconds().unwrap();
        let more =
            [1, (run["outcome"] != "succeeded").into(), run["records"].as_i64().unwrap(), took];
        for (sum, more) in totals.entry(key).or_default().iter_mut().zip(more) {
            *sum += more;
        }
    }
    totals
}

fn totals_of(site: &Site) -> Totals {
    let mut totals = Totals::new();
    for job in site.json("stats")["jobs"].as_array().unwrap() {
        for day in [&job["today"], &job["yesterday"]].into_iter().filter(|day| day["runs"] != 0) {
            let [runs, failures, records] =
                ["runs", "failures", "records"].map(|field| day[field].as_i64().unwrap());
            let took = format!("{:.0}", day["total_seconds"].as_f64().unwrap() * 1e6);
            let key = (text(&job["name"]).into(), text(&day["day"]).into());
            totals.insert(key, [runs, failures, records, took.parse().unwrap()]);
        }
    }
    totals
}

fn totals_are_exact_across_midnight_a_clock_change_kills_and_pruning(db: Db) {
    let work = "echo records=$LANCIO_RUN > $LANCIO_RESULT; exit $((LANCIO_RUN % 2))";
    let config = [
        FAST,
        "timezone = 'Europe/Rome'\n",
        &job("tick", work, "every = '1s'"),
        &job("burst", work, "cron = '0-24 0 0 * * *'; missed = 'all'"),
        &job("long", &format!("./hold gate; {work}"), "on_start = true"),
    ]
    .concat();
    let site = Site::on(db, &config).with_clock("2027-10-30T23:50:00+02:00");
    let tick_at = |time: &str| {
        site.set_clock(time);
        let is_then = |run: &Value| {
            run["start"]
                .as_str()
                .is_some_and(|at| at[..15] == time[..15] && at.ends_with(&time[19..]))
        };
        wait_until(time, || site.history("tick").iter().any(is_then));
    };

    let daemon = site.start();
    site.held("gate");
    tick_at("2027-10-30T23:50:10+02:00");
    tick_at("2027-10-31T00:00:30+02:00");
    assert_eq!(site.wait_for_event("stats.day")["day"], "2027-10-30");
    daemon.kill();

    // In two strides, each short enough for pruning to trust the clock.
    site.set_clock("2027-10-31T02:30:00+02:00");
    let daemon = site.start();
    tick_at("2027-10-31T02:30:10+02:00");
    site.wait_for_runs("burst", 25);
    daemon.kill();
    site.open("gate");
    site.set_clock("2027-10-31T02:30:00+01:00");
    let daemon = site.start();
    tick_at("2027-10-31T02:30:10+01:00");
    site.order("off");
    daemon.stop();

    let sums = sums_of(&site.history(""));
    assert_eq!(sums.len(), 4, "{sums:?}");
    assert_eq!(totals_of(&site), sums);

    site.configure(&format!("history = '1s'\n{config}"));
    let _daemon = site.start();
    wait_until("pruning", || site.history("burst").len() == 20);
    assert_eq!(totals_of(&site), sums);
}

fn stats_count_an_instance_s_cycles(db: Db) {
    let jobs = job("a", "true", AT_ONCE)
        + &job("b", "true", AT_ONCE)
        + &job("c", "true", "enabled = false");
    let site = Site::on(db, &[TWO_INSTANCES, &jobs].concat()).with_clock("2027-01-04T09:00:00Z");
    let daemon = site.start();
    site.wait_for_events("run.succeeded", 2);
    site.order("trigger a --wait");
    daemon.stop();

    let runs = site.history("");
    let span = |first: usize, last: usize| time(&runs[last]["end"]) - time(&runs[first]["start"]);
    let total = (span(0, 1) + span(2, 2)).as_seconds_f64();
    site.set_clock("2027-01-05T09:00:00Z");
    let instance = &site.json("stats")["instances"][0];
    let day = &instance["yesterday"];
    assert_eq!((&day["cycles"], &instance["today"]["cycles"]), (&json!(2), &json!(0)));
    assert!((day["mean_seconds"].as_f64().unwrap() - total / 2.0).abs() < 1e-6, "{day}");
    assert_eq!((&instance["jobs"], &instance["active_jobs"]), (&json!(3), &json!(2)));
    assert_eq!(instance["last_finished"], json!({ "job": "a", "at": runs[2]["end"] }));

    site.set_clock("2027-01-10T09:00:00Z");
    assert!(!site.order("stats").contains("CYCLES"));
    assert_contains(&site.order("stats --days 7"), "a    2027-01-04  2     0");
}

on_both_databases!(
    totals_are_exact_across_midnight_a_clock_change_kills_and_pruning,
    stats_count_an_instance_s_cycles,
);
