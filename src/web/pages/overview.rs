//! The first screen: is anything wrong, and what has run and will.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};

use super::layout::NavigationTab;
use super::parts::{self, job_name, run_link, sentence};
use super::queue::queue_link;
use super::request::{PageRequest, go_to};
use super::timeline::{self, TimelineQuery};
use crate::log::{counted, printable};
use crate::model::Role;
use crate::report::forecast::NextStart;
use crate::report::status::JobActivity;
use crate::report::{attention, why};
use crate::web::search::FAILING;
use crate::web::snapshot::{JobView, SiteSnapshot, StoreReports};
use crate::web::timeline_data::TimelineData;

const MOST_LISTED: usize = 8;

pub(in crate::web) async fn overview(
    page: PageRequest,
    Query(choice): Query<TimelineQuery>,
) -> HttpResponse {
    if page.grant().is_narrowed() {
        return go_to("/jobs");
    }
    // The timeline takes longer to work out, and must not keep back the verdict.
    let day = page.site.days.current_within(std::time::Duration::ZERO, page.asked).await;
    let content = async |snapshot: &SiteSnapshot| {
        Ok(html! {
            (verdict(&page, snapshot, snapshot.reports().ok()))
            @if let Ok(reports) = snapshot.reports().and(day.snapshot.reports()) {
                (timeline::draw(&day, reports, page.site.store_for_searches(), &choice).await?)
                (outlook(&day, reports))
            }
        })
    };
    page.show(NavigationTab::Overview, "Overview", content).await
}

fn verdict(page: &PageRequest, snapshot: &SiteSnapshot, reports: Option<&StoreReports>) -> Markup {
    let jobs = reports.into_iter().flat_map(StoreReports::jobs);
    let jobs: Vec<_> = jobs.filter(|job| job.status.needs_attention()).collect();
    let problems = attention::problems_beside(&snapshot.health, jobs.iter().map(|job| job.status));
    let reminders =
        reports.map(|it| attention::reminders(&it.status, &it.scheduler)).unwrap_or_default();
    let queues = reports
        .map(|it| attention::failed_queues(&it.status, snapshot.settings()))
        .unwrap_or_default();
    let is_on = reports.map(|reports| reports.scheduler.switch_on);
    let (tone, sign, headline) = match problems.len() + jobs.len() + queues.len() {
        0 if is_on == Some(false) => ("warn", '–', "The switch is off".into()),
        0 if !reminders.is_empty() => ("warn", '!', "Nothing is failing, but take note".into()),
        0 => ("good", '✓', "All is well".into()),
        1 => ("bad", '✕', "1 thing needs attention".into()),
        count => ("bad", '✕', format!("{count} things need attention")),
    };
    let unlisted = problems.len().saturating_sub(MOST_LISTED);
    html! {
        section #verdict .card.verdict.(tone) {
            div.heading {
                span.sign aria-hidden="true" { (sign) }
                div.grow { h1 { (headline) } @if let Some(reports) = reports { (job_counts(reports)) } }
                @if let Some(is_on) = is_on.filter(|_| page.is_at_least(Role::Admin)) {
                    div.actions {
                        (page.button("Switch on", "on", "", !is_on))
                        form action="/preview" { button name="command" value="off" disabled[!is_on] { "Switch off…" } }
                    }
                }
            }
            ul.findings {
                @for problem in problems.iter().take(MOST_LISTED) { li { (printable(problem)) } }
                @if unlisted > 0 { li { (unlisted) " more: " code { "lancio health" } " lists them all." } }
                @if let Some(reports) = reports {
                    @for job in jobs.iter().take(MOST_LISTED) { li { (problem(snapshot, reports, *job)) } }
                }
                @if jobs.len() > MOST_LISTED {
                    li { a href="/jobs" { "and " (counted(jobs.len() - MOST_LISTED, "more job")) } }
                }
                @for queue in &queues {
                    li { "In queue " a.name href=(queue_link(&queue.queue, "failed")) { (printable(&queue.queue)) } ", " (counted(queue.failed, "item")) " failed." }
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
        (FAILING, reports.jobs().filter(|job| job.status.is_failing()).count()),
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

fn problem(
    snapshot: &SiteSnapshot,
    reports: &StoreReports,
    JobView { lane, key, status }: JobView,
) -> Markup {
    let failure =
        status.last.as_ref().filter(|_| status.is_failing() && status.state != JobActivity::Stuck);
    let why =
        || why::in_brief(snapshot.settings(), &reports.scheduler, lane, key, snapshot.now).detail;
    let words = snapshot.health.of_jobs.get(&status.name).cloned().unwrap_or_else(why);
    html! {
        @if let Some(last) = failure { (parts::outcome(last.outcome)) } @else { (parts::job_state(status)) }
        " " (job_name(&status.name)) " " span.quiet { (sentence(&words)) }
        @if let Some(run) = failure.map_or(status.run, |last| last.run) { " " a.within href=(run_link(run)) { "Run " (run) } }
    }
}

fn outlook(
    TimelineData { snapshot, forecast, .. }: &TimelineData,
    reports: &StoreReports,
) -> Markup {
    let starts = forecast
        .iter()
        .flat_map(|it| it.next_starts(&reports.scheduler, &reports.measured, snapshot.now));
    let starts: Vec<_> = starts.take(MOST_LISTED).collect();
    let warnings = forecast.as_ref().map_or(&[][..], |it| &it.warnings);
    html! {
        div #outlook .columns {
            section #next .card {
                h2 { "Next to start" }
                @if starts.is_empty() { p.quiet { "Nothing is planned for the coming hours." } }
                table.lean {
                    @for NextStart { run, after } in &starts {
                        tr {
                            td { (job_name(&run.job.name)) }
                            td.quiet.wide.tight { "instance " (run.instance) }
                            td.last {
                                @if let Some(job) = after { "once " (job_name(job)) " ends" } @else { (snapshot.clock(run.start.0.to_utc())) }
                            }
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
