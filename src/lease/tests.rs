//! What `assign` promises, on clusters drawn from seeds.

use fastrand::Rng;

use super::*;
use crate::time::Duration;

const NOW: Time = Time::UNIX_EPOCH;

#[derive(Clone, Debug)]
struct TestCluster {
    leases: Vec<Lease>,
    holdings: Vec<InstanceHolding>,
}

impl TestCluster {
    /// Some of its nodes are dead, and with `is_picky` each will run only some instances.
    fn drawn(rng: &mut Rng, is_picky: bool) -> Self {
        let ids: Vec<_> = (0..rng.i64(1..12)).map(|id| id.try_into().unwrap()).collect();
        let lease = |number| Lease {
            node: format!("node-{number}"),
            host: format!("host-{number}"),
            until: NOW + Duration::seconds(rng.i64(0..5)),
            eligible: ids.iter().copied().filter(|_| !is_picky || rng.u8(..3) > 0).collect(),
        };
        let leases: Vec<_> = (0..=ids.len() % 5).map(lease).collect();
        let holding = |&id| {
            let lease = rng.choice(&leases).unwrap();
            let holder = (rng.u8(..4) > 0).then(|| lease.node.clone());
            InstanceHolding { id, holder, busy_on: (rng.u8(..3) == 0).then(|| lease.host.clone()) }
        };
        Self { holdings: ids.iter().map(holding).collect(), leases }
    }

    fn places(&self) -> BTreeMap<InstanceId, String> {
        let places = assign(&self.leases, &self.holdings, NOW).into_iter();
        places.map(|(id, lease)| (id, lease.node.clone())).collect()
    }

    fn candidates(&self, id: InstanceId) -> impl Iterator<Item = &String> {
        let live = self.leases.iter().filter(|lease| lease.until > NOW);
        live.filter(move |lease| lease.eligible.contains(&id)).map(|lease| &lease.node)
    }

    /// The indexes of the holdings that are not where they should be.
    fn misplaced(&self) -> Vec<usize> {
        let places = self.places();
        let is_misplaced = |it: &InstanceHolding| it.holder.as_ref() != places.get(&it.id);
        (0..self.holdings.len()).filter(|index| is_misplaced(&self.holdings[*index])).collect()
    }
}

fn clusters(is_picky: bool) -> impl Iterator<Item = (TestCluster, Rng)> {
    (0..500).map(Rng::with_seed).map(move |mut rng| (TestCluster::drawn(&mut rng, is_picky), rng))
}

fn all_clusters() -> impl Iterator<Item = (TestCluster, Rng)> {
    clusters(false).chain(clusters(true))
}

#[test]
fn each_instance_goes_to_a_live_and_eligible_node_if_there_is_one() {
    for (cluster, _) in all_clusters() {
        let places = cluster.places();
        for InstanceHolding { id, .. } in &cluster.holdings {
            let candidates: Vec<_> = cluster.candidates(*id).collect();
            let is_right =
                places.get(id).map_or(candidates.is_empty(), |it| candidates.contains(&it));
            assert!(is_right, "instance {id} in {cluster:?}");
        }
    }
}

#[test]
fn no_instance_could_go_to_a_node_with_two_fewer() {
    for (cluster, _) in all_clusters() {
        let places = cluster.places();
        let load = |node| places.values().filter(|place| *place == node).count();
        for (id, node) in &places {
            let is_even = cluster.candidates(*id).all(|other| load(node) <= load(other) + 1);
            assert!(is_even, "instance {id} in {cluster:?}");
        }
    }
}

#[test]
fn the_answer_does_not_depend_on_the_order_of_the_rows() {
    for (cluster, mut rng) in all_clusters() {
        let mut shuffled = cluster.clone();
        rng.shuffle(&mut shuffled.leases);
        rng.shuffle(&mut shuffled.holdings);
        assert_eq!(shuffled.places(), cluster.places(), "{cluster:?}");
    }
}

#[test]
fn once_in_place_nothing_moves_whatever_runs() {
    for (mut cluster, mut rng) in all_clusters() {
        let places = cluster.places();
        for holding in &mut cluster.holdings {
            holding.holder = places.get(&holding.id).cloned();
            holding.busy_on = rng.bool().then(|| "host-0".into());
        }
        assert_eq!(cluster.places(), places, "{cluster:?}");
    }
}

#[test]
fn a_new_node_gets_its_share_in_the_fewest_moves_and_idle_instances_go_first() {
    for (mut cluster, _) in clusters(false) {
        let places = cluster.places();
        cluster.holdings.iter_mut().for_each(|it| it.holder = places.get(&it.id).cloned());
        let until = NOW + Duration::seconds(1);
        let eligible = cluster.leases[0].eligible.clone();
        cluster.leases.push(Lease { node: "new".into(), host: "new".into(), until, eligible });

        let moved = cluster.misplaced();
        let nodes = cluster.candidates(InstanceId::default()).count();
        assert_eq!(moved.len(), cluster.holdings.len() / nodes, "{cluster:?}");
        let of = |has_moved| {
            let (holdings, moved) = (cluster.holdings.iter().enumerate(), &moved);
            holdings.filter(move |(index, _)| moved.contains(index) == has_moved).map(|(_, it)| it)
        };
        for busy in of(true).filter(|it| it.busy_on.is_some()) {
            let idle = of(false).find(|it| it.holder == busy.holder && it.busy_on.is_none());
            assert_eq!(idle, None, "stays while {busy:?} moves, in {cluster:?}");
        }
    }
}

/// Nodes let go and take one instance at a time, in any order, each after a fresh survey.
#[test]
fn the_nodes_converge_and_none_gets_back_what_it_let_go() {
    for (mut cluster, mut rng) in all_clusters() {
        let (first, mut given_up) = (cluster.clone(), BTreeSet::new());
        while let Some(index) = rng.choice(cluster.misplaced()) {
            let (places, holding) = (cluster.places(), &mut cluster.holdings[index]);
            if let Some(holder) = holding.holder.take() {
                holding.busy_on = None;
                given_up.insert((holding.id, holder));
            } else {
                let taking = (holding.id, places[&holding.id].clone());
                assert!(!given_up.contains(&taking), "{taking:?} comes back, from {first:?}");
                holding.holder = Some(taking.1);
            }
        }
    }
}
