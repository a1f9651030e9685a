//! Why a job is not starting, read off the same state that the decisions use.

use super::Lane;
use super::requests::ParentsState;
use super::start::Urgency;
use crate::model::{Attempt, JobKey, PoolHolder, Request, RequestId, Setback, Window};
use crate::schedule::Schedule;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Running,
    /// Due, and waiting for a slot.
    InstanceBusy,
    /// Due and with a slot, but waiting for places.
    PoolBusy {
        holders: Vec<PoolHolder>,
        /// A job that has waited longer for one of its pools.
        ahead: Option<String>,
    },
    Paused,
    SwitchedOff,
    /// Standby holds, and will still when the job is next due.
    Standby {
        until: Option<Time>,
    },
    RetryDelay {
        attempt: u32,
        until: Time,
    },
    Disabled,
    Unavailable {
        lacks: String,
    },
    NotDue {
        next: Time,
    },
    WaitingForParents {
        parents: Vec<String>,
        /// The window that waits, once the leader has run for it.
        window: Option<Window>,
    },
    /// A step that could not run for its last window, and has no other yet.
    ParentFailed,
    WaitingForFiles,
    Manual,
    Finished,
}

impl Reason {
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

impl Lane {
    /// As of the latest decision.
    pub fn reason(&self, job: JobKey) -> Reason {
        let entry = self.entry(job);
        let state = &entry.state;
        if entry.running.is_some() {
            return Reason::Running;
        }
        if entry.is_held_back {
            return Reason::Unavailable { lacks: "its stored state cannot be read".into() };
        }
        if entry.is_paused() && entry.is_active() && entry.urgency().is_none() {
            return Reason::Paused;
        }
        if let Some(hold) = self.hold_on(job).filter(|_| entry.urgency() != Some(Urgency::Now)) {
            return hold;
        }
        if entry.urgency().is_some() {
            return self.pool_reason(self.positions[&job]).unwrap_or(Reason::InstanceBusy);
        }
        if let Some((attempt, until)) = self.next_retry(job) {
            return Reason::RetryDelay { attempt, until };
        }
        if !entry.is_active() {
            return Reason::Disabled;
        }
        if let Some(lacks) = state.unavailable.clone() {
            return Reason::Unavailable { lacks };
        }
        match (entry.next_occurrence(), &entry.job.schedule) {
            (Some(next), _) => Reason::NotDue { next: next + entry.job.delay },
            (None, Schedule::After(parents)) => {
                let waits = entry.requests.heads().find_map(|(_, head)| match &head.parents {
                    ParentsState::WaitingFor(parent) => {
                        Some((vec![parent.clone()], head.request.window()))
                    }
                    _ => None,
                });
                if waits.is_none()
                    && matches!(state.setback.as_deref(), Some(Setback::Skipped { .. }))
                {
                    return Reason::ParentFailed;
                }
                let (awaited, window) = waits.unzip();
                Reason::WaitingForParents {
                    parents: awaited.unwrap_or_else(|| parents.clone()),
                    window,
                }
            }
            (None, Schedule::Watch(_)) => Reason::WaitingForFiles,
            (None, Schedule::Manual) => Reason::Manual,
            (None, _) => Reason::Finished,
        }
    }

    /// What would keep the job from starting when it is next due.
    fn hold_on(&self, job: JobKey) -> Option<Reason> {
        let (due, until) = (self.next_due(job)?, self.gate.next_change());
        let in_standby = self.gate.in_standby() && until.is_none_or(|end| due < end);
        let standby = in_standby.then_some(Reason::Standby { until });
        self.gate.switched_off.then_some(Reason::SwitchedOff).or(standby)
    }

    /// Whether the job is due, and lacks only its turn or an open gate.
    pub fn is_waiting(&self, job: JobKey) -> bool {
        self.entry(job).urgency().is_some()
    }

    /// How many waiting jobs have their turn before this one.
    pub fn waiting_ahead_of(&self, job: JobKey) -> usize {
        let from = self.last_turn().map_or(0, |last| last + 1);
        let sets =
            [Urgency::InTurn, Urgency::Backfill].map(|urgency| &self.ready[urgency as usize]);
        let in_turn =
            sets.into_iter().flat_map(|ready| ready.range(from..).chain(ready.range(..from)));
        let own = self.positions[&job];
        let is_listed = sets.iter().any(|ready| ready.contains(&own));
        // A job that uses a pool is among them only while a decision is made.
        let is_before = |other: usize| {
            if is_listed { other != own } else { (other < from, other) < (own < from, own) }
        };
        in_turn.take_while(|position| is_before(**position)).count()
    }

    /// The number of the attempt that waits out its delay, and when that ends.
    pub fn next_retry(&self, job: JobKey) -> Option<(u32, Time)> {
        let entry = self.entry(job);
        let delayed = entry.requests.heads().filter(|(_, head)| head.is_delayed);
        let delayed = delayed.map(|(_, head)| (head.request.attempt.number, head.request.due));
        let regular = entry.state.retry.as_ref().map(|retry| (retry.attempt.number, retry.at));
        regular.or(delayed.min_by_key(|(_, due)| *due))
    }

    /// When the attempt that has just ended is to be tried again.
    pub fn retry_after(&self, job: JobKey, ended: &Attempt) -> Option<Time> {
        let entry = self.entry(job);
        let regular = entry.state.retry.as_ref().map(|retry| (&retry.attempt, retry.at));
        let others =
            entry.requests.heads().map(|(_, head)| (&head.request.attempt, head.request.due));
        let mut waiting = regular.into_iter().chain(others);
        waiting
            .find(|(next, _)| next.number == ended.number + 1 && next.task == ended.task)
            .map(|(_, at)| at)
    }

    pub fn requests(&self, job: JobKey) -> impl Iterator<Item = (RequestId, &Request)> {
        self.entry(job).requests.all()
    }

    /// When the job is next due: in the past if it waits, none if no clock can tell.
    pub fn next_due(&self, job: JobKey) -> Option<Time> {
        let entry = self.entry(job);
        let retry = entry.state.retry.as_ref().map(|retry| retry.at);
        let next = || {
            let occurrence = entry.state.owed.is_none().then(|| entry.next_occurrence())??;
            Some(occurrence + entry.job.delay)
        };
        retry.or_else(|| entry.due_times().chain(next()).min())
    }
}
