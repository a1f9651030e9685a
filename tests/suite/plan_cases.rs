//! `plan --fresh` against runs that were computed apart from lancio, in `tests/cases/plan`.

use crate::support::*;

/// Makes a test of `NAME.toml` and `NAME.json`.
macro_rules! cases {
    ($($test:ident: $name:literal),* $(,)?) => {$(
        #[test]
        fn $test() {
            assert_plan(
                include_str!(concat!("../cases/plan/", $name, ".toml")),
                include_str!(concat!("../cases/plan/", $name, ".json")),
            );
        }
    )*};
}

cases! {
    a_job_waits_for_all_its_parents_across_instances: "after",
    the_night_the_clocks_go_back: "autumn",
    the_night_the_clocks_go_forward: "spring",
    weeks_keep_their_time_of_day_and_hours_do_not: "fortnight",
    grids_count_from_their_start_or_from_first_sight: "intervals",
    months_clamp_and_day_31_skips: "month-ends",
    runs_that_outlast_their_interval: "overlap",
    standby_and_the_instances_that_ignore_it: "standby",
    an_overloaded_instance_starves_no_job: "turns",
    a_weekend_of_138_routed_jobs: "erp",
}

fn assert_plan(config: &str, expected: &str) {
    let expected: Value = serde_json::from_str(expected).unwrap();
    let (from, span) = (text(&expected["from"]), text(&expected["for"]));
    let planned = Site::new(config).json(&format!("plan --fresh --from {from} --for {span}"));

    let (planned, expected) = (sorted_runs(&planned), sorted_runs(&expected));
    // One by one, so that a failure shows where they part rather than thousands of runs.
    for (planned, expected) in planned.iter().zip(&expected) {
        assert_eq!(planned, expected);
    }
    assert_eq!(planned.len(), expected.len());
}

fn sorted_runs(plan: &Value) -> Vec<Value> {
    let mut runs = plan["runs"].as_array().unwrap().clone();
    runs.sort_by_cached_key(|run| (time(&run["start"]), run["job"].to_string()));
    runs
}

#[test]
fn a_plan_of_more_than_a_million_runs_is_refused() {
    let site = Site::new("[[job]]\nname = 'tick'\ncommand = 'true'\nevery = '1s'");
    let refused = site.lancio("plan --fresh --from 2027-01-01 --for 100y --json");
    assert_eq!(refused.stdout, "");
    assert_contains(&refused.exited(2), "a million runs");
}
