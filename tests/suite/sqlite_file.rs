//! The SQLite file is removed, replaced or damaged under the daemon.

use crate::cluster::instances;
use crate::support::*;

/// Runs the shell's command in the state folder.
fn harm(site: &Site, command: &str) {
    Ran::of(site.program("sh").args(["-ec", &format!("cd lancio-state; {command}")])).succeeded();
}

/// With an ended run, an open one, an override and a backup from before all three.
fn busy_site(top: &str, nodes: &[&str]) -> (Site, Vec<Daemon>) {
    let jobs = [
        job("once", "echo >> once", ""),
        job("long", "./hold gate; exit 3", "instance = 1"),
        job("spare", "true", ""),
    ];
    let site = Site::new(&[top, "\n", &instances(2), &jobs.concat()].concat());
    let daemons = nodes.iter().map(|arguments| site.start_with(arguments)).collect();
    site.sql(".backup lancio-state/backup");
    for command in ["trigger once --wait", "trigger long", "disable spare"] {
        site.lancio(command).succeeded();
    }
    site.wait_for_copy_of("spare");
    site.held("gate");
    site.wait_for_event("run.succeeded");
    (site, daemons)
}

#[track_caller]
fn assert_recovers(site: &Site, daemons: Vec<Daemon>) {
    let nodes = daemons.len();
    assert_eq!(site.wait_for_events("database.replaced", nodes)[0]["critical"], true);
    site.lancio("trigger once --wait").succeeded();
    site.lancio("off").succeeded();
    site.open("gate");
    site.wait_for_event("run.failed");
    daemons.into_iter().for_each(Daemon::stop);

    assert_eq!(site.sql("pragma integrity_check"), "ok");
    let runs = site.sql("select job, outcome from lancio_runs order by run");
    assert_eq!(runs, "once|succeeded\nlong|failed\nonce|succeeded");
    assert_eq!([site.lines("once").len(), site.lines("gate.pids").len()], [2, 1]);
    assert_eq!(site.sql("select distinct switch_on from lancio_instances"), "0");
    assert_eq!(site.events("database.replaced").len(), nodes);
    assert_eq!(site.sql("select enabled from lancio_jobs where name = 'spare'"), "0");
}

const FAST: &str = "heartbeat = '1s'";
const GARBAGE: &str = "yes garbage | head -c 500000";

/// All at one moment, as far as the daemons can tell.
fn harm_unseen(site: &Site, daemons: &[Daemon], command: &str) {
    let signal_all = |which| daemons.iter().for_each(|daemon| daemon.signal(which));
    signal_all(Signal::STOP);
    harm(site, command);
    signal_all(Signal::CONT);
}

/// SQLite maps its `-shm` file, so truncating that within a transaction kills any process.
fn wait_until_idle(daemon: &Daemon) {
    let mut before = String::new();
    wait_until("the daemon to be idle", || {
        let now = daemon.threads("status").concat();
        let all_sleep =
            now.lines().filter(|line| line.starts_with("State:")).all(|it| it.contains("sleeping"));
        std::mem::replace(&mut before, now) == before && all_sleep
    });
}

#[test]
fn a_removed_file_is_written_again_with_nothing_lost() {
    for command in ["rm lancio.db", "rm lancio.db*", "mv lancio.db moved", "rm lancio.db-*"] {
        let (site, daemons) = busy_site(FAST, &["run"]);
        harm_unseen(&site, &daemons, command);
        assert_recovers(&site, daemons);
        assert_eq!(site.events("database.restored").len(), 0, "{command}");
    }
}

#[test]
fn a_replaced_file_is_taken_as_a_restored_backup() {
    for command in ["mv backup lancio.db", "rm lancio.db*; cp backup lancio.db"] {
        let (site, daemons) = busy_site(FAST, &["run"]);
        harm_unseen(&site, &daemons, command);
        assert_recovers(&site, daemons);
        assert_eq!(site.wait_for_event("database.restored")["runs"], 2);
    }
}

#[test]
fn a_damaged_file_is_set_aside_and_the_runs_go_into_a_new_one() {
    for command in [
        ": > lancio.db".into(),
        "truncate -s 0 lancio.db*".into(),
        "truncate -s 1000 lancio.db".into(),
        format!("{GARBAGE} > lancio.db"),
        format!("{GARBAGE} > new; mv new lancio.db"),
    ] {
        let (site, daemons) = busy_site("heartbeat = '1h'", &["run"]);
        wait_until_idle(&daemons[0]);
        harm_unseen(&site, &daemons, &format!("{command}; cp lancio.db damaged"));
        daemons[0].signal(Signal::HUP);
        assert_recovers(&site, daemons);
        let event = site.wait_for_event("database.replaced");
        let (_, rest) = text(&event["message"]).split_once("is now ").expect(&command);
        assert_eq!(site.read(rest.split(';').next().unwrap()), site.read("lancio-state/damaged"));
    }
}

