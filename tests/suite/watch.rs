//! `watch`: one run for each file.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use crate::cluster::{LEASE, join, wait_for_shares};
use crate::support::*;

/// `./load` notes its job and its file's content, and fails if that is the job's name.
const LOAD: &str = r#"#!/bin/sh
test "$1" = "$LANCIO_FILE" || exit 9
echo "$LANCIO_JOB $(cat "$1")" >> ran
while [ -e "hold-$LANCIO_JOB" ] && [ -e hold ]; do sleep 0.05; done
test "$(cat "$1")" != "$LANCIO_JOB"
"#;
const QUICK: &str = "watch = 'in/*.csv'; settle = '100ms'";

fn load(name: &str, keys: &str) -> String {
    format!(
        "\n[[job]]\nname = '{name}'\ncommand = ['./load', '{{file}}']\n{}\n",
        keys.replace(';', "\n")
    )
}

fn site(db: Db, config: &str) -> Site {
    let site = Site::on(db, config);
    site.script("load", LOAD);
    fs::create_dir(site.path("in")).unwrap();
    site
}

impl Site {
    /// Whole at once, and so many seconds old.
    fn deliver(&self, name: &str, content: &str, age: u64) {
        self.write("in/.coming", content);
        let file = File::options().write(true).open(self.path("in/.coming")).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        fs::rename(self.path("in/.coming"), self.path("in").join(name)).unwrap();
    }

    #[track_caller]
    fn wait_for_folder(&self, folder: &str, names: &[&str]) {
        wait_until(&format!("{names:?} in {folder}"), || {
            let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
            let mut found: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
            found.sort();
            found == names
        });
    }

    #[track_caller]
    fn wait_to_explain(&self, job: &str, words: &str) {
        wait_until(words, || text(&self.json(&format!("why {job}"))["detail"]).contains(words));
    }
}

fn each_version_runs_once_and_the_oldest_first(db: Db) {
    let site = site(db, &load("a", QUICK));
    for (name, age) in
        [("new.csv", 1), ("old.csv", 300), ("mid.csv", 20), (".hidden.csv", 1), ("other.txt", 1)]
    {
        site.deliver(name, name, age);
    }
    let daemon = site.start();
    assert_eq!(
        column(&site.wait_for_runs("a", 3), "file"),
        json!(["in/old.csv", "in/mid.csv", "in/new.csv"])
    );
    daemon.kill();
    site.deliver("old.csv", "changed", 300);
    let _daemon = site.start();
    site.wait_for_runs("a", 4);
    site.deliver("last.csv", "last", 0);
    assert_eq!(
        site.wait_for_lines("ran", 5),
        ["a old.csv", "a mid.csv", "a new.csv", "a changed", "a last"]
    );
    assert_eq!(site.sql("select file from lancio_runs where run = 1"), "in/old.csv");
}

fn a_file_is_moved_once_its_last_step_has_ended_and_overwrites_nothing(db: Db) {
    let jobs = [
        load("a", &format!("{QUICK}; move_to = 'done'; move_failed_to = 'failed'")),
        load("b", "after = 'a'; retries = 1; retry_delay = '10ms'"),
        load("alarm", "after = 'b'; when = 'failure'"),
    ];
    let site = site(db, &jobs.concat());
    let _daemon = site.start();
    site.write("hold-b", "");
    for (name, content, age) in [("1.csv", "one", 3), ("2.csv", "b", 2), ("3.csv", "three", 1)] {
        site.deliver(name, content, age);
    }
    site.wait_for_runs("a", 3);
    site.wait_for_folder("in", &["1.csv", "2.csv", "3.csv"]);
    fs::remove_file(site.path("hold-b")).unwrap();
    site.wait_for_folder("done", &["1.csv", "3.csv"]);
    site.wait_for_folder("failed", &["2.csv"]);
    let later: Vec<_> =
        site.lines("ran").into_iter().filter(|line| line.starts_with('b')).collect();
    assert_eq!(later, ["b one", "b b", "b b", "b three"]);
    assert!(site.lines("ran").contains(&"alarm b".into()));

    site.deliver("1.csv", "again", 0);
    site.wait_for_folder("done", &["1.2.csv", "1.csv", "3.csv"]);
    assert_eq!(site.read("done/1.csv"), "one");
    fs::rename(site.path("done/3.csv"), site.path("in/3.csv")).unwrap();
    assert_eq!(site.wait_for_runs("a", 5)[4]["file"], "in/3.csv");
}

