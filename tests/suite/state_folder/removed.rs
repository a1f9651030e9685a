//! Absence is evidence only in the folder that was there.

use super::*;
use crate::store_faults::OpenTransaction;

/// One slot, and a job that is due again at once unless its run is known to be open.
fn site_on(db: Db) -> Site {
    let sync = job("sync", "echo before; ./hold gate; echo after; exit 3", AT_ONCE);
    let behind = job("behind", "test -e gate.open", AT_ONCE);
    Site::on(
        db,
        &["heartbeat = '1s'\n[[instance]]\nid = 0\n", &sync, &behind, NOTED_ALERTS].concat(),
    )
}

#[track_caller]
fn assert_it_ran_once_and_alone(site: &Site, outcome: &str) {
    assert_eq!(site.wait_for_runs("behind", 1)[0]["outcome"], "succeeded");
    assert_eq!(column(&site.history("sync"), "outcome"), json!([outcome]));
    assert_eq!(site.lines("gate.pids").len(), 1);
}

fn a_run_outlives_a_removal_between_two_daemons(db: Db) {
    // The last is a removal that is still under way, and has left no trace of the run.
    let of_the_run = format!("{COMPANY}/runs/1 {COMPANY}/pipes/* {COMPANY}/output/*");
    let (journal, host_id) = (format!("{COMPANY}/runs/1"), "lancio-state/host-id");
    for removed in ["lancio-state", COMPANY, &journal, host_id, &of_the_run] {
        let site = site_on(db);
        let mut daemon = site.start();
        site.held("gate");
        site.wait_for_event("run.started");
        wait_until("its output", || site.lancio("logs sync").stdout == "before\n");
        daemon.signal(Signal::QUIT);
        daemon.wait();
        sh(&site, &format!("rm -r {removed}"));

        let _daemon = site.start();
        site.wait_for_event("run.reattached");
        site.open("gate");
        assert_it_ran_once_and_alone(&site, "failed");
    }
}
on_both_databases!(a_run_outlives_a_removal_between_two_daemons);

#[test]
fn a_command_that_makes_the_folder_anew_hides_no_run_from_the_next_daemon() {
    let site = site_on(Db::Sqlite);
    let daemon = site.start();
    site.held("gate");
    daemon.kill();
    sh(&site, "mv lancio-state gone && rm -r gone");
    site.lancio("on").succeeded();

    let _daemon = site.start();
    site.wait_for_event("run.reattached");
    site.open("gate");
    assert_it_ran_once_and_alone(&site, "failed");
}

#[test]
fn a_run_that_a_new_daemon_has_found_is_not_begun_again_if_its_journal_goes_just_then() {
    remove_during_the_first_step(&format!("mv {COMPANY} gone && rm -r gone"));
    remove_during_the_first_step(&format!("rm {COMPANY}/runs/1"));
}

fn remove_during_the_first_step(removal: &str) {
    let lane = |more: &str| {
        let sync = job("sync", "./hold gate; exit 3", AT_ONCE);
        ["heartbeat = '1h'\n[[instance]]\nid = 0\nconcurrency = 2\n", &sync, more].concat()
    };
    let site = Site::on(Db::Postgres, &lane(""));
    let daemon = site.start();
    site.held("gate");
    daemon.kill();

    // The new job's start keeps the instance in its first step, after it has read the journal.
    site.configure(&lane(&job("new", "true", AT_ONCE)));
    site.sql(
        "create function wait() returns trigger language plpgsql
             as 'begin perform pg_advisory_xact_lock(4711); return new; end';
         create trigger wait before insert on lancio_stored_runs for each row execute function wait()",
    );
    let lock = OpenTransaction::after(&site, "begin; select pg_advisory_xact_lock(4711)");
    let _daemon = site.spawn(&mut site.command("run"));
    let waiting = "select count(*) from pg_stat_activity
                   where datname = current_database() and wait_event = 'advisory'";
    wait_until("the start to wait", || site.sql(waiting) == "1");
    sh(&site, removal);
    drop(lock);

    site.wait_for_runs("new", 1);
    site.open("gate");
    assert_eq!(site.wait_for_runs("sync", 1)[0]["exit_code"], 3);
    assert_eq!(site.events("run.reattached").len(), 1);
    assert_eq!(site.lines("gate.pids").len(), 1);
}

