use super::context::read_store;
use super::print::{self, maybe};
use super::{GlobalOptions, Result};
use crate::host;
use crate::report::LocalTime;
use crate::report::audit::AuditEntry;
use crate::store::AuditFilter;
use crate::time::PastTime;

#[derive(clap::Args)]
pub(super) struct AuditArgs {
    /// Only the commands for this job
    job: Option<String>,
    /// Only commands since a time, or within a duration such as 2h
    #[arg(long, value_name = "WHEN")]
    since: Option<PastTime>,
    /// How many to show [default: 50, or with --since all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u32>,
}

pub(super) fn run(context: &GlobalOptions, AuditArgs { job, since, limit }: AuditArgs) -> Result {
    let (settings, now) = (context.in_force()?.settings, host::now());
    job.as_ref().map(|name| super::context::stored_job(&settings, name)).transpose()?;
    let filter = AuditFilter {
        jobs: job.map(|name| vec![name]),
        since: since.map(|since| since.start(&settings.zone, now)),
        limit: limit.unwrap_or(if since.is_some() { u32::MAX } else { 50 }),
        ..AuditFilter::default()
    };
    let rows = read_store(&settings, async |store| match store {
        Some(store) => store.audit(&filter).await,
        None => Ok(Vec::new()),
    })?;
    let entries: Vec<_> =
        rows.into_iter().map(|row| AuditEntry::new(row, &settings.zone)).collect();
    context.show(&entries, |entries| {
        if entries.is_empty() {
            print::note("No commands.");
        }
        let now = LocalTime::new(&settings.zone, now);
        let row = |entry: &AuditEntry| {
            let at = maybe(entry.at.map(|time| time.clock(now)));
            let (reason, answer) = (maybe(entry.reason.as_ref()), maybe(entry.answer.as_ref()));
            [
                entry.id.to_string(),
                at,
                entry.giver(),
                entry.words(),
                reason,
                entry.state.to_string(),
                answer,
            ]
        };
        print::table(
            ["ID", "AT", "BY", "COMMAND", "REASON", "STATE", "ANSWER"],
            entries.iter().map(row),
        )
    })
}
