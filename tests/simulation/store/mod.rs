//! The database: one method for each transaction of `crate::store`.

mod commits;
mod history;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub use commits::Ledger;
pub use history::rows;

use crate::lease::{self, InstanceHolding, Lease, TakeoverAnswer};
use crate::model::{
    CopyOnWrite, Ending, InstanceEvent, InstanceId, JobKey, JobState, LaneState, OpenRun,
    PendingCommand, PoolHolder, PoolUsage, PoolUse, RemoteEvidence, Request, RequestId, RunId,
};
use crate::pipeline::Records;
use crate::settings::Settings;
use crate::store::{
    Fence, InstanceAccess, NodeIdentity, RegisteredJob, Result, StoreError, StoredInstance,
    StoredJob, StoredRun,
};
use crate::time::Time;

#[derive(Default)]
pub struct Store {
    pub now: Time,
    pub leases: Vec<Lease>,
    pub instances: BTreeMap<InstanceId, InstanceRow>,
    pub jobs: BTreeMap<JobKey, RegisteredJob>,
    pub places: BTreeMap<JobKey, CopyOnWrite<JobState>>,
    pub open: BTreeMap<RunId, OpenRow>,
    pub closed: BTreeMap<RunId, (OpenRun, Ending)>,
    pub requests: BTreeMap<(JobKey, RequestId), Request>,
    /// The history as the steps read it, and as it would be without pruning.
    pub records: Records,
    pub unpruned: Records,
    pub ledgers: BTreeMap<JobKey, Ledger>,
    pub pending: BTreeMap<i64, PendingCommand>,
    /// As a database without the instances' events would, to show that the checks notice.
    pub loses_events: bool,
    /// Likewise, as one that left the pools to the instances.
    pub overfills_pools: bool,
    /// These two are for the audit alone.
    pub uses: BTreeMap<RunId, Arc<[PoolUse]>>,
    pub starts_without_lease: Vec<RunId>,
    last_run: i64,
}

#[derive(Default)]
pub struct InstanceRow {
    pub holder: Option<String>,
    epoch: i64,
    commits: u64,
    lane: LaneState,
    events: Vec<InstanceEvent>,
}

pub struct OpenRow {
    pub run: OpenRun,
    pub expires: Option<Time>,
    reported: Option<Ending>,
}

pub struct InstanceReading {
    pub epoch: i64,
    pub has_runs_here: bool,
}

impl Store {
    pub fn register(&mut self, file: &Settings) {
        for id in file.instances.keys() {
            self.instances.entry(*id).or_default();
        }
        for (job, key) in file.jobs.iter().zip((0..).map(JobKey)) {
            let listed = RegisteredJob::of(job, key, &file.zone);
            let before = self.jobs.insert(key, listed.clone());
            if before.as_ref() != Some(&listed) {
                let disturbed = before.map(|before| before.instance).into_iter();
                disturbed.chain([job.instance]).for_each(|id| self.row(id).epoch += 1);
            }
        }
    }

    pub fn renew(&mut self, lease: Lease) {
        self.forget(&lease.node);
        self.leases.push(lease);
    }

    pub fn forget(&mut self, node: &str) {
        self.leases.retain(|lease| lease.node != node);
    }

    pub fn holdings(&self) -> Vec<InstanceHolding> {
        let holding = |(&id, row): (&InstanceId, &InstanceRow)| {
            let runs = self.open_runs().filter(|run| run.instance == id);
            let busy_on = runs.map(|run| &run.host).max().cloned();
            InstanceHolding { id, holder: row.holder.clone(), busy_on }
        };
        self.instances.iter().map(holding).collect()
    }

    pub fn release_instances(&mut self, node: &str, announced: &[(InstanceId, u64)]) {
        self.forget_events(announced);
        for (id, _) in announced {
            let row = self.row(*id);
            row.epoch += i64::from(row.holder.take_if(|holder| holder == node).is_some());
        }
    }

    pub fn forget_events(&mut self, announced: &[(InstanceId, u64)]) {
        for &(id, number) in announced {
            let row = self.row(id);
            if row.commits == number {
                row.events.clear();
            }
        }
    }

    pub fn pending_commands(&self) -> VecDeque<PendingCommand> {
        self.pending.values().cloned().collect()
    }

    pub fn readings(&self, host: &str) -> BTreeMap<InstanceId, InstanceReading> {
        let news = |(&id, row): (&InstanceId, &InstanceRow)| {
            let has_runs_here = self.open.values().any(|OpenRow { run, reported, .. }| {
                self.jobs[&run.job].instance == id && run.host == host && reported.is_none()
            });
            (id, InstanceReading { epoch: row.epoch, has_runs_here })
        };
        self.instances.iter().map(news).collect()
    }