#[test]
fn a_run_that_ended_before_the_removal_is_lost_and_not_begun_again() {
    let files = format!("find {COMPANY} ! -type d -delete");
    for removal in [format!("rm -r {COMPANY}"), files] {
        let site = site_on(Db::Sqlite);
        let daemon = site.start();
        site.held("gate");
        daemon.kill();
        site.open("gate");
        site.wait_for_runs("sync", 1);
        wait_until("its shim to go", || site.shims().is_empty());
        sh(&site, &removal);
        let _daemon = site.start();
        assert_it_ran_once_and_alone(&site, "lost");
    }
}

#[test]
fn a_run_that_has_lost_its_shim_too_still_keeps_its_slot_and_can_be_cancelled() {
    let site = site_on(Db::Sqlite);
    let daemon = site.start();
    let pid = site.held("gate");
    site.kill_lancio(daemon);
    sh(&site, &format!("rm -r {COMPANY}"));
    let _daemon = site.start();
    site.wait_for_event("run.reattached");
    assert_eq!(site.history("behind").len(), 0);
    site.lancio("cancel sync").succeeded();
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "cancelled");
    assert!(!is_alive(pid));
}

fn a_folder_that_goes_under_the_daemon_is_made_anew_and_that_is_said_once(db: Db) {
    for harm in [
        "mv lancio-state moved",
        &format!("mv {COMPANY} gone && rm -r gone"),
        &format!("rm -r {COMPANY}/pipes"),
        "rm lancio-state/host-id",
    ] {
        let site = site_on(db);
        let daemon = site.start();
        site.held("gate");
        wait_until("its output", || site.lancio("logs sync").stdout == "before\n");
        sh(&site, harm);
        assert_contains(&site.lancio("run").exited(2), "pid");

        assert_eq!(site.wait_for_event("folder.remade")["critical"], true);
        wait_until("the alert", || site.noted_alerts("critical").concat().contains("made anew"));
        wait_until("health", || site.lancio("health").code == 0);
        assert_contains(&site.lancio("run").exited(2), "already run");
        site.open("gate");
        assert_it_ran_once_and_alone(&site, "failed");
        assert_eq!(site.lancio("logs sync").succeeded(), "before\nafter\n", "{harm}");
        site.lancio("trigger behind --wait").succeeded();
        assert_eq!(site.events("folder.remade").len(), 1);
        wait_until("one thread alone to answer `health`", || {
            daemon.threads("comm").iter().filter(|name| name.trim() == "problems").count() == 1
        });
    }
}
on_both_databases!(a_folder_that_goes_under_the_daemon_is_made_anew_and_that_is_said_once);

#[test]
fn another_company_that_makes_the_folder_anew_keeps_the_host_s_id() {
    let site = site_on(Db::Sqlite);
    site.write("other.toml", "company = 'other'\n".to_owned() + &job("idle", "true", AT_ONCE));
    let daemon = site.start();
    site.held("gate");
    let id = site.read("lancio-state/host-id");
    daemon.kill();
    sh(&site, "mv lancio-state gone && rm -r gone");
    site.lancio("--config other.toml on").succeeded();
    assert_eq!(site.read("lancio-state/host-id"), id);
}

#[test]
fn a_restore_waits_for_a_run_of_a_fresh_beginning_even_if_its_folder_is_moved_away() {
    let site = site_on(Db::Sqlite);
    site.open("gate");
    let daemon = site.start();
    site.wait_for_runs("behind", 1);
    daemon.stop();
    site.lancio("backup saved").succeeded();
    wait_until("its shims to go", || site.shims().is_empty());
    sh(&site, "rm -r lancio-state gate.*");

    let daemon = site.start();
    site.held("gate");
    daemon.kill();
    assert_contains(&site.lancio("restore saved").exited(2), "sync is running");
    sh(&site, "mv lancio-state moved");
    assert_contains(&site.lancio("restore saved").exited(2), "sync is running");
    site.open("gate");
    wait_until("the restore", || site.lancio("restore saved").code == 0);
}
