//! Why a job is not starting, read off the same state that the decisions use.

use super::Lane;
use crate::model::JobKey;
use crate::schedule::Schedule;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Running,
    /// Due, and waiting for a slot.
    InstanceBusy,
    /// Due, and waiting for standby to end.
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
    },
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
        let seat = &self.seats[self.positions[&job]];
        let state = &seat.state;
        if seat.running.is_some() {
            return Reason::Running;
        }
        if seat.is_ready() && self.gate.in_standby() {
            return Reason::Standby { until: self.gate.next_change() };
        }
        if seat.is_ready() {
            return Reason::InstanceBusy;
        }
        if let Some(retry) = state.retry {
            return Reason::RetryDelay { attempt: retry.attempt.number, until: retry.at };
        }
        if !seat.is_active() {
            return Reason::Disabled;
        }
        if let Some(lacks) = state.unavailable.clone() {
            return Reason::Unavailable { lacks };
        }
        match (seat.next_occurrence(), &seat.job.schedule) {
            (Some(next), _) => Reason::NotDue { next },
            (None, Schedule::After(_)) => {
                let successes = |parent| self.parents.get(parent).map_or(0, |news| news.count);
                let awaited =
                    state.parents.iter().filter(|(name, count)| successes(*name) <= **count);
                Reason::WaitingForParents {
                    parents: awaited.map(|(name, _)| name.clone()).collect(),
                }
            }
            (None, Schedule::Manual) => Reason::Manual,
            (None, _) => Reason::Finished,
        }
    }

    /// When the job is next due: in the past if it waits, none if no clock can tell.
    pub fn next_due(&self, job: JobKey) -> Option<Time> {
        let seat = &self.seats[self.positions[&job]];
        let state = &seat.state;
        let waiting = [state.owed.map(|owed| owed.first), state.request.map(|request| request.at)];
        let retry = state.retry.map(|retry| retry.at);
        retry.or(waiting.into_iter().flatten().min()).or_else(|| seat.next_occurrence())
    }
}
