//! Parameters and outputs stay data, by every way in.

use super::*;
use crate::web::{WEB, client};

const EXPORT: &str = r#"
heartbeat = "1s"

[[job]]
name = "export"
command = ["./note", "--customer={customer}", "{note}", "{format}{undeclared}"]
params.customer = { pattern = "c[0-9]+" }
params.note = { pattern = ".*", default = "" }
params.format = { choices = ["csv", "pdf"], default = "csv" }
params.pages = { type = "integer", min = 1, max = 9, default = 1 }

[[job]]
name = "send"
command = 'echo "$LANCIO_PARAM_CUSTOMER $LANCIO_PARAM_PAGES" >> sent'
after = "export"
"#;

fn export_site(db: Db, more: &str) -> Site {
    let site = Site::on(db, &format!("{EXPORT}{more}"));
    site.script("note", "#!/bin/sh\nprintf '[%s]' \"$@\" >> noted; echo >> noted\n");
    site
}

fn by_sql(site: &Site, params: &str) -> String {
    let params = params.replace('\'', "''");
    site.sql(&format!("insert into lancio_commands (command, target, params) values ('trigger', 'export', '{params}')"));
    site.lancio("on").succeeded();
    site.sql("select state, answer from lancio_commands where command = 'trigger' order by id desc limit 1")
}

