//! Prints a run's output as it comes.

use std::io::{self, Write};
use std::time::Duration;

use super::control::has_daemon;
use super::{Context, Failure, Result, print};
use crate::keeper::Output;
use crate::model::{Outcome, RunId, SkipReason};
use crate::report::history::{Run, rows};
use crate::settings::Settings;
use crate::store::{HistoryFilter, RunRow, Store};

const POLL: Duration = Duration::from_millis(50);

/// Copies the output to `to` until the run has ended, and returns the run as it then is.
pub(super) async fn to_its_end(
    settings: &Settings,
    store: &Store,
    mut run: RunRow,
    to: &mut impl Write,
) -> Result<RunRow> {
    let (folder, mut position) = (settings.folder(), 0);
    let filter = HistoryFilter { run: Some(run.id), limit: 1, ..HistoryFilter::default() };
    loop {
        if let Some(output) = Output::open(&folder, run.id)? {
            position = output.copy(position..u64::MAX, to)?;
            to.flush()?;
        }
        if !run.outcome.is_open() {
            return Ok(run);
        }
        tokio::time::sleep(POLL).await;
        run = rows(settings, store, &filter)
            .await?
            .pop()
            .ok_or_else(|| Failure::Failed("the run is gone".into()))?;
    }
}

/// Follows the job's first run after `last_run` through its retries, and fails if that does.
pub(super) async fn triggered_run(
    context: &Context,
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
    let mut attempt = 1;
    loop {
        let is_attended = has_daemon(settings, store).await?;
        let is_loaded = store.is_loaded(key).await?;
        let Some(run) = rows(settings, store, &filter).await?.pop() else {
            if !is_attended {
                return Err(Failure::Failed(format!(
                    "the daemon has stopped; {job} waits for the next"
                )));
            }
            if !is_loaded {
                return Err(Failure::Failed(format!("{job} has left the configuration")));
            }
            tokio::time::sleep(POLL).await;
            continue;
        };
        filter.after = Some(run.id);
        if run.outcome == Outcome::Skipped && run.reason == Some(SkipReason::Cancelled.to_string())
        {
            return Err(Failure::Failed(format!("{job} was cancelled while it waited")));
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
        context.show(&Run::new(run, settings), |_| Ok(()))?;
        if outcome != Outcome::Succeeded {
            return Err(Failure::Failed(words));
        }
        print::note(words);
        return Ok(());
    }
}
