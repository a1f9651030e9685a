//! One job: why it is not running, what can be done to it, its schedule, its output and its history.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};
use serde::Deserialize;

use super::console::console;
use super::durations;
use super::forms::hidden;
use super::layout::NavigationTab;
use super::parts::{self, instance_name, link, pager, run_link, sentence};
use super::request::{PageRequest, go_to};
use super::run_table::run_table;
use crate::log::{printable, printable_lines};
use crate::model::{JobCommand, Role};
use crate::report::forecast::occurrences;
use crate::report::why::WhyReport;
use crate::schedule::Schedule;
use crate::web::queries::{RowPage, RunSearch};
use crate::web::snapshot::{JobView, SiteSnapshot};

const RUNS_SHOWN: u32 = 30;
const TIMES_SHOWN: usize = 4;

#[derive(Deserialize)]
pub(in crate::web) struct JobPageQuery {
    name: String,
    /// A link of the first release may have this.
    run: Option<crate::model::RunId>,
}

pub(in crate::web) async fn job(
    page: PageRequest,
    Query(JobPageQuery { name, run }): Query<JobPageQuery>,
) -> HttpResponse {
    if let Some(run) = run {
        return go_to(&run_link(run));
    }
    let content = async |snapshot: &SiteSnapshot| {
        let search =
            RunSearch { job: name.clone(), limit: Some(RUNS_SHOWN), ..RunSearch::default() };
        let job = snapshot.job(&name, page.grant()).ok();
        if name.is_empty() {
            return Err(crate::web::HttpError::bad("the address names no job"));
        }
        let RowPage { rows, older } = search.find(&page.site, snapshot, page.grant()).await?;
        let latest = rows.iter().find(|run| run.started.is_some());
        let older = older.map(|id| link("/runs", &[("job", &name), ("before", &id.to_string())]));
        Ok(html! {
            div #heading .heading {
                h1.grow { (printable(&name)) }
                @if let Some(job) = job.filter(|_| page.is_at_least(Role::Operator)) { (buttons(&page, snapshot, job)) }
            }
            @if let Some(job) = job {
                @let why = snapshot.why(&name, page.grant())?;
                @if page.is_at_least(Role::Operator) { (changes(&page, job)) }
                section #state .card aria-label="State" { (state(job, &why)) }
                (page.backfill_card(job.status))
                div #facts .columns {
                    section.card { h2 { "Schedule" } (facts(&page, snapshot, job, &why)) }
                    section.card { h2 { "Durations" } (durations::chart(snapshot, &rows)) }
                }
            } @else {
                p #state .card { "This job has been removed. Its history stays, and a run that had begun goes on." }
            }
            @if let Some(run) = latest {
                section #output .card {
                    h2 { "Output of " a.within href=(run_link(run.id)) { "run " (run.id) } " " (parts::outcome(run.outcome)) }
                    (console(snapshot, run, None))
                }
            }
            section #history .card.flush {
                h2 { "History" }
                (run_table(snapshot, &rows, false))
                (pager("More runs", if rows.is_empty() { "No runs." } else { "" }, &[
                    ("Who changed it", Some(link("/audit", &[("job", &name)]))),
                    ("Older →", older),
                ]))
            }
        })
    };
    page.show(NavigationTab::Jobs, &name, content).await
}

/// Nothing that changes stands before or between these, so they never move.
fn buttons(page: &PageRequest, snapshot: &SiteSnapshot, view: JobView) -> Markup {
    let (job, name) = (view.job(), view.status.name.as_str());
    let has_values = !snapshot.settings().pipelines.params_of(job).is_empty();
    let is_paused = view.lane.job_state(view.key).pause.is_some();
    html! {
        div.actions {
            @if has_values {
                a.button.primary href=(link("/job/trigger", &[("name", name)])) { "Trigger…" }
            } @else {
                (page.button("Trigger", "trigger", name, true))
            }
            (page.button("Cancel", "cancel", name, view.status.has_something_to_cancel()))
            (page.button("Resume", "resume", name, is_paused))
            @if page.is_at_least(Role::Admin) {
                (page.button("Disable", "disable", name, job.enabled))
                (page.button("Enable", "enable", name, !job.enabled))
                @if job.is_stored {
                    a #edit .button href=(link("/job/edit", &[("name", name)])) { "Edit" }
                    a #remove .button href=(link("/preview", &[("command", "remove-job"), ("target", name), ("back", "/jobs")])) { "Remove…" }
                }
            }
        }
    }
}

