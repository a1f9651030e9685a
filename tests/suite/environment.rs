//! What a job's process is given.

use std::collections::HashMap;

use crate::support::*;

fn variables(site: &Site, arguments: &str) -> HashMap<String, String> {
    let output = site.lancio(&format!("logs {arguments}")).succeeded();
    output
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

#[test]
fn variables_come_from_the_daemon_then_the_file_then_env_then_lancio() {
    let mut site = Site::new(
        r#"company = "ACME"
        timezone = "Europe/Rome"
        defaults.env = { FROM_DEFAULTS = "d", BOTH = "defaults" }
        [[instance]]
        id = 5
        [[job]]
        name = "sync"
        id = 120
        instance = 5
        operation = "E"
        direction = "I"
        command = ["show"]
        cooldown = "1s"
        env_file = "sync.env"
        env = { BOTH = "$HOME", PATH = "bin:/usr/bin:/bin", LANCIO_JOB = "other" }"#,
    );
    site.write("bin/.keep", "");
    site.script("bin/show", "#!/bin/sh\nexec env");
    site.write(
        "sync.env",
        "\u{feff}# note\r\nINHERITED_TOO=file\r\nBOTH=file\r\nLEAK=${LANCIO_DATABASE}\r\nEDITED=no",
    );
    site.env.extend([
        ("INHERITED", "i".into()),
        ("INHERITED_TOO", "i".into()),
        ("LANCIO_DATABASE", "own.db".into()),
    ]);
    let _daemon = site.start();
    let first = site.wait_for_runs("sync", 1).remove(0);

    let given = variables(&site, "--run 1");
    for (name, value) in [
        ("INHERITED", "i"),
        ("INHERITED_TOO", "file"),
        ("FROM_DEFAULTS", "d"),
        ("BOTH", "$HOME"),
        ("LEAK", "${LANCIO_DATABASE}"),
        ("LANCIO_JOB", "sync"),
        ("LANCIO_JOB_ID", "120"),
        ("LANCIO_INSTANCE", "5"),
        ("LANCIO_COMPANY", "ACME"),
        ("LANCIO_OPERATION", "E"),
        ("LANCIO_DIRECTION", "I"),
        ("LANCIO_RUN", "1"),
        ("LANCIO_ATTEMPT", "1"),
        ("LANCIO_SCHEDULED", text(&first["scheduled"])),
        ("LANCIO_LAST_SUCCESS", ""),
        ("LANCIO_EXPORT_ALL", "0"),
    ] {
        assert_eq!(given[name], value, "{name}");
    }
    assert!(!given.contains_key("LANCIO_DATABASE"));

    site.write("sync.env", "EDITED=yes");
    let runs = site.wait_for_runs("sync", site.history("sync").len() + 1);
    let [.., before, last] = &runs[..] else { panic!() };
    let given = variables(&site, &format!("--run {}", last["run"]));
    assert_eq!(
        (&*given["EDITED"], &*given["LANCIO_LAST_SUCCESS"]),
        ("yes", text(&before["start"]))
    );
}

#[test]
fn a_job_inherits_no_session_signal_setting_or_descriptor() {
    let site = Site::new(&format!(
        "job = [
            {{ name = 'status', command = ['cat', '/proc/self/status'], {AT_ONCE} }},
            {{ name = 'fds', command = ['ls', '/proc/self/fd'], {AT_ONCE} }},
            {{ name = 'input', command = 'readlink /proc/self/fd/0; ulimit -Sn', {AT_ONCE} }},
        ]"
    ));
    let untidy =
        r#"trap '' HUP INT QUIT PIPE ALRM; ulimit -Sn 777; exec "$LANCIO" run "$0" 7< lancio.toml"#;
    let _daemon = site.spawn(site.program("sh").args(["-c", untidy]));
    site.wait_for_events("run.succeeded", 3);

    let status = site.lancio("logs status").succeeded();
    let field =
        |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
    assert_eq!([field("SigIgn:"), field("SigBlk:")], ["0000000000000000"; 2]);
    assert_eq!([field("NSsid:"), field("NSpgid:")], [field("NSpid:"); 2]);
    // The fourth is the listing's own.
    assert_eq!(site.lancio("logs fds").succeeded(), "0\n1\n2\n3\n");
    assert_eq!(site.lancio("logs input").succeeded(), "/dev/null\n777\n");
}

#[test]
fn arguments_input_folder_and_shell_arrive_as_written() {
    let site = Site::new(
        r#"defaults.on_start = true
        job = [
            { name = "direct", command = ["printf", "<%s>", "a b", "$(touch x)", "", "è'\""] },
            { name = "input", command = ["cat"], stdin = "one\ntwo" },
            { name = "folder", command = ["./here"], dir = "sub" },
            { name = "shell", command = "echo ${BASH_VERSION:+bash}", shell = "/bin/bash" },
        ]"#,
    );
    site.write("sub/.keep", "");
    site.script("sub/here", "#!/bin/sh\nbasename \"$PWD\"");
    let _daemon =
        site.spawn(site.command("run --config").arg(site.path("lancio.toml")).current_dir("/"));
    site.wait_for_events("run.succeeded", 4);
    for (job, output) in [
        ("direct", "<a b><$(touch x)><><è'\">"),
        ("input", "one\ntwo"),
        ("folder", "sub\n"),
        ("shell", "bash\n"),
    ] {
        assert_eq!(site.lancio(&format!("logs {job}")).succeeded(), output);
    }
}

#[test]
fn a_job_with_a_user_gets_that_login_and_can_still_report() {
    let user = if is_root() {
        "nobody".into()
    } else {
        Ran::of(Site::new("").program("id").arg("-un")).succeeded()
    };
    let user = user.trim();
    let command = r#"id > /dev/stdout; echo "$USER $SECRET"; echo records=9 > "$LANCIO_RESULT"; dirname "$LANCIO_RESULT""#;
    let mut site = Site::new(&job("sync", command, &format!("{AT_ONCE}; user = '{user}'")));
    site.env.push(("SECRET", "the daemon's".into()));
    let _daemon = site.start();

    assert_eq!(site.wait_for_runs("sync", 1)[0]["records"], 9);
    let output = site.lancio("logs sync").succeeded();
    let [id, variables, result_folder] = output.lines().collect::<Vec<_>>()[..] else {
        panic!("{output}")
    };
    if is_root() {
        assert_eq!(id, Ran::of(site.program("id").arg(user)).succeeded().trim());
    }
    assert_eq!(variables, format!("{user} "));
    assert!(!std::path::Path::new(result_folder).exists());
}

#[test]
fn the_state_folder_is_private() {
    let site = Site::new(&job("sync", "echo secret", AT_ONCE));
    let _daemon = site.start();
    site.wait_for_event("run.succeeded");
    // The run's journal may go while `find` looks.
    let search = ["lancio-state", "-ignore_readdir_race", "-perm", "/077"];
    assert_eq!(Ran::of(site.program("find").args(search)).succeeded(), "");
}
