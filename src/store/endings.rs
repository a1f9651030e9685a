//! Writes how runs ended.

use chrono::NaiveDate;

use super::session::Session;
use super::values::{params, to_json};
use super::{Error, Result, Store, instances};
use crate::model::{Attempt, Ending, InstanceId, OpenRun, Outcome};
use crate::time::Zone;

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

impl Store {
    /// Leaves the ends of runs for whichever node now holds their instance.
    pub async fn report(&self, instance: InstanceId, ended: &[EndedRun]) -> Result<()> {
        self.write(async |session| {
            instances::lock_company(session).await?;
            let update = "update lancio_stored_runs set reported = $3 where company = $1 and id = $2 and ended is null";
            for EndedRun { run, ending, .. } in ended {
                session.query(update, params![run.id, to_json(ending)]).await?;
            }
            instances::raise_epochs(session, [instance]).await
        })
        .await
    }

    /// Corrects a run that was given up as lost before its host could report. Returns whether it had been.
    pub async fn amend(&self, run: &OpenRun, ending: &Ending) -> Result<bool> {
        let select = "select job, day from lancio_stored_runs
             where company = $1 and id = $2 and outcome = 'lost' and day is not null";
        let correct_totals = "update lancio_stored_job_days
             set failures = failures - 1 + $4, records = records + $5, duration = duration + $6,
                 lost = case when lost > 0 then lost - 1 else 0 end
             where company = $1 and job = $2 and day = $3";
        if matches!(ending.outcome, Outcome::Lost | Outcome::Unavailable) {
            return Ok(false);
        }
        self.write(async |session| {
            instances::lock_company(session).await?;
            let Some(lost) = session.query_one(select, params![run.id]).await? else {
                return Ok(false);
            };
            let (job, day) = (lost.get("job")?, lost.get("day")?);
            let (failures, records) = (ending.outcome.is_failure(), ending.records.unwrap_or(0));
            session
                .defer(correct_totals, params![job, day, failures, records, ending.duration()])
                .await?;
            let ended =
                EndedRun { run: OpenRun { job, ..run.clone() }, ending: ending.clone(), day };
            write(session, &[ended], "runs.outcome = 'lost'").await.map(|()| true)
        })
        .await
    }
}

/// Fails if one's row, as `runs`, does not meet the condition. An upsert does what an update
/// with a join would, and finds each row by its key whatever the planner's statistics say.
pub(super) async fn write(
    session: &mut Session,
    ended: &[EndedRun],
    condition: &str,
) -> Result<()> {
    let upsert = format!(
        "insert into lancio_stored_runs as runs (company, id, job, instance, node, host, boot, cause,
             scheduled, attempt, outcome, started, ended, exit_code, signal, records, reason, output_bytes, day,
             cpu, peak_memory)
         {{rows}}
         on conflict (company, id) do update
         set outcome = excluded.outcome, started = excluded.started, ended = excluded.ended,
             exit_code = excluded.exit_code, signal = excluded.signal, records = excluded.records,
             reason = excluded.reason, output_bytes = excluded.output_bytes, day = excluded.day,
             cpu = excluded.cpu, peak_memory = excluded.peak_memory, waiting = null
         where {condition}"
    );
    let rows = ended.iter().map(|ended| {
        let (EndedRun { run, ending, .. }, day) = (ended.clone(), ended.counted_day());
        let Attempt { scheduled, number, trigger } = run.attempt;
        params![
            run.id,
            run.job,
            run.instance,
            run.node,
            run.host,
            run.boot,
            trigger,
            scheduled,
            number,
            ending.outcome,
            ending.started,
            ending.ended,
            ending.exit_code,
            ending.signal,
            ending.records,
            ending.reason,
            ending.output_bytes,
            day,
            ending.usage.map(|usage| usage.cpu),
            ending.usage.map(|usage| usage.peak_memory)
        ]
    });
    if session.insert_all(&upsert, rows).await? { Ok(()) } else { Err(Error::Superseded) }
}
