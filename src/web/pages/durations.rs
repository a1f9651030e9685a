//! A bar for each of a job's runs, as tall as the run was long.

use maud::{Markup, html};

use super::bars::BarKind;
use super::parts::run_link;
use crate::store::RunRow;
use crate::time::{Duration, rounded_duration};
use crate::web::snapshot::SiteSnapshot;

/// So that a few runs do not make a few huge bars.
const FEWEST_SLOTS: u32 = 16;
/// The tallest bar, in percent. The rest is room for a cross.
const TALLEST: f64 = 88.;

/// `history` is newest first.
pub(super) fn chart(snapshot: &SiteSnapshot, history: &[RunRow]) -> Markup {
    let runs: Vec<_> =
        history.iter().rev().filter_map(|run| Some((run, run.duration()?))).collect();
    let mut lengths: Vec<_> = runs.iter().map(|(_, length)| *length).collect();
    lengths.sort();
    let Some(&longest) = lengths.last() else {
        return html! { p.quiet { "No run has ended yet." } };
    };
    let slot = 100. / f64::from(u32::try_from(runs.len()).unwrap_or(u32::MAX).max(FEWEST_SLOTS));
    let height = |length: Duration| {
        (TALLEST * length.as_seconds_f64() / longest.as_seconds_f64().max(1e-6)).max(1.)
    };
    let summary = format!(
        "Median {}, longest {}",
        rounded_duration(lengths[lengths.len() / 2]),
        rounded_duration(longest)
    );
    html! {
        svg.chart aria-hidden="true" {
            line.tick x2="100%" y1={ (100. - TALLEST) "%" } y2={ (100. - TALLEST) "%" } {}
            @for (index, (run, length)) in (0..).zip(runs) {
                @let (kind, left, top) = (BarKind::from(run.outcome), f64::from(index) * slot, 100. - height(length));
                a.(kind) href=(run_link(run.id)) tabindex="-1" {
                    title { (snapshot.settings().zone.wall(run.scheduled).format("%F %T")) ": " (run.outcome) ", " (rounded_duration(length)) }
                    rect x=(format!("{left:.2}%")) y=(format!("{top:.2}%")) width=(format!("{:.2}%", slot * 0.8)) height="100%" rx="2" {}
                    @if kind == BarKind::Failed { text.cross x=(format!("{:.2}%", left + slot * 0.4)) y=(format!("{top:.2}%")) dy="-4" { "✕" } }
                }
            }
        }
        p.quiet { (summary) ". The oldest run is on the left." }
    }
}
