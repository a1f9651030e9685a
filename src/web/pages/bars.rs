//! Reduces any number of runs to as many shapes as a lane has room for.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::model::{Outcome, RunId};
use crate::time::{Duration, Time};

/// Places and widths are percentages of the lane.
pub(super) const THINNEST: f64 = 0.12;
/// A run at least this wide keeps a shape of its own, unless another overlaps it.
pub(super) const DISTINCT: f64 = 0.4;
const MOST_ROWS: usize = 12;
pub(super) const QUEUE_COLUMNS: i32 = 400;

#[derive(Clone, Copy)]
pub(super) struct ChartSpan {
    pub from: Time,
    pub until: Time,
}

impl ChartSpan {
    pub fn around(middle: Time, span: Duration) -> Self {
        Self { from: middle - span / 2, until: middle + span / 2 }
    }

    pub fn place(self, time: Time) -> f64 {
        let share = (time - self.from).as_seconds_f64() / (self.until - self.from).as_seconds_f64();
        100. * share.clamp(0., 1.)
    }

    pub fn meets(self, start: Time, end: Time) -> bool {
        start < self.until && end > self.from
    }
}

/// In the order of drawing, so that nothing covers a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum BarKind {
    Planned,
    Succeeded,
    Cancelled,
    Running,
    Failed,
}

impl From<Outcome> for BarKind {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Running | Outcome::Waiting => Self::Running,
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Cancelled | Outcome::Skipped => Self::Cancelled,
            Outcome::Failed | Outcome::TimedOut | Outcome::Lost | Outcome::Unavailable => {
                Self::Failed
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct ChartedRun<'a> {
    pub kind: BarKind,
    pub job: &'a str,
    pub run: Option<RunId>,
    pub start: Time,
    pub end: Time,
}

/// One run, or several of a kind that are too close to tell apart.
pub(super) struct TimelineBar<'a> {
    pub first: ChartedRun<'a>,
    pub runs: usize,
    pub end: Time,
    /// Runs that overlap are in different ones.
    pub row: usize,
    pub left: f64,
    pub right: f64,
}

/// Each in the first row that is free at its start. Past `MOST_ROWS`, they share the last.
fn in_rows(mut intervals: Vec<ChartedRun>) -> Vec<(usize, ChartedRun)> {
    intervals.sort_by_key(|interval| interval.start);
    let mut free_from = [Time::MIN_UTC; MOST_ROWS];
    let place = |interval: ChartedRun<'_>| {
        let row =
            free_from.iter().position(|time| *time <= interval.start).unwrap_or(MOST_ROWS - 1);
        free_from[row] = free_from[row].max(interval.end);
        row
    };
    intervals.iter().copied().map(place).zip(intervals.iter().copied()).collect()
}

pub(super) fn merge(window: ChartSpan, intervals: Vec<ChartedRun>) -> Vec<TimelineBar> {
    let mut intervals = in_rows(intervals);
    intervals.sort_by_key(|(row, interval)| (interval.kind, *row, interval.start));
    let mut bars: Vec<TimelineBar> = Vec::new();
    for (row, interval) in intervals {
        let left = window.place(interval.start);
        let right = window.place(interval.end).max(left + THINNEST);
        let joins = |last: &&mut TimelineBar| {
            let is_distinct = (last.right - last.left).min(right - left) >= DISTINCT;
            let reach =
                if is_distinct { last.right - THINNEST } else { last.right + THINNEST / 2. };
            (last.first.kind, last.row) == (interval.kind, row) && left < reach
        };
        match bars.last_mut().filter(joins) {
            Some(last) => {
                last.runs += 1;
                (last.end, last.right) = (last.end.max(interval.end), last.right.max(right));
            }
            None => bars.push(TimelineBar {
                first: interval,
                runs: 1,
                end: interval.end,
                row,
                left,
                right,
            }),
        }
    }
    bars
}

/// How many jobs wait for a slot over time: an SVG path, and its peak.
pub(super) fn queue(window: ChartSpan, waits: impl Iterator<Item = (Time, Time)>) -> (String, i32) {
    let (length, last) =
        ((window.until - window.from).num_milliseconds(), i64::from(QUEUE_COLUMNS));
    let column = |time: Time| {
        (((time - window.from).num_milliseconds().clamp(0, length) * last) + length / 2) / length
    };
    let mut steps = BTreeMap::<i64, i32>::new();
    for (from, until) in waits {
        *steps.entry(column(from)).or_default() += 1;
        *steps.entry(column(until.max(from))).or_default() -= 1;
    }
    let (mut path, mut waiting, mut peak) = (String::from("M0 0"), 0, 0);
    for (column, step) in steps.into_iter().filter(|(_, step)| *step != 0) {
        waiting += step;
        peak = peak.max(waiting);
        let _ = write!(path, "H{column}V{waiting}");
    }
    (path, peak)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(number: i64) -> Time {
        Time::UNIX_EPOCH + Duration::seconds(number)
    }

    fn window() -> ChartSpan {
        ChartSpan { from: second(0), until: second(100_000) }
    }

    fn interval(kind: BarKind, start: i64, end: i64) -> ChartedRun<'static> {
        ChartedRun { kind, job: "job", run: None, start: second(start), end: second(end) }
    }

    #[test]
    fn crowded_runs_merge_but_hide_no_failure_and_long_ones_stay_apart() {
        let mut intervals: Vec<_> =
            (0..50_000).map(|at| interval(BarKind::Succeeded, at, at + 1)).collect();
        intervals.push(interval(BarKind::Failed, 777, 778));
        intervals.extend([
            interval(BarKind::Planned, 60_000, 70_000),
            interval(BarKind::Planned, 70_000, 80_000),
        ]);
        let bars: Vec<_> =
            merge(window(), intervals).iter().map(|it| (it.first.kind, it.runs)).collect();
        assert_eq!(
            bars,
            [
                (BarKind::Planned, 1),
                (BarKind::Planned, 1),
                (BarKind::Succeeded, 50_000),
                (BarKind::Failed, 1)
            ]
        );
    }

    #[test]
    fn runs_that_overlap_stand_in_rows_of_their_own() {
        let spans = [(0, 30_000), (10_000, 20_000), (20_000, 40_000), (30_000, 50_000)];
        let intervals = spans.map(|(start, end)| interval(BarKind::Succeeded, start, end));
        let bars = merge(window(), intervals.into());
        let rows: Vec<_> = bars.iter().map(|it| (it.first.start.timestamp(), it.row)).collect();
        assert_eq!(rows, [(0, 0), (30_000, 0), (10_000, 1), (20_000, 1)]);
    }

    #[test]
    fn the_queue_rises_and_falls_with_the_waits() {
        let waits = [(-500, 50_000), (25_000, 75_000), (90_000, 90_001)];
        let (path, peak) =
            queue(window(), waits.into_iter().map(|(from, until)| (second(from), second(until))));
        assert_eq!((path.as_str(), peak), ("M0 0H0V1H100V2H200V1H300V0", 2));
    }
}
