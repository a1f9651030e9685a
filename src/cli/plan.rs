use std::collections::HashMap;

use super::context::read_store;
use super::print::{self, maybe};
use super::{GlobalOptions, Result, timeline};
use crate::report::Snapshot;
use crate::report::forecast::{Forecast, forecast};
use crate::settings::Settings;
use crate::time::{Duration, WrittenTime, parse_duration, rounded_duration, whole_second};
use crate::{host, runtime};

const MOST_RUNS_LISTED: usize = 50;

#[derive(clap::Args)]
pub(super) struct PlanArgs {
    /// Where the plan begins [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<WrittenTime>,
    /// How much time it covers
    #[arg(long = "for", value_name = "DURATION", default_value = "24h", value_parser = span)]
    span: Duration,
    /// Ignore the store: every job is first seen at the beginning, and lasts its `expected`
    #[arg(long)]
    fresh: bool,
    /// List every run, however many there are
    #[arg(long)]
    runs: bool,
}

fn span(text: &str) -> std::result::Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|span| !span.is_zero())
        .ok_or("it must be more than zero".into())
}

pub(super) fn run(context: &GlobalOptions, args: &PlanArgs) -> Result {
    let (settings, now) = (context.settings()?, host::now());
    let from = args.from.map(|stamp| stamp.instant(&settings.zone));
    let stored = if args.fresh {
        None
    } else {
        read_store(&settings, async |store| match store {
            Some(_) => Snapshot::with_durations(&settings, store, now).await.map(Some),
            None => Ok(None),
        })?
    };
    let report = if let Some((snapshot, measured)) = stored {
        let from = from.unwrap_or(now);
        if from + args.span <= now {
            return Err("that span is past: see `lancio history`, or plan it anew with --fresh"
                .to_owned()
                .into());
        }
        forecast(&settings, snapshot, &measured, now, from, from + args.span)?
    } else {
        let from = from.unwrap_or(whole_second(now));
        let snapshot = runtime::block_on(Snapshot::take(&settings, None, from))?;
        forecast(&settings, snapshot, &HashMap::new(), from, from, from + args.span)?
    };
    context.show(&report, |plan| show(plan, &settings, args.runs))
}

fn show(plan: &Forecast, settings: &Settings, every_run: bool) -> Result {
    let is_listed = every_run || plan.runs.len() <= MOST_RUNS_LISTED;
    if is_listed && !plan.runs.is_empty() {
        list_runs(plan)?;
        print::line("")?;
    }
    print::line(format_args!(
        "From {} to {}",
        plan.from.0.format("%a %F %T"),
        plan.until.0.format("%a %F %T %:z")
    ))?;
    timeline::draw(plan, settings)?;
    if !plan.warnings.is_empty() {
        print::line("")?;
    }
    plan.warnings.iter().try_for_each(print::line)?;
    if !is_listed {
        print::note(format_args!("--runs lists all {} runs.", plan.runs.len()));
    }
    Ok(())
}

fn list_runs(plan: &Forecast) -> Result {
    let runs = plan.runs.iter().map(|run| {
        let wait = Some(run.start.0 - run.scheduled.0).filter(|wait| !wait.is_zero());
        let (start, lasts) =
            (run.start.0.format("%a %F %T").to_string(), rounded_duration(run.end.0 - run.start.0));
        let window = run.extra.as_ref().map(|extra| extra.to.0.format("%a %F %T"));
        [
            start,
            run.instance.to_string(),
            run.job.name.clone(),
            maybe(window),
            lasts,
            maybe(wait.map(rounded_duration)),
        ]
    });
    print::table(["START", "INSTANCE", "JOB", "FOR", "LASTS", "WAITED"], runs)
}
