//! A run's task, as the columns of its row.

use super::Result;
use super::transaction::Transaction;
use super::values::{Param, Row, params, to_json};
use crate::model::{Attempt, NamedValues, OpenRun, Origin, Task, Window};

pub(super) const TASK_COLUMNS: &str = "window_from, window_first, window_to, variant, task, params";

pub(super) fn task_values(task: &Task) -> [Param; 6] {
    let window = Some(task.window).filter(|_| !task.lacks_window);
    let says_more = window.is_some() && *task != Task::of(task.window, Origin::Schedule);
    params![
        window.and_then(|window| window.from),
        window.filter(|window| window.is_merged()).map(|window| window.first),
        window.map(|window| window.to),
        task.variant,
        if says_more { to_json(task) } else { Param::Text(None) },
        values_or_null(&task.params)
    ]
}

pub(super) fn values_or_null(values: &NamedValues) -> Param {
    if values.is_empty() { Param::Text(None) } else { to_json(values) }
}

/// For rows that were put back without theirs.
pub(super) fn write_tasks<'a>(
    transaction: &mut Transaction,
    runs: impl Iterator<Item = &'a OpenRun>,
) {
    let rows = runs.map(|run| {
        let [from, first, to, variant, task, params] = task_values(&run.attempt.task);
        params![run.id, from, first, to, variant, task, params]
    });
    let set = "window_from = since, window_first = earliest, window_to = latest,
         variant = its_variant, task = its_task, params = its_params";
    let columns = "given_id, since, earliest, latest, its_variant, its_task, its_params";
    transaction.update_runs((columns, "given_id"), (set, "true"), rows);
}

pub(super) fn read_attempt(row: &Row) -> Result<Attempt> {
    let mut task = None;
    if let Some(to) = row.added("window_to")? {
        let window = Window {
            from: row.maybe("window_from")?,
            first: row.maybe("window_first")?.unwrap_or(to),
            to,
        };
        task = Some(Task { window, ..row.json_or_default("task") });
    }
    Ok(Attempt {
        number: row.get("attempt")?,
        ..Attempt::first(row.get("scheduled")?, row.get("cause")?, task)
    })
}
