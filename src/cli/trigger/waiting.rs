//! Waits for a triggered run, its retries and its later steps.

use std::io::{self, Write};

use crate::cli::follow::{POLL, TimeWithoutDaemon, to_its_end};
use crate::cli::{CliError, GlobalOptions, Result, print};
use crate::host;
use crate::model::{Outcome, RunId, SkipReason};
use crate::report::history::rows;
use crate::report::pipeline::{StepReport, StepState, later_steps};
use crate::report::{has_daemon, may_be_run};
use crate::settings::Settings;
use crate::store::{HistoryFilter, RunRow, Store};

/// Waits until no later step has anything more to do for the run's window, and tells of each as it ends.
/// Returns those that were needed, and did not succeed.
pub(super) async fn follow_later_steps(
    settings: &Settings,
    store: &Store,
    run: &RunRow,
) -> Result<Vec<String>> {
    let Some(job) = settings.pipelines.get(&run.job) else { return Ok(Vec::new()) };
    let (mut told, mut without_daemon) = (Vec::new(), TimeWithoutDaemon::default());
    loop {
        let is_daemon_up = has_daemon(&settings.folder(), store, None).await?;
        let steps = later_steps(store, job, &run.task.params, run.task.window, host::now()).await?;
        let (pending, over): (Vec<_>, Vec<_>) =
            steps.into_iter().skip(1).partition(StepReport::is_pending);
        let new: Vec<_> = over.into_iter().filter(|step| step.run > Some(run.id)).collect();
        for step in new.iter().filter(|step| !told.contains(&step.run)).collect::<Vec<_>>() {
            let (reason, id) =
                (step.reason.as_ref().map(|it| format!(": {it}")), print::maybe(step.run));
            print::note(format_args!(
                "run {id} of {} {}{}",
                step.job,
                step.outcome.words().replace('_', " "),
                reason.unwrap_or_default()
            ));
            told.push(step.run);
        }
        let Some(next) = pending.first() else {
            return Ok(new
                .into_iter()
                .filter(|step| {
                    !step.is_unneeded && step.outcome != StepState::Ran(Outcome::Succeeded)
                })
                .map(|step| step.job)
                .collect());
        };
        if without_daemon.has_lasted(!is_daemon_up) {
            return Err(daemon_stopped(&next.job));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Follows the job's first run after `last_run` that `is_its_own` through its retries. Returns the last.
pub(super) async fn triggered_run(
    context: &GlobalOptions,
    settings: &Settings,
    store: &Store,
    job: &str,
    last_run: RunId,
    is_its_own: impl Fn(&RunRow) -> bool,
) -> Result<RunRow> {
    let key = store.job_key(job).await?.ok_or_else(|| format!("{job} has been renamed"))?;
    let mut filter = HistoryFilter {
        job: Some(key),
        after: Some(last_run),
        limit: 1,
        ..HistoryFilter::default()
    };
    let (folder, mut attempt, mut without_daemon) =
        (settings.folder(), 1, TimeWithoutDaemon::default());
    let mut failed = None;
    loop {
        // A reload or a cancel may have dropped the retry.
        let is_over = failed.is_some() && !store.has_runs_to_come(key).await?;
        let is_daemon_up = has_daemon(&folder, store, None).await?;
        let is_loaded = store.is_loaded(key).await?;
        let Some(run) = rows(settings, store, &filter).await?.pop() else {
            if let Some(run) = failed.take_if(|_| is_over) {
                print::note("the retry has been dropped");
                return Ok(run);
            }
            if !is_daemon_up {
                return Err(daemon_stopped(job));
            }
            if !is_loaded {
                return Err(CliError::Failed(format!("{job} has left the configuration")));
            }
            let instance = store.instance_of(key).await?;
            if without_daemon.has_lasted(!may_be_run(&folder, store, instance).await?) {
                return Err(CliError::Failed(format!(
                    "no daemon runs instance {instance}; {job} stays triggered, and `lancio cancel` drops that"
                )));
            }
            tokio::time::sleep(POLL).await;
            continue;
        };
        (filter.after, without_daemon) = (Some(run.id), TimeWithoutDaemon::default());
        if !is_its_own(&run) {
            continue;
        }
        if run.outcome == Outcome::Skipped && run.reason == Some(SkipReason::Cancelled.to_string())
        {
            return Err(CliError::Failed(format!("{job} was cancelled while it waited")));
        } else if run.attempt != Some(attempt) {
            continue;
        }
        // With --json, stdout is for the run itself.
        let mut to: Box<dyn Write> =
            if context.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        let run = match to_its_end(settings, store, run.clone(), &mut to).await {
            Err(CliError::ReaderLeft) => to_its_end(settings, store, run, &mut io::sink()).await?,
            ended => ended?,
        };
        if matches!(run.outcome, Outcome::Failed | Outcome::TimedOut)
            && attempt <= settings.job(job)?.retries
        {
            print::note(format_args!(
                "run {} of {job} {}; it will be tried again",
                run.id,
                run.words()
            ));
            (attempt, failed) = (attempt + 1, Some(run));
            continue;
        }
        return Ok(run);
    }
}

fn daemon_stopped(job: &str) -> CliError {
    CliError::Failed(format!("the daemon has stopped; {job} will run when a daemon starts again"))
}
