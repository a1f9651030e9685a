//! The nodes of a cluster must agree on every key of a job.

use crate::cluster::{LEASE, instances, join};
use crate::support::*;

#[test]
fn a_job_whose_command_differs_is_left_alone_until_the_reload() {
    let config = |word: &str| {
        let changed = job("changed", &format!("echo {word} >> words"), "every = '1s'");
        [LEASE, &changed, &job("same", "true", "every = '1s'; env.PASSWORD = 'swordfish'")].concat()
    };
    let mut site = Site::on(Db::Postgres, &config("old"));
    let a = join(&site, "a");
    site.wait_for_runs("changed", 1);
    site.configure(&config("new"));
    site.env.push(("TZ", "Asia/Tokyo".into()));
    let _b = join(&site, "b");
    assert_eq!(site.wait_for_event("config.disagrees")["job"], "changed");
    let before = site.history("changed").len();
    site.wait_for_runs("same", site.history("same").len() + 2);
    assert_eq!(site.history("changed").len(), before);
    assert!(!site.sql("select * from lancio_stored_jobs").contains("swordfish"));

    a.signal(Signal::HUP);
    wait_until("the new command", || site.read("words").ends_with("new\n"));
}

#[test]
fn another_host_names_the_node_that_leaves_a_job_alone() {
    let config = |word| [LEASE, &job("changed", word, "every = '1s'")].concat();
    let site = Site::on(Db::Postgres, &config("true"));
    let _a = join(&site, "a");
    site.wait_for_runs("changed", 1);
    let other = Site::with_database(site.database.clone(), &config("echo"));
    let _b = join(&other, "b");
    wait_until("the cause", || other.lancio("health").stdout.contains("a does not start changed"));
    assert_eq!(other.json("why changed")["reason"], "blocked");
}

#[test]
fn a_row_that_the_first_release_has_rewritten_agrees_as_it_did_there() {
    let config = |command, keys| [LEASE, &job("sync", command, keys)].concat();
    let site = Site::on(Db::Postgres, &config("true", ""));
    let _a = join(&site, "a");
    site.wait_for_event("instance.started");
    site.configure(&config("false", "enabled = false"));
    let b = join(&site, "b");
    site.wait_for_events("daemon.ready", 2);
    b.stop();
    site.configure(&config("true", ""));
    assert_contains(&site.lancio("trigger sync").exited(1), "disagrees");

    site.sql("update lancio_stored_jobs set enabled = 1; update lancio_stored_instances set epoch = epoch + 1");
    site.lancio("trigger sync").succeeded();
    assert_eq!(site.wait_for_runs("sync", 1)[0]["outcome"], "succeeded");
}

#[test]
fn outside_a_cluster_a_node_runs_its_instance_as_it_loaded_it() {
    let config = |word: &str| instances(2) + &job("sync", &format!("echo {word}"), "instance = 1");
    let site = Site::new(&config("old"));
    let (first, second) =
        (site.start_with("run --instance 0"), site.start_with("run --instance 1"));
    site.configure(&config("new"));
    first.stop();
    let _first = site.start_with("run --instance 0");
    assert_eq!(site.lancio("trigger sync --wait").succeeded(), "old\n");
    second.stop();
    let _second = site.start_with("run --instance 1");
    assert_eq!(site.lancio("trigger sync --wait").succeeded(), "new\n");
}

#[test]
fn a_node_whose_clock_is_behind_is_not_said_to_leave_a_job_alone() {
    let config = [LEASE, &job("rare", "true", "every = '10m'")].concat();
    let site = Site::on(Db::Postgres, &config).with_clock("2026-03-02T10:01:00Z");
    let _a = join(&site, "a");
    site.wait_for_event("instance.started");
    site.lancio("trigger rare --wait").succeeded();

    let other = Site::with_database(site.database.clone(), &format!("history = '9d'\n{config}"));
    let health = other.lancio("health").stdout;
    assert!(!health.is_empty() && !health.contains("does not start"), "{health}");
}
