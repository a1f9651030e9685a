//! What an instance hands to a process actor.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use crate::health::ProgressTracker;
use crate::host;
use crate::keeper::{LaunchFile, LaunchSpec};
use crate::model::{Attempt, Job, OpenRun, Outcome, SkipReason, Trigger, WatchedFile};
use crate::settings::Settings;
use crate::time::{Duration, Time};

/// A run whose time is further ahead came due before the clock was set back, and is not held for it.
const LONGEST_HOLD: Duration = Duration::seconds(1);

/// It outlives the actor, so a restarted one has lost nothing.
pub struct RunAssignment {
    pub run: OpenRun,
    pub job: Arc<Job>,
    /// False if the job has left the configuration, which alone says what is executed.
    pub is_configured: bool,
    pub watermark: Option<Time>,
    pub export_all: bool,
    /// Its parameters and its parents' outputs as variables, or why it cannot begin.
    pub values: Result<Vec<(String, String)>, String>,
    /// The uptime at which this node took the run on.
    pub since: Duration,
    /// Set while the journal is yet to be created.
    pub lacks_journal: Cell<bool>,
    /// The reason, once the run is to be stopped.
    pub cancel: OnceCell<&'static str>,
    pub tracker: ProgressTracker,
}

impl RunAssignment {
    pub(super) fn launch(&self, settings: &Settings) -> LaunchSpec {
        let job = &self.job;
        let own = self.own_variables(settings).map(|(name, value)| (name.to_owned(), value));
        let values = self.values.iter().flatten().cloned();
        let (file, mut placeholders) = (self.file(settings), self.run.attempt.task.params.clone());
        placeholders.extend(
            file.as_ref().map(|_| (WatchedFile::PLACEHOLDER.into(), LaunchFile::MARK.into())),
        );
        LaunchSpec {
            program: job.program().to_owned(),
            arguments: job.arguments(&placeholders),
            dir: (!job.starts_at_home()).then(|| job.dir.to_path_buf()),
            user: job.process.user.clone(),
            shell: job.shell[0].clone(),
            requires: job.process.requires.clone(),
            env_file: job.process.env_file.clone(),
            env: settings.env_with(&job.process.env, values.clone().chain(own)),
            withheld: settings.withheld.clone(),
            stdin: job.process.stdin.clone(),
            file,
            nice: job.process.nice,
            secrets: job.process.secrets.clone(),
            not_secret: values
                .map(|(name, _)| name)
                .chain(job.process.not_secret.clone())
                .collect(),
            not_before: Some(job.due_time(&self.run.attempt))
                .filter(|due| *due <= host::now() + LONGEST_HOLD),
        }
    }

    /// A step is given the path even if the file has gone, since its parents may have taken it away.
    fn file(&self, settings: &Settings) -> Option<LaunchFile> {
        let Attempt { trigger, number, task, .. } = &self.run.attempt;
        let rule = settings.pipelines.watch_of(&self.job)?;
        let WatchedFile { version, name } = task.file.as_ref()?;
        let otherwise = match (trigger, number) {
            (Trigger::File, 1) => (Outcome::Skipped, SkipReason::FileChanged.to_string()),
            (Trigger::File, _) => (
                Outcome::Cancelled,
                "its file changed or disappeared before it could be tried again".into(),
            ),
            (Trigger::After, _) => {
                (Outcome::Cancelled, format!("its file {name} has changed since the first step"))
            }
            _ => (Outcome::Failed, format!("its file {name} has changed, or is no longer there")),
        };
        let path = name.path_from(&rule.base).into();
        Some(LaunchFile { path, version: *version, may_be_gone: self.job.is_step(), otherwise })
    }

    /// Those that have no value are empty, so that none is inherited from a lancio further up.
    fn own_variables(&self, settings: &Settings) -> [(&'static str, String); Job::VARIABLES.len()] {
        let Self { run, job, watermark, export_all, .. } = self;
        let time = |time| settings.zone.rfc3339(time);
        let (task, clock) = (&run.attempt.task, &settings.pipelines.root_of(job).zone);
        let upstream = if task.upstream.failure.is_some() { "failed" } else { "succeeded" };
        [
            ("LANCIO_FROM", task.window.from.map(|from| clock.rfc3339(from)).unwrap_or_default()),
            ("LANCIO_TO", clock.rfc3339(task.window.to)),
            ("LANCIO_DATE", clock.wall(task.window.to).date().to_string()),
            ("LANCIO_UPSTREAM", if job.is_step() { upstream.into() } else { String::new() }),
            (WatchedFile::VARIABLE, String::new()),
            ("LANCIO_JOB", job.name.clone()),
            ("LANCIO_JOB_ID", job.id.map(|id| id.to_string()).unwrap_or_default()),
            ("LANCIO_INSTANCE", run.instance.to_string()),
            ("LANCIO_COMPANY", settings.company.clone()),
            ("LANCIO_OPERATION", job.operation.clone().unwrap_or_default()),
            ("LANCIO_DIRECTION", job.direction.clone().unwrap_or_default()),
            ("LANCIO_RUN", run.id.to_string()),
            ("LANCIO_ATTEMPT", run.attempt.number.to_string()),
            ("LANCIO_SCHEDULED", time(run.attempt.scheduled)),
            ("LANCIO_LAST_SUCCESS", watermark.map(time).unwrap_or_default()),
            ("LANCIO_EXPORT_ALL", u8::from(*export_all).to_string()),
        ]
    }
}
