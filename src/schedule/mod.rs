//! When a job occurs, and when standby holds. Pure: every answer is relative to a given time.

mod at;
mod calendar;
mod cron;
mod cron_words;
mod dates;
mod grid;
#[cfg(test)]
mod properties;
mod rule;
mod standby;
mod watch;
mod weekdays;
mod workdays;

use std::sync::Arc;

pub use calendar::CalendarSchedule;
pub use cron::{CRON_NEVER_FIRES, CronField, FIELDS as CRON_FIELDS};
pub use dates::DateRule;
pub use grid::{GridExtent, IntervalSchedule};
pub use rule::CalendarRule;
pub use standby::{Standby, StandbyOverride};
pub use watch::WatchRule;
pub use weekdays::parse_weekdays;
pub use workdays::{HolidayPolicy, WorkCalendar, Workdays};

use crate::time::{Duration, Interval, Time, Zone, exact_duration};

const ORDINALS: [&str; 5] = ["first", "second", "third", "fourth", "fifth"];

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Schedule {
    /// Only when asked.
    #[default]
    Manual,
    Every(IntervalSchedule),
    /// This long after each run ended.
    Cooldown(Duration),
    At(CalendarSchedule),
    Cron(CalendarSchedule),
    Once(Time),
    /// When each of the named jobs has succeeded again.
    After(Vec<String>),
    /// For each file that arrives.
    Watch(Arc<WatchRule>),
}

/// The two classes of schedule that a route can tell apart.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum ScheduleClass {
    Fixed,
    Interval,
}

/// Consecutive occurrences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OccurrenceRange {
    pub count: u64,
    /// No earlier than the last one counted, and before the first one that was not.
    pub through: Time,
}

