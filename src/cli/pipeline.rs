use std::collections::HashMap;

use super::context::read_store;
use super::print::{self, maybe};
use super::selection::ParameterArgs;
use super::{GlobalOptions, Result};
use crate::host;
use crate::model::{WindowTime, resolve_params};
use crate::pipeline::{Records, now_or_never};
use crate::report::pipeline::{PipelineReport, StepReport, StepState, WindowReport, pipeline};

/// Several files may come in one second, and `--for` must tell them apart.
const OF_A_FILE: &str = "%FT%T%.6f";
/// A longer chain is indented no further.
const DEEPEST: usize = 20;

#[derive(clap::Args)]
pub(super) struct PipelineArgs {
    /// Any job of the pipeline
    job: String,
    #[command(flatten)]
    params: ParameterArgs,
    /// The window of the latest occurrence at or before this time; a date means its end
    #[arg(long = "for", value_name = "TIME")]
    window: Option<WindowTime>,
    /// A grid of so many windows, up to that one
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    last: Option<u16>,
}

pub(super) fn run(context: &GlobalOptions, args: &PipelineArgs) -> Result {
    let (settings, now) = (context.in_force()?.settings, host::now());
    let graph = settings.graph_with(std::slice::from_ref(&args.job));
    let job = graph.get(&args.job).ok_or_else(|| settings.no_such_job(&args.job, true))?;
    let (values, _) =
        resolve_params(job.job(), graph.params_of(job.job()), &args.params.values()?)?;
    let time = args.window.map_or(now, |time| time.end(&job.root().job().zone).min(now));
    let (count, zone) = (args.last.map_or(1, usize::from), &settings.zone);
    let report = read_store(&settings, async |store| match store {
        Some(store) => {
            store.require_windows().await?;
            pipeline(store, job, &values, time, count, zone, now).await
        }
        None => {
            Ok(now_or_never(pipeline(&Records::default(), job, &values, time, count, zone, now)))
        }
    })?;
    context.show(&report, |report| match report.windows.first() {
        Some(_) if args.last.is_some() => grid(report),
        Some(window) => tree(window),
        None => {
            print::note(format_args!("{} has no window yet.", args.job));
            Ok(())
        }
    })
}

/// Each step stands under its leader.
fn tree(WindowReport { from, to, file, outcome, steps, .. }: &WindowReport) -> Result {
    let from = maybe(from.map(|from| format!(" from {}", from.0.format("%a %F %T"))));
    match file {
        Some(file) => {
            print::line(format_args!("{file}, at {}: {outcome}", to.0.format(OF_A_FILE)))?
        }
        None => {
            print::line(format_args!("Window{from} to {}: {outcome}", to.0.format("%a %F %T %:z")))?
        }
    }
    print::line("")?;
    let mut children = HashMap::<_, Vec<_>>::new();
    for step in steps.iter().rev() {
        let leader = step.after.first().filter(|leader| steps.iter().any(|it| it.job == **leader));
        children.entry(leader).or_default().push(step);
    }
    let roots = children.remove(&None).unwrap_or_default().into_iter().map(|step| (step, 0));
    let (mut unvisited, mut rows): (Vec<(&StepReport, usize)>, _) = (roots.collect(), Vec::new());
    while let Some((step, depth)) = unvisited.pop() {
        let branch =
            if depth == 0 { String::new() } else { "  ".repeat(depth.min(DEEPEST) - 1) + "└ " };
        let others = step.after.get(1..).unwrap_or_default().join(", ");
        let note = step.reason.clone().or(print::values(&step.outputs));
        rows.push([
            branch + &step.job,
            others,
            step.outcome.words().into(),
            maybe(step.run),
            maybe(note),
        ]);
        unvisited.extend(
            children.remove(&Some(&step.job)).into_iter().flatten().map(|it| (it, depth + 1)),
        );
    }
    print::table(["STEP", "ALSO AFTER", "OUTCOME", "RUN", "NOTE"], rows)
}

fn grid(PipelineReport { windows }: &PipelineReport) -> Result {
    let widest = windows.iter().map(|window| &window.steps).max_by_key(|steps| steps.len());
    let jobs: Vec<_> = widest.into_iter().flatten().map(|step| step.job.as_str()).collect();
    let row = |window: &WindowReport| {
        let outcomes: HashMap<_, _> =
            window.steps.iter().map(|step| (&*step.job, step.outcome)).collect();
        let cells = jobs.iter().map(|job| {
            outcomes.get(job).filter(|it| **it != StepState::Absent).map_or("-", |it| it.words())
        });
        let cells = [window.outcome.into()].into_iter().chain(cells).map(str::to_owned);
        let form = if window.file.is_some() { OF_A_FILE } else { "%a %F %T" };
        let first = [window.to.0.format(form).to_string(), maybe(window.file.as_ref())];
        first.into_iter().chain(cells).collect::<Vec<_>>()
    };
    print::table([&["WINDOW", "FILE", "OUTCOME"], &jobs[..]].concat(), windows.iter().map(row))
}
