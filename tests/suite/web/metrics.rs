//! `/metrics` and the alert rules, as Prometheus's own tool judges them.

use std::fs::File;

use super::*;

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/prometheus-rules.yml");

on_both_databases!(metrics_count_what_happened_and_pass_promtool);

fn value(metrics: &str, series: &str) -> f64 {
    let line = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    line.unwrap_or_else(|| panic!("no {series} in:\n{metrics}")).parse().unwrap()
}

fn runs(outcome: &str) -> String {
    format!(r#"lancio_runs_total{{instance_id="0",outcome="{outcome}"}}"#)
}

fn metrics_count_what_happened_and_pass_promtool(db: Db) {
    let jobs = [
        job(r#"say \"hi\" \\n} 1"#, "./hold first", AT_ONCE),
        job("broken", "false", AT_ONCE),
        job("long", "./hold long", AT_ONCE),
        job("behind", "true", AT_ONCE),
    ];
    let site = Site::on(db, &format!("[[instance]]\nid = 0\n{}{WEB}", jobs.concat()));
    let _daemon = site.start();
    let client = client(&site);
    // Runs count from the server's start, so none may end before it answers.
    client.wait_to_see("/metrics", &runs("succeeded"));
    site.open("first");
    site.held("long");
    site.lancio("queue add invoices 1 2 3").succeeded();
    client.wait_to_see("/metrics", r#"lancio_job_state{job_name="long",state="running"} 1"#);
    let metrics =
        client.wait_to_see("/metrics", r#"lancio_queue_items{queue="invoices",state="waiting"} 3"#);
    for (series, expected) in [
        (runs("succeeded").as_str(), 1.),
        (&runs("failed"), 1.),
        (&runs("lost"), 0.),
        (r#"lancio_jobs_waiting{instance_id="0"}"#, 1.),
        (r#"lancio_jobs_running{instance_id="0"}"#, 1.),
        (r#"lancio_job_failing{job_name="broken"}"#, 1.),
        (r#"lancio_job_failing{job_name="say \"hi\" \\n} 1"}"#, 0.),
        ("lancio_actor_restarts_total", 0.),
    ] {
        assert!(
            (value(&metrics, series) - expected).abs() < f64::EPSILON,
            "{series} in:\n{metrics}"
        );
    }

    // The run that was open at that scrape is counted now, and none is counted twice.
    site.open("long");
    let ended = time(&site.wait_for_runs("behind", 1)[0]["end"]);
    client
        .wait_to_see("/metrics", r#"lancio_job_last_success_timestamp_seconds{job_name="behind"}"#);
    let metrics = client.wait_to_see("/metrics", &format!("{} 3\n", runs("succeeded")));
    assert_contains(&metrics, "lancio_run_duration_seconds_count{instance_id=\"0\"} 4\n");
    assert_contains(&metrics, "lancio_run_lateness_seconds_count{instance_id=\"0\"} 4\n");
    let success =
        value(&metrics, r#"lancio_job_last_success_timestamp_seconds{job_name="behind"}"#);
    assert!((success - (ended - Time::UNIX_EPOCH).as_seconds_f64()).abs() < 0.01);
    assert!(
        value(&metrics, r#"lancio_instance_heartbeat_timestamp_seconds{instance_id="0"}"#) > 1e9
    );

    site.write("scraped", &metrics);
    let scraped = File::open(site.path("scraped")).unwrap();
    Ran::of(site.program("promtool").args(["check", "metrics"]).stdin(scraped)).succeeded();
    Ran::of(site.program("promtool").args(["check", "rules", RULES])).succeeded();
    let rules = std::fs::read_to_string(RULES).unwrap();
    for name in rules
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("lancio_"))
    {
        assert_contains(&metrics, &format!("\n{name}"));
    }
}

#[test]
fn skips_that_add_to_one_row_are_each_counted_once() {
    let site = Site::new(&(job("slow", "./hold slow", "every = '1s'; enabled = false") + WEB));
    let _daemon = site.start();
    let client = client(&site);
    // Skips count from the server's start, so none may come before it answers.
    client.wait_to_see("/metrics", &runs("skipped"));
    client.command(&json!({ "command": "enable", "target": "slow" })).json(200);
    let counted = || value(&client.get("/metrics").body, &runs("skipped"));
    let first = wait_for("a skip", || Some(counted()).filter(|count| *count > 0.));
    wait_until("another", || counted() > first);
    client.command(&json!({ "command": "disable", "target": "slow" })).json(200);
    wait_until("the count to match the history", || {
        let skips = site.history("slow").into_iter().filter(|run| run["outcome"] == "skipped");
        let skips: u64 = skips.map(|row| row["count"].as_u64().unwrap()).sum();
        client.get("/metrics").body.contains(&format!("{} {skips}\n", runs("skipped")))
    });
}