on_both_databases!(
    each_version_runs_once_and_the_oldest_first,
    a_file_is_moved_once_its_last_step_has_ended_and_overwrites_nothing
);

#[test]
fn a_file_waits_while_somebody_has_it_open_and_why_names_it() {
    let site = site(Db::Sqlite, &load("a", QUICK));
    let _daemon = site.start();
    site.wait_to_explain("a", "no new file matches in/*.csv");
    let mut slow = File::create(site.path("in/slow.csv")).unwrap();
    slow.write_all(b"half").unwrap();
    site.deliver("quick.csv", "quick", 0);
    site.wait_for_runs("a", 1);
    site.wait_to_explain("a", "still settling: in/slow.csv");
    slow.write_all(b" and half").unwrap();
    drop(slow);
    assert_eq!(site.wait_for_lines("ran", 2), ["a quick", "a half and half"]);
}

#[test]
fn a_marker_says_when_a_file_is_ready_and_goes_with_it() {
    let site = site(
        Db::Sqlite,
        &load("a", "watch = 'in/*'; marker = '{file}.ok'; settle = '1h'; move_to = 'done'"),
    );
    let _daemon = site.start();
    site.deliver("x", "x", 0);
    site.deliver("y.part", "y", 0);
    site.deliver("y.part.ok", "", 0);
    site.wait_to_explain("a", "waits for the marker .ok of in/x");
    site.write("in/x.ok", "");
    site.wait_for_folder("done", &["x", "x.ok"]);
    assert_eq!(site.lines("ran"), ["a x"]);
}

#[test]
fn any_name_reaches_the_job_as_it_is() {
    let site = site(
        Db::Sqlite,
        &(load("a", "watch = 'in/*/*'; settle = '0s'; move_to = 'done'")
            + &load("b", "after = 'a'")),
    );
    let names = [
        &b"-rf"[..],
        b"a b",
        b"new\nline",
        b"$(touch pwned)",
        b"caf\xe9",
        b"50%25",
        b"{file}",
        b"'\"",
    ];
    fs::create_dir(site.path("in/shop")).unwrap();
    for (number, name) in names.iter().enumerate() {
        fs::write(site.path("in/shop").join(OsStr::from_bytes(name)), number.to_string()).unwrap();
    }
    let _daemon = site.start();
    site.wait_for_folder("in/shop", &[]);
    assert_eq!(column(&site.history("b"), "outcome"), json!(vec!["succeeded"; names.len()]));
    assert!(names.iter().all(|name| site.path("done/shop").join(OsStr::from_bytes(name)).exists()));
}

#[test]
fn a_file_that_changes_while_it_waits_runs_only_when_it_is_whole_again() {
    let jobs = [load("a", QUICK), load("b", "after = 'a'; when = 'always'")];
    let site = site(Db::Sqlite, &jobs.concat());
    let daemon = site.start();
    site.lancio("pause a").succeeded();
    site.deliver("x.csv", "first", 0);
    wait_until("the request", || site.job_status("a")["queued"] == 1);
    daemon.stop();
    // The next daemon starts it before any scan could tell.
    site.lancio("resume a").succeeded();
    let mut file = File::create(site.path("in/x.csv")).unwrap();
    file.write_all(b"sec").unwrap();
    let _daemon = site.start();
    site.wait_to_explain("a", "still settling: in/x.csv");
    file.write_all(b"ond").unwrap();
    drop(file);
    assert_eq!(site.wait_for_lines("ran", 2), ["a second", "b second"]);
    assert_eq!(site.history("b").len(), 1);
}

