//! Gives the places of the pools to the jobs that have waited longest for them.
//!
//! Each instance stores which of its jobs wait, and all go through those in one order. A job that
//! lacks places keeps later ones from taking what it needs, and holds nothing itself. So nothing
//! can deadlock. The store has the last word: it turns down a start that would overfill a pool.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::start::Urgency;
use super::{Lane, Reason};
use crate::model::{PoolHolder, PoolPlaces, PoolUsage, PoolUse, PoolWait, RunId, WaitCause};
use crate::time::Time;

/// After so many, a job claims its places even while it lacks a slot. Or else it might never
/// find both free at once.
const MOST_TURNS_MISSED: u8 = 3;

/// Positions in the lane, by since when they have waited.
type Waiters = BTreeSet<(Time, usize)>;

#[derive(Clone, Default)]
pub(super) struct PoolQueues {
    /// The jobs that are ready, by what they need.
    waiting: BTreeMap<(Urgency, Arc<[PoolUse]>), Waiters>,
    /// The jobs whose runs have places.
    holding: BTreeSet<usize>,
    /// None once it may be out of date.
    usage: Option<Arc<PoolUsage>>,
    /// Who had the places when each need was last refused.
    refusals: HashMap<Arc<[PoolUse]>, Vec<PoolHolder>>,
}

impl PoolQueues {
    pub fn has_backfill(&self) -> bool {
        self.waiting.keys().any(|(urgency, _)| *urgency == Urgency::Backfill)
    }
}

/// Positions in the lane.
#[derive(Default)]
pub(super) struct Admission {
    admitted: Vec<usize>,
    /// Only the first of those that need the same.
    refused: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Claimant<'a> {
    Own(usize),
    Other(&'a PoolWait),
}

impl Lane {
    /// While this holds, none of its jobs that use a pool starts before [`Self::set_pool_usage`].
    pub fn needs_pool_usage(&self) -> bool {
        self.pools.usage.is_none() && !self.pools.waiting.is_empty()
    }

    pub fn set_pool_usage(&mut self, usage: Arc<PoolUsage>) {
        self.pools.usage = Some(usage);
    }

    /// For when another instance may have taken, freed or claimed places.
    pub fn forget_pool_usage(&mut self) {
        self.pools.usage = None;
    }

    pub(super) fn reindex_pools(&mut self, position: usize) {
        let (entry, pools) = (&mut self.entries[position], &mut self.pools);
        if entry.running.as_ref().is_some_and(|run| !run.attempt.task.places.is_empty()) {
            pools.holding.insert(position);
        } else {
            pools.holding.remove(&position);
        }
        if entry.job.uses.is_empty() {
            return;
        }
        // While no job waits, the lane is not told of changes, so its copy may be out of date.
        pools.usage.take_if(|_| pools.waiting.is_empty());
        let place = entry.urgency().zip(entry.waiting_since());
        if let Some((urgency, since)) = std::mem::replace(&mut entry.pool_wait, place) {
            let key = (urgency, entry.job.uses.clone());
            if pools
                .waiting
                .get_mut(&key)
                .is_some_and(|it| it.remove(&(since, position)) && it.is_empty())
            {
                pools.waiting.remove(&key);
            }
        }
        if let Some((urgency, since)) = place {
            pools
                .waiting
                .entry((urgency, entry.job.uses.clone()))
                .or_default()
                .insert((since, position));
        }
    }

    /// Lets the jobs that can have their places take part in this decision's turns.
    pub(super) fn admit_to_pools(&mut self) -> Admission {
        if !self.has_free_slot() || self.to_judge.withheld_slots {
            return Admission::default();
        }
        let admission = self.admission();
        for &position in &admission.admitted {
            self.set_admitted(position, true);
        }
        for &position in &admission.refused {
            let uses = self.entries[position].job.uses.clone();
            // Those that start now with the same need have waited for the earlier holders.
            if admission.admitted.iter().all(|it| self.entries[*it].job.uses != uses) {
                let holders = self.holders().filter(|it| shares(&uses, &it.places)).collect();
                self.pools.refusals.insert(uses, holders);
            }
        }
        admission
    }

