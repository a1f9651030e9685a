//! Pools: places that jobs share, whatever their instances and hosts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{InstanceId, JobKey, OpenRun, RunId};
use crate::time::Time;

/// How many places of each pool.
pub type PoolPlaces = BTreeMap<String, u32>;

/// What a job's runs take of one pool.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct PoolUse {
    pub pool: String,
    pub places: u32,
    pub size: u32,
}

/// The pools of the whole company, at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolUsage {
    pub holders: Vec<PoolHolder>,
    /// Of the instances that something runs.
    pub waits: BTreeMap<InstanceId, Vec<PoolWait>>,
}

/// An open run that has places.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolHolder {
    pub run: RunId,
    pub job: JobKey,
    pub name: String,
    pub places: PoolPlaces,
}

/// Of an instance's jobs that need the same places, the one that has waited longest. It is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolWait {
    pub job: JobKey,
    pub name: String,
    pub places: PoolPlaces,
    pub since: Time,
    /// How often its instance's last slot has gone to another job while it lacked places.
    pub turns_missed: u8,
    /// Whether later jobs must leave its places free.
    pub is_claim: bool,
}

impl PoolUse {
    pub fn places_of(uses: &[Self]) -> PoolPlaces {
        uses.iter().map(|it| (it.pool.clone(), it.places)).collect()
    }
}

impl PoolHolder {
    /// None for a run that has no places.
    pub fn of(run: &OpenRun, name: &str) -> Option<Self> {
        let places = Some(&run.attempt.task.places).filter(|places| !places.is_empty())?;
        Some(Self { run: run.id, job: run.job, name: name.to_owned(), places: places.clone() })
    }
}
