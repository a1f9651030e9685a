//! `lancio backup` and `lancio restore`

use std::os::unix::fs::MetadataExt;

use crate::support::*;

/// The view `runs` changes with the clock, and SQLite has the times of commands in milliseconds.
const SELECTS: [&str; 7] = [
    "* from lancio_jobs",
    "* from lancio_stored_runs",
    "id, name, stopped, switch_on, jobs, last_started_at, last_ended_job from lancio_instances",
    "* from lancio_job_days",
    "* from lancio_instance_days",
    "id, command, target, argument, params, reason, issued_by, state, answer from lancio_commands",
    "* from lancio_queue_items",
];

fn jobs() -> String {
    let rare = "at = '02:00'; timezone = 'UTC'";
    [
        job("export", "true", "template = true"),
        job(
            "sync",
            r#"printf 'records=3\nnote=a "b" \\ è\n' > $LANCIO_RESULT"#,
            "params.shop = { pattern = '[a-z]+', default = 'all' }",
        ),
        job("step", "false", "after = 'sync'"),
        job("disabled", "touch disabled-ran", rare),
        job("paused", "true", rare),
    ]
    .concat()
}

/// With something in nearly every table, and its daemon still running.
fn used_site(db: Db) -> (Site, Daemon) {
    let site = Site::on(db, &jobs()).with_clock("2027-01-04T10:00:00Z");
    let daemon = site.start();
    site.lancio("trigger sync --wait-all").exited(1);
    for command in [
        "job put stored --template export --at 03:00",
        "disable disabled",
        "pause paused --reason why",
        "watermark sync 2027-01-01",
        "off",
        "trigger sync shop=north",
        "queue add q good bad",
    ] {
        site.lancio(command).succeeded();
    }
    site.lancio("queue work q --rate 1000/s -- test good =").exited(1);
    site.lancio("queue add q waiting").succeeded();
    (site, daemon)
}

/// What a site has stored, as its commands tell it.
fn answers(site: &Site) -> Value {
    let commands = [
        "history",
        "stats",
        "job export",
        "watermark sync",
        "queue list",
        "queue results q",
        "pipeline sync",
    ];
    let mut answers: Vec<_> = commands.map(|command| site.json(command)).into();
    for answer in answers.iter_mut().filter_map(Value::as_object_mut) {
        answer.remove("now");
    }
    answers.push(site.json("status")["jobs"].clone());
    answers.into()
}

fn a_backup_restores_to_the_same_answers_on_either_database(from: Db) {
    let (site, daemon) = used_site(from);
    site.lancio("backup saved").succeeded();
    assert_eq!(site.path("saved").metadata().unwrap().mode() & 0o777, 0o600);
    daemon.stop();
    let views =
        |site: &Site| SELECTS.map(|select| site.sql(&format!("select {select} order by 1, 2, 3")));

    for to in [Db::Sqlite, Db::Postgres] {
        let copy = Site::on(to, &jobs()).with_clock("2027-01-04T10:10:00Z");
        copy.lancio(&format!("restore {}", site.path("saved").display())).succeeded();
        assert_eq!(answers(&copy), answers(&site));
        // psql and sqlite3 print differently, so the views are compared after the way back.
        copy.lancio("backup again").succeeded();
        let back = Site::on(from, &jobs()).with_clock("2027-01-04T10:10:00Z");
        back.lancio(&format!("restore {}", copy.path("again").display())).succeeded();
        assert_eq!(views(&back), views(&site));

        let _daemon = copy.start();
        copy.lancio("on").succeeded();
        let runs = copy.wait_for_runs("sync", 2);
        assert_eq!(runs[1]["params"], json!({"shop": "north"}));
        copy.lancio("queue add q new").succeeded();
        copy.lancio("queue work q -- true").succeeded();
        let items = column(copy.json("queue results q").as_array().unwrap(), "item");
        assert_eq!(items, json!(["good", "bad", "waiting", "new"]));
        assert_eq!(copy.json("why disabled")["reason"], "disabled");
    }
}

