//! A node's part in a cluster: renews its lease, works out its share of the instances, and
//! carries wake-ups between hosts.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use actix::prelude::*;
use tokio::sync::Notify;
use tracing::{error, info, warn};

use super::mailbox::Wake;
use super::messages::SupervisorMessage;
use super::node::Node;
use crate::health::{DATABASE_RETRY, RaisedProblem};
use crate::lease::{Lease, LeaseMonitor};
use crate::model::InstanceId;
use crate::reconcile::sweep_journals;
use crate::store::{ClusterState, Result};
use crate::time::{Duration, rounded_duration};
use crate::{host, lease};

/// Every move of an instance wakes every node, so hints that come in a burst share one survey.
const SHORTEST_PAUSE: std::time::Duration = std::time::Duration::from_millis(200);
/// A listener sends nothing, and so would never learn that a firewall has dropped its connection.
/// It connects afresh after so long without a hint.
const LEASES_OF_SILENCE: i32 = 4;
/// A larger difference from the database's clock moves schedules noticeably.
const MOST_SKEW: Duration = Duration::seconds(30);

pub(super) struct ClusterActor {
    node: Rc<Node>,
    survey_now: Rc<Notify>,
    /// What the node held and offered when it was last woken.
    held_and_offered: [BTreeSet<InstanceId>; 2],
}

impl ClusterActor {
    pub fn new(node: Rc<Node>) -> Self {
        Self { node, survey_now: Rc::default(), held_and_offered: Default::default() }
    }
}

impl Actor for ClusterActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let (node, survey_now) = (self.node.clone(), self.survey_now.clone());
        node.mailboxes.cluster.attach(ctx);
        let latest = LatestSurvey::default();
        let work = async move {
            tokio::join!(
                keep_lease(&node, &survey_now, &latest),
                tidy_after_surveys(&node, &survey_now, &latest),
                listen(&node, &survey_now),
                wake_other_hosts(&node),
            );
        };
        ctx.spawn(work.into_actor(self));
    }
}

/// Surveys out of turn if the node has let go of an instance, or can no longer run one.
impl Handler<Wake> for ClusterActor {
    type Result = ();

    fn handle(&mut self, _: Wake, _: &mut Context<Self>) {
        let held = self.node.view().instances.keys().copied().collect();
        let held_and_offered = [held, eligible(&self.node)];
        if held_and_offered != self.held_and_offered {
            self.held_and_offered = held_and_offered;
            self.survey_now.notify_one();
        }
    }
}

/// The last survey, on its way from the renewals to the work that may wait for locks.
#[derive(Default)]
struct LatestSurvey {
    survey: Cell<ClusterState>,
    is_new: Notify,
}

fn eligible(node: &Node) -> BTreeSet<InstanceId> {
    let (settings, view) = (node.settings(), node.view());
    settings
        .instances
        .keys()
        .copied()
        .filter(|id| node.may_hold(*id) && node.may_start(*id) && !view.has_failed(*id))
        .collect()
}

async fn keep_lease(node: &Node, survey_now: &Notify, latest: &LatestSurvey) {
    let (mut membership, mut writer) = (MembershipLog::default(), node.outage.writer());
    let mut silence = LeaseMonitor::clone(&node.view().silence);
    let publish = |share, silence: &LeaseMonitor| {
        let silence = Rc::new(silence.clone());
        node.tell_supervisor(SupervisorMessage::ClusterSurveyed { share, silence });
    };
    loop {
        let length = node.settings().lease.unwrap_or_default();
        let (identity, offer) = (node.identity(), eligible(node));
        let pause = match node.store.renew(&identity, length, &offer).await {
            Ok(survey) => {
                writer.succeeded();
                silence.look(survey.leases(), length, host::uptime());
                let is_silent = |other: &str| silence.is_node_silent(other);
                let share = lease::share(
                    &node.id,
                    &survey.leases(),
                    &survey.holdings,
                    &is_silent,
                    survey.now,
                );
                publish(Some(share), &silence);
                membership.compare(node, &survey, &silence, offer);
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
                silence.interrupt(host::uptime());
                publish(None, &silence);
                node.note_retried_failure(&mut writer, &error);
                DATABASE_RETRY
            }
        };
        let rest = pause.min(SHORTEST_PAUSE);
        tokio::time::sleep(rest).await;
        let _ = tokio::time::timeout(pause.saturating_sub(rest), survey_now.notified()).await;
    }
}

