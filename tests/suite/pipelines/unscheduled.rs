//! Pipelines whose root, or another parent, runs only when it is triggered.

use super::*;

impl Site {
    /// Three times, of which `job` fails in the second.
    fn trigger_root_with_a_failure_of(&self, job: &str) {
        for round in 2..=4 {
            if round == 3 {
                self.write(&format!("broken-{job}"), "");
            }
            self.lancio("trigger root").succeeded();
            self.wait_for_runs(job, round);
            let _ = std::fs::remove_file(self.path(&format!("broken-{job}")));
        }
    }
}

#[test]
fn a_step_that_is_behind_merges_no_windows_across_a_failure() {
    let jobs = [
        job("root", "test ! -e broken-root", ""),
        step("load", "after = 'root'"),
        step("alarm", "after = 'load'; when = 'failure'"),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    let _daemon = site.start();
    site.write("hold-load", "");
    site.lancio("trigger root").succeeded();
    site.wait_to_run("load", 1);
    site.trigger_root_with_a_failure_of("root");
    site.remove("hold-load");
    site.wait_to_run("alarm", 1);
    site.wait_to_run("load", 3);
}

#[test]
fn a_failure_in_one_branch_is_not_hidden_by_the_other() {
    let jobs = [
        job("root", "true", ""),
        step("a", "after = 'root'"),
        job("b", "test ! -e broken-b", "after = 'root'"),
        step("alarm", "after = ['a', 'b']; when = 'failure'"),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    let _daemon = site.start();
    site.write("hold-a", "");
    site.lancio("trigger root").succeeded();
    site.wait_for_runs("b", 1);
    site.trigger_root_with_a_failure_of("b");
    site.remove("hold-a");
    site.wait_to_run("alarm", 1);
}

#[test]
fn one_success_serves_only_the_windows_that_have_waited_for_it() {
    let jobs =
        [step("a", "at = '02:00'"), step("approve", ""), step("load", "after = ['a', 'approve']")];
    let site = site(Db::Sqlite, &jobs.concat());
    let daemon = site.start();
    let night = |day: usize| {
        site.go_to(&daemon, &format!("{day}T02:00"));
        site.wait_for_runs("a", day - 10);
    };
    night(11);
    night(12);
    wait_until("both windows", || site.job_status("load")["queued"] == 2);
    site.write("hold-load", "");
    site.lancio("trigger approve").succeeded();
    site.wait_to_run("load", 1);
    night(13);
    site.remove("hold-load");
    site.wait_for_runs("load", 2);
    wait_until("the wait", || {
        text(&site.explanation("load")["detail"]).contains("success of approve")
    });
    assert_eq!(site.ran("load").len(), 2);
}

#[test]
fn a_run_for_today_is_for_no_moment_that_is_still_to_come() {
    let site = site(Db::Sqlite, &step("a", ""));
    let _daemon = site.start();
    let run = site.json("trigger a --for 2027-01-10 --wait");
    assert!(time(&run["to"]) <= time(&run["start"]), "{run}");
}