    pub(super) fn revoke_admission(&mut self, admission: &Admission) {
        for &position in &admission.admitted {
            self.set_admitted(position, false);
        }
    }

    /// Once the turns are over: stores which jobs still wait, for the other instances to see.
    pub(super) fn claim_pools(&mut self, admission: &Admission) {
        self.revoke_admission(admission);
        let (refused, has_free_slot) = (&admission.refused, self.has_free_slot());
        let wait = |waiting: &Waiters| {
            let &(since, position) = waiting.first()?;
            let entry = &self.entries[position];
            let has_missed_one = !has_free_slot && refused.contains(&position);
            let turns_missed =
                MOST_TURNS_MISSED.min(self.turns_missed(position) + u8::from(has_missed_one));
            let is_claim = has_free_slot || turns_missed == MOST_TURNS_MISSED;
            (is_claim || turns_missed > 0).then(|| PoolWait {
                job: entry.key,
                name: entry.job.name.clone(),
                places: PoolUse::places_of(&entry.job.uses),
                since,
                turns_missed,
                is_claim,
            })
        };
        self.state.pool_waits =
            self.pool_queues().filter_map(|(_, waiting)| wait(waiting)).collect();
    }

    /// A job that has missed its turn for want of places, and has them now.
    pub(super) fn makes_up_a_turn(&self) -> Option<usize> {
        let waits = self.state.pool_waits.iter();
        let waits = waits.filter(|wait| wait.turns_missed > 0 && !self.state.was_out_of_turn);
        let mut positions = waits.filter_map(|wait| self.positions.get(&wait.job).copied());
        positions.find(|position| self.ready[Urgency::InTurn as usize].contains(position))
    }

    /// For a job that starts: the run whose place it has taken, or else one that was in its way.
    pub(super) fn freed_place(&mut self, position: usize) -> Option<WaitCause> {
        let uses = &self.entries[position].job.uses;
        let earlier = self.pools.refusals.get(uses)?.clone();
        let same = self.pools.waiting.iter().filter(|((_, need), _)| need == uses);
        if same.flat_map(|(_, waiting)| waiting).all(|(_, other)| *other == position) {
            self.pools.refusals.remove(uses);
        }
        let still: BTreeSet<RunId> = self.holders().map(|holder| holder.run).collect();
        let holder =
            earlier.iter().find(|holder| !still.contains(&holder.run)).or(earlier.first())?;
        Some(WaitCause::Run { run: holder.run, job: holder.name.clone() })
    }

    /// For a job that is ready. None if it has its places, or lacks a slot first.
    pub(super) fn pool_reason(&self, position: usize) -> Option<Reason> {
        let entry = &self.entries[position];
        let (usage, (_, since)) = (self.pools.usage.as_ref()?, entry.pool_wait?);
        if !self.has_free_slot() || self.admission().admitted.contains(&position) {
            return None;
        }
        let uses = &entry.job.uses;
        let mut holders: Vec<_> =
            self.holders().filter(|holder| shares(uses, &holder.places)).collect();
        holders.sort_by_key(|holder| holder.run);
        let ahead =
            self.claimants(usage).into_iter().find_map(|(its_since, claimant)| match claimant {
                Claimant::Own(other) if other == position => Some(None),
                _ if its_since > since => Some(None),
                Claimant::Own(other) => {
                    let job = &self.entries[other].job;
                    shares(uses, &PoolUse::places_of(&job.uses)).then(|| Some(job.name.clone()))
                }
                Claimant::Other(wait) => {
                    shares(uses, &wait.places).then(|| Some(wait.name.clone()))
                }
            });
        Some(Reason::PoolBusy { holders, ahead: ahead.flatten() })
    }

