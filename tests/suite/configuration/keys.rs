//! Keys that lift or stand in for a default.

use std::os::unix::process::CommandExt;

use super::*;

#[test]
fn none_lifts_a_default_but_is_plain_text_elsewhere() {
    let defaults = "[defaults]\ntimeout = '1ms'\nuser = 'no-such-user'\nenv_file = 'gone.env'\n";
    let lifted =
        "timeout = 'none'; user = 'None'; env_file = 'none'; stdin = 'none'; operation = 'none'";
    let jobs = job("free", "sleep 0.1; echo $(cat) $LANCIO_OPERATION", lifted)
        + &job("bound", "sleep 60", "user = 'none'; env_file = 'none'");
    let site = Site::new(&[defaults, &jobs].concat());
    assert_eq!(site.json("check")["warnings"], json!([NO_ALERT]));
    let _daemon = site.start();
    assert_eq!(site.output_of("trigger free --wait"), "none none");
    assert_contains(&site.lancio("trigger bound --wait").exited(1), "timed out");
}

#[test]
fn the_starter_file_s_shell_fails_with_a_pipe_s_first_part_but_not_for_a_crontab() {
    let site = Site::new("");
    site.in_shell("rm lancio.toml && $LANCIO init").succeeded();
    site.write("tab", "0 0 1 1 * false | cat; echo as in cron\n");
    site.write("cron.toml", site.lancio("import crontab tab --instance 10").succeeded());
    let jobs = job("strict", "false | cat; echo went on", "")
        + &job("lax", "false | cat; echo went on", "shell = ['sh', '-u']");
    site.configure(&["include = 'cron.toml'\n", &site.read("lancio.toml"), &jobs].concat());
    let _daemon = site.start();
    assert_contains(&site.lancio("trigger strict --wait").exited(1), "failed");
    assert_eq!(site.output_of("trigger lax --wait"), "went on");
    let imported = site.json("check")["jobs"][3]["name"].clone();
    assert_eq!(site.output_of(&format!("trigger {} --wait", text(&imported))), "as in cron");
}

#[test]
fn a_crontab_s_user_named_none_is_not_taken_for_the_daemon_s() {
    let site = Site::new("");
    site.write("tab", "@daily none true\n");
    assert_contains(&site.lancio("import crontab --system tab").exited(2), "tab:1: a user cannot");
}

#[test]
fn instance_0_has_no_limit_beside_declared_ones() {
    let jobs = ["a", "b"].map(|name| job(name, "./hold gate", AT_ONCE)).concat();
    let site = Site::new(&["[[instance]]\nid = 5\n", &jobs].concat());
    let _daemon = site.start();
    site.wait_for_lines("gate.pids", 2);
    assert_eq!(column(site.json("status")["instances"].as_array().unwrap(), "id"), json!([0, 5]));
}

#[test]
fn check_warns_all_but_root_of_a_negative_nice() {
    let site = Site::new(&(job("eager", "true", "nice = -5") + &job("meek", "true", "nice = 5")));
    site.in_shell("cp $LANCIO lancio").succeeded();
    let mut check = site.program("./lancio");
    if is_root() {
        assert_eq!(site.json("check")["warnings"], json!([NO_ALERT]));
        check.uid(65534);
    }
    let warnings = Ran::of(check.arg("check")).exited(0);
    assert_contains(
        &warnings,
        "\"eager\" has a `nice` below 0, which needs a daemon that runs as root",
    );
    assert!(!warnings.contains("meek"), "{warnings}");
}
