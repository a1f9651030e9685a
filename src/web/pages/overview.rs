//! The first screen: is anything wrong, and what has run and will.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{self, job_name, sentence};
use super::{NavigationTab, PageRequest, timeline};
use crate::log::printable;
use crate::report::status::{InstanceActivity, JobActivity};
use crate::report::{counted, why};
use crate::web::search::{FAILING, needs_attention};
use crate::web::snapshot::{JobView, SiteSnapshot, StoreReports};
use crate::web::timeline_data::TimelineData;

const MOST_LISTED: usize = 8;

#[derive(Deserialize)]
pub(in crate::web) struct OverviewPageQuery {
    span: Option<String>,
}

pub(in crate::web) async fn overview(
    page_request: PageRequest,
    Query(choice): Query<OverviewPageQuery>,
) -> HttpResponse {
    let content = async |day: &TimelineData| {
        let reports = day.snapshot.reports().ok();
        Ok(html! {
            (verdict(&page_request, &day.snapshot, reports))
            @if let Some(reports) = reports {
                (timeline::draw(day, reports, choice.span.as_deref()))
                (outlook(day))
            }
        })
    };
    page_request
        .show_from(&page_request.site.days, NavigationTab::Overview, "Overview", content)
        .await
}

fn verdict(
    page_request: &PageRequest,
    snapshot: &SiteSnapshot,
    reports: Option<&StoreReports>,
) -> Markup {
    let jobs: Vec<_> = reports
        .into_iter()
        .flat_map(StoreReports::jobs)
        .filter(|job| needs_attention(*job))
        .collect();
    let (problems, reminders) =
        (&snapshot.health.problems, reports.map(reminders).unwrap_or_default());
    let is_on = reports.map(|reports| reports.scheduler.switch_on);
    let (tone, sign, headline) = match problems.len() + jobs.len() {
        0 if is_on == Some(false) => ("warn", '–', "The switch is off".into()),
        0 if !reminders.is_empty() => ("warn", '!', "Nothing is failing, but take note".into()),
        0 => ("good", '✓', "All is well".into()),
        1 => ("bad", '✕', "1 thing needs attention".into()),
        count => ("bad", '✕', format!("{count} things need attention")),
    };
    let unlisted = problems.len().saturating_sub(MOST_LISTED);
    html! {
        section #verdict .card.verdict.(tone) data-live {
            div.heading {
                span.sign aria-hidden="true" { (sign) }
                div.grow { h1 { (headline) } @if let Some(reports) = reports { (job_counts(reports)) } }
                @match is_on {
                    Some(true) => (page_request.button("Switch off", "off", None)),
                    Some(false) => (page_request.button("Switch on", "on", None)),
                    None => {}
                }
            }
            ul.findings {
                @for problem in problems.iter().take(MOST_LISTED) { li { (printable(problem)) } }
                @if unlisted > 0 { li { (unlisted) " more: " code { "lancio health" } " lists them all." } }
                @for job in jobs.iter().take(MOST_LISTED) { li { (problem(snapshot, *job)) } }
                @if jobs.len() > MOST_LISTED {
                    li { a href="/jobs" { "and " (counted(jobs.len() - MOST_LISTED, "more job")) } }
                }
                @for reminder in &reminders { li { (sentence(reminder)) } }
            }
        }
    }
}

fn job_counts(reports: &StoreReports) -> Markup {
    let count = |state| reports.status.jobs.iter().filter(|job| job.state == state).count();
    let counts = [
        ("running", count(JobActivity::Running)),
        ("waiting", count(JobActivity::Waiting)),
        (FAILING, reports.jobs().filter(|job| job.is_failing()).count()),
        ("disabled", count(JobActivity::Disabled)),
    ];
    html! {
        p.quiet {
            a href="/jobs" { (counted(reports.status.jobs.len(), "job")) }
            @for (state, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
                " · " a href={ "/jobs?state=" (state) } { (count) " " (state) }
            }
        }
    }
}

/// What someone asked for or did, and may have forgotten.
fn reminders(reports: &StoreReports) -> Vec<String> {
    let stopped =
        reports.status.instances.iter().filter(|it| it.state == InstanceActivity::Stopped);
    let stopped =
        stopped.map(|it| format!("instance {0} is stopped; `lancio start {0}` starts it", it.id));
    let off =
        (!reports.scheduler.switch_on).then(|| "nothing starts while the switch is off".into());
    let edited = "the configuration has changed since it was loaded; `lancio reload` loads it";
    off.into_iter()
        .chain(stopped)
        .chain(reports.status.file_differs.then(|| edited.into()))
        .collect()
}

fn problem(snapshot: &SiteSnapshot, job: JobView) -> Markup {
    let last = job
        .status
        .last
        .as_ref()
        .filter(|_| job.is_failing() && job.status.state != JobActivity::Stuck);
    let why = snapshot.reports().map(|reports| {
        why::in_brief(snapshot.settings(), &reports.scheduler, (job.lane, job.key), snapshot.now).1
    });
    html! {
        @if let Some(last) = last { (parts::outcome(last.outcome)) } @else { (parts::standing(job.status.state)) }
        " " (job_name(&job.status.name)) " "
        span.quiet {
            @if let Some(start) = last.and_then(|last| last.start) { (snapshot.distance(start)) ". " }
            @if let Ok(why) = why { (sentence(&why)) }
        }
    }
}

fn outlook(TimelineData { snapshot, forecast, .. }: &TimelineData) -> Markup {
    let (runs, warnings) =
        forecast.as_ref().map_or((&[][..], &[][..]), |it| (&it.runs, &it.warnings));
    html! {
        div #outlook .columns data-live {
            section.card {
                h2 { "Next to start" }
                @if runs.is_empty() { p.quiet { "Nothing is planned for the coming hours." } }
                table.lean {
                    @for run in runs.iter().take(MOST_LISTED) {
                        tr {
                            td { (job_name(&run.job.name)) }
                            td.quiet.wide { "instance " (run.instance) }
                            td.figure { (snapshot.clock(run.start.0.to_utc())) }
                        }
                    }
                }
            }
            section.card {
                h2 { "Delays ahead" @if let Some(plan) = forecast { small { " until " (snapshot.clock(plan.until.0.to_utc())) } } }
                @if warnings.is_empty() { p.quiet { "In the plan, no job is skipped or waits over a minute for its turn." } }
                ul.lean {
                    @for warning in warnings.iter().take(MOST_LISTED) { li { (printable(warning)) } }
                    @if warnings.len() > MOST_LISTED {
                        li.quiet { (warnings.len() - MOST_LISTED) " more: " code { "lancio plan" } " lists them all." }
                    }
                }
            }
        }
    }
}
