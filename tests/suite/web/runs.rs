//! The pages of runs: the list, the timeline and a run's own.

use super::*;

on_both_databases!(any_hour_of_the_history_can_be_listed_and_drawn_with_overlapping_runs_apart);

fn any_hour_of_the_history_can_be_listed_and_drawn_with_overlapping_runs_apart(db: Db) {
    let jobs = job("a", "true", "tags = ['night']") + &job("b", "false", "");
    let site = Site::on(db, &format!("timezone = 'UTC'\nhistory = '100y'\n{jobs}{WEB}"));
    let _daemon = site.start();
    for job in ["a", "b", "a", "a"] {
        site.lancio(&format!("trigger {job} --wait"));
    }
    let night = time(&json!("2020-03-05T02:00:00Z")).timestamp_micros();
    for (id, from, until) in [(1, -10, 20), (2, 10, 30), (3, 70, 80)] {
        let [from, until] = [from, until].map(|minutes| night + minutes * 60_000_000);
        site.sql(&format!("update lancio_stored_runs set scheduled = {from}, started = {from}, ended = {until} where id = {id}"));
    }
    let client = client(&site);
    let hour = "since=2020-03-05+02:00&until=2020-03-05+03:00";
    let found = |query: &str| {
        column(client.json(&format!("/api/history?{query}")).as_array().unwrap(), "run")
    };
    assert_eq!(found(hour), json!([2, 1]));
    assert_eq!(found(&format!("{hour}&outcome=failures")), json!([2]));
    assert_eq!(found("tag=night&instance=0&outcome=succeeded&limit=2&before=4"), json!([3, 1]));
    assert_eq!(found("instance=1"), json!([]));
    assert_eq!(found("since=2020-03-05&until=2020-03-05"), json!([3, 2, 1]));
    assert_contains(&client.get("/api/history?jobs=a").json(400).to_string(), "no field");
    assert_eq!(
        column(&site.history("--since 2020-03-05T02:25 --until 2020-03-05"), "run"),
        json!([2, 3])
    );
    assert_contains(
        &client.get(&format!("/runs?{hour}")).body,
        "/?at=2020-03-05+02%3A30%3A00&amp;span=1h",
    );

    let timeline = client.get("/?at=2020-03-05+02:30&span=1h").body;
    let top = |run| {
        let bar = timeline.split(&format!(r#"href="/run?id={run}" tabindex"#)).nth(1)?;
        bar.split(" y=\"").nth(1)?.split('"').next()
    };
    assert_eq!([top(1), top(2), top(3)], [Some("13"), Some("33"), None]);
    assert_contains(&timeline, "/?at=2020-03-05+03%3A00%3A00&amp;span=1h");
}

#[test]
fn a_late_run_links_to_the_one_that_it_waited_for_which_outlives_its_job() {
    let late = job("late", "echo rows=3 > $LANCIO_RESULT", AT_ONCE);
    let lane = "instance = [{ id = 0 }]\n";
    let site =
        Site::new(&format!("{lane}{}{late}{WEB}", job("slow", "echo busy; ./hold gate", AT_ONCE)));
    let _daemon = site.start();
    site.held("gate");
    site.configure(&format!("{lane}{late}{WEB}"));
    site.lancio("reload").succeeded();
    let client = client(&site);
    client.wait_to_see("/job?name=slow", "has been removed");
    assert_contains(&client.wait_to_see("/run?id=1", "busy"), r#"value="cancel">Cancel"#);
    client.command(&json!({ "command": "cancel", "target": "slow" })).json(200);
    let page = client.wait_to_see("/run?id=2", "rows=3");
    for part in [r#"href="/run?id=1">run 1 of slow"#, "Scheduled", "Window", "of CPU"] {
        assert_contains(&page, part);
    }
}

#[test]
fn long_output_is_paged_searched_and_downloaded_whole() {
    let command = r"seq 300000; printf '10%%\r\033[1mNeedle\033[0m 100%%\n'";
    let site = Site::new(&(job("chatty", command, AT_ONCE) + WEB));
    let _daemon = site.start();
    let client = client(&site);
    site.wait_for_runs("chatty", 1);
    let end = client.get("/run?id=1").body;
    assert!(end.len() < 100_000 && end.contains(">Earlier<"));
    assert_contains(&end, "300000\n<span class=\"bold\">Needle</span> 100%</pre>");
    let beginning = client.get("/run?id=1&from=0").body;
    assert!(
        beginning.contains("<pre>1\n2\n")
            && beginning.contains("12773</pre>")
            && beginning.contains("from=65532")
    );

    let whole = site.lancio("logs chatty").succeeded();
    let download = client.get("/api/logs/download?run=1");
    assert!(download.body == whole && !end.contains("incomplete"));
    assert_eq!(download.header("lancio-whole"), "true");
    let found = client.get("/run?id=1&q=needle+1").body;
    assert_contains(
        &found,
        &format!("from={}#output\"><code>Needle 100%", whole.find("10%").unwrap()),
    );
    let earlier = end.split("&amp;to=").nth(1).unwrap().split('#').next().unwrap();
    let text =
        |page: &str| page.split("<pre>").nth(1).unwrap().split('<').next().unwrap().to_owned();
    let joined =
        format!("\n{}\n{}", text(&client.get(&format!("/run?id=1&to={earlier}")).body), text(&end));
    assert!(joined.len() > 120_000 && whole.contains(&joined));
    assert_contains(&client.get("/run?id=1&q=7").body, "100 lines so far");
}

#[test]
fn a_download_that_lacks_its_middle_says_so() {
    let keys = format!("{AT_ONCE}; output_limit = '64KiB'");
    let site = Site::new(&(job("chatty", "seq 300000", &keys) + WEB));
    let _daemon = site.start();
    let client = client(&site);
    site.wait_for_runs("chatty", 1);
    assert_contains(&client.get("/run?id=1").body, "a download is incomplete");
    let download = client.get("/api/logs/download?run=1");
    assert_eq!(download.header("lancio-whole"), "false");
    assert_contains(download.header("content-disposition"), "run-1-incomplete.log");
}

#[test]
fn output_that_is_lost_is_not_passed_off_as_whole() {
    let site = Site::new(&(job("export", "seq 1000", AT_ONCE) + WEB));
    let _daemon = site.start();
    let client = client(&site);
    site.wait_for_runs("export", 1);
    let is_whole = || client.get("/api/logs/download?run=1").header("lancio-whole") == "true";
    assert!(is_whole());

    site.sql("update lancio_stored_runs set reason = 'some output was not kept: no room'");
    assert!(!is_whole());
    site.sql("update lancio_stored_runs set reason = null, output_bytes = output_bytes + 1");
    assert!(!is_whole());
    Ran::of(site.program("sh").args(["-ec", "rm lancio-state/*/output/0/1"])).succeeded();
    let gone = "is no longer in the state folder";
    assert_contains(&client.get("/api/logs/download?run=1").body, gone);
    assert_contains(&site.lancio("logs export").exited(1), gone);
}

#[test]
fn during_a_retry_the_overview_leads_to_the_attempt_that_failed() {
    let command = "test -e tried && ./hold gate; touch tried; exit 4";
    let site = Site::new(
        &(job("flaky", command, &format!("{AT_ONCE}; retries = 1; retry_delay = '0s'")) + WEB),
    );
    let _daemon = site.start();
    site.held("gate");
    let page = client(&site).wait_to_see("/", "run 2 started");
    assert_contains(&page, r#"href="/run?id=1">Run 1"#);
    assert_contains(&page, "exit code 4");
    let late = client(&site).post_form("/commands", "command=cancel&target=flaky&run=1");
    assert_contains(&late.body, "1 has ended already");
    assert_eq!(site.job_status("flaky")["state"], "running");
}

#[test]
fn a_parent_with_a_schedule_of_its_own_is_resumed_for_its_own_occurrence() {
    let jobs = [
        job("orders", "true", "at = '02:00'"),
        job("payments", "test -e mended", "at = '02:30'"),
        job("join", "true", "after = ['orders', 'payments']"),
    ];
    let site = Site::new(&format!("timezone = 'UTC'\n{}{WEB}", jobs.concat()));
    let _daemon = site.start();
    let day = (chrono::Utc::now() - chrono::TimeDelta::days(3)).format("%F");
    site.lancio(&format!("backfill orders --from {day} --to {day} --wait")).exited(1);
    assert_contains(
        &site.lancio("why join").succeeded(),
        &format!("payments --for {day}T02:30:00"),
    );
    let page = client(&site).get(&format!("/pipeline?job=join&for={day}")).body;
    assert_contains(&page, &format!("target=payments&amp;argument.for={day}T02%3A30%3A00"));
}
