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
    assert_eq!(check["warnings"], json!([NO_ALERT]));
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

#[test]
fn the_erp_example_syncs_everything_and_then_only_what_changed() {
    let site = Site::new(include_str!("../../examples/erp/lancio.toml"))
        .with_clock("2027-01-10T03:00:00Z");
    std::os::unix::fs::symlink(example("erp-sync"), site.path("sync")).unwrap();
    let check = site.json("check");
    let mut instances: Vec<_> =
        check["jobs"].as_array().unwrap().iter().map(|job| job["instance"].as_u64()).collect();
    assert_eq!((instances.len(), &check["warnings"]), (142, &json!([NO_ALERT])));
    instances.sort_unstable();
    instances.dedup();
    assert_eq!(json!(instances), json!([0, 5, 80, 90, 91, 92, 99]));

    let mut daemon = site.start();
    site.wait_for_runs("warehouse-contracts", 1);
    site.wait_for_runs("crm-contracts", 1);
    site.set_clock("2027-01-10T03:01:00Z");
    wait_until("every job to succeed", || {
        let jobs = site.events("run.succeeded").into_iter().map(|event| event["job"].to_string());
        jobs.collect::<std::collections::HashSet<_>>().len() == 142
    });
    let records = column(&site.wait_for_runs("crm-customers", 2), "records");
    assert_eq!(records[0], 200);
    assert!((3..200).contains(&records[1].as_u64().unwrap()), "{records}");

    daemon.signal(Signal::INT);
    assert_eq!(daemon.wait().code(), Some(0));
    assert_eq!(site.json("history --failed"), json!([]));
    assert!(site.history("").iter().all(|run| run["outcome"] != "running"));
}

#[test]
fn the_erp_topology_routes_its_jobs() {
    let site = Site::new(include_str!("../../config/erp.toml"));
    let instances = column(site.json("check")["jobs"].as_array().unwrap(), "instance");
    assert_eq!(instances, json!([0, 5, 80, 90, 92, 99, 91]));
}

#[test]
fn reading_commands_create_nothing() {
    let site = Site::new("[[job]]\nname = 'sync'\ncommand = 'true'\nevery = '1h'");
    let files = || Ran::of(site.program("find").arg(".")).succeeded();
    let read_everything = || {
        let before = files();
        for command in ["check", "next sync", "plan", "status", "history", "history sync"] {
            site.lancio(command).succeeded();
        }
        assert_contains(&site.lancio("logs sync").exited(1), "has not run yet");
        assert_eq!(files(), before);
    };
    read_everything();
    site.start().stop();
    read_everything();
}
