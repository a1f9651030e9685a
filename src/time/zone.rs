use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, SecondsFormat};
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::{Duration, Time};

/// A time zone. Its rules come from jiff, which follows the host's tzdata.
#[derive(Clone, Debug, PartialEq)]
pub struct Zone(TimeZone);

impl Zone {
    pub const UTC: Self = Self(TimeZone::UTC);

    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("local time")
    }

    /// How far the wall clock is ahead of UTC at `time`.
    pub fn offset(&self, time: Time) -> Duration {
        as_duration(self.0.to_offset(timestamp(time)))
    }

    /// What the wall clock reads at `time`.
    pub fn wall(&self, time: Time) -> NaiveDateTime {
        time.naive_utc() + self.offset(time)
    }

    /// When the wall clock reads `wall`: the first time if it does so twice,
    /// and the first instant after the gap if it never does.
    pub fn instant(&self, wall: NaiveDateTime) -> Time {
        let as_utc = wall.and_utc();
        let civil = Offset::UTC.to_datetime(timestamp(as_utc));
        match self.0.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => as_utc - as_duration(offset),
            AmbiguousOffset::Gap { after, .. } => {
                let before_gap = as_utc - as_duration(after);
                self.next_change(before_gap).unwrap_or(before_gap)
            }
        }
    }

    pub fn start_of(&self, day: NaiveDate) -> Time {
        self.instant(day.and_time(NaiveTime::MIN))
    }

    /// The first clock change later than `time`.
    pub fn next_change(&self, time: Time) -> Option<Time> {
        let change = self.0.following(timestamp(time)).next()?;
        Time::from_timestamp(change.timestamp().as_second(), 0)
    }

    pub fn local(&self, time: Time) -> DateTime<FixedOffset> {
        let seconds = self.0.to_offset(timestamp(time)).seconds();
        FixedOffset::east_opt(seconds)
            .map_or(time.fixed_offset(), |offset| time.with_timezone(&offset))
    }

    pub fn rfc3339(&self, time: Time) -> String {
        self.local(time).to_rfc3339_opts(SecondsFormat::AutoSi, false)
    }
}

impl From<TimeZone> for Zone {
    fn from(rules: TimeZone) -> Self {
        Self(rules)
    }
}

/// Whole seconds suffice, since offsets change on them.
fn timestamp(time: Time) -> Timestamp {
    let nearest = if time > Time::UNIX_EPOCH { Timestamp::MAX } else { Timestamp::MIN };
    Timestamp::from_second(time.timestamp()).unwrap_or(nearest)
}

fn as_duration(offset: Offset) -> Duration {
    Duration::seconds(offset.seconds().into())
}

#[cfg(test)]
impl Zone {
    pub(crate) fn named(name: &str) -> Self {
        Self(TimeZone::get(name).unwrap())
    }
}
