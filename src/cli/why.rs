use super::context::{COMMANDS_PENDING, read_store, warn_if_file_differs};
use super::{GlobalOptions, Result, print};
use crate::host;
use crate::report::why::{WhyReport, why};
use crate::report::{LocalTime, Snapshot};

#[derive(clap::Args)]
pub(super) struct WhyArgs {
    /// The job's name
    job: String,
}

pub(super) fn run(context: &GlobalOptions, WhyArgs { job }: &WhyArgs) -> Result {
    let (in_force, now) = (context.in_force()?, host::now());
    let settings = &in_force.settings;
    warn_if_file_differs(in_force.file_differs);
    let has_own_zone = settings.job(job)?.zone != settings.zone;
    let (snapshot, measured) = read_store(settings, async |store| {
        if let Some(store) = store
            && store.has_pending_commands().await?
        {
            print::note(COMMANDS_PENDING);
        }
        Snapshot::with_durations(settings, store, now).await
    })?;
    let report = why(&in_force, snapshot, &measured, job, now)
        .ok_or_else(|| format!("{job} is on no instance"))?;
    // The schedule is then on another clock than the times.
    let label = if has_own_zone { format!(" ({})", settings.zone.name()) } else { String::new() };
    context.show(&report, |report| show(report, LocalTime::new(&settings.zone, now), &label))
}

fn show(
    WhyReport { job, reason, detail, next, next_after, schedule, .. }: &WhyReport,
    now: LocalTime,
    zone_label: &str,
) -> Result {
    print::line(format_args!("{job}: {detail}."))?;
    print::line(format_args!("  reason:      {reason}"))?;
    print::line(format_args!("  schedule:    {schedule}"))?;
    let next = next.map(|time| time.clock(now) + zone_label);
    let next = next.or(next_after.as_ref().map(|job| format!("once {job} ends")));
    next.map_or(Ok(()), |next| print::line(format_args!("  next start:  {next}")))
}
