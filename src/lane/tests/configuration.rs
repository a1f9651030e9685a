//! What is owed when a job is first seen, changed, disabled or booted.

use super::rig::*;
use crate::lane::Reason;
use crate::model::{Job, MissedPolicy, SkipReason};
use crate::schedule::Schedule;

/// Job 1 comes due at 09:10, while job 0 holds the only slot until 09:15.
fn with_a_job_waiting() -> Rig {
    let mut rig = Rig::new([job(Schedule::Cooldown(span("1d")), "15m"), job(every("10m"), "1m")]);
    rig.run_until(clock("09:12"));
    assert_eq!(rig.lane.reason(key(1)), Reason::InstanceBusy);
    rig
}

#[test]
fn a_once_that_is_past_when_first_seen_is_skipped_one_time() {
    let mut rig = Rig::new([job(Schedule::Once(clock("08:59:59")), "1m")]);
    rig.restart_at(clock("10:00"));
    assert_eq!(rig.runs, []);
    assert_eq!(rig.skipped(0), [(SkipReason::Past, clock("08:59:59"), 1)]);
    assert_eq!(rig.lane.reason(key(0)), Reason::Finished);
}

#[test]
fn a_once_that_passes_during_an_outage_still_runs() {
    let mut rig = Rig::new([job(Schedule::Once(clock("09:30")), "1m")]);
    rig.restart_at(clock("10:00"));
    rig.restart_at(clock("11:00"));
    assert_eq!(rig.starts(0), ["10:00 for 09:30"]);
}

#[test]
fn on_start_adds_one_run_for_each_boot() {
    let mut rig = Rig::new([Job { on_start: true, ..job(every("1h"), "1m") }]);
    rig.restart_at(clock("09:10"));
    rig.boot = "second";
    rig.restart_at(clock("09:20"));
    rig.run_until(clock("10:00"));
    assert_eq!(rig.starts(0), ["09:00", "09:20", "10:00"]);
}

#[test]
fn on_start_leaves_a_disabled_job_alone() {
    let rig = Rig::new([Job { on_start: true, enabled: false, ..job(Schedule::Manual, "1m") }]);
    assert_eq!(rig.runs, []);
}

#[test]
fn a_job_enabled_again_owes_nothing_and_keeps_its_grid() {
    let mut rig = Rig::new([Job { missed: MissedPolicy::All, ..job(every("10m"), "1m") }]);
    rig.reconfigure(0, |job| job.enabled = false);
    rig.run_until(clock("09:33"));
    rig.reconfigure(0, |job| job.enabled = true);
    rig.run_until(clock("09:45"));
    assert_eq!(rig.starts(0), ["09:40"]);
    assert_eq!(rig.skipped(0), []);
}

#[test]
fn a_child_enabled_again_waits_for_a_new_success() {
    let child = Job { enabled: false, ..job(after(&[0]), "1m") };
    let mut rig = Rig::new([job(every("10m"), "1m"), child]);
    rig.run_until(clock("09:15"));
    rig.reconfigure(1, |job| job.enabled = true);
    rig.run_until(clock("09:25"));
    assert_eq!(rig.starts(1), ["09:21"]);
}

#[test]
fn disabling_a_waiting_job_records_the_skip() {
    let mut rig = with_a_job_waiting();
    rig.reconfigure(1, |job| job.enabled = false);
    rig.run_until(clock("10:00"));
    assert_eq!(rig.runs_of(1).count(), 0);
    assert_eq!(rig.skipped(1), [(SkipReason::Disabled, clock("09:10"), 1)]);
}

#[test]
fn a_new_schedule_counts_from_the_change() {
    let mut rig = with_a_job_waiting();
    rig.reconfigure(1, |job| job.schedule = every("7m"));
    rig.run_until(clock("09:30"));
    assert_eq!(rig.starts(1), ["09:19", "09:26"]);
    assert_eq!(rig.skipped(1), [(SkipReason::Rescheduled, clock("09:10"), 1)]);
}

#[test]
fn any_other_change_keeps_the_job_its_place() {
    let mut rig = with_a_job_waiting();
    rig.reconfigure(1, |job| job.retries = 5);
    rig.run_until(clock("09:20"));
    assert_eq!(rig.starts(1), ["09:15 for 09:10", "09:20"]);
}
