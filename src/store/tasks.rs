//! A run's task, as the columns of its row.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Result;
use super::transaction::Transaction;
use super::values::{Param, Row, params, to_json};
use crate::model::{Attempt, OpenRun, Origin, Task, Window};

pub(super) const TASK_COLUMNS: &str =
    "window_from, window_first, window_to, variant, task, params, places, file";

pub(super) fn task_values(task: &Task) -> [Param; 8] {
    let window = Some(task.window).filter(|_| !task.lacks_window);
    let says_more = window.is_some() && *task != Task::of(task.window, Origin::Schedule);
    params![
        window.and_then(|window| window.from),
        window.filter(|window| window.is_merged()).map(|window| window.first),
        window.map(|window| window.to),
        task.variant,
        if says_more { to_json(task) } else { Param::Text(None) },
        values_or_null(&task.params),
        values_or_null(&task.places),
        task.file.as_ref().map(|file| file.name.to_string())
    ]
}

pub(super) fn values_or_null(values: &BTreeMap<String, impl Serialize>) -> Param {
    if values.is_empty() { Param::Text(None) } else { to_json(values) }
}

/// For rows that were put back without theirs.
pub(super) fn write_tasks<'a>(
    transaction: &mut Transaction,
    runs: impl Iterator<Item = &'a OpenRun>,
) {
    let rows = runs.map(|run| {
        let [from, first, to, variant, task, params, places, file] = task_values(&run.attempt.task);
        params![run.id, from, first, to, variant, task, params, places, file]
    });
    let set = "window_from = since, window_first = earliest, window_to = latest,
         variant = its_variant, task = its_task, params = its_params, places = its_places, file = its_file";
    let columns = "given_id, since, earliest, latest, its_variant, its_task, its_params, its_places, its_file";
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
