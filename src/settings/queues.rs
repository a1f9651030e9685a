//! `[[queue]]`

use std::path::Path;

use super::table::{TableReader, TomlValue};
use super::{jobs, values};
use crate::model::{CommandTemplate, JobCommand, QueueWorkers, Terms};

const MOST_QUEUES: usize = 100;

pub(super) fn read_all(file: &mut TableReader, folder: &Path, queues: &mut Vec<QueueWorkers>) {
    for mut table in file.tables("queue").flatten() {
        if let Some(queue) = read(&mut table, folder) {
            if queues.iter().any(|earlier| earlier.name == queue.name) {
                table.error("name", format!("queue {:?} is declared twice", queue.name));
            }
            queues.push(queue);
        }
        if queues.len() > MOST_QUEUES {
            table.error("name", "a configuration can have 100 queues at most");
            break;
        }
        table.finish();
    }
}

fn read(table: &mut TableReader, folder: &Path) -> Option<QueueWorkers> {
    let name = table.require("name", values::name);
    let command = table.require("command", template);
    let dir = table.get("dir", values::filled_text).map_or(folder.into(), |dir| folder.join(dir));
    let env = table.table("env").map(|env| env.pairs(jobs::variable)).unwrap_or_default();

    let mut terms = Terms::default();
    let duration = |value: &TomlValue| Ok(values::duration(value)?.to_std().unwrap_or_default());
    table.set(&mut terms.workers, "workers", |value| Ok(values::count(value)? as usize));
    table.set(&mut terms.attempts, "attempts", values::count);
    table.set(&mut terms.retries, "retries", values::count);
    table.set(&mut terms.lease, "lease", duration);
    table.set(&mut terms.poll, "poll", duration);
    if let Some((key, range)) = terms.fault() {
        table.error(key, format!("`{key}`: it must be {range}"));
    }
    Some(QueueWorkers { name: name?, command: command?, dir, env, terms })
}

fn template(value: &TomlValue) -> Result<CommandTemplate, String> {
    match jobs::command(value)? {
        JobCommand::Shell(script) => CommandTemplate::shell(&script),
        JobCommand::Direct(words) => CommandTemplate::new(words),
    }
}