    fn admission(&self) -> Admission {
        let mut admission = Admission::default();
        let Some(usage) = self.pools.usage.as_ref().filter(|_| !self.pools.waiting.is_empty())
        else {
            return admission;
        };
        let (mut taken, mut refused) = (HashMap::<String, u64>::new(), BTreeSet::new());
        let take = |taken: &mut HashMap<_, _>, places: PoolPlaces| {
            for (pool, places) in places {
                *taken.entry(pool).or_default() += u64::from(places);
            }
        };
        self.holders().for_each(|holder| take(&mut taken, holder.places));
        for (_, claimant) in self.claimants(usage) {
            let position = match claimant {
                Claimant::Own(position) => position,
                Claimant::Other(wait) => {
                    take(&mut taken, wait.places.clone());
                    continue;
                }
            };
            let uses = &self.entries[position].job.uses;
            let fits = |it: &PoolUse| {
                taken.get(&it.pool).unwrap_or(&0) + u64::from(it.places) <= it.size.into()
            };
            if uses.iter().all(fits) {
                admission.admitted.push(position);
            } else if refused.insert(uses) {
                admission.refused.push(position);
            } else {
                continue;
            }
            take(&mut taken, PoolUse::places_of(uses));
        }
        admission
    }

    /// In the order in which every instance serves them.
    fn claimants<'a>(&'a self, usage: &'a PoolUsage) -> Vec<(Time, Claimant<'a>)> {
        let own = self.pool_queues().flat_map(|(uses, waiting)| {
            let most = uses.iter().map(|it| (it.size / it.places) as usize).min().unwrap_or(0);
            waiting.iter().take(most + 1).map(|&(since, position)| {
                ((since, self.instance.id, position), Claimant::Own(position))
            })
        });
        let others = usage.waits.iter().filter(|(id, _)| **id != self.instance.id).flat_map(
            |(id, waits)| {
                let claims = waits.iter().filter(|wait| wait.is_claim && !self.has(wait.job));
                claims.map(|wait| ((wait.since, *id, 0), Claimant::Other(wait)))
            },
        );
        let mut all: Vec<_> = own.chain(others).collect();
        all.sort_by_key(|(rank, _)| *rank);
        all.into_iter().map(|((since, ..), claimant)| (since, claimant)).collect()
    }

    /// The waiting jobs that a free slot could go to, by what they need.
    fn pool_queues(&self) -> impl Iterator<Item = (&Arc<[PoolUse]>, &Waiters)> {
        let could_start = |urgency| match urgency {
            Urgency::Now => true,
            _ if !self.gate.is_open() => false,
            Urgency::InTurn => true,
            Urgency::Backfill => {
                self.is_backfill_due() || self.ready[Urgency::InTurn as usize].is_empty()
            }
        };
        let open = self.pools.waiting.iter().filter(move |((urgency, _), _)| could_start(*urgency));
        open.map(|((_, uses), waiting)| (uses, waiting))
    }

    /// Of its own jobs, the lane knows better than the store did.
    fn holders(&self) -> impl Iterator<Item = PoolHolder> {
        let own = self.pools.holding.iter().filter_map(|position| {
            let entry = &self.entries[*position];
            let (run, name) = (entry.running.as_ref()?, entry.job.name.clone());
            let places = run.attempt.task.places.clone();
            Some(PoolHolder { run: run.run.unwrap_or(RunId(0)), job: entry.key, name, places })
        });
        let all = self.pools.usage.iter().flat_map(|usage| &usage.holders);
        own.chain(all.filter(|holder| !self.has(holder.job)).cloned())
    }

    fn turns_missed(&self, position: usize) -> u8 {
        let own = self.state.pool_waits.iter().find(|wait| wait.job == self.entries[position].key);
        own.map_or(0, |wait| wait.turns_missed)
    }

    fn set_admitted(&mut self, position: usize, is_admitted: bool) {
        self.entries[position].is_admitted = is_admitted;
        self.reindex_ready(position);
    }
}

fn shares(uses: &[PoolUse], places: &PoolPlaces) -> bool {
    uses.iter().any(|it| places.contains_key(&it.pool))
}
