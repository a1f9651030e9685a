//! Alerts get through restarts, crashes and outages, once.

use std::fs::{self, File};

use rustix::fs::{FlockOperation, fcntl_lock};

use super::*;

const SPOOL: &str = "lancio-state/company-default/alerts";

#[test]
fn an_alert_raised_while_the_receiver_is_down_arrives_after_a_restart() {
    let mut receiver = Receiver::down();
    let jobs = job("sync", "echo $LANCIO_RUN; false", "") + &last_word();
    let site = Site::new(&(jobs + &receiver.alert("s3cret", "")));
    let daemon = site.start();
    run(&site, "sync", "run.failed");
    assert_contains(text(&site.wait_for_event("alert.failed")["message"]), "refused");
    daemon.kill();

    receiver.listen();
    let daemon = site.start();
    assert_eq!(receiver.alerts("s3cret", 1)[0]["output"], "1");
    wait_until("the outbox to empty", || {
        !site.read("lancio-state/company-default/alerts/ledger").contains(r#""number":"#)
    });
    daemon.kill();

    let _daemon = site.start();
    run(&site, "sync", "run.failed");
    assert_eq!(receiver.everything("s3cret", &site), ["failed sync"]);
    assert!(!site.read("daemon.log").contains("s3cret"));
}

#[test]
fn a_run_s_end_outlasts_a_kill_and_counts_once_however_often_it_is_handed_over() {
    let receiver = Receiver::up();
    let jobs = job("sync", "test -e fixed", "") + &last_word();
    let site = Site::new(&(jobs + &receiver.alert("chat", "")));
    site.start().stop();
    // As a node on duty that has frozen, so that nothing leaves the spool.
    let duty = File::create(site.path("lancio-state/company-default/locks/alerts")).unwrap();
    fcntl_lock(&duty, FlockOperation::NonBlockingLockExclusive).unwrap();
    let daemon = site.start();
    run(&site, "sync", "run.failed");
    run(&site, "sync", "run.failed");
    site.write("fixed", "");
    run(&site, "sync", "run.succeeded");
    daemon.kill();

    let batches = glob::glob(site.path(&format!("{SPOOL}/events-*")).to_str().unwrap()).unwrap();
    let events: String = batches.map(|path| fs::read_to_string(path.unwrap()).unwrap()).collect();
    site.write(&format!("{SPOOL}/events-again"), &events);
    drop(duty);
    let daemon = site.start();
    assert_eq!(receiver.alerts("chat", 2)[1]["failures"], 2);
    daemon.stop();

    site.write(&format!("{SPOOL}/news-0-after-a-restart"), &events);
    let _daemon = site.start();
    assert_eq!(receiver.everything("chat", &site), ["failed sync", "recovered sync"]);
}

#[test]
fn a_receiver_that_hangs_holds_up_no_job_and_no_other_alert() {
    let (hanging, mut late, working) = (Receiver::hanging(), Receiver::down(), Receiver::up());
    let keys = format!("ping = '{}'", hanging.url("check"));
    let alerts = [&hanging, &late, &working].map(|receiver| receiver.alert("chat", "")).concat();
    let site = Site::new(&(job("sync", "test -e fixed", &keys) + &alerts));
    let _daemon = site.start();
    run(&site, "sync", "run.failed");
    site.wait_for_event("alert.failed");
    site.write("fixed", "");
    run(&site, "sync", "run.succeeded");

    late.listen();
    for receiver in [working, late] {
        assert_eq!(column(&receiver.alerts("chat", 2), "alert"), json!(["failed", "recovered"]));
    }
}

#[test]
fn every_node_raises_one_sends_and_another_takes_over() {
    let receiver = Receiver::up();
    let config = [
        "heartbeat = '1s'\n[[instance]]\nid = 0\n[[instance]]\nid = 1\n".into(),
        job("first", "false", "instance = 1"),
        job("second", "false", ""),
        last_word(),
        receiver.alert("chat", ""),
    ];
    let site = Site::new(&config.concat());
    let sender = site.start_with("run --instance 1 --node a");
    run(&site, "first", "run.failed");
    receiver.alerts("chat", 1);
    let _other = site.start_with("run --instance 0 --node b");
    run(&site, "second", "run.failed");
    site.wait_for_events("alert.sent", 2);
    sender.stop();

    run(&site, "second", "run.failed");
    assert_eq!(receiver.everything("chat", &site), ["failed first", "failed second"]);
    assert_eq!(column(&receiver.alerts("chat", 3), "host"), json!(["a", "a", "b"]));
}

#[test]
fn a_failure_that_no_sender_heard_of_is_found_in_the_store() {
    let (receiver, jobs) = (Receiver::up(), job("sync", "false", "") + &last_word());
    let site = Site::new(&jobs);
    let _daemon = site.start();
    run(&site, "sync", "run.failed");
    assert!(!site.path("lancio-state/company-default/alerts").exists());

    site.configure(&(jobs + &receiver.alert("chat", "")));
    site.lancio("reload").succeeded();
    receiver.alerts("chat", 1);
    assert_eq!(receiver.everything("chat", &site), ["failed sync"]);
}

#[test]
fn a_failure_while_the_daemon_stops_is_not_lost() {
    let receiver = Receiver::up();
    let jobs = job("sync", "./hold gate; echo bye; false", AT_ONCE);
    let site = Site::new(&(jobs + &receiver.alert("chat", "on = 'output'")));
    let mut daemon = site.start();
    site.held("gate");
    daemon.signal(Signal::TERM);
    site.wait_for_event("daemon.waiting");
    site.open("gate");
    assert_eq!(daemon.wait().code(), Some(0));
    let _daemon = site.start();
    assert_eq!(receiver.alerts("chat", 1)[0]["output"], "bye");
}

#[test]
#[cfg(debug_assertions)]
fn a_sender_that_crashes_is_restarted_even_onto_a_damaged_state_file() {
    let receiver = Receiver::up();
    let site =
        Site::new(&format!("heartbeat = '1s'\n{}{}", last_word(), receiver.alert("chat", "")));
    site.write("lancio-state/company-default/alerts/ledger", "{\"conditions\": [");
    let daemon = site.start();
    site.wait_for_event("alert.unreadable");
    site.write("panic", "alerts");
    daemon.signal(Signal::USR2);
    assert_eq!(site.wait_for_event("actor.restarted")["actor"], "alerts");
    assert_eq!(receiver.everything("chat", &site), [""; 0]);
}
