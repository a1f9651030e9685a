//! Templates, and the jobs that applications put into the database.

use crate::cluster::{LEASE, join, wait_for_shares};
use crate::support::*;
use crate::web::{WEB, client};

const TEMPLATE: &str = "
[[job]]
name = 'coupler'
template = true
command = ['sh', '-c', 'echo $LANCIO_JOB $1 >> ran', 'sh', '{profile}']
params.profile = { pattern = '[0-9a-z]+' }
";

/// Returns the state and the answer.
fn command(site: &Site, command: &str, target: &str, argument: &str) -> String {
    let [target, argument] = [target, argument].map(|text| text.replace('\'', "''"));
    site.sql(&format!("insert into lancio_commands (command, target, argument) values ('{command}', '{target}', '{argument}')"));
    site.lancio("heartbeat").succeeded();
    site.sql(&format!("select state || ' ' || answer from lancio_commands where command = '{command}' order by id desc limit 1"))
}

fn a_stored_job_is_an_ordinary_one(db: Db) {
    let site = Site::on(db, TEMPLATE);
    let daemon = site.start();
    assert_contains(
        &site.lancio("job put clients --template coupler --every 1s profile=3").succeeded(),
        "is added: every 1s",
    );
    assert_eq!(site.sql("select name from lancio_jobs"), "clients");
    assert_eq!(site.wait_for_lines("ran", 1)[0], "clients 3");
    assert_contains(&site.lancio("trigger coupler").exited(2), "is a template");

    let answer = command(
        &site,
        "put-job",
        "clients",
        r#"{"template": "coupler", "params": {"profile": 4}, "at": null, "tags": ["t"]}"#,
    );
    assert_eq!(answer, "done clients is replaced: only when triggered");
    daemon.kill();
    let _daemon = site.start();
    site.lancio("trigger --tag t --wait").succeeded();
    assert_eq!(site.lines("ran").pop().unwrap(), "clients 4");
    assert_eq!(site.job_status("clients")["template"], "coupler");
    assert_contains(&site.lancio("reload").succeeded(), "no job changed");

    site.lancio("job remove clients").succeeded();
    assert_eq!(site.json("status")["jobs"], json!([]));
    assert!(site.history("clients").len() >= 2);
}

