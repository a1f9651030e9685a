//! One lane per instance: what ran to the left of now, and the plan to the right.

use std::collections::BTreeMap;

use chrono::DurationRound;
use maud::{Markup, html};

use super::bars::{self, BarKind, ChartSpan, ChartedRun, DISTINCT, QUEUE_COLUMNS, TimelineBar};
use super::parts::{instance_name, instance_state, job_link, run_link};
use crate::log::printable;
use crate::model::InstanceId;
use crate::schedule::Standby;
use crate::time::{Duration, Time, Zone, roughly};
use crate::web::snapshot::{SiteSnapshot, StoreReports};
use crate::web::timeline_data::TimelineData;

/// Each with its name and the distance between its ticks.
const SPANS: [(&str, Duration, Duration); 5] = [
    ("2m", Duration::minutes(2), Duration::seconds(15)),
    ("15m", Duration::minutes(15), Duration::minutes(2)),
    ("1h", Duration::hours(1), Duration::minutes(10)),
    ("6h", Duration::hours(6), Duration::hours(1)),
    ("24h", Duration::hours(24), Duration::hours(3)),
];
/// Unless told otherwise, the page takes the longest span in which no lane has more runs.
const LEGIBLE_RUNS: usize = 400;
/// Roughly, on a laptop, as a percentage of the lane.
const LETTER_WIDTH: f64 = 0.6;

/// What one instance has to show.
#[derive(Default)]
struct InstanceTimeline<'a> {
    intervals: Vec<ChartedRun<'a>>,
    /// From when a run was due until it started.
    waits: Vec<(Time, Time)>,
}

pub(super) fn draw(day: &TimelineData, reports: &StoreReports, chosen: Option<&str>) -> Markup {
    let snapshot = &day.snapshot;
    let known_until = day.forecast.as_ref().map_or(snapshot.now, |it| it.until.0.to_utc());
    let known = ChartSpan { from: day.past_from, until: known_until };
    let is_known = |span| {
        let window = ChartSpan::around(snapshot.now, span);
        known.from <= window.from && window.until <= known.until
    };
    let is_legible = |span| {
        let tracks = tracks(day, reports, ChartSpan::around(snapshot.now, span));
        is_known(span) && tracks.values().all(|track| track.intervals.len() <= LEGIBLE_RUNS)
    };
    let chosen = SPANS.into_iter().find(|(name, ..)| Some(*name) == chosen);
    let (name, span, step) = chosen
        .or_else(|| SPANS.into_iter().take_while(|(_, span, _)| is_legible(*span)).last())
        .unwrap_or(SPANS[0]);
    let window = ChartSpan::around(snapshot.now, span);
    let (mut tracks, ticks) =
        (tracks(day, reports, window), ticks(&snapshot.settings().zone, window, step));

    html! {
        section #timeline .card data-live {
            div.heading {
                h2.grow { "Timeline" }
                nav.choices aria-label="Span" {
                    @for (other, ..) in SPANS {
                        a href={ "/?span=" (other) } aria-current=[(other == name).then_some("true")] { (other) }
                    }
                }
            }
            div.lanes {
                span {}
                svg.axis aria-hidden="true" {
                    @for (place, label) in ticks.iter().filter(|(place, _)| (4.0..46.0).contains(&(place - 50.).abs())) {
                        text.near[(place - 50.).abs() < 12.] x=(percent(*place)) y="12" { (label) }
                    }
                    text.now x="50%" y="12" { "now" }
                }
                @for (lane, status) in reports.scheduler.lanes.iter().zip(&reports.status.instances) {
                    @let InstanceTimeline { intervals, waits } = tracks.remove(&status.id).unwrap_or_default();
                    @let standby = &lane.instance().standby;
                    @let (path, peak) = bars::queue(window, waits.into_iter().map(|wait| past_standby(standby, wait)));
                    div.label {
                        a href={ "/jobs?instance=" (status.id) } { (instance_name(lane.instance())) }
                        small { (instance_state(status.state)) @if peak > 0 { " · up to " (peak) " waiting" } }
                    }
                    svg.lane role="img" aria-label={ "Instance " (status.id) ": " (intervals.len()) " runs, and up to " (peak) " waiting" } {
                        @for (from, until) in standby_within(standby, window) { (shade("standby", window, from, until)) }
                        (shade("unknown", window, window.from, known.from))
                        (shade("unknown", window, known.until, window.until))
                        @for (place, _) in &ticks { (upright("tick", *place)) }
                        @if peak > 0 {
                            svg y="33" height="17" viewBox={ "0 0 " (QUEUE_COLUMNS) " " (peak.max(4)) } preserveAspectRatio="none" {
                                path.queue d=(path) {}
                            }
                        }
                        @for bar in bars::merge(window, intervals) { (draw_bar(snapshot, &bar)) }
                        (upright("now", 50.))
                    }
                }
            }
            (legend(!is_known(span)))
        }
    }
}

