//! Secrets are masked before output reaches the disk.

use super::*;

const PASSWORD: &str = "it's \"open\"/sésame+1";

#[track_caller]
fn assert_nowhere(site: &Site, secret: &str) {
    let found = Ran::of(site.program("grep").args([
        "-rlF",
        "-D",
        "skip",
        "-e",
        secret,
        "lancio-state",
        "daemon.log",
        "alerts",
    ]));
    assert_eq!(found.stdout, "");
}

#[test]
fn a_traced_script_that_fails_shows_no_secret_anywhere() {
    let command = r#"set -x; : "$DB_PASSWORD" "$URL" "$PIN"; set +x
        printf %s "$DB_PASSWORD" | base64; echo "$inherited_token $SHORT_SECRET $TOKEN_FILE $TOKEN_KIND"; exit 1"#;
    let keys = "env_file = 'env'; shell = 'bash'; secrets = 'PIN'; not_secret = 'TOKEN_KIND'";
    let mut site = Site::new(
        &[
            "log.output = true\n",
            &job("sync", command, &format!("{AT_ONCE}; {keys}")),
            NOTED_ALERTS,
        ]
        .concat(),
    );
    let more = "URL=postgres://erp:tr0ub4dor@db/erp\nPIN=8675309\nSHORT_SECRET=12345\nTOKEN_FILE=lancio.toml\nTOKEN_KIND=bearer";
    site.write("env", format!("DB_PASSWORD={PASSWORD:?}\n{more}\n"));
    site.env.extend([("inherited_token", "of-the-daemon".into()), ("LC_ALL", "C.UTF-8".into())]);
    let _daemon = site.start();
    wait_until("the alert", || !site.noted_alerts("failed").is_empty());
    let shown =
        "+ : '***' postgres://erp:***@db/erp ***\n+ set +x\n***\n*** 12345 lancio.toml bearer\n";
    assert_eq!(site.lancio("logs sync").succeeded(), shown);
    assert_contains(&site.read("alerts"), "postgres://erp:***@db/erp");
    for secret in ["sésame", "tr0ub4dor", "8675309", "of-the-daemon"] {
        assert_nowhere(&site, secret);
    }
}

#[test]
fn a_secret_is_masked_however_bash_quotes_it_in_either_locale() {
    let command = r#"for LC_ALL in C C.UTF-8; do for secret in "$A_SECRET" "$B_SECRET" "$C_SECRET"; do
        (set -x; : "$secret"); declare -p secret; printf '%q\n' "$secret"; done; done"#;
    let mut site = Site::new(&job("sync", command, &format!("{AT_ONCE}; shell = 'bash'")));
    let secrets = [
        ("A_SECRET", "contrase\u{f1}a-XYZ"),
        ("B_SECRET", "pa$$ `w0rd!\\\"XYZ"),
        ("C_SECRET", "it's\t\u{e8}\nXYZ"),
    ];
    site.env.extend(secrets.map(|(name, value)| (name, value.into())));
    let _daemon = site.start();
    site.wait_for_runs("sync", 1);
    let output = site.lancio("logs sync").succeeded();
    assert!(output.matches("***").count() == 18 && !output.contains("XYZ"), "{output}");
}

#[test]
fn masking_holds_across_a_pause_and_whoever_is_replaced_meanwhile() {
    let command = r#"printf 'one hunt'; ./hold a; echo "er22 two"; ./hold b; echo "$DB_PASS three"
        (./hold c; echo "$DB_PASS four") &"#;
    let site = Site::new(&job("sync", command, &format!("{AT_ONCE}; env_file = 'env'")));
    site.write("env", "DB_PASS=hunter22\n");
    let shows = |output: &str| wait_until(output, || site.lancio("logs sync").stdout == output);
    let daemon = site.start();
    shows("one ");
    site.write("env", "DB_PASS=changed-since\n");
    kill_all(&[daemon.keeper(), daemon.pid()]);
    let _daemon = site.start();
    site.open("a");
    shows("one *** two\n");
    assert_nowhere(&site, "hunter22");

    site.held("b");
    kill_all(&site.shims());
    let journal = || site.read("lancio-state/company-default/runs/1");
    wait_until("another shim", || journal().matches("\"kept\"").count() == 2);
    site.open("b");
    shows("one *** two\n*** three\n");
    site.wait_for_runs("sync", 1);
    site.open("c");
    shows("one *** two\n*** three\n*** four\n");
}

#[test]
fn output_is_dropped_and_not_shown_if_its_secrets_died_with_its_shim() {
    let command = r#"exec env -i sh -c './hold gate; echo "$0"' "$DB_PASS""#;
    let site = Site::new(&job("sync", command, &format!("{AT_ONCE}; env_file = 'env'")));
    site.write("env", "DB_PASS=hunter22\n");
    let _daemon = site.start();
    site.held("gate");
    site.wait_for_event("run.started");
    kill_all(&site.shims());
    site.wait_for_event("shim.lost");
    site.open("gate");
    assert_contains(text(&site.wait_for_runs("sync", 1)[0]["reason"]), "some output was not kept");
    assert_nowhere(&site, "hunter22");
}

#[test]
fn a_queue_s_errors_are_masked_and_its_results_are_not() {
    let site = Site::new(
        r#"[[queue]]
        name = "q"
        command = 'echo "$API_TOKEN"; echo "refused $API_TOKEN" >&2; test "$LANCIO_ITEM" = good'
        env.API_TOKEN = "hunter22""#,
    );
    let _daemon = site.start();
    site.lancio("queue add q good bad").succeeded();
    let results = site.lancio("queue results q --wait").stdout;
    assert_contains(&results, "succeeded  hunter22");
    assert_contains(&results, "exit code 1: refused ***");
}