/// Says what has changed since the survey before.
#[derive(Default)]
struct MembershipLog {
    live: BTreeSet<String>,
    lost: BTreeMap<String, RaisedProblem>,
    offer: Option<BTreeSet<InstanceId>>,
    is_skewed: bool,
}

impl MembershipLog {
    fn compare(
        &mut self,
        node: &Node,
        survey: &ClusterState,
        silence: &LeaseMonitor,
        offer: BTreeSet<InstanceId>,
    ) {
        let (mut live, mut lost) = (BTreeSet::new(), BTreeMap::new());
        for other in survey.nodes.iter().filter(|other| other.lease.node != node.id) {
            let (name, Lease { node: id, until, .. }) = (&other.name, &other.lease);
            if *until > survey.now {
                if !self.live.contains(id) {
                    info!(event = "node.joined", node = name, "node {name} is in the cluster");
                }
                live.insert(id.clone());
            } else if let Some(problem) = self.lost.remove(id) {
                lost.insert(id.clone(), problem);
            } else if silence.is_node_silent(id) {
                error!(
                    event = "node.lost",
                    node = name,
                    critical = true,
                    lasting = true,
                    "node {name} has let its lease run out"
                );
                lost.insert(id.clone(), node.problems.raise_silence(name, Vec::new()));
            } else if self.live.contains(id) {
                live.insert(id.clone());
            }
        }
        (self.live, self.lost) = (live, lost);
        if self.offer.as_ref() != Some(&offer) {
            self.offer = Some(offer);
            node.mailboxes.other_hosts.notify_one();
        }
        let skew = (host::now() - survey.now).abs();
        let was_skewed = std::mem::replace(&mut self.is_skewed, skew > MOST_SKEW);
        if self.is_skewed && !was_skewed {
            let (seconds, skew) = (skew.as_seconds_f64(), rounded_duration(skew));
            warn!(
                event = "clock.skewed",
                seconds, "this host's clock is {skew} off the database's"
            );
        }
    }
}

async fn tidy_after_surveys(node: &Node, survey_now: &Notify, latest: &LatestSurvey) {
    let mut writer = node.outage.writer();
    loop {
        latest.is_new.notified().await;
        match tidy_up(node, &latest.survey.take()).await {
            Ok(has_changed) => {
                writer.succeeded();
                if has_changed {
                    survey_now.notify_one();
                }
            }
            Err(error) => node.note_retried_failure(&mut writer, &error),
        }
    }
}

/// Gives up the instances that no longer run here, and forgets dead nodes.
/// Returns whether there were any of either.
async fn tidy_up(node: &Node, survey: &ClusterState) -> Result<bool> {
    let identity = node.identity();
    let held = survey.holdings.iter().filter(|holding| holding.holder.as_ref() == Some(&node.id));
    let runs_here =
        |id: &InstanceId| node.view().instances.get(id).is_some_and(|it| !it.has_failed);
    let left: Vec<_> = held.map(|holding| holding.id).filter(|id| !runs_here(id)).collect();
    if !left.is_empty() {
        node.store.release_instances(&identity, &node.announced(left.iter().copied())).await?;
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
    sweep_journals(&node.store, &node.folder).await?;
    Ok(!left.is_empty() || !dead.is_empty())
}

async fn listen(node: &Node, survey_now: &Notify) {
    loop {
        if let Ok(mut hints) = node.store.notifications(&node.identity()).await {
            // The first round is for whatever happened while nobody listened.
            loop {
                survey_now.notify_one();
                node.mailboxes.control.wake();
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

async fn wake_other_hosts(node: &Node) {
    loop {
        node.mailboxes.other_hosts.notified().await;
        // If it is lost, the others notice at their next heartbeat.
        let _ = node.store.notify_nodes(&node.identity()).await;
    }
}
