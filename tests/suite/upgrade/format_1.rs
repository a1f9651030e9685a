//! The fixture's host lost power just after 10:00. Its `lancio.toml` says how each job stood.

use super::fixture::{Fixture, assert_keeps};
use crate::support::*;

const BEFORE_ANYTHING_IS_DUE: &str = "2026-01-05T10:30:00Z";
const AFTER_AN_HOUR: &str = "2026-01-05T11:30:00Z";

/// The jobs whose runs the next daemon has to settle, and the one that follows them.
const UNSETTLED: [&str; 3] = ["open", "unrecorded", "follower"];

fn fixture_at(db: Db, time: &str) -> (Fixture, Site) {
    let fixture = Fixture::new("format-1", db);
    let site = fixture.site_at(time);
    (fixture, site)
}

/// Returns once the open runs are settled.
fn start(site: &Site) -> Daemon {
    let daemon = site.start();
    site.wait_for_runs("follower", 1);
    daemon
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
fn find<'a>(objects: &'a Value, field: &str, value: &Value) -> &'a Value {
    let found = list(objects).iter().find(|object| object[field] == *value);
    found.unwrap_or_else(|| panic!("no {field} is {value} in {objects}"))
}

fn json_lines(site: &Site, name: &str) -> Vec<Value> {
    site.lines(name).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// History, output, totals, overrides and next starts are as the release reported them.
#[track_caller]
fn assert_the_past_is_whole(fixture: &Fixture, site: &Site) {
    let history = site.json("history");
    for run in list(&fixture.report("history")) {
        if run["job"] != "open" {
            assert_keeps(find(&history, "run", &run["run"]), run);
        }
        if run["outcome"] != "skipped" {
            let (job, id) = (text(&run["job"]), &run["run"]);
            let output = match job {
                "chatty" => fixture.output("chatty.txt"),
                _ => format!("output of run {id}\n"),
            };
            assert_eq!(site.lancio(&format!("logs {job} --run {id}")).succeeded(), output);
        }
    }
    for report in ["stats", "status"] {
        let present = site.json(report);
        for job in list(&fixture.report(report)["jobs"]) {
            // The pending command changes `export_all`.
            let mut job = job.clone();
            job.as_object_mut().unwrap().remove("export_all");
            if !UNSETTLED.contains(&text(&job["name"])) {
                assert_keeps(find(&present["jobs"], "name", &job["name"]), &job);
            }
        }
    }
    assert_eq!(site.json("status")["instances"][1]["state"], "stopped");
}

/// A released daemon may still be running, so they must leave its schema alone.
fn the_reading_commands_work_before_a_daemon_has_migrated(db: Db) {
    let (fixture, site) = fixture_at(db, BEFORE_ANYTHING_IS_DUE);
    assert_the_past_is_whole(&fixture, &site);
    assert_eq!(site.history("").len(), list(&fixture.report("history")).len());
    assert_keeps(&site.json("stats")["instances"], &fixture.report("stats")["instances"]);
    assert_keeps(&site.json("queue results letters"), &fixture.report("queue"));
    assert_eq!(site.json("status")["commands_pending"], true);

    for job in list(&fixture.report("status")["jobs"]) {
        let name = text(&job["name"]);
        assert_contains(&site.lancio(&format!("why {name}")).succeeded(), name);
    }
    assert_eq!(site.json("why disabled")["reason"], "disabled");
    assert_eq!(site.json("why parked")["reason"], "instance_stopped");
    assert_contains(&site.lancio("plan").succeeded(), "retimed");
    let health = site.lancio("health");
    assert_contains(&health.stdout, "instance 0");
    health.exited(1);

    assert_eq!(site.sql("select max(version) from lancio_schema"), "1");
}
on_both_databases!(the_reading_commands_work_before_a_daemon_has_migrated);

fn a_daemon_keeps_the_past_and_settles_the_open_runs(db: Db) {
    let (fixture, site) = fixture_at(db, BEFORE_ANYTHING_IS_DUE);
    let daemon = start(&site);
    assert_the_past_is_whole(&fixture, &site);
    for (job, reason) in [("flaky", "retry_delay"), ("load", "waiting_for_parents")] {
        assert_eq!(site.json(&format!("why {job}"))["reason"], reason);
    }
    wait_until("health", || site.lancio("health").code == 0);
    assert_eq!(site.sql("select count(*) from lancio_commands where state = 'done'"), "11");
    daemon.stop();

    assert_eq!(site.history("").len(), list(&fixture.report("history")).len() + 1);
    for (job, outcome, begun) in
        [("open", "lost", 0), ("unrecorded", "succeeded", 0), ("follower", "succeeded", 1)]
    {
        assert_eq!(column(&site.history(job), "outcome"), json!([outcome]), "{job}");
        assert_eq!(site.lines(&format!("{job}.runs")).len(), begun, "{job}");
    }
    let totals = "select runs, records from lancio_job_days where job = 'unrecorded'";
    assert_eq!(site.sql(totals), "1|7");
    assert_eq!(site.events("database.changed").len(), 0);
    assert!(!site.read("daemon.log").contains("\"critical\":true"));
}
on_both_databases!(a_daemon_keeps_the_past_and_settles_the_open_runs);

fn each_job_goes_on_from_where_it_stood(db: Db) {
    let (fixture, site) = fixture_at(db, AFTER_AN_HOUR);
    let history = fixture.report("history");
    let latest = |job: &str| find(&history, "job", &json!(job));
    let daemon = start(&site);

    assert_eq!(site.wait_for_runs("flaky", 2)[1]["outcome"], "succeeded");
    let [retry] = &json_lines(&site, "flaky.runs")[..] else { panic!("flaky ran twice") };
    assert_eq!(retry["attempt"], 2);
    let occurrence = time(&latest("flaky")["scheduled"]);
    assert_eq!(time(&retry["scheduled"]).timestamp(), occurrence.timestamp());

    site.wait_for_runs("sync", 3);
    let [sync] = &json_lines(&site, "sync.runs")[..] else { panic!("sync ran twice") };
    let status = fixture.report("status");
    assert_eq!(
        time(&sync["scheduled"]),
        time(&find(&status["jobs"], "name", &json!("sync"))["next"])
    );
    let watermark = time(&latest("sync")["start"]);
    assert_eq!(time(&sync["last_success"]).timestamp(), watermark.timestamp());
    assert_eq!(sync["export_all"], 1, "the pending command comes before any start");

    for held in ["load", "disabled", "retimed", "parked"] {
        assert_eq!(site.history(held), [] as [Value; 0], "{held}");
    }
    site.lancio("trigger clean").succeeded();
    site.wait_for_runs("load", 1);
    site.lancio("start 1").succeeded();
    site.wait_for_runs("parked", 1);
    daemon.stop();
    assert_eq!(["extract", "load", "bygone"].map(|job| site.history(job).len()), [1; 3]);
    let totals = "select runs, records from lancio_job_days where job = 'sync'";
    assert_eq!(site.sql(totals), "3|21");
}
on_both_databases!(each_job_goes_on_from_where_it_stood);

fn only_the_alerts_that_nobody_has_had_go_out(db: Db) {
    let (fixture, site) = fixture_at(db, BEFORE_ANYTHING_IS_DUE);
    let daemon = start(&site);
    site.wait_for_lines("delivered", 2);
    // Alerts arrive in order, so a repeat of its failure would come before its recovery.
    site.lancio("trigger told --wait").exited(1);
    site.write("lancio.toml", site.read("lancio.toml").replace("./work 3", "./work"));
    site.lancio("reload").succeeded();
    site.lancio("trigger told --wait").succeeded();
    site.wait_for_lines("delivered", 3);
    daemon.stop();

    let alerts = json_lines(&site, "delivered");
    assert_eq!(column(&alerts, "job"), json!(["untold", "open", "told"]));
    assert_eq!(column(&alerts, "alert"), json!(["failed", "failed", "recovered"]));
    let undelivered = fixture.report("undelivered");
    for field in ["id", "reminder", "run", "since", "time", "failures", "output"] {
        assert_eq!(alerts[0][field], undelivered[field], "{field}");
    }
}
on_both_databases!(only_the_alerts_that_nobody_has_had_go_out);

fn the_queue_keeps_its_results_and_works_off_the_rest(db: Db) {
    let (fixture, site) = fixture_at(db, BEFORE_ANYTHING_IS_DUE);
    let daemon = start(&site);
    site.lancio("queue add letters sixth").succeeded();
    let outcomes =
        json!(["succeeded", "failed", "succeeded", "succeeded", "succeeded", "succeeded"]);
    let results = wait_for("the queue's results", || {
        let results = site.json("queue results letters");
        (column(list(&results), "outcome") == outcomes).then_some(results)
    });
    daemon.stop();

    for finished in 0..2 {
        assert_keeps(&results[finished], &fixture.report("queue")[finished]);
    }
    assert_keeps(&results[2], &json!({ "result": "posted claimed", "attempts": 2 }));
    let mut posted = site.lines("posted");
    posted.sort();
    assert_eq!(posted, ["claimed", "fifth", "fourth", "sixth"]);
}
on_both_databases!(the_queue_keeps_its_results_and_works_off_the_rest);

fn a_backup_from_before_the_upgrade_restores_to_the_other_database(db: Db) {
    let (fixture, mut site) = fixture_at(db, BEFORE_ANYTHING_IS_DUE);
    site.lancio("backup saved").succeeded();
    let url =
        if db == Db::Sqlite { Postgres::shared().create_database() } else { "other.db".into() };
    site.env.push(("LANCIO_DATABASE", url));
    site.lancio("restore saved").succeeded();
    let _daemon = start(&site);
    assert_the_past_is_whole(&fixture, &site);
}
on_both_databases!(a_backup_from_before_the_upgrade_restores_to_the_other_database);
