//! `[pools]` and `uses`.

use crate::cluster::{LEASE, instances, join, wait_for_shares};
use crate::support::*;

fn held(name: &str, keys: &str) -> String {
    job(name, &format!("echo {name} >> began && exec ./hold {name}"), keys)
}

impl Site {
    #[track_caller]
    fn wait_for_reason(&self, job: &str, reason: &str) -> String {
        let why = wait_for(&format!("{job} to be {reason}"), || {
            Some(self.json(&format!("why {job}"))).filter(|why| why["reason"] == reason)
        });
        text(&why["detail"]).to_owned()
    }
}

fn the_job_that_has_waited_longest_is_not_overtaken(db: Db) {
    let jobs = [
        held("first", "uses = 'erp'; instance = 1"),
        held("whole", "uses = { erp = 2 }; instance = 2"),
        held("later", "uses = ['erp']; instance = 3"),
        job("plain", "true", "instance = 2"),
    ];
    let site = Site::on(db, &format!("pools.erp = 2\n{}{}", instances(4), jobs.concat()));
    let daemon = site.start();
    site.lancio("trigger first").succeeded();
    site.held("first");
    site.lancio("trigger whole").succeeded();
    assert_contains(
        &site.wait_for_reason("whole", "pool_busy"),
        "2 of the 2 places of pool erp, which is held by first (run 1)",
    );
    site.lancio("trigger plain --wait").succeeded();
    site.wait_for_reason("whole", "pool_busy");
    site.lancio("trigger later").succeeded();
    assert_contains(&site.wait_for_reason("later", "pool_busy"), "whole has waited longer");
    assert_eq!(
        site.json("status")["pools"],
        json!([{"name": "erp", "size": 2, "taken": 1, "holders": ["first"]}])
    );
    assert_eq!(
        column(site.json("plan --for 1h")["runs"].as_array().unwrap(), "job"),
        json!(["whole", "later"])
    );

    daemon.kill();
    let _daemon = site.start();
    site.wait_for_reason("later", "pool_busy");
    site.open("first");
    site.held("whole");
    assert_contains(&site.wait_for_reason("later", "pool_busy"), "held by whole");
    site.open("whole");
    assert_eq!(site.wait_for_lines("began", 3), ["first", "whole", "later"]);
    assert_eq!(site.history("whole")[0]["waited_for"], "run 1 of first");
}

#[test]
fn each_of_those_that_waited_together_says_for_which_run() {
    let jobs = job("hog", "./hold gate", "uses = 'erp'; instance = 1")
        + &job("shop-{n}", "true", "uses = 'erp'; each.n = ['1', '2', '3']");
    let site = Site::new(&format!("pools.erp = 1\ninstance = [{{ id = 1 }}]\n{jobs}"));
    let _daemon = site.start();
    site.lancio("trigger hog").succeeded();
    site.held("gate");
    assert_contains(&site.lancio("why hog").succeeded(), " asked.");
    site.lancio("trigger shop-1 shop-2 shop-3").succeeded();
    site.wait_for_reason("shop-3", "pool_busy");
    site.open("gate");
    let causes = ["shop-1", "shop-2", "shop-3"]
        .map(|job| site.wait_for_runs(job, 1)[0]["waited_for"].clone());
    assert!(causes[0] == "run 1 of hog" && causes.iter().all(Value::is_string), "{causes:?}");
}

fn instances_that_start_at_once_never_exceed_a_pool(db: Db) {
    let script = "echo +$LANCIO_PARAM_N >> log && sleep 0.02 && echo -$LANCIO_PARAM_N >> log";
    let jobs = (0..6).map(|id| {
        let places = if id == 5 { 3 } else { 1 };
        job(&format!("job-{id}"), script, &format!("every = '1s'; start = 2020-01-01T00:00:00Z; instance = {id}; uses = {{ erp = {places} }}; env.LANCIO_PARAM_N = '{places}'"))
    });
    let site =
        Site::on(db, &format!("pools.erp = 3\n{}{}", instances(6), jobs.collect::<String>()));
    let daemon = site.start();
    (0..6).for_each(|id| drop(site.wait_for_runs(&format!("job-{id}"), 3)));
    daemon.stop();
    let taken = site.lines("log").into_iter().scan(0, |taken, line| {
        *taken += line.parse::<i32>().unwrap();
        Some(*taken)
    });
    assert_eq!(taken.max(), Some(3));
}

on_both_databases!(
    the_job_that_has_waited_longest_is_not_overtaken,
    instances_that_start_at_once_never_exceed_a_pool
);

#[test]
fn a_job_that_cannot_start_anyway_keeps_nobody_waiting() {
    let jobs = [
        held("first", "uses = 'erp'; instance = 1"),
        held("whole", "uses = { erp = 2 }; instance = 2"),
        held("long", "instance = 2"),
        job("small", "true", "uses = 'erp'; instance = 3"),
    ];
    let site = Site::new(&format!("pools.erp = 2\n{}{}", instances(4), jobs.concat()));
    let _daemon = site.start();
    site.lancio("trigger first").succeeded();
    site.held("first");
    site.lancio("trigger whole").succeeded();
    for (hold, undo) in
        [("pause whole", "resume whole"), ("stop 2", "start 2"), ("trigger long", "cancel long")]
    {
        site.wait_for_reason("whole", "pool_busy");
        site.lancio(hold).succeeded();
        site.lancio("trigger small --wait").succeeded();
        site.lancio(undo).succeeded();
    }
}

