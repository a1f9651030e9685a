//! Which node of a cluster runs each instance. Pure: every time here is the database's.
//!
//! A node has one lease, which it renews, and holds its instances under it. Safety does not rest
//! on the lease but on the instance's epoch, which every taking raises and every write checks.
//! The lease only says when it is fair to take an instance from its holder.

mod liveness;
mod monitor;

use std::collections::{BTreeMap, BTreeSet};

pub use liveness::{LONGEST_RENEWAL, Liveness, LivenessMonitor, SameHostDaemon};
pub use monitor::LeaseMonitor;

use crate::model::InstanceId;
use crate::time::Time;

/// How often a node renews its lease within the lease's length.
pub const RENEWALS: i32 = 5;

/// One `lancio run` process, as the store knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub node: String,
    pub host: String,
    pub until: Time,
    /// The instances that it is willing and able to run.
    pub eligible: BTreeSet<InstanceId>,
}

/// An instance that is to be run by somebody.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstanceHolding {
    pub id: InstanceId,
    pub holder: Option<String>,
    /// A host on which it has an open run.
    pub busy_on: Option<String>,
}

/// The answer to a node that asks for an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TakeoverAnswer {
    Granted,
    Denied,
    /// It still has the instance, under a lease that has run out.
    AfterRenewal,
}

/// The taker has the instance's lock on its own host, which proves that no other node of the host
/// still runs it. After an outage every lease has run out, so a holder must also have been seen
/// to stay silent.
pub fn claim(
    taker: Option<&Lease>,
    holder: Option<&Lease>,
    is_silent: &dyn Fn(&str) -> bool,
    now: Time,
) -> TakeoverAnswer {
    let Some(taker) = taker else { return TakeoverAnswer::Denied };
    let has_left = |holder: &Lease| {
        holder.host == taker.host || (holder.until <= now && is_silent(&holder.node))
    };
    if taker.until > now && holder.is_none_or(has_left) {
        TakeoverAnswer::Granted
    } else if holder.is_some_and(|holder| holder.node == taker.node) {
        TakeoverAnswer::AfterRenewal
    } else {
        TakeoverAnswer::Denied
    }
}

/// The instances that `node` should hold, and that no other still does.
pub fn share(
    node: &str,
    leases: &[Lease],
    holdings: &[InstanceHolding],
    is_silent: &dyn Fn(&str) -> bool,
    now: Time,
) -> BTreeSet<InstanceId> {
    // A node that may only be late keeps what it has, and is given nothing more.
    let mut counted = leases.to_vec();
    for late in counted.iter_mut().filter(|lease| lease.until <= now && !is_silent(&lease.node)) {
        let held = holdings.iter().filter(|holding| holding.holder.as_ref() == Some(&late.node));
        late.eligible =
            held.map(|holding| holding.id).filter(|id| late.eligible.contains(id)).collect();
        late.until = Time::MAX_UTC;
    }
    let places = assign(&counted, holdings, now);
    let is_ours = |holding: &&InstanceHolding| {
        let holder = leases.iter().find(|lease| holding.holder.as_ref() == Some(&lease.node));
        let ours = places.get(&holding.id).copied().filter(|lease| lease.node == node);
        claim(ours, holder, is_silent, now) == TakeoverAnswer::Granted
    };
    holdings.iter().filter(is_ours).map(|holding| holding.id).collect()
}

/// Where each instance should be. Every node works out the same answer, takes what it is given,
/// and lets go of the rest when they are next idle. As few instances as possible move.
pub fn assign<'a>(
    leases: &'a [Lease],
    holdings: &[InstanceHolding],
    now: Time,
) -> BTreeMap<InstanceId, &'a Lease> {
    let mut live: Vec<_> = leases.iter().filter(|lease| lease.until > now).collect();
    live.sort_by_key(|lease| &lease.node);
    let eligible = |holding: &InstanceHolding| {
        let (live, id) = (&live, holding.id);
        (0..live.len()).filter(move |node| live[*node].eligible.contains(&id))
    };
    let (mut places, mut loads) = (BTreeMap::new(), vec![0_usize; live.len()]);
    let mut free = Vec::new();
    for holding in holdings {
        match eligible(holding).find(|node| holding.holder.as_ref() == Some(&live[*node].node)) {
            Some(node) => place(&mut places, &mut loads, holding.id, node),
            None => free.push(holding),
        }
    }
    // Those with the least choice choose first.
    free.sort_by_key(|holding| (eligible(holding).count(), holding.id));
    for holding in free {
        let is_elsewhere = |node: usize| holding.busy_on.as_ref() != Some(&live[node].host);
        if let Some(node) = eligible(holding).min_by_key(|node| (is_elsewhere(*node), loads[*node]))
        {
            place(&mut places, &mut loads, holding.id, node);
        }
    }
    // Each move narrows the spread, so this ends.
    loop {
        let moves = holdings.iter().filter_map(|holding| {
            let (from, to) =
                (*places.get(&holding.id)?, eligible(holding).min_by_key(|node| loads[*node])?);
            let gap = loads[from] - loads[to];
            let is_held = holding.holder.as_ref() == Some(&live[from].node);
            (gap > 1).then_some((gap, holding.busy_on.is_none(), !is_held, holding.id, to))
        });
        let Some((.., id, to)) = moves.max() else { break };
        place(&mut places, &mut loads, id, to);
    }
    places.into_iter().map(|(id, node)| (id, live[node])).collect()
}

fn place(
    places: &mut BTreeMap<InstanceId, usize>,
    loads: &mut [usize],
    id: InstanceId,
    node: usize,
) {
    if let Some(earlier) = places.insert(id, node) {
        loads[earlier] -= 1;
    }
    loads[node] += 1;
}

#[cfg(test)]
mod tests;
