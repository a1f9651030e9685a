//! `every`: points numbered from a first one, so that no error can build up.

use chrono::{Datelike, Months, NaiveDateTime};

use super::{HolidayPolicy, OccurrenceRange, Workdays, search_latest, walk, zone_suffix};
use crate::time::{Duration, Interval, TICK, Time, WrittenTime, Zone, whole_second};

#[derive(Clone, Debug, PartialEq)]
pub struct IntervalSchedule {
    pub interval: Interval,
    /// The first point. Without it, that is one interval after the job was first seen.
    pub start: Option<WrittenTime>,
    pub zone: Zone,
    pub workdays: Option<Workdays>,
}

/// Whether the points before the first count. They do as the ends of windows.
#[derive(Clone, Copy)]
pub enum GridExtent {
    FromFirst,
    Endless,
}

impl GridExtent {
    fn lowest(self) -> i64 {
        match self {
            Self::FromFirst => 0,
            Self::Endless => i64::MIN,
        }
    }
}

impl IntervalSchedule {
    /// Points that are less than an hour apart never move, since any workday has enough of its own.
    pub fn new(
        interval: Interval,
        start: Option<WrittenTime>,
        zone: &Zone,
        workdays: Option<&Workdays>,
    ) -> Self {
        let mut workdays = workdays.cloned();
        if let Some(workdays) = workdays.as_mut().filter(|_| interval.length() < Duration::hours(1))
        {
            workdays.on_holiday = HolidayPolicy::Skip;
        }
        Self { interval, start, zone: zone.clone(), workdays }
    }

    /// The first point later than `after`.
    pub(super) fn next(&self, seen: Time, extent: GridExtent, after: Time) -> Option<Time> {
        let (first, lowest) = (self.first(seen)?, extent.lowest());
        let next = |after| self.point(first, self.number_after(first, after).max(lowest));
        let first_on_wall = |from| {
            // The point before may be later on the wall, if a gap has put it off.
            let numbers = (self.number_after(first, self.zone.instant(from)) - 2).max(lowest)..;
            let walls =
                numbers.map_while(|number| Some(self.step(first, number)?.wall(&self.zone)));
            walls.take(8).find(|wall| *wall >= from)
        };
        match &self.workdays {
            Some(workdays) => workdays.next(&self.zone, after, next, first_on_wall),
            None => next(after),
        }
    }

    /// The point at or before `time`, even if that is before the first.
    pub(super) fn latest(&self, seen: Time, time: Time) -> Option<Time> {
        if self.workdays.is_some() {
            return search_latest(|after| self.next(seen, GridExtent::Endless, after), time);
        }
        let first = self.first(seen)?;
        self.point(first, self.number_after(first, time) - 1)
    }

    /// Up to `most` of the points in `(after, until]`.
    pub fn count(
        &self,
        seen: Time,
        extent: GridExtent,
        after: Time,
        until: Time,
        most: u64,
    ) -> OccurrenceRange {
        let next = |after| self.next(seen, extent, after);
        let plain = |after, until, most: u64| {
            let first = self.first(seen)?;
            let passed = self.number_after(first, after).max(extent.lowest());
            let count = u64::try_from(self.number_after(first, until) - passed).ok()?.min(most);
            let through = self.point(first, passed.checked_add_unsigned(count.checked_sub(1)?)?)?;
            Some(OccurrenceRange { count, through })
        };
        let mut total = OccurrenceRange { count: 0, through: after };
        match self.workdays.as_ref().map(|workdays| workdays.on_holiday) {
            None => return plain(after, until, most).unwrap_or(total),
            Some(HolidayPolicy::Skip) => {}
            Some(_) => return walk(next, after, until, most),
        }
        // A workday at a time.
        while let Some(first) = next(total.through) {
            let end = self.zone.start_of(self.zone.wall(first).date() + Duration::days(1)) - TICK;
            let Some(part) = plain(first - TICK, end.max(first).min(until), most - total.count)
            else {
                break;
            };
            total = OccurrenceRange { count: total.count + part.count, ..part };
        }
        total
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
        let from = |start: WrittenTime| {
            format!(
                " from {}{}",
                start.wall(&self.zone).format("%F %T"),
                zone_suffix(&self.zone, reader)
            )
        };
        let workdays = self.workdays.as_ref().map(Workdays::words).unwrap_or_default();
        format!("every {}{}{workdays}", self.interval, self.start.map(from).unwrap_or_default())
    }

    fn on_wall_clock(&self) -> bool {
        !matches!(self.interval, Interval::Elapsed(_))
    }
}