fn changes(page: &PageRequest, view: JobView) -> Markup {
    let name = view.status.name.as_str();
    let change = |label: &str, command: &str, fields: Markup| {
        let button = html! { (hidden("target", name)) (fields) button name="command" value=(command) { (label) } };
        page.form("/commands", "change", &button)
    };
    let argument = |label: &str, hint: &str, is_required: bool| {
        html! { label { (label) input name="argument" placeholder=(hint) required[is_required] autocomplete="off"; } }
    };
    let is_admin = page.is_at_least(Role::Admin);
    html! {
        details #changes .card {
            summary { @if is_admin { "Pause, interval and watermark" } @else { "Pause" } }
            (change("Pause", "pause", html! {
                (argument("For", "2h, or until resumed", false))
                label { "Reason" input name="reason" autocomplete="off"; }
            }))
            @if is_admin {
                @if matches!(view.job().schedule, Schedule::Every(_) | Schedule::Cooldown(_)) {
                    (change("Set interval", "set-interval", argument("Interval", "15m", true)))
                }
                (change("Set watermark", "watermark", argument("Watermark", "A time, back 2d or clear", true)))
                (page.button("Drop the overrides", "reset", name, !view.status.overrides.is_empty()))
            }
        }
    }
}

fn state(view: JobView, why: &WhyReport) -> Markup {
    let failed =
        view.status.last.as_ref().filter(|_| view.status.is_failing()).and_then(|it| it.run);
    html! {
        p {
            (parts::job_state(view.status)) " " (sentence(&why.detail))
            @if let Some(run) = failed { " " a.within href=(run_link(run)) { "Open the run that failed" } }
        }
        @if let Some(description) = &view.job().description { p.quiet.lines { (printable_lines(description)) } }
    }
}

/// Nothing here comes from `env`, `env_file` or `stdin`.
fn facts(
    page: &PageRequest,
    snapshot: &SiteSnapshot,
    JobView { lane, key, status }: JobView,
    why: &WhyReport,
) -> Markup {
    let job = lane.job(key);
    let defaults =
        job.params.iter().filter_map(|it| Some((it.name.clone(), it.default.clone()?))).collect();
    let coming = occurrences(&job.schedule, lane.job_state(key).seen, snapshot.now);
    let coming: Vec<_> = coming.take(if job.enabled { TIMES_SHOWN } else { 0 }).collect();
    html! {
        dl {
            dt { "Runs" } dd { (printable(&why.schedule)) }
            @if let Some(job) = &why.next_after { dt { "Next start" } dd { "once " (printable(job)) " ends" } }
            @if let Some(next) = why.next {
                dt { "Next start" } dd { (snapshot.clock(next.0.to_utc())) span.quiet { " (" (snapshot.distance(next)) ")" } }
            }
            @if !coming.is_empty() { dt { "Next times" } dd.times { @for time in coming { (snapshot.clock(time)) } } }
            @if let Some(template) = &status.template {
                dt { "Template" } dd { (printable(template)) " " (parts::values(&defaults)) }
            }
            dt { "Instance" } dd { a href={ "/jobs?instance=" (job.instance) } { (instance_name(lane.instance())) } }
            @if let Some(time) = lane.watermark(key, snapshot.now) { dt { "Watermark" } dd { (snapshot.clock(time)) } }
            @if snapshot.permission(page.grant()).covers_pipeline_of(&job.name) && (job.schedule.is_timed() || snapshot.settings().pipelines.get(&job.name).is_some()) {
                dt { "Windows" } dd { a href=(link("/pipeline", &[("job", &job.name)])) { "Step by step, to rerun or backfill" } }
            }
            @if !status.overrides.is_empty() { dt { "Overrides" } dd { (status.overrides.join(", ")) } }
            @if !job.tags.is_empty() {
                dt { "Tags" } dd { @for tag in &job.tags { a.tag href=(link("/jobs", &[("tag", tag)])) { (printable(tag)) } " " } }
            }
            // People do put passwords in commands, so only admins see them.
            @if page.is_at_least(Role::Admin) { dt { "Command" } dd { code.lines { (printable_lines(&written(&job.command))) } } }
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
