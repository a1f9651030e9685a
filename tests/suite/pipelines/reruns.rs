//! Extra runs beside the regular ones.

use super::*;
use crate::cluster::instances;

#[test]
fn a_success_for_another_window_leaves_a_failure_standing() {
    let alert = "[[alert]]\ncommand = 'echo $LANCIO_ALERT >> alerts'\n";
    let site = site(Db::Sqlite, &format!("{alert}{}", step("a", "at = '02:00'")));
    let daemon = site.start();
    site.write("broken-a", "");
    site.go_to(&daemon, "11T02:00");
    wait_until("the alert", || site.lines("alerts").len() == 1);
    site.remove("broken-a");
    site.lancio("trigger a --for 2027-01-05 --wait").succeeded();
    assert_contains(text(&site.explanation("a")["detail"]), "failed with exit code 1");
    let mending = &site.json("trigger a --for 2027-01-11 --wait")["run"];
    wait_until("the all-clear", || site.lines("alerts").len() == 2);
    assert!(!text(&site.explanation("a")["detail"]).contains("failed"), "run {mending} mended it");
}

#[test]
fn a_rerun_is_followed_while_the_step_waits_to_retry() {
    let jobs =
        [step("a", "at = '02:00'"), step("b", "after = 'a'; retries = 1; retry_delay = '1h'")];
    let site = site(Db::Sqlite, &jobs.concat());
    let daemon = site.start();
    site.write("broken-b", "");
    site.lancio("trigger a --for 2027-01-05").succeeded();
    site.wait_for_runs("b", 1);
    site.lancio("trigger a --for 2027-01-05 --wait").succeeded();
    site.go_to(&daemon, "10T13:30");
    assert_eq!(column(&site.wait_for_runs("b", 3), "attempt"), json!([1, 2, 1]));
}

#[test]
fn an_extra_run_of_a_step_replaces_no_window_that_it_owes() {
    let jobs = [step("a", "at = '02:00'"), step("b", "after = 'a'"), step("c", "after = 'b'")];
    let site = site(Db::Sqlite, &jobs.concat());
    let daemon = site.start();
    site.write("hold-a", "");
    site.go_to(&daemon, "11T02:00");
    site.wait_to_run("a", 1);
    site.lancio("off").succeeded();
    site.remove("hold-a");
    site.wait_for_runs("a", 1);
    site.lancio("trigger b --now --only --for 2027-01-11 --wait").succeeded();
    site.lancio("on").succeeded();
    assert_eq!(site.wait_to_run("c", 1), ["11 A=11 B=11"]);
}

#[test]
fn a_step_with_a_parameter_of_its_own_still_has_its_parents() {
    for schedule in ["at = '02:00'", ""] {
        let load = step(
            "load",
            "after = 'a'; params.mode = { choices = ['new', 'all'], default = 'new' }",
        );
        let site = site(Db::Sqlite, &(step("a", schedule) + &load));
        let _daemon = site.start();
        site.lancio("trigger a --wait-all").succeeded();
        site.lancio("trigger load mode=all --wait").succeeded();
        assert_eq!(site.ran("load"), ["10 A=10"; 2]);
    }
}

#[test]
fn a_cleanup_gets_the_outputs_of_a_job_that_ended_after_the_failure() {
    let jobs = [
        step("root", "at = '02:00'"),
        step("quick", "after = 'root'"),
        step("late", "after = 'root'; instance = 1"),
        step("join", "after = ['quick', 'late']"),
        step("cleanup", "after = 'join'; when = 'always'"),
    ];
    let site = site(Db::Sqlite, &(instances(2) + &jobs.concat()));
    let daemon = site.start();
    site.write("broken-quick", "");
    site.write("hold-late", "");
    site.go_to(&daemon, "11T02:00");
    wait_until("the skip", || site.history("join").len() == 1);
    site.remove("hold-late");
    assert_eq!(site.wait_to_run("cleanup", 1), ["11 LATE=11 ROOT=11"]);
}

#[test]
fn a_request_that_cannot_be_read_holds_up_only_its_job() {
    let site = site(Db::Sqlite, &[step("a", "at = '02:00'"), step("b", "")].concat());
    let daemon = site.start();
    site.lancio("off").succeeded();
    site.lancio("trigger a --for 2027-01-05").succeeded();
    daemon.stop();
    site.sql("update lancio_stored_requests set request = '{'");
    let _daemon = site.start();
    site.lancio("on").succeeded();
    site.lancio("trigger b --wait").succeeded();
    wait_until("its name", || site.lancio("health").stdout.contains("a cannot start"));
    site.sql("delete from lancio_stored_requests");
    wait_until("health", || site.lancio("health").code == 0);
}

#[test]
fn a_parameter_of_one_branch_reaches_the_joins_after_it() {
    let jobs = [
        step("root", "at = '02:00'"),
        step("a", "after = 'root'; params.mode = { choices = ['x', 'y'], default = 'x' }"),
        step("b", "after = 'root'"),
        step("join", "after = ['b', 'a']"),
        step("last", "after = ['join', 'b']"),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    let _daemon = site.start();
    site.lancio("trigger root --wait-all").succeeded();
    site.lancio("trigger a mode=y --wait-all").succeeded();
    assert_eq!(site.wait_for_runs("last", 2)[1]["params"], json!({"mode": "y"}));
    assert_eq!(site.json("pipeline a mode=y")["windows"][0]["outcome"], "succeeded");
}

#[test]
fn a_clean_up_gets_no_outputs_of_a_success_that_was_undone() {
    let jobs = [
        step("a", "at = '02:00'"),
        step("b", "after = 'a'"),
        step("c", "after = 'b'; when = 'always'"),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    let _daemon = site.start();
    site.lancio("trigger a --wait-all").succeeded();
    site.write("broken-a", "");
    site.lancio("trigger a --wait-all").exited(1);
    assert_eq!(site.wait_to_run("c", 2), ["10 A=10 B=10", "10"]);
}

#[test]
fn why_names_the_command_that_makes_up_for_a_failure() {
    let keys = "at = '02:00'; params.shop = { pattern = '[a-z ]+', default = 'roma' }";
    let site = site(Db::Sqlite, &(step("a", keys) + &step("b", "after = 'a'")));
    let daemon = site.start();
    site.write("broken-a", "");
    site.lancio("trigger a shop=bari --for 2027-01-05 --wait-all").exited(1);
    let command = "`lancio trigger a shop=bari --for 2027-01-05T02:00:00+00:00`";
    assert_contains(text(&site.explanation("b")["detail"]), command);
    site.go_to(&daemon, "12T03:00");
    wait_until("b to be skipped again", || site.history("b").len() == 2);
    let command =
        "`lancio backfill a --from 2027-01-11T02:00:00+00:00 --to 2027-01-12T02:00:00+00:00`";
    assert_contains(text(&site.explanation("b")["detail"]), command);
}
