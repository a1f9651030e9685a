//! The file changes under a running daemon.

use super::*;

const TICKING: &str = "every = '1s'; missed = 'all'";

/// The steady jobs never change, the movers change instance, and the others anything.
fn shuffled(random: &mut fastrand::Rng) -> String {
    let mut config =
        "instance = [{ id = 0, concurrency = 2 }, { id = 1, concurrency = 2 }, { id = 2 }]\n"
            .to_owned();
    config += &job("hourly", "true", "every = '1h'");
    for n in 0..2 {
        let mut add = |name: &str, schedule: &str, instance: u8| {
            let keys = format!("{schedule}; instance = {instance}");
            config += &job(&format!("{name}-{n}"), "./work 0.1 0", &keys);
        };
        add("steady", TICKING, n);
        add("mover", TICKING, random.u8(..3));
        let schedules = ["every = '1s'", "cron = '* * * * * *'", "cooldown = '1s'"];
        add("fickle", schedules[random.usize(..3)], random.u8(..3));
        if random.bool() {
            add("visitor", "cooldown = '1s'", random.u8(..3));
        }
    }
    config
}

fn a_hundred_reloads_under_load_disturb_nothing(db: Db) {
    let mut random = fastrand::Rng::with_seed(1);
    let site = Site::on(db, &shuffled(&mut random)).with_diary();
    let daemon = site.start();
    let hourly = site.job_status("hourly")["next"].clone();
    let ticking = ["steady-0", "steady-1", "mover-0", "mover-1"];

    for round in 0..100 {
        // Keeps step with the runs, however fast the machine reloads.
        wait_until("more runs", || site.begun().len() > round / 4);
        if round % 10 == 0 {
            site.configure(&(shuffled(&mut random) + &job("broken", "true", "evry = '1s'")));
            assert_contains(&site.lancio("reload").exited(1), "evry");
        }
        site.configure(&shuffled(&mut random));
        if round % 5 == 0 {
            site.order("reload");
        } else {
            daemon.signal(Signal::HUP);
        }
        site.wait_for_events("config.reloaded", round + 1);
    }
    // A loaded machine may never catch up, but each job must still be going on.
    for job in ticking {
        let begun = || site.begun().iter().filter(|entry| entry.job == job).count();
        let so_far = begun();
        wait_until("another tick", || begun() > so_far);
    }
    daemon.stop();

    site.judge_diary(|instance| if instance == 2 { 1 } else { 2 });
    for job in ticking {
        let runs = site.history(job);
        assert_every_tick(&runs);
        assert_eq!(site.begun().iter().filter(|entry| entry.job == job).count(), runs.len());
    }
    assert_eq!(site.job_status("hourly")["next"], hourly);
    assert_eq!(site.events("config.reloaded").len(), 100);
    assert_eq!(site.events("actor.panicked"), [] as [Value; 0]);
}

on_both_databases!(a_hundred_reloads_under_load_disturb_nothing);

#[test]
fn a_job_can_reload_while_a_long_one_runs_and_no_tick_is_lost() {
    let jobs = [
        job("long", "./hold gate", AT_ONCE),
        job("tick", "true", "cron = '*/5 * * * *'; missed = 'skip'"),
        job("reloader", "$LANCIO reload", "cron = '*/5 * * * *'"),
    ];
    let site = Site::new(&[FAST, &jobs.concat()].concat()).with_clock("2027-01-04T09:01:00Z");
    let _daemon = site.start();
    let pid = site.held("gate");
    let times = ["09:05", "09:10", "09:15"].map(|time| format!("2027-01-04T{time}:00+00:00"));
    for (earlier, time) in times.iter().enumerate() {
        site.set_clock(time);
        site.wait_for_events("run.succeeded", 2 * (earlier + 1));
    }
    assert!(is_alive(pid));
    assert_eq!(site.events("config.reloaded").len(), 3);
    assert_eq!(column(&site.history("tick"), "scheduled"), json!(times));
}

#[test]
fn a_reload_says_what_changed_and_leaves_a_removed_job_its_run() {
    let kept = job("kept", "true", "");
    let site =
        Site::new(&[&*kept, &job("a", "./hold gate", AT_ONCE), &job("b", "true", "")].concat());
    let daemon = site.start();
    let pid = site.held("gate");

    site.configure(&[kept, job("b", "echo new", ""), job("c", "true", "")].concat());
    for command in ["status", "why a", "watermark kept --clear"] {
        assert_contains(&site.lancio(command).exited(0), "the file differs");
    }
    for command in ["trigger c", "backfill c --from 2026-01-01 --to 2026-01-02"] {
        assert_contains(&site.lancio(command).exited(2), "`lancio reload` loads it");
    }
    daemon.signal(Signal::HUP);
    let reloaded = site.wait_for_event("config.reloaded");
    assert_eq!(reloaded["message"], "reloaded: added c; changed b; removed a");
    assert_eq!(site.json("status")["file_differs"], false);
    assert_eq!(site.order("trigger b --wait"), "new");

    assert!(is_alive(pid));
    site.order("cancel a");
    assert_eq!(site.wait_for_runs("a", 1)[0]["outcome"], "cancelled");
}

#[test]
fn a_file_that_is_invalid_or_needs_a_restart_is_refused() {
    let config = job("sync", "echo old", "");
    let site = Site::new(&config);
    let _daemon = site.start();
    for (line, reason) in [
        ("company = 'other'", "`company` takes a restart"),
        ("database = 'other.db'", "`database` takes a restart"),
        ("state_dir = 'other'", "`state_dir` takes a restart"),
        ("history = [", "lancio.toml:"),
    ] {
        site.configure(&format!("{line}\n{}", job("sync", "echo new", "")));
        assert_contains(&site.lancio("reload").exited(1), reason);
        assert_eq!(site.order("trigger sync --wait"), "old");
    }
    assert!(!site.path("other").exists());
}

#[test]
fn a_reload_names_renamed_jobs_and_other_settings() {
    let site = Site::new(&(job("a", "true", "") + &job("b", "true", "id = 7")));
    let _daemon = site.start();
    let jobs = job("x", "true", "renamed_from = 'a'") + &job("y", "true", "id = 7");
    site.configure(&format!("history = '1d'\n{jobs}"));
    assert_eq!(site.order("reload"), "renamed b to y, a to x; `history` changed");
}

#[test]
fn a_reload_reports_that_renamed_from_beats_a_kept_id() {
    let site = Site::new(&job("a", "true", "id = 7"));
    let _daemon = site.start();
    site.configure(&(job("x", "true", "renamed_from = 'a'") + &job("y", "true", "id = 7")));
    assert_eq!(site.order("reload"), "added y; renamed a to x");
}

#[test]
fn the_file_differs_until_every_node_has_reloaded() {
    let site = Site::new(TWO_INSTANCES);
    let nodes = ["run istanza_00", "run istanza_05"].map(|command| site.start_with(command));
    site.configure(&[TWO_INSTANCES, &job("new", "true", "")].concat());
    for (reloads, node) in (1..).zip(&nodes) {
        assert_eq!(site.json("status")["file_differs"], true);
        node.signal(Signal::HUP);
        site.wait_for_events("config.reloaded", reloads);
    }
    assert_eq!(site.json("status")["file_differs"], false);
}
