//! Whether the lane may start anything at all.

use super::Lane;
use crate::model::SkipReason;
use crate::schedule::Standby;
use crate::time::Time;

#[derive(Clone, Default)]
pub(super) struct Gate {
    pub switched_off: bool,
    /// None until the first decision.
    standby: Option<StandbyPhase>,
}

/// All that can keep an occurrence from starting, as a job needs to know it.
#[derive(Clone, Copy)]
pub(super) struct StartBlockers<'a> {
    pub standby: &'a Standby,
    pub switched_off: bool,
}

/// A stretch of time in which standby does not change, kept to spare asking at every decision.
#[derive(Clone, Copy)]
struct StandbyPhase {
    holds: bool,
    from: Time,
    until: Option<Time>,
}

impl Gate {
    pub(super) fn is_open(&self) -> bool {
        !self.switched_off && !self.in_standby()
    }

    /// False until the first decision has looked at standby.
    pub(super) fn stays_open_through(&self, time: Time) -> bool {
        self.is_open() && self.standby.is_some_and(|phase| phase.until.is_none_or(|end| time < end))
    }

    pub(super) fn blockers<'a>(&self, standby: &'a Standby) -> StartBlockers<'a> {
        StartBlockers { standby, switched_off: self.switched_off }
    }

    /// What a run would have to wait for, as the rest of "it will run once …".
    pub(super) fn awaited(&self, standby: &Standby, now: Time) -> Option<&'static str> {
        let standby = standby.holds(now).then_some("standby ends");
        self.switched_off.then_some("the switch is on").or(standby)
    }

    pub(super) fn in_standby(&self) -> bool {
        self.standby.is_some_and(|phase| phase.holds)
    }

    pub(super) fn next_change(&self) -> Option<Time> {
        self.standby?.until
    }
}

impl Lane {
    /// Whether a run may begin, going by the latest decision.
    pub fn is_open(&self) -> bool {
        self.gate.is_open()
    }

    pub fn set_switch(&mut self, on: bool) {
        self.gate.switched_off = !on;
    }

    pub fn in_standby(&self) -> bool {
        self.gate.in_standby()
    }

    pub(super) fn update_gate(&mut self, now: Time) {
        if std::mem::replace(&mut self.state.is_switched_off, self.gate.switched_off)
            && !self.gate.switched_off
        {
            self.state.switched_on = Some(now);
        }
        let current =
            |phase: StandbyPhase| phase.from <= now && phase.until.is_none_or(|end| now < end);
        if self.gate.standby.is_some_and(current) {
            return;
        }
        let instance = self.instance.clone();
        let standby = &instance.standby;
        let until = standby.next_change(now);
        self.gate.standby = Some(StandbyPhase { holds: standby.holds(now), from: now, until });

        for position in 0..self.entries.len() {
            let entry = &mut self.entries[position];
            let overtaken = entry.owed_since().is_some_and(|due| standby.holds_within(due, now));
            if overtaken && entry.skips_missed() {
                entry.drop_owed(SkipReason::Standby, &mut self.skips);
                self.touch(position);
            }
        }
    }
}
