//! A system clock that is stepped, or plain wrong.

use super::rig::*;
use crate::model::{Concurrency, Job, MissedPolicy, Outcome, SkipReason};
use crate::schedule::Schedule;
use crate::time::{Time, at};

fn decades_ahead() -> Time {
    at("2098-01-01T00:30:00Z")
}

#[test]
fn what_a_step_forward_passes_is_missed() {
    let mut rig = Rig::new([Job { missed: MissedPolicy::Skip, ..job(every("10m"), "1m") }]);
    rig.set_clock(clock("09:35"));
    rig.run_until(clock("09:40"));
    assert_eq!(rig.skipped(0), [(SkipReason::Missed, clock("09:10"), 3)]);
    assert_eq!(rig.starts(0), ["09:40"]);
}

#[test]
fn a_step_back_of_three_hours_repeats_nothing() {
    let mut rig = Rig::new([job(every("1h"), "1m")]);
    rig.run_until(clock("12:01"));
    rig.set_clock(clock("09:01"));
    rig.run_until(clock("13:00"));
    assert_eq!(rig.starts(0), ["10:00", "11:00", "12:00", "13:00"]);
    assert!(rig.clock_mistakes.is_empty());
}

#[test]
fn after_decades_ahead_the_schedule_goes_on_from_the_present() {
    for missed in [MissedPolicy::Once, MissedPolicy::Skip, MissedPolicy::All] {
        for move_clock in [Rig::set_clock, Rig::restart_with_clock] {
            let mut rig = Rig::new([Job { missed, ..job(cron("0 */2 * * *"), "1s") }]);
            move_clock(&mut rig, decades_ahead());
            rig.run_until(rig.now + span("1s"));
            rig.runs.clear();
            move_clock(&mut rig, clock("09:05"));
            rig.run_until(clock("12:00"));
            assert_eq!(rig.starts(0), ["10:00", "12:00"], "{missed:?}");
            assert_eq!(rig.clock_mistakes.len(), 1, "{missed:?}");
        }
    }
}

#[test]
fn a_cooldown_and_a_grid_first_seen_in_the_future_recover_too() {
    let mut rig = Rig::new([job(Schedule::Cooldown(span("30m")), "1s")]);
    rig.jobs.push(job(every("20m"), "1s"));
    rig.restart_at(decades_ahead());
    rig.run_until(rig.now + span("1m"));
    rig.runs.clear();
    rig.restart_at(clock("09:05"));
    rig.run_until(clock("09:40"));
    assert_eq!(rig.starts(0), ["09:35"]);
    assert_eq!(rig.starts(1), ["09:25"]);
}

#[test]
fn a_retry_planned_in_the_future_does_not_block_the_job() {
    let mut rig = Rig::new([Job { retries: 1, ..job(cron("0 */2 * * *"), "1s") }]);
    rig.outcomes.insert(0, [Outcome::Failed].into());
    rig.set_clock(decades_ahead());
    rig.run_until(rig.now + span("2s"));
    rig.set_clock(clock("09:05"));
    rig.run_until(clock("10:00"));
    assert_eq!(rig.starts(0).last().unwrap(), "10:00");
}

#[test]
fn no_watermark_comes_from_the_future() {
    let mut rig = Rig::new([job(every("1h"), "1m")]);
    rig.run_until(clock("10:05"));
    assert_eq!(rig.lane.watermark(key(0), rig.now), Some(clock("10:00")));
    rig.set_clock(clock("09:30"));
    assert_eq!(rig.lane.watermark(key(0), rig.now), None);
}

#[test]
fn what_only_the_wrong_clock_brought_is_no_longer_owed() {
    let standby = instance(Concurrency::Slots(1), &["09:00-23:00"]);
    let mut rig = Rig::on(standby, [Job { missed: MissedPolicy::All, ..job(every("1m"), "1s") }]);
    rig.set_clock(clock("20:00"));
    rig.set_clock(clock("09:06"));
    rig.reconfigure(0, |job| job.enabled = false);
    assert_eq!(rig.skipped(0), [(SkipReason::Disabled, clock("09:01"), 6)]);
}
