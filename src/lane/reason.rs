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
        let entry = &self.entries[self.positions[&job]];
        let state = &entry.state;
        if entry.running.is_some() {
            return Reason::Running;
        }
        if entry.is_held_back {
            return Reason::Unavailable { lacks: "its stored state cannot be read".into() };
        }
        if let Some(hold) = self.hold_on(job).filter(|_| !entry.is_urgent()) {
            return hold;
        }
        if entry.is_ready() {
            return Reason::InstanceBusy;
        }
        if let Some(retry) = state.retry {
            return Reason::RetryDelay { attempt: retry.attempt.number, until: retry.at };
        }
        if !entry.is_active() {
            return Reason::Disabled;
        }
        if let Some(lacks) = state.unavailable.clone() {
            return Reason::Unavailable { lacks };
        }
        match (entry.next_occurrence(), &entry.job.schedule) {
            (Some(next), _) => Reason::NotDue { next },
            (None, Schedule::After(_)) => {
                let has_news =
                    |name, count| self.parents.get(name).is_some_and(|it| it.is_news_since(count));
                let awaited =
                    state.parents.iter().filter(|(name, count)| !has_news(*name, **count));
                Reason::WaitingForParents {
                    parents: awaited.map(|(name, _)| name.clone()).collect(),
                }
            }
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
        self.ready.contains(&self.positions[&job])
    }

    /// How many waiting jobs have their turn before this one.
    pub fn waiting_ahead_of(&self, job: JobKey) -> usize {
        let from =
            self.state.turn.and_then(|key| self.positions.get(&key)).map_or(0, |last| last + 1);
        let in_turn = self.ready.range(from..).chain(self.ready.range(..from));
        in_turn.take_while(|position| **position != self.positions[&job]).count()
    }

    /// When the job is next due: in the past if it waits, none if no clock can tell.
    pub fn next_due(&self, job: JobKey) -> Option<Time> {
        let entry = &self.entries[self.positions[&job]];
        let retry = entry.state.retry.map(|retry| retry.at);
        retry
            .or(entry.waiting().map(|request| request.at).min())
            .or_else(|| entry.next_occurrence())
    }
}
