//! The keys that say when a job runs.

use std::collections::HashMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::family::FamilyMember;
use crate::model::Job;
use crate::schedule::{CalendarRule, CalendarSchedule, HolidayPolicy, IntervalSchedule, Schedule};
use crate::settings::table::{TableReader, TomlValue};
use crate::settings::values;
use crate::time::{Duration, Interval, TICK, Time, WrittenTime, Zone, exact_duration};

pub(in crate::settings) const SCHEDULE_KEYS: [&str; 7] =
    ["every", "cooldown", "at", "cron", "once", "after", "watch"];
const NEVER_FIRES: &str = "the job could never fire";
/// Any fixed time will do to try a schedule from.
const SOME_TIME: Time = Time::from_timestamp(1_798_761_600, 0).expect("a time");
/// Enough for a year of a daily schedule, with both of its clock changes.
const GAPS_COMPARED: usize = 400;

#[derive(Default)]
pub(in crate::settings) struct ScheduleReader {
    /// Each distinct line is parsed and kept once.
    lines: HashMap<(&'static str, String), Arc<CalendarRule>>,
    /// By a schedule's words.
    shortest_gaps: HashMap<String, Option<Duration>>,
}

impl ScheduleReader {
    /// For a job that has its zone and its calendar. It leaves `watch` to its own reader.
    pub fn read(
        &mut self,
        table: &mut TableReader,
        job: &Job,
        member: &FamilyMember,
    ) -> Option<Schedule> {
        let mut given = SCHEDULE_KEYS.into_iter().filter(|key| table.has(key));
        if let (Some(first), Some(second)) = (given.next(), given.next()) {
            table.error(
                second,
                format!("a job has one kind of schedule, not both `{first}` and `{second}`"),
            );
        }
        let start = table.get("start", values::parsed);
        if start.is_some() && !table.has("every") {
            table.error("start", "`start` is the first point of `every`, which this job lacks");
        }
        let grid = |interval| {
            Schedule::Every(IntervalSchedule::new(
                interval,
                start,
                &job.zone,
                job.workdays.as_ref(),
            ))
        };
        let schedules = [
            table.get("every", values::interval).map(grid),
            table.get("cooldown", values::second_or_longer).map(Schedule::Cooldown),
            self.read_lines(table, "at", CalendarRule::at, job).map(Schedule::At),
            self.read_lines(table, "cron", CalendarRule::cron, job).map(Schedule::Cron),
            table.get("once", |value| once(values::parsed(value)?, job)).map(Schedule::Once),
            table
                .filled_list("after", |value| member.name(value), NEVER_FIRES)
                .map(Schedule::After),
        ];
        schedules.into_iter().flatten().next()
    }

    /// Checks the schedule against the calendar and the `spread`, and sets the job's `delay`.
    pub fn complete(&mut self, table: &TableReader, job: &mut Job, company: &str) {
        if let Some(why) = why_it_may_never_fire(&job.schedule) {
            table.error(job.schedule.kind(), why);
        }
        job.delay = Duration::zero();
        let Some(spread) = job.spread.filter(|_| job.schedule.is_timed()) else { return };
        let gap = self.shortest_gaps.entry(job.schedule.words(&Zone::UTC));
        if let Some(gap) =
            gap.or_insert_with(|| shortest_gap(&job.schedule)).filter(|gap| *gap <= spread)
        {
            let (spread, gap) = (exact_duration(spread), exact_duration(gap));
            let key = if table.has("spread") { "spread" } else { job.schedule.kind() };
            table.error(
                key,
                format!(
                    "a `spread` of {spread} must be shorter than the {gap} between two occurrences"
                ),
            );
        }
        let hash = Sha256::new()
            .chain_update(company)
            .chain_update([0])
            .chain_update(&job.name)
            .finalize();
        let number = hash[..7].iter().fold(0, |number, byte| number << 8 | i64::from(*byte));
        // In whole seconds, if there are enough of them to go round.
        let unit = if spread >= Duration::minutes(1) { 1_000 } else { 1 };
        job.delay = Duration::milliseconds(number % (spread.num_milliseconds() / unit) * unit);
    }

    fn read_lines(
        &mut self,
        table: &mut TableReader,
        key: &'static str,
        parse: fn(&str) -> Result<CalendarRule, String>,
        job: &Job,
    ) -> Option<CalendarSchedule> {
        let line = |value: &TomlValue| {
            let written = (key, values::written(value)?);
            if let Some(line) = self.lines.get(&written) {
                return Ok(line.clone());
            }
            let line = Arc::new(parse(&written.1)?);
            self.lines.insert(written, line.clone());
            Ok(line)
        };
        let lines = table.filled_list(key, line, NEVER_FIRES)?;
        Some(CalendarSchedule { lines, zone: job.zone.clone(), workdays: job.workdays.clone() })
    }
}

fn once(written: WrittenTime, Job { zone, workdays, .. }: &Job) -> Result<Time, String> {
    let wall = written.wall(zone);
    match workdays.as_ref().map_or(Some(wall.date()), |workdays| workdays.day_for(wall.date())) {
        Some(day) if day == wall.date() => Ok(written.instant(zone)),
        Some(day) => Ok(zone.instant(day.and_time(wall.time()))),
        None => Err("that is a day off in the job's calendar, so the job could never fire".into()),
    }
}

fn why_it_may_never_fire(schedule: &Schedule) -> Option<&'static str> {
    let goes_by_workdays = match schedule {
        Schedule::At(lines) | Schedule::Cron(lines) => lines.goes_by_workdays(),
        Schedule::Every(IntervalSchedule {
            interval,
            start: None,
            workdays: Some(workdays),
            ..
        }) => {
            let is_weekly = !matches!(interval, Interval::Months(_))
                && interval.length().num_seconds() % Duration::weeks(1).num_seconds() == 0;
            let advice = "with a calendar it needs a `start`, or it might always fall on a weekend";
            return (is_weekly && workdays.on_holiday == HolidayPolicy::Skip).then_some(advice);
        }
        Schedule::Every(grid) => grid.workdays.is_some(),
        _ => false,
    };
    let never_fires = goes_by_workdays && schedule.next(SOME_TIME, SOME_TIME).is_none();
    never_fires.then_some("there is never such a workday, so the job could never fire")
}

fn shortest_gap(schedule: &Schedule) -> Option<Duration> {
    let first = schedule.next(SOME_TIME, SOME_TIME - TICK);
    let times: Vec<_> = std::iter::successors(first, |time| schedule.next(SOME_TIME, *time))
        .take(GAPS_COMPARED)
        .collect();
    times.array_windows().map(|[earlier, later]| *later - *earlier).min()
}
