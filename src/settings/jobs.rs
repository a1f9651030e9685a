//! `[defaults]` and `[[job]]`

mod digest;
mod params;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::source::SourceSpan;
use super::table::{TableReader, TomlValue};
use super::values;
use crate::model::{Job, JobCommand};
use crate::schedule::{CalendarRule, CalendarSchedule, IntervalSchedule, Schedule};
use crate::time::{WrittenTime, Zone};

const SCHEDULE_KEYS: [&str; 6] = ["every", "cooldown", "at", "cron", "once", "after"];

/// A job, and where in the files to point when something is wrong with it.
pub(super) struct DeclaredJob {
    pub job: Arc<Job>,
    pub places: JobSpans,
}

/// Each is the job's header where the key is absent.
pub(super) struct JobSpans {
    pub name: SourceSpan,
    pub id: SourceSpan,
    pub instance: SourceSpan,
    pub schedule: SourceSpan,
    pub command: SourceSpan,
    pub params: SourceSpan,
}

pub(super) struct JobSettingsReader<'a> {
    folder: &'a Path,
    may_be_cluster: bool,
    /// For the many jobs that have no `dir` of their own to share.
    default_dir: Arc<Path>,
    /// A job with no key at all, and one with those of `[defaults]`. Their paths are as written.
    blank: Job,
    defaults: Job,
    default_zone: Option<Zone>,
    /// Each distinct line is parsed and kept once.
    lines: HashMap<(&'static str, String), Arc<CalendarRule>>,
}

impl<'a> JobSettingsReader<'a> {
    pub fn new(main: &mut TableReader, folder: &'a Path, zone: &Zone) -> Self {
        let blank = Job { dir: Path::new("").into(), zone: zone.clone(), ..Job::default() };
        let (mut defaults, mut default_zone) = (blank.clone(), None);
        if let Some(mut table) = main.table("defaults") {
            read_options(&mut table, &mut defaults, &mut default_zone);
            let own = "belongs to one job, and cannot be a default";
            table
                .forbid(&["name", "id", "command", "start", "renamed_from", "params", "when"], own);
            table.forbid(&SCHEDULE_KEYS, own);
            table.finish();
        }
        let default_dir = working_folder(folder, &defaults);
        Self {
            folder,
            may_be_cluster: main.has("cluster"),
            default_dir,
            blank,
            defaults,
            default_zone,
            lines: HashMap::new(),
        }
    }

    /// A job with errors is still returned if it has a name, so that checks across jobs see it.
    pub fn read(&mut self, mut table: TableReader) -> Option<DeclaredJob> {
        let (mut job, mut zone) = (self.defaults.clone(), self.default_zone.clone());
        let name = table.require("name", values::name);
        job.id = table.get("id", values::count);
        job.renamed_from = table.list("renamed_from", values::name).unwrap_or_default();
        if let Some(command) = table.require("command", command) {
            job.command = command;
        }
        read_options(&mut table, &mut job, &mut zone);
        job.zone = zone.clone().unwrap_or(job.zone);
        job.schedule = self.read_schedule(&mut table, &job.zone);
        job.params = table.table("params").map(params::read).unwrap_or_default();
        table.set(&mut job.when, "when", values::choice);
        if table.has("when") && !table.has("after") {
            table.error(
                "when",
                "`when` says how a step's parents must have ended, and this job has no `after`",
            );
        }
        let places = JobSpans {
            params: table.place_of("params"),
            name: table.place_of("name"),
            id: table.place_of("id"),
            instance: table.place_of("instance"),
            schedule: table.place_of(job.schedule.kind()),
            command: table.place_of("command"),
        };
        table.finish();
        job.name = name?;
        if self.may_be_cluster {
            job.digest = digest::of(&job, zone.as_ref(), &self.blank);
        }
        self.resolve_paths(&mut job);
        Some(DeclaredJob { job: Arc::new(job), places })
    }

    fn resolve_paths(&self, job: &mut Job) {
        let has_default_dir = Arc::ptr_eq(&job.dir, &self.defaults.dir);
        job.dir = if has_default_dir {
            self.default_dir.clone()
        } else {
            working_folder(self.folder, job)
        };
        for path in job.env_file.iter_mut().chain(&mut job.requires) {
            *path = self.folder.join(&*path);
        }
    }

    fn read_schedule(&mut self, table: &mut TableReader, zone: &Zone) -> Schedule {
        let mut given = SCHEDULE_KEYS.into_iter().filter(|key| table.has(key));
        if let (Some(first), Some(second)) = (given.next(), given.next()) {
            table.error(
                second,
                format!("a job has one kind of schedule, not both `{first}` and `{second}`"),
            );
        }
        let start = table.get("start", values::parsed);
        if start.is_some() && !table.has("every") {
            table.error("start", "`start` is the first point of `every`, which this job lacks");
        }
        let grid =
            |interval| Schedule::Every(IntervalSchedule { interval, start, zone: zone.clone() });
        let schedules = [
            table.get("every", values::interval).map(grid),
            table.get("cooldown", values::pause).map(Schedule::Cooldown),
            self.read_calendar(table, "at", CalendarRule::at, zone).map(Schedule::At),
            self.read_calendar(table, "cron", CalendarRule::cron, zone).map(Schedule::Cron),
            table
                .get("once", values::parsed)
                .map(|stamp: WrittenTime| Schedule::Once(stamp.instant(zone))),
            filled_list(table, "after", values::name).map(Schedule::After),
        ];
        schedules.into_iter().flatten().next().unwrap_or_default()
    }

