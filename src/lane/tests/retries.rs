//! What follows a run that did not succeed.

use super::rig::*;
use crate::model::Outcome::{Cancelled, Failed, Lost, TimedOut, Unavailable};
use crate::model::{Concurrency, Job, OverlapPolicy, SkipReason};
use crate::schedule::Schedule;
use crate::time::Duration;

fn retried(retries: u32, delay: &str, schedule: Schedule) -> Job {
    Job { retries, retry_delay: span(delay), ..job(schedule, "1m") }
}

fn at_nine() -> Schedule {
    Schedule::Once(clock("09:00"))
}

#[test]
fn the_delay_doubles_until_the_retries_run_out_even_across_a_restart() {
    let mut rig = Rig::new([retried(3, "1m", at_nine())]);
    rig.outcomes.insert(0, [Failed, TimedOut, Failed, Failed].into());
    rig.run_until(clock("09:04"));
    rig.restart_at(rig.now);
    rig.run_until(clock("12:00"));
    assert_eq!(rig.starts(0), ["09:00", "09:02 for 09:00", "09:05 for 09:00", "09:10 for 09:00"]);
    assert!(rig.runs.iter().map(|run| run.attempt.number).eq(1..=4));
}

/// The pause before each retry of a job that always fails.
fn delays(job: Job) -> Vec<Duration> {
    let attempts = job.retries as usize + 1;
    let mut rig = Rig::new([job]);
    rig.outcomes.insert(0, vec![Failed; attempts].into());
    rig.run_until(clock("09:00") + Duration::days(60));
    assert_eq!(rig.runs.len(), attempts);
    rig.runs.windows(2).map(|pair| pair[1].start - pair[0].end).collect()
}

#[test]
fn none_of_a_thousand_retries_waits_over_an_hour() {
    let delays = delays(retried(1000, "10s", at_nine()));
    assert_eq!(delays[8], span("2560s"));
    assert!(delays[9..].iter().all(|delay| *delay == span("1h")));
}

#[test]
fn a_long_delay_doubles_four_times() {
    let expected = ["1h", "2h", "4h", "8h", "16h", "16h"].map(span);
    assert_eq!(delays(retried(6, "1h", at_nine())), expected);
}

#[test]
fn the_doubling_stops_at_the_job_s_own_limit() {
    let up_to = |limit| Job { retry_max_delay: Some(span(limit)), ..retried(4, "1h", at_nine()) };
    assert_eq!(delays(up_to("3h")), ["1h", "2h", "3h", "3h"].map(span));
    assert_eq!(delays(up_to("5m")), [span("5m"); 4]);
}

#[test]
fn a_lower_limit_brings_a_waiting_retry_forward() {
    let mut rig = Rig::new([retried(1, "6d", at_nine())]);
    rig.outcomes.insert(0, [Failed].into());
    rig.run_until(clock("09:30"));
    rig.reconfigure(0, |job| job.retry_max_delay = Some(span("1h")));
    rig.run_until(clock("12:00"));
    assert_eq!(rig.starts(0), ["09:00", "10:01 for 09:00"]);
}

#[test]
fn only_a_failure_or_a_timeout_is_retried() {
    for outcome in [Cancelled, Lost, Unavailable] {
        let mut rig = Rig::new([retried(3, "1m", at_nine())]);
        rig.outcomes.insert(0, [outcome].into());
        rig.run_until(clock("12:00"));
        assert_eq!(rig.starts(0), ["09:00"], "{outcome}");
    }
}

#[test]
fn between_attempts_a_job_frees_its_slot_but_still_overlaps() {
    let mut rig = Rig::new([retried(1, "12m", cron("*/10 * * * *")), job(at_nine(), "1m")]);
    rig.outcomes.insert(0, [Failed].into());
    rig.run_until(clock("09:20"));
    assert_eq!(rig.starts(1), ["09:01 for 09:00"]);
    assert_eq!(rig.starts(0), ["09:00", "09:13 for 09:00", "09:20"]);
    assert_eq!(rig.skipped(0), [(SkipReason::Overlap, clock("09:10"), 1)]);
}

#[test]
fn a_queued_occurrence_waits_for_the_last_attempt() {
    let queues = Job { overlap: OverlapPolicy::Queue, ..retried(1, "12m", cron("*/10 * * * *")) };
    let mut rig = Rig::new([queues]);
    rig.outcomes.insert(0, [Failed].into());
    rig.run_until(clock("09:19"));
    assert_eq!(rig.starts(0), ["09:00", "09:13 for 09:00", "09:14 for 09:10"]);
}

#[test]
fn a_retry_waits_out_standby() {
    let standby = instance(Concurrency::Slots(1), &["09:02-09:30"]);
    let mut rig = Rig::on(standby, [retried(1, "5m", at_nine())]);
    rig.outcomes.insert(0, [Failed].into());
    rig.run_until(clock("12:00"));
    assert_eq!(rig.starts(0), ["09:00", "09:31 for 09:00"]);
}

#[test]
fn a_cooldown_begins_after_the_last_attempt() {
    let mut rig = Rig::new([retried(1, "5m", Schedule::Cooldown(span("2m")))]);
    rig.outcomes.insert(0, [Failed, Failed].into());
    rig.run_until(clock("09:09"));
    assert_eq!(rig.starts(0), ["09:00", "09:06 for 09:00", "09:09"]);
}

#[test]
fn only_a_success_wakes_a_child_or_moves_the_watermark() {
    let mut rig = Rig::new([job(every("10m"), "1m"), job(after(&[0]), "1m")]);
    rig.outcomes.insert(0, [Failed].into());
    rig.run_until(clock("09:15"));
    assert_eq!(rig.lane.watermark(key(0), rig.now), None);
    rig.run_until(clock("09:25"));
    assert_eq!(rig.lane.watermark(key(0), rig.now), Some(clock("09:20")));
    assert_eq!(rig.starts(1), ["09:21"]);
}
