//! The jobs, searched and filtered, each with why it is not running.

use std::collections::BTreeSet;

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};

use super::parts::{self, job_name, link, sentence};
use super::{NavigationTab, PageRequest};
use crate::log::printable;
use crate::report::{counted, why};
use crate::time::rough_seconds;
use crate::web::AccessLevel;
use crate::web::search::{FAILING, JobSearch, JobSearchPage};
use crate::web::snapshot::{JobView, SiteSnapshot, StoreReports};

const STATES: [&str; 10] = [
    FAILING,
    "stuck",
    "unavailable",
    "retrying",
    "running",
    "waiting",
    "idle",
    "paused",
    "disabled",
    "finished",
];
/// The search box finds the others.
const MOST_TAGS_OFFERED: usize = 200;

pub(in crate::web) async fn jobs(
    page_request: PageRequest,
    Query(search): Query<JobSearch>,
) -> HttpResponse {
    let content = async |snapshot: &SiteSnapshot| {
        let reports = snapshot.reports()?;
        let found = search.among(reports);
        Ok(html! {
            div.heading {
                h1.grow { "Jobs" }
                @if page_request.access == AccessLevel::Full {
                    @for template in snapshot.settings().template_names() {
                        a.button href=(link("/job/edit", &[("template", template)])) { "Add from " (printable(template)) }
                    }
                }
            }
            (filters(snapshot, &search))
            section #jobs .card.flush data-live {
                @if !found.jobs.is_empty() {
                    table.stacks {
                        thead { tr { th { "Job" } th { "State" } th { "Why" } th { "Last run" } th.figure { "Instance" } } }
                        tbody { @for job in &found.jobs { (row(snapshot, reports, *job)) } }
                    }
                }
                (pager(&search, &found))
            }
        })
    };
    page_request.show(NavigationTab::Jobs, "Jobs", content).await
}

fn filters(snapshot: &SiteSnapshot, search: &JobSearch) -> Markup {
    let settings = snapshot.settings();
    let tags: BTreeSet<_> = settings.jobs.iter().flat_map(|job| &job.tags).collect();
    let tags = tags
        .into_iter()
        .enumerate()
        .filter(|(index, tag)| *index < MOST_TAGS_OFFERED || **tag == search.tag);
    let instances = settings.instances.values().map(|instance| {
        (
            instance.id.to_string(),
            format!("{} {}", instance.id, instance.name.as_deref().unwrap_or_default()),
        )
    });
    html! {
        form.filters role="search" action="/jobs" {
            input.grow type="search" name="q" value=(search.q) placeholder="Name, description or tag" aria-label="Search";
            (choice("state", &search.state, STATES.map(|state| (state.into(), state.into()))))
            (choice("instance", &search.instance, instances))
            (choice("tag", &search.tag, tags.map(|(_, tag)| (tag.clone(), tag.clone()))))
            button.primary { "Search" }
        }
    }
}

fn choice(name: &str, chosen: &str, options: impl IntoIterator<Item = (String, String)>) -> Markup {
    html! {
        select name=(name) aria-label=(name) {
            option value="" { "Any " (name) }
            @for (value, label) in options { option value=(value) selected[value == chosen] { (printable(&label)) } }
        }
    }
}

fn row(
    snapshot: &SiteSnapshot,
    reports: &StoreReports,
    JobView { lane, key, status }: JobView,
) -> Markup {
    let (_, why) =
        why::in_brief(snapshot.settings(), &reports.scheduler, (lane, key), snapshot.now);
    html! {
        tr {
            td.lead { (job_name(&status.name)) small { (status.schedule) } }
            td { (parts::standing(status.state)) }
            td.prose { (sentence(&why)) }
            td.tight {
                @if let Some(last) = &status.last {
                    (parts::outcome(last.outcome)) " "
                    small {
                        @if let Some(start) = last.start { (snapshot.distance(start)) }
                        @if let Some(seconds) = last.seconds { ", took " (rough_seconds(seconds)) }
                    }
                } @else { span.quiet { "never run" } }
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
