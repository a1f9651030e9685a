//! The stretch of time that a run is for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Job, JobState};
use crate::schedule::{GridExtent, Schedule};
use crate::time::{TICK, Time};

/// It covers the occurrences from `first` through `to`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// The occurrence before `first`. None without a periodic schedule.
    pub from: Option<Time>,
    pub first: Time,
    pub to: Time,
}

impl Window {
    pub fn at(moment: Time) -> Self {
        Self { from: None, first: moment, to: moment }
    }

    pub fn is_merged(self) -> bool {
        self.first < self.to
    }

    /// The smallest that covers both.
    #[must_use]
    pub fn with(self, other: Self) -> Self {
        let earlier = if other.first < self.first { other } else { self };
        Self { to: self.to.max(other.to), ..earlier }
    }

    /// Whether no occurrence lies between this one and that.
    pub fn reaches(self, later: Self) -> bool {
        later.from.is_none_or(|from| from <= self.to)
    }
}

/// A job's occurrences, past and future, with an operator's interval applied.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub job: Arc<Job>,
    /// When its schedule was first seen.
    pub seen: Time,
}

impl Timeline {
    pub fn of(configured: &Arc<Job>, state: &JobState) -> Self {
        Self { job: state.overridden(configured), seen: state.seen }
    }

    pub fn is_periodic(&self) -> bool {
        self.job.schedule.is_periodic()
    }

    /// At or before `time`.
    pub fn latest(&self, time: Time) -> Option<Time> {
        self.job.schedule.latest(self.seen, time)
    }

    pub fn next(&self, after: Time) -> Option<Time> {
        self.job.schedule.following(self.seen, after)
    }

    /// From `first` on.
    pub fn occurrences(&self, first: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(self.next(first - TICK), |time| self.next(*time))
    }

    /// How many occurrences the window stands for: at least one.
    pub fn count(&self, window: Window) -> u64 {
        let (after, until) = (window.first - TICK, window.to);
        let range = match &self.job.schedule {
            Schedule::Every(grid) => {
                grid.count(self.seen, GridExtent::Endless, after, until, u64::MAX)
            }
            other => other.count(self.seen, after, until, u64::MAX),
        };
        range.count.max(1)
    }

    /// False for a window that another schedule gave.
    pub fn has(&self, window: Window) -> bool {
        self.latest(window.first) == Some(window.first)
            && self.latest(window.first - TICK) == window.from
    }

    /// That of the latest occurrence, or else the moment itself.
    pub fn window_at(&self, time: Time) -> Window {
        self.latest(time).map_or(Window::at(time), |to| self.window(to, to))
    }

    /// From the occurrence `first` to the latest one at or before `through`.
    pub fn window(&self, first: Time, through: Time) -> Window {
        let has_more = first < through && self.next(first).is_some_and(|next| next <= through);
        let to = has_more.then(|| self.latest(through)).flatten().unwrap_or(first);
        Window { from: self.latest(first - TICK), first, to }
    }
}
