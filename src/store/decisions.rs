//! Writes one decision of a lane: ends, skips, starts and the jobs' new state, all or nothing.

use std::collections::HashSet;

use chrono::NaiveDate;

use super::session::Session;
use super::values::{params, to_json};
use super::{Error, Holder, Result, Store, Tenure, totals};
use crate::model::{
    Attempt, Cycle, Ending, InstanceId, JobKey, JobState, LaneState, OpenRun, Outcome, RunId, Skip,
    Trigger,
};
use crate::time::{Time, Zone};

#[derive(Debug, Default)]
pub struct Changes {
    pub ended: Vec<EndedRun>,
    pub skips: Vec<Skip>,
    pub starts: Vec<NewRun>,
    pub places: Vec<Place>,
    /// Each with the day whose totals it adds to.
    pub cycles: Vec<(NaiveDate, Cycle)>,
}

#[derive(Clone, Debug)]
pub struct EndedRun {
    pub run: OpenRun,
    pub ending: Ending,
    pub day: NaiveDate,
}

impl EndedRun {
    /// It counts towards the day on which it started, on the clock of `zone`.
    pub fn new(run: OpenRun, ending: Ending, zone: &Zone) -> Self {
        Self { day: zone.wall(ending.started).date(), run, ending }
    }

    /// None for a run that had no process, and so is in no total.
    pub(super) fn counted_day(&self) -> Option<NaiveDate> {
        Some(self.day).filter(|_| self.ending.outcome != Outcome::Unavailable)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct NewRun {
    pub job: JobKey,
    pub attempt: Attempt,
}

#[derive(Debug)]
pub struct Place {
    pub job: JobKey,
    pub state: JobState,
    pub next_due: Option<Time>,
}

pub(super) struct Writing<'a> {
    session: &'a mut Session,
    instance: InstanceId,
    holder: &'a Holder,
    now: Time,
    ids: std::ops::RangeFrom<i64>,
}

impl Store {
    /// Returns the run for each start, or none where that occurrence has run before.
    pub async fn record(
        &self,
        tenure: Tenure,
        lane: &LaneState,
        changes: &Changes,
        holder: &Holder,
        now: Time,
    ) -> Result<Vec<Option<OpenRun>>> {
        self.write(async |session| {
            let mut writing =
                Writing::begin(session, tenure.instance, changes, holder, now).await?;
            writing.check_tenure(tenure, lane, changes).await?;
            writing.write(changes).await
        })
        .await
    }
}

/// Returns the first. It also locks the company's row.
pub(super) async fn reserve_run_ids(session: &mut Session, count: usize) -> Result<RunId> {
    let reserve = "update lancio_stored_companies set last_run = last_run + $2 where company = $1
         returning last_run - $2 + 1 as first";
    session
        .query_one(reserve, params![count as u64])
        .await?
        .ok_or(Error::Unregistered)?
        .get("first")
}

impl<'a> Writing<'a> {
    pub async fn begin(
        session: &'a mut Session,
        instance: InstanceId,
        changes: &Changes,
        holder: &'a Holder,
        now: Time,
    ) -> Result<Self> {
        let new_rows =
            changes.starts.len() + changes.skips.iter().filter(|skip| !skip.continues).count();
        let ids = reserve_run_ids(session, new_rows).await?.0..;
        Ok(Self { session, instance, holder, now, ids })
    }

    pub async fn write(mut self, changes: &Changes) -> Result<Vec<Option<OpenRun>>> {
        self.end(&changes.ended).await?;
        totals::add_cycles(self.session, self.instance, &changes.cycles).await?;
        self.skip(&changes.skips).await?;
        self.place(&changes.places).await?;
        self.start(&changes.starts).await
    }