#[test]
fn a_job_keeps_its_place_in_time_in_a_new_file() {
    let site = Site::new(&job("sync", "true", "every = '10m'; missed = 'all'"))
        .with_clock("2027-01-04T10:00:00Z");
    let daemon = site.start();
    site.set_clock("2027-01-04T10:15:00Z");
    wait_until("a run", || site.history("sync").iter().any(|run| run["outcome"] == "succeeded"));
    daemon.stop();
    harm(&site, "rm lancio.db*");
    site.set_clock("2027-01-04T10:35:00Z");

    let _daemon = site.start();
    let runs = site.wait_for_runs("sync", 3);
    let gaps =
        runs.windows(2).map(|pair| time(&pair[1]["scheduled"]) - time(&pair[0]["scheduled"]));
    assert!(gaps.into_iter().all(|gap| gap.num_seconds() == 600), "{runs:?}");
}

#[test]
fn a_command_waits_for_the_daemon_to_make_the_file() {
    for (command, items) in [("rm lancio.db", 2), ("rm lancio.db*", 2), (": > lancio.db", 1)] {
        let (site, daemons) = busy_site("heartbeat = '1h'", &["run"]);
        site.lancio("queue add q before").succeeded();
        harm(&site, command);
        site.lancio("queue add q after").succeeded();
        assert_recovers(&site, daemons);
        assert_eq!(site.json("queue list")[0]["waiting"], items, "{command}");
    }
}

#[test]
fn a_file_with_one_bad_page_is_kept_and_reported() {
    let site = Site::new(&job("sync", "echo out", ""));
    let daemon = site.start();
    site.lancio("queue add q a b").succeeded();
    daemon.stop();
    let page =
        site.sql("select rootpage - 1 from sqlite_master where name = 'lancio_runs_with_output'");
    harm(&site, &format!("dd if=/dev/zero of=lancio.db bs=4096 seek={page} count=1 conv=notrunc"));

    let _daemon = site.start();
    site.lancio("trigger sync").succeeded();
    let lost = site.wait_for_event("database.lost");
    assert_contains(text(&lost["message"]), "malformed: stop lancio");
    assert_eq!(site.json("queue list")[0]["waiting"], 2);
    assert_eq!(site.events("database.replaced").len(), 0);
}

#[test]
fn several_nodes_meet_again_in_one_file() {
    for (command, is_saved) in [("rm lancio.db", true), (&*format!("{GARBAGE} > lancio.db"), false)]
    {
        let (site, daemons) = busy_site(FAST, &["run --instance 0", "run --instance 1"]);
        harm_unseen(&site, &daemons, command);
        assert_recovers(&site, daemons);
        assert_eq!(site.events("database.restored").is_empty(), is_saved, "{command}");
    }
}

#[test]
fn a_daemon_that_keeps_no_connection_notices_too() {
    for command in ["rm lancio.db*".into(), format!("{GARBAGE} > lancio.db")] {
        let (site, daemons) = busy_site(&format!("{FAST}\nclose_database = true"), &["run"]);
        harm_unseen(&site, &daemons, &command);
        assert_recovers(&site, daemons);
    }
}

#[test]
fn while_its_folder_is_gone_the_database_is_away_and_still_not_lost() {
    let site = Site::new("");
    std::fs::create_dir(site.path("data")).unwrap();
    site.configure(&format!("{FAST}\ndatabase = 'data/lancio.db'\n{}", job("sync", "true", "")));
    let _daemon = site.start();
    site.lancio("off").succeeded();
    std::fs::rename(site.path("data"), site.path("gone")).unwrap();
    site.wait_for_event("database.lost");
    std::fs::create_dir(site.path("data")).unwrap();
    site.wait_for_event("database.replaced");
    site.wait_for_event("database.recovered");
    assert_eq!(site.json("status")["instances"][0]["state"], "off");
}

#[test]
fn a_checkpoint_a_vacuum_and_a_touch_are_no_harm() {
    let (site, _daemons) = busy_site(FAST, &["run"]);
    for sql in ["create table filler as select zeroblob(1000000)", "drop table filler; vacuum"] {
        site.sql(&format!("{sql}; pragma wal_checkpoint(truncate)"));
        site.lancio("on").succeeded();
    }
    harm(&site, "touch lancio.db");
    site.lancio("trigger once --wait").succeeded();
    assert!(!site.read("daemon.log").contains("database."));
}