#[test]
fn a_trigger_runs_the_latest_file_again_and_resumes_its_steps() {
    let jobs = [
        load("a", &format!("{QUICK}; move_to = 'done'")),
        job("b", "test ! -e broken", "after = 'a'"),
        load("c", "after = 'b'"),
    ];
    let site = site(Db::Sqlite, &jobs.concat());
    let _daemon = site.start();
    assert_contains(&site.lancio("trigger a").exited(1), "has had no file");
    site.write("broken", "");
    site.deliver("x.csv", "x", 0);
    wait_until("c to be skipped", || site.history("c").len() == 1);
    wait_until("the file to stay", || site.sql("select stays from lancio_stored_files") == "1");
    fs::remove_file(site.path("broken")).unwrap();
    assert_contains(&site.lancio("trigger b --wait-all").stderr, "it is for the file in/x.csv");
    site.wait_for_folder("done", &["x.csv"]);
    wait_until("the move to be stored", || {
        site.sql("select count(*) from lancio_stored_files") == "0"
    });
    assert_contains(&site.lancio("trigger a --wait").exited(1), "has been moved away");
}

#[test]
fn an_earlier_file_is_picked_by_the_time_that_pipeline_shows() {
    let site = site(Db::Sqlite, &(load("a", QUICK) + &load("b", "after = 'a'")))
        .with_clock("2027-01-10T12:00:00Z");
    (0..9)
        .for_each(|number| site.deliver(&format!("{number}.csv"), &number.to_string(), 9 - number));
    let _daemon = site.start();
    site.wait_for_runs("b", 9);
    let grid = site.lancio("pipeline a --last 9").succeeded();
    let times: Vec<_> = grid.lines().skip(1).map(|row| row.split(' ').next().unwrap()).collect();
    let shown = grid.lines().find(|row| row.contains("in/4.csv")).unwrap();
    site.lancio(&format!("trigger b --wait --for {}", &shown[..26])).succeeded();
    assert_eq!(site.lines("ran").pop().unwrap(), "b 4");
    let shared = times.windows(2).find(|pair| pair[0][..19] == pair[1][..19]).unwrap();
    let refusal = site.lancio(&format!("trigger b --for {}", &shared[0][..19])).exited(1);
    assert_contains(&refusal, "came in that second");
}

#[test]
fn patterns_that_would_go_wrong_unnoticed_are_refused_or_warned_of() {
    for keys in ["watch = 'in/*.{csv,xml}'", "watch = 'in/*'; move_to = 'done/{date}'"] {
        assert_contains(&Site::new(&load("a", keys)).lancio("check").exited(2), "braces");
    }
    let both = load("a", &format!("{QUICK}; move_to = 'done'")) + &load("b", QUICK);
    assert_contains(&site(Db::Sqlite, &both).lancio("check").stderr, "watches these files too");
}

#[test]
fn a_folder_that_cannot_be_read_holds_up_none_beside_it() {
    let site = site(Db::Sqlite, &load("a", "watch = 'in/*/*'; settle = '0s'"));
    fs::create_dir(site.path("in/roma")).unwrap();
    // Its path is longer than the kernel takes, which stops root too.
    let deep = format!("in/{}", "../in/".repeat(650));
    fs::create_dir(site.path("in").join("x".repeat(250))).unwrap();
    site.configure(&load("a", &format!("watch = '{deep}*/*'; settle = '0s'")));
    site.deliver("roma/x", "x", 0);
    let _daemon = site.start();
    assert_eq!(site.wait_for_lines("ran", 1), ["a x"]);
    assert_contains(text(&site.wait_for_event("watch.failed")["message"]), "cannot see all");
}

#[test]
fn a_job_that_is_unavailable_or_disabled_uses_up_no_file() {
    let site = site(
        Db::Sqlite,
        &load("a", &format!("{QUICK}; requires = 'mount'; move_failed_to = 'failed'")),
    )
    .with_clock("2027-01-10T12:00:00Z");
    let daemon = site.start();
    site.deliver("x.csv", "x", 2);
    site.deliver("y.csv", "y", 1);
    wait_until("a try", || site.history("a").iter().any(|run| run["outcome"] == "unavailable"));
    site.lancio("disable a").succeeded();
    site.write("mount", "");
    site.set_clock("2027-01-10T12:02:00Z");
    daemon.signal(Signal::HUP);
    site.lancio("enable a").succeeded();
    assert_eq!(site.wait_for_lines("ran", 2), ["a x", "a y"]);
}

