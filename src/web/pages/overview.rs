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
use crate::web::day::TimelineData;
use crate::web::picture::{JobView, SiteSnapshot, StoreReports};
use crate::web::search::{FAILING, needs_attention};

const MOST_LISTED: usize = 8;

#[derive(Deserialize)]
pub(in crate::web) struct Choice {
    span: Option<String>,
}

pub(in crate::web) async fn overview(
    visit: PageRequest,
    Query(choice): Query<Choice>,
) -> HttpResponse {
    let content = async |day: &TimelineData| {
        let facts = day.picture.facts().ok();
        Ok(html! {
            (verdict(&visit, &day.picture, facts))
            @if let Some(facts) = facts {
                (timeline::draw(day, facts, choice.span.as_deref()))
                (outlook(day))
            }
        })
    };
    visit.show_from(&visit.site.days, NavigationTab::Overview, "Overview", content).await
}

fn verdict(visit: &PageRequest, picture: &SiteSnapshot, facts: Option<&StoreReports>) -> Markup {
    let jobs: Vec<_> = facts
        .into_iter()
        .flat_map(StoreReports::jobs)
        .filter(|job| needs_attention(*job))
        .collect();
    let (problems, reminders) =
        (&picture.health.problems, facts.map(reminders).unwrap_or_default());
    let is_on = facts.map(|facts| facts.snapshot.switch_on);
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
                div.grow { h1 { (headline) } @if let Some(facts) = facts { (census(facts)) } }
                @match is_on {
                    Some(true) => (visit.button("Switch off", "off", None)),
                    Some(false) => (visit.button("Switch on", "on", None)),
                    None => {}
                }
            }
            ul.findings {
                @for problem in problems.iter().take(MOST_LISTED) { li { (printable(problem)) } }
                @if unlisted > 0 { li { (unlisted) " more: " code { "lancio health" } " lists them all." } }
                @for job in jobs.iter().take(MOST_LISTED) { li { (trouble(picture, *job)) } }
                @if jobs.len() > MOST_LISTED {
                    li { a href="/jobs" { "and " (counted(jobs.len() - MOST_LISTED, "more job")) } }
                }
                @for reminder in &reminders { li { (sentence(reminder)) } }
            }
        }
    }
}

fn census(facts: &StoreReports) -> Markup {
    let count = |state| facts.status.jobs.iter().filter(|job| job.state == state).count();
    let counts = [
        ("running", count(JobActivity::Running)),
        ("waiting", count(JobActivity::Waiting)),
        (FAILING, facts.jobs().filter(|job| job.is_failing()).count()),
        ("disabled", count(JobActivity::Disabled)),
    ];
    html! {
        p.quiet {
            a href="/jobs" { (counted(facts.status.jobs.len(), "job")) }
            @for (state, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
                " · " a href={ "/jobs?state=" (state) } { (count) " " (state) }
            }
        }
    }
}

/// What someone asked for or did, and may have forgotten.
fn reminders(facts: &StoreReports) -> Vec<String> {
    let stopped = facts.status.instances.iter().filter(|it| it.state == InstanceActivity::Stopped);
    let stopped =
        stopped.map(|it| format!("instance {0} is stopped; `lancio start {0}` starts it", it.id));
    let off = (!facts.snapshot.switch_on).then(|| "nothing starts while the switch is off".into());
    let edited = "the configuration has changed since it was loaded; `lancio reload` loads it";
    off.into_iter().chain(stopped).chain(facts.status.file_differs.then(|| edited.into())).collect()
}

fn trouble(picture: &SiteSnapshot, job: JobView) -> Markup {
    let last = job
        .status
        .last
        .as_ref()
        .filter(|_| job.is_failing() && job.status.state != JobActivity::Stuck);
    let why = picture.facts().map(|facts| {
        why::in_brief(picture.settings(), &facts.snapshot, (job.lane, job.key), picture.now).1
    });
    html! {
        @if let Some(last) = last { (parts::outcome(last.outcome)) } @else { (parts::standing(job.status.state)) }
        " " (job_name(&job.status.name)) " "
        span.quiet {
            @if let Some(start) = last.and_then(|last| last.start) { (picture.distance(start)) ". " }
            @if let Ok(why) = why { (sentence(&why)) }
        }
    }
}

fn outlook(TimelineData { picture, forecast, .. }: &TimelineData) -> Markup {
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
                            td.figure { (picture.clock(run.start.0.to_utc())) }
                        }
                    }
                }
            }
            section.card {
                h2 { "Delays ahead" @if let Some(plan) = forecast { small { " until " (picture.clock(plan.until.0.to_utc())) } } }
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
