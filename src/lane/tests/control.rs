//! What an operator's commands do to a lane.

use super::rig::*;
use crate::lane::Reason;
use crate::model::JobInstruction::{Cancel, Enable, ExportAll, Reset, SetInterval, Trigger};
use crate::model::{Concurrency, Job, JobInstruction, MissedPolicy, Outcome, SkipReason};
use crate::model::{NamedValues, TriggerArguments};
use crate::schedule::Schedule;
use crate::time::Interval;

const IN_TURN: JobInstruction = trigger(false);
const NOW: JobInstruction = trigger(true);

const fn trigger(now: bool) -> JobInstruction {
    Trigger(TriggerArguments { now, only: false, window: None, params: NamedValues::new() })
}

fn set_interval(text: &str) -> JobInstruction {
    SetInterval(Interval::parse(text).unwrap())
}

#[test]
fn a_trigger_runs_a_disabled_job_once_and_with_its_retries() {
    let mut rig = Rig::new([Job { enabled: false, retries: 1, ..job(every("10m"), "1m") }]);
    rig.outcomes.insert(0, [Outcome::Failed].into());
    rig.obey(0, IN_TURN).unwrap();
    rig.run_until(clock("10:00"));
    assert_eq!(rig.starts(0), ["09:00", "09:01:10 for 09:00"]);
}

#[test]
fn triggers_during_a_run_merge_into_one_more_and_shift_no_grid() {
    let mut rig = Rig::new([job(every("10m"), "2m")]);
    rig.run_until(clock("09:11"));
    rig.obey(0, IN_TURN).unwrap();
    assert_eq!(rig.obey(0, IN_TURN).unwrap(), "job-0 will run again after its present run");
    rig.run_until(clock("09:25"));
    assert_eq!(rig.starts(0), ["09:10", "09:12 for 09:11", "09:20"]);
}

#[test]
fn only_a_trigger_for_now_passes_standby_and_it_still_needs_a_slot() {
    let jobs = vec![job(Schedule::Manual, "5m"); 3];
    let mut rig = Rig::on(instance(Concurrency::Slots(1), &["08:00-09:29"]), jobs);
    assert!(rig.obey(0, IN_TURN).unwrap().contains("once standby ends"));
    rig.obey(1, NOW).unwrap();
    rig.obey(2, NOW).unwrap();
    assert_eq!(rig.lane.reason(key(2)), Reason::InstanceBusy);
    rig.run_until(clock("10:00"));
    let starts = [0, 1, 2].map(|job| rig.starts(job));
    assert_eq!(starts, [["09:30 for 09:00"], ["09:00"], ["09:05 for 09:00"]]);
}

#[test]
fn what_passes_with_the_switch_off_is_missed() {
    let jobs = [MissedPolicy::Once, MissedPolicy::Skip, MissedPolicy::All]
        .map(|missed| Job { missed, ..job(every("10m"), "1m") });
    let mut rig = Rig::on(instance(Concurrency::Unlimited, &[]), jobs);
    rig.switch(false);
    rig.run_until(clock("09:25"));
    assert_eq!(rig.lane.reason(key(0)), Reason::SwitchedOff);
    rig.switch(true);
    rig.run_until(clock("09:29"));
    assert_eq!(rig.starts(0), ["09:25 for 09:10"]);
    assert_eq!(rig.skipped(1), [(SkipReason::SwitchedOff, clock("09:10"), 2)]);
    assert_eq!(rig.starts(2), ["09:25 for 09:10", "09:26 for 09:20"]);
}

#[test]
fn a_waiting_trigger_can_be_hurried_past_the_switch() {
    let mut rig = Rig::new([job(Schedule::Manual, "1m")]);
    rig.switch(false);
    rig.obey(0, IN_TURN).unwrap();
    rig.run_until(clock("09:05"));
    rig.obey(0, NOW).unwrap();
    rig.switch(true);
    rig.run_until(clock("10:00"));
    assert_eq!(rig.starts(0), ["09:05 for 09:00"]);
}

