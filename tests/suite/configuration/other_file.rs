//! Two files name one state folder and company.

use super::*;
use crate::cluster::instances;

#[test]
fn a_different_file_is_refused_by_name_until_the_first_has_gone() {
    let site = Site::new(&job("sync", "true", AT_ONCE));
    site.write("other.toml", instances(2) + &job("backup", "true", "instance = 1"));
    let daemon = site.start();
    site.wait_for_runs("sync", 1);
    let first = format!("another file, {}", site.path("lancio.toml").display());
    let assert_refused = || {
        for command in ["status", "trigger backup", "off", "queue add q a", "run --instance 1"] {
            assert_contains(&site.lancio(&format!("-c other.toml {command}")).exited(2), &first);
        }
        assert_contains(&site.lancio("check -c other.toml").exited(0), &first);
    };
    assert_refused();
    assert_eq!(site.json("status")["switch"], "on");
    daemon.stop();
    assert_refused();

    site.in_shell("mv lancio.toml renamed.toml && echo '# edited' >> renamed.toml").succeeded();
    assert_eq!(site.history("-c renamed.toml").len(), 1);
    let _daemon = site.start_with("run -c renamed.toml");
    assert_contains(&site.lancio("status -c other.toml").exited(2), "renamed.toml");
}

#[test]
fn another_path_or_a_copy_is_the_same_configuration() {
    let config = instances(2) + &job("sync", "echo one", "instance = 1");
    let site = Site::new(&config);
    site.in_shell("ln -s lancio.toml link.toml && ln -s . here && cp lancio.toml copy.toml")
        .succeeded();
    let _nodes =
        ["run --instance 0", "run --instance 1 -c copy.toml"].map(|it| site.start_with(it));
    for file in ["lancio.toml", "link.toml", "here/lancio.toml", "copy.toml"] {
        assert_eq!(site.output_of(&format!("trigger sync --wait -c {file}")), "one");
    }
    // Each node's file is still its own while they are edited one by one.
    site.configure(&config.replace("one", "two"));
    assert_eq!(site.json("status")["file_differs"], true);
}

#[test]
fn a_later_release_may_be_started_by_its_own_path_but_a_stranger_may_not() {
    let site = Site::new("");
    for (folder, name) in [("1", "sync"), ("2", "sync"), ("stranger", "backup")] {
        let config = format!("state_dir = '../state'{}", job(name, &format!("echo {folder}"), ""));
        site.write(&format!("{folder}/lancio.toml"), config);
    }
    let daemon = site.start_with("run -c 1/lancio.toml");
    assert_contains(&site.lancio("run -c 2/lancio.toml").exited(2), "1/lancio.toml");
    daemon.stop();
    assert_contains(&site.lancio("run -c stranger/lancio.toml").exited(2), "1/lancio.toml");
    let _daemon = site.start_with("run -c 2/lancio.toml");
    assert_eq!(site.output_of("trigger sync --wait -c 2/lancio.toml"), "2");
}

#[test]
fn of_two_files_that_start_together_one_is_refused() {
    let site = Site::new(&(instances(2) + &job("sync", "true", "")));
    site.write("other.toml", instances(2) + &job("backup", "true", "instance = 1"));
    let mut daemons = ["run --instance 0", "run --instance 1 -c other.toml"]
        .map(|arguments| site.spawn(&mut site.command(arguments)));
    site.wait_for_event("daemon.ready");
    wait_until("one to exit", || !daemons.iter_mut().all(Daemon::is_running));
    assert_contains(&site.read("daemon.log"), "belongs to another file");
    assert_eq!(site.events("daemon.started").len(), 1);
}
