//! `every`: points numbered from a first one, so that no error can build up.

use chrono::{Datelike, Months, NaiveDateTime};

use super::{OccurrenceRange, zone_suffix};
use crate::time::{Duration, Interval, Time, WrittenTime, Zone, whole_second};

#[derive(Clone, Debug, PartialEq)]
pub struct IntervalSchedule {
    pub interval: Interval,
    /// The first point. Without it, that is one interval after the job was first seen.
    pub start: Option<WrittenTime>,
    pub zone: Zone,
}

impl IntervalSchedule {
    pub(super) fn next(&self, seen: Time, after: Time) -> Option<Time> {
        let first = self.first(seen)?;
        self.point(first, self.number_after(first, after).max(0))
    }

    /// The points at or before `time` and after it, even if those are before the first.
    pub(super) fn around(&self, seen: Time, time: Time) -> Option<(Time, Time)> {
        let first = self.first(seen)?;
        let next = self.number_after(first, time);
        self.point(first, next - 1).zip(self.point(first, next))
    }

    /// Those in `(after, until]`, even if they are before the first.
    pub fn points_between(&self, seen: Time, after: Time, until: Time) -> u64 {
        let count = |first| self.number_after(first, until) - self.number_after(first, after);
        self.first(seen).map_or(0, |first| count(first).try_into().unwrap_or(0))
    }

    pub(super) fn count(&self, seen: Time, after: Time, until: Time, most: u64) -> OccurrenceRange {
        let counted = || {
            let first = self.first(seen)?;
            let passed = self.number_after(first, after).max(0);
            let count = u64::try_from(self.number_after(first, until) - passed).ok()?.min(most);
            let through = self.point(first, passed.checked_add_unsigned(count.checked_sub(1)?)?)?;
            Some(OccurrenceRange { count, through })
        };
        counted().unwrap_or(OccurrenceRange { count: 0, through: after })
    }

    fn first(&self, seen: Time) -> Option<WrittenTime> {
        self.start.or_else(|| self.step(WrittenTime::Exact(whole_second(seen)), 1))
    }

    fn point(&self, first: WrittenTime, number: i64) -> Option<Time> {
        let point = if number == 0 { first } else { self.step(first, number)? };
        Some(point.instant(&self.zone))
    }

    fn step(&self, from: WrittenTime, steps: i64) -> Option<WrittenTime> {
        let wall = || from.wall(&self.zone);
        match self.interval {
            Interval::Elapsed(length) => {
                let micros = length.num_microseconds()?.checked_mul(steps)?;
                let time = from.instant(&self.zone);
                time.checked_add_signed(Duration::microseconds(micros)).map(WrittenTime::Exact)
            }
            Interval::Days(days) => {
                let days = Duration::try_days(i64::from(days) * steps)?;
                wall().checked_add_signed(days).map(WrittenTime::Wall)
            }
            Interval::Months(months) => {
                let months =
                    Months::new(months.checked_mul(steps.unsigned_abs().try_into().ok()?)?);
                let wall = if steps < 0 {
                    wall().checked_sub_months(months)
                } else {
                    wall().checked_add_months(months)
                };
                wall.map(WrittenTime::Wall)
            }
        }
    }

    /// The number of the first point later than `time`. Those before the first have negative ones.
    fn number_after(&self, first: WrittenTime, time: Time) -> i64 {
        let elapsed = time - first.instant(&self.zone);
        let month = |wall: NaiveDateTime| i64::from(wall.year()) * 12 + i64::from(wall.month0());
        let micros = |length: Duration| length.num_microseconds().unwrap_or(i64::MIN);
        // An estimate that is never too high, and at most three too low.
        let mut number = match self.interval {
            Interval::Elapsed(length) => micros(elapsed).div_euclid(micros(length)),
            Interval::Days(days) => elapsed.num_days().div_euclid(days.into()) - 1,
            Interval::Months(months) => {
                let passed = month(self.zone.wall(time)) - month(first.wall(&self.zone));
                passed.div_euclid(months.into()) - 1
            }
        };
        while self.point(first, number).is_some_and(|point| point <= time) {
            number += 1;
        }
        number
    }

    pub(super) fn fingerprint(&self) -> String {
        let start = self.start.map(|start| Zone::UTC.rfc3339(start.instant(&self.zone)));
        let zone = self.on_wall_clock().then(|| self.zone.name());
        format!("{} {} {}", self.interval, start.unwrap_or_default(), zone.unwrap_or_default())
    }

    pub(super) fn words(&self, reader: &Zone) -> String {
        let every = format!("every {}", self.interval);
        let Some(start) = self.start else { return every };
        let start = start.wall(&self.zone).format("%F %T");
        format!("{every} from {start}{}", zone_suffix(&self.zone, reader))
    }

    fn on_wall_clock(&self) -> bool {
        !matches!(self.interval, Interval::Elapsed(_))
    }
}
