//! What a run is given, and what is recorded of it.

use super::*;

#[test]
fn success_codes_decide_the_outcome() {
    let exiting = |code: u8| job(&format!("exit-{code}"), &format!("exit {code}"), AT_ONCE);
    let site = Site::new(&format!(
        "defaults.success_codes = [24, 255]\n{}",
        [0, 24, 25, 255].map(exiting).concat()
    ));
    let _daemon = site.start();
    let runs = site.wait_for_runs("", 4);
    assert_eq!(column(&runs, "outcome"), json!(["failed", "succeeded", "failed", "succeeded"]));
    assert_eq!(column(&runs, "exit_code"), json!([0, 24, 25, 255]));
    let failures = site.wait_for_events("run.failed", 2);
    assert!(failures.iter().any(|event| event["message"] == "exit-0 failed with exit code 0"));
}

#[test]
fn nice_lowers_both_priorities_for_that_run_alone() {
    let shows = "echo $(nice) $(ionice)";
    let jobs =
        job("low", shows, &format!("{AT_ONCE}; nice = 19")) + &job("usual", shows, "after = 'low'");
    let site = Site::new(&jobs);
    let _daemon = site.start();
    site.wait_for_runs("usual", 1);
    assert_eq!(site.lancio("logs low").succeeded(), "19 best-effort: prio 7\n");
    let own = Ran::of(site.program("sh").args(["-c", shows])).succeeded();
    assert_eq!(site.lancio("logs usual").succeeded(), own);
}

#[test]
fn cpu_time_and_peak_memory_are_each_run_s_own_and_count_its_orphans() {
    let orphan = "(bash -c 'x=$(head -c 40000000 /dev/zero | tr \"\\0\" x); : ${#x}' &)";
    let jobs = job("large", orphan, &format!("{AT_ONCE}; leftovers = 'wait'"))
        + &job("small", "true", "after = 'large'");
    let site = Site::new(&jobs);
    let _daemon = site.start();
    let runs = site.wait_for_runs("", 2);
    let [large, small] = [0, 1]
        .map(|run| ["cpu_seconds", "peak_memory"].map(|key| runs[run][key].as_f64().unwrap()));
    assert!(large[1] > 40e6 && small[1] < 30e6 && large[0] > small[0], "{runs:?}");
}

#[test]
fn peak_memory_is_that_of_all_its_processes_together_and_not_of_its_shim() {
    let part =
        "bash -c 'x=$(head -c 20000000 /dev/zero | tr \"\\0\" x); ./hold all; sleep 4; : ${#x}'";
    let jobs = job("parts", &format!("for _ in 1 2 3 4 5 6; do {part} & done; wait"), AT_ONCE)
        + &job("small", "sleep 1", AT_ONCE);
    let site = Site::new(&jobs);
    let _daemon = site.start();
    site.wait_for_lines("all.pids", 6);
    site.open("all");
    let peak = |job| site.wait_for_runs(job, 1)[0]["peak_memory"].as_f64().unwrap();
    assert!(peak("parts") > 120e6 && peak("small") < 5e6, "{:?}", site.history(""));
}

#[test]
fn a_job_that_asks_to_die_with_its_parent_lives() {
    let site = Site::new(&job("sync", "exec setpriv --pdeathsig KILL sleep 1", AT_ONCE));
    let _daemon = site.start();
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "succeeded");
}

#[test]
fn a_job_gets_the_file_and_the_login_variables_that_the_daemon_lacks() {
    let site = Site::new(&job("sync", "echo $LANCIO_CONFIG $HOME $USER $LOGNAME", AT_ONCE));
    let _daemon = site
        .spawn(site.command("run").env_remove("HOME").env_remove("USER").env("LOGNAME", "given"));
    site.wait_for_event("run.succeeded");
    let user = nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().unwrap();
    let expected = format!(
        "{} {} {} given\n",
        site.path("lancio.toml").display(),
        user.dir.display(),
        user.name
    );
    assert_eq!(site.lancio("logs sync").succeeded(), expected);
}

#[test]
fn after_stop_after_a_stopping_daemon_cancels_its_runs() {
    let site = Site::new(&format!("stop_after = '1s'\n{}", job("sync", "./hold gate", AT_ONCE)));
    let daemon = site.start();
    site.held("gate");
    daemon.stop();
    assert_eq!(site.sql("select outcome, signal from lancio_stored_runs"), "cancelled|15");
}
