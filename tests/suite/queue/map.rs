//! `lancio map`: order, streaming, resuming, and leaving nothing behind.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use super::{parsed, sequence};
use crate::support::*;

/// With no configuration, and a folder of its own for temporary files.
fn bare_site() -> Site {
    let mut site = Site::new("");
    std::fs::remove_file(site.path("lancio.toml")).unwrap();
    std::fs::create_dir(site.path("tmp")).unwrap();
    site.env.push(("TMPDIR", site.path("tmp").display().to_string()));
    site
}

#[track_caller]
fn assert_left_nothing(site: &Site) {
    assert_eq!(site.sh("ls -A tmp").succeeded(), "");
    assert!(!site.path("lancio-state").exists());
}

#[test]
fn results_come_in_input_order_as_soon_as_they_can() {
    let site = bare_site();
    site.write("list", "a\nb\nc\n");
    let mut map = site.background("lancio map -j 3 -- sh -c './hold $0; echo $0' {} < list");
    site.open("c");
    site.open("a");
    wait_until("c to end", || !is_alive(site.held("c")));
    assert_eq!(site.wait_for_lines("out", 1), ["a"]);
    site.open("b");
    assert!(map.wait().success());
    assert_eq!((site.read("out"), site.read("err")), ("a\nb\nc\n".into(), String::new()));
    assert_left_nothing(&site);
}

#[test]
fn a_result_does_not_wait_for_the_end_of_the_list() {
    let site = bare_site();
    let mut shell = site.shell("exec lancio map echo > out");
    let mut map = Daemon(shell.stdin(Stdio::piped()).spawn().unwrap());
    for (count, item) in (1..).zip(["a", "b"]) {
        writeln!(map.0.stdin.as_ref().unwrap(), "{item}").unwrap();
        assert_eq!(site.wait_for_lines("out", count)[count - 1], item);
    }
    map.0.stdin.take();
    assert!(map.wait().success());
}

#[test]
fn a_list_takes_far_less_memory_than_its_size() {
    let site = bare_site();
    let mut shell = site.shell("exec lancio map --name q -j 1 ./hold gate");
    let mut map = Daemon(shell.stdin(Stdio::piped()).spawn().unwrap());
    let line = "x".repeat(60_000) + "\n";
    for _ in 0..4000 {
        map.0.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }
    wait_until("240 MB to be added", || site.json("queue list")[0]["waiting"] == 3999);
    assert!(map.peak_kib() < 100_000, "{} KiB", map.peak_kib());
}

#[test]
fn head_ends_an_endless_list_quietly() {
    for format in ["", "--json", "--csv"] {
        let site = bare_site();
        let ran =
            site.sh(&format!("yes | {{ lancio map {format} echo; echo $? > status; }} | head -3"));
        assert_eq!((ran.stdout.lines().count(), &*ran.stderr), (3, ""));
        assert_eq!(site.read("status"), "0\n");
        assert_left_nothing(&site);
    }
}

#[test]
fn a_failure_is_named_costs_no_other_item_and_makes_the_status_1() {
    let ran =
        bare_site().sh("seq 3 | lancio map --json -- sh -c 'echo r$0; echo e$0 >&2; [ $0 != 2 ]'");
    let entries = parsed(&ran);
    assert_eq!(column(&entries, "outcome"), json!(["succeeded", "failed", "succeeded"]));
    assert_eq!(column(&entries, "result"), json!(["r1", "r2", "r3"]));
    let messages = ran.exited(1);
    for part in ["e1\n", "e3\n", "\"2\" failed: exit code 1\n", "1 item failed"] {
        assert_contains(&messages, part);
    }
}

#[test]
fn an_empty_list_gives_an_empty_answer() {
    let site = bare_site();
    assert_eq!(site.sh("lancio map false < /dev/null").succeeded(), "");
    assert_eq!(site.sh("lancio map --json false < /dev/null").succeeded(), "[]\n");
}

#[test]
fn on_a_terminal_it_shows_progress_and_time_left() {
    let site = bare_site();
    site.open("1");
    let mut terminal = site.background(
        "env TERM=xterm script -qfc 'stty cols 80 rows 24; seq 2 | lancio map ./hold' /dev/null < /dev/null",
    );
    let shows = |screen: String| screen.split("1/2").skip(1).any(|rest| rest.contains("s left"));
    wait_until("the bar", || shows(site.read("out")));
    site.open("2");
    terminal.wait();
}

fn ctrl_c_leaves_no_process_and_no_temporary_queue(db: Db) {
    let (site, configured) = (bare_site(), Site::on(db, ""));
    let database = configured.database.as_ref().map(|url| format!("--database {url}"));
    site.write("list", "1\n2\n3\n");
    let command = "sh -c 'trap \"\" TERM; setsid ./hold gate'";
    let mut map = site.background(&format!(
        "lancio map -j 2 {} -- {command} < list",
        database.unwrap_or_default()
    ));
    let mut processes: Vec<u32> =
        site.wait_for_lines("gate.pids", 2).iter().map(|pid| pid.parse().unwrap()).collect();
    processes.extend(children(map.pid()));

    map.signal(Signal::INT);
    assert_eq!(map.wait().signal(), Some(Signal::INT.as_raw()));
    assert!(!processes.into_iter().any(is_alive));
    assert_eq!(site.read("err"), "");
    assert_left_nothing(&site);
    assert_eq!(configured.json("queue list"), json!([]));
}

fn a_killed_map_resumes_without_redoing_what_was_finished(db: Db) {
    let site = Site::on(db, "");
    site.write("list", sequence(60).join("\n"));
    site.script("work", "#!/bin/sh\necho $1 >> begun\n[ $1 != 30 ] || ./hold gate\necho r$1");
    let map = "lancio map --name q -j 2 --lease 1h ./work < list";
    let broken = site.background(map);
    site.held("gate");
    wait_until("the others to finish", || site.json("queue list")[0]["succeeded"] == 59);
    broken.kill();
    wait_until("its command to end", || !is_alive(site.held("gate")));

    site.open("gate");
    let resumed = site.sh(map).succeeded();
    assert_eq!(site.lines("begun")[60..], ["30"]);
    assert_eq!(resumed, site.sh("lancio map ./work < list").succeeded());
}

fn a_named_map_goes_on_with_a_longer_list_and_refuses_another(db: Db) {
    let site = Site::on(db, "");
    let map =
        |list| site.sh(&format!("{list} | lancio map --name q sh -c 'echo $0 | tee -a begun'"));
    map("seq 2").succeeded();
    assert_eq!(map("seq 3").succeeded(), "1\n2\n3\n");
    assert_contains(&map("seq 2 9").exited(2), r#"its item 1 is "1", where the input has "2""#);
    assert_contains(&map("seq 2").exited(2), "the input has ended");
    assert_eq!(site.lines("begun").len(), 3);
}

fn another_process_can_join_a_named_map(db: Db) {
    let site = Site::on(db, "");
    site.write("list", "a\nb\n");
    let mut map =
        site.background("lancio map --name q -j 1 -- sh -c './hold $0; echo here' < list");
    site.held("a");
    let _helper = site.background("lancio queue work q -- sh -c 'echo there'");
    wait_until("b to be done", || site.entries()[1]["outcome"] == "succeeded");
    site.open("a");
    assert!(map.wait().success());
    assert_eq!(site.read("out"), "here\nthere\n");
}

on_both_databases!(
    ctrl_c_leaves_no_process_and_no_temporary_queue,
    a_killed_map_resumes_without_redoing_what_was_finished,
    a_named_map_goes_on_with_a_longer_list_and_refuses_another,
    another_process_can_join_a_named_map,
);
