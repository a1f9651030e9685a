//! Stopping, and running as PID 1.

use crate::support::*;

fn one_running_and_one_waiting() -> Site {
    let jobs =
        job("long", "./hold gate; echo bye; exit 4", AT_ONCE) + &job("behind", "true", AT_ONCE);
    Site::new(&format!("[[instance]]\nid = 0\n{jobs}"))
}

#[test]
fn the_first_signal_waits_for_what_runs_and_starts_nothing() {
    for signal in [Signal::TERM, Signal::INT] {
        let site = one_running_and_one_waiting();
        let mut daemon = site.start();
        site.held("gate");
        daemon.signal(signal);
        assert_eq!(site.wait_for_event("daemon.waiting")["job"], "long");
        assert!(daemon.is_running());

        site.open("gate");
        assert_eq!(daemon.wait().code(), Some(0));
        assert_eq!(site.sql("select outcome, exit_code from lancio_stored_runs"), "failed|4");
    }
}

#[test]
fn a_second_signal_or_sigquit_leaves_the_runs_to_the_next_daemon() {
    for signals in [&[Signal::TERM, Signal::INT][..], &[Signal::QUIT]] {
        let site = one_running_and_one_waiting();
        let mut daemon = site.start();
        let (pid, keeper) = (site.held("gate"), daemon.keeper());
        site.wait_for_event("run.started");
        daemon.signal(signals[0]);
        if let Some(second) = signals.get(1) {
            site.wait_for_event("daemon.waiting");
            daemon.signal(*second);
        }
        assert_eq!(daemon.wait().code(), Some(0));
        for ignored in [Signal::TERM, Signal::INT, Signal::HUP] {
            signal(keeper, ignored);
        }

        let _daemon = site.start();
        assert_eq!(site.wait_for_event("run.reattached")["job"], "long");
        assert!(is_alive(pid));
        site.open("gate");
        site.wait_for_runs("behind", 1);
        assert_eq!(column(&site.history(""), "exit_code"), json!([4, 0]));
        assert_eq!(site.lancio("logs long").succeeded(), "bye\n");
    }
}

/// Returns the `unshare` process, and the daemon's pid as seen from outside.
fn start_as_pid_1(site: &Site) -> (Daemon, u32) {
    let mut unshare = site.program("unshare");
    unshare.args((!is_root()).then_some("--map-root-user"));
    let outer = site.spawn(unshare.args(["--pid", "--mount-proc", "--kill-child", LANCIO, "run"]));
    let pid = wait_for("the daemon", || child_named(outer.pid(), "lancio"));
    (outer, pid)
}

#[test]
fn as_pid_1_it_reaps_orphans_and_takes_no_job_s_status() {
    let jobs =
        (0..20).map(|number| job(&format!("job-{number}"), "sleep 0.2 & exit 7", "every = '1s'"));
    let site = Site::new(&jobs.collect::<String>());
    let (mut outer, pid) = start_as_pid_1(&site);
    site.wait_for_events("run.failed", 60);

    let keeper = child_named(pid, "lancio-keeper").unwrap();
    wait_until("no zombies", || [pid, keeper].into_iter().flat_map(children).all(is_alive));
    signal(pid, Signal::TERM);
    assert_eq!(outer.wait().code(), Some(0));
    let runs = site.history("").into_iter().filter(|run| run["outcome"] != "skipped");
    for run in runs {
        assert_eq!((&run["outcome"], &run["exit_code"]), (&json!("failed"), &json!(7)));
    }
}

#[test]
fn as_pid_1_it_cancels_and_records_its_runs_before_it_quits() {
    let site = one_running_and_one_waiting();
    let (mut outer, pid) = start_as_pid_1(&site);
    site.held("gate");
    signal(pid, Signal::QUIT);
    assert_eq!(outer.wait().code(), Some(0));
    assert_eq!(site.sql("select outcome, signal from lancio_stored_runs"), "cancelled|15");
}

#[test]
fn a_run_that_ended_with_its_container_is_lost_and_frees_its_slot() {
    let site = one_running_and_one_waiting();
    let (mut outer, pid) = start_as_pid_1(&site);
    site.held("gate");
    signal(pid, Signal::KILL);
    outer.wait();

    let _next = start_as_pid_1(&site);
    site.wait_for_runs("behind", 1);
    assert_eq!(column(&site.history(""), "outcome"), json!(["lost", "succeeded"]));
}

#[test]
fn as_pid_1_each_start_is_a_boot() {
    let site = Site::new(&job("warm-up", "true", "on_start = true"));
    for starts in 1..=2 {
        let (mut outer, pid) = start_as_pid_1(&site);
        site.wait_for_events("run.succeeded", starts);
        signal(pid, Signal::TERM);
        outer.wait();
    }
}
