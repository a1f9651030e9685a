use super::*;

fn config() -> String {
    let jobs = [
        step("a", "at = '02:00'"),
        step("b", "at = '02:30'; instance = 1"),
        step("join", "after = ['a', 'b']"),
        step("cleanup", "after = 'join'; when = 'always'"),
    ];
    format!("instance = [{{ id = 0 }}, {{ id = 1 }}]\n{}", jobs.concat())
}

/// Each as its job and the end of its window, sorted.
fn windows(runs: &Value) -> Vec<String> {
    let mut windows: Vec<_> = runs
        .as_array()
        .unwrap()
        .iter()
        .map(|run| format!("{} {}", text(&run["job"]), text(&run["to"])))
        .collect();
    windows.sort();
    windows
}

fn it_runs_exactly_what_the_dry_run_and_the_plan_list(db: Db) {
    let site = site(db, &config());
    let daemon = site.start();
    site.lancio("trigger a --for 2027-01-02 --wait-all").exited(1);
    site.lancio("trigger b --for 2027-01-03 --wait").succeeded();
    site.lancio("backfill b --from 2027-01-04 --to 2027-01-04 --wait").succeeded();
    let (before, ran_before) = (site.history("").len(), site.lines("ran").len());

    let backfill = "backfill a --from 2027-01-01 --to 2027-01-05";
    let listed = windows(&site.json(&format!("{backfill} --dry-run"))["runs"]);
    let count = |job: &str| listed.iter().filter(|run| run.starts_with(job)).count();
    assert_eq!(["a ", "b ", "join", "cleanup"].map(count), [3, 3, 4, 4]);

    site.lancio("stop 0").succeeded();
    site.lancio("stop 1").succeeded();
    site.lancio(backfill).succeeded();
    assert_eq!(site.job_status("join")["backfill"], 4);
    assert_contains(&site.lancio(backfill).succeeded(), "nothing to fill");
    daemon.kill();
    site.sql("update lancio_stored_instances set stopped = 0");
    assert_eq!(windows(&site.json("plan --for 1h")["runs"]), listed);

    let _daemon = site.start();
    site.wait_for_runs("cleanup", 6);
    assert_eq!(windows(&site.history("")[before..].into()), listed);
    assert_eq!(
        site.ran("join")[1..],
        ["01 A=01 B=01", "02 A=02 B=02", "03 A=03 B=03", "05 A=05 B=05"]
    );
    let days = site.lines("ran")[ran_before..]
        .iter()
        .map(|line| line.split(' ').nth(1).unwrap().to_owned())
        .collect::<Vec<_>>();
    assert!(days.is_sorted(), "a window began before the last was over: {days:?}");
    assert_eq!(site.json("watermark a")["watermark"], Value::Null);

    assert_contains(
        &site.lancio(&format!("{backfill} --redo --wait")).exited(0),
        "15 succeeded, 0 failed",
    );
}

fn it_gives_way_to_scheduled_runs_and_can_be_cancelled(db: Db) {
    let site = site(db, &config());
    let daemon = site.start();
    site.write("hold-a", "");
    site.lancio("backfill a --from 2026-11-01 --to 2027-01-10").succeeded();
    site.wait_to_run("a", 1);
    site.go_to(&daemon, "11T02:30");
    site.write("hold-join", "");
    wait_until("tonight's run of b", || site.ran("b").contains(&"11".into()));
    site.remove("hold-a");
    assert_eq!(site.wait_to_run("join", 1), ["11 A=11 B=11"]);
    assert_eq!(site.ran("a"), ["2026-11-01", "11"]);

    assert_contains(&site.lancio("cancel a --backfill").succeeded(), "is dropped");
    site.remove("hold-join");
    assert_eq!(site.wait_to_run("cleanup", 2).len(), 2, "the window that was begun is cleaned up");
    wait_until("the backfill to go", || {
        site.sql("select count(*) from lancio_stored_requests") == "0"
    });
    assert_eq!((site.ran("a").len(), site.ran("join").len(), site.ran("cleanup").len()), (2, 1, 2));
    assert_contains(&site.lancio("cancel a --backfill").exited(1), "no backfill");
}

fn cancelling_it_cleans_up_only_the_window_that_was_begun(db: Db) {
    let site = site(db, &config());
    let _daemon = site.start();
    site.write("broken-b", "");
    site.lancio("backfill a --from 2027-01-01 --to 2027-01-06 --wait").exited(1);
    site.remove("broken-b");
    site.write("hold-b", "");
    std::thread::scope(|scope| {
        let waiter =
            scope.spawn(|| site.lancio("backfill a --from 2027-01-01 --to 2027-01-06 --wait"));
        site.wait_to_run("b", 7);
        site.lancio("cancel a --backfill").succeeded();
        site.remove("hold-b");
        assert_contains(
            &waiter.join().unwrap().exited(1),
            "the backfill was cancelled: 2 succeeded",
        );
    });
    assert_eq!(site.ran("cleanup")[6..], ["01 A=01 B=01"]);
}