fn tracks<'a>(
    day: &'a TimelineData,
    reports: &'a StoreReports,
    window: ChartSpan,
) -> BTreeMap<InstanceId, InstanceTimeline<'a>> {
    let past = day.past.iter().filter_map(|run| {
        let interval = ChartedRun {
            kind: run.outcome.into(),
            job: &run.job,
            run: Some(run.id),
            start: run.started?,
            // A lost run has no known length, and is a mark at its start.
            end: run.started? + run.duration().unwrap_or_default(),
        };
        // A retry was not waiting for a slot since its occurrence.
        Some((run.instance, Some(run.scheduled).filter(|_| run.attempt == Some(1)), interval))
    });
    let underway = day.underway.iter().filter_map(|it| {
        let (job, run) =
            (reports.scheduler.names.get(&it.job)?, reports.scheduler.open_runs.get(&it.job)?);
        let interval = ChartedRun {
            kind: BarKind::Running,
            job,
            run: Some(run.id),
            start: it.start,
            end: it.end,
        };
        Some((
            it.instance,
            Some(run.attempt.scheduled).filter(|_| run.attempt.number == 1),
            interval,
        ))
    });
    let planned = day.forecast.iter().flat_map(|forecast| &forecast.runs).map(|run| {
        let (start, end) = (run.start.0.to_utc(), run.end.0.to_utc());
        let interval =
            ChartedRun { kind: BarKind::Planned, job: &run.job.name, run: None, start, end };
        (run.instance, Some(run.scheduled.0.to_utc()), interval)
    });
    let mut tracks = BTreeMap::<_, InstanceTimeline>::new();
    for (instance, due, interval) in past.chain(underway).chain(planned) {
        let track = tracks.entry(instance).or_default();
        track.waits.extend(
            due.map(|due| (due, interval.start)).filter(|&(due, start)| window.meets(due, start)),
        );
        track.intervals.extend(window.meets(interval.start, interval.end).then_some(interval));
    }
    tracks
}

/// Waiting out standby is not queueing.
fn past_standby(standby: &Standby, (due, start): (Time, Time)) -> (Time, Time) {
    (standby.last_end_within(due, start).unwrap_or(due), start)
}

fn standby_within(standby: &Standby, window: ChartSpan) -> Vec<(Time, Time)> {
    let edges = std::iter::successors(Some(window.from), |time| standby.next_change(*time));
    let edges: Vec<_> =
        edges.take_while(|time| *time < window.until).chain([window.until]).collect();
    edges.windows(2).filter(|pair| standby.holds(pair[0])).map(|pair| (pair[0], pair[1])).collect()
}

/// At round times on the zone's clock.
fn ticks(zone: &Zone, window: ChartSpan, step: Duration) -> Vec<(f64, String)> {
    let offset = zone.offset(window.from);
    let first = (window.from + offset).duration_round_up(step).ok().map(|time| time - offset);
    let form = if step < Duration::minutes(1) { "%T" } else { "%R" };
    let times = std::iter::successors(first, |time| Some(*time + step))
        .take_while(|time| *time < window.until);
    times.map(|time| (window.place(time), zone.wall(time).format(form).to_string())).collect()
}

fn draw_bar(
    snapshot: &SiteSnapshot,
    TimelineBar { first, runs, left, right }: &TimelineBar,
) -> Markup {
    let (x, width) = (percent(*left), percent(right - left));
    let clock = snapshot.settings().zone.wall(first.start).format("%T");
    let link = first.run.map_or_else(|| job_link(first.job), |run| run_link(first.job, run));
    html! {
        // The keyboard has the lists for this, and is spared some hundreds of stops.
        a.(first.kind).thin[right - left < DISTINCT] href=(link) tabindex="-1" {
            title {
                (printable(first.job)) ": " (first.kind) ", " (clock)
                @if first.end > first.start { ", " (roughly(first.end - first.start)) }
                @if *runs > 1 { "; and " (runs - 1) " more" }
            }
            rect x=(x) width=(width) y="13" height=(if first.kind == BarKind::Cancelled { 9 } else { 18 }) rx="2" {}
            @if first.kind == BarKind::Failed { text.cross x=(percent(f64::midpoint(*left, *right))) y="10" { "✕" } }
            @if *runs == 1 && right - left >= room_for(first.job) {
                svg.wide x=(x) width=(width) { text x="5" y="26" { (printable(first.job)) } }
            }
        }
    }
}

fn room_for(name: &str) -> f64 {
    name.chars().map(|_| LETTER_WIDTH).sum::<f64>() + LETTER_WIDTH
}

fn shade(class: &str, window: ChartSpan, from: Time, until: Time) -> Markup {
    let (left, right) = (window.place(from), window.place(until));
    html! { @if left < right { rect.(class) x=(percent(left)) width=(percent(right - left)) height="100%" {} } }
}

fn upright(class: &str, place: f64) -> Markup {
    html! { line.(class) x1=(percent(place)) x2=(percent(place)) y2="100%" {} }
}

fn legend(has_gaps: bool) -> Markup {
    let kinds = [
        BarKind::Succeeded,
        BarKind::Failed,
        BarKind::Cancelled,
        BarKind::Running,
        BarKind::Planned,
    ];
    html! {
        ul.legend {
            @for kind in kinds {
                li {
                    svg.(kind) { rect x="1" y="1" width="16" height=(if kind == BarKind::Cancelled { 5 } else { 10 }) rx="2" {} }
                    @if kind == BarKind::Failed { "✕ " } (kind)
                }
            }
            li { svg { path.queue d="M1 1H17V4H13V7H9V11H5V6H1Z" {} } "jobs waiting for a slot" }
            li {
                svg {
                    pattern #hatch width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)" { rect width="2" height="6" {} }
                    rect.standby width="18" height="12" {}
                }
                "standby"
            }
            @if has_gaps { li { svg { rect.unknown width="18" height="12" {} } "too many runs to draw" } }
        }
    }
}

fn percent(place: f64) -> String {
    format!("{place:.2}%")
}
