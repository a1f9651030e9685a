//! Instants, durations and time zones. Nothing here reads a clock.

mod duration;
mod written;
mod zone;

pub use duration::{Interval, exact_duration, parse_duration, rounded_duration, rounded_seconds};
pub use written::{PastTime, WrittenTime};
pub use zone::Zone;

pub type Time = chrono::DateTime<chrono::Utc>;
pub type Duration = chrono::TimeDelta;

/// The resolution of every time that lancio keeps, so `t - TICK` is the instant before `t`.
pub const TICK: Duration = Duration::microseconds(1);

/// The start of the second that holds `time`.
pub fn whole_second(time: Time) -> Time {
    chrono::SubsecRound::trunc_subsecs(time, 0)
}

#[cfg(test)]
pub(crate) fn at(rfc3339: &str) -> Time {
    rfc3339.parse().unwrap()
}
