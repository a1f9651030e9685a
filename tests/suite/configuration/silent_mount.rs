//! A job's files lie on a mount that never answers.

use super::*;

#[test]
fn it_is_a_warning_that_holds_up_no_command_and_no_other_check() {
    let many =
        (0..300).map(|n| job(&format!("many-{n}"), "true", &format!("requires = 'nfs/{n}/x'")));
    let jobs = [
        job("in-dir", "true", "dir = 'nfs/work'"),
        job("with-file", "true", "env_file = 'nfs/env'"),
        "[[job]]\nname = 'program'\ncommand = ['nfs/sync']\n".into(),
        "[[job]]\nname = 'on-path'\ncommand = ['sync']\nenv.PATH = 'nfs/bin:/bin'\n".into(),
        many.collect(),
        job("lacking", "true", "requires = 'zone/gone'; user = 'no-such-user'"),
        job("sound", "echo fine", ""),
    ];
    let mut site = Site::new(&jobs.concat());
    let mut mount = site.hang("nfs");

    let warnings = site.json("check")["warnings"].to_string();
    for path in ["work", "env", "sync", "bin/sync", "299/x"] {
        assert_contains(&warnings, &format!("/nfs/{path} does not answer"));
    }
    assert_contains(&warnings, "zone/gone does not exist");
    assert_contains(&warnings, "there is no user");

    let daemon = site.start();
    assert_contains(&site.read("daemon.log"), "/nfs/work does not answer");
    assert_eq!(site.output_of("reload"), "no job changed");
    assert_eq!(site.output_of("trigger sound --wait"), "fine");
    for command in ["status", "why in-dir", "plan", "history"] {
        site.output_of(command);
    }
    daemon.stop();

    mount.unmount();
    assert_contains(&site.lancio("check").exited(0), "/nfs/work does not exist");
}

#[test]
fn so_is_a_user_database_that_never_answers() {
    let mut site =
        Site::new(&(job("sync", "true", "user = 'erp'") + &job("b", "true", "dir = 'gone'")));
    let line = r#"mkfifo users && mount --bind users /etc/passwd && exec "$@""#;
    let launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", line, "sh"];
    site.launcher = launcher.map(str::to_owned).into();
    let warnings = site.lancio("check").exited(0);
    assert_contains(&warnings, "the search for user \"erp\" does not answer");
    assert_contains(&warnings, "gone does not exist");
}
