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
    browser.wait_to_read("main", "That token is wrong");
    browser.type_into("#token", &format!("{}{ENTER}", token(&site, "")));
    browser.wait_to_read("#verdict", NAME);
    browser.wait_to_read("#verdict", "1 thing needs attention");

    browser.click("nav a[href='/jobs']");
    browser.type_into("[name=q]", &format!("line two{ENTER}"));
    assert!(!browser.wait_to_read("#jobs", "1 job").contains("backup"));
    browser.type_into("#jobs a.name", ENTER);
    browser.wait_to_read("#output", "<b>bank</b> refused");
    browser.wait_to_read("#output [data-colour='1']", "refused");
    browser.wait_to_read("#heading", NAME);
    let state = browser.wait_to_read("#state", "failing Its last run, 2, failed with exit code 1");
    assert_contains(&state, "<script>document.title = 1</script>\nline two");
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
    browser.wait_to_read("#effect", "No job will start");
    assert_eq!(site.json("status")["switch"], "on");
    browser.click("#confirm");
    browser.wait_to_read("#verdict", "The switch is off");
    daemon.stop();
    browser.wait_to_read("#notices", "lancio is not answering");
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
    assert_contains(&page, "c will be late 1 time, by up to 2h, while instance 0 is busy with ");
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
    browser.click("main a.button");
    browser.wait_to_read("h1", "Add a job");
    browser.type_into("[name=at]", &format!("07:30{ENTER}sat 09:00"));
    browser.type_into("[name=description]", "</textarea><b>");
    browser.type_into("[name='params.profile']", "3");
    browser.wait_to_read("#preview", "Daily at 07:30; at 09:00 on Sat");
    assert_eq!(browser.value("document.querySelectorAll('#preview time').length"), 4);
    browser.type_into("[name=name]", &format!("clients{ENTER}"));
    browser.wait_to_read("#answer", "clients is added: daily at 07:30; at 09:00 on Sat");

    browser.click("#edit");
    browser.wait_to_read("h1", "Edit clients");
    browser.type_into("[name=enabled]", "false");
    browser.click(".footer button");
    browser.wait_to_read("#answer", "is replaced");
    let keys = json!({
        "template": "coupler", "params": {"profile": "3"}, "at": ["07:30", "sat 09:00"],
        "description": "</textarea><b>", "enabled": false,
    });
    assert_eq!(site.json("job export"), json!({"clients": keys}));

    let put = ["job", "put", "clients", "--template", "coupler", "--tag", "a, b", "profile=3"];
    Ran::of(site.command("").args(put)).succeeded();
    let form = "name=clients&template=coupler&params.profile=3&tags=a,+b%0Ac,d";
    client.wait_to_see("/job?name=clients", "a, b");
    assert_eq!(client.post_form("/job/edit", form).status, 303);
    assert_eq!(site.json("job export")["clients"]["tags"], json!(["a, b", "c", "d"]));

    browser.go(&format!("{}/job/edit?name=clients", client.url));
    browser.type_into("[name=operation]", "typed");
    site.lancio("job put clients --template coupler profile=4").succeeded();
    browser.click(".footer button");
    browser.wait_to_read("#answer", "has been changed since this form was opened");
    assert_eq!(browser.value("document.querySelector('[name=operation]').value"), "typed");
    browser.go(&format!("{}/job?name=clients", client.url));
    browser.wait_to_read("#facts", "profile=4");
    browser.click("#remove");
    browser.click("#confirm");
    browser.wait_to_read("#answer", "clients is removed");
}

