//! Which node of a cluster runs each instance. Pure: every time here is the database's.
//!
//! A node has one lease, which it renews, and holds its instances under it. Safety does not rest
//! on the lease but on the instance's epoch, which every taking raises and every write checks.
//! The lease only says when it is fair to take an instance from its holder.

mod liveness;
mod monitor;

use std::collections::{BTreeMap, BTreeSet};

pub use liveness::{LONGEST_RENEWAL, Liveness, SameHostDaemon};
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

/// Whether `taker` may take an instance from `holder`, given that it has the instance's lock on
/// its own host. That lock proves that no other node of the host still runs the instance.
pub fn may_take(taker: &Lease, holder: Option<&Lease>, now: Time) -> bool {
    taker.until > now
        && holder.is_none_or(|holder| holder.until <= now || holder.host == taker.host)
}

/// Whether a decision made under `epoch` may be stored. `lease_until` is none outside a cluster.
pub fn may_record(epoch: i64, stored_epoch: i64, lease_until: Option<Time>, now: Time) -> bool {
    epoch == stored_epoch && lease_until.is_none_or(|until| until > now)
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
