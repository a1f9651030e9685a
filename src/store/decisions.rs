//! Writes one decision of a lane: ends, skips, starts and the jobs' new state, all or nothing.

use std::collections::HashSet;

use chrono::NaiveDate;

use super::endings::{self, EndedRun};
use super::instances::{Locked, RESERVE_RUN_IDS};
use super::session::{Dialect, Session};
use super::values::{params, to_json};
use super::{Error, Fence, NodeIdentity, Result, Store, totals};
use crate::lease;
use crate::model::{
    Attempt, Cycle, Deadline, InstanceId, JobKey, JobState, LaneState, OpenRun, Outcome, RunId,
    RunLimits, Skip, Trigger,
};
use crate::time::{Duration, Time};

/// For a killed process to be gone, and for two clocks to run at different rates.
const EXPIRY_MARGIN: Duration = Duration::seconds(1);

#[derive(Debug, Default)]
pub struct Changes {
    pub ended: Vec<EndedRun>,
    pub skips: Vec<Skip>,
    pub starts: Vec<NewRun>,
    pub places: Vec<JobStateRow>,
    /// Each with the day whose totals it adds to.
    pub cycles: Vec<(NaiveDate, Cycle)>,
}

impl Changes {
    /// How many run ids it takes.
    pub(super) fn new_rows(&self) -> usize {
        self.starts.len() + self.skips.iter().filter(|skip| !skip.continues).count()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct NewRun {
    pub job: JobKey,
    pub attempt: Attempt,
    pub limits: RunLimits,
}

#[derive(Debug)]
pub struct JobStateRow {
    pub job: JobKey,
    pub state: JobState,
    pub next_due: Option<Time>,
}

pub(super) struct Writing<'a> {
    session: &'a mut Session,
    instance: InstanceId,
    identity: &'a NodeIdentity,
    now: Time,
    database_now: Time,
    ids: std::ops::RangeFrom<i64>,
}

impl Store {
    /// Returns the run for each start, or none where that occurrence has run before.
    pub async fn record(
        &self,
        fence: Fence,
        lane: &LaneState,
        changes: &Changes,
        identity: &NodeIdentity,
        now: Time,
    ) -> Result<Vec<Option<OpenRun>>> {
        self.write(async |session| {
            let locked = check_fence(session, fence, lane, changes, identity, now).await?;
            Writing::new(session, locked, fence.instance, identity, now)?.write(changes).await
        })
        .await
    }
}

/// Locks the company, reserves the run ids, and notes the lane's state.
async fn check_fence(
    session: &mut Session,
    fence: Fence,
    lane: &LaneState,
    changes: &Changes,
    identity: &NodeIdentity,
    now: Time,
) -> Result<Locked> {
    let new_rows = changes.new_rows() as u64;
    session.defer(RESERVE_RUN_IDS, params![new_rows]).await?;
    let update = "update lancio_stored_instances
         set lane = $5,
             last_started_job = coalesce($6, last_started_job), last_started = coalesce($7, last_started),
             last_ended_job = coalesce($8, last_ended_job), last_ended = coalesce($9, last_ended)
         where company = $1 and id = $2";
    let columns = format!(
        "epoch, {} as now,
         (select last_run - $4 from lancio_stored_companies where company = $1) as last_run,
         coalesce((select lease_until from lancio_stored_nodes where company = $1 and id = $3), 0) as lease_until",
        session.clock()
    );
    let sql = match session.dialect {
        Dialect::Sqlite => format!(
            "{update}; select {columns} from lancio_stored_instances where company = $1 and id = $2"
        ),
        Dialect::Postgres => format!("{update} returning {columns}"),
    };
    let (started_job, started) = changes.starts.last().map(|start| (start.job, now)).unzip();
    let (ended_job, ended) =
        changes.ended.last().map(|run| (run.run.job, run.ending.ended)).unzip();
    let (id, node, lane) = (fence.instance, &*identity.id, to_json(lane));
    let values = params![id, node, new_rows, lane, started_job, started, ended_job, ended];
    let row = session.query_one(&sql, values).await?.ok_or(Error::Unregistered)?;

    let locked = Locked::read(&row)?.has_known(identity)?;
    let lease_until = Some(row.get("lease_until")?).filter(|_| identity.in_cluster);
    let is_current = lease::may_record(fence.epoch, row.get("epoch")?, lease_until, locked.now);
    if is_current { Ok(locked) } else { Err(Error::Superseded) }
}

impl<'a> Writing<'a> {
    /// With the ids for its new rows reserved.
    pub fn new(
        session: &'a mut Session,
        locked: Locked,
        instance: InstanceId,
        identity: &'a NodeIdentity,
        now: Time,
    ) -> Result<Self> {
        let Locked { last_run, now: database_now } = locked.has_known(identity)?;
        Ok(Self { session, instance, identity, now, database_now, ids: last_run.0 + 1.. })
    }