impl Schedule {
    /// The configuration key that gives this kind of schedule.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Manual => "manual",
            Self::Every(_) => "every",
            Self::Cooldown(_) => "cooldown",
            Self::At(_) => "at",
            Self::Cron(_) => "cron",
            Self::Once(_) => "once",
            Self::After(_) => "after",
            Self::Watch(_) => "watch",
        }
    }

    pub fn class(&self) -> Option<ScheduleClass> {
        match self {
            Self::At(_) | Self::Cron(_) | Self::Once(_) => Some(ScheduleClass::Fixed),
            Self::Every(_) | Self::Cooldown(_) => Some(ScheduleClass::Interval),
            Self::Manual | Self::After(_) | Self::Watch(_) => None,
        }
    }

    /// Whether the clock alone gives the occurrences, so that `missed` and `overlap` apply.
    pub fn is_timed(&self) -> bool {
        matches!(self, Self::Every(_) | Self::At(_) | Self::Cron(_) | Self::Once(_))
    }

    /// Whether its occurrences repeat, so that each has a window.
    pub fn is_periodic(&self) -> bool {
        matches!(self, Self::Every(_) | Self::At(_) | Self::Cron(_))
    }

    pub fn parents(&self) -> &[String] {
        match self {
            Self::After(parents) => parents,
            _ => &[],
        }
    }

    pub fn watch(&self) -> Option<&Arc<WatchRule>> {
        match self {
            Self::Watch(rule) => Some(rule),
            _ => None,
        }
    }

    /// The first occurrence later than `after`, for a timed schedule first seen at `seen`.
    pub fn next(&self, seen: Time, after: Time) -> Option<Time> {
        match self {
            Self::Every(grid) => grid.next(seen, GridExtent::FromFirst, after),
            Self::At(calendar) | Self::Cron(calendar) => calendar.next(after),
            Self::Once(time) => Some(*time).filter(|time| *time > after),
            _ => None,
        }
    }

    /// The latest occurrence at or before `time`. An `every` grid extends backwards for this.
    pub fn latest(&self, seen: Time, time: Time) -> Option<Time> {
        match self {
            Self::Every(grid) => grid.latest(seen, time),
            Self::At(calendar) | Self::Cron(calendar) => {
                search_latest(|after| calendar.next(after), time)
            }
            Self::Once(once) => Some(*once).filter(|once| *once <= time),
            _ => None,
        }
    }

    /// As [`Self::next`], with an `every` grid extended backwards.
    pub fn following(&self, seen: Time, after: Time) -> Option<Time> {
        match self {
            Self::Every(grid) => grid.next(seen, GridExtent::Endless, after),
            _ => self.next(seen, after),
        }
    }

    /// The mean time between the occurrences of a periodic schedule, the same on any day.
    /// Holidays are left out, so that adding one changes no join's leader.
    pub fn mean_gap(&self) -> Option<Duration> {
        const FOUR_YEARS: Duration = Duration::days(4 * 365 + 1);
        let from = Time::UNIX_EPOCH + FOUR_YEARS * 14;
        let until = from + FOUR_YEARS;
        let mean = |range: OccurrenceRange| {
            Some(FOUR_YEARS / i32::try_from(range.count.max(1)).unwrap_or(i32::MAX))
        };
        let plain = |workdays: &Option<Workdays>| workdays.as_ref().map(Workdays::without_holidays);
        match self {
            Self::Every(IntervalSchedule { interval: Interval::Months(months), .. }) => {
                (FOUR_YEARS / 48).checked_mul((*months).try_into().ok()?)
            }
            Self::Every(grid) if grid.workdays.is_none() => Some(grid.interval.length()),
            Self::Every(grid) => {
                let grid = IntervalSchedule { workdays: plain(&grid.workdays), ..grid.clone() };
                mean(grid.count(from, GridExtent::Endless, from, until, u64::MAX))
            }
            Self::At(lines) | Self::Cron(lines) => {
                let lines = CalendarSchedule { workdays: plain(&lines.workdays), ..lines.clone() };
                mean(lines.count(from, until, u64::MAX))
            }
            _ => None,
        }
    }

    /// Counts up to `most` occurrences in `(after, until]`. Decades cost milliseconds.
    pub fn count(&self, seen: Time, after: Time, until: Time, most: u64) -> OccurrenceRange {
        match self {
            Self::Every(grid) => grid.count(seen, GridExtent::FromFirst, after, until, most),
            Self::At(calendar) | Self::Cron(calendar) => calendar.count(after, until, most),
            _ => walk(|time| self.next(seen, time), after, until, most),
        }
    }

    /// Stored with a job, to notice that its schedule changed. A different text costs the job
    /// its place in time, so the form must stay the same from one release to the next. The calendar
    /// is left out, or adding a holiday would shift an `every`.
    pub fn fingerprint(&self) -> String {
        let detail = match self {
            Self::Manual => String::new(),
            Self::Every(grid) => grid.fingerprint(),
            Self::Cooldown(pause) => exact_duration(*pause),
            Self::At(calendar) | Self::Cron(calendar) => calendar.fingerprint(),
            Self::Once(time) => Zone::UTC.rfc3339(*time),
            Self::After(parents) => {
                let mut parents = parents.clone();
                parents.sort();
                parents.join("\n")
            }
            Self::Watch(rule) => rule.pattern.clone(),
        };
        format!("{} {detail}", self.kind())
    }

    /// The schedule in words, for a reader whose clock is `zone`.
    pub fn words(&self, zone: &Zone) -> String {
        match self {
            Self::Manual => "only when triggered".into(),
            Self::Every(grid) => grid.words(zone),
            Self::Cooldown(pause) => format!("{} after each run ends", exact_duration(*pause)),
            Self::At(calendar) | Self::Cron(calendar) => calendar.words(zone),
            Self::Once(time) => format!("once, on {}", zone.wall(*time).format("%F at %T")),
            Self::After(parents) => {
                let verb = if parents.len() == 1 { "succeeds" } else { "succeed" };
                format!("after {} {verb}", listing(parents))
            }
            Self::Watch(rule) => format!("for each file {}", rule.pattern),
        }
    }
}

/// Looks ever further back from `time` for an occurrence, and then halves the time that is left.
fn search_latest(next: impl Fn(Time) -> Option<Time>, time: Time) -> Option<Time> {
    let next = |after| next(after).filter(|next| *next <= time);
    // The last try reaches back 32 years, within which any line that can fire has fired.
    let mut latest = (0..6).find_map(|power| next(time - Duration::minutes(28_i64.pow(power))))?;
    let mut none_after = time;
    while let Some(later) = next(latest) {
        let middle = later + (none_after - later) / 2;
        (latest, none_after) = next(middle).map_or((later, middle), |found| (found, none_after));
    }
    Some(latest)
}

/// Counts occurrences one by one.
fn walk(
    next: impl Fn(Time) -> Option<Time>,
    after: Time,
    until: Time,
    most: u64,
) -> OccurrenceRange {
    let mut range = OccurrenceRange { count: 0, through: after };
    while range.count < most {
        let Some(time) = next(range.through).filter(|time| *time <= until) else { break };
        range = OccurrenceRange { count: range.count + 1, through: time };
    }
    range
}

/// "a", "a and b", "a, b and c".
pub fn listing(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// Names a schedule's zone where it is not the reader's.
fn zone_suffix(zone: &Zone, reader: &Zone) -> String {
    if zone.name() == reader.name() { String::new() } else { format!(" ({})", zone.name()) }
}
