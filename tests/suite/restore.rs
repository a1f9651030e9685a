//! The database goes back to a backup, under a single host.

use crate::cluster::instances;
use crate::support::*;

fn the_runs_since_the_backup_go_back_in_before_anything_starts(db: Db) {
    let jobs = [
        job("tick", "./work 0 0", "every = '1s'; missed = 'all'"),
        job("merged", "./work 0 0", "every = '1s'"),
        job("child", "./work 0 0", "after = 'early'"),
        job("early", "./hold early", AT_ONCE),
        job("late", "./hold late", "after = 'early'"),
    ];
    let site = Site::on(db, &jobs.concat()).with_diary();
    let daemon = site.start();
    site.held("early");
    site.wait_for_runs("tick", 1);
    let backup = site.back_up();

    site.open("early");
    site.held("late");
    site.wait_for_runs("child", 1);
    site.wait_for_runs("tick", site.history("tick").len() + 2);
    daemon.kill();
    site.restore(&backup);

    let daemon = site.start();
    assert_eq!(site.wait_for_event("database.restored")["critical"], true);
    site.open("late");
    site.wait_for_runs("late", 1);
    site.wait_for_runs("merged", site.history("merged").len() + 1);
    daemon.stop();

    site.judge_diary(|_| usize::MAX);
    assert_eq!(
        [
            site.lines("early.pids").len(),
            site.lines("late.pids").len(),
            site.history("child").len()
        ],
        [1; 3]
    );
    let history: Vec<_> =
        site.history("").into_iter().filter(|run| run["outcome"] != "skipped").collect();
    assert!(history.iter().all(|run| run["outcome"] == "succeeded"), "{history:?}");
    assert_eq!(history.len(), site.begun().len() + 2);
    assert_eq!(site.sql("select sum(runs) from lancio_job_days"), history.len().to_string());
    let ticks: Vec<_> = site.history("tick").iter().map(|run| time(&run["scheduled"])).collect();
    assert!(ticks.windows(2).all(|pair| (pair[1] - pair[0]).num_seconds() == 1), "{ticks:?}");
}
on_both_databases!(the_runs_since_the_backup_go_back_in_before_anything_starts);

fn a_run_that_the_backup_has_as_open_is_not_begun_again(db: Db) {
    let site = Site::on(db, &job("sync", "./hold gate; exit 3", AT_ONCE));
    let daemon = site.start();
    site.held("gate");
    let backup = site.back_up();
    site.open("gate");
    daemon.stop();
    site.restore(&backup);

    site.start().stop();
    assert_eq!(site.sql("select outcome, exit_code from lancio_runs"), "failed|3");
    assert_eq!(site.lines("gate.pids").len(), 1);
}
on_both_databases!(a_run_that_the_backup_has_as_open_is_not_begun_again);

/// That instance has stored nothing since the backup, so its own row shows no sign of it.
fn an_idle_instance_gives_out_no_run_id_again(db: Db) {
    let jobs = job("long", "./hold gate", "") + &job("other", "true", "instance = 1");
    let site = Site::on(db, &["heartbeat = '1h'\n", &instances(2), &jobs].concat());
    let _daemon = site.start();
    site.lancio("trigger other --wait").succeeded();
    let backup = site.back_up();
    site.lancio("trigger long").succeeded();
    site.held("gate");
    site.restore(&backup);

    site.lancio("trigger other --wait").succeeded();
    site.open("gate");
    site.wait_for_runs("long", 1);
    assert_eq!(
        site.sql("select run, job from lancio_runs order by run"),
        "1|other\n2|long\n3|other"
    );
    assert_eq!(site.lines("gate.pids").len(), 1);
}
on_both_databases!(an_idle_instance_gives_out_no_run_id_again);

/// No job runs after the backup, so only the controls show that it is older.
fn the_switch_stopped_instances_and_overrides_go_back_in(db: Db) {
    let jobs = [job("a", "true", "every = '1000h'"), job("b", "true", ""), job("c", "true", "")];
    let site = Site::on(db, &["heartbeat = '1s'\n", &instances(2), &jobs.concat()].concat());
    let daemon = site.start();
    site.lancio("disable c").succeeded();
    let backup = site.back_up();
    for command in ["set-interval a 2000h", "disable b", "reset c", "stop 1", "off"] {
        site.lancio(command).succeeded();
    }
    site.wait_for_copy_of(r#""switch_off":true"#);
    let controls = || {
        [
            "select switch_on from lancio_stored_companies",
            "select id, stopped from lancio_stored_instances order by id",
            "select job, enabled_override, interval_override from lancio_stored_places order by job",
        ]
        .map(|select| site.sql(select))
    };
    let given = controls();

    site.restore(&backup);
    site.wait_for_event("database.restored");
    assert_eq!(controls(), given);
    daemon.stop();

    site.restore(&backup);
    let _daemon = site.spawn(&mut site.command("run"));
    site.wait_for_events("database.restored", 2);
    assert_eq!(controls(), given);
}
on_both_databases!(the_switch_stopped_instances_and_overrides_go_back_in);

#[test]
fn another_database_keeps_its_own_switch_and_a_new_one_gets_the_folder_s() {
    let site = Site::new("");
    let give = |database: &str, command: &str| {
        site.configure(&format!("database = '{database}'\n{}", job("a", "true", "")));
        let daemon = site.start();
        let was_on = site.json("status")["switch"].clone();
        site.lancio(command).succeeded();
        site.wait_for_copy_of(&format!(r#""switch_off":{}"#, command == "off"));
        daemon.stop();
        was_on
    };
    let on = give("real.db", "off");
    let off = give("trial.db", "on");
    assert_ne!(on, off);
    assert_eq!(give("real.db", "off"), off);
}
