//! The keys of a job that `[defaults]` may have too.

use std::path::PathBuf;
use std::sync::Arc;

use super::JobContext;
use crate::model::{ConfigValue, Job, JobCommand};
use crate::schedule::{HolidayPolicy, WorkCalendar};
use crate::settings::problem::suggestion;
use crate::settings::table::{TableReader, TomlValue};
use crate::settings::{alerts, external, pools, values};
use crate::time::Zone;

/// A job, and the keys that `Job` holds only in another form.
#[derive(Clone)]
pub(super) struct JobOptions {
    pub job: Job,
    pub zone: Option<Zone>,
    pub calendar: Option<Arc<WorkCalendar>>,
    pub on_holiday: HolidayPolicy,
}

pub(super) fn read_options(
    table: &mut TableReader,
    options: &mut JobOptions,
    context: &JobContext,
) {
    let JobOptions { job, zone, calendar, on_holiday } = options;
    let path = |value: &TomlValue| values::filled_text(value).map(PathBuf::from);
    // In free text, "none" is a value like any other.
    let text = |value: &TomlValue| values::text(value).map(Some);
    table.set(&mut job.description, "description", text);
    table.set(&mut job.operation, "operation", text);
    table.set(&mut job.direction, "direction", text);
    if let Some(tags) = table.list("tags", values::name) {
        job.tags = tags;
    }

    table.set(&mut job.instance, "instance", values::instance);
    table.set(&mut job.enabled, "enabled", values::flag);
    table.set(zone, "timezone", |value| values::zone(value).map(Some));
    table.set_optional(calendar, "calendar", |value| {
        let name = values::text(value)?;
        let nearest = || suggestion(&name, context.calendars.keys().map(String::as_str));
        context
            .calendars
            .get(&name)
            .cloned()
            .ok_or_else(|| format!("there is no [calendar.{name}]{}", nearest()))
    });
    table.set(on_holiday, "on_holiday", values::choice);
    table.set_optional(&mut job.spread, "spread", values::positive_duration);
    table.set(&mut job.uses, "uses", |value| pools::uses(value, context.pools));
    table.set(&mut job.on_start, "on_start", values::flag);
    table.set(&mut job.missed, "missed", values::choice);
    table.set(&mut job.overlap, "overlap", values::choice);
    table.set(&mut job.retries, "retries", values::count);
    table.set(&mut job.retry_delay, "retry_delay", values::duration);
    table.set_optional(&mut job.retry_max_delay, "retry_max_delay", values::duration);
    table.set(&mut job.expected, "expected", values::duration);

    table.set(&mut job.shell, "shell", shell);
    table.set(&mut job.dir, "dir", |value| path(value).map(Arc::from));
    table.set_optional(&mut job.process.user, "user", values::name);
    table.set_optional(&mut job.process.env_file, "env_file", path);
    table.set(&mut job.process.stdin, "stdin", text);
    table.set_optional(&mut job.process.nice, "nice", nice);
    if let Some(requires) = table.list("requires", path) {
        job.process.requires = requires;
    }
    for (name, value) in table.table("env").map(|env| env.pairs(variable)).unwrap_or_default() {
        job.process.env.retain(|(default, _)| *default != name);
        job.process.env.push((name, value));
    }
    job.process.secrets.extend(table.list("secrets", values::name).unwrap_or_default());
    job.process.not_secret.extend(table.list("not_secret", values::name).unwrap_or_default());

    table.set_optional(&mut job.limits.timeout, "timeout", values::positive_duration);
    table.set(&mut job.limits.kill_after, "kill_after", values::duration);
    table.set(&mut job.limits.output_bytes, "output_limit", values::size);
    table.set_optional(&mut job.limits.memory_bytes, "memory_limit", memory_limit);
    table.set_optional(&mut job.limits.cpu_percent, "cpu_limit", cpu_limit);
    table.set(&mut job.limits.leftovers, "leftovers", values::choice);
    table.set(&mut job.limits.release_after_timeout, "release_after_timeout", values::flag);
    if let Some(codes) = success_codes(table) {
        job.limits.success_codes = codes.into();
    }
    table.set(&mut job.stuck_after, "stuck_after", values::positive_duration);
    table.set_optional(&mut job.fresh_within, "fresh_within", values::second_or_longer);
    table.set_optional(&mut job.ping, "ping", alerts::web_address);
}

pub fn command(value: &TomlValue) -> Result<JobCommand, String> {
    let TomlValue::Array(items) = value else {
        return values::filled_text(value).map(JobCommand::Shell);
    };
    let mut argv: Vec<_> =
        items.iter().map(|item| values::text(item.get_ref())).collect::<Result<_, _>>()?;
    argv.shrink_to_fit();
    match argv.first() {
        Some(program) if !program.is_empty() => Ok(JobCommand::Direct(argv)),
        _ => Err("the list must begin with a program".into()),
    }
}

fn shell(value: &TomlValue) -> Result<Arc<[String]>, String> {
    match command(value)? {
        JobCommand::Shell(program) => Ok([program].into()),
        JobCommand::Direct(words) if words.last().is_some_and(|last| last == "-c") => {
            Err("leave out `-c`, which lancio adds before the command".into())
        }
        JobCommand::Direct(words) => Ok(words.into()),
    }
}

fn memory_limit(value: &TomlValue) -> Result<u64, String> {
    let bytes = Some(values::size(value)?).filter(|bytes| *bytes >= 1 << 20);
    bytes.ok_or(r#"expected a size of 1MiB or more, such as "2GiB""#.into())
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is within range")]
fn cpu_limit(value: &TomlValue) -> Result<u32, String> {
    let cores = values::written(value)?.parse::<f64>().ok();
    let cores = cores.filter(|cores| (0.01..=10_000.0).contains(cores));
    Ok((cores.ok_or("expected a number of cores from 0.01, such as 1.5")? * 100.0).round() as u32)
}

fn nice(value: &TomlValue) -> Result<i8, String> {
    let nice = i8::try_from(values::integer(value)?).ok().filter(|nice| (-20..=19).contains(nice));
    nice.ok_or("expected a number from 0 to 19, or down to -20 for a daemon that is root".into())
}

pub fn success_codes(table: &mut TableReader) -> Option<Vec<u8>> {
    table.filled_list("success_codes", exit_code, "no run could succeed")
}

fn exit_code(value: &TomlValue) -> Result<u8, String> {
    values::integer(value)?.try_into().map_err(|_| "an exit code is from 0 to 255".into())
}

pub fn variable(name: &str, value: &TomlValue) -> Result<(String, ConfigValue<String>), String> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err(format!("{name:?} cannot be the name of a variable"));
    }
    let value = external::value(value, |text| Ok(text.to_owned()))
        .map_err(|error| format!("`{name}`: {error}"))?;
    Ok((name.to_owned(), value))
}
