//! The JSON API.

use super::*;

on_both_databases!(it_reports_what_the_command_line_does_and_obeys_commands);

fn it_reports_what_the_command_line_does_and_obeys_commands(db: Db) {
    let jobs = job("report", "echo run $LANCIO_RUN; exit 3", AT_ONCE)
        + &job("nightly", "true", "at = '03:00'");
    let site = Site::on(db, &(jobs + WEB));
    let _daemon = site.start();
    let client = client(&site);
    site.wait_for_runs("report", 1);
    for runs in 2..=3 {
        let answer = client.command(&json!({ "command": "trigger", "target": "report" })).json(200);
        assert_eq!(answer["state"], "done");
        assert_eq!(client.json(&format!("/api/commands/{}", answer["id"])), answer);
        site.wait_for_runs("report", runs);
    }
    for (id, status) in [("99", 404), ("abc", 400)] {
        assert!(client.get(&format!("/api/commands/{id}")).json(status)["error"].is_string());
    }

    wait_until("the same status", || {
        client.json("/api/status")["jobs"] == site.json("status")["jobs"]
    });
    assert_eq!(client.json("/api/stats")["jobs"], site.json("stats")["jobs"]);
    assert_eq!(client.json("/api/why?job=nightly")["next"], site.json("why nightly")["next"]);
    assert_contains(&client.json("/api/plan")["runs"].to_string(), r#""job":"report""#);
    let history = site.json("history report");
    assert_eq!(client.json("/api/history?job=report&failed=true"), history);
    let second = &history[1]["run"];
    assert_eq!(
        client.json(&format!("/api/history?job=report&limit=1&before={}", history[0]["run"])),
        json!([history[1]])
    );
    let output = client.get(&format!("/api/logs?run={second}&from=4"));
    assert_eq!((output.header("lancio-next"), output.header("lancio-outcome")), ("6", "failed"));
    assert_eq!(output.body, format!("{second}\n"));

    client.command(&json!({ "command": "disable", "target": "nightly" })).json(200);
    assert_eq!(
        client.json("/api/why?job=nightly")["reason"],
        "disabled",
        "a command shows at once"
    );
}

#[test]
fn jobs_are_searched_filtered_and_paged() {
    let lanes = "[[instance]]\nid = 0\n[[instance]]\nid = 7\n";
    let plain: String = (0..60).map(|n| job(&format!("plain-{n}"), "true", "")).collect();
    let odd = job("broken", "false", &format!("{AT_ONCE}; instance = 7; tags = ['bank']"))
        + &job("resting", "true", "enabled = false; description = 'Feeds the Bank'");
    let site = Site::new(&format!("{lanes}{plain}{odd}{WEB}"));
    let _daemon = site.start();
    let client = client(&site);
    client.wait_to_see("/api/jobs?state=failing", "broken");

    let names = |query: &str| {
        column(client.json(&format!("/api/jobs?{query}"))["jobs"].as_array().unwrap(), "name")
    };
    assert_eq!(names("q=BANK"), json!(["broken", "resting"]));
    assert_eq!(names("q=bank+feeds"), json!(["resting"]));
    assert_eq!(names("tag=bank"), json!(["broken"]));
    assert_eq!(names("instance=7"), json!(["broken"]));
    assert_eq!(names("state=disabled&q=&tag="), json!(["resting"]));
    assert_eq!(names("page=18446744073709551615"), json!([]));
    let [first, second] = [1, 2].map(|page| client.json(&format!("/api/jobs?page={page}")));
    assert_eq!((&first["total"], &first["pages"]), (&json!(62), &json!(2)));
    assert_eq!([&first["jobs"][0]["name"], &second["jobs"][0]["name"]], ["broken", "plain-49"]);
    assert_eq!(second["jobs"][0]["reason"], "manual");
    assert_contains(&client.get("/jobs?q=plain").body, r#"href="/jobs?q=plain&amp;page=2""#);
}

#[test]
fn bad_requests_are_told_what_is_wrong() {
    let site = Site::new(&(job("report", "echo done", AT_ONCE) + WEB));
    let _daemon = site.start();
    let client = client(&site);
    site.wait_for_runs("report", 1);
    for (path, status, words) in [
        ("/api/why", 400, "missing field `job`"),
        ("/api/why?job=reprot", 404, "report"),
        ("/api/history?limit=1001", 400, "1000 at most"),
        ("/api/logs?run=-9223372036854775808", 404, "no run"),
        ("/api/jobs?page=minus", 400, "invalid digit"),
        ("/api/nothing", 404, "nothing at this address"),
    ] {
        assert_contains(text(&client.get(path).json(status)["error"]), words);
    }
    assert_eq!(client.get("/api/logs?run=1&from=18446744073709551615").body, "");
    assert_eq!(client.get("/job?name=%00").status, 404);

    for (order, status, words) in [
        (json!({ "command": "touch owned" }), 400, "is not a command"),
        (
            json!({ "command": "trigger", "target": "report", "argument": "; touch owned" }),
            400,
            "does not take",
        ),
        (
            json!({ "command": "trigger", "target": "report", "shell": "touch owned" }),
            400,
            "unknown field",
        ),
        (json!({ "command": "trigger", "target": "a\0b" }), 400, "NUL"),
        (json!({ "command": "trigger", "target": "x".repeat(5000) }), 413, "limit"),
        (json!({ "command": "trigger", "target": "touch owned" }), 409, "no job named"),
    ] {
        assert_contains(&client.command(&order).json(status).to_string(), words);
    }
    assert!(!site.path("owned").exists() && site.events("actor.panicked").is_empty());
}
