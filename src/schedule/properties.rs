//! Schedules against slow, plain oracles, around the most awkward clock changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike, Weekday, WeekdaySet};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::DateRule;
use super::{CalendarRule, CalendarSchedule, IntervalSchedule, Schedule, Standby};
use crate::time::{Duration, Interval, TICK, Time, WrittenTime, Zone, at};

const MINUTE: Duration = Duration::minutes(1);

const CLOCK_CHANGES: &[(&str, &str)] = &[
    ("Europe/Rome", "2024-03-31T01:00:00Z"),
    ("Europe/Rome", "2024-10-27T01:00:00Z"),
    // By half an hour.
    ("Australia/Lord_Howe", "2024-04-06T15:00:00Z"),
    ("Australia/Lord_Howe", "2024-10-05T15:30:00Z"),
    // At midnight, which is skipped, put off or repeated.
    ("America/Santiago", "2024-09-08T04:00:00Z"),
    ("America/Santiago", "2024-04-07T03:00:00Z"),
    ("America/Havana", "2024-11-03T05:00:00Z"),
    // The last hour of a day is skipped.
    ("America/Nuuk", "2024-03-31T01:00:00Z"),
    // All of 30 December is.
    ("Pacific/Apia", "2011-12-30T10:00:00Z"),
];

/// Four days around a clock change.
#[derive(Clone, Debug)]
struct ClockChangeWindow {
    zone: Zone,
    from: Time,
    until: Time,
}

impl ClockChangeWindow {
    fn minutes(&self) -> impl Iterator<Item = Time> {
        let minutes = std::iter::successors(Some(self.from), |time| Some(*time + MINUTE));
        minutes.skip(1).take_while(|time| *time <= self.until)
    }

    /// The minutes at which the wall clock first reaches, or jumps over, a wanted reading.
    fn first_reaching(&self, wanted: impl Fn(NaiveDateTime) -> bool) -> Vec<Time> {
        let mut highest = self.zone.wall(self.from);
        let reaches = |time: &Time| {
            let mut found = false;
            while highest < self.zone.wall(*time) {
                highest += MINUTE;
                found |= wanted(highest);
            }
            found
        };
        self.minutes().filter(reaches).collect()
    }
}

/// A schedule, with every occurrence that an oracle finds in the window.
#[derive(Clone, Debug)]
struct ScheduleCase {
    window: ClockChangeWindow,
    schedule: Schedule,
    expected: Vec<Time>,
}

fn windows() -> impl Strategy<Value = ClockChangeWindow> {
    (select(CLOCK_CHANGES), 3..60_i64).prop_map(|((zone, change), hours_before)| {
        let from = at(change) - Duration::hours(hours_before);
        ClockChangeWindow { zone: Zone::named(zone), from, until: from + Duration::days(4) }
    })
}

