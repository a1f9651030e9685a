//! A newcomer's first minute.

use crate::support::*;

#[test]
fn init_writes_a_file_that_checks_and_overwrites_none() {
    let site = Site::new("# mine");
    assert_contains(&site.lancio("init").exited(2), "exists already");
    assert_eq!(site.read("lancio.toml"), "# mine");

    std::fs::remove_file(site.path("lancio.toml")).unwrap();
    site.lancio("init").succeeded();
    let check = site.json("check");
    assert_eq!(check["jobs"][0]["description"], "every 10s");
    assert_eq!(check["warnings"], json!([]));
}

fn a_job_shows_in_the_log_the_status_the_history_and_its_output(db: Db) {
    let site = Site::on(
        db,
        r#"[[job]]
        name = "sync"
        command = 'echo out; echo err >&2; echo records=42 > "$LANCIO_RESULT"'
        cooldown = "1h""#,
    );
    let daemon = site.start();
    let event = site.wait_for_event("run.succeeded");
    assert_eq!(
        (&event["job"], &event["instance"], &event["records"]),
        (&json!("sync"), &json!(0), &json!(42))
    );

    let [run] = &site.history("")[..] else { panic!() };
    assert_eq!(
        (&run["outcome"], &run["exit_code"], &run["records"]),
        (&json!("succeeded"), &json!(0), &json!(42))
    );
    assert!(
        time(&run["scheduled"]) <= time(&run["start"]) && time(&run["start"]) <= time(&run["end"])
    );
    assert_eq!(site.lancio("logs sync").succeeded(), "out\nerr\n");
    assert_eq!(site.json("status")["instances"][0]["state"], "idle");
    let next = time(&run["end"]) + chrono::Duration::hours(1);
    assert_eq!(time(&site.job_status("sync")["next"]), next);
    assert_eq!(time(&site.json("next sync")[0]), next);

    let keeper = daemon.keeper();
    daemon.stop();
    wait_until("the keeper to exit", || !is_alive(keeper));
    assert_eq!(site.json("status")["instances"][0]["state"], "no_daemon");
}
on_both_databases!(a_job_shows_in_the_log_the_status_the_history_and_its_output);
