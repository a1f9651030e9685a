//! A job's output, and the daemon's log.

use std::process::Stdio;

use crate::support::*;

#[test]
fn output_is_kept_as_bytes_and_in_order() {
    let command = r"printf 'a\0\377'; echo b >&2; echo c > /dev/stdout; echo d > /dev/stderr";
    let site = Site::new(&job("sync", command, AT_ONCE));
    let _daemon = site.start();
    site.wait_for_runs("sync", 1);
    assert_eq!(site.command("logs sync").output().unwrap().stdout, b"a\0\xffb\nc\nd\n");
}

#[test]
fn a_flood_with_nobody_reading_the_log_grows_nothing_and_stalls_nothing() {
    let flood =
        |text: &str| format!("./hold flood; printf HEAD; {text} | head -c 200000000; printf TAIL");
    let jobs = [
        job("one-line", &flood("tr '\\0' x < /dev/zero"), AT_ONCE),
        job("many-lines", &flood("yes"), AT_ONCE),
        job("tick", "true", "every = '1s'; missed = 'all'"),
    ];
    let site = Site::new(&format!("log.output = true\n{}", jobs.concat()));
    let daemon = Daemon(site.command("run").stderr(Stdio::piped()).spawn().unwrap());
    site.wait_for_runs("tick", 1);
    let before = daemon.peak_kib();

    site.open("flood");
    for job in ["one-line", "many-lines"] {
        assert_eq!(site.wait_for_runs(job, 1)[0]["outcome"], "succeeded");
        let output = site.lancio(&format!("logs {job}")).succeeded();
        assert!(
            output.starts_with("HEAD")
                && output.ends_with("TAIL")
                && output.contains("bytes left out]")
        );
        assert!((10_000_000..=10 << 20).contains(&output.len()));
    }
    site.wait_for_runs("tick", site.history("tick").len() + 1);
    assert!(daemon.peak_kib() < before + 8 * 1024, "from {before} to {} KiB", daemon.peak_kib());
    daemon.stop();
}

#[test]
fn a_log_reader_that_goes_away_stops_nothing() {
    let site = Site::new(&job("tick", "true", "every = '1s'"));
    let mut daemon = Daemon(site.command("run").stderr(Stdio::piped()).spawn().unwrap());
    drop(daemon.0.stderr.take());
    site.wait_for_runs("tick", 2);
    daemon.stop();
}

#[test]
fn a_text_event_is_one_line_that_begins_with_its_instance() {
    let site = Site::new(
        r#"log = { file = "logs/lancio.log", output = true, level = "warn" }
        instance = [{ id = 0 }, { id = 5, log_level = "info" }, { id = 99, log_level = "trace" }]
        defaults.on_start = true
        job = [
            { name = "quiet", command = "true" },
            { name = "a \"b\" c=d", instance = 5, command = 'printf "one\n\033[2Jtwo"; exit 3' },
            { name = "traced", instance = 99, command = "true" },
        ]"#,
    );
    let daemon = Daemon(site.command("run").spawn().unwrap());
    site.wait_for_runs("", 3);
    daemon.stop();

    let log = site.read("logs/lancio.log");
    assert!(log.lines().all(|line| line.starts_with("20") && line.contains(" event=")), "{log}");
    assert!(!log.contains(['\x1b', '\r']) && !log.contains("quiet"), "{log}");
    for part in [
        r#"INFO  I-5: a "b" c=d started  event=run.started instance=5 job="a \"b\" c=d" run="#,
        r#"ERROR I-5: a "b" c=d failed with exit code 3  event=run.failed"#,
        r#"exit_code=3 output="one\n\u{1b}[2Jtwo""#,
        "line=one\n",
        "line=\"\\u{1b}[2Jtwo\"\n",
        "TRACE I99: examined traced  event=job.examined instance=99 job=traced decision=running",
    ] {
        assert_contains(&log, part);
    }
    assert_eq!(log.matches("job.examined instance=5").count(), 0);
}

#[test]
fn a_reader_that_has_had_enough_ends_a_command_quietly() {
    let site = Site::new(&job("tick", "true", "every = '1s'"));
    for command in ["plan --for 1h", "plan --for 1h --json", "next tick -n 100000"] {
        let ran = Ran::of(
            site.program("bash")
                .args(["-c", &format!("set -o pipefail; $LANCIO {command} | head -1")]),
        );
        assert!(!ran.exited(0).contains("error"));
    }
}

#[test]
fn a_line_that_a_full_disk_cut_short_does_not_spoil_the_next() {
    let tick = job("tick", "echo >> ticks", "every = '1s'");
    let site = Site::new(&format!("log.file = 'lancio.log'\n{tick}"));
    std::os::unix::fs::symlink("/dev/full", site.path("lancio.log")).unwrap();
    let _daemon = site.spawn(&mut site.command("run"));
    site.wait_for_lines("ticks", 2);
    site.write("with-room", "cut sh");
    std::fs::rename(site.path("with-room"), site.path("lancio.log")).unwrap();
    wait_until("a new line", || site.read("lancio.log").contains("tick succeeded"));
    assert_eq!(site.lines("lancio.log")[0], "cut sh");
}

#[test]
fn a_line_that_was_cut_short_does_not_spoil_the_next_daemon_s_first() {
    let site = Site::new("log.file = 'lancio.log'");
    site.write("lancio.log", "cut sh");
    let _daemon = site.spawn(&mut site.command("run"));
    wait_until("a new line", || site.read("lancio.log").ends_with('\n'));
    assert_eq!(site.lines("lancio.log")[0], "cut sh");
}

#[test]
fn lines_for_the_log_are_all_logged_or_counted_as_lost_when_the_daemon_stops() {
    let site = Site::new(&format!(
        "log.output = true\n{}",
        job("sync", "seq 200000; ./hold gate", AT_ONCE)
    ));
    let daemon = site.start();
    site.held("gate");
    site.open("gate");
    daemon.stop();
    let log = site.lines("daemon.log");
    let logged = log.iter().filter(|line| line.contains("\"run.output\"")).count();
    let lost: u64 =
        site.events("log.dropped").iter().map(|event| event["bytes"].as_u64().unwrap()).sum();
    let unlogged: usize = (logged + 1..=200_000).map(|line| line.to_string().len() + 1).sum();
    assert_eq!(lost, unlogged as u64, "after {logged} lines");
}

#[test]
fn the_next_daemon_logs_the_lines_that_were_printed_while_there_was_none() {
    let command = "echo one; ./hold a; echo two; ./hold b; echo three";
    let site = Site::new(&format!("log.output = true\n{}", job("sync", command, AT_ONCE)));
    let mut daemon = site.start();
    site.wait_for_event("run.output");
    daemon.signal(Signal::QUIT);
    daemon.wait();
    site.open("a");
    site.open("b");
    site.wait_for_runs("sync", 1);
    site.start().stop();
    assert_eq!(column(&site.events("run.output"), "line"), json!(["one", "two", "three"]));
}
