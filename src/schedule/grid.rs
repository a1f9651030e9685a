//! `every`: points numbered from a first one, so that no error can build up.

use chrono::{Datelike, Days, Months, NaiveDateTime};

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
        self.point(first, self.points_through(first, after))
    }

    pub(super) fn count(&self, seen: Time, after: Time, until: Time, most: u64) -> OccurrenceRange {
        let counted = || {
            let first = self.first(seen)?;
            let passed = self.points_through(first, after);
            let count = self.points_through(first, until).saturating_sub(passed).min(most);
            let through = self.point(first, passed + count.checked_sub(1)?)?;
            Some(OccurrenceRange { count, through })
        };
        counted().unwrap_or(OccurrenceRange { count: 0, through: after })
    }

    fn first(&self, seen: Time) -> Option<WrittenTime> {
        self.start.or_else(|| self.step(WrittenTime::Exact(whole_second(seen)), 1))
    }

    fn point(&self, first: WrittenTime, number: u64) -> Option<Time> {
        let point = if number == 0 { first } else { self.step(first, number)? };
        Some(point.instant(&self.zone))
    }

    fn step(&self, from: WrittenTime, steps: u64) -> Option<WrittenTime> {
        let wall = || from.wall(&self.zone);
        match self.interval {
            Interval::Elapsed(length) => {
                let micros = length.num_microseconds()?.checked_mul(steps.try_into().ok()?)?;
                let time = from.instant(&self.zone);
                time.checked_add_signed(Duration::microseconds(micros)).map(WrittenTime::Exact)
            }
            Interval::Days(days) => {
                wall().checked_add_days(Days::new(u64::from(days) * steps)).map(WrittenTime::Wall)
            }
            Interval::Months(months) => {
                let months = months.checked_mul(steps.try_into().ok()?)?;
                wall().checked_add_months(Months::new(months)).map(WrittenTime::Wall)
            }
        }
    }

    /// How many points lie at or before `time`.
    fn points_through(&self, first: WrittenTime, time: Time) -> u64 {
        let elapsed = time - first.instant(&self.zone);
        let month = |wall: NaiveDateTime| i64::from(wall.year()) * 12 + i64::from(wall.month0());
        let micros = |length: Duration| length.num_microseconds().unwrap_or(i64::MAX);
        // An estimate that is never too high, and at most three too low.
        let estimate = match self.interval {
            Interval::Elapsed(length) => micros(elapsed) / micros(length),
            Interval::Days(days) => elapsed.num_days() / i64::from(days) - 1,
            Interval::Months(months) => {
                let passed = month(self.zone.wall(time)) - month(first.wall(&self.zone));
                passed / i64::from(months) - 1
            }
        };
        let mut points = u64::try_from(estimate).unwrap_or(0);
        while self.point(first, points).is_some_and(|point| point <= time) {
            points += 1;
        }
        points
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
