//! Occurrences that pass while no daemon runs.

use super::rig::*;
use crate::model::{Concurrency, Job, MissedPolicy, SkipReason};
use crate::schedule::Schedule;
use crate::time::Duration;

fn every_ten_minutes(missed: MissedPolicy) -> Job {
    Job { missed, ..job(every("10m"), "1m") }
}

#[test]
fn by_default_they_merge_into_one_run_named_for_the_earliest() {
    let mut rig = Rig::new([every_ten_minutes(MissedPolicy::Once)]);
    rig.restart_at(clock("09:35"));
    rig.run_until(clock("09:45"));
    assert_eq!(rig.starts(0), ["09:35 for 09:10", "09:40"]);
    assert_eq!(rig.skipped(0), []);
}

#[test]
fn skip_spares_one_that_is_less_than_a_minute_old() {
    for (back, starts, skipped) in
        [("09:30:59", &["09:30:59 for 09:30"][..], 2), ("09:31:00", &[], 3)]
    {
        let mut rig = Rig::new([every_ten_minutes(MissedPolicy::Skip)]);
        rig.restart_at(clock(back));
        assert_eq!(rig.starts(0), starts);
        assert_eq!(rig.skipped(0), [(SkipReason::Missed, clock("09:10"), skipped)]);
    }
}

#[test]
fn that_minute_does_not_spare_one_from_standby() {
    let standby = instance(Concurrency::Slots(1), &["09:05-09:10"]);
    let mut rig =
        Rig::on(standby, [Job { missed: MissedPolicy::Skip, ..job(every("10m50s"), "1s") }]);
    rig.restart_at(clock("09:11:10"));
    assert_eq!(rig.runs, []);
    assert_eq!(rig.skipped(0), [(SkipReason::Standby, clock("09:10:50"), 1)]);
}

#[test]
fn skip_drops_a_waiting_one_if_standby_came_and_went_unseen() {
    let standby = instance(Concurrency::Slots(1), &["09:12-09:13"]);
    let hog = job(Schedule::Cooldown(span("1d")), "15m");
    let mut rig = Rig::on(standby, [hog, every_ten_minutes(MissedPolicy::Skip)]);
    rig.run_until(clock("09:11"));
    rig.restart_at(clock("09:16"));
    rig.run_until(clock("09:20"));
    assert_eq!(rig.starts(1), ["09:20"]);
    assert_eq!(rig.skipped(1), [(SkipReason::Standby, clock("09:10"), 1)]);
}

#[test]
fn all_runs_each_oldest_first() {
    let mut rig = Rig::new([every_ten_minutes(MissedPolicy::All)]);
    rig.restart_at(clock("09:29"));
    rig.run_until(clock("09:35"));
    assert_eq!(rig.starts(0), ["09:29 for 09:10", "09:30 for 09:20", "09:31 for 09:30"]);
}

#[test]
fn all_owes_only_the_latest_ten_thousand() {
    let second = |number| clock("09:00") + Duration::seconds(number);
    let mut rig = Rig::new([Job { missed: MissedPolicy::All, ..job(every("1s"), "1us") }]);
    rig.restart_at(second(10_007));
    rig.run_until(rig.now + span("500ms"));
    assert_eq!(rig.skipped(0), [(SkipReason::TooMany, second(1), 7)]);
    assert!(rig.runs.iter().map(|run| run.attempt.scheduled).eq((8..=10_007).map(second)));
}

#[test]
fn an_ending_heard_late_still_divides_overlap_from_missed() {
    let mut rig = Rig::new([job(every("10m"), "30m")]);
    rig.run_until(clock("09:10"));
    rig.restart_at(clock("09:55"));
    assert_eq!(rig.skipped(0), [(SkipReason::Overlap, clock("09:20"), 2)]);
    assert_eq!(rig.starts(0), ["09:10", "09:55 for 09:40"]);
}

#[test]
fn a_cooldown_counts_from_the_true_end_and_ignores_missed() {
    let rests = job(Schedule::Cooldown(span("10m")), "5m");
    let mut rig = Rig::new([Job { missed: MissedPolicy::Skip, ..rests }]);
    rig.restart_at(clock("09:40"));
    assert_eq!(rig.starts(0), ["09:00", "09:40 for 09:15"]);
}

#[test]
fn skips_share_a_row_until_a_run_comes_between() {
    let mut rig = Rig::new([job(every("10m"), "25m")]);
    rig.run_until(clock("09:25"));
    rig.restart_at(rig.now);
    rig.run_until(clock("09:55"));
    let overlap = |first, count| (SkipReason::Overlap, clock(first), count);
    assert_eq!(rig.skipped(0), [overlap("09:20", 2), overlap("09:50", 1)]);
}