fn a_backup_under_load_is_of_one_moment(db: Db) {
    let busy: Vec<_> =
        (0..20).map(|number| job(&format!("job-{number}"), "true", "cooldown = '1s'")).collect();
    let config = busy.concat()
        + &job("long", "./hold long", AT_ONCE)
        + "[[queue]]\nname = 'q'\ncommand = './hold item'";
    let site = Site::on(db, &config);
    site.lancio("queue add q a").succeeded();
    let _daemon = site.start();
    let _ = (site.held("long"), site.held("item"), site.wait_for_events("run.succeeded", 40));
    site.lancio("backup saved").succeeded();

    let copy = Site::new(&config);
    assert_contains(
        &copy.lancio(&format!("restore {}", site.path("saved").display())).exited(0),
        "Running at that moment: ",
    );
    let ended = copy.sql("select count(*) from lancio_runs where outcome = 'succeeded'");
    assert_eq!(copy.sql("select sum(runs) from lancio_job_days"), ended);

    copy.open("item");
    let _daemon = copy.start();
    assert_eq!(copy.json("queue results q --wait")[0]["outcome"], "succeeded");
    wait_until("the open run's fate", || copy.json("why long")["reason"] == "node_lost");
    assert!(!copy.path("long.pids").exists());
}

fn a_damaged_file_or_a_database_in_use_is_refused_with_nothing_changed(db: Db) {
    let (site, daemon) = used_site(db);
    site.lancio("backup saved").succeeded();
    assert_contains(&site.lancio("restore saved").exited(2), "stop it first");
    assert_contains(&site.lancio("backup lancio.toml").exited(2), "not a backup");
    assert_contains(&site.lancio("backup -").exited(2), "not a pipe");
    daemon.stop();
    let before = answers(&site);
    assert_contains(&site.lancio("restore saved").exited(2), "is not empty");
    assert_eq!(answers(&site), before);

    let (whole, copy) = (site.read("saved"), Site::on(db, &jobs()));
    let without_last_line = whole.trim_end().rsplit_once('\n').unwrap().0.to_owned() + "\n";
    for (text, cause) in [
        (without_last_line, "cut off"),
        (whole[..whole.floor_char_boundary(whole.len() / 2)].into(), "cut off"),
        (whole.replace("north", "south"), "damaged"),
        (whole.repeat(2), "damaged"),
        (String::new(), "not a backup"),
    ] {
        copy.write("saved", text);
        assert_contains(&copy.lancio("restore saved").exited(2), cause);
    }
    assert!(!copy.path("lancio-state").exists());
    copy.write("saved", &whole);
    assert_contains(&copy.lancio("backup saved").exited(1), "has no data");
    assert_eq!(copy.read("saved"), whole);
    copy.configure(&job("sync", "true", AT_ONCE));
    let fresh = copy.start();
    copy.wait_for_runs("sync", 1);
    assert_contains(&copy.lancio("backup saved").exited(1), "another history");
    assert_eq!(copy.read("saved"), whole);
    fresh.stop();
    copy.configure("company = 'OTHER'");
    assert_contains(&copy.lancio("restore saved").exited(2), "for the company \"default\"");
}