fn one_validator_serves_every_way_in_and_a_refusal_stores_no_run(db: Db) {
    let site = export_site(db, WEB);
    let _daemon = site.start();
    let api = client(&site);
    let long = "x".repeat(4097);
    for (name, value, rule) in [
        ("customer", "c1;id", "customer of export must match the pattern c[0-9]+"),
        ("customer", "c1\nc2", "customer of export cannot hold control characters"),
        ("note", "--delete", "note of export cannot begin with `-`"),
        ("note", &long, "note of export can have 4 KiB at most"),
        ("format", "CSV", "format of export must be one of csv, pdf"),
        ("pages", "10", "pages of export must be a whole number from 1 up to 9"),
        ("PATH", "/tmp", "export has no parameter \"PATH\""),
    ] {
        let mut params = json!({ "customer": "c1" });
        params[name] = value.into();
        let pairs = params
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| format!("{name}={}", text(value)));
        assert_contains(&Ran::of(site.command("trigger export").args(pairs)).exited(2), rule);
        let refusal = api
            .command(&json!({ "command": "trigger", "target": "export", "params": params }))
            .json(400);
        assert_contains(text(&refusal["error"]), rule);
        assert_eq!(site.sql("select count(*) from lancio_commands where command = 'trigger' and state <> 'refused'"), "0");
        assert_contains(&by_sql(&site, &params.to_string()), rule);
    }
    assert_contains(&by_sql(&site, "{}"), "refused|the parameter customer of export is required");
    assert_contains(&by_sql(&site, "[1]"), "refused|params must be a JSON object");
    assert_eq!(site.sql("select count(*) from lancio_runs"), "0");

    let odd = "$(touch x) 'a' \"b\" {customer} é";
    Ran::of(site.command("trigger export customer=c1 --wait-all").arg(format!("note={odd}")))
        .succeeded();
    assert_contains(&by_sql(&site, r#"{"customer": "c2", "pages": 3}"#), "done|");
    api.command(
        &json!({ "command": "trigger", "target": "export", "params": { "customer": "c3" } }),
    )
    .json(200);
    assert_eq!(site.wait_for_lines("sent", 3), ["c1 1", "c2 3", "c3 1"]);
    assert_eq!(site.lines("noted")[0], format!("[--customer=c1][{odd}][csv{{undeclared}}]"));
    let params = json!({ "customer": "c2", "format": "csv", "note": "", "pages": "3" });
    assert_eq!(site.history("send")[1]["params"], params);
    let in_view = site
        .sql("select params from lancio_runs where job = 'export' order by run limit 1 offset 1");
    assert_eq!(serde_json::from_str::<Value>(&in_view).unwrap(), params);
}

fn triggers_with_values_never_merge_and_outlive_the_daemon(db: Db) {
    let site = export_site(db, "");
    let daemon = site.start();
    site.lancio("off").succeeded();
    for customer in [3, 1, 2, 1] {
        site.lancio(&format!("trigger export customer=c{customer}")).succeeded();
    }
    assert_eq!(site.job_status("export")["queued"], 4);
    daemon.kill();
    let _daemon = site.start();
    site.lancio("on").succeeded();
    assert_eq!(site.wait_for_lines("sent", 4), ["c3 1", "c1 1", "c2 1", "c1 1"]);
    assert_eq!(site.json("watermark export")["watermark"], Value::Null);
}

on_both_databases!(
    one_validator_serves_every_way_in_and_a_refusal_stores_no_run,
    triggers_with_values_never_merge_and_outlive_the_daemon,
);

#[test]
fn a_job_has_ten_thousand_requests_at_most() {
    let site = export_site(Db::Sqlite, "");
    let _daemon = site.start();
    site.lancio("off").succeeded();
    site.sql(
        "with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < 10001)
         insert into lancio_commands (command, target, params)
         select 'trigger', 'export', json_object('customer', 'c' || n) from numbers",
    );
    let refused = "select answer from lancio_commands where state = 'refused'";
    assert_eq!(
        wait_for("a refusal", || Some(site.sql(refused)).filter(|it| !it.is_empty())),
        "export already has 10,000 runs waiting"
    );
    assert_eq!(site.job_status("export")["queued"], 10_000);
}

#[test]
fn a_stored_value_that_the_file_does_not_allow_never_reaches_the_command() {
    let site = export_site(Db::Sqlite, "");
    let daemon = site.start();
    site.lancio("off").succeeded();
    site.lancio("trigger export customer=c1").succeeded();
    daemon.stop();
    site.sql("update lancio_stored_requests set request = replace(request, '\"c1\"', '\"; rm\"')");
    let _daemon = site.start();
    site.lancio("on").succeeded();
    let run = &site.wait_for_runs("export", 1)[0];
    assert_eq!(run["outcome"], "failed");
    assert_contains(text(&run["reason"]), "must match the pattern");
    assert_eq!(site.read("noted"), "");
}

#[test]
fn a_wrong_parameter_is_an_error_with_its_place() {
    let any = "params.x = { pattern = '.+', default = 'a' }";
    for (keys, error) in [
        (&*format!("command = ['{{x}}']; {any}"), "{x} cannot be the program"),
        (
            &format!("command = ['sudo', '-u', 'erp', './{{x}}']; {any}"),
            "{x} cannot be the program",
        ),
        (&format!("command = 'echo {{x}}'; {any}"), "write \"$LANCIO_PARAM_X\" there"),
        (&format!("command = ['bash', '-ec', 'echo {{x}}']; {any}"), "it would run as code"),
        (
            &format!("command = ['env', '{{x}}=1', 'true']; {any}"),
            "cannot be the name of a variable",
        ),
        ("command = 'true'; params.x = {}", "needs either `choices` or a `pattern`"),
        ("command = 'true'; params.x = { pattern = '(' }", "`pattern`:"),
        ("command = 'true'; params.x = { type = 'date', default = '1/2/27' }", "it must be a date"),
        (
            "command = 'true'; params.x = { type = 'bool', min = 1 }",
            "`min` is for a parameter of the type `integer`",
        ),
        ("command = 'true'; params.'x y' = { type = 'bool' }", "cannot name a parameter"),
        (
            "command = 'true'; params.a-b.type = 'bool'; params.A_B.type = 'bool'",
            "would both be $LANCIO_PARAM_A_B",
        ),
        ("command = 'true'; params.x.type = 'bool'; every = '1h'", "needs a `default`"),
        ("command = ['sh', '-c', '{customer}']; after = 'export'", "it would run as code"),
        (
            "command = 'true'; after = 'export'; params.pages = { type = 'bool', default = true }",
            "already inherits",
        ),
        ("command = 'true'; when = 'always'", "this job has no `after`"),
    ] {
        let site =
            Site::new(&format!("{EXPORT}\n[[job]]\nname = 'bad'\n{}\n", keys.replace("; ", "\n")));
        let message = site.lancio("check").exited(2);
        assert_contains(&message, error);
        assert_contains(&message, "lancio.toml:");
    }
}

#[test]
fn outputs_reach_every_later_step_with_secrets_masked_and_bad_lines_named() {
    let write = r#"printf 'file=a b.csv\r\nPATH=/x\ntoken=public-id\nlogin=%s\nno sign\nrecords=4\n' "$DB_PASSWORD" > "$LANCIO_RESULT""#;
    let jobs = [
        job("get-data", write, "env.DB_PASSWORD = 'hunter2-hunter2'"),
        job("middle", "true", "after = 'get-data'"),
        job("last", "env | grep ^LANCIO_OUT_ | sort", "after = 'middle'"),
        job("flood", r#"yes x=y | head -c 70000 > "$LANCIO_RESULT""#, ""),
    ];
    let mut site = Site::new(&jobs.concat());
    site.env.push(("LANCIO_OUT_OF_ANOTHER", "1".into()));
    let _daemon = site.start();
    site.lancio("trigger get-data --wait-all").succeeded();
    assert_eq!(
        site.lancio("logs last").succeeded(),
        "LANCIO_OUT_GET_DATA_FILE=a b.csv\nLANCIO_OUT_GET_DATA_LOGIN=***\n\
         LANCIO_OUT_GET_DATA_PATH=/x\nLANCIO_OUT_GET_DATA_TOKEN=public-id\n"
    );
    let run = &site.history("get-data")[0];
    assert_eq!((&run["outputs"]["file"], &run["records"]), (&json!("a b.csv"), &json!(4)));
    assert_eq!(run["reason"], "line 5 of LANCIO_RESULT is not a readable name=value");
    assert_contains(&site.lancio("trigger flood --wait").exited(0), "64 KiB at most");
}
