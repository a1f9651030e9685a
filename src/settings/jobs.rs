//! `[defaults]` and `[[job]]`

pub(super) mod digest;
pub(super) mod family;
mod no_effect;
mod options;
mod params;
pub(super) mod schedule;
mod watch;

use std::path::Path;
use std::sync::Arc;

use super::calendars::Calendars;
use super::declarations::MOST_JOBS;
use super::definitions::definition_in;
use super::pools::Pools;
use super::source::SourceSpan;
use super::table::{TableReader, TomlValue};
use super::values;
use crate::model::{
    CopyOnWrite, Injection, Job, JobCommand, JobDefinition, ProcessOptions, find_injection,
};
use crate::schedule::{HolidayPolicy, Schedule, Workdays};
use crate::time::Zone;
use family::{FamilyMember, JobFamily};
use options::{JobOptions, read_options};
pub(super) use options::{command, success_codes, variable};
use schedule::{SCHEDULE_KEYS, ScheduleReader};
use watch::WATCH_KEYS;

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

impl JobSpans {
    pub fn all_at(place: &SourceSpan) -> Self {
        let [name, id, instance, schedule, command, params] =
            std::array::from_fn(|_| place.clone());
        Self { name, id, instance, schedule, command, params }
    }
}

/// What the `[[job]]` tables have given so far, each in the order of the files.
#[derive(Default)]
pub(super) struct DeclaredJobs {
    pub jobs: Vec<DeclaredJob>,
    pub templates: Vec<DeclaredJob>,
    /// Those that name a template, which may be yet to come.
    pub from_templates: Vec<(String, JobDefinition, SourceSpan)>,
    /// With the members of families, whether or not they were read.
    pub count: usize,
}

/// What a table's `template` key makes of it.
enum JobTableKind {
    Job,
    Template,
    FromTemplate,
}

fn table_kind(template: &TomlValue) -> Result<JobTableKind, String> {
    if template.as_str().is_some() {
        return Ok(JobTableKind::FromTemplate);
    }
    Ok(if values::flag(template)? { JobTableKind::Template } else { JobTableKind::Job })
}

/// What the main file declares for its jobs.
pub(super) struct JobContext<'a> {
    pub folder: &'a Path,
    pub company: &'a str,
    pub zone: &'a Zone,
    pub calendars: &'a Calendars,
    pub pools: &'a Pools,
}

pub(super) struct JobSettingsReader<'a> {
    context: JobContext<'a>,
    may_be_cluster: bool,
    /// For the many jobs that have no `dir` of their own to share.
    default_dir: Arc<Path>,
    /// Likewise, for a job whose options are those of the one before.
    last_process: CopyOnWrite<ProcessOptions>,
    /// A job with no key at all, and one with those of `[defaults]`. Their paths are as written.
    blank: Job,
    defaults: JobOptions,
    schedules: ScheduleReader,
}

impl<'a> JobSettingsReader<'a> {
    pub fn new(main: &mut TableReader, context: JobContext<'a>) -> Self {
        let blank = Job { dir: Path::new("").into(), zone: context.zone.clone(), ..Job::default() };
        let mut defaults = JobOptions {
            job: blank.clone(),
            zone: None,
            calendar: None,
            on_holiday: HolidayPolicy::Skip,
        };
        if let Some(mut table) = main.table("defaults") {
            read_options(&mut table, &mut defaults, &context);
            let own = "belongs to one job, and cannot be a default";
            table.forbid(
                &[
                    "name",
                    "id",
                    "command",
                    "start",
                    "renamed_from",
                    "params",
                    "when",
                    "each",
                    "template",
                ],
                own,
            );
            table.forbid(&SCHEDULE_KEYS, own);
            table.forbid(&WATCH_KEYS, own);
            table.finish();
        }
        Self {
            default_dir: working_folder(context.folder, &defaults.job),
            last_process: CopyOnWrite::default(),
            context,
            may_be_cluster: main.has("cluster"),
            blank,
            defaults,
            schedules: ScheduleReader::default(),
        }
    }