#[test]
fn a_window_that_failed_in_it_is_resumed_from_any_parent() {
    let site = site(Db::Sqlite, &config());
    let _daemon = site.start();
    site.write("broken-b", "");
    site.lancio("backfill a --from 2027-01-01 --to 2027-01-02 --wait").exited(1);
    site.remove("broken-b");
    site.lancio("trigger b --for 2027-01-02 --wait-all").succeeded();
    assert_eq!(site.ran("join"), ["02 A=02 B=02"]);
}

#[test]
fn it_leaves_out_a_disabled_job_unless_that_is_named() {
    let site = site(Db::Sqlite, &(config() + &step("mail", "after = 'join'")));
    let _daemon = site.start();
    site.lancio("disable join").succeeded();
    let ran = site.lancio("backfill a --from 2027-01-01 --to 2027-01-02 --wait");
    assert_contains(&ran.exited(0), "join is disabled");
    assert_eq!(
        (site.ran("a").len(), site.history("join").len(), site.history("mail").len()),
        (2, 0, 0)
    );
    site.lancio("backfill join --from 2027-01-01 --to 2027-01-02 --wait").succeeded();
    assert_eq!(site.ran("mail").len(), 2);
}

#[test]
fn it_takes_in_the_parents_of_a_parent_that_occurs_more_often() {
    let jobs = [
        step("often", "cron = '0 */6 * * *'"),
        step("daily", "at = '02:00'"),
        step("weekly", "at = 'mon 03:00'"),
        step("day", "after = ['daily', 'often']"),
        step("week", "after = ['day', 'weekly']"),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    let _daemon = site.start();
    site.lancio("backfill often --from 2027-01-09 --to 2027-01-09 --wait").succeeded();
    assert_eq!(site.ran("daily"), ["04", "09"]);
}

fn cancelling_it_cleans_up_after_a_parent_with_another_schedule(db: Db) {
    let jobs = [
        "[[instance]]\nid = 0\n".into(),
        step("a", "at = '02:00'"),
        step("b", "at = '02:30'"),
        step("c", "after = ['b', 'a']; when = 'always'"),
    ];
    let site = site(db, &jobs.concat());
    let _daemon = site.start();
    site.write("hold-a", "");
    site.lancio("backfill c --from 2027-01-03 --to 2027-01-06").succeeded();
    site.wait_to_run("a", 1);
    site.lancio("cancel a --backfill").succeeded();
    site.remove("hold-a");
    site.wait_for_runs("c", 1);
    assert_eq!(site.ran("c"), ["03 A=03"]);
    assert_eq!(site.sql("select count(*) from lancio_stored_requests"), "0");
}

#[test]
fn it_leaves_out_the_steps_of_a_run_that_is_going() {
    let jobs = [step("a", "at = '02:00'"), step("b", "after = 'a'"), step("c", "after = 'b'")];
    let site = site(Db::Sqlite, &jobs.concat());
    let _daemon = site.start();
    site.write("hold-a", "");
    site.lancio("trigger a").succeeded();
    site.wait_to_run("a", 1);
    let answer = site.lancio("backfill a --from 2027-01-09 --to 2027-01-10").succeeded();
    assert_contains(&answer, "3 runs: 1 of a, 1 of b and 1 of c");
}

on_both_databases!(
    cancelling_it_cleans_up_after_a_parent_with_another_schedule,
    cancelling_it_cleans_up_only_the_window_that_was_begun,
    it_runs_exactly_what_the_dry_run_and_the_plan_list,
    it_gives_way_to_scheduled_runs_and_can_be_cancelled,
);

#[test]
fn a_failed_window_is_retried_then_passed_and_reported() {
    let fails = r"echo $LANCIO_JOB $LANCIO_DATE >> ran; test $LANCIO_DATE != 2027-01-02";
    let jobs = [
        job(
            "a",
            fails,
            "every = '1d'; start = 2027-02-01T02:00:00; retries = 1; retry_delay = '10ms'",
        ),
        step("b", "after = 'a'"),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    let _daemon = site.start();
    let ran = site.lancio("backfill a --from 2027-01-01 --to 2027-01-03 --wait");
    assert_contains(&ran.exited(1), "4 succeeded, 1 failed, 1 skipped");
    assert_eq!(
        (site.ran("a").join(" "), site.ran("b").join(" ")),
        ("01 02 02 03".into(), "01 03".into())
    );
}

#[test]
fn a_span_that_cannot_be_meant_is_refused_with_the_cause() {
    let site = site(
        Db::Sqlite,
        &[step("a", "every = '1s'"), step("manual", "")]
            .concat()
            .replace("'1s'", "'1s'\nenabled = false"),
    );
    let _daemon = site.start();
    for (arguments, cause) in [
        ("manual --from 2027-01-01 --to 2027-01-02", "has no windows to fill"),
        ("a --from 2027-01-02 --to 2027-01-01", "before it begins"),
        ("a --from 2027-02-01 --to 2027-02-02", "no past occurrence"),
        ("a --from 2027-01-01 --to 2027-01-05", "100,000 windows"),
        ("a --from 2026-01-01T00:00 --to 2026-01-01T00:01", "give --redo"),
    ] {
        assert_contains(&site.lancio(&format!("backfill {arguments}")).exited(1), cause);
        assert_contains(&site.lancio(&format!("backfill {arguments} --dry-run")).exited(2), cause);
    }
    assert_eq!(site.sql("select count(*) from lancio_stored_requests"), "0");
}
