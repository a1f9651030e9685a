//! Faults whose effect is asserted one by one, and the one case in which runs may overlap.

use super::host::{LOG, STATE};
use super::plan::Kind;
use super::proxy::A_START;
use super::rig::{DATABASE_DISK, Rig};
use crate::outages::lock_out_writers;
use crate::support::*;

/// One host of three runs, with these jobs.
fn cluster_with(config: &str) -> Rig {
    let (rig, config) =
        (Rig::new(Kind::FreezingCluster), format!("cluster = true\nlease = '2s'\n{config}"));
    rig.site.configure(&config);
    rig.hosts.iter().for_each(|host| host.configure(&config));
    rig.hosts[0].boot();
    rig
}

#[test]
fn a_run_frozen_past_its_timeout_is_killed_the_moment_its_host_wakes() {
    let lingering = "trap 'sleep 1; touch lingered' TERM; echo $$ > shell; ./hold gate";
    let jobs = job(
        "long",
        lingering,
        "on_start = true; timeout = '6s'; kill_after = '2s'; release_after_timeout = true",
    );
    let rig = cluster_with(&format!(
        "instance = [{{ id = 0 }}]\n{jobs}{}",
        job("behind", "true", AT_ONCE)
    ));
    let (site, [a, b, _]) = (&rig.site, &rig.hosts[..]) else { panic!() };
    site.held("gate");
    let (frozen, shell) = (a.freeze(), site.lines("shell")[0].parse().unwrap());
    b.boot();
    site.wait_for_runs("behind", 1);
    assert!(is_alive(shell), "the slot was given up with the run still there");

    drop(frozen);
    b.wait_for_event("run.lost");
    a.wait_for_event("run.amended");
    assert!(!is_alive(shell) && !site.path("lingered").exists());
    assert_eq!(site.sql("select outcome from lancio_runs where job = 'long'"), "timed_out");
}

#[test]
fn a_start_whose_commit_goes_unanswered_is_begun_once() {
    let rig = cluster_with(&job("sync", "echo >> began", ""));
    let (site, host) = (&rig.site, &rig.hosts[0]);
    host.wait_for_event("instance.started");
    host.proxy().cut_answer_to_commit_of(Some(A_START));
    site.lancio("trigger sync").succeeded();
    assert_eq!(column(&site.wait_for_runs("sync", 1), "outcome"), json!(["succeeded"]));
    assert!(!host.proxy().awaits_a_commit(), "the proxy no longer recognises a start");
    assert_eq!(site.lines("began").len(), 1);
}

#[test]
fn a_node_whose_connections_vanish_unannounced_listens_for_commands_again() {
    let rig = cluster_with("");
    let listener = || rig.site.sql("select pid from pg_stat_activity where query like 'LISTEN%'");
    let first = wait_for("a listener", || Some(listener()).filter(|pid| !pid.is_empty()));
    rig.hosts[0].proxy().forget_connections();
    wait_until("another", || ![&first, ""].contains(&&*listener()));
}

#[test]
fn a_run_given_up_before_it_could_begin_leaves_no_journal_behind() {
    let rig = cluster_with(&job(
        "sync",
        "touch began",
        "timeout = '5s'; kill_after = '1s'; release_after_timeout = true",
    ));
    let (site, [a, b, _]) = (&rig.site, &rig.hosts[..]) else { panic!() };
    a.wait_for_event("instance.started");
    a.replace_daemon(|daemon| {
        signal(daemon.keeper(), Signal::STOP);
        site.lancio("trigger sync").succeeded();
        wait_until("the journal", || a.journals().count() == 1);
        a.kill(a.freeze());
        b.boot();
        b.wait_for_event("run.lost");
    });
    wait_until("the journal to go", || a.journals().count() == 0);
    assert!(!site.path("began").exists());
}

#[test]
fn a_node_that_still_listens_stops_cleanly_while_it_cannot_write() {
    let rig = cluster_with("heartbeat = '1s'");
    rig.hosts[0].wait_for_event("instance.started");
    let mut locker = lock_out_writers(&rig.site);
    rig.hosts[0].wait_for_event("database.lost");
    rig.hosts[0].daemon().take().unwrap().stop();
    locker.wait().unwrap();
}

fn a_full_disk_under_the_database_is_an_outage_like_another(db: Db) {
    let rig = Rig::new(if db == Db::Sqlite { Kind::Sqlite } else { Kind::Postgres });
    let host = &rig.hosts[0];
    host.boot();
    host.wait_for_event("run.succeeded");
    let filler = rig.namespace.fill(DATABASE_DISK);
    host.wait_for_event("database.lost");
    drop(filler);
    host.wait_for_event("database.recovered");
    rig.conclude(true);
}
on_both_databases!(a_full_disk_under_the_database_is_an_outage_like_another);

#[test]
fn a_daemon_starts_with_its_state_folder_and_log_on_full_disks_and_catches_up() {
    let rig = Rig::new(Kind::Sqlite);
    let host = &rig.hosts[0];
    host.boot();
    host.wait_for_event("run.succeeded");
    let mut fillers = Vec::new();
    host.replace_daemon(|daemon| {
        daemon.stop();
        fillers.extend([STATE, LOG].map(|disk| host.namespace.fill(disk)));
    });
    let held = "select count(*) > 0 from lancio_runs where ended_at is null and attempt > 0 and seconds_ago > 4";
    wait_until("a run that cannot begin", || rig.site.sql(held) == "1");
    drop(fillers);
    rig.conclude(true);
}
