//! The database: one method for each transaction of `crate::store`.

mod decisions;

use std::collections::{BTreeMap, BTreeSet};

use crate::lease::{self, InstanceHolding, Lease};
use crate::model::{
    Ending, InstanceId, JobKey, JobState, LaneState, OpenRun, RemoteEvidence, RunId,
};
use crate::settings::Settings;
use crate::store::{Dependencies, Fence, RegisteredJob, StoredInstance, StoredJob, StoredRun};
use crate::time::Time;
pub use decisions::{Ledger, Writing};

#[derive(Default)]
pub struct Store {
    pub now: Time,
    pub leases: Vec<Lease>,
    pub instances: BTreeMap<InstanceId, InstanceRow>,
    pub jobs: BTreeMap<JobKey, RegisteredJob>,
    pub places: BTreeMap<JobKey, JobState>,
    pub open: BTreeMap<RunId, OpenRow>,
    pub closed: BTreeMap<RunId, (OpenRun, Ending)>,
    pub ledgers: BTreeMap<JobKey, Ledger>,
    /// For the audit alone.
    pub starts_without_lease: Vec<RunId>,
    last_run: i64,
}

#[derive(Default)]
pub struct InstanceRow {
    pub holder: Option<String>,
    epoch: i64,
    lane: LaneState,
}

pub struct OpenRow {
    pub run: OpenRun,
    pub expires: Option<Time>,
    reported: Option<Ending>,
}

pub struct News {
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

    pub fn let_go(&mut self, node: &str, instances: &BTreeSet<InstanceId>) {
        for id in instances {
            let row = self.row(*id);
            row.epoch += i64::from(row.holder.take_if(|holder| holder == node).is_some());
        }
    }

    pub fn control_state(&self, host: &str) -> BTreeMap<InstanceId, News> {
        let news = |(&id, row): (&InstanceId, &InstanceRow)| {
            let has_runs_here = self.open.values().any(|OpenRow { run, reported, .. }| {
                self.jobs[&run.job].instance == id && run.host == host && reported.is_none()
            });
            (id, News { epoch: row.epoch, has_runs_here })
        };
        self.instances.iter().map(news).collect()
    }

    pub fn take(&mut self, id: InstanceId, node: &str) -> StoredInstance {
        let theirs = self.instances[&id].holder.as_ref().and_then(|holder| self.lease_of(holder));
        let is_held =
            self.lease_of(node).is_some_and(|ours| lease::may_take(ours, theirs, self.now));
        if is_held {
            let row = self.row(id);
            (row.epoch, row.holder) = (row.epoch + 1, Some(node.to_owned()));
        }
        let jobs = self.jobs.values().filter(|listed| listed.instance == id);
        StoredInstance {
            fence: Fence { instance: id, epoch: self.instances[&id].epoch },
            is_held,
            lane: self.instances[&id].lane.clone(),
            switch_on: true,
            stopped: false,
            jobs: jobs.map(|listed| self.job(listed)).collect(),
            neighbours: self.neighbours(id),
        }
    }

    pub fn neighbours(&self, id: InstanceId) -> Dependencies {
        let is_lent = |run: &&OpenRun| run.instance == id && self.jobs[&run.job].instance != id;
        let places = self.places.iter();
        let parents = places.map(|(job, state)| (self.jobs[job].name.clone(), state.successes));
        let slots_lent = self.open_runs().filter(is_lent).count();
        Dependencies { parents: parents.collect(), slots_lent }
    }

    pub fn open_runs(&self) -> impl Iterator<Item = &OpenRun> {
        self.open.values().map(|row| &row.run)
    }

    fn job(&self, listed: &RegisteredJob) -> StoredJob {
        let open = self.open.values().find(|row| row.run.job == listed.key);
        let heard = |row: &OpenRow| RemoteEvidence {
            ending: row.reported.clone(),
            host_is_silent: !self.live_leases().any(|lease| lease.host == row.run.host),
            has_expired: row.expires.is_some_and(|expires| expires <= self.now),
        };
        StoredJob {
            listed: listed.clone(),
            state: self.places.get(&listed.key).cloned().map(Box::new),
            open: open.map(|row| {
                Box::new(StoredRun { run: row.run.clone(), heard: heard(row), waiting: None })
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
