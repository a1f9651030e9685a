//! One `lancio run`: what its supervisor, cluster actor and control actor do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::lease::{self, InstanceHolding, Lease};
use crate::model::InstanceId;
use crate::settings::Settings;
use crate::store::Result;

use crate::simulation::actor::Actor;
use crate::simulation::host::Host;
use crate::simulation::network::Link;
use crate::simulation::store::News;

const TICKS_PER_HEARTBEAT: u32 = 5;
const TICKS_PER_RENEWAL: u32 = 2;

pub struct Daemon {
    pub node: Node,
    pub next_settings: Option<Arc<Settings>>,
    actors: BTreeMap<InstanceId, Actor>,
    is_registered: bool,
    ticks: u32,
}

/// What its actors share.
pub struct Node {
    pub id: String,
    pub settings: Arc<Settings>,
    pub share: BTreeSet<InstanceId>,
    pub control_state: BTreeMap<InstanceId, News>,
    pub is_draining: bool,
}

impl Daemon {
    pub fn new(id: String, settings: Arc<Settings>) -> Self {
        let (share, control_state) = Default::default();
        Self {
            next_settings: Some(settings.clone()),
            node: Node { id, settings, share, control_state, is_draining: false },
            actors: BTreeMap::new(),
            is_registered: false,
            ticks: 0,
        }
    }

    pub fn is_about_to_start_a_run(&self) -> bool {
        self.actors.values().any(Actor::is_about_to_start_a_run)
    }

    /// Returns whether it has exited. Whatever fails is tried again in a later tick.
    pub fn tick(&mut self, host: &mut Host, link: &mut Link) -> bool {
        if !host.has_keeper {
            host.start_keeper();
        }
        if self.node.is_draining && self.actors.is_empty() {
            let _ = self.sign_off(link);
            return true;
        }
        let _ = self.register(link);
        if self.is_registered && self.ticks.is_multiple_of(TICKS_PER_HEARTBEAT) {
            let _ = self.read_control_state(host, link);
        }
        if self.is_registered && self.ticks.is_multiple_of(TICKS_PER_RENEWAL) {
            let _ = self.survey(host, link);
        }
        self.ticks += 1;
        let node = &self.node;
        self.actors.retain(|id, actor| {
            actor.tick(node, host, link);
            !actor.is_finished(node) || (!node.is_draining && node.share.contains(id))
        });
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

    fn read_control_state(&mut self, host: &Host, link: &mut Link) -> Result<()> {
        self.node.control_state = link.read(|store| store.control_state(&host.name))?;
        self.wake();
        Ok(())
    }

    fn survey(&mut self, host: &mut Host, link: &mut Link) -> Result<()> {
        let Node { id, settings, is_draining, .. } = &self.node;
        let instances = settings.instances.keys().copied();
        let eligible =
            instances.filter(|id| !is_draining && settings.allows(&host.name, *id)).collect();
        let (node, name, length) = (id.clone(), host.name.clone(), settings.lease.unwrap());
        let (leases, holdings, now) = link.write(move |store| {
            store.renew(Lease { node, host: name, until: store.now + length, eligible });
            Ok((store.leases.clone(), store.holdings(), store.now))
        })?;
        let places = lease::assign(&leases, &holdings, now).into_iter();
        self.node.share = places.filter(|(_, to)| to.node == *id).map(|(id, _)| id).collect();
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
        let node = self.node.id.clone();
        let held = all.iter().filter(|it| it.holder.as_ref() == Some(&node)).map(|it| it.id);
        let left: BTreeSet<_> = held.filter(|id| !self.actors.contains_key(id)).collect();
        let died_here = leases.iter().filter(|it| it.host == host.name && it.node != node);
        let dead: Vec<_> = died_here.map(|lease| lease.node.clone()).collect();
        if left.is_empty() && dead.is_empty() {
            return Ok(());
        }
        link.write(move |store| {
            store.let_go(&node, &left);
            for node in dead {
                store.forget(&node);
            }
            Ok(())
        })
    }

    fn sign_off(&self, link: &mut Link) -> Result<()> {
        let (node, all) = (self.node.id.clone(), self.node.control_state.keys().copied().collect());
        link.write(move |store| {
            store.let_go(&node, &all);
            store.forget(&node);
            Ok(())
        })
    }

    fn wake(&mut self) {
        for (id, news) in &self.node.control_state {
            if !self.node.is_draining && (self.node.share.contains(id) || news.has_runs_here) {
                self.actors.entry(*id).or_insert_with(|| Actor::new(*id));
            }
        }
        self.actors.values_mut().for_each(Actor::wake);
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