fn nothing_that_is_put_can_change_what_is_executed(db: Db) {
    let site = Site::on(
        db,
        &format!(
            "{TEMPLATE}{}{}",
            job("own", "true", "id = 1; renamed_from = 'old'"),
            job("last", "true", "after = 'o*'")
        ),
    );
    let _daemon = site.start();
    let with =
        |keys: &str| format!(r#"{{"template": "coupler", "params": {{"profile": "1"}}, {keys}}}"#);
    for (name, argument, cause) in [
        ("a", with(r#""command": "id""#), "cannot set \"command\""),
        ("a", with(r#""env": {"PATH": "/tmp"}"#), "cannot set \"env\""),
        ("a", with(r#""user": "root""#), "cannot set \"user\""),
        ("a", with(r#""watch": "/etc/*""#), "cannot set \"watch\""),
        ("a", with(r#""after": "own""#), "cannot set \"after\""),
        ("a", with(r#""every": "1s\"\ncommand = \"id""#), "`every`"),
        ("a", with(r#""operation": "-rf""#), "not begin with `-`"),
        ("a", with(r#""direction": "$(id)""#), "letters, digits"),
        ("a", with(r#""description": "\u0000""#), "NUL"),
        ("a", with(r#""every": "1m", "at": "07:00""#), "one kind of schedule"),
        ("a", with(r#""instance": 7"#), "no instance 7"),
        ("a", with(r#""id": 1"#), "already belongs to \"own\""),
        ("a", with(r#""id": 1.5"#), "whole number"),
        ("a", r#"{"template": "coupler", "params": {"profile": "1; id"}}"#.into(), "must match"),
        ("a", r#"{"template": "coupler"}"#.into(), "profile of a is required"),
        ("a", r#"{"template": "own"}"#.into(), "no template named"),
        ("a", "[]".into(), "must be a JSON object"),
        ("../a", with(r#""id": 2"#), "letters, digits"),
        ("own", with(r#""id": 2"#), "the file already uses the name"),
        ("old", with(r#""id": 2"#), "the file already uses the name"),
        ("coupler", with(r#""id": 2"#), "the file already uses the name"),
    ] {
        let answer = command(&site, "put-job", name, &argument);
        assert!(answer.starts_with("refused") && answer.contains(cause), "{argument}: {answer}");
    }
    assert_contains(&command(&site, "remove-job", "own", ""), "is in the file");
    assert_eq!(site.sql("select count(*) from lancio_stored_definitions"), "0");

    site.lancio("job put other --template coupler profile=1").succeeded();
    assert_eq!(site.job_status("last")["schedule"], "after own succeeds");
}

fn a_thousand_come_and_go_while_they_run_and_no_other_job_shifts(db: Db) {
    let quick = "[[job]]\nname = 'quick'\ntemplate = true\ncommand = ['true']\ninstance = 1\n[[instance]]\nid = 1\nconcurrency = 2\n";
    let site = Site::on(
        db,
        &format!(
            "heartbeat = '1s'\n{quick}{}",
            job("tick", "true", "every = '1s'; missed = 'all'")
        ),
    );
    let daemon = site.start();
    site.lancio("job put steady --template quick --every 1h").succeeded();
    let steady = site.job_status("steady")["next"].clone();
    let to_all = |command: &str, argument: &str| {
        site.sql(&format!(
            "with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < 1000)
             insert into lancio_commands (command, target, argument) select '{command}', 'job-' || n, {argument} from numbers"
        ));
        wait_until("the answers", || {
            site.sql("select count(*) from lancio_commands where state = 'pending'") == "0"
        });
        site.sql("select count(*) from lancio_jobs where name like 'job-%' and enabled")
    };
    let runs = || {
        site.sql("select count(*) from lancio_runs where job like 'job-%'").parse::<u32>().unwrap()
    };
    assert_eq!(to_all("put-job", r#"'{"template": "quick", "cooldown": "1h"}'"#), "1000");
    wait_until("runs", || runs() > 20);
    assert_eq!(
        to_all("put-job", r#"'{"template": "quick", "cooldown": "2h", "id": ' || n || '}'"#),
        "1000"
    );
    assert_eq!(
        to_all("put-job", r#"'{"template": "quick", "cooldown": "2h", "enabled": false}'"#),
        "0"
    );
    to_all("remove-job", "null");
    assert_eq!(site.sql("select count(*) from lancio_jobs"), "2");
    assert_eq!(site.sql("select count(*) from lancio_commands where state <> 'done'"), "0");
    assert_eq!(site.job_status("steady")["next"], steady);
    daemon.stop();
    crate::operate::assert_every_tick(&site.history("tick"));
    assert_eq!(site.sql("select count(*) - count(distinct job) from lancio_runs where job like 'job-%' and attempt = 1"), "0");
}

on_both_databases!(
    a_stored_job_is_an_ordinary_one,
    nothing_that_is_put_can_change_what_is_executed,
    a_thousand_come_and_go_while_they_run_and_no_other_job_shifts,
);

#[test]
fn one_whose_template_goes_or_no_longer_fits_is_unavailable_and_is_kept() {
    let other = job("other", "true", "");
    let site = Site::new(&format!("{TEMPLATE}{other}"));
    let _daemon = site.start();
    site.lancio("job put clients --template coupler --every 1h profile=abc").succeeded();
    let next = site.job_status("clients")["next"].clone();
    for (config, cause) in
        [(TEMPLATE.replace("a-z", ""), "must match"), (other, "no template named")]
    {
        site.configure(&config);
        site.lancio("reload").succeeded();
        let status = site.job_status("clients");
        assert_eq!(status["state"], "unavailable");
        assert_contains(text(&status["detail"]), cause);
        assert_contains(&site.lancio("check").stderr, cause);
    }
    assert_contains(&site.lancio("trigger clients --wait").exited(1), "is unavailable");
    site.configure(TEMPLATE);
    site.lancio("reload").succeeded();
    let status = site.job_status("clients");
    assert_eq!((&status["state"], &status["next"]), (&json!("idle"), &next));
    assert_eq!(site.lines("ran"), [""; 0]);
}

#[test]
fn a_job_that_is_put_anew_inherits_no_waiting_run_and_no_lack() {
    let lost = job("lost", "true", "template = true; requires = 'nowhere'");
    let site = Site::new(&format!("{TEMPLATE}{lost}"));
    let _daemon = site.start();
    site.lancio("job put a --template lost").succeeded();
    wait_until("the lack to show", || site.job_status("a")["state"] == "unavailable");
    site.lancio("job put a --template coupler profile=first").succeeded();
    wait_until("the lack to go", || site.job_status("a")["state"] == "idle");
    for command in ["off", "trigger a", "job remove a", "on"] {
        site.lancio(command).succeeded();
    }
    site.lancio("job put a --template coupler --cooldown 1h profile=second").succeeded();
    site.wait_for_runs("a", 1);
    assert_eq!(site.lines("ran"), ["a second"]);
}

#[test]
fn a_watermark_is_kept_for_the_same_values_alone() {
    let script = "echo ${LANCIO_LAST_SUCCESS:+since} >> ran; exec ./hold $LANCIO_PARAM_N";
    let site = Site::new(&job("sync", script, "template = true; params.n = { type = 'integer' }"));
    let _daemon = site.start();
    let run_with = |keys: &str| {
        site.lancio(&format!("job put a --template sync {keys}")).succeeded();
        site.lancio("trigger a --wait").succeeded();
        site.lines("ran").pop().unwrap()
    };
    site.open("1");
    assert_eq!(run_with("n=1"), "");
    site.lancio("job remove a").succeeded();
    assert_eq!(run_with("n=1 --tag again"), "since");
    site.lancio("job put a --template sync n=2").succeeded();
    site.lancio("trigger a").succeeded();
    site.held("2");
    site.lancio("job put a --template sync n=1").succeeded();
    site.open("2");
    site.wait_for_runs("a", 3);
    assert_eq!(run_with("n=1"), "");
}

#[test]
fn a_run_with_the_earlier_values_is_not_tried_again() {
    let keys = "template = true; retries = 1; retry_delay = '1ms'; params.n = { type = 'integer' }";
    let site = Site::new(&job("sync", "./hold $LANCIO_PARAM_N; test $LANCIO_PARAM_N = 2", keys));
    let _daemon = site.start();
    site.lancio("job put a --template sync --cooldown 1s n=1").succeeded();
    site.held("1");
    site.lancio("job put a --template sync --cooldown 1s n=2").succeeded();
    site.lancio("export-all a").succeeded();
    site.open("1");
    site.open("2");
    assert_eq!(site.wait_for_runs("a", 2)[1]["params"], json!({"n": "2"}));
}

#[test]
fn commands_between_the_puts_keep_their_order_for_each_job() {
    let site = Site::new(TEMPLATE);
    let _daemon = site.start();
    let put = r#"'{"template": "coupler", "params": {"profile": 1}}'"#;
    let steps = [
        ("put-job", put),
        ("disable", "null"),
        ("remove-job", "null"),
        ("put-job", put),
        ("pause", "null"),
    ];
    let rows =
        (0..20).flat_map(|job| steps.map(|(verb, it)| format!("('{verb}', 'job-{job}', {it})")));
    let rows = rows.collect::<Vec<_>>().join(", ");
    site.sql(&format!("insert into lancio_commands (command, target, argument) values {rows}"));
    // It wakes the daemon, but may pass the commands that it cannot affect.
    site.lancio("heartbeat").succeeded();
    let pending = "select count(*) from lancio_commands where state = 'pending'";
    wait_until("every answer", || site.sql(pending) == "0");
    assert_eq!(site.sql("select count(*) from lancio_commands where state <> 'done'"), "0");
    assert_eq!(site.sql("select count(*) from lancio_jobs where paused and not enabled"), "20");
}

#[test]
fn an_export_fails_rather_than_print_too_little() {
    let site = Site::new(&format!("database = 'lancio.db'\n{TEMPLATE}"));
    site.write("lancio.db", "not a database, and long enough for SQLite to look at");
    let export = site.lancio("job export");
    assert_eq!((export.code, &*export.stdout), (2, ""));
}

#[test]
fn an_export_goes_into_the_file_or_back_into_a_database() {
    let site = Site::new(TEMPLATE);
    let _daemon = site.start();
    site.lancio("job put clients --template coupler --at 07:00 --at 19:00 --id 4 --description l'ERP profile=3").succeeded();
    site.lancio("trigger clients --wait").succeeded();
    let (exported, before) =
        (site.lancio("job export").succeeded(), site.json("check")["jobs"].clone());
    site.write("jobs.toml", &exported);
    assert_contains(&site.lancio("job put --file jobs.toml").succeeded(), "is unchanged");

    site.configure(&(exported + TEMPLATE));
    site.lancio("reload").succeeded();
    assert_contains(&site.lancio("job remove clients").succeeded(), "the file's stays");
    assert_eq!((&site.json("check")["jobs"], site.history("clients").len()), (&before, 1));
}

#[test]
fn data_coupler_s_schedules_are_imported_as_input_for_job_put() {
    let site = Site::new(TEMPLATE);
    let _daemon = site.start();
    site.write("coupler.json", include_str!("../cases/import/coupler.json"));
    site.write(
        "jobs.toml",
        site.lancio("import data-coupler coupler.json --template coupler").succeeded(),
    );
    Ran::of(site.command("job put").stdin(std::fs::File::open(site.path("jobs.toml")).unwrap()))
        .succeeded();
    let zoned = "import data-coupler coupler.json --template coupler --timezone UTC";
    assert_contains(&site.lancio(zoned).exited(2), "set `timezone` there");
    let as_file = Site::new(&site.lancio("import data-coupler coupler.json").succeeded());
    let summary = |site: &Site| {
        let jobs = site.json("check")["jobs"].as_array().unwrap().clone();
        jobs.iter()
            .map(|it| {
                json!([it["name"], it["description"], it["about"], it["enabled"]]).to_string()
            })
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(summary(&site), summary(&as_file));
}

#[test]
fn stored_jobs_pauses_and_the_standby_come_back_into_a_new_database() {
    let site = Site::new(TEMPLATE);
    let daemon = site.start();
    site.lancio("job put clients --template coupler profile=3").succeeded();
    site.lancio("trigger clients --wait").succeeded();
    site.lancio("pause clients").succeeded();
    site.lancio("standby --hours 01:00-01:01").succeeded();
    site.lancio("heartbeat").succeeded();
    daemon.stop();
    std::fs::remove_file(site.path("lancio-state/lancio.db")).unwrap();
    let _daemon = site.start();
    assert_eq!(site.sql("select name from lancio_jobs where paused"), "clients");
    assert_eq!(
        (site.history("clients").len(), &site.json("status")["standby"]),
        (1, &json!("01:00-01:01 each day"))
    );
}

#[test]
fn the_api_puts_and_removes_a_job_and_stores_nothing_of_a_bad_one() {
    let site = Site::new(&format!("{TEMPLATE}{WEB}"));
    let _daemon = site.start();
    let api = client(&site);
    let put = |profile: &str| {
        let argument =
            json!({"template": "coupler", "params": {"profile": profile}, "cooldown": "1h"});
        api.command(&json!({"command": "put-job", "target": "clients", "argument": argument}))
    };
    assert_contains(&put("-x").json(400).to_string(), "must match");
    assert_eq!(site.sql("select count(*) from lancio_commands"), "0");
    assert_eq!(put("7").json(200)["state"], "done");
    assert_eq!(site.wait_for_lines("ran", 1), ["clients 7"]);
    let to_all = |command: &str, argument: Value| {
        let give = |client: usize| {
            for number in (client..1_000).step_by(40) {
                let order = json!({"command": command, "target": format!("job-{number}"), "argument": argument});
                assert_eq!(api.command(&order).json(200)["state"], "done");
            }
        };
        std::thread::scope(|scope| {
            (0..40).for_each(|client| drop(scope.spawn(move || give(client))))
        });
        site.sql("select count(*) from lancio_jobs where name like 'job-%'")
    };
    let definition = json!({"template": "coupler", "params": {"profile": 1}, "every": "1h"});
    assert_eq!(to_all("put-job", definition), "1000");
    assert_eq!(to_all("remove-job", Value::Null), "0");
}

#[test]
fn a_job_that_is_put_runs_on_whichever_node_has_its_instance() {
    let lanes = "instance = [{ id = 0, nodes = ['a'] }, { id = 1, nodes = ['b'] }]\n";
    let site = Site::on(Db::Postgres, &format!("{LEASE}heartbeat = '1h'\n{lanes}{TEMPLATE}"));
    let _nodes = [join(&site, "a"), join(&site, "b")];
    wait_for_shares(&site, &[1, 1]);
    for instance in [0, 1, 0, 1] {
        site.lancio(&format!(
            "job put clients --template coupler --instance {instance} profile={instance}"
        ))
        .succeeded();
        let run = site.json("trigger clients --wait");
        assert_eq!(
            (&run["node"], &run["params"]["profile"]),
            (&json!(["a", "b"][instance]), &json!(instance.to_string()))
        );
    }
    assert_eq!(site.events("config.disagrees").len(), 0);
}
