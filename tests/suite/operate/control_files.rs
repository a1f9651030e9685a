//! AGLANCIO's files.

use super::*;

const ALIVE_0: &str = "ctl/aglancio-alive-00.txt";
const ALIVE_5: &str = "ctl/aglancio-alive-05.txt";

fn config() -> String {
    let instances = "control_dir = 'ctl'\ninstance = [{ id = 0 }, { id = 5 }, { id = 7 }]\n";
    let long = job("long", "./hold gate", "instance = 5; cooldown = '1s'");
    [FAST, instances, &job("idle", "true", ""), &long].concat()
}

#[test]
fn the_files_are_kept_up_and_come_back_with_their_folder() {
    let site = Site::new(&config());
    site.write("ctl/lancio-ambienti-version.txt", "\u{feff}0042\r\n");
    let daemon = site.start();
    site.held("gate");
    assert_eq!(site.json("status")["launcher_version"], "0042");

    std::fs::rename(site.path("ctl"), site.path("gone")).unwrap();
    site.wait_for_lines(ALIVE_5, 1);
    site.wait_for_rewriting("ctl/aglancio-check-05.txt");
    assert_eq!(site.read("ctl/aglancio-istanze.txt"), "00\n05\n");

    site.configure(&(config() + &job("new", "true", "instance = 7")));
    site.write("ctl/aglancio-istanze.error", "");
    assert_eq!(site.wait_for_lines("ctl/aglancio-istanze.txt", 3), ["00", "05", "07"]);
    assert!(!site.path("ctl/aglancio-istanze.error").exists());
    assert_eq!(site.answers(), ["done: added new"]);

    site.open("gate");
    daemon.stop();
    assert!(!site.path(ALIVE_0).exists() && !site.path(ALIVE_5).exists());
    assert_eq!(site.read("ctl/aglancio-version.txt"), "0003\n");
}

/// The request goes at once, and the alive file only when the run has ended.
fn stop_five_by_file(site: &Site) {
    site.write("ctl/aglancio-spegni-05.txt", "");
    site.wait_for_event("control_dir.request");
    assert!(!site.path("ctl/aglancio-spegni-05.txt").exists());
    site.wait_for_rewriting(ALIVE_5);
    assert!(site.path(ALIVE_5).exists());
    site.open("gate");
    wait_until("the alive file to go", || !site.path(ALIVE_5).exists());
    site.wait_for_rewriting(ALIVE_0);
}

#[test]
fn a_file_stops_an_instance_until_a_node_names_it() {
    let site = Site::new(&config());
    let _daemon = site.start();
    site.held("gate");
    stop_five_by_file(&site);
    site.wait_for_instance(5, "stopped");
    assert_eq!(site.reason("long"), "instance_stopped");
    assert_eq!(site.sql("select issued_by from lancio_commands"), "aglancio-spegni-05.txt");

    let _five = site.start_with("run istanza_05 --node five");
    assert_eq!(site.wait_for_runs("long", 2)[1]["node"], "five");
    site.wait_for_lines(ALIVE_5, 1);
}

#[test]
fn the_files_work_with_the_database_away() {
    let server = Postgres::new();
    let site = Site::with_database(Some(server.create_database()), &config());
    let _daemon = site.start();
    site.held("gate");
    server.stop();
    site.wait_for_event("database.lost");
    let health = wait_for("health to say so", || {
        let health = site.lancio("health");
        health.stdout.contains("the daemon has lost its database").then_some(health)
    });
    health.exited(1);

    stop_five_by_file(&site);
    server.start();
    site.wait_for_event("command.done");
    site.wait_for_instance(5, "stopped");
    // The result that waited on disk is recorded, though its instance is stopped.
    wait_until("the result", || site.sql("select outcome from lancio_runs") == "succeeded");
    wait_until("health", || site.lancio("health").code == 0);
    assert_eq!(site.lines("gate.pids").len(), 1);
}
