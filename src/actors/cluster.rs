//! A node's part in a cluster: renews its lease, works out its share of the instances, and
//! carries wake-ups between hosts.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use actix::prelude::*;
use tokio::sync::Notify;
use tracing::{error, info, warn};

use super::Wake;
use super::node::{DATABASE_RETRY, Node};
use super::supervisor::{Briefed, sweep_journals};
use super::troubles::Raised;
use crate::lease::Lease;
use crate::model::{HeldUp, InstanceId};
use crate::store::{ClusterState, Result};
use crate::time::{Duration, roughly};
use crate::{host, lease};

/// Every move of an instance wakes every node, so hints that come in a burst share one survey.
const SHORTEST_PAUSE: std::time::Duration = std::time::Duration::from_millis(200);
/// A listener sends nothing, and so would never learn that a firewall has dropped its connection.
/// It connects afresh after so long without a hint.
const LEASES_OF_SILENCE: i32 = 4;
/// A larger difference from the database's clock moves schedules noticeably.
const MOST_SKEW: Duration = Duration::seconds(30);

/// What the node's other actors know of the cluster.
#[derive(Default)]
pub(super) struct Membership {
    /// The instances that this node should hold, and that no other still does.
    pub share: RefCell<BTreeSet<InstanceId>>,
    /// Has the other hosts woken.
    pub ring: Notify,
    pub vigil: RefCell<lease::LeaseMonitor>,
}

pub(super) struct ClusterActor {
    node: Rc<Node>,
    survey_now: Rc<Notify>,
    /// What the node held and offered when it was last woken.
    standing: [BTreeSet<InstanceId>; 2],
}

impl ClusterActor {
    pub fn new(node: Rc<Node>) -> Self {
        Self { node, survey_now: Rc::default(), standing: Default::default() }
    }
}

impl Actor for ClusterActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let (node, survey_now) = (self.node.clone(), self.survey_now.clone());
        let latest = Rc::new(Latest::default());
        let work = async move {
            tokio::join!(
                keep_lease(&node, &survey_now, &latest),
                tidy(&node, &survey_now, &latest),
                listen(&node, &survey_now),
                ring(&node),
            );
        };
        ctx.spawn(work.into_actor(self));
    }
}

/// Surveys out of turn if the node has let go of an instance, or can no longer run one.
impl Handler<Wake> for ClusterActor {
    type Result = ();

    fn handle(&mut self, _: Wake, _: &mut Context<Self>) {
        let standing = [self.node.family.borrow().owned().collect(), eligible(&self.node)];
        if std::mem::replace(&mut self.standing, standing) != self.standing {
            self.survey_now.notify_one();
        }
    }
}

/// The last survey, on its way from the renewals to the work that may wait for locks.
#[derive(Default)]
struct Latest {
    survey: Cell<ClusterState>,
    is_new: Notify,
}

fn eligible(node: &Node) -> BTreeSet<InstanceId> {
    let (settings, family) = (node.settings(), node.family.borrow());
    let has_failed =
        |id: &InstanceId| family.instances.get(id).is_some_and(super::child::Child::has_failed);
    settings
        .instances
        .keys()
        .copied()
        .filter(|id| node.may_hold(*id) && node.may_start(*id) && !has_failed(id))
        .collect()
}

async fn keep_lease(node: &Node, survey_now: &Notify, latest: &Latest) {
    let mut watch = Watch::default();
    loop {
        let length = node.settings().lease.unwrap_or_default();
        let (identity, offer) = (node.identity(), eligible(node));
        let pause = match node.store.renew(&identity, length, &offer).await {
            Ok(survey) => {
                node.cluster.vigil.borrow_mut().look(survey.leases(), length, host::uptime());
                take_share(node, &survey);
                watch.compare(node, &survey, offer);
                // So that a dead node's instances are taken the moment that they may be.
                let ends = survey.nodes.iter().map(|other| other.lease.until - survey.now);
                let pause = ends
                    .filter(|left| *left > Duration::zero())
                    .fold(length / lease::RENEWALS, Duration::min);
                latest.survey.set(survey);
                latest.is_new.notify_one();
                pause.to_std().unwrap_or_default()
            }
            Err(error) => {
                node.cluster.vigil.borrow_mut().interrupt(host::uptime());
                node.note_failure(&error);
                DATABASE_RETRY
            }
        };
        let rest = pause.min(SHORTEST_PAUSE);
        tokio::time::sleep(rest).await;
        let _ = tokio::time::timeout(pause.saturating_sub(rest), survey_now.notified()).await;
    }
}

fn take_share(node: &Node, survey: &ClusterState) {
    let leases = survey.leases();
    let places = lease::assign(&leases, &survey.holdings, survey.now);
    // Each try at an instance takes the company's lock, so none is made before its holder lets go.
    let is_ours = |holding: &&lease::InstanceHolding| {
        let holder = leases.iter().find(|lease| holding.holder.as_ref() == Some(&lease.node));
        let place = places.get(&holding.id).filter(|lease| lease.node == node.id);
        place.is_some_and(|ours| lease::may_take(ours, holder, survey.now))
    };
    let share = survey.holdings.iter().filter(is_ours).map(|holding| holding.id);
    node.cluster.share.replace(share.collect());
    node.tell_supervisor(Briefed);
}

