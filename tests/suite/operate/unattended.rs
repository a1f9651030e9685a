//! Commands for a job whose instance no daemon runs.

use std::process::Stdio;

use super::*;
use crate::cluster::{LEASE, join, wait_for_shares};

/// Returns once the trigger has been answered.
fn wait_in_background(site: &Site, job: &str) -> Daemon {
    let given = site.answers().len();
    let errors = std::fs::File::create(site.path("errors")).unwrap();
    let mut command = site.command(&format!("trigger {job} --wait"));
    let waiting = Daemon(command.stdout(Stdio::null()).stderr(errors).spawn().unwrap());
    wait_until("the trigger", || site.answers().len() > given);
    waiting
}

#[test]
fn the_answer_says_so_and_the_wait_ends() {
    let site = Site::new(&[TWO_INSTANCES, &job("sync", "./hold gate", "")].concat());
    let _five = site.start_with("run istanza_05");
    assert_eq!(
        site.order("trigger sync"),
        "no daemon runs instance 0: sync will run once one does"
    );
    assert_eq!(site.order("cancel sync"), "sync no longer waits to run; no daemon runs instance 0");
    assert_contains(
        &site.lancio("trigger sync --wait").exited(1),
        "error: no daemon runs instance 0",
    );

    let zero = site.start_with("run istanza_00");
    site.held("gate");
    let mut waiting = wait_in_background(&site, "sync");
    assert_contains(&site.answers().pop().unwrap(), "will run again after its present run");
    zero.kill();
    assert_eq!(waiting.wait().code(), Some(1));
    assert_contains(&site.read("errors"), "error: no daemon runs instance 0");
    assert_contains(&site.order("cancel sync"), "sync will be stopped once one does");
}

#[test]
fn on_a_stopped_instance_the_wait_lasts_until_it_is_started() {
    let jobs = [job("sync", "true", ""), job("unrun", "true", "instance = 5")].concat();
    let site = Site::new(&["instance = [{ id = 0 }, { id = 1 }, { id = 5 }]\n", &jobs].concat());
    let _daemon = site.start_with("run --instance 0 --instance 1");
    site.order("stop 0");
    let mut waiting = wait_in_background(&site, "sync");
    // A later wait, for an instance that does lack a daemon, has given up by then.
    site.lancio("trigger unrun --wait").exited(1);
    assert!(waiting.is_running());
    site.order("start 0");
    assert_eq!(waiting.wait().code(), Some(0));
}

#[test]
fn in_a_cluster_the_wait_outlasts_a_takeover_but_not_the_last_node_that_may_run_it() {
    let instances = "instance = [{ id = 0, nodes = ['a', 'b'] }, { id = 5, nodes = ['c'] }]\n";
    let site = Site::on(Db::Postgres, &[LEASE, instances, &job("sync", "true", "")].concat());
    let (a, _c) = (join(&site, "a"), join(&site, "c"));
    wait_for_shares(&site, &[1, 1]);
    let b = join(&site, "b");
    wait_for_shares(&site, &[0, 1, 1]);

    a.kill();
    assert_eq!(site.json("trigger sync --wait")["node"], "b");

    site.order("off");
    let mut waiting = wait_in_background(&site, "sync");
    b.stop();
    assert_eq!(waiting.wait().code(), Some(1));
    assert_contains(&site.read("errors"), "error: no daemon runs instance 0");
    assert_contains(&site.order("trigger sync"), "no daemon runs instance 0");
}

#[test]
fn the_wait_ends_when_the_run_s_host_goes_silent() {
    let site = Site::on(Db::Postgres, &[LEASE, &job("sync", "./hold gate", "")].concat());
    let b = join(&site, "b");
    wait_for_shares(&site, &[1]);
    let _a = join(&site, "a");
    wait_for_shares(&site, &[0, 1]);
    let mut waiting = wait_in_background(&site, "sync");
    site.held("gate");
    b.kill();
    assert_eq!(waiting.wait().code(), Some(1));
    assert_contains(&site.read("errors"), "cannot be seen");
}
