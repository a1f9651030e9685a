//! Writes how runs ended.

use chrono::NaiveDate;

use super::tasks::values_or_null;
use super::transaction::Transaction;
use super::values::{params, to_json};
use super::{Result, Store, StoreError};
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
        Some(self.day).filter(|_| !self.ending.outcome.lacked_a_process())
    }
}

impl Store {
    /// Leaves the ends of runs for whichever node now holds their instance.
    pub async fn leave_endings(&self, instance: InstanceId, ended: &[EndedRun]) -> Result<()> {
        let mut transaction = self.transaction();
        transaction.exclude_first_release();
        transaction.raise_epochs_where("id = $2", params![instance]);
        let rows = ended.iter().map(|it| params![it.run.id, to_json(&it.ending)]);
        transaction.update_runs(
            ("given_id, ending", "given_id"),
            ("reported = ending", "ended is null"),
            rows,
        );
        self.submit(&transaction).await.map(drop)
    }

    /// Corrects a run that was given up as lost before its host could report. Returns whether it had been.
    pub async fn amend(&self, run: &OpenRun, ending: &Ending) -> Result<bool> {
        let select = "select job, day from lancio_stored_runs
             where company = $1 and id = $2 and outcome = 'lost' and day is not null";
        let correct_totals = "update lancio_stored_job_days
             set failures = failures - 1 + $4, records = records + $5, duration = duration + $6,
                 lost = case when lost > 0 then lost - 1 else 0 end
             where company = $1 and job = $2 and day = $3";
        if ending.outcome == Outcome::Lost || ending.outcome.lacked_a_process() {
            return Ok(false);
        }
        let lost = self.read(async |session| session.query_one(select, params![run.id]).await);
        let Some(lost) = lost.await? else { return Ok(false) };
        let (job, day) = (lost.get("job")?, lost.get("day")?);
        let (failures, records) = (ending.outcome.is_failure(), ending.records.unwrap_or(0));
        let ended = EndedRun { run: OpenRun { job, ..run.clone() }, ending: ending.clone(), day };

        let mut transaction = self.transaction();
        let is_lost = format!("exists ({select} {})", transaction.dialect.for_update());
        transaction.require(&is_lost, params![run.id]);
        transaction.push(correct_totals, params![job, day, failures, records, ending.duration()]);
        write(&mut transaction, [&ended], &format!("{SET_END} where runs.outcome = 'lost'"));
        match self.submit(&transaction).await {
            Err(StoreError::Superseded) => Ok(false),
            result => result.map(|_| true),
        }
    }
}

const SET_END: &str = "(company, id) do update
    set outcome = excluded.outcome, started = excluded.started, ended = excluded.ended,
        exit_code = excluded.exit_code, signal = excluded.signal, records = excluded.records,
        reason = excluded.reason, output_bytes = excluded.output_bytes, day = excluded.day,
        cpu = excluded.cpu, peak_memory = excluded.peak_memory, outputs = excluded.outputs, waiting = null";

/// An upsert does what an update with a join would, and finds each row by its key whatever the
/// planner's statistics say.
pub(super) fn close<'a>(
    transaction: &mut Transaction,
    ended: impl IntoIterator<Item = &'a EndedRun>,
) {
    write(transaction, ended, &format!("{SET_END} where runs.ended is null"));
}

/// For runs of which the store has no row. One whose occurrence has another run is left out.
pub(super) fn insert<'a>(
    transaction: &mut Transaction,
    ended: impl IntoIterator<Item = &'a EndedRun>,
) {
    write(transaction, ended, "do nothing");
}

fn write<'a>(
    transaction: &mut Transaction,
    ended: impl IntoIterator<Item = &'a EndedRun>,
    on_conflict: &str,
) {
    let upsert = format!(
        "insert into lancio_stored_runs as runs (company, id, job, instance, node, host, boot, cause,
             scheduled, attempt, outcome, started, ended, exit_code, signal, records, reason, output_bytes, day,
             cpu, peak_memory, outputs)
         {{rows}}
         on conflict {on_conflict}"
    );
    let rows = ended.into_iter().map(|ended| {
        let (EndedRun { run, ending, .. }, day) = (ended.clone(), ended.counted_day());
        let Attempt { scheduled, number, trigger, .. } = run.attempt;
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
            ending.usage.map(|usage| usage.peak_memory),
            values_or_null(&ending.outputs)
        ]
    });
    transaction.push_rows(&upsert, &[], rows);
}