#[test]
fn a_folder_that_is_missing_or_hangs_holds_up_its_job_alone_and_is_reported() {
    let jobs = [
        NOTED_ALERTS,
        &load("a", QUICK),
        &load("hung", "watch = 'mount/*'"),
        &load("lost", "watch = 'nowhere/*'"),
    ];
    let mut site = site(Db::Sqlite, &jobs.concat());
    let mut mount = site.hang("mount");
    let daemon = site.start();
    site.deliver("x.csv", "x", 0);
    site.wait_for_runs("a", 1);
    site.wait_for_trouble("lost", "nowhere cannot be read");
    fs::create_dir(site.path("nowhere")).unwrap();
    site.wait_to_explain("hung", "does not answer");
    site.wait_for_events("watch.failed", 2);
    daemon.stop();
    mount.unmount();
}

#[test]
fn a_wider_pattern_repeats_no_file_and_follows_no_link_to_a_folder() {
    let config = |pattern| load("a", &format!("watch = '{pattern}'; settle = '0s'"));
    let site = site(Db::Sqlite, &config("./in/roma/*"));
    for folder in ["in/roma", "in/bari", "private"] {
        fs::create_dir(site.path(folder)).unwrap();
        site.write(&format!("{folder}/x"), folder);
    }
    std::os::unix::fs::symlink("../private", site.path("in/link")).unwrap();
    let _daemon = site.start();
    site.wait_for_runs("a", 1);
    site.configure(&config("in/*/*"));
    site.lancio("reload").succeeded();
    site.wait_for_runs("a", 2);
    site.deliver("roma/y", "last", 0);
    assert_eq!(site.wait_for_lines("ran", 3), ["a in/roma", "a in/bari", "a last"]);
}

#[test]
fn no_step_reads_a_later_version_than_the_first_step_did() {
    let site = site(Db::Sqlite, &(load("a", QUICK) + &load("b", "after = 'a'")));
    let _daemon = site.start();
    site.lancio("pause b").succeeded();
    site.deliver("x.csv", "first", 9);
    site.wait_for_runs("a", 1);
    let mut file = File::create(site.path("in/x.csv")).unwrap();
    file.write_all(b"sec").unwrap();
    site.lancio("resume b").succeeded();
    assert_eq!(site.wait_for_runs("b", 1)[0]["outcome"], "cancelled");
    file.write_all(b"ond").unwrap();
    drop(file);
    assert_eq!(site.wait_for_lines("ran", 3), ["a first", "a second", "b second"]);
}

#[test]
fn files_that_cannot_be_moved_stay_and_hold_up_no_other() {
    let keys = "watch = 'in/*'; settle = '0s'; move_to = 'done'; move_failed_to = 'done/../in'";
    let site = site(Db::Sqlite, &load("a", keys));
    let (long, shortened) = ("x".repeat(255), "x".repeat(253) + ".2");
    (0..101).for_each(|number| site.deliver(&number.to_string(), "a", 9));
    fs::create_dir(site.path("done")).unwrap();
    site.write(&format!("done/{long}"), "earlier");
    site.deliver(&long, "good", 0);
    site.write("elsewhere", "linked");
    std::os::unix::fs::symlink("../elsewhere", site.path("in/link")).unwrap();
    let _daemon = site.start();
    site.wait_for_runs("a", 103);
    site.wait_for_folder("done", &["link", &shortened, &long]);
    assert_eq!(site.read("done/link"), "linked");
    site.wait_to_explain("a", "the folder that the job watches");
    assert_eq!((site.lines("ran").len(), site.path("in").read_dir().unwrap().count()), (103, 101));
}

#[test]
fn a_move_to_another_file_system_goes_on_after_a_crash_and_spares_a_new_version() {
    let far = tempfile::tempdir_in("/dev/shm").unwrap();
    let keys = format!("{QUICK}; move_to = '{}'", far.path().display());
    let site = site(Db::Sqlite, &(load("a", &keys) + &load("b", "after = 'a'")));
    let daemon = site.start();
    site.lancio("pause b").succeeded();
    site.deliver("x.csv", "first", 9);
    site.wait_for_runs("a", 1);
    daemon.kill();
    let version = site.sql("select 'x.csv/' || size || '/' || modified from lancio_stored_files");
    let hash = <sha2::Sha256 as sha2::Digest>::digest(version);
    let hidden = format!("in/.lancio-{:x}", u128::from_be_bytes(hash[..16].try_into().unwrap()));
    fs::rename(site.path("in/x.csv"), site.path(&hidden)).unwrap();
    site.write("in/x.csv", "half");
    let _writer = File::options().append(true).open(site.path("in/x.csv")).unwrap();
    site.configure(&load("a", &keys));
    let _daemon = site.start();
    site.wait_for_folder("in", &["x.csv"]);
    assert_eq!(fs::read_to_string(far.path().join("x.csv")).unwrap(), "first");
    assert_eq!(site.read("in/x.csv"), "half");
}

