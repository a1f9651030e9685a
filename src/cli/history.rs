use bytesize::ByteSize;

use super::context::{read_store, stored_job};
use super::print::{self, maybe};
use super::{GlobalOptions, Result};
use crate::host;
use crate::model::{Origin, Outcome, SkipReason};
use crate::report::LocalTime;
use crate::report::history::{HistoryRun, rows};
use crate::store::HistoryFilter;
use crate::time::{Duration, PastTime, rounded_duration, rounded_seconds};

#[derive(clap::Args)]
pub(super) struct HistoryArgs {
    /// Only this job's runs
    job: Option<String>,
    /// How many to show [default: 50, or with --since all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u32>,
    /// Only runs since a time, or within a duration such as 2h
    #[arg(long, value_name = "WHEN")]
    since: Option<PastTime>,
    /// Only runs that began before a time, or longer ago than a duration. A date includes that day
    #[arg(long, value_name = "WHEN")]
    until: Option<PastTime>,
    /// Only runs that failed, timed out, were lost or were unavailable
    #[arg(long)]
    failed: bool,
}

pub(super) fn run(context: &GlobalOptions, args: &HistoryArgs) -> Result {
    let settings = context.in_force()?.settings;
    let job = args.job.as_ref().map(|name| stored_job(&settings, name)).transpose()?;
    let since = args.since.map(|since| since.start(&settings.zone, host::now()));
    let filter = HistoryFilter {
        job: job.flatten(),
        since,
        until: args.until.map(|until| until.end(since, &settings.zone, host::now())),
        only_failed: args.failed,
        limit: args.limit.unwrap_or(if args.since.is_some() { u32::MAX } else { 50 }),
        ..HistoryFilter::default()
    };
    let rows = read_store(&settings, async |store| match store {
        Some(store) if job != Some(None) => rows(&settings, store, &filter).await,
        _ => Ok(Vec::new()),
    })?;
    let runs: Vec<_> = rows.into_iter().map(|row| HistoryRun::new(row, &settings)).collect();
    context.show(&runs, |runs| {
        if runs.is_empty() {
            print::note("No runs.");
        }
        let now = LocalTime::new(&settings.zone, host::now());
        let header = [
            "RUN",
            "JOB",
            "INSTANCE",
            "SCHEDULED",
            "FOR",
            "LATE",
            "TOOK",
            "OUTCOME",
            "RECORDS",
            "CPU",
            "MEMORY",
            "NOTE",
        ];
        print::table(header, runs.iter().map(|run| row(run, now)))
    })
}

fn row(run: &HistoryRun, now: LocalTime) -> [String; 12] {
    let between = |from: Option<LocalTime>, to: Option<LocalTime>| {
        maybe(from.zip(to).map(|(a, b)| rounded_duration(b.0 - a.0)))
    };
    let reason = run
        .reason
        .as_deref()
        .map(|reason| reason.parse().map_or(reason, |skip: SkipReason| skip.words()));
    let is_late = run.start.is_some_and(|start| start.0 - run.scheduled.0 >= Duration::seconds(1));
    let notes = [
        (run.origin == Origin::Backfill).then(|| "backfill".into()),
        run.by.as_ref().map(|name| format!("by {name}")),
        run.file.clone(),
        print::values(&run.params),
        run.attempt.filter(|attempt| *attempt > 1).map(|attempt| format!("attempt {attempt}")),
        (run.count > 1).then(|| format!("{} times", run.count)),
        run.exit_code.filter(|code| *code != 0).map(|code| format!("exit code {code}")),
        run.signal.map(|signal| format!("signal {signal}")),
        reason.map(str::to_owned),
        run.waited_for.as_ref().filter(|_| is_late).map(|cause| format!("waited for {cause}")),
        print::values(&run.outputs).map(|outputs| format!("gave {outputs}")),
    ];
    [
        run.run.to_string(),
        run.job.clone(),
        run.instance.to_string(),
        run.scheduled.clock(now),
        maybe(
            run.to
                .filter(|to| *to != run.scheduled && run.count == 1 && run.file.is_none())
                .map(|to| to.clock(now)),
        ),
        between(Some(run.scheduled), run.start.filter(|_| run.outcome != Outcome::Waiting)),
        between(run.start, run.end.filter(|_| run.outcome != Outcome::Lost)),
        run.outcome.to_string(),
        maybe(run.records),
        maybe(run.cpu_seconds.map(rounded_seconds)),
        maybe(run.peak_memory.map(ByteSize)),
        notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
    ]
}
