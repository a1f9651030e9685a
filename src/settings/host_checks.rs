//! Warnings: what is wrong on this host today, and may be right on another or tomorrow.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::jobs::{DeclaredJob, JobSpans};
use super::layers::LayeredSettings;
use super::probe::{self, ProbeAnswers, ProbeQuestion};
use super::problem::Diagnostics;
use super::source::SourceSpan;
use crate::model::{Database, Job, JobCommand, ProcessOptions, QueueWorkers, ValueSource};
use crate::schedule::Schedule;
use crate::time::Time;
use crate::variables::read_env_file;

/// All that the configuration asks of this host.
pub(super) struct HostRequirements<'a> {
    pub entries: &'a [DeclaredJob],
    pub queues: &'a [(QueueWorkers, SourceSpan)],
    /// The main file's.
    pub folder: &'a Path,
    pub database: (&'a LayeredSettings, SourceSpan),
    pub cluster: Option<SourceSpan>,
    /// The first alert that goes through sendmail.
    pub sendmail: Option<SourceSpan>,
}

/// Returns what makes each job unavailable, by its name, where that is sure before any run.
pub(super) fn warn(
    needs: HostRequirements,
    now: Time,
    diagnostics: &Diagnostics,
) -> HashMap<String, String> {
    let queues: Vec<_> = needs.queues.iter().map(as_job).collect();
    let entries = || needs.entries.iter().filter(|entry| entry.job.enabled).chain(&queues);
    let default_path = std::env::var("PATH").unwrap_or_default();
    let database_folder = database_folder(needs.database.0);

    // Thousands of jobs tend to share a few programs, users and paths.
    let mut jobs: Vec<_> = entries().map(|entry| &*entry.job).collect();
    jobs.dedup_by(|job, other| needs_the_same(job, other));
    let jobs = || jobs.iter().copied();
    let programs: BTreeSet<_> =
        jobs().filter_map(|job| RequiredProgram::of(job, &default_path)).collect();
    let users: BTreeSet<_> = jobs().filter_map(|job| job.process.user.as_ref()).collect();
    let paths = jobs().flat_map(paths).chain(database_folder);
    let env_files: BTreeSet<_> = jobs().filter_map(|job| job.process.env_file.as_ref()).collect();
    let value_files = jobs().flat_map(|job| value_files(job, needs.folder));
    let questions =
        (programs.iter().flat_map(RequiredProgram::candidates).map(ProbeQuestion::IsExecutable))
            .chain(users.into_iter().cloned().map(ProbeQuestion::HasUser))
            .chain(paths.map(|path| ProbeQuestion::Exists(path.into())))
            .chain(value_files.map(|path| ProbeQuestion::Exists(path.into())))
            .chain(env_files.iter().map(|path| ProbeQuestion::IsEnvFile(path.into())))
            .chain(needs.sendmail.as_ref().map(|_| ProbeQuestion::HasSendmail));
    let answers = probe::ask(questions.collect());
    let programs: BTreeMap<_, _> =
        programs.into_iter().map(|it| (it, it.search(&answers))).collect();

    let is_faulty =
        |path: &&PathBuf| answers.get(&ProbeQuestion::IsEnvFile(path.into())) == Some(&false);
    let fault = |path: &PathBuf| Some((path.clone(), read_env_file(path, |_| None).err()?));
    let env_faults: HashMap<_, _> =
        env_files.into_iter().filter(is_faulty).filter_map(fault).collect();

    let (layered, _) = needs.database;
    if let Some(place) = needs.cluster
        && matches!(layered.database, Database::Sqlite(_))
        && layered.unread_database.is_none()
    {
        diagnostics.warn(
            place,
            "`cluster = true` needs PostgreSQL: set `database`, or LANCIO_DATABASE for the daemon",
        );
    }
    if let Some(folder) = database_folder
        && let Some(fault) = look_up(folder, &answers).words()
    {
        diagnostics
            .warn(needs.database.1, format!("the database's folder {} {fault}", folder.display()));
    }
    if let Some(place) = needs.sendmail {
        match answers.get(&ProbeQuestion::HasSendmail) {
            Some(true) => {}
            Some(false) => {
                diagnostics
                    .warn(place, "this host has no sendmail: install one, or set `url` in [mail]");
            }
            None => diagnostics.warn(place, "the search of PATH for sendmail does not answer"),
        }
    }
    let lack = |entry: &DeclaredJob| {
        let program =
            RequiredProgram::of(&entry.job, &default_path).map(|program| &programs[&program]);
        for lack in environment_lacks(&entry.job, needs.folder, &env_faults, &answers) {
            diagnostics.warn(
                entry.places.name.clone(),
                format!("{:?} cannot run: {lack}", entry.job.name),
            );
        }
        let lack = warn_of_job(entry, program, &answers, now, diagnostics)?;
        Some((entry.job.name.clone(), lack))
    };
    entries().filter_map(lack).collect()
}

