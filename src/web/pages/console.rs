//! A run's output: a part of it as a terminal shows it, and the ways to the rest.

use bytesize::ByteSize;
use maud::{Markup, html};

use super::parts::{pager, run_link, sentence};
use crate::log::printable;
use crate::store::RunRow;
use crate::web::output::{self, OutputChunk, OutputMatches, RunOutput};
use crate::web::snapshot::SiteSnapshot;
use crate::web::{HttpError, terminal};

const BYTES_SHOWN: u64 = 64 << 10;
const LONGEST_MATCH_SHOWN: usize = 300;

/// The byte at which the part that is shown begins, or before which it ends.
#[derive(Clone, Copy)]
pub(super) enum OutputPlace {
    From(u64),
    To(u64),
}

/// With no place, its end.
pub(super) fn console(snapshot: &SiteSnapshot, run: &RunRow, place: Option<OutputPlace>) -> Markup {
    let settings = snapshot.settings();
    if !output::is_here(settings, run) {
        return html! {
            p #elsewhere {
                "Its output is on " (printable(&run.node)) ". "
                @match output::link_elsewhere(settings, run) {
                    Some(link) => a.button href=(link) { "Open it there" },
                    None => { "There, " code { "lancio logs --run " (run.id) } " prints it. With " code { "url" } " under " code { "[web]" } ", this page links to it." },
                }
            }
        };
    }
    part(snapshot, run, place)
        .unwrap_or_else(|error| html! { p.quiet { (sentence(&error.to_string())) } })
}

fn part(
    snapshot: &SiteSnapshot,
    run: &RunRow,
    place: Option<OutputPlace>,
) -> Result<Markup, HttpError> {
    let output = RunOutput::open(snapshot.settings(), run)?;
    let length = output.length();
    if length == 0 {
        let is_lost = output.why_incomplete(run).is_some();
        let text = if is_lost { "Its output was not kept." } else { "It has printed nothing." };
        return Ok(html! { p.quiet { (text) } });
    }
    let OutputChunk { bytes, from, next } = match place.unwrap_or(OutputPlace::To(length)) {
        OutputPlace::From(byte) => output.read_lines(byte, BYTES_SHOWN)?,
        OutputPlace::To(byte) => output.read_lines_before(byte, BYTES_SHOWN)?,
    };
    let at = |side: &str, byte: u64| format!("{}&{side}={byte}#output", run_link(run.id));
    let (has_earlier, has_later) = (from > 0, next < length);
    let size = match () {
        () if has_earlier || has_later => format!("Bytes {from} to {next} of {}", ByteSize(length)),
        () => ByteSize(length).to_string(),
    };
    Ok(html! {
        @if let Some(cause) = output.why_incomplete(run) {
            p.notice.warn { (cause) ", so a download is incomplete." }
        }
        div #console .console.tail[!matches!(place, Some(OutputPlace::From(_)))] tabindex="0" role="region" aria-label="The output's text" {
            pre {
                @for (style, text) in terminal::render(&bytes) {
                    @match (style.colour, style.is_bold) {
                        (None, false) => (text),
                        (colour, is_bold) => span.bold[is_bold] data-colour=[colour] { (text) },
                    }
                }
            }
        }
        (pager("More output", &size, &[
            ("Beginning", has_earlier.then(|| at("from", 0))),
            ("Earlier", has_earlier.then(|| at("to", from))),
            ("Later", has_later.then(|| at("from", next))),
            ("End", has_later.then(|| run_link(run.id) + "#output")),
            ("Download", Some(format!("/api/logs/download?run={}", run.id))),
        ]))
    })
}

pub(super) fn matches(
    run: &RunRow,
    text: &str,
    OutputMatches { lines, rest }: &OutputMatches,
) -> Markup {
    let search_on = |byte: u64| {
        super::parts::link(
            "/run",
            &[("id", &run.id.to_string()), ("q", text), ("from", &byte.to_string())],
        )
    };
    let count =
        crate::log::counted(lines.len(), "line") + if rest.is_some() { " so far" } else { "" };
    html! {
        ul #matches .lean {
            @for (byte, line) in lines {
                li { a href={ (run_link(run.id)) "&from=" (byte) "#output" } {
                    code { (printable(&line.chars().take(LONGEST_MATCH_SHOWN).collect::<String>())) }
                } }
            }
        }
        (pager("More lines", &count, &[
            ("Search on", rest.map(search_on)),
            ("All of the output", Some(run_link(run.id) + "#output")),
        ]))
    }
}
