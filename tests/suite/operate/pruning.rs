//! What the daemon lets go of: old runs, output, and idle connections.

use super::*;

/// Has 25 runs to make at a first start after 09:00:25.
fn burst() -> String {
    job("burst", "echo output", "cron = '0-24 0 9 4 1 *'; missed = 'all'")
}

fn run_the_burst(site: &Site) -> Vec<Value> {
    site.start().stop();
    site.set_clock("2027-01-04T09:01:00Z");
    let daemon = site.start();
    let runs = site.wait_for_runs("burst", 25);
    daemon.stop();
    runs
}

fn has_output(site: &Site, run: &Value) -> bool {
    site.path(&format!("lancio-state/company-default/output/0/{}", run["run"])).exists()
}

fn old_runs_go_with_their_output_and_take_no_state_along(db: Db) {
    let jobs = [
        burst(),
        job("rested", "echo $LANCIO_LAST_SUCCESS", "cooldown = '1d'"),
        job("asked", "true", ""),
        job("child", "true", "after = ['rested', 'asked']"),
    ];
    let site = Site::on(db, &[FAST, "history = '1h'\n", &jobs.concat()].concat())
        .with_clock("2027-01-04T08:50:00Z");
    let runs = run_the_burst(&site);
    let (rested, totals) = (site.history("rested"), site.json("stats")["jobs"].clone());

    site.set_clock("2027-01-04T11:00:00Z");
    let _daemon = site.start();
    wait_until("pruning", || site.history("burst").len() < 25);
    assert_eq!(site.history("burst"), runs[5..]);
    let kept: Vec<_> = runs.iter().map(|run| has_output(&site, run)).collect();
    assert_eq!(kept, [&[false; 5][..], &[true; 20]].concat());

    assert_eq!(site.history("rested"), rested);
    assert_eq!(site.json("stats")["jobs"], totals);
    assert_eq!(site.order("trigger rested --wait"), rested[0]["start"]);
    site.order("trigger asked");
    site.wait_for_runs("child", 1);
}

fn past_the_total_the_oldest_output_goes_and_successes_first(db: Db) {
    let print = "head -c 1000 /dev/zero";
    let jobs = job("bad", &format!("{print}; false"), "") + &job("good", print, "");
    let site = Site::on(db, &[FAST, "output_total = '3500B'\n", &jobs].concat());
    let _daemon = site.start();
    let run_then_expect = |jobs: &[&str], kept: &[bool]| {
        for job in jobs {
            site.lancio(&format!("trigger {job} --wait"));
        }
        wait_until("pruning", || {
            site.history("").iter().map(|run| has_output(&site, run)).eq(kept.iter().copied())
        });
    };
    run_then_expect(&["bad", "good", "good", "bad"], &[true, false, true, true]);
    run_then_expect(&["bad", "bad"], &[false, false, false, true, true, true]);
    assert_contains(&site.lancio("logs good --run 2").exited(1), "`output_total`");
}

fn output_whose_rows_were_pruned_while_its_host_was_stopped_goes_too(db: Db) {
    let jobs = burst() + &job("bad", "echo output; false", "cron = '0 0 9 4 1 *'; missed = 'all'");
    let site = Site::on(db, &[FAST, "history = '1h'\n", &jobs].concat())
        .with_clock("2027-01-04T08:50:00Z");
    let runs = run_the_burst(&site);
    let (pruned, kept) = runs.split_at(5);
    // As another host does it.
    for run in pruned {
        site.sql(&format!("delete from lancio_stored_runs where id = {}", run["run"]));
    }
    assert!(pruned.iter().all(|run| has_output(&site, run)));

    site.set_clock("2027-01-04T11:00:00Z");
    let _daemon = site.start();
    wait_until("the orphans to go", || !pruned.iter().any(|run| has_output(&site, run)));
    assert!(kept.iter().chain(&site.wait_for_runs("bad", 1)).all(|run| has_output(&site, run)));
}

on_both_databases!(
    output_whose_rows_were_pruned_while_its_host_was_stopped_goes_too,
    old_runs_go_with_their_output_and_take_no_state_along,
    past_the_total_the_oldest_output_goes_and_successes_first,
);

#[test]
fn pruning_waits_a_day_after_a_step_forward() {
    let site = Site::new(&burst()).with_clock("2027-01-04T08:50:00Z");
    run_the_burst(&site);
    site.configure(&format!("history = '1h'\n{}", burst()));

    let seen = || site.sql("select clock_seen from lancio_stored_companies");
    let after_the_step = time(&json!("2027-06-01T00:00:00Z"));
    let start_after = |minutes| {
        site.set_clock(&(after_the_step + chrono::Duration::minutes(minutes)).to_rfc3339());
        let (before, daemon) = (seen(), site.start());
        wait_until("a look at the clock", || seen() != before);
        daemon
    };
    for minutes in (0..24 * 60).step_by(170) {
        start_after(minutes).stop();
    }
    assert_eq!(site.history("burst").len(), 25);
    let _daemon = start_after(24 * 60 + 10);
    wait_until("pruning", || site.history("burst").len() == 20);
}

#[test]
fn a_step_under_a_running_daemon_is_doubted_however_short() {
    let site = Site::new(&[FAST, "history = '5s'\n"].concat()).with_clock("2027-01-04T09:00:00Z");
    let _daemon = site.start();
    let doubts = || site.sql("select count(clock_doubted) from lancio_stored_companies");
    assert_eq!(doubts(), "0");
    site.set_clock("2027-01-04T09:30:00Z");
    wait_until("a doubt", || doubts() == "1");
}

fn close_database_holds_no_connection_while_idle(db: Db) {
    let config = ["heartbeat = '1h'\n", &job("sync", "echo ran", "")].concat();
    let site = Site::on(db, &config);
    let daemon = site.start();
    let is_connected = || match db {
        Db::Postgres => {
            let others = "select count(*) from pg_stat_activity where datname = current_database()
                 and backend_type = 'client backend' and pid <> pg_backend_pid()";
            site.sql(others) != "0"
        }
        Db::Sqlite => std::fs::read_dir(format!("/proc/{}/fd", daemon.pid()))
            .unwrap()
            .filter_map(|entry| entry.ok()?.path().read_link().ok())
            .any(|target| target.ends_with("lancio.db")),
    };
    assert!(is_connected());

    site.configure(&format!("close_database = true\n{config}"));
    site.order("reload");
    assert_eq!(site.order("trigger sync --wait"), "ran");
    site.wait_for_event("run.succeeded");
    wait_until("the connections to close", || !is_connected());
}

on_both_databases!(close_database_holds_no_connection_while_idle);
