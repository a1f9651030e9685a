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