#[test]
fn a_pool_that_shrinks_starts_nothing_until_it_has_room_and_a_wait_uses_no_timeout() {
    let config = |size: u8| {
        format!(
            "pools.erp = {size}\n{}{}{}",
            held("a", "uses = 'erp'"),
            held("b", "uses = 'erp'"),
            job("c", "true", "uses = 'erp'; timeout = '1m'")
        )
    };
    let site = Site::new(&config(3)).with_clock("2027-01-10T12:00:00Z");
    let daemon = site.start();
    site.lancio("trigger a b").succeeded();
    site.wait_for_lines("began", 2);
    site.configure(&config(1));
    site.lancio("reload").succeeded();
    site.lancio("trigger c").succeeded();
    site.open("a");
    site.wait_for_runs("a", 1);
    assert_contains(&site.wait_for_reason("c", "pool_busy"), "held by b");
    site.set_clock("2027-01-10T12:05:00Z");
    daemon.signal(Signal::HUP);
    site.open("b");
    assert_eq!(site.wait_for_runs("c", 1)[0]["outcome"], "succeeded");
}

#[test]
fn a_job_that_needs_a_whole_pool_gets_it_though_its_instance_and_the_pool_are_never_idle() {
    let busy = |name, instance, uses, takes| {
        job(
            name,
            "true",
            &format!(
                "cooldown = '1s'; instance = {instance}; uses = {uses}; expected = '{takes}s'"
            ),
        )
    };
    let jobs = [
        busy("a", 1, "'erp'", 67),
        busy("b", 2, "'erp'", 101),
        busy("c", 3, "[]", 293),
        busy("d", 3, "[]", 311),
        job("whole", "true", "at = '01:00'; instance = 3; uses = { erp = 2 }"),
    ];
    let site = Site::new(&format!("pools.erp = 2\n{}{}", instances(4), jobs.concat()));
    let plan = site.json("plan --fresh --from 2027-01-04T00:00 --for 2h");
    let runs = plan["runs"].as_array().unwrap();
    let whole = runs.iter().find(|run| run["job"] == "whole").expect("a run of whole");
    let is_beside = |run: &&Value| {
        time(&run["start"]) < time(&whole["end"]) && time(&whole["start"]) < time(&run["end"])
    };
    assert_eq!(runs.iter().filter(is_beside).count(), 1);
}

#[test]
fn a_run_on_a_silent_host_keeps_its_places_and_its_waiting_job_claims_none() {
    let lanes =
        "instance = [{ id = 0, nodes = ['a'], concurrency = 2 }, { id = 1, nodes = ['b'] }]\n";
    let jobs = [
        held("first", "uses = 'erp'"),
        held("whole", "uses = { erp = 2 }"),
        job("small", "true", "uses = 'erp'; instance = 1"),
        job("large", "true", "uses = { erp = 2 }; instance = 1"),
    ];
    let site = Site::on(
        Db::Postgres,
        &format!("{LEASE}heartbeat = '1s'\npools.erp = 2\n{lanes}{}", jobs.concat()),
    );
    let (a, _b) = (join(&site, "a"), join(&site, "b"));
    wait_for_shares(&site, &[1, 1]);
    site.lancio("trigger first").succeeded();
    site.held("first");
    site.lancio("trigger whole").succeeded();
    site.wait_for_reason("whole", "pool_busy");
    a.kill();
    site.lancio("trigger small").succeeded();
    site.wait_for_runs("small", 1);
    site.lancio("trigger large").succeeded();
    assert_contains(&site.wait_for_reason("large", "pool_busy"), "held by first");
    site.lancio("release first").succeeded();
    site.wait_for_runs("large", 1);
}

fn planned_runs(site: &Site, job: &str) -> usize {
    let plan = site.json("plan --for 10m");
    plan["runs"].as_array().unwrap().iter().filter(|run| run["job"] == job).count()
}

#[test]
fn jobs_that_share_a_pool_leave_the_others_of_their_instance_a_turn() {
    let busy = |name, uses| job(name, "true", &format!("every = '1s'; expected = '2s'; {uses}"));
    let jobs = ["w", "x", "y"].map(|name| busy(name, "uses = 'erp'")).concat() + &busy("z", "");
    let site = Site::new(&format!("pools.erp = 1\n{}{jobs}", instances(1)));
    let runs = ["w", "x", "y", "z"].map(|job| planned_runs(&site, job));
    assert!(runs.iter().all(|runs| (60..=90).contains(runs)), "{runs:?}");
}

#[test]
fn a_backfill_that_gives_way_keeps_no_pool_idle() {
    let jobs = [
        job("past", "true", "at = '02:00'; uses = 'erp'; expected = '2s'"),
        job("busy-{n}", "true", "each.n = [1, 2]; every = '1s'; expected = '10s'"),
        job("other", "true", "every = '1s'; expected = '2s'; uses = 'erp'; instance = 1"),
    ];
    let site = Site::new(&format!("pools.erp = 1\n{}{}", instances(2), jobs.concat()));
    // Before any run, whose real length would count in place of `expected`.
    site.lancio("off").succeeded();
    let _daemon = site.start();
    site.lancio("backfill past --from 2025-01-01 --to 2025-12-31 --redo").succeeded();
    site.lancio("pause past other busy-1 busy-2 --for 1m").succeeded();
    site.lancio("on").succeeded();
    let (past, other) = (planned_runs(&site, "past"), planned_runs(&site, "other"));
    assert!((3..=12).contains(&past) && other > 120, "{past} {other}");
}