    pub async fn write(&mut self, changes: &Changes) -> Result<Vec<Option<OpenRun>>> {
        endings::write(self.session, &changes.ended, "runs.ended is null").await?;
        totals::add_runs(self.session, &changes.ended).await?;
        totals::add_cycles(self.session, self.instance, &changes.cycles).await?;
        self.skip(&changes.skips).await?;
        write_places(self.session, &changes.places).await?;
        self.start(&changes.starts).await
    }

    async fn skip(&mut self, skips: &[Skip]) -> Result<()> {
        let insert =
            "insert into lancio_stored_runs (company, id, job, instance, node, host, boot, cause,
                 scheduled, attempt, occurrences, ended, outcome, reason)
             {rows}";
        let add = "update lancio_stored_runs set occurrences = occurrences + $3, ended = $4
             where company = $1
               and id = (select max(id) from lancio_stored_runs where company = $1 and job = $2)
               and outcome = 'skipped'";
        let (NodeIdentity { node, host, boot, .. }, instance, now) =
            (self.identity, self.instance, self.now);
        // In order, since a skip may continue one that comes earlier in this same decision.
        for alike in skips.chunk_by(|a, b| a.continues == b.continues) {
            let rows =
                alike.iter().filter(|skip| !skip.continues).zip(&mut self.ids).map(|(skip, id)| {
                    let (node, host, boot, reason) =
                        (&**node, &**host, &**boot, skip.reason.to_string());
                    let (cause, outcome) = (Trigger::Schedule, Outcome::Skipped);
                    params![
                        id, skip.job, instance, node, host, boot, cause, skip.first, 0, skip.count,
                        now, outcome, reason
                    ]
                });
            self.session.insert(insert, rows).await?;
            for skip in alike.iter().filter(|skip| skip.continues) {
                self.session.query(add, params![skip.job, skip.count, now]).await?;
            }
        }
        Ok(())
    }

    async fn start(&mut self, starts: &[NewRun]) -> Result<Vec<Option<OpenRun>>> {
        let open = |(start, id): (&NewRun, i64)| OpenRun {
            id: RunId(id),
            job: start.job,
            instance: self.instance,
            attempt: start.attempt,
            started: self.now,
            node: self.identity.node.clone(),
            host: self.identity.host.clone(),
            boot: self.identity.boot.clone(),
            deadline: Deadline::of(start.limits, self.identity.uptime),
        };
        let runs: Vec<_> = starts.iter().zip(&mut self.ids).map(open).collect();
        let now = self.database_now;
        let expiry = |start: &NewRun| {
            let timeout = start.limits.timeout.filter(|_| start.limits.release_after_timeout)?;
            Some(now + timeout + start.limits.kill_after + EXPIRY_MARGIN)
        };
        let inserted =
            self.insert_runs(runs.iter().zip(starts.iter().map(expiry)), Outcome::Running).await?;
        Ok(runs.into_iter().map(|run| inserted.contains(&run.id).then_some(run)).collect())
    }

    /// Each with when it expires. Returns their ids, less any whose occurrence has run before.
    pub async fn insert_runs(
        &mut self,
        runs: impl ExactSizeIterator<Item = (&OpenRun, Option<Time>)> + Clone,
        outcome: Outcome,
    ) -> Result<HashSet<RunId>> {
        let insert =
            "insert into lancio_stored_runs (company, id, job, instance, node, host, boot, cause,
                 scheduled, attempt, started, outcome, timeout_uptime, kill_uptime, expires, may_expire)
             {rows}
             on conflict (company, job, scheduled, attempt) where cause = 'schedule' and attempt > 0
             do nothing";
        let rows = runs.clone().map(|(run, expires)| {
            let OpenRun { id, job, instance, attempt, started, node, host, boot, deadline } =
                run.clone();
            let Attempt { scheduled, number, trigger } = attempt;
            let (timeout, kill) =
                deadline.map(|deadline| (deadline.timeout, deadline.kill)).unzip();
            params![
                id,
                job,
                instance,
                node,
                host,
                boot,
                trigger,
                scheduled,
                number,
                started,
                outcome,
                timeout,
                kill,
                expires,
                expires.is_some()
            ]
        });
        let ids = runs.map(|(run, _)| run.id);
        if self.session.insert_all(insert, rows).await? {
            return Ok(ids.collect());
        }
        let select = "select id from lancio_stored_runs where company = $1 and id in ({list})";
        let stored = self.session.query_each(select, ids.map(Into::into).collect()).await?;
        stored.iter().map(|row| row.get("id")).collect()
    }
}

pub(super) async fn write_places(session: &mut Session, places: &[JobStateRow]) -> Result<()> {
    let upsert = "insert into lancio_stored_places
             (company, job, state, next_due, last_success, enabled_override, interval_override)
         {rows}
         on conflict (company, job) do update
         set state = excluded.state, next_due = excluded.next_due,
             last_success = excluded.last_success, enabled_override = excluded.enabled_override,
             interval_override = excluded.interval_override";
    let rows = places.iter().map(|JobStateRow { job, state, next_due }| {
        let interval = state.interval_override.as_ref().map(|set| set.interval.clone());
        params![*job, to_json(state), *next_due, state.watermark, state.enabled_override, interval]
    });
    session.insert(upsert, rows).await
}
