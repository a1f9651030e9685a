//! Two state folders with one `host-id`.

use crate::cluster::{LEASE, instances, join, wait_for_shares};
use crate::support::*;

fn clone_folder(site: &Site, from: &str, to: &str) {
    let folders = [from, to].map(|host| format!("state-{host}"));
    Ran::of(site.program("cp").arg("-a").args(folders)).succeeded();
}

/// The clone has no journal of the open run, and so would begin it again, or call it lost.
fn the_later_one_is_refused(site: &Site, from_another_boot: bool) {
    let first = join(site, "a");
    site.wait_for_event("instance.started");
    first.stop();
    clone_folder(site, "a", "b");
    let _a = join(site, "a");
    site.wait_for_events("instance.started", 2);
    let on_a = |command| Ran::of(site.command(command).env("LANCIO_STATE_DIR", "state-a"));
    on_a("trigger long").succeeded();
    site.held("gate");
    if from_another_boot {
        site.sql("update lancio_stored_runs set boot = 'other'; update lancio_stored_daemons set place = 'other'");
    }

    assert_eq!(join(site, "b").wait().code(), Some(2));
    let refusal = site.wait_for_event("daemon.failed");
    for part in ["on a", "host-id", "remove the whole folder", "state-b"] {
        assert_contains(text(&refusal["message"]), part);
    }
    site.open("gate");
    site.wait_for_event("run.succeeded");
    assert_eq!(site.lines("gate.pids").len(), 1);
    assert_contains(&on_a("history").succeeded(), "succeeded");
}

fn config(top: &str) -> String {
    format!("heartbeat = '1s'\n{top}\n{}", job("long", "./hold gate", ""))
}

#[test]
fn a_clone_is_refused_in_a_cluster_and_outside_one() {
    let cluster = config(LEASE).replace("'1s'", "'1h'");
    the_later_one_is_refused(&Site::on(Db::Postgres, &cluster), true);
    the_later_one_is_refused(&Site::on(Db::Postgres, &config("")), false);
}

#[test]
fn a_clone_is_refused_by_a_daemon_with_no_connection_to_show() {
    let rare = config("close_database = true").replace("'1s'", "'1h'");
    the_later_one_is_refused(&Site::on(Db::Postgres, &rare), true);
    the_later_one_is_refused(&Site::new(&config("database = 'shared.db'")), false);
}

#[test]
fn a_restart_a_reboot_and_a_second_node_on_the_folder_are_let_in() {
    let site = Site::on(Db::Postgres, &[LEASE, &instances(2)].concat());
    let node = |id| site.start_with(&format!("run --instance {id}"));
    let (first, _second) = (node(0), node(1));
    wait_for_shares(&site, &[1, 1]);
    first.kill();
    node(0).kill();
    site.sql("update lancio_stored_daemons set place = 'an earlier boot'");
    let _first = node(0);
    wait_for_shares(&site, &[1, 1]);
    assert_eq!(site.sql("select count(*) from lancio_stored_daemons"), "2");
    assert_eq!(site.events("daemon.failed").len() + site.events("database.lost").len(), 0);
}

#[test]
fn a_heartbeat_that_lands_after_its_daemon_has_died_keeps_no_other_out() {
    let site = Site::on(Db::Postgres, &config("").replace("'1s'", "'2s'"));
    site.start().kill();
    site.sql("update lancio_stored_daemons set place = 'an earlier boot'");
    let _next = site.spawn(&mut site.command("run"));
    site.wait_for_event("host.checking");
    site.sql(
        "update lancio_stored_daemons set seen = extract(epoch from clock_timestamp()) * 1000000
         where place = 'an earlier boot'",
    );
    site.wait_for_events("daemon.ready", 2);
    assert_eq!(site.events("daemon.failed").len(), 0);
}

#[test]
fn a_long_wait_to_tell_is_one_trouble_that_says_so() {
    let site = Site::on(Db::Postgres, &(config("cluster = true\nlease = '1m'") + NOTED_ALERTS));
    let before = site.spawn(&mut site.command("run"));
    site.wait_for_event("instance.started");
    before.signal(Signal::STOP);
    // As after a power cut: its connections linger, and its folder knows nothing of it.
    let copy = "mv lancio-state before; cp -a before lancio-state";
    Ran::of(site.program("sh").args(["-ec", copy])).succeeded();
    let _after = site.spawn(&mut site.command("run"));
    site.wait_for_trouble("long", "which has this host's id, is still alive");
    before.kill();
    site.wait_for_all_clear("long");
}

#[test]
fn a_machine_that_was_taken_for_dead_is_the_later_one_when_it_wakes() {
    let site = Site::on(Db::Postgres, &config(LEASE));
    let mut a = join(&site, "a");
    site.wait_for_event("instance.started");
    a.signal(Signal::STOP);
    clone_folder(&site, "a", "b");
    let mut b = join(&site, "b");
    site.wait_for_events("instance.started", 2);
    a.signal(Signal::CONT);
    assert_eq!(a.wait().code(), Some(2));
    assert!(b.is_running());
}
