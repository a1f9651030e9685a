use std::time::{Duration, Instant};

use super::context::read_store;
use super::follow::TimeWithoutDaemon;
use super::print::{self, maybe};
use super::{CliError, GlobalOptions, Result, sending};
use crate::host;
use crate::model::{BackfillArguments, CommandText, WindowTime};
use crate::pipeline::{GraphJob, Records, now_or_never};
use crate::report::backfill::{BackfillFollower, BackfillPreview, BackfillProgress};
use crate::report::{LocalTime, has_daemon};
use crate::settings::Settings;
use crate::step::plan_backfill;
use crate::store::{AcceptedCommand, Store};

const POLL: Duration = Duration::from_millis(200);
const BETWEEN_PROGRESS_LINES: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct BackfillArgs {
    /// The jobs' names
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,
    /// The first day or time whose occurrences count
    #[arg(long, value_name = "DATE")]
    from: WindowTime,
    /// The last day or time whose occurrences count
    #[arg(long, value_name = "DATE")]
    to: WindowTime,
    /// Also run the windows that have succeeded, or that are older than the history
    #[arg(long)]
    redo: bool,
    /// List the runs, and start none
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Show the progress, and exit 1 if any run fails
    #[arg(long)]
    wait: bool,
}

pub(super) fn run(context: &GlobalOptions, args: &BackfillArgs) -> Result {
    let BackfillArgs { ref jobs, from, to, redo, dry_run, wait } = *args;
    if dry_run {
        return preview(context, &BackfillArguments { jobs: jobs.clone(), from, to, redo });
    }
    let target = match &jobs[..] {
        [job] if !job.starts_with('[') => job.clone(),
        _ => serde_json::json!(jobs).to_string(),
    };
    let argument = format!("from {from}, to {to}{}", if redo { ", redo" } else { "" });
    let text = CommandText::new("backfill", Some(target), Some(argument));
    let (settings, batch) = (&context.in_force_for_runs()?, sending::CommandList::of(&text));
    if !wait {
        return sending::send_all(context, settings, batch);
    }
    sending::send_and_follow(context, settings, batch, &async |store, _, command| {
        let progress = follow(settings, store, jobs, command).await?;
        super::failure::unless_reader_left(context.show(&progress, |_| Ok(())))?;
        let was_cancelled = store.was_backfill_cancelled(command.id).await?;
        let words = format!(
            "the backfill {}: {}",
            if was_cancelled { "was cancelled" } else { "is over" },
            words(progress)
        );
        if was_cancelled || progress.failed + progress.skipped > 0 {
            return Err(CliError::Failed(words));
        }
        print::note(words);
        Ok(())
    })
}

fn preview(context: &GlobalOptions, order: &BackfillArguments) -> Result {
    let (settings, now) = (context.in_force_for_runs()?, host::now());
    let graph = settings.graph_with(&order.jobs);
    let plan = read_store(&settings, async |store| match store {
        Some(store) => {
            store.require_windows().await?;
            plan_backfill(store, &settings, &graph, order, now).await
        }
        None => Ok(now_or_never(plan_backfill(&Records::default(), &settings, &graph, order, now))),
    })??;
    context.show(&BackfillPreview::new(&plan, &settings.zone), |preview| {
        let time = |LocalTime(time)| time.format("%a %F %T").to_string();
        let rows = preview
            .runs
            .iter()
            .map(|run| [run.job.clone(), maybe(run.from.map(time)), time(run.to)]);
        print::table(["JOB", "FROM", "TO"], rows)?;
        print::note(format_args!("{}; nothing was started", plan.summary()));
        Ok(())
    })
}

async fn follow(
    settings: &Settings,
    store: &Store,
    jobs: &[String],
    command: AcceptedCommand,
) -> Result<BackfillProgress> {
    let graph = settings.graph_with(jobs);
    let involved = jobs.iter().filter_map(|name| graph.get(name)).flat_map(GraphJob::pipeline);
    let mut follower = BackfillFollower::new(store, involved, command).await?;
    let (mut shown, mut without_daemon) =
        ((BackfillProgress::default(), Instant::now()), TimeWithoutDaemon::default());
    while follower.catch_up(store).await? {
        if without_daemon.has_lasted(!has_daemon(&settings.folder(), store, None).await?) {
            return Err(CliError::Failed(
                "the daemon has stopped; the backfill will go on when a daemon starts again".into(),
            ));
        }
        if follower.progress != shown.0 && shown.1.elapsed() >= BETWEEN_PROGRESS_LINES {
            print::note(format_args!("so far: {}", words(follower.progress)));
            shown = (follower.progress, Instant::now());
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(follower.progress)
}

fn words(BackfillProgress { succeeded, failed, skipped }: BackfillProgress) -> String {
    format!("{succeeded} succeeded, {failed} failed, {skipped} skipped")
}