/// It must compare all that a question is made from.
fn needs_the_same(job: &Job, other: &Job) -> bool {
    (job.program(), job.dir.as_os_str()) == (other.program(), other.dir.as_os_str())
        && job.process.is_written_as(&other.process)
}

/// A queue's command needs what a job's does.
fn as_job((QueueWorkers { name, command, .. }, place): &(QueueWorkers, SourceSpan)) -> DeclaredJob {
    let process = ProcessOptions {
        user: command.user.clone(),
        env_file: command.env_file.clone(),
        env: command.env.clone(),
        ..ProcessOptions::default()
    };
    let job = Job {
        name: format!("queue {name}"),
        command: JobCommand::Direct(vec![command.template.program().to_owned()]),
        dir: command.dir.clone().into(),
        process: process.into(),
        ..Job::default()
    };
    DeclaredJob { job: Arc::new(job), places: JobSpans::all_at(place) }
}

fn environment_lacks<'a>(
    job: &'a Job,
    folder: &'a Path,
    env_faults: &'a HashMap<PathBuf, std::io::Error>,
    answers: &'a ProbeAnswers,
) -> impl Iterator<Item = String> {
    let of_env_file = job.process.env_file.iter().filter_map(|path| {
        Some(format!("cannot read its env_file {}: {}", path.display(), env_faults.get(path)?))
    });
    let of_variables = job.process.env.iter().filter_map(|(_, value)| match value.source()? {
        ValueSource::Env(name) => {
            std::env::var_os(name).is_none().then(|| format!("the variable {name} is not set here"))
        }
        ValueSource::File(_) => None,
    });
    let of_files = value_files(job, folder).filter_map(|path| {
        Some(format!("{} {}", path.display(), look_up(&path, answers).words()?))
    });
    of_env_file.chain(of_variables).chain(of_files)
}

fn value_files<'a>(job: &'a Job, folder: &'a Path) -> impl Iterator<Item = PathBuf> {
    job.process.env.iter().filter_map(|(_, value)| match value.source()? {
        ValueSource::File(path) => Some(folder.join(path)),
        ValueSource::Env(_) => None,
    })
}

