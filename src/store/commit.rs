//! Stores the instances' decisions. Those that are ready together share one transaction.

use std::collections::HashMap;
use std::sync::{Arc, MutexGuard, PoisonError};

use tokio::sync::oneshot;

use super::changes::{DecisionRows, NewRun};
use super::run_ids::highest_run_id;
use super::transaction::{Transaction, given};
use super::values::{Param, Row, params, to_json};
use super::{Fence, NodeIdentity, Result, Store, StoreError, changes, commands, controls, pools};
use crate::model::{AnsweredCommand, Deadline, InstanceEvent, JobKey, LaneState, OpenRun, RunId};
use crate::time::{Duration, Time};

/// One step of an instance, to be stored whole or not at all.
#[derive(Clone, Debug)]
pub struct Commit {
    pub fence: Fence,
    /// False outside a cluster, and for a node that only answers the instance's commands.
    pub needs_lease: bool,
    pub lane: LaneState,
    pub changes: DecisionRows,
    pub sets_overrides: bool,
    /// The commands among these get their answers.
    pub events: Vec<InstanceEvent>,
    /// The moment of the decision, on the host's clock and as its uptime.
    pub now: Time,
    pub uptime: Duration,
}

/// The id of each run that a commit has opened. A start is missing if its occurrence has run before.
pub type OpenedRuns = HashMap<JobKey, RunId>;

pub(super) type QueuedCommit = (Arc<Commit>, oneshot::Sender<Result<OpenedRuns>>);

impl Commit {
    pub fn answers(&self) -> impl Iterator<Item = &AnsweredCommand> + Clone {
        self.events.iter().filter_map(|event| match event {
            InstanceEvent::CommandAnswered(answered) => Some(answered),
            _ => None,
        })
    }

    /// The run that one of its starts becomes.
    pub fn open_run(&self, start: &NewRun, id: RunId, identity: &NodeIdentity) -> OpenRun {
        OpenRun {
            id,
            job: start.job,
            instance: self.fence.instance,
            attempt: start.attempt.clone(),
            started: self.now,
            node: identity.node.clone(),
            host: identity.host.clone(),
            boot: identity.boot.clone(),
            deadline: Deadline::of(start.limits, self.uptime),
        }
    }
}

impl Store {
    /// Whoever finds the connection free sends all the commits that have gathered, its own too.
    /// `highest_run` gives the highest id that this host knows: a database with less has gone back in time.
    pub async fn commit(
        &self,
        commit: Arc<Commit>,
        identity: &NodeIdentity,
        highest_run: impl Fn() -> RunId,
    ) -> Result<OpenedRuns> {
        let (reply, mut answer) = oneshot::channel();
        self.queued_commits().push((commit, reply));
        // The instances that woke at the same moment get their turn to join.
        tokio::task::yield_now().await;
        let answer = tokio::select! {
            biased;
            answer = &mut answer => answer,
            _turn = self.committing.lock() => {
                let batch = std::mem::take(&mut *self.queued_commits());
                self.commit_all(batch, identity, highest_run()).await;
                answer.await
            }
        };
        // The sender was stopped on its way, so only the store can tell what became of this.
        answer.unwrap_or(Err(StoreError::Superseded))
    }

    fn queued_commits(&self) -> MutexGuard<'_, Vec<QueuedCommit>> {
        self.queued_commits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A batch that is turned down is halved until the commits at fault stand alone.
    async fn commit_all(
        &self,
        batch: Vec<QueuedCommit>,
        identity: &NodeIdentity,
        highest_run: RunId,
    ) {
        let mut batches = vec![batch];
        while let Some(mut batch) = batches.pop() {
            let commits: Vec<_> = batch.iter().map(|(commit, _)| &**commit).collect();
            match self.commit_together(&commits, identity, highest_run).await {
                Err(StoreError::Superseded | StoreError::Conflict(_)) if batch.len() > 1 => {
                    batches.push(batch.split_off(batch.len() / 2));
                    batches.push(batch);
                }
                result => {
                    for (commit, reply) in batch {
                        let opened = result.as_ref().map(|open| opened_by(&commit, open));
                        let _ = reply.send(opened.map_err(Clone::clone));
                    }
                }
            }
        }
    }

