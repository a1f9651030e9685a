//! The heartbeat, which is what wakes an idle daemon.
//!
//! Each beat goes to the store and to the control files, and neither waits for the other.
//! Between rare beats, a daemon whose database other machines can reach renews its row there.

mod control_files;

use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;

pub(super) use control_files::{ControlFiles, Requests};

use super::Wake;
use super::instance::Ping;
use super::node::Node;
use super::supervisor::mend_folder;
use crate::host;
use crate::lease::LONGEST_RENEWAL;
use crate::model::InstanceId;

/// An instance that takes longer to answer gets no heartbeat.
const PING_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct KeepAliveActor {
    node: Rc<Node>,
    next_beat: Option<SpawnHandle>,
    next_renewal: Option<SpawnHandle>,
    /// What the last beat went by.
    every: crate::time::Duration,
    instances: Vec<InstanceId>,
    storing: Errand,
    filing: Errand,
}

/// Where a beat goes, one at a time. The latest beat waits rather than being dropped: it may
/// carry a new interval or a stopped instance, and the next may be an hour away.
#[derive(Default)]
struct Errand {
    is_underway: bool,
    waiting: Option<Vec<InstanceId>>,
}

impl Errand {
    /// Hands the beat back if it can go now.
    fn begin(&mut self, alive: Vec<InstanceId>) -> Option<Vec<InstanceId>> {
        self.waiting = Some(alive);
        self.waiting.take_if(|_| !std::mem::replace(&mut self.is_underway, true))
    }

    /// Returns the beat that came meanwhile.
    fn end(&mut self) -> Option<Vec<InstanceId>> {
        std::mem::take(self).waiting
    }
}

impl KeepAliveActor {
    pub fn new(node: Rc<Node>) -> Self {
        let every = node.heartbeat();
        Self {
            node,
            next_beat: None,
            next_renewal: None,
            every,
            instances: Vec::new(),
            storing: Errand::default(),
            filing: Errand::default(),
        }
    }

    fn beat(&mut self, ctx: &mut Context<Self>) {
        self.every = interval(&self.node);
        let next = ctx.run_later(self.every.to_std().unwrap_or_default(), Self::beat);
        self.next_beat.replace(next).map(|earlier| ctx.cancel_future(earlier));
        self.plan_renewal(ctx);
        self.node.log.report_losses();
        mend_folder(&self.node);

        let family = self.node.family.borrow();
        family.control.iter().for_each(|control| control.tell(Wake));
        family.progress.iter().for_each(|progress| progress.tell(Wake));
        family.stats.iter().for_each(|stats| stats.tell(Wake));
        family.alerts.iter().for_each(|alerts| alerts.tell(Wake));
        family.web.iter().for_each(|web| web.tell(Wake));
        self.instances = family.instances.keys().copied().collect();
        let addresses: Vec<_> =
            family.instances.iter().map(|(id, child)| (*id, child.address())).collect();
        let answering = async {
            let mut alive = Vec::new();
            for (id, instance) in addresses {
                if instance.send(Ping).timeout(PING_PATIENCE).await == Ok(true) {
                    alive.push(id);
                }
            }
            alive
        };
        ctx.spawn(answering.into_actor(self).map(|alive, this, ctx| {
            this.store(alive.clone(), ctx);
            this.file(alive, ctx);
        }));
    }

    fn plan_renewal(&mut self, ctx: &mut Context<Self>) {
        let is_needed =
            self.every > LONGEST_RENEWAL && !self.node.settings().has_private_database();
        let next = is_needed
            .then(|| ctx.run_later(LONGEST_RENEWAL.to_std().unwrap_or_default(), Self::renew));
        std::mem::replace(&mut self.next_renewal, next).map(|earlier| ctx.cancel_future(earlier));
    }

    fn renew(&mut self, ctx: &mut Context<Self>) {
        let node = self.node.clone();
        let renewal = async move {
            if node.is_registered.get() {
                let _ = node.note_write(node.store.renew_enrolment(&node.identity()).await);
            }
        };
        ctx.spawn(renewal.into_actor(self).map(|(), this, ctx| this.plan_renewal(ctx)));
    }

    fn store(&mut self, alive: Vec<InstanceId>, ctx: &mut Context<Self>) {
        if !self.node.is_briefed() {
            return;
        }
        let Some(alive) = self.storing.begin(alive) else { return };
        let node = self.node.clone();
        let storing = async move {
            let (now, identity) = (host::now(), node.identity());
            let offset = node.settings().zone.offset(now);
            let _ = node.note_write(node.store.heartbeat(&alive, &identity, now, offset).await);
        };
        ctx.spawn(storing.into_actor(self).map(|(), this, ctx| {
            if let Some(alive) = this.storing.end() {
                this.store(alive, ctx);
            }
        }));
    }

    fn file(&mut self, alive: Vec<InstanceId>, ctx: &mut Context<Self>) {
        let Some(alive) = self.filing.begin(alive) else { return };
        let node = self.node.clone();
        let filing = async move { node.control_files.update(&node, alive).await };
        ctx.spawn(filing.into_actor(self).map(|(), this, ctx| {
            if let Some(alive) = this.filing.end() {
                this.file(alive, ctx);
            }
        }));
    }
}

/// Quick while the database is away, so that its return is soon noticed.
fn interval(node: &Node) -> crate::time::Duration {
    if node.database_is_away() { crate::time::Duration::seconds(1) } else { node.heartbeat() }
}

impl Actor for KeepAliveActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.beat(ctx);
    }
}

/// Beats out of turn if the interval or the node's instances have changed.
impl Handler<Wake> for KeepAliveActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        let same_instances = self.node.family.borrow().instances.keys().eq(&self.instances);
        if !same_instances || self.every != interval(&self.node) {
            self.beat(ctx);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_beat_waits_for_the_one_underway() {
        let beat = |instances| vec![InstanceId::default(); instances];
        let mut errand = Errand::default();
        assert_eq!([1, 2, 3].map(|n| errand.begin(beat(n))), [Some(beat(1)), None, None]);
        assert_eq!(errand.end(), Some(beat(3)));
        assert_eq!((errand.begin(beat(3)), errand.end()), (Some(beat(3)), None));
    }
}
