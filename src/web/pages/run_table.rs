//! A list of runs, of one job or of many.

use bytesize::ByteSize;
use maud::{Markup, html};

use super::parts::{self, job_name, run_link};
use crate::log::printable;
use crate::report::history::{asked_by, awaited_run, cause};
use crate::store::RunRow;
use crate::time::{Duration, rounded_duration};
use crate::web::snapshot::SiteSnapshot;

pub(super) fn run_table(snapshot: &SiteSnapshot, runs: &[RunRow], names_jobs: bool) -> Markup {
    html! {
        @if !runs.is_empty() {
            table.runs {
                thead {
                    tr {
                        th { "Run" } @if names_jobs { th { "Job" } } th { "Outcome" } th { "Start" }
                        th.figure.wide[names_jobs] { "Took" } th.figure.wide { "Late by" } th.figure.wide { "Records" }
                        th.figure.wide { "CPU" } th.figure.wide { "Memory" } th.wide { "Notes" }
                    }
                }
                tbody { @for run in runs { (row(snapshot, run, names_jobs)) } }
            }
        }
    }
}

fn row(snapshot: &SiteSnapshot, run: &RunRow, names_jobs: bool) -> Markup {
    html! {
        tr id={ "run-" (run.id) } {
            td.tight { a href=(run_link(run.id)) { (run.id) } }
            @if names_jobs { td.job { (job_name(&run.job)) } }
            td { (parts::outcome(run.outcome)) }
            td { @if run.started.is_none() { span.quiet { "was due " } } (snapshot.clock(run.started.unwrap_or(run.scheduled))) }
            td.figure.wide[names_jobs] { @if let Some(length) = run.duration() { (rounded_duration(length)) } }
            td.figure.wide { @if let Some(late) = run.lateness() { (rounded_duration(late)) } }
            td.figure.wide { @if let Some(records) = run.records { (records) } }
            td.figure.wide { @if let Some(usage) = run.usage { (rounded_duration(usage.cpu)) } }
            td.figure.wide { @if let Some(usage) = run.usage { (ByteSize(usage.peak_memory)) } }
            td.wide.quiet {
                @if !run.task.is_regular() && run.task.window.from.is_some() { "for " (snapshot.date_and_clock(run.task.window.to)) "; " }
                @let notes = notes(run);
                (printable(&notes.join("; ")))
                @if run.waited_for.is_some() && run.lateness() >= Some(Duration::seconds(1)) {
                    @if !notes.is_empty() { "; " } (waited_for(run))
                }
            }
        }
    }
}

pub(super) fn waited_for(run: &RunRow) -> Markup {
    html! {
        @if let Some(cause) = &run.waited_for {
            "waited for "
            @match awaited_run(cause) {
                Some((id, _)) => a.within href=(run_link(id)) { (printable(cause)) },
                None => (printable(cause)),
            }
        }
    }
}

fn notes(run: &RunRow) -> Vec<String> {
    let notes = [
        cause(run),
        (run.occurrences > 1).then(|| format!("{} times", run.occurrences)),
        run.attempt.filter(|attempt| *attempt > 1).map(|attempt| format!("attempt {attempt}")),
        run.task.file.as_ref().map(|file| file.name.to_string()),
        asked_by(run),
    ];
    notes.into_iter().flatten().collect()
}
