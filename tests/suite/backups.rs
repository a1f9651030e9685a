//! `lancio backup` and `lancio restore`

use std::os::unix::fs::MetadataExt;

use crate::support::*;

/// The view `runs` has a column that changes with the clock.
const VIEWS: [&str; 6] =
    ["jobs", "stored_runs", "job_days", "instance_days", "commands", "queue_items"];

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
    let views = |site: &Site| {
        VIEWS.map(|view| site.sql(&format!("select * from lancio_{view} order by 1, 2, 3")))
    };

    for to in [Db::Sqlite, Db::Postgres] {
        let copy = Site::on(to, &jobs()).with_clock("2027-01-04T10:10:00Z");
        copy.lancio(&format!("restore {}", site.path("saved").display())).succeeded();
        assert_eq!(answers(&copy), answers(&site));
        if to == from {
            assert_eq!(views(&copy), views(&site));
        }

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
        "open run",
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
    assert_contains(&site.lancio("backup lancio.toml").exited(2), "only a backup is replaced");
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
    assert_contains(&copy.lancio("backup saved").exited(1), "has nothing");
    assert_eq!(copy.read("saved"), whole);
    copy.configure("company = 'OTHER'");
    assert_contains(&copy.lancio("restore saved").exited(2), "of the company \"default\"");
}

on_both_databases!(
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