#[test]
fn cancel_drops_what_waits_and_the_schedule_goes_on() {
    let cooldown = |pause, lasts| job(Schedule::Cooldown(span(pause)), lasts);
    let mut rig = Rig::new([cooldown("1d", "25m"), job(every("10m"), "1m"), cooldown("20m", "1m")]);
    rig.run_until(clock("09:22"));
    rig.obey(1, Cancel).unwrap();
    rig.obey(2, Cancel).unwrap();
    assert_eq!(rig.obey(1, Cancel).unwrap_err(), "job-1 is neither running nor waiting to run");
    rig.run_until(clock("09:45"));
    assert_eq!(rig.starts(1), ["09:30", "09:40"]);
    assert_eq!(rig.skipped(1), [(SkipReason::Cancelled, clock("09:10"), 1)]);
    assert_eq!(rig.starts(2), ["09:42"]);
}

#[test]
fn a_cancelled_run_is_not_retried_nor_is_a_cancelled_retry() {
    for cancelled_at in ["09:00:30", "09:01:05"] {
        let mut rig = Rig::new([Job { retries: 3, ..job(Schedule::Manual, "1m") }]);
        rig.outcomes.insert(0, [Outcome::Failed].into());
        rig.obey(0, IN_TURN).unwrap();
        rig.run_until(clock(cancelled_at));
        rig.obey(0, Cancel).unwrap();
        rig.run_until(clock("10:00"));
        assert_eq!(rig.starts(0), ["09:00"]);
    }
}

#[test]
fn an_export_lasts_until_a_run_that_began_after_it_succeeds() {
    let mut rig = Rig::new([job(every("10m"), "2m")]);
    rig.outcomes.insert(0, [Outcome::Succeeded, Outcome::Failed].into());
    rig.run_until(clock("09:11"));
    rig.obey(0, ExportAll).unwrap();
    let is_pending = ["09:15", "09:25", "09:31", "09:35"].map(|time| {
        rig.run_until(clock(time));
        rig.lane.job_state(key(0)).export.is_some()
    });
    assert_eq!(is_pending, [true, true, true, false]);
}

#[test]
fn an_interval_holds_until_reset() {
    let mut rig = Rig::new([job(every("1h"), "1m")]);
    rig.obey(0, set_interval("10m")).unwrap();
    rig.run_until(clock("09:25"));
    rig.obey(0, Reset).unwrap();
    rig.run_until(clock("11:00"));
    assert_eq!(rig.starts(0), ["09:10", "09:20", "10:25"]);
}

#[test]
fn a_new_cooldown_counts_from_the_last_end_and_fixed_times_have_none() {
    let mut rig = Rig::new([job(Schedule::Cooldown(span("1d")), "1m"), job(cron("@daily"), "1m")]);
    rig.run_until(clock("09:05"));
    rig.obey(0, set_interval("10m")).unwrap();
    assert!(rig.obey(1, set_interval("10m")).unwrap_err().contains("no interval"));
    rig.run_until(clock("09:15"));
    assert_eq!(rig.starts(0), ["09:00", "09:11"]);
}

#[test]
fn an_override_ends_when_the_file_changes_its_key_and_no_other() {
    let mut rig = Rig::new([job(every("1h"), "1m")]);
    rig.obey(0, set_interval("10m")).unwrap();
    rig.obey(0, Enable(false)).unwrap();
    let as_it_runs = |rig: &Rig| {
        let job = rig.lane.job(key(0));
        (job.schedule.clone(), job.enabled)
    };

    rig.reconfigure(0, |job| job.retries = 2);
    assert_eq!(as_it_runs(&rig), (every("10m"), false));
    rig.reconfigure(0, |job| job.schedule = every("2h"));
    assert_eq!(as_it_runs(&rig), (every("2h"), false));
    rig.reconfigure(0, |job| job.enabled = false);
    rig.reconfigure(0, |job| (job.schedule, job.enabled) = (every("1h"), true));
    assert_eq!(as_it_runs(&rig), (every("1h"), true));
}
