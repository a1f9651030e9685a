//! A job's runs: the output of one, and the list of all.

use bytesize::ByteSize;
use maud::{Markup, html};

use super::parts::{self, job_link, run_link, sentence};
use crate::log::{printable, printable_lines};
use crate::model::{Outcome, RunId, SkipReason, Trigger};
use crate::store::RunRow;
use crate::time::roughly;
use crate::web::output::{self, OutputChunk};
use crate::web::snapshot::SiteSnapshot;

const BYTES_SHOWN: u64 = 64 << 10;

pub(super) fn output(snapshot: &SiteSnapshot, run: Option<&RunRow>, from: Option<u64>) -> Markup {
    html! {
        section #output .card data-live {
            @if let Some(run) = run {
                div.heading {
                    h2.grow { "Output of run " (run.id) " " (parts::outcome(run.outcome)) }
                    span.quiet {
                        @if run.outcome == Outcome::Waiting { "It " } @else if let Some(start) = run.started { "Started " (snapshot.clock(start)) " and " }
                        (printable(&run.words()))
                        @if let Some(usage) = run.usage { "; " (roughly(usage.cpu)) " of CPU, " (ByteSize(usage.peak_memory)) " of memory" }
                    }
                }
                @match output::read(snapshot.settings(), run, from, BYTES_SHOWN) {
                    Ok(part) if part.written == 0 => p.quiet { "It has printed nothing." },
                    Ok(part) => (console(run, &part, from.is_none())),
                    Err(error) => p.quiet { (sentence(&error.to_string())) },
                }
            } @else {
                h2 { "Output" }
                p.quiet { "There is no run to show." }
            }
        }
    }
}

fn console(
    run: &RunRow,
    OutputChunk { bytes, from, next, written }: &OutputChunk,
    shows_end: bool,
) -> Markup {
    let link = run_link(&run.job, run.id);
    html! {
        div.console.tail[shows_end] tabindex="0" role="log" { pre { (printable_lines(&String::from_utf8_lossy(bytes))) } }
        @if *from > 0 || next < written {
            nav.pager aria-label="More output" {
                span.grow.quiet { "Bytes " (from) " to " (next) " of " (written) }
                @if *from > 0 { a href={ (link) "&from=0#output" } { "Beginning" } }
                @if next < written {
                    a href={ (link) "&from=" (next) "#output" } { "Later" }
                    a href={ (link) "#output" } { "End" }
                }
            }
        }
    }
}

pub(super) fn history(
    snapshot: &SiteSnapshot,
    name: &str,
    runs: &[RunRow],
    (has_newer, older): (bool, Option<RunId>),
) -> Markup {
    html! {
        section #history .card.flush data-live {
            h2 { "History" }
            @if !runs.is_empty() {
                table {
                    thead {
                        tr {
                            th { "Run" } th { "Outcome" } th { "Start" } th.figure { "Took" }
                            th.figure.wide { "Late by" } th.figure.wide { "Records" }
                            th.figure.wide { "CPU" } th.figure.wide { "Memory" } th.wide { "Notes" }
                        }
                    }
                    tbody { @for run in runs { (row(snapshot, run)) } }
                }
            }
            @if runs.is_empty() || has_newer || older.is_some() {
                nav.pager aria-label="More runs" {
                    span.grow.quiet { @if runs.is_empty() { "No runs." } }
                    @if has_newer { a href={ (job_link(name)) "#history" } { "← Latest" } }
                    @if let Some(run) = older { a rel="next" href={ (job_link(name)) "&before=" (run) "#history" } { "Older →" } }
                }
            }
        }
    }
}

fn row(snapshot: &SiteSnapshot, run: &RunRow) -> Markup {
    let began = run.started.filter(|_| run.outcome != Outcome::Waiting);
    let late = began.filter(|_| run.attempt == Some(1)).map(|start| start - run.scheduled);
    html! {
        tr {
            td { @if run.started.is_some() { a href={ (run_link(&run.job, run.id)) "#output" } { (run.id) } } @else { (run.id) } }
            td { (parts::outcome(run.outcome)) }
            td { (snapshot.clock(run.started.unwrap_or(run.scheduled))) }
            td.figure { @if let Some(length) = run.duration() { (roughly(length)) } }
            td.figure.wide { @if let Some(late) = late { (roughly(late)) } }
            td.figure.wide { @if let Some(records) = run.records { (records) } }
            td.figure.wide { @if let Some(usage) = run.usage { (roughly(usage.cpu)) } }
            td.figure.wide { @if let Some(usage) = run.usage { (ByteSize(usage.peak_memory)) } }
            td.wide.quiet { (printable(&notes(run).join("; "))) }
        }
    }
}

fn notes(run: &RunRow) -> Vec<String> {
    let skip = run.reason.as_deref().and_then(|reason| reason.parse::<SkipReason>().ok());
    let cause = match (run.outcome, skip) {
        (Outcome::Skipped, Some(reason)) => Some(reason.words().into()),
        (Outcome::Succeeded | Outcome::Running, _) => run.reason.clone(),
        _ => Some(run.words()),
    };
    let notes = [
        cause,
        (run.occurrences > 1).then(|| format!("{} times", run.occurrences)),
        run.attempt.filter(|attempt| *attempt > 1).map(|attempt| format!("attempt {attempt}")),
        (run.trigger == Trigger::Manual).then(|| "triggered".into()),
    ];
    notes.into_iter().flatten().collect()
}
