//! A deployment switches a link on the way to the file.

use super::*;

const CURRENT: &str = "--config current/lancio.toml";

/// Releases 1 and 2 of one file, with `current` leading to the first.
fn deployed(top: &str) -> Site {
    let site = Site::new("");
    let hold = format!("cd {} && ./hold gate", site.path("").display());
    let config = [top, &job("show", "cat version", ""), &job("long", &hold, "")].concat();
    for release in ["1", "2"] {
        site.write(&format!("releases/{release}/lancio.toml"), &config);
        site.write(&format!("releases/{release}/version"), release);
    }
    site.in_shell("rm lancio.toml && ln -s releases/1 current").succeeded();
    site
}

fn switch(site: &Site) {
    site.in_shell("ln -sfn \"$PWD/releases/2\" current").succeeded();
}

#[track_caller]
fn assert_runs(site: &Site, release: &str, spellings: &[&str]) {
    for folder in spellings {
        assert_eq!(
            site.output_of(&format!("trigger show --wait -c {folder}/lancio.toml")),
            release
        );
    }
}

#[test]
fn a_reload_follows_the_link_and_every_spelling_reaches_the_daemon() {
    for (top, set_up) in [
        ("state_dir = '../../state'", "true"),
        ("", "mkdir state && for n in 1 2; do ln -s ../../state releases/$n/lancio-state; done"),
    ] {
        let site = deployed(top);
        site.in_shell(set_up).succeeded();
        let _daemon = site.start_with(&format!("run {CURRENT}"));
        assert_runs(&site, "1", &["current", "releases/1"]);
        switch(&site);
        let spellings = ["current", "releases/1", "releases/2"];
        assert_runs(&site, "1", &spellings);
        assert_eq!(site.json(&format!("status {CURRENT}"))["file_differs"], true);

        assert_eq!(site.output_of(&format!("reload {CURRENT}")), "changed show, long");
        assert_runs(&site, "2", &spellings);
        site.in_shell("rm -r releases/1").succeeded();
        assert_runs(&site, "2", &spellings);
        assert_eq!(site.output_of(&format!("reload {CURRENT}")), "no job changed");
        assert_eq!(site.json(&format!("status {CURRENT}"))["file_differs"], false);
    }
}

#[test]
fn a_link_through_which_the_working_directory_was_entered_is_followed_too() {
    let site = deployed("state_dir = '../../state'");
    let daemon =
        site.spawn(site.program("sh").args(["-c", r#"cd current && exec "$LANCIO" run "$0""#]));
    site.wait_for_event("daemon.ready");
    switch(&site);
    site.in_shell("rm -r releases/1").succeeded();
    daemon.signal(Signal::HUP);
    site.wait_for_event("config.reloaded");
    assert_runs(&site, "2", &["current"]);
}

#[test]
fn a_state_inside_the_release_stays_there_through_a_reload() {
    for top in ["", "state_dir = '../../state'\ndatabase = 'jobs.db'"] {
        let site = deployed(top);
        let daemon = site.start_with(&format!("run {CURRENT}"));
        switch(&site);
        let answer = site.output_of(&format!("reload {CURRENT}"));
        assert_contains(
            &answer,
            &format!("the state stays in {}", site.path("releases/1").display()),
        );
        assert_runs(&site, "2", &["current", "releases/1", "releases/2"]);

        let keeper = daemon.keeper();
        daemon.stop();
        wait_until("the keeper to exit", || !is_alive(keeper));
        assert_eq!(site.history(CURRENT).len(), 3);
        let _daemon = site.start_with(&format!("run {CURRENT}"));
        assert_eq!(site.history(CURRENT).len(), 3);
        assert_eq!(site.in_shell("ls releases/2").succeeded(), "lancio.toml\nversion\n");
    }
}

#[test]
fn a_restart_after_the_switch_finds_the_running_jobs_even_if_the_state_was_copied() {
    for set_up in ["true", "cp -r releases/1/lancio-state releases/2"] {
        let site = deployed("");
        let daemon = site.start_with(&format!("run {CURRENT}"));
        site.in_shell(set_up).succeeded();
        site.output_of(&format!("trigger long {CURRENT}"));
        site.held("gate");
        switch(&site);
        assert_contains(&site.lancio(&format!("run {CURRENT}")).exited(2), "already run");
        daemon.kill();

        let _daemon = site.start_with(&format!("run {CURRENT}"));
        assert_contains(
            text(&site.wait_for_event("config.warning")["message"]),
            "the state stays in",
        );
        site.open("gate");
        assert_eq!(site.wait_for_event("run.succeeded")["job"], "long");
        assert_runs(&site, "2", &["current"]);
    }
}

#[test]
fn jobs_that_the_first_version_left_in_another_release_are_not_overlooked() {
    let site = deployed("");
    let daemon = site.start_with(&format!("run {CURRENT}"));
    site.output_of(&format!("trigger long {CURRENT}"));
    site.held("gate");
    daemon.kill();
    // That version's copy had only these fields, and the path with its links resolved.
    let path = "releases/1/lancio-state/company-default/configuration";
    let copy: Value = site.read(path).parse().unwrap();
    let file = site.path("releases/1/lancio.toml");
    site.write(
        path,
        json!({ "file": file, "digest": copy["digest"], "sources": copy["sources"] }).to_string(),
    );
    assert_eq!(site.history(CURRENT).len(), 1);

    switch(&site);
    let refusal = site.lancio(&format!("run {CURRENT}")).exited(2);
    assert_contains(
        &refusal,
        &format!("jobs run in {}", site.path("releases/1/lancio-state").display()),
    );
}
