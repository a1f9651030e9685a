//! What follows a job across restarts, and who may run an instance.

use crate::support::*;

const SHOW: &str = r#"echo "$LANCIO_JOB $LANCIO_LAST_SUCCESS" >> ran"#;

fn a_job_s_past_follows_it_through_renaming_and_removal(db: Db) {
    let site = Site::on(db, "");
    let mut watermark = String::new();
    for (turn, (name, keys)) in
        [("a", "id = 1"), ("b", "id = 1"), ("c", "renamed_from = 'b'"), ("c", "")]
            .into_iter()
            .enumerate()
    {
        if turn == 3 {
            site.configure("");
            site.start().stop();
            assert_eq!(site.wait_for_runs("c", 3).len(), site.lines("ran").len());
        }
        // It is due a second after its last run, so a turn may have more than one.
        let before = site.lines("ran").len();
        site.configure(&job(name, SHOW, &format!("cooldown = '1s{turn}ms'; {keys}")));
        let daemon = site.start();
        assert_eq!(site.wait_for_lines("ran", before + 1)[before], format!("{name} {watermark}"));
        daemon.stop();
        watermark = text(&site.wait_for_runs(name, before + 1).pop().unwrap()["start"]).into();
    }
}
on_both_databases!(a_job_s_past_follows_it_through_renaming_and_removal);

fn a_running_job_that_is_renamed_and_moved_keeps_its_slot_and_does_not_overlap(db: Db) {
    let lanes = "instance = [{ id = 0 }, { id = 1 }]\n";
    let behind = job("behind", "test -e gate.open", AT_ONCE);
    let site = Site::on(
        db,
        &[lanes, &job("old", "./hold gate", "id = 1; cooldown = '1s'"), &behind].concat(),
    );
    let daemon = site.start();
    site.held("gate");
    daemon.kill();

    let moved = job("new", "test -e gate.open", "id = 1; instance = 1; every = '1s'");
    site.configure(
        &[lanes, &moved, &behind, &job("free", "true", &format!("{AT_ONCE}; instance = 1"))]
            .concat(),
    );
    let _daemon = site.start();
    site.wait_for_runs("free", 1);
    site.wait_for_event("run.skipped");
    site.open("gate");
    assert_eq!(site.wait_for_runs("behind", 1)[0]["outcome"], "succeeded");
    let runs = site.wait_for_runs("new", 2);
    assert_eq!(
        (column(&runs[..2], "instance"), column(&runs[..2], "exit_code")),
        (json!([0, 1]), json!([0, 0]))
    );
}
on_both_databases!(a_running_job_that_is_renamed_and_moved_keeps_its_slot_and_does_not_overlap);

#[test]
fn a_run_is_recorded_though_its_job_and_instance_have_left_the_file() {
    let site = Site::new(&format!(
        "[[instance]]\nid = 7\n{}",
        job("sync", "./hold gate", "instance = 7; on_start = true")
    ));
    let daemon = site.start();
    site.held("gate");
    daemon.kill();
    site.configure("");
    let _daemon = site.start();
    site.open("gate");
    assert_eq!(site.wait_for_event("run.succeeded")["instance"], 7);
}

#[test]
fn a_restart_shifts_no_grid_and_repeats_no_on_start() {
    let site =
        Site::new(&(job("grid", "true", "every = '1h'") + &job("boot", "true", "on_start = true")));
    let daemon = site.start();
    site.wait_for_event("run.succeeded");
    let next = site.job_status("grid")["next"].clone();
    daemon.stop();

    let marker = job("marker", "true", "every = '1s'");
    site.configure(
        &[
            marker,
            job("grid", "false", "every = '60 minutes'"),
            job("boot", "true", "on_start = true"),
        ]
        .concat(),
    );
    let _daemon = site.start();
    site.wait_for_runs("marker", 1);
    assert_eq!((&site.job_status("grid")["next"], &site.json("next grid")[0]), (&next, &next));
    assert_eq!(column(&site.history("boot"), "trigger"), json!(["on_start"]));
}

fn an_instance_has_one_node_and_others_can_have_theirs(db: Db) {
    let jobs = job("parent", "true", "cooldown = '1s'")
        + &job("child", "true", "instance = 5; after = 'parent'");
    let site =
        Site::on(db, &format!("heartbeat = '1s'\ninstance = [{{ id = 0 }}, {{ id = 5 }}]\n{jobs}"));
    // Together, so that both find the database empty.
    let nodes = ["run --instance 0 --node a", "run istanza_05 --node b"]
        .map(|run| site.spawn(&mut site.command(run)));
    assert_eq!(site.wait_for_runs("child", 1)[0]["node"], "b");
    assert_contains(&site.lancio("run --instance 5").exited(2), &format!("pid {}", nodes[1].pid()));
    assert_contains(&site.lancio("run --instance 6").exited(2), "no instance 6");
    assert_eq!(site.events("database.lost"), [] as [Value; 0]);

    let elsewhere =
        Ran::of(site.command("run").env("LANCIO_STATE_DIR", "other").envs(
            site.database.is_none().then_some(("LANCIO_DATABASE", "lancio-state/lancio.db")),
        ));
    assert_contains(&elsewhere.exited(2), "another state folder");
}
on_both_databases!(an_instance_has_one_node_and_others_can_have_theirs);

fn companies_share_a_database_and_a_state_folder_without_meeting(db: Db) {
    let config = |company: &str| {
        format!("company = '{company}'\n{}", job("sync", "echo $LANCIO_COMPANY", AT_ONCE))
    };
    let site = Site::on(db, &config("../Rossi & C."));
    std::fs::rename(site.path("lancio.toml"), site.path("other.toml")).unwrap();
    site.configure(&config("ACME"));
    let _daemons = [site.start(), site.start_with("run --config other.toml")];
    site.wait_for_events("run.succeeded", 2);
    assert_eq!(site.history("").len(), 1);
    assert_eq!(site.lancio("logs sync").succeeded(), "ACME\n");
    assert_eq!(site.lancio("logs sync --config other.toml").succeeded(), "../Rossi & C.\n");
}
on_both_databases!(companies_share_a_database_and_a_state_folder_without_meeting);

#[test]
fn a_new_database_gets_the_runs_of_the_state_folder_and_reuses_no_id() {
    let site = Site::new(&job("sync", "echo run $LANCIO_RUN", "cooldown = '1s'"));
    for run in 1..=2 {
        let daemon = site.start();
        site.wait_for_events("run.succeeded", run);
        daemon.stop();
        assert_eq!(site.lancio(&format!("logs --run {run}")).succeeded(), format!("run {run}\n"));
        assert_eq!(site.history("sync")[0]["run"], 1);
        std::fs::remove_file(site.path("lancio-state/lancio.db")).unwrap();
    }
}