    /// A job with errors is still added if it has a name, so that checks across jobs see it.
    pub fn read(&mut self, mut table: TableReader, declared: &mut DeclaredJobs) {
        let family = JobFamily::read(&mut table);
        let was_within = declared.count <= MOST_JOBS;
        declared.count = declared.count.saturating_add(family.size());
        if declared.count > MOST_JOBS {
            if was_within {
                table.error("each", "a configuration can have 100,000 jobs at most");
            }
            return;
        }
        let list = match table.get("template", table_kind).unwrap_or(JobTableKind::Job) {
            JobTableKind::Job => &mut declared.jobs,
            JobTableKind::Template => {
                let own = "belongs to one job, so a template cannot have it";
                table.forbid(&["id", "renamed_from"], own);
                &mut declared.templates
            }
            JobTableKind::FromTemplate => {
                let place = table.place.clone();
                let definition = definition_in(table).map(|(name, it)| (name, it, place));
                return declared.from_templates.extend(definition);
            }
        };
        let errors = table.diagnostics.error_count();
        // The members would all have the same errors.
        for member in family.members().take_while(|_| table.diagnostics.error_count() == errors) {
            list.extend(self.read_member(table.for_member(), &member));
        }
    }

    fn read_member(
        &mut self,
        mut table: TableReader,
        member: &FamilyMember,
    ) -> Option<DeclaredJob> {
        let mut options = self.defaults.clone();
        let name = table.require("name", |value| member.distinct_name(value));
        read_options(&mut table, &mut options, &self.context);
        let JobOptions { mut job, zone, calendar, on_holiday } = options;
        job.name = name.clone().unwrap_or_default();
        job.id = table.get("id", values::count);
        job.renamed_from =
            table.list("renamed_from", |value| member.name(value)).unwrap_or_default();
        job.command = table.require("command", command).unwrap_or(job.command);
        job.zone = zone.clone().unwrap_or(job.zone);
        job.workdays = calendar.map(|calendar| Workdays { calendar, on_holiday });
        let watch = watch::read(&mut table, self.context.folder, member)
            .map(|rule| Schedule::Watch(rule.into()));
        job.schedule = self.schedules.read(&mut table, &job, member).or(watch).unwrap_or_default();
        self.schedules.complete(&table, &mut job, self.context.company);
        job.params = table.table("params").map(params::read).unwrap_or_default();
        table.set(&mut job.when, "when", values::choice);
        member.complete(&mut job, &table);
        no_effect::report(&table, &job);
        let places = JobSpans {
            params: table.place_of("params"),
            name: table.place_of("name"),
            id: table.place_of("id"),
            instance: table.place_of("instance"),
            schedule: table.place_of(job.schedule.kind()),
            command: table.place_of("command"),
        };
        table.finish();
        if self.may_be_cluster {
            job.digest = digest::of(&job, zone.as_ref(), &self.blank);
        }
        self.resolve_paths(&mut job);
        self.share_process_options(&mut job);
        name.map(|_| DeclaredJob { job: Arc::new(job), places })
    }

    fn resolve_paths(&self, job: &mut Job) {
        let (folder, has_default_dir) =
            (self.context.folder, Arc::ptr_eq(&job.dir, &self.defaults.job.dir));
        job.dir =
            if has_default_dir { self.default_dir.clone() } else { working_folder(folder, job) };
        let process = &mut *job.process;
        for path in process.env_file.iter_mut().chain(&mut process.requires) {
            *path = folder.join(&*path);
        }
    }

    fn share_process_options(&mut self, job: &mut Job) {
        if job.process.is_written_as(&self.last_process) {
            job.process = self.last_process.clone();
        } else {
            self.last_process = job.process.clone();
        }
    }
}

fn working_folder(folder: &Path, job: &Job) -> Arc<Path> {
    match job.dir.to_str() {
        Some(Job::HOME) => job.dir.clone(),
        Some("") => folder.into(),
        _ => folder.join(&job.dir).into(),
    }
}

/// How the value that replaces `mark` would be executed, if it would.
pub(super) fn injection_in(command: &JobCommand, mark: &str) -> Option<Injection> {
    match command {
        // `${name}` is the shell's own.
        JobCommand::Shell(text) => {
            text.replace(&format!("${mark}"), "").contains(mark).then_some(Injection::Script)
        }
        JobCommand::Direct(words) => find_injection(words, mark),
    }
}