/// A field as it is written, and what it means.
type FieldOracle = (&'static str, fn(u32) -> bool);

const MINUTES: &[FieldOracle] = &[
    ("0", |n| n == 0),
    ("15,45", |n| n == 15 || n == 45),
    ("59", |n| n == 59),
    ("5/25", |n| n % 25 == 5),
    ("*/30", |n| n % 30 == 0),
];
const HOURS: &[FieldOracle] = &[
    ("0", |n| n == 0),
    ("2", |n| n == 2),
    ("1-3", |n| (1..=3).contains(&n)),
    ("23", |n| n == 23),
    ("0-23/2", |n| n % 2 == 0),
    ("*/2", |n| n % 2 == 0),
    ("*", |_| true),
];
const DAYS: &[FieldOracle] =
    &[("*", |_| true), ("*/2", |n| n % 2 == 1), ("7,27,30", |n| [7, 27, 30].contains(&n))];
const WEEKDAYS: &[FieldOracle] =
    &[("*", |_| true), ("7", |n| n == 0), ("fri-sat", |n| n >= 5), ("*/2", |n| n % 2 == 0)];

fn cron_oracle(
    window: &ClockChangeWindow,
    [minute, hour, day, weekday]: [FieldOracle; 4],
) -> Vec<Time> {
    let starred = |fields: [FieldOracle; 2]| fields.iter().any(|field| field.0.starts_with('*'));
    let wanted = |wall: NaiveDateTime| {
        let days = (day.1(wall.day()), weekday.1(wall.weekday().num_days_from_sunday()));
        let on_day = if starred([day, weekday]) { days.0 && days.1 } else { days.0 || days.1 };
        on_day && hour.1(wall.hour()) && minute.1(wall.minute())
    };
    if starred([minute, hour]) {
        window.minutes().filter(|time| wanted(window.zone.wall(*time))).collect()
    } else {
        window.first_reaching(wanted)
    }
}

fn cron_cases() -> impl Strategy<Value = ScheduleCase> {
    let line = [select(MINUTES), select(HOURS), select(DAYS), select(WEEKDAYS)];
    (windows(), prop::collection::vec(line, 1..3)).prop_map(|(window, lines)| {
        let times: BTreeSet<_> = lines.iter().flat_map(|l| cron_oracle(&window, *l)).collect();
        let lines = lines.iter().map(|[minute, hour, day, weekday]| {
            let text = format!("{} {} {} * {}", minute.0, hour.0, day.0, weekday.0);
            Arc::new(CalendarRule::cron(&text).unwrap())
        });
        let calendar =
            CalendarSchedule { lines: lines.collect(), zone: window.zone.clone(), workdays: None };
        ScheduleCase { window, schedule: Schedule::Cron(calendar), expected: Vec::from_iter(times) }
    })
}

fn night_times() -> impl Strategy<Value = (u32, u32)> {
    (select(&[23, 0, 1, 2, 3][..]), select(&[0, 15, 30, 59][..]))
}

fn at_cases() -> impl Strategy<Value = ScheduleCase> {
    type Days = (&'static str, fn(NaiveDate) -> bool);
    const DAYS: &[Days] = &[
        ("", |_| true),
        ("sat-mon", |day| matches!(day.weekday(), Weekday::Sat | Weekday::Sun | Weekday::Mon)),
        ("day last", |day| day.succ_opt().unwrap().day() == 1),
        ("fri day 30", |day| day.weekday() == Weekday::Fri && day.day() == 30),
    ];
    let entries = prop::collection::vec((select(DAYS), night_times()), 1..4);
    (windows(), entries).prop_map(|(window, entries)| {
        let expected = window.first_reaching(|wall| {
            let clock = (wall.hour(), wall.minute());
            entries.iter().any(|(days, time)| *time == clock && days.1(wall.date()))
        });
        let lines = entries.iter().map(|(days, (hour, minute))| {
            Arc::new(CalendarRule::at(&format!("{} {hour:02}:{minute:02}", days.0)).unwrap())
        });
        let calendar =
            CalendarSchedule { lines: lines.collect(), zone: window.zone.clone(), workdays: None };
        ScheduleCase { window, schedule: Schedule::At(calendar), expected }
    })
}

/// Most begin years before the window, so that any drift would have built up.
fn grid_cases() -> impl Strategy<Value = ScheduleCase> {
    let intervals = prop_oneof![
        (20..2_000_i64).prop_map(|minutes| Interval::Elapsed(Duration::minutes(minutes))),
        (1..4_u32).prop_map(Interval::Days),
        Just(Interval::Months(1)),
    ];
    let days_before = prop_oneof![-2..3_i64, 0..3_000_i64];
    (windows(), intervals, days_before, night_times()).prop_map(
        |(window, interval, days_before, (hour, minute))| {
            let zone = window.zone.clone();
            let day = window.from.date_naive() - Duration::days(days_before);
            let start = day.and_hms_opt(hour, minute, 0).unwrap();
            let daily = |wall: NaiveDateTime| wall >= start && wall.time() == start.time();
            let expected = match interval {
                Interval::Elapsed(length) => {
                    let first = zone.instant(start);
                    let on_grid = |time: Time| (time - first).num_minutes() % length.num_minutes();
                    window.minutes().filter(|time| *time >= first && on_grid(*time) == 0).collect()
                }
                Interval::Days(days) => window.first_reaching(|wall| {
                    daily(wall) && (wall - start).num_days() % i64::from(days) == 0
                }),
                Interval::Months(_) => window.first_reaching(|wall| {
                    daily(wall) && wall.day() == start.day().min(wall.num_days_in_month().into())
                }),
            };
            let grid = IntervalSchedule {
                interval,
                start: Some(WrittenTime::Wall(start)),
                zone,
                workdays: None,
            };
            ScheduleCase { window, schedule: Schedule::Every(grid), expected }
        },
    )
}

fn once_cases() -> impl Strategy<Value = ScheduleCase> {
    (windows(), -100..6_000_i64).prop_map(|(window, minutes)| {
        let time = window.from + Duration::minutes(minutes);
        let expected = window.minutes().filter(|minute| *minute == time).collect();
        ScheduleCase { window, schedule: Schedule::Once(time), expected }
    })
}

fn cases() -> impl Strategy<Value = ScheduleCase> {
    prop_oneof![4 => cron_cases(), 3 => at_cases(), 4 => grid_cases(), 1 => once_cases()]
}

fn standbys() -> impl Strategy<Value = (ClockChangeWindow, Standby)> {
    let hours = (night_times(), night_times())
        .prop_map(|(from, to)| format!("{}:{}-{}:{}", from.0, from.1, to.0, to.1).parse().unwrap());
    let weekdays = select(&[None, Some(Weekday::Sat), Some(Weekday::Sun)][..]);
    let date = prop::option::of((0..4_i64, any::<bool>()));
    (windows(), prop::collection::vec(hours, 0..3), weekdays, date).prop_map(
        |(window, hours, weekday, date)| {
            let date = date.map(|(days, yearly)| {
                let day = window.from.date_naive() + Duration::days(days);
                let each_year = DateRule::Yearly { month: day.month(), day: day.day() };
                if yearly { each_year } else { DateRule::Single(day) }
            });
            let (zone, weekdays) = (window.zone.clone(), WeekdaySet::from_iter(weekday));
            (window, Standby { zone, hours, weekdays, dates: Vec::from_iter(date) })
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn next_finds_what_the_oracle_does_from_anywhere_in_a_gap(case in cases(), part in 1..16) {
        let ScheduleCase { window, schedule, expected } = case;
        let mut previous = window.from;
        for time in expected {
            for after in [previous, previous + (time - previous) / 16 * part, time - TICK] {
                prop_assert_eq!(schedule.next(window.from, after), Some(time), "after {}", after);
            }
            previous = time;
        }
        prop_assert!(schedule.next(window.from, previous).is_none_or(|time| time > window.until));
    }

    #[test]
    fn count_equals_walking(case in cases(), most in prop_oneof![Just(usize::MAX), 0..40_usize]) {
        let ScheduleCase { window: ClockChangeWindow { from, until, .. }, schedule, expected } = case;
        let range = schedule.count(from, from, until, most as u64);
        let counted = expected.len().min(most);
        prop_assert_eq!(range.count, counted as u64);
        prop_assert_eq!(expected.partition_point(|time| *time <= range.through), counted);
    }

    #[test]
    fn the_latest_occurrence_is_found_from_any_time(case in cases()) {
        let ScheduleCase { window: ClockChangeWindow { from, .. }, schedule, expected } = case;
        for pair in expected.windows(2).take(200) {
            for time in [pair[0], pair[0] + (pair[1] - pair[0]) / 2, pair[1] - TICK] {
                prop_assert_eq!(schedule.latest(from, time), Some(pair[0]));
                prop_assert_eq!(schedule.following(from, time), Some(pair[1]));
            }
        }
    }

    #[test]
    fn standby_changes_when_it_says_it_will((window, standby) in standbys()) {
        let mut holds = standby.holds(window.from);
        let mut change = standby.next_change(window.from);
        for time in window.minutes() {
            if change == Some(time) {
                (holds, change) = (!holds, standby.next_change(time));
            }
            prop_assert_eq!(standby.holds(time), holds, "at {}", time);
        }
        prop_assert!(change.is_none_or(|change| change > window.until));
    }
}

#[test]
fn a_grid_extends_backwards_as_it_goes_forwards() {
    for (every, before) in [
        ("1mo", "2027-02-28T09:00:00Z"),
        ("1d", "2027-03-27T09:00:00Z"),
        ("24h", "2027-03-27T08:00:00Z"),
    ] {
        let (interval, start) = (Interval::parse(every).unwrap(), "2027-03-31T10:00".parse().ok());
        let grid = Schedule::Every(IntervalSchedule {
            interval,
            start,
            zone: Zone::named("Europe/Rome"),
            workdays: None,
        });
        assert_eq!(
            grid.latest(Time::UNIX_EPOCH, at("2027-03-27T12:00:00Z")),
            Some(at(before)),
            "{every}"
        );
    }
}

/// Counting reuses the total of one day for others like it, which only a long span tries.
#[test]
fn count_equals_walking_over_years() {
    for (zone, change) in CLOCK_CHANGES {
        for text in ["30 0,2,23 * * *", "*/30 0,2,23 * * 6,0", "0,30 0,23 */2 * *"] {
            let lines = vec![Arc::new(CalendarRule::cron(text).unwrap())];
            let calendar = CalendarSchedule { lines, zone: Zone::named(zone), workdays: None };
            let (from, until) = (at(change) - Duration::days(400), at(change) + Duration::days(9));
            let walked = super::walk(|time| calendar.next(time), from, until, u64::MAX);
            assert_eq!(calendar.count(from, until, u64::MAX).count, walked.count, "{zone} {text}");
        }
    }
}
