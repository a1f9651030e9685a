use super::context::read_store;
use super::print::{self, maybe};
use super::{Context, Result};
use crate::host;
use crate::report::stats::{InstanceDay, JobAt, JobDay, Stats, stats};

#[derive(clap::Args)]
pub(super) struct Args {
    /// How many days to show, counting back from today
    #[arg(long, default_value_t = 2, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=36_600))]
    days: u32,
}

pub(super) fn run(context: &Context, args: &Args) -> Result {
    let settings = context.in_force()?.settings;
    let report =
        read_store(&settings, async |store| stats(&settings, store, args.days, host::now()).await)?;
    context.show(&report, |report| {
        show_instances(report)?;
        print::line("")?;
        show_jobs(report)
    })
}

/// Today alone for one that has had nothing on any of the days.
fn shown<'a, Day>(days: &'a [Day], today: &'a Day) -> impl Iterator<Item = (bool, &'a Day)> {
    let days = if days.is_empty() { std::slice::from_ref(today) } else { days };
    days.iter().enumerate().map(|(index, day)| (index == 0, day))
}

fn show_instances(Stats { now, instances, .. }: &Stats) -> Result {
    let job_at = |last: Option<&JobAt>| {
        maybe(last.map(|last| format!("{} {}", print::time(last.at, *now), last.job)))
    };
    let rows = instances.iter().flat_map(|instance| {
        shown(&instance.totals.days, &instance.totals.today).map(move |(is_first, day)| {
            let InstanceDay { day, cycles, total_seconds, mean_seconds } = day;
            let once = |cell: String| if is_first { cell } else { String::new() };
            [
                instance.id.to_string(),
                day.to_string(),
                cycles.to_string(),
                print::seconds(*total_seconds),
                maybe(mean_seconds.map(print::seconds)),
                once(format!("{} of {}", instance.active_jobs, instance.jobs)),
                once(job_at(instance.last_started.as_ref())),
                once(job_at(instance.last_finished.as_ref())),
                once(maybe(instance.version.as_ref())),
                once(maybe(instance.stopped.then_some("stopped"))),
            ]
        })
    });
    let header = [
        "INSTANCE",
        "DAY",
        "CYCLES",
        "TOTAL",
        "MEAN",
        "ACTIVE",
        "LAST STARTED",
        "LAST FINISHED",
        "VERSION",
        "NOTE",
    ];
    print::table(header, rows)
}

fn show_jobs(Stats { now, jobs, .. }: &Stats) -> Result {
    let rows = jobs.iter().flat_map(|job| {
        shown(&job.totals.days, &job.totals.today).map(move |(is_first, day)| {
            let JobDay { day, runs, failures, records, total_seconds, mean_seconds } = day;
            let time = |time: Option<_>| {
                maybe(time.filter(|_| is_first).map(|time| print::time(time, *now)))
            };
            [
                job.name.clone(),
                day.to_string(),
                runs.to_string(),
                failures.to_string(),
                records.to_string(),
                print::seconds(*total_seconds),
                maybe(mean_seconds.map(print::seconds)),
                maybe(job.last_seconds.filter(|_| is_first).map(print::seconds)),
                time(job.previous),
                time(job.current),
                time(job.next),
            ]
        })
    });
    let header = [
        "JOB", "DAY", "RUNS", "FAILED", "RECORDS", "TOTAL", "MEAN", "LAST", "PREVIOUS", "CURRENT",
        "NEXT",
    ];
    print::table(header, rows)
}
