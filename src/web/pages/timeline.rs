//! One lane per instance: what ran before now, and the plan after it.

use std::collections::BTreeMap;

use chrono::DurationRound;
use maud::{Markup, html};
use serde::Deserialize;

use super::bars::{self, BarKind, ChartSpan, ChartedRun, DISTINCT, QUEUE_COLUMNS, TimelineBar};
use super::parts::{instance_name, instance_state, job_link, link, run_link};
use crate::log::printable;
use crate::model::{Instance, InstanceId};
use crate::report::status::InstanceActivity;
use crate::schedule::Standby;
use crate::store::Store;
use crate::time::{Duration, Time, Zone, rounded_duration};
use crate::web::snapshot::{SiteSnapshot, StoreReports};
use crate::web::timeline_data::{PastRuns, TimelineData};
use crate::web::{HttpError, queries};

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

#[derive(Deserialize)]
pub(in crate::web) struct TimelineQuery {
    span: Option<String>,
    /// The time in the middle, if not now.
    #[serde(default)]
    at: String,
}

/// With the shortest span that shows all of that time.
pub(super) fn link_to(snapshot: &SiteSnapshot, from: Time, until: Time) -> String {
    let (name, ..) = SPANS
        .into_iter()
        .find(|(_, span, _)| *span >= until - from)
        .unwrap_or(SPANS[SPANS.len() - 1]);
    link_at(&snapshot.written(from + (until - from) / 2), name)
}

fn link_at(middle: &str, span: &str) -> String {
    link("/", &[("at", middle), ("span", span)]) + "#timeline"
}

pub(super) async fn draw(
    day: &TimelineData,
    reports: &StoreReports,
    store: &Store,
    TimelineQuery { span, at }: &TimelineQuery,
) -> Result<Markup, HttpError> {
    let snapshot = &day.snapshot;
    let middle = queries::time(at, &snapshot.settings().zone)?;
    let known_until = day.forecast.as_ref().map_or(snapshot.now, |it| it.until.0.to_utc());
    let is_legible = |span| {
        let window = ChartSpan::around(snapshot.now, span);
        (day.past.from <= window.from && window.until <= known_until)
            && tracks(day, &day.past, reports, window)
                .values()
                .all(|it| it.intervals.len() <= LEGIBLE_RUNS)
    };
    let chosen = span.as_deref().or(middle.and(Some("1h")));
    let (name, span, step) = SPANS
        .into_iter()
        .find(|(name, ..)| Some(*name) == chosen)
        .or_else(|| SPANS.into_iter().take_while(|(_, span, _)| is_legible(*span)).last())
        .unwrap_or(SPANS[0]);
    let window = ChartSpan::around(middle.unwrap_or(snapshot.now), span);
    let past = match middle {
        Some(_) => &PastRuns::read(snapshot, store, window.from, Some(window.until)).await?,
        None => &day.past,
    };
    let known = ChartSpan { from: past.from, until: known_until };
    let ticks = ticks(&snapshot.settings().zone, window, step);
    let (chart, mut tracks) =
        (Chart { snapshot, window, known, ticks }, tracks(day, past, reports, window));
    Ok(html! {
        section #timeline .card {
            (chart.controls(middle, name))
            div.lanes {
                span {}
                (chart.axis())
                @for (lane, status) in reports.scheduler.lanes.iter().zip(&reports.status.instances) {
                    (chart.lane(lane.instance(), status.state, tracks.remove(&status.id).unwrap_or_default()))
                }
            }
            (legend(known.from > window.from || known.until < window.until))
        }
    })
}

struct Chart<'a> {
    snapshot: &'a SiteSnapshot,
    window: ChartSpan,
    /// The part that has been read or planned.
    known: ChartSpan,
    ticks: Vec<(f64, String)>,
}

