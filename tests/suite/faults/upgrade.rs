//! From the last release to this build, with jobs running.

use std::thread::sleep;
use std::time::Duration;

use super::fault::quit;
use super::host::Host;
use super::plan::Kind;
use super::rig::Rig;
use super::workload::{Purpose, SHARES};
use crate::cluster::wait_for_shares;
use crate::support::*;

/// Longer than a lease, so that old and new nodes get to judge each other.
const BETWEEN_HOSTS: Duration = Duration::from_secs(3);

fn released() -> String {
    std::env::var("RELEASED_LANCIO").expect("`make faults` sets RELEASED_LANCIO to that binary")
}

/// Each run stays with the released keeper, whose journal this build has to follow.
fn runs_outlive_the_upgrade(db: Db) {
    let held = |name, keys: &str| {
        let command = format!(
            "echo before; ./hold {name}; echo after; echo records=5 > \"$LANCIO_RESULT\"; exit 3"
        );
        job(name, &command, &format!("{AT_ONCE}; {keys}"))
    };
    let jobs = [("early", ""), ("late", ""), ("cancelled", ""), ("slow", "timeout = '20s'")];
    let site = Site::on(db, &jobs.map(|(name, keys)| held(name, keys)).concat());
    let daemon = site.spawn(site.program(&released()).arg("run"));
    let [early, others @ ..] = jobs.map(|(name, _)| site.held(name));
    let keeper = daemon.keeper();

    // The binary has been replaced, and the daemon not yet.
    wait_until("health", || site.lancio("health").code == 0);
    assert_eq!(site.job_status("late")["state"], "running");
    assert_eq!(site.json("why late")["reason"], "running");

    quit(daemon);
    site.open("early");
    wait_until("a run to end with no daemon", || !is_alive(early));
    let daemon = site.start();
    site.wait_for_runs("early", 1);
    assert!(others.into_iter().all(is_alive));
    assert_eq!(site.lancio("logs late").succeeded(), "before\n");

    site.lancio("trigger late").succeeded();
    site.lancio("cancel cancelled").succeeded();
    site.wait_for_runs("cancelled", 1);
    site.wait_for_runs("slow", 1);
    assert_eq!(site.lines("late.pids").len(), 1, "the triggered run must wait for the open one");
    site.open("late");
    site.wait_for_runs("late", 2);
    wait_until("the released keeper to exit", || !is_alive(keeper));
    assert!(!others.into_iter().any(is_alive));
    site.lancio("health").succeeded();
    daemon.stop();

    let finished = (json!(["failed", 3, 5]), "before\nafter\n");
    let stopped = |outcome| (json!([outcome, null, null]), "before\n");
    for (job, runs, (result, output)) in [
        ("early", 1, finished.clone()),
        ("late", 2, finished),
        ("cancelled", 1, stopped("cancelled")),
        ("slow", 1, stopped("timed_out")),
    ] {
        let history = site.history(job);
        assert_eq!([history.len(), site.lines(&format!("{job}.pids")).len()], [runs; 2], "{job}");
        for run in history {
            assert_eq!(json!([run["outcome"], run["exit_code"], run["records"]]), result, "{job}");
            let logs = site.lancio(&format!("logs {job} --run {}", run["run"]));
            assert_eq!(logs.succeeded(), output, "{job}");
        }
    }
}

