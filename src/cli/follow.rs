//! Prints a run's output as it comes.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::control::has_daemon;
use super::{Context, Failure, Result, print};
use crate::host;
use crate::keeper::Output;
use crate::model::{InstanceId, Outcome, RunId, SkipReason};
use crate::report::history::{Run, rows};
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
    let (is_here, mut absence) = (folder.host_id().as_ref() == Some(&run.host), Absence::default());
    loop {
        if let Some(output) = Output::open(&folder, run.id)? {
            position = output.copy(position..u64::MAX, to)?;
            to.flush()?;
        }
        if !run.outcome.is_open() {
            return Ok(run);
        }
        // Once it has begun on this host, its journal tells of its end.
        let is_watched = (is_here && run.outcome == Outcome::Running)
            || has_daemon_on(settings, store, &run.host).await?;
        if absence.has_lasted(!is_watched) {
            return Err(Failure::Failed(format!(
                "no daemon runs instance {} on {}, so the end of run {} cannot be seen",
                run.instance, run.node, run.id
            )));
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
    let (mut attempt, mut absence) = (1, Absence::default());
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
            let instance = store.instance_of(key).await?;
            if absence.has_lasted(!is_run(settings, store, instance).await?) {
                return Err(Failure::Failed(format!(
                    "no daemon runs instance {instance}; {job} stays triggered, and `lancio cancel` drops that"
                )));
            }
            tokio::time::sleep(POLL).await;
            continue;
        };
        (filter.after, absence) = (Some(run.id), Absence::default());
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

/// Whether a node has the instance, or is there to take it.
async fn is_run(settings: &Settings, store: &Store, id: InstanceId) -> Result<bool> {
    let (folder, rows) = (settings.folder(), store.instances().await?);
    let row = rows.iter().find(|row| row.id == id);
    if row.is_some_and(|row| row.stopped) {
        return Ok(false);
    }
    Ok(folder.owner(id).is_some()
        || row.is_some_and(|row| {
            row.host != folder.host_id() && row.has_fresh_heartbeat(host::now())
        })
        || store.offered_instances().await?.contains(&id))
}

async fn has_daemon_on(settings: &Settings, store: &Store, host_id: &str) -> Result<bool> {
    let folder = settings.folder();
    if folder.host_id().as_deref() == Some(host_id) {
        return Ok(folder.has_live_node());
    }
    let (cluster, rows) = (store.survey().await?, store.instances().await?);
    Ok(cluster.leases().iter().any(|lease| lease.host == host_id && lease.until > cluster.now)
        || rows.iter().any(|row| {
            row.host.as_deref() == Some(host_id) && row.has_fresh_heartbeat(host::now())
        }))
}

/// Since when there has been no daemon.
#[derive(Default)]
struct Absence(Option<Instant>);

impl Absence {
    fn has_lasted(&mut self, is_absent: bool) -> bool {
        self.0 = is_absent.then(|| self.0.unwrap_or_else(Instant::now));
        self.0.is_some_and(|since| since.elapsed() > HANDOVER)
    }
}
