//! One run: what it was for, how it went, and its output.

use actix_web::HttpResponse;
use actix_web::web::{Query, block};
use bytesize::ByteSize;
use maud::{Markup, html};
use serde::Deserialize;

use super::console::{OutputPlace, console, matches};
use super::forms::{hidden, parameter_name};
use super::layout::NavigationTab;
use super::parts::{self, job_name, link, sentence, values};
use super::request::PageRequest;
use super::run_table::waited_for;
use crate::log::printable;
use crate::model::{Role, RunId};
use crate::report::history::{asked_by, cause};
use crate::store::RunRow;
use crate::time::rounded_duration;
use crate::web::output::{RunOutput, is_here};
use crate::web::snapshot::SiteSnapshot;
use crate::web::{HttpError, queries};

#[derive(Deserialize)]
pub(in crate::web) struct RunPageQuery {
    id: RunId,
    /// The first byte to show or search, if not the output's end or beginning.
    from: Option<u64>,
    /// Or the byte before which to end.
    to: Option<u64>,
    #[serde(default)]
    q: String,
}

pub(in crate::web) async fn run(
    page: PageRequest,
    Query(RunPageQuery { id, from, to, q }): Query<RunPageQuery>,
) -> HttpResponse {
    let page = page.still_if(!q.is_empty());
    let content = async |snapshot: &SiteSnapshot| {
        let run = queries::run(&page.site, page.grant(), id).await?;
        let output = if q.is_empty() {
            console(snapshot, &run, from.map(OutputPlace::From).or(to.map(OutputPlace::To)))
        } else {
            let (output, text) = (RunOutput::open(snapshot.settings(), &run)?, q.clone());
            let found = block(move || output.search(&text, from.unwrap_or(0))).await;
            matches(&run, &q, &found.map_err(HttpError::internal)??)
        };
        Ok(html! {
            div #heading .heading {
                h1.grow { "Run " (id) " of " (job_name(&run.job)) }
                @if page.is_at_least(Role::Operator) {
                    div.actions { (page.form("/commands", "", &html! {
                        (hidden("target", &run.job)) (hidden("run", &id.to_string()))
                        button name="command" value="cancel" disabled[!run.outcome.is_open()] { "Cancel" }
                    })) }
                }
            }
            section #facts .card aria-label="Facts" { (facts(&page, snapshot, &run)) }
            @if run.started.is_some() {
                section #output .card {
                    div.heading {
                        h2.grow { "Output" }
                        @if is_here(snapshot.settings(), &run) {
                            form.filters role="search" action="/run#output" autocomplete="off" {
                                (hidden("id", &id.to_string()))
                                input #search type="search" name="q" value=(q) aria-label="Text to find in the output" required;
                                button { "Find" }
                            }
                        }
                    }
                    (output)
                }
            }
        })
    };
    page.show(NavigationTab::Runs, &format!("Run {id}"), content).await
}

fn facts(page: &PageRequest, snapshot: &SiteSnapshot, run: &RunRow) -> Markup {
    let (task, window) = (&run.task, run.task.window);
    html! {
        dl {
            dt { "Outcome" } dd { (parts::outcome(run.outcome)) " " @if let Some(cause) = cause(run) { (sentence(&cause)) } }
            dt { "Scheduled" } dd {
                (snapshot.clock(run.scheduled))
                @if let Some(words) = asked_by(run) { ", " (printable(&words)) }
                @if run.occurrences > 1 { ", and stands for " (run.occurrences) " occurrences" }
            }
            @if let Some(start) = run.started {
                dt { "Started" } dd {
                    (snapshot.clock(start))
                    @if let Some(late) = run.lateness() { ", " (rounded_duration(late)) " late" }
                    @if let Some(attempt) = run.attempt.filter(|it| *it > 1) { ", as attempt " (attempt) }
                    @if run.waited_for.is_some() { "; it " (waited_for(run)) }
                }
            }
            @if let Some((end, length)) = run.ended.zip(run.duration()) { dt { "Ended" } dd { (snapshot.clock(end)) ", after " (rounded_duration(length)) } }
            @if !task.lacks_window {
                dt { "Window" } dd {
                    @if let Some(from) = window.from { (snapshot.date_and_clock(from)) " to " } (snapshot.date_and_clock(window.to))
                    @if let Some(link) = pipeline_link(page, snapshot, run) { " · " a.within href=(link) { "in its pipeline" } }
                }
            }
            @if let Some(file) = &task.file { dt { "File" } dd { code { (printable(&file.name.to_string())) } } }
            @if !task.params.is_empty() { dt { "Parameters" } dd { (values(&task.params)) } }
            @if !run.outputs.is_empty() { dt { "Outputs" } dd { (values(&run.outputs)) } }
            @if let Some(records) = run.records { dt { "Records" } dd { (records) } }
            @if let Some(usage) = run.usage { dt { "Used" } dd { (rounded_duration(usage.cpu)) " of CPU, and " (ByteSize(usage.peak_memory)) " of memory" } }
            dt { "Where" } dd { "instance " (run.instance) " on " (printable(&run.node)) }
        }
    }
}

fn pipeline_link(
    page: &PageRequest,
    snapshot: &SiteSnapshot,
    RunRow { job, task, .. }: &RunRow,
) -> Option<String> {
    snapshot
        .settings()
        .pipelines
        .get(job)
        .filter(|_| snapshot.permission(page.grant()).covers_pipeline_of(job))?;
    let time = snapshot.settings().zone.rfc3339(task.window.to);
    let params: Vec<_> =
        task.params.iter().map(|(name, value)| (parameter_name(name), value)).collect();
    let params = params.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    Some(link(
        "/pipeline",
        &[("job", job.as_str()), ("for", &time)].into_iter().chain(params).collect::<Vec<_>>(),
    ))
}
