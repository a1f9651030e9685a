//! `why`, `health`, and `plan` from stored state.

use super::*;

fn why_gives_every_reason_with_the_next_start(db: Db) {
    let top = "standby.hours = '08:00-10:59'\n\
               instance = [{ id = 0, ignore_standby = true, concurrency = 'unlimited' },\n\
                           { id = 1, ignore_standby = true }, { id = 2 }, { id = 3, ignore_standby = true }]\n";
    // Each is named after its reason.
    let jobs = [
        ("running", "./hold gate", "instance = 1; on_start = true; expected = '1h'", None),
        ("instance_busy", "true", "instance = 1; on_start = true", Some("10:0")),
        ("standby", "true", "instance = 2; at = '09:30'", Some("11:00")),
        ("not_due", "true", "at = '12:00'", Some("12:00")),
        ("waiting_for_parents", "true", "after = 'not_due'", Some("12:00:01")),
        ("retry_delay", "false", "on_start = true; retries = 1; retry_delay = '4h'", Some("13:0")),
        ("unavailable", "true", "cooldown = '5h'; requires = ['nowhere']", Some("14:0")),
        ("disabled", "true", "every = '1m'; enabled = false", None),
        ("manual", "true", "", None),
        ("finished", "true", "once = 2027-01-01T00:00:00", None),
        ("instance_stopped", "true", "instance = 3; at = '12:00'", None),
    ];
    let tables = jobs.map(|(name, command, keys, _)| job(name, command, keys)).concat();
    let orphan = job("orphan", "true", "after = 'instance_stopped'");
    let site = Site::on(db, &[top, &tables, &orphan].concat()).with_clock("2027-01-04T09:00:00Z");
    assert_eq!(site.reason("not_due"), "no_daemon");
    assert!(!site.path("lancio-state").exists());

    let daemon = site.start();
    site.order("stop 3");
    site.wait_for_runs("retry_delay", 1);
    site.wait_for_runs("unavailable", 1);
    for (name, _, _, next) in jobs {
        let why = site.json(&format!("why {name}"));
        assert_eq!(why["reason"], name, "{why}");
        let start = why["next"].as_str().zip(next).map(|(start, next)| &start[11..][..next.len()]);
        assert_eq!((start, why["next"].is_null()), (next, next.is_none()), "{why}");
    }
    assert_contains(&site.order("why instance_busy"), "instance 1 is busy with running");
    assert_eq!(site.json("why orphan")["next"], Value::Null);
    assert!(!site.order("plan --for 6h").contains("retry_delay will be late"));

    site.order("off");
    assert_eq!(site.reason("not_due"), "switched_off");
    daemon.kill();
    assert_eq!([site.reason("not_due"), site.reason("running")], ["no_daemon", "running"]);
    assert_contains(&site.lancio("why manul").exited(2), "did you mean `manual`?");
}

on_both_databases!(why_gives_every_reason_with_the_next_start);

#[test]
fn why_tells_of_a_daemon_that_is_stopping_or_has_lost_its_database() {
    let jobs = job("long", "./hold gate", AT_ONCE) + &job("later", "true", "every = '1h'");
    let site = Site::new(&[FAST, &jobs].concat());
    let daemon = site.start();
    let wait_for_detail = |part| wait_until(part, || site.order("why later").contains(part));
    site.held("gate");
    let mut locker = crate::outages::lock_out_writers(&site);
    wait_for_detail("the daemon is kept waiting by its database");
    locker.wait().unwrap();

    daemon.signal(Signal::TERM);
    wait_for_detail("is stopping, and starts nothing more");
    site.wait_for_instance(0, "stopping");
    assert_eq!(site.json("status")["nodes"][0]["state"], "alive");
}

#[test]
fn a_job_is_unavailable_before_its_first_occurrence_until_a_reload_finds_what_it_lacked() {
    let site = Site::new(&job("nightly", "true", "every = '1d'; requires = 'mount'"));
    let _daemon = site.start();
    assert_eq!(site.job_status("nightly")["state"], "unavailable");
    assert_contains(&site.order("why nightly"), "mount does not exist");
    site.write("mount", "");
    site.order("reload");
    wait_until("it to be available", || site.reason("nightly") == "not_due");
}

