//! Timeouts, rates and the pauses between retries.

use super::*;

impl Site {
    /// The times that commands have added to the file, in seconds.
    fn stamps(&self, file: &str) -> Vec<f64> {
        let mut stamps: Vec<f64> =
            self.lines(file).iter().map(|line| line.parse().unwrap()).collect();
        stamps.sort_by(f64::total_cmp);
        stamps
    }
}

#[test]
fn a_timeout_ends_every_process_of_its_item_and_the_next_item_goes_on() {
    let site = Site::new("");
    site.script("work", "[ $1 = quick ] && exit; echo begun; setsid sh -c 'trap \"\" TERM; exec ./hold far' & timeout 99 ./hold near");
    let entries = parsed(
        &site.sh("printf 'slow\nquick\n' | lancio map --json -j1 --timeout 2s --lease 5s ./work"),
    );
    assert_eq!(column(&entries, "error"), json!(["timed out after 2s", null]));
    assert_eq!(entries[0]["result"], "begun");
    assert!(!is_alive(site.held("far")) && !is_alive(site.held("near")));
}

fn a_rate_holds_for_all_workers_whichever_of_them_named_it(db: Db) {
    let site = Site::on(db, "");
    site.sh("seq 21 | lancio queue add q").succeeded();
    let work = "lancio queue work q -j4 OPTION -- sh -c 'date +%s.%N >> starts' sh";
    let began = chrono::Utc::now();
    let mut first = site.background(&work.replace("OPTION", "--rate 10/s"));
    site.wait_for_lines("starts", 1);
    site.sh(&work.replace("OPTION", "")).succeeded();
    assert!(first.wait().success());
    // A start may be late, but none comes before its turn.
    let began = (began - chrono::DateTime::UNIX_EPOCH).as_seconds_f64();
    let stamps = site.stamps("starts");
    assert_eq!(stamps.len(), 21);
    assert!(
        (0..).zip(&stamps).all(|(turn, at)| *at >= began + f64::from(turn) * 0.1),
        "{stamps:?}"
    );

    site.sh("seq 3 | lancio queue add q; lancio queue work q --rate 1/d -- ./missing").exited(2);
    let mut slow = site.background("lancio queue work q -- true");
    site.wait_for_message("the queue has a rate of 1/d");
    site.lancio("queue work q --rate none -- true").succeeded();
    assert!(slow.wait().success());
}

fn a_retry_waits_twice_as_long_each_time_whichever_worker_takes_it(db: Db) {
    let site = Site::on(db, "");
    site.lancio("queue add q bad good").succeeded();
    site.script("work", "#!/bin/sh\ndate +%s.%N >> $1; [ $1 = good ]");
    let mut first =
        site.background("lancio queue work q -j1 --retries 2 --retry-delay 1h -- ./work");
    site.wait_for_lines("good", 1);
    wait_until("the good item's result", || site.entries()[1]["outcome"] == "succeeded");
    first.signal(Signal::TERM);
    first.wait();
    assert_eq!(
        (&site.entries()[0]["outcome"], &site.json("queue list")[0]["waiting"]),
        (&json!("waiting"), &json!(1))
    );
    site.lancio("queue add q later").succeeded();

    let _others = [(); 2]
        .map(|()| site.background("lancio queue work q --retries 2 --retry-delay 400ms -- ./work"));
    site.wait_for_lines("later", 3);
    let stamps = site.stamps("later");
    assert!(stamps[1] - stamps[0] >= 0.4 && stamps[2] - stamps[1] >= 0.8, "{stamps:?}");
    assert_eq!(site.lines("bad").len(), 1);

    site.wait_for_message("`lancio queue retry` ends the wait");
    assert_eq!(site.json("queue retry q bad")["retried"], 1);
    site.wait_for_lines("bad", 2);
}

on_both_databases!(
    a_rate_holds_for_all_workers_whichever_of_them_named_it,
    a_retry_waits_twice_as_long_each_time_whichever_worker_takes_it,
);

#[test]
fn a_limit_that_cannot_be_meant_is_refused() {
    for option in [
        "--rate 2",
        "--rate 0/s",
        "--rate=-1/s",
        "--rate 1/week",
        "--timeout 0s",
        "--success-codes 256",
        "--retry-delay 2d",
    ] {
        Site::new("").sh(&format!("echo a | lancio map {option} -- true")).exited(2);
    }
}
