//! Prints a run's output as it comes.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::{CliError, GlobalOptions, Result, print};
use crate::keeper::StoredOutput;
use crate::model::{Outcome, RunId, SkipReason};
use crate::report::history::{HistoryRun, rows};
use crate::report::{has_daemon, may_be_run};
use crate::settings::Settings;
use crate::store::{HistoryFilter, RunRow, Store};

const POLL: Duration = Duration::from_millis(50);
/// How long an instance may be without a daemon, as when it passes from one node to another.
const HANDOVER: Duration = Duration::from_secs(2);

/// Copies the output to `to` until the run has ended, and returns the run as it then is.
pub(super) async fn to_its_end(
    settings: &Settings,
    store: &Store,
    mut run: RunRow,
    to: &mut impl Write,
) -> Result<RunRow> {
    let (folder, mut position) = (settings.folder(), 0);
    let filter = HistoryFilter { run: Some(run.id), limit: 1, ..HistoryFilter::default() };
    let (is_here, mut without_daemon) =
        (folder.host_id().as_ref() == Some(&run.host), TimeWithoutDaemon::default());
    loop {
        if let Some(output) = StoredOutput::open(&folder, run.id)? {
            position = output.copy(position..u64::MAX, to)?;
            to.flush()?;
        }
        if !run.outcome.is_open() {
            return Ok(run);
        }
        // Once it has begun on this host, its journal tells of its end.
        let is_watched = (is_here && run.outcome == Outcome::Running)
            || has_daemon(&folder, store, Some(&run.host)).await?;
        if without_daemon.has_lasted(!is_watched) {
            return Err(CliError::Failed(format!(
                "no daemon runs instance {} on {}, so the end of run {} cannot be seen",
                run.instance, run.node, run.id
            )));
        }
        tokio::time::sleep(POLL).await;
        run = rows(settings, store, &filter)
            .await?
            .pop()
            .ok_or_else(|| CliError::Failed("the run is gone".into()))?;
    }
}

/// Follows the job's first run after `last_run` through its retries, and fails if that does.
pub(super) async fn triggered_run(
    context: &GlobalOptions,
    settings: &Settings,
    store: &Store,
    job: &str,
    last_run: RunId,
) -> Result {
    let key = store.job_key(job).await?.ok_or_else(|| format!("{job} has been renamed"))?;
    let mut filter = HistoryFilter {
        job: Some(key),
        after: Some(last_run),
        limit: 1,
        ..HistoryFilter::default()
    };
    let (folder, mut attempt, mut without_daemon) =
        (settings.folder(), 1, TimeWithoutDaemon::default());
    loop {
        let is_daemon_up = has_daemon(&folder, store, None).await?;
        let is_loaded = store.is_loaded(key).await?;
        let Some(run) = rows(settings, store, &filter).await?.pop() else {
            if !is_daemon_up {
                return Err(CliError::Failed(format!(
                    "the daemon has stopped; {job} waits for the next"
                )));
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
        if run.outcome == Outcome::Skipped && run.reason == Some(SkipReason::Cancelled.to_string())
        {
            return Err(CliError::Failed(format!("{job} was cancelled while it waited")));
        } else if run.attempt != Some(attempt) {
            continue;
        }
        // With --json, stdout is for the run itself.
        let mut to: Box<dyn Write> =
            if context.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        let run = to_its_end(settings, store, run, &mut to).await?;
        let words = format!("run {} of {job} {}", run.id, run.words());
        if matches!(run.outcome, Outcome::Failed | Outcome::TimedOut)
            && attempt <= settings.job(job)?.retries
        {
            print::note(format_args!("{words}; it will be tried again"));
            attempt += 1;
            continue;
        }
        let outcome = run.outcome;
        context.show(&HistoryRun::new(run, settings), |_| Ok(()))?;
        if outcome != Outcome::Succeeded {
            return Err(CliError::Failed(words));
        }
        print::note(words);
        return Ok(());
    }
}

/// Since when there has been no daemon.
#[derive(Default)]
struct TimeWithoutDaemon(Option<Instant>);

impl TimeWithoutDaemon {
    fn has_lasted(&mut self, is_absent: bool) -> bool {
        self.0 = is_absent.then(|| self.0.unwrap_or_else(Instant::now));
        self.0.is_some_and(|since| since.elapsed() > HANDOVER)
    }
}