    async fn check_tenure(
        &mut self,
        tenure: Tenure,
        lane: &LaneState,
        changes: &Changes,
    ) -> Result<()> {
        let update = "update lancio_stored_instances
             set lane = $4,
                 last_started_job = coalesce($5, last_started_job), last_started = coalesce($6, last_started),
                 last_ended_job = coalesce($7, last_ended_job), last_ended = coalesce($8, last_ended)
             where company = $1 and id = $2 and epoch = $3 returning id";
        let (started_job, started) =
            changes.starts.last().map(|start| (start.job, self.now)).unzip();
        let (ended_job, ended) =
            changes.ended.last().map(|run| (run.run.job, run.ending.ended)).unzip();
        let values = params![
            tenure.instance,
            tenure.epoch,
            to_json(lane),
            started_job,
            started,
            ended_job,
            ended
        ];
        self.session.query_one(update, values).await?.map(drop).ok_or(Error::Superseded)
    }

    async fn end(&mut self, ended: &[EndedRun]) -> Result<()> {
        let update = "update lancio_stored_runs
             set outcome = $3, started = $4, ended = $5, exit_code = $6, signal = $7,
                 records = $8, reason = $9, output_bytes = $10, day = $11
             where company = $1 and id = $2 and ended is null returning id";
        for ended_run @ EndedRun { run, ending, .. } in ended {
            let Ending {
                outcome,
                started,
                ended,
                exit_code,
                signal,
                records,
                reason,
                output_bytes,
            } = ending.clone();
            let values = params![
                run.id,
                outcome,
                started,
                ended,
                exit_code,
                signal,
                records,
                reason,
                output_bytes,
                ended_run.counted_day()
            ];
            self.session.query_one(update, values).await?.ok_or(Error::Superseded)?;
        }
        totals::add_runs(self.session, ended).await
    }

    async fn skip(&mut self, skips: &[Skip]) -> Result<()> {
        let insert =
            "insert into lancio_stored_runs (company, id, job, instance, node, host, boot, cause,
                 scheduled, attempt, occurrences, ended, outcome, reason)
             values {rows}";
        let add = "update lancio_stored_runs set occurrences = occurrences + $3, ended = $4
             where company = $1
               and id = (select max(id) from lancio_stored_runs where company = $1 and job = $2)
               and outcome = 'skipped'";
        let (Holder { node, host, boot, .. }, instance, now) =
            (self.holder, self.instance, self.now);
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

    async fn place(&mut self, places: &[Place]) -> Result<()> {
        let upsert = "insert into lancio_stored_places
                 (company, job, state, next_due, last_success, enabled_override, interval_override)
             values {rows}
             on conflict (company, job) do update
             set state = excluded.state, next_due = excluded.next_due,
                 last_success = excluded.last_success, enabled_override = excluded.enabled_override,
                 interval_override = excluded.interval_override";
        let rows = places.iter().map(|Place { job, state, next_due }| {
            let interval = state.interval_override.as_ref().map(|set| set.interval.clone());
            params![
                *job,
                to_json(state),
                *next_due,
                state.watermark,
                state.enabled_override,
                interval
            ]
        });
        self.session.insert(upsert, rows).await.map(drop)
    }

    async fn start(&mut self, starts: &[NewRun]) -> Result<Vec<Option<OpenRun>>> {
        let open = |(start, id): (&NewRun, i64)| OpenRun {
            id: RunId(id),
            job: start.job,
            instance: self.instance,
            attempt: start.attempt,
            started: self.now,
            node: self.holder.node.clone(),
            host: self.holder.host.clone(),
            boot: self.holder.boot.clone(),
        };
        let runs: Vec<_> = starts.iter().zip(&mut self.ids).map(open).collect();
        let insert = "insert into lancio_stored_runs
                 (company, id, job, instance, node, host, boot, cause, scheduled, attempt, started, outcome)
             values {rows}
             on conflict (company, job, scheduled, attempt) where cause = 'schedule' and attempt > 0
             do nothing
             returning id";
        let rows = runs.iter().cloned().map(
            |OpenRun { id, job, instance, attempt, started, node, host, boot }| {
                let Attempt { scheduled, number, trigger } = attempt;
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
                    Outcome::Running
                ]
            },
        );
        let inserted = self.session.insert(insert, rows).await?;
        let inserted =
            inserted.iter().map(|row| row.get("id")).collect::<Result<HashSet<RunId>>>()?;
        Ok(runs.into_iter().map(|run| inserted.contains(&run.id).then_some(run)).collect())
    }
}
