//! Writes decisions. It refuses what the real schema's indexes refuse, and nothing more.

use std::ops::RangeInclusive;

use super::{OpenRow, Store};
use crate::model::{
    Attempt, Ending, InstanceId, OpenRun, Origin, Outcome, PoolUse, RunId, Skip, SkipReason,
    Trigger,
};
use crate::store::{
    Commit, EndedRun, JobStateRow, NewRun, NodeIdentity, OpenedRuns, Result, StoreError,
};
use crate::time::Time;

/// What the audit needs to know of a job's occurrences, besides its runs.
#[derive(Default)]
pub struct Ledger {
    /// The present schedule owes nothing up to here.
    pub owed_after: Time,
    pub skips: Vec<Skip>,
    /// While an occurrence waited, so that later ones could merge into it.
    pub waits: Vec<RangeInclusive<Time>>,
}

impl Store {
    pub fn commit(&mut self, commit: &Commit, identity: &NodeIdentity) -> Result<OpenedRuns> {
        let Commit { fence, changes, .. } = commit;
        let has_lease = self.live_leases().any(|lease| lease.node == identity.id);
        let row = &self.instances[&fence.instance];
        if (row.epoch, row.commits) != (fence.epoch, fence.commits)
            || (commit.needs_lease && !has_lease)
            || commit.answers().any(|answered| !self.pending.contains_key(&answered.command.id))
        {
            return Err(StoreError::Superseded);
        }
        let stays_open = |run: &&OpenRun| changes.ended.iter().all(|ended| ended.run.id != run.id);
        let collides = |start: &NewRun| {
            self.open_runs().filter(stays_open).any(|run| run.job == start.job)
                && !self.has_run(start)
        };
        if changes.starts.iter().any(collides) {
            return Err(StoreError::Conflict("lancio_one_open_run_per_job".into()));
        }

        let tasks = self
            .open_runs()
            .filter(stays_open)
            .map(|run| &run.attempt)
            .chain(changes.starts.iter().map(|it| &it.attempt));
        let tasks: Vec<_> = tasks.map(|attempt| &attempt.task).collect();
        let is_overfilled = |it: &PoolUse| {
            tasks.iter().filter_map(|task| task.places.get(&it.pool)).sum::<u32>() > it.size
        };
        if !self.overfills_pools
            && changes.starts.iter().flat_map(|start| start.uses.iter()).any(is_overfilled)
        {
            return Err(StoreError::Superseded);
        }

        let row = self.row(fence.instance);
        (row.commits, row.lane, row.events) =
            (row.commits + 1, commit.lane.clone(), commit.events.clone());
        for answered in commit.answers() {
            self.pending.remove(&answered.command.id);
        }
        for EndedRun { run, ending, .. } in &changes.ended {
            assert!(self.open.remove(&run.id).is_some(), "the fence let run {} end twice", run.id);
            self.closed.insert(run.id, (run.clone(), ending.clone()));
            self.record(run.job, |records, name| records.add_end(name, run.id, ending));
        }
        for skip in &changes.skips {
            self.last_run += 1;
            let id = RunId(self.last_run);
            self.record(skip.job, |records, name| {
                records.of_mut(name).add_skip(id, skip, commit.now)
            });
            self.ledgers.entry(skip.job).or_default().skips.push(skip.clone());
        }
        changes.states.iter().for_each(|row| self.store_state(row));
        for (job, id, request) in &changes.requests {
            self.set_request(*job, *id, request.as_ref());
        }
        let opened = changes
            .starts
            .iter()
            .filter_map(|it| Some((it.job, self.start(it, commit, identity)?)));
        let opened: OpenedRuns = opened.collect();
        if identity.in_cluster && !has_lease {
            self.starts_without_lease.extend(opened.values());
        }
        Ok(opened)
    }

    pub fn leave_endings(&mut self, instance: InstanceId, ended: Vec<EndedRun>) {
        for EndedRun { run, ending, .. } in ended {
            self.open.entry(run.id).and_modify(|row| row.reported = Some(ending));
        }
        self.row(instance).epoch += 1;
    }

    pub fn amend(&mut self, run: RunId, ending: Ending) {
        let stored = self.closed.get_mut(&run).map(|(_, stored)| stored);
        if let Some(stored) = stored.filter(|stored| stored.outcome == Outcome::Lost) {
            *stored = ending;
        }
    }

    pub fn runs(&self) -> impl Iterator<Item = &OpenRun> {
        self.closed.values().map(|(run, _)| run).chain(self.open_runs())
    }

    fn has_run(&self, start: &NewRun) -> bool {
        let key = |attempt: &Attempt| (attempt.trigger, attempt.scheduled, attempt.number);
        start.attempt.trigger == Trigger::Schedule
            && self
                .runs()
                .any(|run| run.job == start.job && key(&run.attempt) == key(&start.attempt))
    }

    fn store_state(&mut self, JobStateRow { job, state, .. }: &JobStateRow) {
        self.record(*job, |records, name| records.of_mut(name).state = Some(state.clone()));
        let before = self.places.insert(*job, state.clone());
        if before.is_none_or(|before| before.schedule != state.schedule) {
            let ledger = self.ledgers.entry(*job).or_default();
            ledger.owed_after = state.cursor;
            ledger.skips.retain(|skip| {
                skip.task.window.to > state.cursor
                    && skip.task.upstream.runs.is_empty()
                    && skip.reason != SkipReason::Rescheduled
            });
        }
    }

    fn start(&mut self, start: &NewRun, commit: &Commit, identity: &NodeIdentity) -> Option<RunId> {
        self.last_run += 1;
        if self.has_run(start) {
            return None;
        }
        let (NewRun { job, attempt, .. }, id) = (start.clone(), RunId(self.last_run));
        self.record(job, |records, name| records.of_mut(name).add_start(id, &attempt));
        let (run, expires) =
            (commit.open_run(start, id, identity), start.expires_after().map(|it| self.now + it));
        self.uses.insert(id, start.uses.clone());
        self.open.insert(id, OpenRow { run, expires, reported: None });
        if attempt.number == 1 && attempt.task.origin == Origin::Schedule {
            let waited = attempt.scheduled..=self.places[&job].cursor;
            self.ledgers.entry(job).or_default().waits.push(waited);
        }
        Some(id)
    }
}