#[test]
fn a_queues_failed_items_show_their_errors_and_are_tried_again() {
    let site = Site::new(
        &("[[queue]]\nname = 'mail'\ncommand = 'test -e mended || { echo no box $1 >&2; exit 3; }'"
            .to_owned() + WEB),
    );
    site.lancio("queue add mail <a> b c").succeeded();
    let _daemon = site.start();
    let browser = Browser::at(&site, "/queues");
    browser.wait_to_read("#queues", "✕ 3");
    client(&site).wait_to_see("/", "3 items failed");
    browser.click("a.badge");
    assert_contains(&browser.wait_to_read("#items", "<a>"), "exit code 3");
    site.write("mended", "");
    browser.click("#item-2 input");
    browser.wait_for_update();
    browser.click("#retry-chosen");
    browser.wait_to_read("#answer", "1 item will be tried again");
    browser.wait_to_read("nav.choices", "1 succeeded");
    browser.click("#retry-all");
    browser.wait_to_read("#answer", "2 items will be tried again");
    browser.wait_to_read("nav.choices", "3 succeeded");
    assert_eq!(column(site.json("audit").as_array().unwrap(), "argument"), json!([null, "b"]));
}

#[test]
fn a_failed_night_is_resumed_and_the_past_is_backfilled_each_after_a_preview() {
    let shop = "params.shop = { choices = ['north', 'south'], default = 'north' }";
    let jobs = [
        job(
            "extract",
            "echo rows=7 > $LANCIO_RESULT",
            &format!("at = '02:00'; timezone = 'UTC'; {shop}"),
        ),
        job("load", "test -e mended", "after = 'extract'"),
        job("report", "true", "after = ['load', 'extract']"),
    ];
    let site = Site::new(&(jobs.concat() + WEB));
    let _daemon = site.start();
    site.lancio("trigger extract --wait-all").exited(1);
    let browser = Browser::at(&site, "/pipelines");
    browser.wait_to_read("#pipelines", "1 job needs attention");
    browser.click("#pipelines a");
    assert_contains(&browser.wait_to_read("#window", "rows=7"), "load failed in run 2");
    assert_eq!(browser.value("document.querySelectorAll('#graph path').length"), 3);

    site.write("mended", "");
    browser.click("#window a.primary");
    assert_contains(&browser.wait_to_read("#effect", "load will run for the window of"), "report");
    browser.click("#confirm");
    browser.wait_to_read("#window h2", "succeeded");
    assert_eq!(site.history("load")[1]["origin"], "trigger");

    let day = |ago| (chrono::Utc::now() - chrono::TimeDelta::days(ago)).format("%F");
    let fill =
        |name, day| format!("document.querySelector('[name=\"argument.{name}\"]').value = '{day}'");
    let _ = (browser.value(&fill("from", day(4))), browser.value(&fill("to", day(3))));
    browser.click("#backfill button");
    browser.wait_to_read("#effect", "6 runs");
    assert_eq!(site.history("extract").len(), 1);
    browser.click("#confirm");
    site.wait_for_runs("report", 3);
    browser.wait_to_read("#grid", "succeeded");
    wait_until("the grid", || {
        browser.value("document.querySelectorAll('#grid .cell.good').length") == 9
    });

    browser.go(&format!("{}/job/trigger?name=extract", client(&site).url));
    browser.type_into("[name='params.shop']", "south");
    browser.type_into("[name=reason]", &format!("by request{ENTER}"));
    let run = &site.wait_for_runs("extract", 4)[3];
    assert_eq!((&run["params"]["shop"], &run["by"]), (&json!("south"), &json!("admin")));
    browser.click("summary");
    browser.type_into("[name=reason]", &format!("stocktaking{ENTER}"));
    browser.wait_to_read("#state", "admin paused it");
}

