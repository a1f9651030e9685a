//! One `lancio run`: what its supervisor, cluster actor and control actor do.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::actor::Actor;
use super::host::Host;
use super::network::Link;
use super::node::SimulatedNode;
use super::store::Store;
use crate::lease::{self, InstanceHolding, Lease};
use crate::model::{InstanceId, Instruction};
use crate::pipeline::now_or_never;
use crate::settings::Settings;
use crate::step::{
    CommandBatch, RoutedCommand, StepInput, StepWrite, plan_backfill, start_backfill,
};
use crate::store::Result;

const TICKS_PER_HEARTBEAT: u32 = 5;
const TICKS_PER_RENEWAL: u32 = 2;

pub struct Daemon {
    pub node: SimulatedNode,
    pub next_settings: Option<Arc<Settings>>,
    actors: BTreeMap<InstanceId, Actor>,
    is_registered: bool,
    ticks: u32,
}

impl Daemon {
    pub fn new(id: String, host: &Host, settings: Arc<Settings>) -> Self {
        Self {
            next_settings: Some(settings.clone()),
            node: SimulatedNode::new(id, host, settings),
            actors: BTreeMap::new(),
            is_registered: false,
            ticks: 0,
        }
    }

    pub fn is_mid_commit(&self) -> bool {
        self.actors.values().any(Actor::is_mid_commit)
    }

    /// Whether it runs every instance, and none has anything to do.
    /// Not while it has yet to learn that it must read an instance again, as after borrowing it.
    pub fn is_at_rest(&self, host: &Host, store: &Store) -> bool {
        let readings = store.readings(&host.name);
        let is_at_rest = |id| {
            self.actors.get(id).is_some_and(|actor| {
                actor.is_at_rest(&self.node, host)
                    && !actor.is_overtaken(readings[id].epoch, &self.node, host)
            })
        };
        !self.node.is_draining
            && self.next_settings.is_none()
            && self.node.settings.instances.keys().all(is_at_rest)
    }

    /// Returns whether it has exited. Whatever fails is tried again in a later tick.
    pub fn tick(&mut self, host: &mut Host, link: &mut Link) -> bool {
        if !host.has_keeper {
            host.start_keeper();
        }
        if self.node.is_draining && self.actors.is_empty() {
            let _ = self.release_instances(
                self.node.instances.keys().copied(),
                vec![self.node.identity.id.clone()],
                host,
                link,
            );
            return true;
        }
        let _ = self.register(link);
        if self.is_registered && self.ticks.is_multiple_of(TICKS_PER_HEARTBEAT) {
            let _ = self.beat(host, link);
        }
        if self.is_registered
            && self.node.identity.in_cluster
            && self.ticks.is_multiple_of(TICKS_PER_RENEWAL)
        {
            let _ = self.renew(host, link);
        }
        self.ticks += 1;
        let (node, mut messages) = (&self.node, Vec::new());
        self.actors.retain(|id, actor| {
            actor.tick(node, host, link);
            messages.append(&mut actor.outbox);
            !actor.is_finished(node, host) || (!node.is_draining && node.has_share(*id))
        });
        self.node.running = self.actors.keys().copied().collect();
        for (to, message) in messages {
            self.actors.entry(to).and_modify(|actor| actor.input.messages.push(message));
        }
        false
    }

    fn register(&mut self, link: &mut Link) -> Result<()> {
        let Some(settings) = self.next_settings.clone() else { return Ok(()) };
        self.node.settings = link.write(|store| {
            store.register(&settings);
            Ok(settings)
        })?;
        (self.next_settings, self.is_registered) = (None, true);
        self.wake();
        Ok(())
    }

    fn beat(&mut self, host: &mut Host, link: &mut Link) -> Result<()> {
        self.node.instances = link.read(|store| store.readings(&host.name))?;
        self.wake();
        let announced: Vec<_> = self.actors.keys().map(|id| (*id, host.announced(*id))).collect();
        link.write(move |store| {
            store.forget_events(&announced);
            Ok(())
        })?;
        let mut pending = link.read(Store::pending_commands)?;
        let batch = CommandBatch::take_from(
            &mut pending,
            &self.node.settings,
            &HashMap::new(),
            &BTreeSet::new(),
        );
        if let Some((command, Instruction::Backfill(order))) =
            batch.last.filter(|_| batch.jobs.is_empty())
        {
            let (settings, now) = (&self.node.settings, host.clock);
            let graph = settings.graph_with(&order.jobs);
            let plan = link.read(|store| {
                now_or_never(plan_backfill(&store.records, settings, &graph, &order, now))
            })?;
            let change =
                plan.map(|plan| start_backfill(&plan, command.id, now).0).unwrap_or_default();
            link.write(move |store| store.start_backfill(command.id, &change))?;
        }
        for (id, orders) in batch.jobs {
            match self.actors.get_mut(&id).filter(|actor| actor.is_holder()) {
                Some(actor) => actor.input.commands = orders,
                // A real node leaves a live holder some time, which only makes the race rarer.
                None if link.dice.bool() => self.borrow(id, orders, host, link)?,
                None => {}
            }
        }
        Ok(())
    }

