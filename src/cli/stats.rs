use super::context::read_store;
use super::print::{self, maybe};
use super::{GlobalOptions, Result};
use crate::host;
use crate::report::stats::{InstanceDayTotals, JobDayTotals, JobWithTime, StatsReport, stats};
use crate::time::rounded_seconds;

#[derive(clap::Args)]
pub(super) struct StatsArgs {
    /// How many days to show, counting back from today
    #[arg(long, default_value_t = 2, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=36_600))]
    days: u32,
}

pub(super) fn run(context: &GlobalOptions, args: &StatsArgs) -> Result {
    let settings = context.in_force()?.settings;
    let report =
        read_store(&settings, async |store| stats(&settings, store, args.days, host::now()).await)?;
    context.show(&report, |report| {
        show_instances(report)?;
        show_cycles(report)?;
        show_jobs(report)?;
        show_runs(report)
    })
}

fn show_instances(StatsReport { now, instances, .. }: &StatsReport) -> Result {
    let job_at = |last: Option<&JobWithTime>| {
        maybe(last.map(|last| format!("{} {}", last.at.clock(*now), last.job)))
    };
    let rows = instances.iter().map(|instance| {
        [
            format!("{}{}", instance.id, if instance.stopped { " stopped" } else { "" }),
            format!("{} of {}", instance.active_jobs, instance.jobs),
            maybe(instance.heartbeat.map(|time| time.clock(*now))),
            maybe(instance.version.as_ref()),
            job_at(instance.last_started.as_ref()),
            job_at(instance.last_finished.as_ref()),
        ]
    });
    let header = ["INSTANCE", "ACTIVE", "HEARTBEAT", "VERSION", "LAST STARTED", "LAST FINISHED"];
    print::table(header, rows)
}

fn show_cycles(StatsReport { instances, .. }: &StatsReport) -> Result {
    let rows = instances.iter().flat_map(|instance| {
        instance.totals.days.iter().map(
            |InstanceDayTotals { day, cycles, total_seconds, mean_seconds }| {
                [
                    instance.id.to_string(),
                    day.to_string(),
                    cycles.to_string(),
                    rounded_seconds(*total_seconds),
                    maybe(mean_seconds.map(rounded_seconds)),
                ]
            },
        )
    });
    further_table(["INSTANCE", "DAY", "CYCLES", "TOTAL", "MEAN"], rows)
}

fn show_jobs(StatsReport { now, jobs, .. }: &StatsReport) -> Result {
    let time = |time: Option<crate::report::LocalTime>| maybe(time.map(|time| time.clock(*now)));
    let rows = jobs.iter().map(|job| {
        let took = maybe(job.last_seconds.map(rounded_seconds));
        [job.name.clone(), time(job.previous), took, time(job.current), time(job.next)]
    });
    further_table(["JOB", "PREVIOUS", "TOOK", "CURRENT", "NEXT"], rows)
}

fn show_runs(StatsReport { jobs, .. }: &StatsReport) -> Result {
    let rows = jobs.iter().flat_map(|job| {
        job.totals.days.iter().map(|day| {
            let JobDayTotals { day, runs, failures, records, total_seconds, mean_seconds } = day;
            [
                job.name.clone(),
                day.to_string(),
                runs.to_string(),
                failures.to_string(),
                records.to_string(),
                rounded_seconds(*total_seconds),
                maybe(mean_seconds.map(rounded_seconds)),
            ]
        })
    });
    further_table(["JOB", "DAY", "RUNS", "FAILED", "RECORDS", "TOTAL", "MEAN"], rows)
}

/// With an empty line before it, unless it has no rows.
fn further_table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result {
    let mut rows = rows.peekable();
    if rows.peek().is_some() {
        print::line("")?;
    }
    print::table(header, rows)
}
