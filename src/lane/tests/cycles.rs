//! Where one pass down the list ends and the next begins.

use super::rig::*;
use crate::model::{Concurrency, Job, Outcome};
use crate::schedule::Schedule;

fn resting(pause: &str, lasts: &str) -> Job {
    job(Schedule::Cooldown(span(pause)), lasts)
}

#[test]
fn a_cycle_ends_when_nothing_waits() {
    let mut rig = Rig::new([job(every("10m"), "1m"), job(every("20m"), "2m")]);
    rig.run_until(clock("09:25"));
    assert_eq!(rig.cycles(), ["09:10-09:11", "09:20-09:23"]);
}

#[test]
fn a_cycle_ends_when_the_turn_wraps_and_outlasts_a_restart() {
    let mut rig = Rig::new([resting("1m", "2m"), resting("1m", "3m")]);
    rig.run_until(clock("09:03"));
    rig.restart_at(clock("09:04"));
    rig.run_until(clock("09:11"));
    assert_eq!(rig.cycles(), ["09:00-09:05", "09:05-09:10"]);
}

#[test]
fn with_several_slots_a_cycle_lasts_to_its_last_end_while_others_pass() {
    let jobs = [resting("1d", "10m"), resting("3m", "1m"), resting("1d", "2m")];
    let mut rig = Rig::on(instance(Concurrency::Slots(2), &[]), jobs);
    rig.run_until(clock("09:11"));
    assert_eq!(rig.cycles(), ["09:04-09:05", "09:08-09:09", "09:00-09:10"]);
}

#[test]
fn a_pass_that_finds_only_an_unavailable_job_is_no_cycle() {
    let mut rig = Rig::new([job(every("10m"), "1m")]);
    rig.outcomes.insert(0, [Outcome::Unavailable].into());
    rig.run_until(clock("09:25"));
    assert_eq!(rig.cycles(), ["09:20-09:21"]);
}