    async fn commit_together(
        &self,
        commits: &[&Commit],
        identity: &NodeIdentity,
        highest_run: RunId,
    ) -> Result<RunningJobs> {
        if commits.is_empty() {
            return Ok(RunningJobs::new());
        }
        let mut transaction = self.transaction();
        if commits.iter().any(|commit| commit.sets_overrides) {
            controls::raise_revision(&mut transaction);
        }
        pass_fences(&mut transaction, commits, identity, highest_run);
        // Before any run gets its id, which must be higher than the command's `last_run`.
        commands::answer(&mut transaction, commits.iter().flat_map(|commit| commit.answers()));
        changes::write(&mut transaction, commits, identity);

        let starts = commits.iter().flat_map(|commit| &commit.changes.starts);
        pools::require_room(&mut transaction, starts.clone());
        let jobs: Vec<_> = starts.map(|start| start.job.0).collect();
        if !jobs.is_empty() {
            let select = format!(
                "select job, id, started from lancio_stored_runs {}
                 where company = $1 and outcome = 'running' and {} and host = $3",
                transaction.dialect.indexed_by("lancio_one_open_run_per_job"),
                transaction.dialect.is_among_ids("job")
            );
            transaction
                .then_ask(&select, [transaction.dialect.ids(jobs), (&*identity.host).into()]);
        }
        let read = |row: &Row| Ok((row.get("job")?, (row.get("id")?, row.get("started")?)));
        self.submit(&transaction).await?.iter().map(read).collect()
    }
}

/// Each one's open run, and when that started.
type RunningJobs = HashMap<JobKey, (RunId, Time)>;

fn opened_by(commit: &Commit, running: &RunningJobs) -> OpenedRuns {
    let opened = |start: &NewRun| {
        let (id, started) = running.get(&start.job)?;
        (started.timestamp_micros() == commit.now.timestamp_micros()).then_some((start.job, *id))
    };
    commit.changes.starts.iter().filter_map(opened).collect()
}

/// Locks each instance, checks its fence, and moves that on. A row that another transaction has
/// locked is about to get a new epoch, so it is not waited for.
fn pass_fences(
    transaction: &mut Transaction,
    commits: &[&Commit],
    identity: &NodeIdentity,
    highest_run: RunId,
) {
    let dialect = transaction.dialect;
    let is_current = format!(
        "exists (select 1 from lancio_stored_instances as stored
             where stored.company = $1 and stored.id = given.id
                 and stored.epoch = given.epoch and stored.commits = given.commits {})
         and (needs_lease = 0 or exists (select 1 from lancio_stored_nodes as nodes
             where nodes.company = $1 and nodes.id = $3 and lease_until > {}))
         and {} >= $4",
        dialect.skip_locked(),
        dialect.clock(),
        highest_run_id(dialect)
    );
    let fences = commits.iter().map(|Commit { fence, needs_lease, .. }| {
        params![fence.instance, fence.epoch, fence.commits, *needs_lease]
    });
    let columns = "id, epoch, commits, needs_lease";
    transaction.exclude_first_release();
    transaction.require_of_each(columns, &is_current, &params![&*identity.id, highest_run], fences);

    let update = format!(
        "{} update lancio_stored_instances as stored
         set commits = commits + 1, lane = given.lane, events = given.events,
             last_started_job = coalesce(started_job, last_started_job),
             last_started = coalesce(started, last_started),
             last_ended_job = coalesce(ended_job, last_ended_job),
             last_ended = coalesce(ended, last_ended)
         from given where stored.company = $1 and stored.id = given.id",
        given("id, lane, events, started_job, started, ended_job, ended")
    );
    let rows = commits.iter().map(|Commit { fence, lane, changes, events, now, .. }| {
        let (started_job, started) = changes.starts.last().map(|start| (start.job, *now)).unzip();
        let (ended_job, ended) =
            changes.ended.last().map(|it| (it.run.job, it.ending.ended)).unzip();
        let events = if events.is_empty() { Param::Text(None) } else { to_json(events) };
        params![fence.instance, to_json(lane), events, started_job, started, ended_job, ended]
    });
    transaction.push_rows(&update, &[], rows);
}