#[test]
fn next_follows_an_override_and_says_why_it_has_no_time() {
    let jobs = [("grid", "every = '1h'"), ("rest", AT_ONCE), ("child", "after = 'grid'")];
    let site = Site::new(&jobs.map(|(name, keys)| job(name, "true", keys)).concat());
    assert_contains(&site.lancio("next rest").exited(0), "it is due now");
    assert_contains(&site.lancio("next child").exited(0), "it has no fixed times");

    let _daemon = site.start();
    site.order("set-interval grid 5m");
    let times = site.json("next grid");
    assert_eq!((time(&times[1]) - time(&times[0])).num_minutes(), 5);
}

#[test]
fn another_user_is_told_whose_state_it_is() {
    let Some(other) = server_user() else { return };
    let site = Site::new("");
    site.start().stop();
    let uid = format!("--reuid={}", other.uid);
    Ran::of(site.program("cp").args([LANCIO, "lancio"])).succeeded();
    let status = Ran::of(site.program("setpriv").args([&uid, "./lancio", "status"]));
    assert_contains(&status.exited(2), "run this as the daemon's user");
}

#[track_caller]
fn wait_for_problem(site: &Site, cause: &str) {
    wait_until(cause, || {
        let health = site.lancio("health");
        health.code == 1 && health.stdout.contains(cause)
    });
}

#[test]
fn health_fails_without_a_heartbeat() {
    let site = Site::new(&[FAST, &job("sync", "false", AT_ONCE)].concat());
    wait_for_problem(&site, "no daemon is running");
    let daemon = site.start();
    site.wait_for_runs("sync", 1);
    daemon.signal(Signal::STOP);
    wait_for_problem(&site, "instance 0 has had no heartbeat for");
    daemon.signal(Signal::CONT);
    wait_until("health", || site.lancio("health").code == 0);
}

#[test]
fn a_stuck_run_fails_health_only_while_it_holds_others_up() {
    let jobs =
        job("long", "./hold gate", "on_start = true; stuck_after = '1s'") + &job("b", "true", "");
    let site = Site::new(&["heartbeat = '1h'\n", TWO_INSTANCES, &jobs].concat());
    let _daemon = site.start();
    site.wait_for_event("run.stuck");
    assert_eq!(site.json("health"), json!({ "healthy": true, "problems": [] }));
    site.order("trigger b");
    wait_for_problem(&site, "holds up 1 job");
    site.order("cancel long");
    site.wait_for_runs("b", 1);
    assert_eq!(site.order("health"), "healthy");
}

#[test]
fn a_plan_goes_by_stored_state_and_measured_durations() {
    let jobs = job("slow", "./hold gate", "cooldown = '30m'")
        + &job("punctual", "true", "at = '09:55'")
        + &job("dropped", "true", "at = ['10:45', '12:00']; missed = 'skip'");
    let top = "standby.hours = '10:30-10:59'\n[[instance]]\nid = 0\nname = 'sync'\n";
    let site = Site::new(&[top, &jobs].concat()).with_clock("2027-01-04T09:00:00Z");
    let daemon = site.start();
    site.open("gate");
    site.wait_for_runs("slow", 1);
    daemon.stop();
    // As if that run had lasted 40 minutes.
    site.sql("update lancio_stored_runs set started = ended - 2400000000");

    let starts = |options: &str| {
        let plan = site.json(&format!("plan --from 2027-01-04T09:00:00 --for 2h {options}"));
        let start = |run: &Value| format!("{} {}", text(&run["job"]), &text(&run["start"])[11..16]);
        plan["runs"].as_array().unwrap().iter().map(start).collect::<Vec<_>>()
    };
    assert_eq!(starts(""), ["slow 09:30", "punctual 10:10"]);
    assert_eq!(starts("--fresh"), ["slow 09:00", "slow 09:30", "punctual 09:55", "slow 10:00"]);

    let drawn = site.order("plan --from 2027-01-04T09:00:00 --for 2h");
    for part in [
        " 0 sync │",
        "████",
        "····│  33% 2 runs",
        "punctual will be late",
        "dropped will be skipped",
    ] {
        assert_contains(&drawn, part);
    }
}

#[test]
fn why_names_the_required_parameters_and_the_zone_of_its_times() {
    let export = job("export", "true", "params.day = { type = 'date' }");
    let abroad = job("abroad", "true", "at = '23:45'; timezone = 'America/Chicago'");
    let site = Site::new(&format!("timezone = 'Europe/Rome'\n{export}{abroad}"));
    let _daemon = site.start();
    assert_contains(&site.lancio("why export").succeeded(), "`lancio trigger export day=VALUE`");
    assert_contains(&site.lancio("why abroad").succeeded(), ":45:00 (Europe/Rome)\n");
}