impl Chart<'_> {
    fn controls(&self, middle: Option<Time>, span: &str) -> Markup {
        let (snapshot, ChartSpan { from, until }) = (self.snapshot, self.window);
        let middle = middle.map(|time| snapshot.written(time)).unwrap_or_default();
        let example = snapshot.settings().zone.wall(snapshot.now).format("%F 02:30");
        html! {
            div.heading {
                h2.grow {
                    "Timeline "
                    small { a.within href=(self.runs_link("", from, until)) { (snapshot.clock(from)) " to " (snapshot.clock(until)) } }
                }
                nav.choices aria-label="Move" {
                    a #earlier href=(link_at(&snapshot.written(from), span)) { "← Earlier" }
                    a href=(link_at("", span)) aria-current=[middle.is_empty().then_some("true")] { "Now" }
                    a #later href=(link_at(&snapshot.written(until), span)) { "Later →" }
                }
                nav.choices aria-label="Span" {
                    @for (other, ..) in SPANS {
                        a href=(link_at(&middle, other)) aria-current=[(other == span).then_some("true")] { (other) }
                    }
                }
                form.filters action="/#timeline" autocomplete="off" {
                    input.time name="at" value=(middle) placeholder=(example) aria-label="A time to go to";
                    button { "Go" }
                }
            }
        }
    }

    fn now(&self) -> Option<f64> {
        self.window
            .meets(self.snapshot.now, self.snapshot.now)
            .then(|| self.window.place(self.snapshot.now))
    }

    fn axis(&self) -> Markup {
        let from_now = |place: f64| self.now().map_or(100., |now| (place - now).abs());
        html! {
            svg.axis aria-hidden="true" {
                @for (place, label) in self.ticks.iter().filter(|it| (4.0..96.0).contains(&it.0) && from_now(it.0) >= 4.) {
                    text.near[from_now(*place) < 12.] x=(percent(*place)) y="12" { (label) }
                }
                @if let Some(now) = self.now() { text.now x=(percent(now)) y="12" { "now" } }
            }
        }
    }

    fn lane(
        &self,
        instance: &Instance,
        state: InstanceActivity,
        InstanceTimeline { intervals, waits }: InstanceTimeline,
    ) -> Markup {
        let (window, known, standby) = (self.window, self.known, &instance.standby);
        let (path, peak) =
            bars::queue(window, waits.into_iter().map(|wait| past_standby(standby, wait)));
        let summary =
            format!("Instance {}: {} runs, and up to {peak} waiting", instance.id, intervals.len());
        let bars = bars::merge(window, intervals);
        let bottom = row_top(bars.iter().map(|bar| bar.row + 1).max().unwrap_or(1));
        html! {
            div.label {
                a href=(self.runs_link(&instance.id.to_string(), window.from, window.until)) aria-label=(summary) { (instance_name(instance)) }
                small { (instance_state(state)) @if peak > 0 { " · up to " (peak) " waiting" } }
            }
            // The keyboard has the label's list for this, and is spared some hundreds of stops.
            svg.lane height=(bottom + 21) aria-hidden="true" {
                @for (from, until) in standby_within(standby, window) { (shade("standby", window, from, until)) }
                (shade("unknown", window, window.from, known.from))
                (shade("unknown", window, known.until, window.until))
                @for (place, _) in &self.ticks { (upright("tick", *place)) }
                @if peak > 0 {
                    svg y=(bottom) height="17" viewBox={ "0 0 " (QUEUE_COLUMNS) " " (peak.max(4)) } preserveAspectRatio="none" {
                        path.queue d=(path) {}
                    }
                }
                @for bar in &bars { (self.bar(instance.id, bar)) }
                @if let Some(now) = self.now() { (upright("now", now)) }
            }
        }
    }

    /// One that stands for several runs leads to their list, or for planned ones closer in.
    fn bar(
        &self,
        instance: InstanceId,
        &TimelineBar { first, runs, end, row, left, right }: &TimelineBar,
    ) -> Markup {
        let (x, width, top) = (percent(left), percent(right - left), row_top(row));
        let link = match (first.run, runs) {
            (Some(run), 1) => run_link(run),
            (None, 1) => job_link(first.job),
            (Some(_), _) => {
                self.runs_link(&instance.to_string(), first.start, end + Duration::seconds(1))
            }
            (None, _) => link_to(self.snapshot, first.start, end),
        };
        let clock = self.snapshot.settings().zone.wall(first.start).format("%T");
        html! {
            a.(first.kind).thin[right - left < DISTINCT] href=(link) tabindex="-1" {
                title {
                    @if runs > 1 { (runs) " runs, the first of " } (printable(first.job)) ": " (first.kind) ", " (clock)
                    @if end > first.start { ", " (rounded_duration(end - first.start)) }
                }
                rect x=(x) width=(width) y=(top) height=(if first.kind == BarKind::Cancelled { 9 } else { 18 }) rx="2" {}
                @if first.kind == BarKind::Failed { text.cross x=(percent(f64::midpoint(left, right))) y="10" { "✕" } }
                @if runs == 1 && right - left >= room_for(first.job) {
                    svg.wide x=(x) width=(width) { text x="5" y=(top + 13) { (printable(first.job)) } }
                }
            }
        }
    }

    fn runs_link(&self, instance: &str, since: Time, until: Time) -> String {
        let [since, until] = [since, until].map(|time| self.snapshot.written(time));
        link("/runs", &[("instance", instance), ("since", &since), ("until", &until)])
    }
}

/// In pixels, below the room for crosses.
fn row_top(row: usize) -> usize {
    13 + row * 20
}

fn tracks<'a>(
    day: &'a TimelineData,
    past: &'a PastRuns,
    reports: &'a StoreReports,
    window: ChartSpan,
) -> BTreeMap<InstanceId, InstanceTimeline<'a>> {
    let past = past.runs.iter().filter_map(|run| {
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
        (run.instance, Some(run.waits_from), interval)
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
        ul.legend aria-hidden="true" {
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
            @if has_gaps { li { svg { rect.unknown width="18" height="12" {} } "not drawn: too many runs, or too far ahead" } }
        }
    }
}

fn percent(place: f64) -> String {
    format!("{place:.2}%")
}