    fn read_calendar(
        &mut self,
        table: &mut TableReader,
        key: &'static str,
        parse: fn(&str) -> Result<CalendarRule, String>,
        zone: &Zone,
    ) -> Option<CalendarSchedule> {
        let lines = filled_list(table, key, |value| {
            let written = (key, values::written(value)?);
            if let Some(line) = self.lines.get(&written) {
                return Ok(line.clone());
            }
            let line = Arc::new(parse(&written.1)?);
            self.lines.insert(written, line.clone());
            Ok(line)
        })?;
        Some(CalendarSchedule { lines, zone: zone.clone() })
    }
}

fn working_folder(folder: &Path, job: &Job) -> Arc<Path> {
    match job.dir.to_str() {
        Some(Job::HOME) => job.dir.clone(),
        Some("") => folder.into(),
        _ => folder.join(&job.dir).into(),
    }
}

fn filled_list<T>(
    table: &mut TableReader,
    key: &'static str,
    read: impl FnMut(&TomlValue) -> Result<T, String>,
) -> Option<Vec<T>> {
    let items = table.list(key, read)?;
    if items.is_empty() {
        table.error(key, format!("`{key}` is an empty list, so the job could never fire"));
    }
    Some(items).filter(|items| !items.is_empty())
}

/// The keys that `[defaults]` may have too.
fn read_options(table: &mut TableReader, job: &mut Job, zone: &mut Option<Zone>) {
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
    table.set(&mut job.on_start, "on_start", values::flag);
    table.set(&mut job.missed, "missed", values::choice);
    table.set(&mut job.overlap, "overlap", values::choice);
    table.set(&mut job.retries, "retries", values::count);
    table.set(&mut job.retry_delay, "retry_delay", values::duration);
    table.fill(&mut job.retry_max_delay, "retry_max_delay", values::duration);
    table.set(&mut job.expected, "expected", values::duration);

    table.set(&mut job.shell, "shell", shell);
    table.set(&mut job.dir, "dir", |value| path(value).map(Arc::from));
    table.fill(&mut job.user, "user", values::name);
    table.fill(&mut job.env_file, "env_file", path);
    table.set(&mut job.stdin, "stdin", text);
    table.fill(&mut job.nice, "nice", nice);
    if let Some(requires) = table.list("requires", path) {
        job.requires = requires;
    }
    for (name, value) in table.table("env").map(|env| env.pairs(variable)).unwrap_or_default() {
        job.env.retain(|(default, _)| *default != name);
        job.env.push((name, value));
    }
    job.secrets.extend(table.list("secrets", values::name).unwrap_or_default());
    job.not_secret.extend(table.list("not_secret", values::name).unwrap_or_default());

    table.fill(&mut job.limits.timeout, "timeout", values::positive_duration);
    table.set(&mut job.limits.kill_after, "kill_after", values::duration);
    table.set(&mut job.limits.output_bytes, "output_limit", values::size);
    table.set(&mut job.limits.leftovers, "leftovers", values::choice);
    table.set(&mut job.limits.release_after_timeout, "release_after_timeout", values::flag);
    match table.list("success_codes", exit_code) {
        Some(codes) if codes.is_empty() => {
            table.error("success_codes", "`success_codes` is empty, so no run could succeed");
        }
        Some(codes) => job.limits.success_codes = codes.into(),
        None => {}
    }
    table.set(&mut job.stuck_after, "stuck_after", values::positive_duration);
    table.fill(&mut job.fresh_within, "fresh_within", values::pause);
    table.fill(&mut job.ping, "ping", super::alerts::web_address);
}

pub(super) fn command(value: &TomlValue) -> Result<JobCommand, String> {
    let TomlValue::Array(items) = value else {
        return values::filled_text(value).map(JobCommand::Shell);
    };
    let argv: Vec<_> =
        items.iter().map(|item| values::text(item.get_ref())).collect::<Result<_, _>>()?;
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

fn nice(value: &TomlValue) -> Result<i8, String> {
    let nice = i8::try_from(values::integer(value)?).ok().filter(|nice| (-20..=19).contains(nice));
    nice.ok_or("expected a number from 0 to 19, or down to -20 for a daemon that is root".into())
}

fn exit_code(value: &TomlValue) -> Result<u8, String> {
    values::integer(value)?.try_into().map_err(|_| "an exit code is from 0 to 255".into())
}

pub(super) fn variable(name: &str, value: &TomlValue) -> Result<(String, String), String> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err(format!("{name:?} cannot be the name of a variable"));
    }
    let value = values::text(value).map_err(|error| format!("`{name}`: {error}"))?;
    Ok((name.to_owned(), value))
}