#[test]
fn a_stuck_job_counts_once_and_nothing_is_promised_that_cannot_be_kept() {
    let jobs = [
        job(
            "stuck",
            "./hold gate",
            &format!("{AT_ONCE}; stuck_after = '1s'; expected = '1s'; instance = 0"),
        ),
        job("behind", "true", "every = '1s'; instance = 0"),
        job("lacking", "true", "every = '1s'; requires = 'nothing'; instance = 1"),
    ];
    let site =
        Site::new(&format!("instance = [{{ id = 0 }}, {{ id = 1 }}]\n{}{WEB}", jobs.concat()));
    let _daemon = site.start();
    client(&site).wait_to_see("/", "holds up 1 job");
    client(&site).wait_to_see("/", "2 things need attention");
    let page = client(&site).wait_to_see("/", "</a> ends");
    assert_contains(&page, "2 things need attention");
    let next = page.split("Next to start").nth(1).unwrap().split("</section>").next().unwrap();
    assert!(
        next.contains("</a> ends")
            && next.matches(">behind<").count() == 1
            && !next.contains("lacking"),
        "{next}"
    );
    assert_contains(&site.lancio("why behind").succeeded(), "next start:  once stuck ends");
}

#[test]
fn a_wrong_address_gets_a_page_that_says_so() {
    let site = Site::new(&(job("report", "true", "") + WEB));
    let _daemon = site.start();
    let client = client(&site);
    for (path, status, words) in [
        ("/job", 400, "missing field"),
        ("/jobs?page=abc", 400, "invalid digit"),
        ("/run?id=7", 404, "no run 7"),
        ("/runs?since=soon", 200, "soon"),
        ("/?at=03/04", 400, "not a date"),
        ("/?command=99999", 200, "there is no command 99999"),
        ("/pipeline?job=reprot", 404, "report"),
        ("/nowhere", 404, "nothing at this address"),
    ] {
        let reply = client.get(path);
        assert_eq!((reply.status, reply.body.contains("<nav")), (status, true), "{path}");
        assert_contains(&reply.body, words);
    }
}

#[test]
fn every_page_fits_a_phone_and_axe_finds_nothing_serious_in_light_or_dark() {
    let long = "x".repeat(67);
    let jobs = [
        job(
            &long,
            r"printf '\033[31ma\033[32mb\033[33mc\033[34md\033[35me\033[36mf'; false",
            &format!("at = '02:00'; tags = ['{long}']; uses = 'erp'"),
        ),
        job("step", "true", &format!("after = '{long}'")),
        job("export", "true", "template = true; params.day = { type = 'date' }"),
    ];
    let site = Site::new(&format!("pools.erp = 1\n{}{WEB}", jobs.concat()));
    let _daemon = site.start();
    site.lancio(&format!("trigger {long} --wait-all")).exited(1);
    site.lancio(&format!("queue add q {long}")).succeeded();
    site.lancio("queue work q -- false").exited(1);
    let (url, browser) = (client(&site).url, Browser::at(&site, "/"));
    let axe = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"))
        .with_file_name("axe/node_modules/axe-core/axe.min.js");
    let axe = std::fs::read_to_string(axe).expect("`make test` installs axe-core");
    let faults = "axe.run({ resultTypes: ['violations'] }).then(({ violations }) => violations
        .filter(it => ['serious', 'critical'].includes(it.impact)).map(it => it.id + ' ' + it.nodes[0].html))";
    let others = [
        format!("/job?name={long}"),
        format!("/job/trigger?name={long}"),
        "/job/edit?template=export".into(),
        "/run?id=1".into(),
        "/pipeline?job=step".into(),
        "/queue?name=q".into(),
        "/preview?command=off".into(),
    ];
    for path in PAGES.map(String::from).into_iter().chain(others) {
        browser.go(&format!("{url}{path}"));
        browser.value(&format!("(() => {{ {axe} }})()"));
        for (width, scheme) in [(375, "dark"), (1280, "light")] {
            browser.show_as(width, scheme);
            assert_eq!(browser.value(faults), json!([]), "{path} {scheme}");
            assert_eq!(
                browser.value("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{path} {width}"
            );
        }
    }
}

#[test]
fn waiting_out_a_pause_is_no_delay() {
    let site = Site::new(&(job("report", "true", "every = '10m'") + WEB));
    let _daemon = site.start();
    site.lancio("pause report --for 2h").succeeded();
    assert_eq!(site.json("plan")["warnings"], json!([]));
    client(&site).wait_to_see("/", "runs, and up to 0 waiting");
}
