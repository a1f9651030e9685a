//! The page, as a person meets it.

use super::browser::{Browser, ENTER};
use super::*;

const NAME: &str = "<img src=x>&amp; '../?#";

#[test]
fn someone_on_call_signs_in_finds_a_failed_job_reads_its_output_and_runs_it_again() {
    let command = r"printf '<b>bank</b> \033[31mrefused\n'; test -e mended && echo retrying && ./hold run && echo booked";
    let keys =
        format!("{AT_ONCE}; description = \"<script>document.title = 1</script>\\nline two\"");
    let site = Site::new(&(job("backup", "true", AT_ONCE) + &job(NAME, command, &keys) + WEB));
    let daemon = site.start();
    let (client, browser) = (client(&site), Browser::open(&site));

    browser.go(&client.url);
    browser.type_into("#token", &format!("wrong{ENTER}"));
    browser.wait_to_read("main", "not one of this daemon's tokens");
    browser.type_into("#token", &format!("{}{ENTER}", token(&site, "")));
    browser.wait_to_read("#verdict", NAME);
    browser.wait_to_read("#verdict", "1 thing needs attention");

    browser.click("nav a[href='/jobs']");
    browser.type_into("[name=q]", &format!("line two{ENTER}"));
    assert!(!browser.wait_to_read("#jobs", "1 job").contains("backup"));
    browser.type_into("#jobs a.name", ENTER);
    browser.wait_to_read("#output", r"<b>bank</b> \u{1b}[31mrefused");
    let heading = browser.wait_to_read("#heading", NAME);
    assert_contains(&heading, "<script>document.title = 1</script>\nline two");
    assert_eq!(
        browser.evaluate("document.querySelectorAll('main :is(img, b, script)').length"),
        Ok(json!(0))
    );

    site.write("mended", "");
    browser.click("button[value=trigger]");
    browser.wait_to_read("#answer", "Done");
    browser.evaluate("window.isTheSamePage = true").unwrap();
    browser.wait_to_read("#output", "retrying");
    site.open("run");
    browser.wait_to_read("#output h2", "succeeded");
    browser.wait_to_read("#output", "booked");
    assert_eq!(browser.evaluate("window.isTheSamePage"), Ok(json!(true)));
    let foreign =
        "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(origin))";
    assert_eq!(browser.evaluate(foreign), Ok(json!([])));

    browser.click("a.brand");
    browser.wait_to_read("#verdict", "All is well");
    browser.click("button[value=off]");
    browser.wait_to_read("#verdict", "The switch is off");
    daemon.stop();
    browser.wait_to_read("main", "lancio is not answering");
}

#[test]
fn the_timeline_has_the_past_the_plan_the_queueing_to_come_and_standby() {
    let hour = |hours| (chrono::Utc::now() + chrono::TimeDelta::hours(hours)).format("%H:%M");
    let lane = format!("[standby]\nhours = '{}-{}'\n[[instance]]\nid = 0\n", hour(6), hour(9));
    let together = format!("at = '{}'; expected = '1h'", hour(2));
    let jobs = ["a", "b", "c"].map(|name| job(name, "true", &together)).concat();
    let site =
        Site::new(&format!("{lane}{jobs}{}{WEB}", job("broken", "false", "cooldown = '1d'")));
    let _daemon = site.start();

    let page = client(&site).wait_to_see("/", "<title>broken: failed");
    assert_contains(&page, r#"aria-current="true">24h"#);
    assert_contains(&page, "Instance 0: 4 runs, and up to 2 waiting");
    assert_eq!(page.matches(r#"<a class="planned""#).count(), 3);
    assert_contains(&page, r#"<rect class="standby" x="7"#);
    assert_contains(&page, "c will be late 1 time, by up to 2h");
}

#[test]
fn long_output_and_long_histories_come_in_parts() {
    let jobs = job("chatty", "seq 30000", AT_ONCE) + &job("dogged", "false", AT_ONCE);
    let site = Site::new(&(jobs + WEB));
    let _daemon = site.start();
    let client = client(&site);
    let end = client.wait_to_see("/job?name=chatty", "29999\n30000</pre>");
    assert!(end.len() < 100_000 && !end.contains("<pre>1\n2\n"));
    let beginning = client.get("/job?name=chatty&from=0").body;
    assert!(beginning.contains("<pre>1\n2\n") && beginning.contains("from=65536"));

    site.wait_for_runs("dogged", 1);
    site.sql(
        "with recursive ids (id) as (select 100 union all select id + 1 from ids where id < 139)
         insert into lancio_stored_runs (company, id, job, instance, node, host, boot, cause, scheduled, attempt, started, ended, outcome)
         select company, ids.id, job, 0, node, host, boot, 'manual', scheduled, 1, started, ended, outcome
         from ids, lancio_stored_runs where outcome = 'failed'",
    );
    let latest = client.wait_to_see("/job?name=dogged", "before=110");
    let older = client.get("/job?name=dogged&before=110").body;
    assert!(latest.contains(">110</a>") && !latest.contains(">109</a>"));
    assert!(older.contains(">109</a>") && !older.contains(">110</a>"));
}

#[test]
fn each_queue_shows_how_far_it_has_got() {
    let site = Site::new(&(job("report", "true", "") + WEB));
    let _daemon = site.start();
    site.lancio("queue add <i>mail</i> 1 2 3").succeeded();
    site.lancio("queue work <i>mail</i> -- echo").succeeded();
    site.lancio("queue add <i>mail</i> 4").succeeded();
    let client = client(&site);
    assert_contains(&client.wait_to_see("/queues", "3 of 4"), "&lt;i&gt;mail&lt;/i&gt;");
    assert_eq!(client.json("/api/queues"), site.json("queue list"));
}

#[test]
fn someone_adds_a_job_from_a_template_edits_it_and_removes_it() {
    let template =
        job("coupler", "true", "template = true; params.profile = { pattern = '[0-9]+' }");
    let site = Site::new(&(template + WEB));
    let _daemon = site.start();
    let (client, browser) = (client(&site), Browser::open(&site));
    browser.go(&client.url);
    browser.type_into("#token", &format!("{}{ENTER}", token(&site, "")));
    browser.wait_to_read("#verdict", "");
    browser.click("nav a[href='/jobs']");
    browser.click("a.button");
    browser.wait_to_read("h1", "Add a job");
    browser.type_into("[name=at]", &format!("07:30{ENTER}sat 09:00"));
    browser.type_into("[name=description]", "</textarea><b>");
    browser.type_into("[name='params.profile']", "3");
    browser.type_into("[name=name]", &format!("clients{ENTER}"));
    browser.wait_to_read("#answer", "clients is added: daily at 07:30; at 09:00 on Sat");

    browser.click("a.button");
    browser.wait_to_read("h1", "Edit clients");
    browser.type_into("[name=enabled]", &format!("false{ENTER}"));
    browser.wait_to_read("#answer", "is replaced");
    let keys = json!({
        "template": "coupler", "params": {"profile": "3"}, "at": ["07:30", "sat 09:00"],
        "description": "</textarea><b>", "enabled": false,
    });
    assert_eq!(site.json("job export"), json!({"clients": keys}));
    browser.click("button[value=remove-job]");
    browser.wait_to_read("#answer", "clients is removed");
}