fn a_backup_of_the_first_format_restores(db: Db) {
    let site = Site::on(db, &jobs()).with_clock("2027-01-01T12:00:00Z");
    site.write("saved", include_str!("../fixtures/backup-1.jsonl"));
    site.lancio("restore saved").succeeded();
    assert_eq!(site.history("sync")[0]["outputs"]["note"], r#"a "b" \ è"#);
    assert_contains(&site.lancio("job export").succeeded(), "03:00");
    assert_contains(&site.lancio("queue results q").succeeded(), "bad");

    let _daemon = site.start();
    site.lancio("on").succeeded();
    assert_eq!(site.wait_for_runs("sync", 2)[1]["params"], json!({"shop": "north"}));
    assert_eq!(site.json("why disabled")["reason"], "disabled");
}

on_both_databases!(
    a_backup_of_the_first_format_restores,
    a_backup_restores_to_the_same_answers_on_either_database,
    a_backup_under_load_is_of_one_moment,
    a_damaged_file_or_a_database_in_use_is_refused_with_nothing_changed,
);

#[test]
fn a_site_moves_to_postgresql_with_its_output_and_without_an_alarm() {
    let (site, daemon) = used_site(Db::Sqlite);
    daemon.stop();
    site.lancio("backup saved").succeeded();
    let before = answers(&site);
    site.configure(&format!("database = '{}'\n{}", Postgres::shared().create_database(), jobs()));
    assert_contains(&site.lancio("status").exited(2), "`lancio restore`");
    site.lancio("restore saved").succeeded();
    assert_eq!(answers(&site), before);

    let _daemon = site.start();
    site.lancio("on").succeeded();
    site.wait_for_runs("sync", 2);
    site.lancio("logs --run 1").succeeded();
    assert_eq!(site.events("database.restored").len(), 0);
}

#[test]
fn every_table_is_saved_unless_it_is_about_live_processes() {
    let (site, _daemon) = used_site(Db::Sqlite);
    site.lancio("backup saved").succeeded();
    let tables = site.sql(
        "select name from sqlite_master where type = 'table' and name like 'lancio%' order by name",
    );
    let saved = site.read("saved");
    let left_out: Vec<_> =
        tables.lines().filter(|table| !saved.contains(&format!("\"{table}\""))).collect();
    assert_eq!(
        left_out,
        [
            "lancio_schema",
            "lancio_stored_daemons",
            "lancio_stored_nodes",
            "lancio_stored_queue_holders",
            "lancio_stored_requirements"
        ]
    );
}

fn remove_database(site: &Site) {
    Ran::of(site.program("sh").args(["-c", "rm lancio-state/lancio.db*"])).succeeded();
}

#[test]
fn a_site_moves_back_from_the_database_that_a_variable_named() {
    let mut site = Site::new(&jobs());
    site.env.push(("LANCIO_DATABASE", Postgres::shared().create_database()));
    let daemon = site.start();
    site.lancio("trigger sync --wait").succeeded();
    daemon.stop();
    site.lancio("backup saved").succeeded();
    site.env.pop();
    site.lancio("restore saved").succeeded();
    let _daemon = site.start();
    assert_eq!(site.history("sync").len(), 1);
}

#[test]
fn another_database_without_a_backup_keeps_a_job_disabled_and_says_once_what_it_lacks() {
    let (site, daemon) = used_site(Db::Sqlite);
    daemon.stop();
    site.configure(&format!("database = '{}'\n{}", Postgres::shared().create_database(), jobs()));
    let _daemon = site.start();
    assert_contains(text(&site.wait_for_event("database.changed")["message"]), "queues");
    assert_eq!(site.json("why disabled")["reason"], "disabled");
    assert_eq!(
        (site.events("database.changed").len(), site.events("database.restored").len()),
        (1, 0)
    );
}

#[test]
fn a_command_that_waited_in_the_backup_is_obeyed_once() {
    for has_gone_on in [false, true] {
        let site = Site::new(&job("pay", "echo >> paid", ""));
        let daemon = site.start();
        site.lancio("trigger pay --wait").succeeded();
        daemon.stop();
        site.lancio("trigger pay").exited(0);
        site.lancio("backup saved").succeeded();
        if has_gone_on {
            let daemon = site.start();
            site.wait_for_runs("pay", 2);
            daemon.stop();
        }
        remove_database(&site);
        site.lancio("restore saved").succeeded();
        let _daemon = site.start();
        site.wait_for_runs("pay", 2);
        let state = site.sql("select state from lancio_commands where id = 2");
        assert_eq!(state, if has_gone_on { "refused" } else { "done" });
        assert_eq!(site.lines("paid").len(), 2);
    }
}

#[test]
fn runs_on_a_new_disk_before_the_restore_are_kept_and_not_repeated() {
    let command = "echo $LANCIO_SCHEDULED | tee -a ran";
    let config =
        job("tick", command, "cron = '* * * * * *'; missed = 'all'") + &job("off", "true", "");
    let site = Site::new(&config);
    let run_until = |runs, command| {
        let daemon = site.start();
        site.lancio(command).succeeded();
        wait_until("runs", || site.lines("ran").len() >= runs);
        daemon.stop();
        site.lines("ran").len()
    };
    let before = run_until(2, "disable off");
    site.lancio("backup saved").succeeded();
    std::fs::remove_dir_all(site.path("lancio-state")).unwrap();
    let on_the_new_disk = run_until(before + 2, "pause off");
    remove_database(&site);
    site.lancio("restore saved").succeeded();
    run_until(on_the_new_disk + 2, "status");

    let ran = site.lines("ran");
    assert_eq!(ran.iter().collect::<std::collections::HashSet<_>>().len(), ran.len(), "{ran:?}");
    let history = site.history("tick");
    assert_eq!(history.len(), ran.len());
    let output = site.lancio(&format!("logs --run {}", history[before]["run"])).succeeded();
    assert_eq!(output.trim(), ran[before]);
    assert_eq!(site.json("why off")["reason"], "disabled");
}

#[test]
fn odd_line_ends_an_odd_command_and_a_killed_backup_do_no_harm() {
    let (site, _daemon) = used_site(Db::Sqlite);
    site.sql(
        "update lancio_commands set issued_at = case id when 1 then 1798800000 else 'soon' end",
    );
    site.write(".lancio-backup-killed", "half");
    site.lancio("backup saved").succeeded();
    assert!(!site.path(".lancio-backup-killed").exists());

    let copy = Site::on(Db::Postgres, &jobs());
    copy.write("saved", format!("\u{feff}{}\r\n", site.read("saved").replace('\n', "\r\n")));
    copy.lancio("restore saved").succeeded();
    assert_eq!(copy.history(""), site.history(""));
}
