//! Only the daemon has `LANCIO_DATABASE` or `LANCIO_STATE_DIR`.

use std::os::unix::process::CommandExt;

use super::*;

const NOBODY: u32 = 65534;

fn adder(name: &str, command: &str, keys: &str) -> String {
    job(name, command, &format!("dir = 'sub'; {keys}"))
}

fn jobs_workers_and_shells_reach_the_daemon_s_database(db: Db) {
    let database = match db {
        Db::Sqlite => "own.db".to_owned(),
        Db::Postgres => Postgres::shared().create_database(),
    };
    let site = Site::new("");
    let worker = "[[queue]]\nname = 'first'\ndir = 'sub'\ncommand = '$LANCIO queue add second b'\n";
    site.configure(&(worker.to_owned() + &adder("add", "env; $LANCIO queue add first a", "")));
    site.write("sub/.keep", "");
    let variables = [("LANCIO_DATABASE", &*database), ("LANCIO_STATE_DIR", "elsewhere")];
    let daemon = site.spawn(site.command("run").envs(variables));
    site.wait_for_event("instance.started");

    assert!(!site.output_of("trigger add --wait").contains("LANCIO_DATABASE"));
    wait_until("the worker's item", || site.json("queue list")[1]["waiting"] == 1);
    site.output_of("plan");
    site.in_shell("! grep -r hunter2 elsewhere").succeeded();
    daemon.signal(Signal::STOP);
    assert_eq!(site.history("add").len(), 1);
    daemon.signal(Signal::CONT);

    let other =
        Ran::of(site.command("status").envs([variables[1], ("LANCIO_DATABASE", "other.db")]));
    assert_contains(&other.exited(2), "but this command would use");
    assert_eq!(site.in_shell("find . -name lancio-state -o -name other.db").succeeded(), "");
}
on_both_databases!(jobs_workers_and_shells_reach_the_daemon_s_database);

#[test]
fn a_shell_connects_with_the_daemon_s_pg_variables_and_hands_them_to_nobody() {
    let server = Postgres::shared();
    let url = server.create_database();
    let site = Site::with_database(Some(format!("postgres://127.0.0.1:{}", server.port)), "");
    let variables = [("PGUSER", "lancio"), ("PGDATABASE", url.rsplit('/').next().unwrap())];
    let _daemon = site.spawn(site.command("run").envs(variables));
    site.wait_for_event("instance.started");

    Ran::of(site.command("off").env("PGDATABASE", "another")).succeeded();
    assert_eq!(site.json("status")["switch"], "off");
    site.output_of("queue add q PGUSER");
    site.in_shell("$LANCIO queue work q -- sh -c 'env > seen'").succeeded();
    assert_contains(&site.read("seen"), "PATH=");
    assert!(!site.read("seen").contains("PGUSER="));
}

#[test]
fn with_the_daemon_gone_and_its_job_going_no_other_database_is_made() {
    let site = Site::new(&job("long", "./hold gate", AT_ONCE));
    let daemon = site.spawn(site.command("run").env("LANCIO_STATE_DIR", "elsewhere"));
    site.held("gate");
    daemon.kill();
    assert_contains(&site.lancio("queue add q a").exited(2), "set LANCIO_STATE_DIR");
    assert!(!site.path("lancio-state").exists());
}

#[test]
fn a_command_does_not_guess_between_two_daemons_of_one_file() {
    let site = Site::new("");
    let _daemons = ["a", "b"].map(|it| site.spawn(site.command("run").env("LANCIO_STATE_DIR", it)));
    site.wait_for_events("instance.started", 2);
    assert_contains(&site.lancio("off").exited(2), "choose one by setting LANCIO_STATE_DIR");
}

/// Any user could make a database in it. The binary is copied, since another user may have no way
/// to the build folder.
fn open_site() -> Site {
    let site = Site::new("");
    site.in_shell("mkdir -m 777 sub && chmod 777 . && cp $LANCIO lancio").succeeded();
    site
}

#[test]
fn another_user_is_told_why_it_cannot() {
    if !is_root() {
        return;
    }
    for state_dir in ["", "elsewhere"] {
        let site = open_site();
        site.configure(&adder("add", "../lancio queue add q a", "user = 'nobody'"));
        let _daemon = site.spawn(site.command("run").env("LANCIO_STATE_DIR", state_dir));
        site.wait_for_event("instance.started");
        let why = "private to user 0: run this as the daemon's user or as root";
        assert_contains(&site.lancio("trigger add --wait").stdout, why);
        for command in ["status", "trigger add", "queue add q a"] {
            let ran = Ran::of(site.program("./lancio").args(command.split(' ')).uid(NOBODY));
            assert_contains(&ran.exited(2), why);
        }
        assert_eq!(site.in_shell("find . -name lancio.db").succeeded().lines().count(), 1);
    }
}

#[test]
fn root_reaches_another_user_s_daemon_unless_the_file_has_a_state_of_its_own() {
    if !is_root() {
        return;
    }
    let site = open_site();
    site.configure(&job("who", "id -u", ""));
    let mut run = site.program("./lancio");
    let _daemon = site.spawn(run.arg("run").env("LANCIO_STATE_DIR", "sub/state").uid(NOBODY));
    site.wait_for_event("instance.started");
    assert_eq!(site.output_of("trigger who --wait"), NOBODY.to_string());
    assert!(!site.path("lancio-state").exists());

    site.start().stop();
    assert_eq!(site.history("who").len(), 0);
}

#[test]
fn another_user_s_keeper_does_not_lead_root_s_daemon_to_its_folder() {
    if !is_root() {
        return;
    }
    let site = open_site();
    site.configure(&job(
        "long",
        "cd sub; while test -e ../hold; do echo >> alive; sleep 1; done",
        AT_ONCE,
    ));
    let mut run = site.program("./lancio");
    let theirs = site.spawn(run.arg("run").env("LANCIO_STATE_DIR", "sub/state").uid(NOBODY));
    site.wait_for_lines("sub/alive", 1);
    theirs.kill();
    // It now says that the file's own state folder stayed there.
    site.in_shell(r#"sed -i 's|"sub/state":|"lancio-state":|' sub/state/*/configuration"#)
        .succeeded();

    let _daemon = site.start();
    assert!(site.path("lancio-state/lancio.db").exists());
}
