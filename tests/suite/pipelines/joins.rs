//! A step never runs on parents from different windows.

use super::*;
use crate::cluster::{instances, join, wait_for_shares};

fn diamond(header: &str) -> String {
    let steps = [
        step("root", "at = '02:00'"),
        step("fast", "after = 'root'; instance = 1"),
        step("slow", "after = 'root'; instance = 2"),
        step("join", "after = ['fast', 'slow']"),
        step("last", "after = 'join'; instance = 1"),
    ];
    format!("{header}{}{}", instances(3), steps.concat())
}

fn a_failed_night_leaves_no_join_out_of_phase_and_can_be_resumed(
    site: &Site,
    go_to: impl Fn(&str),
) {
    site.write("broken-fast", "");
    go_to("11T02:00");
    let window = site.wait_for_window("root", "failed");
    assert_eq!(
        outcomes(&window),
        "root succeeded, fast failed, slow succeeded, join skipped, last skipped"
    );
    let failed = &site.history("fast")[0]["run"];
    assert_eq!(
        site.history("join")[0]["reason"],
        format!("its parent fast failed in run {failed}")
    );

    let why = |job| site.explanation(job);
    assert!(
        text(&why("fast")["detail"])
            .starts_with(&format!("its last run, {failed}, failed with exit code 1"))
    );
    assert_eq!(why("last")["reason"], "parent_failed");
    assert_contains(
        text(&why("last")["detail"]),
        &format!("comes after fast, which failed in run {failed}"),
    );
    assert_eq!(site.job_status("last")["state"], "blocked");

    site.remove("broken-fast");
    site.write("hold-slow", "");
    go_to("12T02:00");
    site.wait_for_runs("fast", 2);
    site.wait_to_run("slow", 2);
    assert_contains(text(&why("last")["detail"]), "slow: it is running");
    site.remove("hold-slow");
    site.wait_for_window("root", "succeeded");
    assert_eq!(site.ran("join"), ["12 FAST=12 ROOT=12 SLOW=12"]);

    let resumed = site.lancio("trigger fast --for 2027-01-11 --wait-all");
    assert_contains(&resumed.exited(0), "join and last will follow");
    assert_eq!(site.ran("last")[1..], ["11 FAST=11 JOIN=11 ROOT=11 SLOW=11"]);
    let windows = site.json("pipeline last --last 3")["windows"].clone();
    assert_eq!(
        column(windows.as_array().unwrap(), "outcome"),
        json!(["succeeded", "succeeded", "none"])
    );
}

fn on_one_host(db: Db) {
    let site = site(db, &diamond(""));
    let daemon = site.start();
    a_failed_night_leaves_no_join_out_of_phase_and_can_be_resumed(&site, |time| {
        site.go_to(&daemon, time)
    });
}

#[test]
fn in_a_cluster() {
    let site = site(Db::Postgres, &diamond("cluster = true\n"));
    let nodes = ["a", "b", "c"].map(|host| join(&site, host));
    wait_for_shares(&site, &[1, 1, 1]);
    a_failed_night_leaves_no_join_out_of_phase_and_can_be_resumed(&site, |time| {
        for node in &nodes {
            site.go_to(node, time);
        }
    });
}

fn a_join_follows_again_only_when_each_parent_has_run_anew(db: Db) {
    let site = site(
        db,
        &[step("a", "at = '02:00'"), step("b", "at = '02:00'"), step("join", "after = ['a', 'b']")]
            .concat(),
    );
    let daemon = site.start();
    site.go_to(&daemon, "11T02:00");
    site.wait_for_window("join", "succeeded");
    site.go_to(&daemon, "11T15:00");
    assert_contains(&site.lancio("trigger a --wait-all").exited(0), "join follows only once");

    site.write("hold-a", "");
    site.go_to(&daemon, "12T02:00");
    site.wait_for_runs("b", 2);
    site.remove("hold-a");
    site.wait_for_window("join", "succeeded");
    assert_eq!(site.ran("join"), ["11 A=11 B=11", "12 A=12 B=12"]);

    site.lancio("trigger b --wait-all").succeeded();
    assert_contains(&site.lancio("trigger a --wait-all").exited(0), "join will follow");
    assert_eq!(site.ran("join").len(), 3);
}