/// In the same words for its lease and for each of its runs, so that they make one alert.
pub(super) fn raise_silence(node: &Node, silent: &str, jobs: Vec<String>) -> Raised {
    let text = format!(
        "node {silent} has gone silent; any open run of its host keeps its slot until that reports, \
         or `lancio release`"
    );
    node.troubles.raise(HeldUp::Jobs(jobs), &text)
}

/// Says what has changed since the survey before.
#[derive(Default)]
struct Watch {
    live: BTreeSet<String>,
    lost: BTreeMap<String, Raised>,
    offer: Option<BTreeSet<InstanceId>>,
    is_skewed: bool,
}

impl Watch {
    fn compare(&mut self, node: &Node, survey: &ClusterState, offer: BTreeSet<InstanceId>) {
        let (mut live, mut lost) = (BTreeSet::new(), BTreeMap::new());
        for other in survey.nodes.iter().filter(|other| other.lease.node != node.id) {
            let (name, Lease { node: id, until, .. }) = (&other.name, &other.lease);
            if *until > survey.now {
                if !self.live.contains(id) {
                    info!(event = "node.joined", node = name, "node {name} is in the cluster");
                }
                live.insert(id.clone());
            } else if let Some(trouble) = self.lost.remove(id) {
                lost.insert(id.clone(), trouble);
            } else if node.cluster.vigil.borrow().confirms_silence_of(id) {
                error!(
                    event = "node.lost",
                    node = name,
                    critical = true,
                    lasting = true,
                    "node {name} has let its lease run out"
                );
                lost.insert(id.clone(), raise_silence(node, name, Vec::new()));
            } else if self.live.contains(id) {
                live.insert(id.clone());
            }
        }
        (self.live, self.lost) = (live, lost);
        if self.offer.replace(offer) != self.offer {
            node.cluster.ring.notify_one();
        }
        let skew = (host::now() - survey.now).abs();
        if !std::mem::replace(&mut self.is_skewed, skew > MOST_SKEW) && self.is_skewed {
            let (seconds, skew) = (skew.as_seconds_f64(), roughly(skew));
            warn!(
                event = "clock.skewed",
                seconds, "this host's clock is {skew} off the database's"
            );
        }
    }
}

async fn tidy(node: &Node, survey_now: &Notify, latest: &Latest) {
    loop {
        latest.is_new.notified().await;
        match tidy_up(node, &latest.survey.take()).await {
            Ok(true) => survey_now.notify_one(),
            Ok(false) => {}
            Err(error) => node.note_failure(&error),
        }
    }
}

/// Returns whether that changed the cluster.
async fn tidy_up(node: &Node, survey: &ClusterState) -> Result<bool> {
    let identity = node.identity();
    let held = survey.holdings.iter().filter(|holding| holding.holder.as_ref() == Some(&node.id));
    let runs_here = |id: &InstanceId| {
        node.family.borrow().instances.get(id).is_some_and(|child| !child.has_failed())
    };
    let left: Vec<_> = held.map(|holding| holding.id).filter(|id| !runs_here(id)).collect();
    if !left.is_empty() {
        node.store.let_go(&identity, &left).await?;
    }
    // On this host, a node's socket tells whether it lives.
    let others = survey.nodes.iter().filter(|other| other.lease.node != node.id);
    let died_here = others.filter(|other| {
        other.lease.host == node.host && !node.folder.is_node_live(&other.lease.node)
    });
    let dead: Vec<_> =
        died_here.chain(survey.long_silent()).map(|other| other.lease.node.as_str()).collect();
    if !dead.is_empty() {
        node.store.forget_nodes(&identity, &dead).await?;
    }
    sweep_journals(node).await?;
    Ok(!left.is_empty() || !dead.is_empty())
}

async fn listen(node: &Node, survey_now: &Notify) {
    loop {
        if let Ok(mut hints) = node.store.hints(&node.identity()).await {
            // First for whatever happened while nobody listened.
            loop {
                survey_now.notify_one();
                node.family.borrow().control.iter().for_each(|control| control.tell(Wake));
                let silence = node.settings().lease.unwrap_or_default() * LEASES_OF_SILENCE;
                let hint = tokio::time::timeout(silence.to_std().unwrap_or_default(), hints.next());
                if !matches!(hint.await, Ok(Ok(()))) {
                    break;
                }
            }
        }
        tokio::time::sleep(4 * DATABASE_RETRY).await;
    }
}

async fn ring(node: &Node) {
    loop {
        node.cluster.ring.notified().await;
        // If it is lost, the others notice at their next heartbeat.
        let _ = node.store.hint(&node.identity()).await;
    }
}