#[test]
fn a_new_database_gets_the_handled_files_back() {
    let site = site(Db::Sqlite, &load("a", QUICK));
    let daemon = site.start();
    site.deliver("x.csv", "x", 9);
    site.wait_for_runs("a", 1);
    daemon.stop();
    fs::remove_file(site.path("lancio-state/lancio.db")).unwrap();
    site.deliver("y.csv", "y", 0);
    let _daemon = site.start();
    assert_eq!(site.wait_for_lines("ran", 2), ["a x", "a y"]);
}

/// Writes it in one of three ways, as `NUMBER VERSION` and a closing line.
fn arrive(site: &Site, number: usize, version: usize) {
    let odd = [&b""[..], b" ", b"\n", b"-", b"\xff", b"$(x)", b"%41"][number % 7];
    let path = site
        .path("in")
        .join(OsStr::from_bytes(&[odd, format!("{number}.csv").as_bytes()].concat()));
    let head = format!("{number} {version}{}", " ".repeat(version));
    if number.is_multiple_of(2) {
        let coming = path.with_extension("part");
        fs::write(&coming, head + " whole").unwrap();
        return fs::rename(coming, path).unwrap();
    }
    let mut file = File::create(path).unwrap();
    file.write_all(head.as_bytes()).unwrap();
    // For longer than `settle`.
    std::thread::sleep(Duration::from_millis(if number % 100 == 1 { 400 } else { 1 }));
    file.write_all(b" whole").unwrap();
}

#[test]
fn a_thousand_files_each_run_once_and_whole_while_hosts_die_and_take_over() {
    const FILES: usize = 1_000;
    let command =
        "read -r number version end < \"$LANCIO_FILE\"; echo $number $version $end >> ran";
    let site =
        site(Db::Postgres, &format!("{LEASE}log.level = 'warn'\n{}", job("a", command, QUICK)));
    let count = || site.lines("ran").len();
    let mut hosts = [("a", join(&site, "a")), ("b", join(&site, "b"))]
        .into_iter()
        .collect::<std::collections::VecDeque<_>>();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..FILES).for_each(|number| arrive(&site, number, 1));
            // Those that have had their runs.
            for number in (0..100).step_by(3) {
                wait_until("its run", || site.lines("ran").contains(&format!("{number} 1 whole")));
                arrive(&site, number, 2);
            }
        });
        for round in 1..=6 {
            wait_until("more runs", || count() >= round * 140);
            let (name, daemon) = hosts.pop_front().unwrap();
            if round % 3 == 0 {
                daemon.stop();
                wait_for_shares(&site, &[1]);
            } else {
                daemon.kill();
            }
            hosts.push_back((name, join(&site, name)));
        }
    });
    let versions =
        (0..FILES).map(|number| (number, 1)).chain((0..100).step_by(3).map(|number| (number, 2)));
    let mut expected: Vec<_> =
        versions.map(|(number, version)| format!("{number} {version} whole")).collect();
    (900..=expected.len()).step_by(2).for_each(|least| wait_until("the rest", || count() >= least));
    let mut ran = site.lines("ran");
    ran.sort();
    expected.sort();
    assert_eq!(ran, expected);
    assert_eq!(site.sql("select count(distinct node) from lancio_runs"), "2");
}

#[test]
fn an_alert_names_the_file_that_failed() {
    let site = site(Db::Sqlite, &(load("a", QUICK) + NOTED_ALERTS));
    site.deliver("bad.csv", "a", 60);
    let _daemon = site.start();
    wait_until("the alert", || !site.noted_alerts("failed").is_empty());
    assert_eq!(site.noted_alerts("failed"), ["a failed with exit code 1, for in/bad.csv"]);
}