fn each_caught_up_occurrence_reaches_the_step_or_merges_there(db: Db) {
    let jobs = [
        step("each", "at = '02:00'; missed = 'all'"),
        step("after-each", "after = 'each'"),
        job("once", "true", "at = '02:00'"),
        step("after-once", "after = 'once'"),
    ];
    let site = site(db, &jobs.concat());
    let daemon = site.start();
    site.write("hold-after-each", "");
    site.write("hold-after-once", "");
    site.go_to(&daemon, "20T03:00");
    site.wait_for_runs("each", 10);
    for (day, runs) in [("21T03:00", 2), ("22T03:00", 3)] {
        site.wait_to_run("after-once", 1);
        site.go_to(&daemon, day);
        // Or the next day could come before the daemon has seen this run end.
        wait_until("the run's end in the log", || {
            site.events("run.succeeded").iter().filter(|it| it["job"] == "once").count() == runs
        });
    }
    site.remove("hold-after-each");
    site.remove("hold-after-once");

    let days: Vec<_> = (11..=22).map(|day| format!("{day} EACH={day}")).collect();
    assert_eq!(site.wait_to_run("after-each", 12), days);
    let merged = site.wait_for_runs("after-once", 2);
    assert_eq!(column(&merged, "from"), json!([moment("10T02:00"), moment("20T02:00")]));
    assert_eq!(column(&merged, "to"), json!([moment("20T02:00"), moment("22T02:00")]));
}

on_both_databases!(
    on_one_host,
    a_join_follows_again_only_when_each_parent_has_run_anew,
    each_caught_up_occurrence_reaches_the_step_or_merges_there,
);

