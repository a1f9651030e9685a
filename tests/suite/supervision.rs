//! Actors that panic. Only debug builds can be made to.
#![cfg(debug_assertions)]

use crate::support::*;

fn busy_site() -> Site {
    let lanes =
        "heartbeat = '1s'\n[[instance]]\nid = 0\n[[instance]]\nid = 1\n[[instance]]\nid = 2\n";
    let jobs = [
        job("long", "./hold long; exit 5", AT_ONCE),
        job("sibling", "./hold sibling", &format!("{AT_ONCE}; instance = 1")),
        job("tick", "true", "every = '1s'; missed = 'all'; instance = 2"),
    ];
    Site::new(&(lanes.to_owned() + &jobs.concat()))
}

fn crash(site: &Site, daemon: &Daemon, target: &str) {
    let panics = site.events("actor.panicked").len();
    site.write("panic", target);
    daemon.signal(Signal::USR2);
    site.wait_for_events("actor.panicked", panics + 1);
}

#[test]
fn each_kind_of_actor_is_restarted_and_nothing_else_notices() {
    let site = busy_site();
    let daemon = site.start();
    let pids = [site.held("long"), site.held("sibling")];
    site.wait_for_event("run.succeeded");
    wait_until("its start", || site.events("run.started").iter().any(|it| it["job"] == "long"));

    let targets = [
        "process 0",
        "instance 0",
        "keepalive",
        "control",
        "stats",
        "supervisor",
        "keeper",
        "signals",
        "progress",
        "process 0",
    ];
    for (index, target) in targets.into_iter().enumerate() {
        crash(&site, &daemon, target);
        let restart = site.wait_for_events("actor.restarted", index + 1).remove(index);
        assert_eq!(restart["actor"], target.split(' ').next().unwrap());
        let panic = site.events("actor.panicked").remove(index);
        assert!((time(&restart["time"]) - time(&panic["time"])).num_seconds() < 1);

        let heartbeat = || site.json("status")["instances"][0]["heartbeat"].clone();
        let before = heartbeat();
        wait_until("a heartbeat", || heartbeat() != before);
        assert!(pids.into_iter().all(is_alive), "{target}");
    }

    site.open("long");
    site.open("sibling");
    assert_eq!(column(&site.wait_for_runs("long", 1), "exit_code"), json!([5]));
    daemon.stop();
    assert_eq!((site.lines("long.pids").len(), site.lines("sibling.pids").len()), (1, 1));
    assert_eq!(site.events("actor.restarted").len(), targets.len());
    assert_eq!(column(&site.events("run.reattached"), "job"), json!(["long", "long", "long"]));
    assert_eq!(site.events("run.failed").len(), 1);
    let ticks: Vec<_> = site.history("tick").iter().map(|run| time(&run["scheduled"])).collect();
    assert!(ticks.windows(2).all(|pair| (pair[1] - pair[0]).num_seconds() == 1), "{ticks:?}");
}

#[test]
fn a_signal_that_comes_while_its_actors_are_down_is_acted_on() {
    let site = busy_site();
    let daemon = site.start();
    // Each crash doubles the time for which the actor is down.
    let crashes = ["supervisor", "signals"].into_iter().flat_map(|target| [target; 4]);
    for (index, target) in crashes.enumerate() {
        crash(&site, &daemon, target);
        daemon.signal(Signal::HUP);
        site.wait_for_events("config.reloaded", index + 1);
        site.wait_for_events("actor.restarted", index + 1);
    }
    site.open("long");
    site.open("sibling");
    daemon.stop();
}

#[test]
fn an_actor_that_keeps_crashing_is_marked_failed_while_its_siblings_go_on() {
    let site = busy_site();
    let daemon = site.start();
    let pid = site.held("long");
    for restarts in 1..=5 {
        crash(&site, &daemon, "instance 0");
        site.wait_for_events("actor.restarted", restarts);
    }
    crash(&site, &daemon, "instance 0");
    let failure = site.wait_for_event("actor.failed");
    assert_eq!((&failure["instance"], &failure["critical"]), (&json!(0), &json!(true)));

    site.wait_for_events("run.succeeded", site.events("run.succeeded").len() + 2);
    assert_eq!(site.events("actor.restarted").len(), 5);
    site.open("sibling");
    daemon.stop();
    assert!(is_alive(pid));
}