fn warn_of_job(
    DeclaredJob { job, places }: &DeclaredJob,
    program: Option<&ProbeOutcome>,
    answers: &ProbeAnswers,
    now: Time,
    diagnostics: &Diagnostics,
) -> Option<String> {
    let (name, mut sure_lack) = (&job.name, None);
    let mut cannot_run = |place: &SourceSpan, lack: String, is_sure: bool| {
        diagnostics.warn(place.clone(), format!("{name:?} cannot run: {lack}"));
        if is_sure {
            sure_lack = Some(lack);
        }
    };
    let may_wait = |place: &SourceSpan, what: &dyn std::fmt::Display| {
        diagnostics
            .warn(place.clone(), format!("{name:?} may have to wait: {what} does not answer"));
    };
    if matches!(job.schedule, Schedule::Once(time) if time < now) {
        diagnostics.warn(places.schedule.clone(), format!("the time of {name:?} is past"));
    }
    match program {
        Some(ProbeOutcome::No) => {
            let (program, has_other_path) =
                (job.program(), job.process.env_file.is_some() || job.process.user.is_some());
            let mut lack = format!("its program {program:?} is missing or not executable");
            if program.contains(" -") {
                lack += r#"; in `command` and in `shell`, make each argument an item of a list, as in ["bash", "-e"]"#;
            }
            cannot_run(&places.command, lack, program.contains('/') || !has_other_path);
        }
        Some(ProbeOutcome::NoAnswer(path)) => may_wait(&places.command, &path.display()),
        Some(ProbeOutcome::Yes) | None => {}
    }
    if let Some(user) = &job.process.user {
        match answers.get(&ProbeQuestion::HasUser(user.clone())) {
            Some(true) => {}
            Some(false) => cannot_run(&places.name, format!("there is no user {user:?}"), true),
            None => may_wait(&places.name, &format_args!("the search for user {user:?}")),
        }
    }
    for path in paths(job) {
        match look_up(path, answers) {
            ProbeOutcome::Yes => {}
            ProbeOutcome::No => {
                let is_required = job.process.requires.iter().any(|required| required == path);
                cannot_run(&places.name, format!("{} does not exist", path.display()), is_required);
            }
            ProbeOutcome::NoAnswer(path) => may_wait(&places.name, &path.display()),
        }
    }
    if job.process.nice.is_some_and(|nice| nice < 0) && !rustix::process::geteuid().is_root() {
        let warning =
            format!("{name:?} has a `nice` below 0, which needs a daemon that runs as root");
        diagnostics.warn(places.name.clone(), warning);
    }
    if let Some(percent) = job.limits.cpu_percent
        && let Ok(cores) = std::thread::available_parallelism()
        && percent as usize > cores.get() * 100
    {
        let warning = format!("{name:?} has a `cpu_limit` of more cores than this host's {cores}");
        diagnostics.warn(places.name.clone(), warning);
    }
    sure_lack
}

enum ProbeOutcome {
    Yes,
    No,
    NoAnswer(PathBuf),
}

impl ProbeOutcome {
    fn words(&self) -> Option<&'static str> {
        match self {
            Self::Yes => None,
            Self::No => Some("does not exist"),
            Self::NoAnswer(_) => Some("does not answer"),
        }
    }
}

fn look_up(path: &Path, answers: &ProbeAnswers) -> ProbeOutcome {
    match answers.get(&ProbeQuestion::Exists(path.into())) {
        Some(true) => ProbeOutcome::Yes,
        Some(false) => ProbeOutcome::No,
        None => ProbeOutcome::NoAnswer(path.into()),
    }
}

/// Only a run looks up the home folder.
fn paths(job: &Job) -> impl Iterator<Item = &Path> {
    let dir = Some(&*job.dir).filter(|_| !job.starts_at_home());
    job.process.requires.iter().chain(&job.process.env_file).map(AsRef::as_ref).chain(dir)
}

/// The daemon makes the state folder, but no other.
fn database_folder(layered: &LayeredSettings) -> Option<&Path> {
    let Database::Sqlite(path) = &layered.database else { return None };
    path.parent().filter(|folder| !layered.state_dir.starts_with(folder))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RequiredProgram<'a> {
    name: &'a str,
    dir: &'a Path,
    search_path: &'a str,
}

impl<'a> RequiredProgram<'a> {
    /// None for one that lies in the home folder.
    fn of(job: &'a Job, default_path: &'a str) -> Option<Self> {
        let name = job.program();
        let is_at_home = job.starts_at_home() && name.contains('/') && !name.starts_with('/');
        let own_path = job.process.env.iter().find(|(name, _)| name == "PATH");
        let search_path =
            own_path.and_then(|(_, value)| value.written()).map_or(default_path, String::as_str);
        (!is_at_home).then_some(Self { name, dir: &job.dir, search_path })
    }

    fn candidates(&self) -> impl Iterator<Item = PathBuf> + use<'a> {
        crate::host::program_candidates(self.name, self.dir, self.search_path.as_ref())
    }

    fn search(&self, answers: &ProbeAnswers) -> ProbeOutcome {
        let look = |path: PathBuf| match answers.get(&ProbeQuestion::IsExecutable(path.clone())) {
            Some(is_there) => is_there.then_some(ProbeOutcome::Yes),
            None => Some(ProbeOutcome::NoAnswer(path)),
        };
        self.candidates().find_map(look).unwrap_or(ProbeOutcome::No)
    }
}