#[test]
fn parents_on_other_schedules_pair_by_their_nearest_or_latest_occurrence() {
    let jobs = [
        step("hourly", "cron = '20 * * * *'"),
        step("late", "at = '23:50'"),
        step("early", "at = '00:10'"),
        step("join", "after = ['hourly', 'late', 'early']"),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    assert_contains(
        &site.lancio("check").succeeded(),
        "join: late leads, and its run for Sun 2027-01-10 23:50:00 goes with \
         hourly for Sun 2027-01-10 23:20:00 and early for Mon 2027-01-11 00:10:00.",
    );
    let daemon = site.start();
    site.write("broken-hourly", "");
    site.go_to(&daemon, "10T23:50");
    site.wait_for_runs("hourly", 1);
    site.wait_for_runs("late", 1);
    site.go_to(&daemon, "11T00:10");
    site.wait_for_runs("early", 1);
    assert_contains(text(&site.explanation("join")["detail"]), "hourly: its last run");

    // A later success counts too.
    site.remove("broken-hourly");
    site.go_to(&daemon, "11T00:20");
    assert_eq!(site.wait_to_run("join", 1), ["10 EARLY=11 HOURLY=11 LATE=10"]);
}

#[test]
fn a_parent_without_a_schedule_must_have_succeeded_since_the_step_last_ran() {
    let jobs = [
        step("approval", ""),
        step("nightly", "at = '02:00'"),
        step("join", "after = ['approval', 'nightly']"),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    let daemon = site.start();
    site.lancio("trigger approval --wait-all").succeeded();
    site.go_to(&daemon, "11T02:00");
    site.wait_for_runs("join", 1);
    for (day, runs) in [("12T02:00", 2), ("13T02:00", 3)] {
        site.go_to(&daemon, day);
        site.wait_for_runs("nightly", runs);
    }
    assert_contains(
        text(&site.explanation("join")["detail"]),
        "waits for a new success of approval",
    );
    site.lancio("trigger approval").succeeded();
    assert_eq!(
        site.wait_to_run("join", 3),
        ["11 APPROVAL=10 NIGHTLY=11", "12 APPROVAL=13 NIGHTLY=12", "13 APPROVAL=13 NIGHTLY=13"]
    );
}

#[test]
fn a_join_waits_for_a_rerun_that_is_still_on_its_way_down_another_branch() {
    let jobs = [
        step("root", "at = '02:00'"),
        step("short", "after = 'root'"),
        step("long", "after = 'root'"),
        step("longer", "after = 'long'"),
        step("join", "after = ['short', 'longer']"),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    let daemon = site.start();
    site.write("broken-short", "");
    site.go_to(&daemon, "11T02:00");
    site.wait_for_window("root", "failed");

    site.remove("broken-short");
    site.write("hold-long", "");
    site.lancio("trigger root").succeeded();
    site.wait_for_runs("short", 2);
    assert_contains(text(&site.explanation("join")["detail"]), "long: it is running");
    site.remove("hold-long");
    site.wait_for_window("root", "succeeded");
    let order: Vec<_> =
        site.lines("ran").iter().rev().take(2).map(|line| line[..4].to_owned()).collect();
    assert_eq!((order, site.ran("join").len()), (vec!["join".into(), "long".into()], 1));
}

#[test]
fn a_leader_that_has_merged_its_windows_hides_no_failure_of_another_parent() {
    let jobs = [
        job("root", "true", "at = '02:00'"),
        job("slow", "true", "after = 'root'; instance = 1"),
        job("fast", "test $LANCIO_DATE != 2027-01-13", "after = 'root'"),
        step("join", "after = ['slow', 'fast']"),
    ];
    let site = site(Db::Sqlite, &(instances(2) + &jobs.concat()));
    let daemon = site.start();
    site.lancio("stop 1").succeeded();
    for night in 1..=5 {
        site.go_to(&daemon, &format!("1{night}T02:00"));
        site.wait_for_runs("fast", night);
    }
    site.lancio("start 1").succeeded();
    site.wait_to_run("join", 2);
    assert_eq!(column(&site.history("slow"), "from"), json!([moment("10T02:00")]));
    let mut rows = site.history("join");
    rows.sort_by_key(|row| text(&row["to"]).to_owned());
    assert_eq!(column(&rows, "from"), json!(["10T02:00", "12T02:00", "13T02:00"].map(moment)));
    assert_eq!(column(&rows, "outcome")[1], "skipped");
    site.lancio("trigger fast --for 2027-01-13 --wait-all").exited(1);
}

#[test]
fn a_step_that_is_behind_loses_no_output() {
    let jobs = [step("a", "at = '02:00'"), step("b", "after = 'a'; instance = 1")];
    let site = site(Db::Sqlite, &(instances(2) + &jobs.concat()));
    let daemon = site.start();
    site.lancio("stop 1").succeeded();
    for night in 1..=3 {
        site.go_to(&daemon, &format!("1{night}T02:00"));
        site.wait_for_runs("a", night);
    }
    site.lancio("start 1").succeeded();
    assert_eq!(site.wait_to_run("b", 3), ["11 A=11", "12 A=12", "13 A=13"]);
}

#[test]
fn a_join_of_very_many_parents_follows_the_last_and_notices_a_failure() {
    let names: Vec<_> = (10..40).map(|number| format!("p{number}")).collect();
    let parent = |name: &String| job(name, "test ! -e broken-$LANCIO_JOB", "after = 'root'");
    let parents = names.iter().map(parent).collect::<Vec<_>>().concat();
    let (root, join) = (step("root", "at = '02:00'"), step("join", &format!("after = {names:?}")));
    let site = site(Db::Sqlite, &[root, parents, join].concat());
    let daemon = site.start();
    site.go_to(&daemon, "11T02:00");
    site.wait_for_window("root", "succeeded");
    site.write("broken-p20", "");
    site.go_to(&daemon, "12T02:00");
    site.wait_for_window("root", "failed");
    site.remove("broken-p20");
    site.lancio("trigger p20 --wait-all").succeeded();
    assert_eq!(site.ran("join"), ["11 ROOT=11", "12 ROOT=12"]);
}
