//! One job: why it is not running, its schedule, its durations, its output and its history.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{self, instance_name, link, sentence};
use super::{NavigationTab, PageRequest, durations, run};
use crate::log::{printable, printable_lines};
use crate::model::{JobCommand, RunId};
use crate::report::forecast::occurrences;
use crate::report::history::rows;
use crate::report::status::JobActivity;
use crate::report::why::WhyReport;
use crate::store::HistoryFilter;
use crate::web::snapshot::{JobView, SiteSnapshot};
use crate::web::{AccessLevel, output};

const RUNS_PER_PAGE: u32 = 30;
const TIMES_SHOWN: usize = 4;

#[derive(Deserialize)]
pub(in crate::web) struct JobPageQuery {
    name: String,
    /// Whose output to show, if not the latest run's; and from which byte, if not its end.
    run: Option<RunId>,
    from: Option<u64>,
    /// Where the history begins.
    before: Option<RunId>,
}

pub(in crate::web) async fn job(
    page_request: PageRequest,
    Query(choice): Query<JobPageQuery>,
) -> HttpResponse {
    let content = async |snapshot: &SiteSnapshot| {
        let (job, why) = (snapshot.job(&choice.name)?, snapshot.why(&choice.name)?);
        let (settings, store) = (snapshot.settings(), page_request.site.store());
        let page = HistoryFilter {
            job: Some(job.key),
            before: choice.before,
            limit: RUNS_PER_PAGE,
            ..HistoryFilter::default()
        };
        let history = rows(settings, store, &page).await?;
        let shown = match choice.run {
            Some(run) => Some(output::find_run(&page_request.site, run).await?)
                .filter(|run| run.key == job.key),
            None => history.iter().find(|run| run.started.is_some()).cloned(),
        };
        let older = history.get(RUNS_PER_PAGE as usize - 1).map(|oldest| oldest.id);
        Ok(html! {
            (heading(&page_request, job))
            div #facts .columns data-live {
                section.card { h2 { "Schedule" } (facts(&page_request, snapshot, job, &why)) }
                section.card { h2 { "Durations" } (durations::chart(snapshot, &history)) }
            }
            (run::output(snapshot, shown.as_ref(), choice.from))
            (run::history(snapshot, &choice.name, &history, (choice.before.is_some(), older)))
        })
    };
    page_request.show(NavigationTab::Jobs, &choice.name, content).await
}

fn heading(page_request: &PageRequest, JobView { lane, key, status }: JobView) -> Markup {
    use JobActivity::{Retrying, Running, Stuck, Waiting};
    let (job, name) = (lane.job(key), Some(status.name.as_str()));
    html! {
        div #heading .heading data-live {
            div.grow {
                h1 { (printable(&job.name)) " " (parts::standing(status.state)) }
                @if let Some(description) = &job.description { p.quiet.lines { (printable_lines(description)) } }
            }
            div.actions {
                (page_request.button("Trigger", "trigger", name))
                @if matches!(status.state, Running | Stuck | Waiting | Retrying) { (page_request.button("Cancel", "cancel", name)) }
                @if job.enabled { (page_request.button("Disable", "disable", name)) } @else { (page_request.button("Enable", "enable", name)) }
                @if status.state == JobActivity::Paused { (page_request.button("Resume", "resume", name)) }
                @if job.is_stored && page_request.access == AccessLevel::Full {
                    a.button href=(link("/job/edit", &[("name", &job.name)])) { "Edit" }
                    (page_request.button("Remove", "remove-job", name))
                }
            }
        }
    }
}

/// Nothing here comes from `env`, `env_file` or `stdin`.
fn facts(
    page_request: &PageRequest,
    snapshot: &SiteSnapshot,
    JobView { lane, key, status }: JobView,
    why: &WhyReport,
) -> Markup {
    let job = lane.job(key);
    let coming = occurrences(&job.schedule, lane.job_state(key).seen, snapshot.now);
    let coming: Vec<_> = coming.take(if job.enabled { TIMES_SHOWN } else { 0 }).collect();
    html! {
        dl {
            dt { "Runs" } dd { (printable(&why.schedule)) }
            dt { "Now" } dd { (sentence(&why.detail)) }
            @if let Some(next) = why.next {
                dt { "Next start" } dd { (snapshot.clock(next.0.to_utc())) span.quiet { " (" (snapshot.distance(next)) ")" } }
            }
            @if !coming.is_empty() { dt { "Next times" } dd.times { @for time in coming { (snapshot.clock(time)) } } }
            dt { "Instance" } dd { a href={ "/jobs?instance=" (job.instance) } { (instance_name(lane.instance())) } }
            @if !status.overrides.is_empty() { dt { "Overrides" } dd { (status.overrides.join(", ")) } }
            @if !job.tags.is_empty() {
                dt { "Tags" } dd { @for tag in &job.tags { a.tag href=(link("/jobs", &[("tag", tag)])) { (printable(tag)) } " " } }
            }
            // People do put passwords in commands, so onlookers do without.
            @if page_request.access == AccessLevel::Full { dt { "Command" } dd { code.lines { (printable_lines(&written(&job.command))) } } }
        }
    }
}

fn written(command: &JobCommand) -> String {
    match command {
        JobCommand::Shell(text) => text.trim().to_owned(),
        JobCommand::Direct(words) => {
            shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
        }
    }
}
