//! Writes one decision of a lane: ends, skips, starts and the jobs' new state, all or nothing.

use std::collections::HashSet;

use chrono::NaiveDate;

use super::session::Session;
use super::values::{params, to_json};
use super::{Error, Holder, Result, Store, Tenure, totals};
use crate::model::{
    Attempt, Ending, JobKey, JobState, LaneState, OpenRun, Outcome, RunId, Skip, Trigger,
};
use crate::time::Time;

#[derive(Debug, Default)]
pub struct Changes<'a> {
    pub ended: &'a [EndedRun],
    pub skips: &'a [Skip],
    pub starts: Vec<NewRun>,
    pub places: Vec<Place<'a>>,
    pub lane: LaneState,
}

#[derive(Clone, Debug)]
pub struct EndedRun {
    pub run: OpenRun,
    pub ending: Ending,
    /// The day whose totals it adds to.
    pub day: NaiveDate,
}

#[derive(Clone, Copy, Debug)]
pub struct NewRun {
    pub job: JobKey,
    pub attempt: Attempt,
}

#[derive(Debug)]
pub struct Place<'a> {
    pub job: JobKey,
    pub state: &'a JobState,
    pub next_due: Option<Time>,
}

struct Writing<'a> {
    session: &'a mut Session,
    tenure: Tenure,
    holder: &'a Holder,
    now: Time,
    ids: std::ops::RangeFrom<i64>,
}

impl Store {
    /// Returns the run for each start, or none where that occurrence has run before.
    pub async fn record(
        &self,
        tenure: Tenure,
        changes: &Changes<'_>,
        holder: &Holder,
        now: Time,
    ) -> Result<Vec<Option<OpenRun>>> {
        self.write(async |session| {
            let new_rows =
                changes.starts.len() + changes.skips.iter().filter(|skip| !skip.continues).count();
            let ids = reserve_run_ids(session, new_rows).await?.0..;
            let mut writing = Writing { session, tenure, holder, now, ids };
            writing.check_tenure(&changes.lane).await?;
            writing.end(changes.ended).await?;
            writing.skip(changes.skips).await?;
            writing.place(&changes.places).await?;
            writing.start(&changes.starts).await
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

impl Writing<'_> {
    async fn check_tenure(&mut self, lane: &LaneState) -> Result<()> {
        let Tenure { instance, epoch } = self.tenure;
        let update = "update lancio_stored_instances set lane = $4
             where company = $1 and id = $2 and epoch = $3 returning id";
        let row = self.session.query_one(update, params![instance, epoch, to_json(lane)]).await?;
        row.map(drop).ok_or(Error::Superseded)
    }

    async fn end(&mut self, ended: &[EndedRun]) -> Result<()> {
        let update = "update lancio_stored_runs
             set outcome = $3, started = $4, ended = $5, exit_code = $6, signal = $7,
                 records = $8, reason = $9, output_bytes = $10
             where company = $1 and id = $2 and ended is null returning id";
        for EndedRun { run, ending, .. } in ended {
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
                output_bytes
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
            (self.holder, self.tenure.instance, self.now);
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

    async fn place(&mut self, places: &[Place<'_>]) -> Result<()> {
        let upsert = "insert into lancio_stored_places (company, job, state, next_due) values {rows}
             on conflict (company, job) do update set state = excluded.state, next_due = excluded.next_due";
        let rows =
            places.iter().map(|place| params![place.job, to_json(place.state), place.next_due]);
        self.session.insert(upsert, rows).await.map(drop)
    }

    async fn start(&mut self, starts: &[NewRun]) -> Result<Vec<Option<OpenRun>>> {
        let open = |(start, id): (&NewRun, i64)| OpenRun {
            id: RunId(id),
            job: start.job,
            instance: self.tenure.instance,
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
