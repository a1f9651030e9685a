//! A host without its daemon: its clocks, state folder, keeper and the jobs' processes.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Ending, InstanceEvent, InstanceId, OpenRun, Outcome, RunId, RunLimits};
use crate::recovery::LocalEvidence;
use crate::step::StepEffects;
use crate::time::{Duration, Time};
use fastrand::Rng;

use super::world::{TICK, seconds};

#[derive(Default)]
pub struct Host {
    pub name: String,
    pub boots: u32,
    pub uptime: Duration,
    pub clock: Time,
    pub journals: BTreeMap<RunId, Journal>,
    pub ledger: BTreeMap<RunId, Ending>,
    /// For each instance, the latest commit whose events were announced here.
    pub announced: BTreeMap<InstanceId, u64>,
    /// The runs whose ends were logged and handed to the alerts.
    pub alerted: BTreeSet<RunId>,
    pub has_keeper: bool,
    /// In the keeper's socket, each with whether the daemon knows the job's command.
    pub orders: BTreeMap<RunId, bool>,
    pub processes: Vec<Process>,
    /// The true outcomes that reached the state folder, and that no power cut took from it.
    pub results: BTreeMap<RunId, Outcome>,
}

pub struct Journal {
    pub run: OpenRun,
    pub limits: RunLimits,
    pub began: Option<Time>,
    pub ending: Option<Ending>,
}

/// Its times are uptimes.
pub struct Process {
    pub run: OpenRun,
    pub began: Duration,
    /// It passed its timeout with no keeper alive, which other hosts assume cannot happen.
    pub is_unguarded: bool,
    exits: Duration,
    timeout: Option<Duration>,
    /// Lost once its parent has died.
    outcome: Outcome,
}

impl Host {
    pub fn boot(&self) -> String {
        format!("{}{}", self.name, self.boots)
    }

    pub fn evidence(&self, run: RunId) -> LocalEvidence {
        match self.journals.get(&run) {
            Some(journal) => {
                journal.ending.clone().map_or(LocalEvidence::Journal, LocalEvidence::Ended)
            }
            None => {
                self.ledger.get(&run).cloned().map_or(LocalEvidence::None, LocalEvidence::Ended)
            }
        }
    }

    pub fn announced(&self, instance: InstanceId) -> u64 {
        self.announced.get(&instance).copied().unwrap_or(0)
    }

    pub fn announce(&mut self, instance: InstanceId, effects: &StepEffects) {
        for event in &effects.events {
            if let InstanceEvent::RunEnded(end) = event {
                self.alerted.insert(end.run.id);
                if end.run.host == self.name && !end.is_given_up {
                    self.archive(end.run.id, end.ending.clone());
                }
            }
        }
        self.announced.extend(effects.commit.map(|number| (instance, number)));
    }

    pub fn archive(&mut self, run: RunId, ending: Ending) {
        self.ledger.insert(run, ending);
        self.journals.remove(&run);
    }

    pub fn kill_keeper(&mut self) {
        self.has_keeper = false;
        self.orders.clear();
        let unstopped = self.processes.iter_mut().filter(|it| it.outcome != Outcome::TimedOut);
        unstopped.for_each(|process| process.outcome = Outcome::Lost);
    }

    /// Journals are not synced, so each may lose its end, its beginning too, or everything.
    pub fn lose_power(&mut self, dice: &mut Rng) {
        self.kill_keeper();
        self.processes.clear();
        (self.boots, self.uptime) = (self.boots + 1, Duration::zero());
        self.journals.retain(|run, journal| {
            let lines_lost = dice.u8(..4);
            if lines_lost > 0 {
                journal.ending = None;
                journal.began.take_if(|_| lines_lost > 1);
                self.results.remove(run);
            }
            lines_lost < 3
        });
    }

    /// It first writes the end of each run that is provably over.
    pub fn start_keeper(&mut self) {
        self.has_keeper = true;
        let boot = self.boot();
        for (id, journal) in self.journals.iter_mut().filter(|(_, it)| it.ending.is_none()) {
            let is_gone = self.processes.iter().all(|process| process.run.id != *id);
            if journal.run.boot != boot || (journal.began.is_some() && is_gone) {
                let started = journal.began.unwrap_or(journal.run.started);
                journal.ending = Some(Ending::new(Outcome::Lost, started, started));
            }
        }
    }

    pub fn tick(&mut self, is_calm: bool, dice: &mut Rng) {
        self.uptime += TICK;
        self.enforce_timeouts(dice);
        self.reap();
        while let Some((run, is_configured)) = self.orders.pop_first() {
            self.launch(run, is_configured, is_calm, dice);
        }
    }

    fn enforce_timeouts(&mut self, dice: &mut Rng) {
        let is_overdue = |it: &&mut Process| it.timeout.is_some_and(|at| at <= self.uptime);
        for process in self.processes.iter_mut().filter(is_overdue) {
            process.is_unguarded |= !self.has_keeper;
            if self.has_keeper && process.outcome != Outcome::TimedOut {
                let kill_after = self.journals.get(&process.run.id).map(|it| it.limits.kill_after);
                let lingers = kill_after.filter(|_| dice.bool()).unwrap_or_default();
                process.exits = process.exits.min(self.uptime + lingers);
                process.outcome = Outcome::TimedOut;
            }
        }
    }

    fn reap(&mut self) {
        for process in self.processes.extract_if(.., |process| process.exits <= self.uptime) {
            let journal = self.journals.get_mut(&process.run.id).filter(|_| self.has_keeper);
            let Some(Journal { began: Some(began), ending, .. }) = journal else { continue };
            *ending = Some(Ending::new(process.outcome, *began, self.clock));
            self.results.insert(process.run.id, process.outcome);
        }
    }

    fn launch(&mut self, run: RunId, is_configured: bool, is_calm: bool, dice: &mut Rng) {
        let Some(Journal { run, began: began @ None, ending: ending @ None, .. }) =
            self.journals.get_mut(&run)
        else {
            return;
        };
        let is_too_late = run.deadline.is_some_and(|deadline| deadline.timeout <= self.uptime);
        if is_too_late || !is_configured {
            let outcome = if is_too_late { Outcome::TimedOut } else { Outcome::Cancelled };
            *ending = Some(Ending::new(outcome, self.clock, self.clock));
            return;
        }
        let (lasts, outcome) = match dice.u8(..8) {
            _ if is_calm => (TICK, Outcome::Succeeded),
            0 => (seconds(dice, 10..40), Outcome::Succeeded),
            1 => (seconds(dice, 1..5), Outcome::Failed),
            _ => (seconds(dice, 1..5), Outcome::Succeeded),
        };
        *began = Some(self.clock);
        self.processes.push(Process {
            run: run.clone(),
            began: self.uptime,
            is_unguarded: false,
            exits: self.uptime + lasts,
            timeout: run.deadline.map(|deadline| deadline.timeout),
            outcome,
        });
    }
}
