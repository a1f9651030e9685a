//! The commands that stay to watch.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;

/// Starts a command, and returns it with the lines that it prints.
fn follow(site: &Site, arguments: &str) -> (Daemon, impl Iterator<Item = String> + use<>) {
    let mut command = site.command(arguments);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    (Daemon(child), lines)
}

#[test]
fn output_is_shown_while_the_run_goes_on() {
    let site = Site::new(&job("sync", "echo before; ./hold gate; echo after; exit 3", ""));
    let _daemon = site.start();

    let mut trigger = follow(&site, "trigger sync --wait");
    assert_eq!(trigger.1.next().unwrap(), "before");
    let mut logs = follow(&site, "logs sync --follow");
    assert_eq!(logs.1.next().unwrap(), "before");

    site.open("gate");
    for ((mut command, lines), code) in [(trigger, 1), (logs, 0)] {
        assert_eq!(lines.collect::<Vec<_>>(), ["after"]);
        assert_eq!(command.wait().code(), Some(code));
    }
}

#[test]
fn a_trigger_waits_through_the_retries() {
    let flaky = "echo try $LANCIO_ATTEMPT; test $LANCIO_ATTEMPT = 2";
    let site = Site::new(&job("sync", flaky, "retries = 2; retry_delay = '10ms'"));
    let _daemon = site.start();
    assert_eq!(site.order("trigger sync --wait"), "try 1\ntry 2");
    assert_eq!(site.json("trigger sync --wait")["attempt"], 2);
}

#[test]
fn a_trigger_stops_waiting_for_a_retry_that_a_reload_has_dropped() {
    let config = |retries| job("sync", "./hold gate; false", &format!("retries = {retries}"));
    let site = Site::new(&config(2));
    let _daemon = site.start();
    let mut trigger =
        Daemon(site.command("trigger sync --wait").stderr(Stdio::null()).spawn().unwrap());
    site.held("gate");
    site.configure(&config(0));
    site.order("reload");
    site.open("gate");
    assert_eq!(trigger.wait().code(), Some(1));
}

#[test]
fn a_failure_stays_one_when_nobody_reads_of_it() {
    let site = Site::new(&job("sync", "echo output; false", ""));
    let unread = |arguments| {
        let (_, writer) = std::io::pipe().unwrap();
        site.command(arguments).stdout(writer).status().unwrap().code()
    };
    assert_eq!(unread("health"), Some(1));
    let _daemon = site.start();
    assert_eq!(unread("trigger sync --wait"), Some(1));
    assert_eq!(unread("trigger sync --wait --json"), Some(1));
}

#[test]
fn a_trigger_stops_waiting_for_a_run_that_will_not_come() {
    let config = job("sync", "true", "");
    let site = Site::new(&config);
    let daemon = site.start();
    site.order("off");
    let remove = || {
        site.configure("");
        site.order("reload --force");
        site.configure(&config);
    };
    let mishaps: [&dyn Fn(); 3] = [&|| drop(site.order("cancel sync")), &remove, &|| {
        daemon.signal(Signal::TERM);
    }];
    for mishap in mishaps {
        site.order("reload");
        let given = site.answers().len();
        let (mut waiting, _) = follow(&site, "trigger sync --wait");
        wait_until("the trigger", || site.answers().len() > given);
        mishap();
        assert_eq!(waiting.wait().code(), Some(1));
    }
}

#[test]
fn a_watched_status_follows_the_daemon() {
    let site = Site::new(&job("sync", "true", ""));
    let _daemon = site.start();
    let (_watch, lines) = follow(&site, "status --watch --json");
    let mut switches = lines.map(|line| line.parse::<Value>().unwrap()["switch"].clone());
    assert_eq!(switches.next().unwrap(), "on");
    site.order("off");
    assert!(switches.take(60).any(|switch| switch == "off"));
}

#[test]
fn a_watched_status_outlasts_an_outage() {
    let site = Site::with_database(Some("postgres:///none?host=/no/such/folder".into()), "");
    let mut watch = site.command("status --watch").stderr(Stdio::piped()).spawn().unwrap();
    let (errors, _watch) = (BufReader::new(watch.stderr.take().unwrap()).lines(), Daemon(watch));
    assert_eq!(errors.map(Result::unwrap).filter(|it| it.starts_with("error")).take(2).count(), 2);
}