    fn borrow(
        &mut self,
        id: InstanceId,
        commands: Vec<RoutedCommand>,
        host: &mut Host,
        link: &mut Link,
    ) -> Result<()> {
        let stored = self.node.take(id, true, link)?;
        let (mut state, effects) = self.node.load(stored, host);
        let mut act = |effects: crate::step::StepEffects, host: &mut Host| {
            host.announce(id, &effects);
            for (to, message) in effects.messages {
                self.actors.entry(to).and_modify(|actor| actor.input.messages.push(message));
            }
        };
        act(effects, host);
        let mut input = StepInput { commands, ..StepInput::default() };
        self.node.consult(&mut state, &mut input, host, link)?;
        if let Some(StepWrite::Commit(commit)) = state.step(input, &self.node.context(id, host)) {
            let opened = self.node.commit(&commit, link)?;
            act(state.committed(&commit, &opened, &self.node.identity), host);
        }
        Ok(())
    }

    fn renew(&mut self, host: &mut Host, link: &mut Link) -> Result<()> {
        let SimulatedNode { identity, settings, is_draining, .. } = &self.node;
        let instances = settings.instances.keys().copied();
        let eligible =
            instances.filter(|id| !is_draining && settings.allows(&host.name, *id)).collect();
        let (node, name, length) =
            (identity.id.clone(), host.name.clone(), settings.lease.unwrap());
        let renewed = link.write(move |store| {
            store.renew(Lease { node, host: name, until: store.now + length, eligible });
            Ok((store.leases.clone(), store.holdings(), store.now))
        });
        let (leases, holdings, now) =
            renewed.inspect_err(|_| self.node.silence.interrupt(host.uptime))?;
        self.node.silence.look(leases.clone(), length, host.uptime);
        let is_silent = |node: &str| self.node.silence.is_node_silent(node);
        self.node.share = lease::share(&self.node.identity.id, &leases, &holdings, &is_silent, now);
        self.wake();
        self.tidy(&leases, &holdings, host, link)?;
        sweep_journals(host, link)
    }

    fn tidy(
        &self,
        leases: &[Lease],
        all: &[InstanceHolding],
        host: &Host,
        link: &mut Link,
    ) -> Result<()> {
        let node = &self.node.identity.id;
        let held = all.iter().filter(|it| it.holder.as_ref() == Some(node)).map(|it| it.id);
        let left: Vec<_> = held.filter(|id| !self.actors.contains_key(id)).collect();
        let died_here = leases.iter().filter(|it| it.host == host.name && it.node != *node);
        let dead: Vec<_> = died_here.map(|lease| lease.node.clone()).collect();
        if left.is_empty() && dead.is_empty() {
            Ok(())
        } else {
            self.release_instances(left, dead, host, link)
        }
    }

    fn release_instances(
        &self,
        instances: impl IntoIterator<Item = InstanceId>,
        dead: Vec<String>,
        host: &Host,
        link: &mut Link,
    ) -> Result<()> {
        let announced: Vec<_> = instances.into_iter().map(|id| (id, host.announced(id))).collect();
        let node = self.node.identity.id.clone();
        link.write(move |store| {
            store.release_instances(&node, &announced);
            for node in &dead {
                store.forget(node);
            }
            Ok(())
        })
    }

    fn wake(&mut self) {
        for (&id, reading) in &self.node.instances {
            if !self.node.is_draining && (self.node.has_share(id) || reading.has_runs_here) {
                self.actors.entry(id).or_insert_with(|| Actor::new(id, self.node.settings.clone()));
            }
        }
        self.actors.values_mut().for_each(|actor| actor.input.store_may_have_changed = true);
    }
}

fn sweep_journals(host: &mut Host, link: &mut Link) -> Result<()> {
    let closed: Vec<_> = link.read(|store| {
        let closed = host.journals.iter().filter(|(run, _)| !store.open.contains_key(run));
        closed.filter_map(|(run, journal)| Some((*run, journal.ending.clone()?))).collect()
    })?;
    for (run, ending) in closed {
        let archived = ending.clone();
        link.write(move |store| {
            store.amend(run, ending);
            Ok(())
        })?;
        host.archive(run, archived);
    }
    Ok(())
}
