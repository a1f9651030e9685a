//! `[[queue]]`

use std::path::Path;
use std::time::Duration;

use super::source::SourceSpan;
use super::table::{TableReader, TomlValue};
use super::{jobs, values};
use crate::model::{CommandTemplate, JobCommand, QueueCommand, QueueWorkers, Terms};

const MOST_QUEUES: usize = 100;

/// Each goes with the place of its command.
pub(super) fn read_all(
    file: &mut TableReader,
    folder: &Path,
    queues: &mut Vec<(QueueWorkers, SourceSpan)>,
) {
    for mut table in file.tables("queue").flatten() {
        if let Some(queue) = read(&mut table, folder) {
            if queues.iter().any(|(earlier, _)| earlier.name == queue.name) {
                table.error("name", format!("queue {:?} is declared twice", queue.name));
            }
            queues.push((queue, table.place_of("command")));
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
    let command = read_command(table, folder);
    let (mut terms, mut rate) = (Terms::default(), None);
    table.set(&mut terms.workers, "workers", |value| Ok(values::count(value)? as usize));
    table.set(&mut terms.attempts, "attempts", values::count);
    table.set(&mut terms.retries, "retries", values::count);
    table.set(&mut terms.retry_delay, "retry_delay", duration);
    table.set(&mut terms.lease, "lease", duration);
    table.set(&mut terms.poll, "poll", duration);
    if let Some((key, range)) = terms.fault() {
        table.error(key, format!("`{key}`: it must be {range}"));
    }
    table.warn_unless(terms.retries > 0, "retry_delay", "without `retries`");
    table.set_optional(&mut rate, "rate", values::parsed);
    let stuck_after =
        table.get("stuck_after", positive_duration).unwrap_or(Duration::from_hours(1));
    Some(QueueWorkers { name: name?, command: command?, terms, rate, stuck_after })
}

fn read_command(table: &mut TableReader, folder: &Path) -> Option<QueueCommand> {
    let path = |value: &TomlValue| values::filled_text(value).map(|path| folder.join(path));
    let mark = table
        .get("placeholder", values::filled_text)
        .unwrap_or(CommandTemplate::USUAL_PLACEHOLDER.into());
    let template = table.require("command", |value| match jobs::command(value)? {
        JobCommand::Shell(script) => CommandTemplate::shell(&script, &mark),
        JobCommand::Direct(words) => CommandTemplate::new(words, &mark),
    });
    let (mut user, mut env_file, mut timeout) = (None, None, None);
    table.set_optional(&mut user, "user", values::name);
    table.set_optional(&mut env_file, "env_file", path);
    table.set_optional(&mut timeout, "timeout", positive_duration);
    Some(QueueCommand {
        dir: table.get("dir", path).unwrap_or(folder.into()),
        env: table.table("env").map(|env| env.pairs(jobs::variable)).unwrap_or_default(),
        secrets: table.list("secrets", values::name).unwrap_or_default(),
        not_secret: table.list("not_secret", values::name).unwrap_or_default(),
        success_codes: jobs::success_codes(table).unwrap_or(vec![0]),
        user,
        env_file,
        timeout,
        template: template?,
    })
}

fn duration(value: &TomlValue) -> Result<Duration, String> {
    Ok(values::duration(value)?.to_std().unwrap_or_default())
}

fn positive_duration(value: &TomlValue) -> Result<Duration, String> {
    values::positive_duration(value).and_then(|_| duration(value))
}
