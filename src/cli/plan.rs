use std::collections::HashMap;

use super::context::read_store;
use super::print::{self, maybe};
use super::{Context, Result};
use crate::report::Snapshot;
use crate::report::forecast::{Forecast, forecast};
use crate::time::{Duration, Stamp, parse_duration, roughly, whole_second};
use crate::{actors, host};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Where the plan begins [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<Stamp>,
    /// How much time it covers
    #[arg(long = "for", value_name = "DURATION", default_value = "24h", value_parser = span)]
    span: Duration,
    /// Ignore the store: every job is first seen at the beginning, and lasts its `expected`
    #[arg(long)]
    fresh: bool,
}

fn span(text: &str) -> std::result::Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|span| !span.is_zero())
        .ok_or("it must be more than zero".into())
}

pub(super) fn run(context: &Context, args: &Args) -> Result {
    let (settings, now) = (context.settings()?, host::now());
    let from = args.from.map(|stamp| stamp.instant(&settings.zone));
    let stored = if args.fresh {
        None
    } else {
        read_store(&settings, async |store| {
            let Some(store) = store else { return Ok(None) };
            Ok(Some((
                Snapshot::take(&settings, Some(store), now).await?,
                store.usual_durations().await?,
            )))
        })?
    };
    let report = if let Some((snapshot, measured)) = stored {
        let from = from.unwrap_or(now);
        if from + args.span <= now {
            return Err("that span is past: see `lancio history`, or plan it anew with --fresh"
                .to_owned()
                .into());
        }
        forecast(&settings, snapshot, &measured, now, (from, from + args.span))?
    } else {
        let from = from.unwrap_or(whole_second(now));
        let snapshot = actors::block_on(Snapshot::take(&settings, None, from))?;
        forecast(&settings, snapshot, &HashMap::new(), from, (from, from + args.span))?
    };
    context.show(&report, show)
}

fn show(plan: &Forecast) -> Result {
    let runs = plan.runs.iter().map(|run| {
        let wait = Some(run.start.0 - run.scheduled.0).filter(|wait| !wait.is_zero());
        let (start, lasts) =
            (run.start.0.format("%a %F %T").to_string(), roughly(run.end.0 - run.start.0));
        [start, run.instance.to_string(), run.job.name.clone(), lasts, maybe(wait.map(roughly))]
    });
    print::table(["START", "INSTANCE", "JOB", "LASTS", "WAITED"], runs)?;
    print::line(if plan.runs.is_empty() { "Nothing starts in this span." } else { "" })?;
    let loads = plan.instances.iter().map(|load| {
        let share = match load.concurrency {
            Some(_) => format!("{:.0}%", load.load * 100.0),
            None => format!("{:.2} runs at once", load.load),
        };
        [
            load.id.to_string(),
            maybe(load.name.as_ref()),
            load.runs.to_string(),
            print::seconds(load.busy_seconds),
            share,
        ]
    });
    print::table(["INSTANCE", "NAME", "RUNS", "BUSY", "LOAD"], loads)?;
    plan.warnings.iter().for_each(|warning| print::note(format_args!("warning: {warning}")));
    Ok(())
}
