//! A run's shim dies, and another takes the run over.

use super::*;

#[test]
fn the_exit_status_is_awaited_from_a_keeper_that_is_slow_to_reap() {
    let site = Site::new(&(job("sync", "./hold gate; exit 4", AT_ONCE) + NOTED_ALERTS));
    let daemon = site.start();
    site.wait_for_event("run.started");
    kill_all(&site.shims());
    site.wait_for_event("shim.lost");
    signal(daemon.keeper(), Signal::STOP);
    site.open("gate");
    site.wait_for_trouble("sync", "cannot be followed");
    signal(daemon.keeper(), Signal::CONT);
    assert_eq!(site.wait_for_runs("sync", 1)[0]["exit_code"], 4);
    site.wait_for_all_clear("sync");
}

#[test]
fn output_is_taken_though_its_fifo_has_lost_its_name() {
    let site = Site::new(&job("sync", "./hold gate; yes | head -c 300000", AT_ONCE));
    let _daemon = site.start();
    site.held("gate");
    std::fs::remove_file(site.path("lancio-state/company-default/pipes/1.10485760")).unwrap();
    kill_all(&site.shims());
    site.open("gate");
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "succeeded");
    assert_eq!(site.lancio("logs sync").succeeded().len(), 300_000);
}

#[test]
fn a_run_that_died_with_lancio_does_not_seem_to_have_lasted_through_the_outage() {
    let keys = "every = '1s'; leftovers = 'wait'";
    let site = Site::new(&job("sync", "exec ./hold gate", keys));
    let daemon = site.start();
    let pid = site.held("gate");
    site.kill_lancio(daemon);
    site.open("gate");
    wait_until("its end", || !is_alive(pid));
    let gone = chrono::Utc::now();
    let _daemon = site.start();
    let run = site.wait_for_runs("sync", 1).remove(0);
    assert!(run["outcome"] == "lost" && time(&run["end"]) < gone, "{run}");
}

#[test]
fn work_that_has_shed_its_tag_and_its_output_keeps_the_slot_after_all_of_lancio_was_killed() {
    let command = "prlimit --locks=unlimited ./hold gate >/dev/null 2>&1 &";
    let site = Site::new(&job("sync", command, &format!("{AT_ONCE}; leftovers = 'wait'")));
    let daemon = site.start();
    let pid = site.held("gate");
    site.wait_for_event("run.started");
    site.kill_lancio(daemon);
    let _daemon = site.start();
    site.wait_for_event("run.reattached");
    site.lancio("cancel sync").succeeded();
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "cancelled");
    assert!(!is_alive(pid));
}

#[test]
fn a_run_for_which_no_shim_can_be_had_is_reported_and_no_journal_grows_meanwhile() {
    let jobs = job("sync", "./hold gate", AT_ONCE) + &job("next", "true", "");
    let site = Site::new(&(jobs + NOTED_ALERTS));
    let daemon = site.start();
    site.held("gate");
    let limit = |pid: u32, files: &str| {
        Ran::of(site.program("prlimit").args(["--pid", &pid.to_string(), files])).succeeded();
    };
    wait_until("the spare shim", || site.shims().len() == 2);
    for shim in site.shims() {
        limit(shim, "--nofile=8:");
    }
    site.lancio("trigger next").succeeded();
    site.wait_for_trouble("next", "Too many open files");
    assert!(site.lines("lancio-state/company-default/runs/2").len() < 5);
    site.lancio("cancel next").succeeded();

    // Enough to read a journal, but not for a socket to a shim.
    limit(daemon.keeper(), "--nofile=8:");
    kill_all(&site.shims());
    // The dead shims' descriptors may do for a new one, which is then as short of them.
    let is_reported = || site.lancio("health").stdout.contains("sync cannot be followed");
    wait_until("a report or a shim", || is_reported() || !site.events("shim.lost").is_empty());
    for pid in [daemon.keeper()].into_iter().chain(site.shims()) {
        Ran::of(site.program("prlimit").args(["--pid", &pid.to_string(), "--nofile=100:"]));
    }
    site.open("gate");
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "succeeded");
    wait_until("health", || site.lancio("health").code == 0);
}

#[test]
fn restarts_under_a_long_run_leave_no_keeper_behind() {
    let site = Site::new(&job("sync", "./hold gate", AT_ONCE));
    let daemon = site.start();
    site.held("gate");
    site.wait_for_event("run.started");
    daemon.kill();
    let daemon = site.start();
    site.wait_for_event("run.reattached");
    let keeper = daemon.keeper();
    daemon.kill();
    wait_until("the second keeper to exit", || !is_alive(keeper) && site.shims().len() == 1);
}
