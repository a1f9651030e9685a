//! An instance's actor with its process actors, around the real step. It is cut wherever the real
//! one awaits, so that anything can happen between its stages.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::host::{Host, Journal};
use super::network::Link;
use super::node::SimulatedNode;
use crate::model::{Ending, InstanceId, Outcome, RunId};
use crate::settings::Settings;
use crate::step::{
    InstanceState, RereadScope, SiblingMessage, StepContext, StepEffects, StepInput, StepWrite,
};
use crate::store::{Commit, InstanceAccess, OpenedRuns, Result, StoredInstance};

pub struct Actor {
    id: InstanceId,
    stage: Stage,
    /// Each with whether the file had its job when it was taken on.
    watched: BTreeMap<RunId, bool>,
    pub input: StepInput,
    /// For its siblings.
    pub outbox: Vec<(InstanceId, SiblingMessage)>,
    settings: Arc<Settings>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Unread,
    Read(StoredInstance),
    Ready(InstanceState),
    Consulted(InstanceState, StepInput),
    Decided(InstanceState, Arc<Commit>),
    Committed(InstanceState, Arc<Commit>, OpenedRuns),
    Idle(InstanceState),
}

impl Actor {
    pub fn new(id: InstanceId, settings: Arc<Settings>) -> Self {
        let (stage, watched, input, outbox) = Default::default();
        Self { id, stage, watched, input, outbox, settings }
    }

    /// Between a decision and its effects.
    pub fn is_mid_commit(&self) -> bool {
        matches!(&self.stage, Stage::Decided(_, commit) | Stage::Committed(_, commit, _)
            if !commit.changes.starts.is_empty() || !commit.changes.ended.is_empty())
    }

    pub fn is_holder(&self) -> bool {
        matches!(&self.stage, Stage::Idle(state) if state.access == InstanceAccess::Holder)
    }

    pub fn is_at_rest(&self, node: &SimulatedNode, host: &Host) -> bool {
        let StepInput { endings, messages, commands, store_may_have_changed, .. } = &self.input;
        let has_input = !endings.is_empty() || !messages.is_empty() || !commands.is_empty();
        let Stage::Idle(state) = &self.stage else { return false };
        let is_due =
            state.next_step_at(&node.context(self.id, host)).is_some_and(|at| at <= host.clock);
        !has_input && !store_may_have_changed && !is_due
    }

    /// Whether another has taken the instance since this read it.
    pub fn is_overtaken(&self, epoch: i64, node: &SimulatedNode, host: &Host) -> bool {
        let context = StepContext { epoch, ..node.context(self.id, host) };
        let must_reread = |state: &InstanceState| {
            state.must_reread(&self.input, &context) == RereadScope::Everything
        };
        matches!(&self.stage, Stage::Idle(state) if must_reread(state))
    }

    pub fn is_finished(&self, node: &SimulatedNode, host: &Host) -> bool {
        let is_done = match &self.stage {
            Stage::Idle(state) => state.is_finished(&node.context(self.id, host)),
            Stage::Unread => node.is_draining,
            _ => false,
        };
        is_done && self.watched.is_empty()
    }

    pub fn tick(&mut self, node: &SimulatedNode, host: &mut Host, link: &mut Link) {
        self.follow_journals(host);
        while link.dice.u8(..6) > 0 && !self.is_at_rest(node, host) {
            // A failure leaves the stage unread, and so throws the state away.
            let stage = std::mem::take(&mut self.stage);
            let Ok(next) = self.advance(stage, node, host, link) else { break };
            self.stage = next;
        }
    }

    fn advance(
        &mut self,
        stage: Stage,
        node: &SimulatedNode,
        host: &mut Host,
        link: &mut Link,
    ) -> Result<Stage> {
        let (id, context) = (self.id, node.context(self.id, host));
        Ok(match stage {
            Stage::Idle(_) | Stage::Read(_) if !Arc::ptr_eq(&self.settings, &node.settings) => {
                Stage::Unread
            }
            Stage::Ready(state) => self.consult(state, node, host, link)?,
            Stage::Idle(mut state) => {
                match state.must_reread(&self.input, &context) {
                    RereadScope::Everything => return Ok(Stage::Unread),
                    RereadScope::SlotsLent => {
                        state.lane.set_slots_lent(link.read(|store| store.slots_lent(id))?)
                    }
                    RereadScope::Nothing => {}
                }
                self.consult(state, node, host, link)?
            }
            Stage::Unread => {
                (self.settings, self.input.store_may_have_changed) = (node.settings.clone(), false);
                Stage::Read(node.take(id, false, link)?)
            }
            Stage::Read(stored) => {
                let (state, mut effects) = node.load(stored, host);
                effects.messages.retain(|_| !link.store.loses_events);
                self.watched.retain(|run, _| state.local_runs.contains_key(run));
                self.act(&state, effects, host);
                Stage::Ready(state)
            }
            Stage::Consulted(mut state, input) => {
                match state.step(input, &context) {
                    Some(StepWrite::Commit(commit)) => return Ok(Stage::Decided(state, commit)),
                    Some(StepWrite::Report(ended)) => link.write(move |store| {
                        store.leave_endings(id, ended);
                        Ok(())
                    })?,
                    None => {}
                }
                self.rest(state)
            }
            Stage::Decided(state, commit) => {
                let opened = node.commit(&commit, link)?;
                Stage::Committed(state, commit, opened)
            }
            Stage::Committed(mut state, commit, opened) => {
                let effects = state.committed(&commit, &opened, &node.identity);
                let steps_again = !effects.not_repeated.is_empty();
                self.act(&state, effects, host);
                if steps_again { Stage::Ready(state) } else { self.rest(state) }
            }
        })
    }

    fn consult(
        &mut self,
        mut state: InstanceState,
        node: &SimulatedNode,
        host: &Host,
        link: &mut Link,
    ) -> Result<Stage> {
        let kept = StepInput { endings: self.input.endings.clone(), ..StepInput::default() };
        let mut input = std::mem::replace(&mut self.input, kept);
        node.consult(&mut state, &mut input, host, link)?;
        Ok(Stage::Consulted(state, input))
    }

    fn rest(&mut self, state: InstanceState) -> Stage {
        self.input.endings.retain(|run, _| state.local_runs.contains_key(run));
        Stage::Idle(state)
    }

    fn act(&mut self, state: &InstanceState, mut effects: StepEffects, host: &mut Host) {
        host.announce(self.id, &effects);
        self.outbox.append(&mut effects.messages);
        for id in effects.opened {
            let is_seen_to = self.watched.contains_key(&id) || self.input.endings.contains_key(&id);
            if !is_seen_to && !host.ledger.contains_key(&id) {
                let run = state.local_runs[&id].clone();
                let limits = state.lane.job(run.job).limits;
                self.watched.insert(id, state.lane.is_configured(run.job));
                host.journals.entry(id).or_insert(Journal {
                    run,
                    limits,
                    began: None,
                    ending: None,
                });
            }
        }
    }

    fn follow_journals(&mut self, host: &mut Host) {
        self.watched.retain(|run, is_configured| {
            let ending = match host.journals.get(run) {
                Some(journal) => journal.ending.clone(),
                None => Some(Ending::new(Outcome::Lost, host.clock, host.clock)),
            };
            match ending {
                Some(ending) => drop(self.input.endings.insert(*run, ending)),
                None => drop(host.orders.entry(*run).or_insert(*is_configured)),
            }
            !self.input.endings.contains_key(run)
        });
    }
}
