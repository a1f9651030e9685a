//! Writes decisions. It refuses what the real schema's indexes refuse, and nothing more.

use std::ops::RangeInclusive;

use crate::lease;
use crate::model::{
    Deadline, Ending, InstanceId, LaneState, OpenRun, Outcome, RunId, Skip, Trigger,
};
use crate::store::{Changes, EndedRun, Error, Fence, JobStateRow, NewRun, Result};
use crate::time::{Duration, Time};

use super::{OpenRow, Store};

const EXPIRY_MARGIN: Duration = Duration::seconds(1);

/// A decision on its way, with its sender's clocks as they were when it was made.
pub struct Writing {
    pub fence: Fence,
    pub lane: LaneState,
    pub changes: Changes,
    pub node: String,
    pub host: String,
    pub boot: String,
    pub now: Time,
    pub uptime: Duration,
}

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
    pub fn record(&mut self, writing: &Writing) -> Result<Vec<Option<OpenRun>>> {
        let Writing { fence, changes, .. } = writing;
        let until = self.lease_of(&writing.node).map(|lease| lease.until).unwrap_or_default();
        let epoch = self.instances[&fence.instance].epoch;
        if !lease::may_record(fence.epoch, epoch, Some(until), self.now)
            || changes.ended.iter().any(|ended| !self.open.contains_key(&ended.run.id))
        {
            return Err(Error::Superseded);
        }
        let stays_open = |run: &&OpenRun| changes.ended.iter().all(|ended| ended.run.id != run.id);
        let collides = |start: &NewRun| {
            self.open_runs().filter(stays_open).any(|run| run.job == start.job)
                && !self.has_run(start)
        };
        if changes.starts.iter().any(collides) {
            return Err(Error::Away("lancio_one_open_run_per_job".into()));
        }

        self.row(fence.instance).lane = writing.lane.clone();
        for EndedRun { run, ending, .. } in &changes.ended {
            self.open.remove(&run.id);
            self.closed.insert(run.id, (run.clone(), ending.clone()));
        }
        changes.places.iter().for_each(|place| self.place(place));
        for skip in &changes.skips {
            self.ledgers.entry(skip.job).or_default().skips.push(*skip);
        }
        let opened: Vec<_> =
            changes.starts.iter().map(|start| self.start(start, writing)).collect();
        if until <= self.now {
            self.starts_without_lease.extend(opened.iter().flatten().map(|run| run.id));
        }
        Ok(opened)
    }

    pub fn report(&mut self, instance: InstanceId, ended: Vec<EndedRun>) {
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
        start.attempt.trigger == Trigger::Schedule
            && self.runs().any(|run| run.job == start.job && run.attempt == start.attempt)
    }

    fn place(&mut self, JobStateRow { job, state, .. }: &JobStateRow) {
        let before = self.places.insert(*job, state.clone());
        if before.is_none_or(|before| before.schedule != state.schedule) {
            self.ledgers.entry(*job).or_default().owed_after = state.cursor;
        }
    }

    fn start(&mut self, start: &NewRun, writing: &Writing) -> Option<OpenRun> {
        self.last_run += 1;
        if self.has_run(start) {
            return None;
        }
        let NewRun { job, attempt, limits } = *start;
        let run = OpenRun {
            id: RunId(self.last_run),
            job,
            instance: writing.fence.instance,
            attempt,
            started: writing.now,
            node: writing.node.clone(),
            host: writing.host.clone(),
            boot: writing.boot.clone(),
            deadline: Deadline::of(limits, writing.uptime),
        };
        let timeout = limits.timeout.filter(|_| limits.release_after_timeout);
        let expires = timeout.map(|timeout| self.now + timeout + limits.kill_after + EXPIRY_MARGIN);
        self.open.insert(run.id, OpenRow { run: run.clone(), expires, reported: None });
        if attempt.number == 1 {
            let waited = attempt.scheduled..=self.places[&job].cursor;
            self.ledgers.entry(job).or_default().waits.push(waited);
        }
        Some(run)
    }
}