    pub fn look(
        &self,
        id: InstanceId,
        identity: &NodeIdentity,
        only_to_borrow: bool,
        is_silent: &dyn Fn(&str) -> bool,
    ) -> Result<(InstanceAccess, i64)> {
        let row = &self.instances[&id];
        let theirs = row.holder.as_ref().and_then(|holder| self.lease_of(holder));
        let access = match lease::claim(self.lease_of(&identity.id), theirs, is_silent, self.now) {
            _ if only_to_borrow => InstanceAccess::Borrower,
            _ if !identity.in_cluster => InstanceAccess::Holder,
            TakeoverAnswer::Granted => InstanceAccess::Holder,
            TakeoverAnswer::Denied => InstanceAccess::Observer,
            TakeoverAnswer::AfterRenewal => return Err(StoreError::Conflict("no lease".into())),
        };
        Ok((access, row.epoch))
    }

    /// Returns the epoch of the node's fence.
    pub fn raise_epoch(
        &mut self,
        id: InstanceId,
        epoch: i64,
        access: InstanceAccess,
        node: &str,
    ) -> Result<i64> {
        let row = self.row(id);
        match access {
            InstanceAccess::Observer | InstanceAccess::Reader => return Ok(epoch),
            _ if row.epoch != epoch => return Err(StoreError::Superseded),
            InstanceAccess::Holder => row.holder = Some(node.to_owned()),
            InstanceAccess::Borrower => {}
        }
        row.epoch += 1;
        Ok(row.epoch)
    }

    pub fn instance(&self, id: InstanceId, access: InstanceAccess, epoch: i64) -> StoredInstance {
        let (row, jobs) =
            (&self.instances[&id], self.jobs.values().filter(|listed| listed.instance == id));
        StoredInstance {
            fence: Fence { instance: id, epoch, commits: row.commits },
            access,
            lane: Some(row.lane.clone()),
            events: if self.loses_events { Vec::new() } else { row.events.clone() },
            gate: <_>::default(),
            stopped: false,
            jobs: jobs.map(|listed| self.job(listed)).collect(),
            slots_lent: self.slots_lent(id),
        }
    }

    pub fn slots_lent(&self, id: InstanceId) -> usize {
        self.open_runs()
            .filter(|run| run.instance == id && self.jobs[&run.job].instance != id)
            .count()
    }

    pub fn pool_usage(&self) -> PoolUsage {
        let is_run = |row: &InstanceRow| {
            self.leases.is_empty()
                || self.live_leases().any(|it| Some(&it.node) == row.holder.as_ref())
        };
        PoolUsage {
            holders: self
                .open_runs()
                .filter_map(|run| PoolHolder::of(run, &self.jobs[&run.job].name))
                .collect(),
            waits: self
                .instances
                .iter()
                .filter(|(_, row)| is_run(row))
                .map(|(id, row)| (*id, row.lane.pool_waits.clone()))
                .collect(),
        }
    }

    pub fn open_runs(&self) -> impl Iterator<Item = &OpenRun> {
        self.open.values().map(|row| &row.run)
    }

    fn job(&self, listed: &RegisteredJob) -> StoredJob {
        let open = self.open.values().find(|row| row.run.job == listed.key);
        let evidence = |row: &OpenRow| RemoteEvidence {
            ending: row.reported.clone(),
            host_is_silent: !self.live_leases().any(|lease| lease.host == row.run.host),
            has_expired: row.expires.is_some_and(|expires| expires <= self.now),
        };
        StoredJob {
            listed: listed.clone(),
            state: self.places.get(&listed.key).cloned(),
            is_unreadable: false,
            requests: self
                .requests
                .iter()
                .filter(|((job, _), _)| *job == listed.key)
                .map(|((_, id), it)| (*id, it.clone()))
                .collect(),
            open: open.map(|row| {
                Box::new(StoredRun { run: row.run.clone(), evidence: evidence(row), waiting: None })
            }),
        }
    }

    fn live_leases(&self) -> impl Iterator<Item = &Lease> {
        self.leases.iter().filter(|lease| lease.until > self.now)
    }

    fn lease_of(&self, node: &str) -> Option<&Lease> {
        self.leases.iter().find(|lease| lease.node == node)
    }

    fn row(&mut self, id: InstanceId) -> &mut InstanceRow {
        self.instances.get_mut(&id).unwrap()
    }
}
