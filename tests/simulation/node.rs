//! What a daemon's actors share, and how they reach the store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::host::Host;
use super::network::Link;
use super::store::{InstanceReading, Store};
use crate::lease::LeaseMonitor;
use crate::model::InstanceId;
use crate::pipeline::now_or_never;
use crate::recovery::LocalHost;
use crate::settings::Settings;
use crate::step::{InstanceState, LoadContext, StepContext, StepEffects, StepInput};
use crate::store::{Commit, NodeIdentity, OpenedRuns, Result, StoredInstance};

pub struct SimulatedNode {
    pub identity: NodeIdentity,
    pub settings: Arc<Settings>,
    pub share: BTreeSet<InstanceId>,
    /// The instances that have an actor.
    pub running: BTreeSet<InstanceId>,
    pub instances: BTreeMap<InstanceId, InstanceReading>,
    pub silence: LeaseMonitor,
    pub is_draining: bool,
}

impl SimulatedNode {
    pub fn new(id: String, host: &Host, settings: Arc<Settings>) -> Self {
        let identity = NodeIdentity {
            id,
            node: host.name.clone(),
            host: host.name.clone(),
            boot: host.boot(),
            config_digest: String::new(),
            heartbeat: settings.heartbeat,
            in_cluster: settings.lease.is_some(),
        };
        let (share, running, instances, silence) = Default::default();
        Self { identity, settings, share, running, instances, silence, is_draining: false }
    }

    pub fn has_share(&self, id: InstanceId) -> bool {
        !self.identity.in_cluster || self.share.contains(&id)
    }

    pub fn context(&self, id: InstanceId, host: &Host) -> StepContext<'_> {
        StepContext {
            now: host.clock,
            uptime: host.uptime,
            boot: &self.identity.boot,
            in_cluster: self.identity.in_cluster,
            may_start: !self.is_draining,
            may_hold: self.settings.allows(&host.name, id),
            has_share: self.has_share(id),
            has_daemon: true,
            epoch: self.instances.get(&id).map_or(0, |reading| reading.epoch),
        }
    }

    pub fn take(
        &self,
        id: InstanceId,
        only_to_borrow: bool,
        link: &mut Link,
    ) -> Result<StoredInstance> {
        let is_silent = |node: &str| self.silence.is_node_silent(node);
        let (access, epoch) =
            link.read(|store| store.look(id, &self.identity, only_to_borrow, &is_silent))??;
        let node = self.identity.id.clone();
        let epoch = link.write(move |store| store.raise_epoch(id, epoch, access, &node))?;
        link.read(|store| store.instance(id, access, epoch))
    }

    pub fn load(&self, stored: StoredInstance, host: &Host) -> (InstanceState, StepEffects) {
        let context = LoadContext {
            settings: &self.settings,
            here: LocalHost { host: &host.name, boot: &self.identity.boot },
            evidence: &|run| host.evidence(run.id),
            is_silent: &|host| self.silence.is_host_silent(host),
            announced: host.announced(stored.fence.instance),
            now: host.clock,
        };
        InstanceState::load(stored, &context)
    }

    pub fn consult(
        &self,
        state: &mut InstanceState,
        input: &mut StepInput,
        host: &Host,
        link: &mut Link,
    ) -> Result<()> {
        let (context, is_here) = (self.context(state.id(), host), |id| self.running.contains(&id));
        link.read(|store| now_or_never(state.consult(&store.records, input, &context, is_here)))?;
        if state.needs_pool_usage(&context) {
            state.lane.set_pool_usage(link.read(Store::pool_usage)?.into());
        }
        Ok(())
    }

    pub fn commit(&self, commit: &Arc<Commit>, link: &mut Link) -> Result<OpenedRuns> {
        let (commit, identity) = (commit.clone(), self.identity.clone());
        link.write(move |store| store.commit(&commit, &identity))
    }
}