/// A migration may leave the older nodes without their database, so progress is demanded only
/// once all are upgraded. The promises must hold throughout.
fn upgrade_host_by_host(kind: Kind) {
    let rig = Rig::with(kind, Purpose::Upgrade, None);
    rig.note(&format!("{kind:?}, upgraded from the last release"));
    rig.hosts.iter().for_each(|host| host.install(&released()));
    rig.hosts.iter().for_each(Host::boot);
    if kind.is_cluster() {
        wait_for_shares(&rig.site, &SHARES);
    }
    rig.wait_for_progress();
    wait_until("an open run", || rig.hosts[0].journals().count() > 0);
    let mut inherited = 0;
    for host in &*rig.hosts {
        rig.note(&format!("upgrading {}", host.name));
        host.replace_daemon(|daemon| {
            host.install(LANCIO);
            quit(daemon);
            inherited += host.journals().count();
        });
        wait_until("the new daemon", || host.log().matches("\"daemon.ready\"").count() == 2);
        sleep(BETWEEN_HOSTS);
    }
    let runs = rig.conclude(true).begun().count();
    println!("{kind:?}: {runs} runs, of which {inherited} were open during an upgrade");
    assert!(inherited > 0);
}

#[test]
#[ignore = "needs the last release: run it with `make faults`"]
fn runs_on_sqlite_go_on_and_end_truly_or_are_cancelled_or_time_out() {
    runs_outlive_the_upgrade(Db::Sqlite);
}

#[test]
#[ignore = "needs the last release: run it with `make faults`"]
fn runs_on_postgresql_go_on_and_end_truly_or_are_cancelled_or_time_out() {
    runs_outlive_the_upgrade(Db::Postgres);
}

#[test]
#[ignore = "needs the last release: run it with `make faults`"]
fn a_busy_host_keeps_every_promise_on_either_database() {
    upgrade_host_by_host(Kind::Sqlite);
    upgrade_host_by_host(Kind::Postgres);
}

#[test]
#[ignore = "needs the last release: run it with `make faults`"]
fn a_cluster_keeps_every_promise_node_by_node() {
    upgrade_host_by_host(Kind::FreezingCluster);
}

/// The release pairs each night's `fast` with the night before's `slow`, once `fast` has failed.
fn a_join_that_was_out_of_phase_is_in_phase_afterwards(db: Db) {
    let note = "date=$(date +%d); ./hold $LANCIO_JOB; test ! -e broken-$LANCIO_JOB && echo $date > $LANCIO_JOB.day";
    let jobs = [
        job("root", "true", "at = '02:00'"),
        job("fast", note, "after = 'root'"),
        job("slow", note, "after = 'root'"),
        job("join", "echo $(cat fast.day slow.day) >> joined", "after = ['fast', 'slow']"),
    ];
    let site = Site::on(db, &jobs.concat()).with_clock("2027-01-10T12:00:00Z");
    let night = |daemon: &Daemon, day: usize, joins_early: bool| {
        let _ = std::fs::remove_file(site.path("slow.open"));
        site.set_clock(&format!("2027-01-{day}T02:00:00Z"));
        daemon.signal(Signal::HUP);
        site.wait_for_runs("fast", day - 10);
        site.wait_for_lines("slow.pids", day - 10);
        if joins_early {
            site.wait_for_runs("join", 1);
        }
    };
    site.open("fast");
    site.write("broken-fast", "");
    let old = site.spawn(site.program(&released()).arg("run"));
    site.wait_for_event("instance.started");
    night(&old, 11, false);
    site.open("slow");
    site.wait_for_runs("slow", 1);
    std::fs::remove_file(site.path("broken-fast")).unwrap();
    night(&old, 12, true);
    site.open("slow");
    site.wait_for_runs("slow", 2);
    assert_eq!(site.lines("joined"), ["12 11"]);

    quit(old);
    let new = site.start();
    for day in [13, 14] {
        night(&new, day, false);
        site.open("slow");
        wait_until("the night's join", || {
            site.lines("joined").last() == Some(&format!("{day} {day}"))
        });
    }
    let is_in_phase = |line: &String| line[..2] == line[3..];
    assert!(site.lines("joined")[1..].iter().all(is_in_phase), "{:?}", site.lines("joined"));
}

#[test]
#[ignore = "needs the last release: `make faults`"]
fn joins_come_into_phase() {
    [Db::Sqlite, Db::Postgres]
        .into_iter()
        .for_each(a_join_that_was_out_of_phase_is_in_phase_afterwards);
}
