//! The jobs, searched and filtered, each with why it is not running.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};

use super::forms::{filters, instance_and_tag, word_choice};
use super::layout::NavigationTab;
use super::parts::{self, job_name, link, run_link, sentence};
use super::request::PageRequest;
use crate::log::{counted, printable};
use crate::model::{JobKey, Role};
use crate::time::rounded_seconds;
use crate::web::search::{FAILING, JobSearch, JobSearchPage};
use crate::web::snapshot::{JobListing, SiteSnapshot};

const STATES: [&str; 11] = [
    FAILING,
    "stuck",
    "unavailable",
    "blocked",
    "retrying",
    "running",
    "waiting",
    "idle",
    "paused",
    "disabled",
    "finished",
];

pub(in crate::web) async fn jobs(
    page: PageRequest,
    Query(search): Query<JobSearch>,
) -> HttpResponse {
    let content = async |snapshot: &SiteSnapshot| {
        let reports = snapshot.reports()?;
        let found = search.among(reports, page.grant());
        let settings = snapshot.settings();
        let may_use =
            |name: &&str| settings.template(name).is_some_and(|it| page.grant().covers(it));
        let fields = html! {
            input.grow type="search" name="q" value=(search.q) placeholder="Name, description or tag" aria-label="Search";
            (word_choice("state", &search.state, &STATES))
            (instance_and_tag(&page, settings, &search.instance, &search.tag))
        };
        Ok(html! {
            div.heading {
                h1.grow { "Jobs" }
                @if page.is_at_least(Role::Admin) {
                    @for template in settings.template_names().into_iter().filter(may_use) {
                        a.button href=(link("/job/edit", &[("template", template)])) { "Add from " (printable(template)) }
                    }
                }
            }
            (filters("/jobs", &fields))
            section #jobs .card.flush aria-label="Jobs" {
                @if !found.jobs.is_empty() {
                    table.stacks {
                        thead { tr { th { "Job" } th { "State" } th { "Why" } th { "Last run" } th.figure { "Instance" } } }
                        tbody { @for job in &found.jobs { (row(snapshot, job.key, &snapshot.listing(reports, *job, page.grant()))) } }
                    }
                }
                (pager(&search, &found))
            }
        })
    };
    page.show(NavigationTab::Jobs, "Jobs", content).await
}

fn row(
    snapshot: &SiteSnapshot,
    key: JobKey,
    JobListing { status, why, .. }: &JobListing,
) -> Markup {
    html! {
        tr id={ "job-" (key.0) } {
            td.lead { (job_name(&status.name)) small { (printable(&status.schedule)) } }
            td { (parts::job_state(status)) }
            td.prose { (sentence(why)) }
            td.tight {
                @if let Some(last) = &status.last {
                    @match last.run {
                        Some(run) => a href=(run_link(run)) { (parts::outcome(last.outcome)) },
                        None => (parts::outcome(last.outcome)),
                    }
                    " "
                    small {
                        @if let Some(start) = last.start { (snapshot.distance(start)) }
                        @if let Some(seconds) = last.seconds { ", took " (rounded_seconds(seconds)) }
                    }
                } @else if status.run.is_none() { span.quiet { "never run" } }
            }
            td.figure.wide { (status.instance) }
        }
    }
}

fn pager(search: &JobSearch, &JobSearchPage { total, page, pages, .. }: &JobSearchPage) -> Markup {
    let JobSearch { q, tag, instance, state, .. } = search;
    let to = |page: usize| {
        link(
            "/jobs",
            &[
                ("q", q),
                ("state", state),
                ("instance", instance),
                ("tag", tag),
                ("page", &page.to_string()),
            ],
        )
    };
    html! {
        nav.pager aria-label="More jobs" {
            span.grow.quiet {
                @if total == 0 { "No job matches." } @else { (counted(total, "job")) }
                @if pages > 1 { ", page " (page) " of " (pages) }
            }
            @if page > 1 { a rel="prev" href=(to((page - 1).min(pages))) { "← Previous" } }
            @if page < pages { a rel="next" href=(to(page + 1)) { "Next →" } }
        }
    }
}
