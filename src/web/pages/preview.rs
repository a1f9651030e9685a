//! Says what a command would do, and asks whether to give it.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};

use super::forms::{FormFields, hidden};
use super::layout::NavigationTab;
use super::parts::{job_name, pager, sentence, values};
use super::request::PageRequest;
use crate::log::printable;
use crate::model::{BackfillArguments, Instruction, JobInstruction, TriggerArguments};
use crate::report::backfill::BackfillPreview;
use crate::step::{plan_backfill, trigger_effect};
use crate::web::access::local_address;
use crate::web::snapshot::SiteSnapshot;
use crate::web::{HttpError, commands};

const MOST_RUNS_LISTED: usize = 50;

pub(in crate::web) async fn preview(
    page: PageRequest,
    Query(fields): Query<FormFields>,
) -> HttpResponse {
    let (page, text) = (page.still_if(true), fields.command());
    let content = async |snapshot: &SiteSnapshot| {
        let (label, effect) = match commands::check(snapshot.permission(page.grant()), &text)? {
            Instruction::Job(name, JobInstruction::Trigger(order)) => {
                ("Run it", trigger(&page, snapshot, &name, &order).await?)
            }
            Instruction::Backfill(order) => ("Backfill", backfill(&page, snapshot, &order).await?),
            Instruction::Switch { on: false } => (
                "Switch off",
                html! { p { "No job will start, on any host, until the switch is on again. Running jobs finish." } },
            ),
            Instruction::Define(name, None) => (
                "Remove",
                html! { p { (job_name(&name)) " will be removed. Its history stays, and a run that has begun goes on." } },
            ),
            _ => return Err(HttpError::bad("that command has no preview")),
        };
        let back = local_address(fields.get("back"));
        let confirm = html! {
            @for (name, value) in fields.0.iter().filter(|it| !["key", "reason", "back"].contains(&&*it.0)) { (hidden(name, value)) }
            (hidden("back", back))
            label { "Reason" input name="reason" autocomplete="off"; }
            button #confirm .primary { (label) }
            a.button href=(back) { "Go back" }
        };
        Ok(html! {
            h1 { (label) "?" }
            section #effect .card aria-label="Effect" { (effect) (page.form("/commands", "change", &confirm)) }
        })
    };
    page.show(NavigationTab::Jobs, "Preview", content).await
}

async fn trigger(
    page: &PageRequest,
    snapshot: &SiteSnapshot,
    name: &str,
    order: &TriggerArguments,
) -> Result<Markup, HttpError> {
    snapshot.job(name, page.grant())?;
    let graph = &snapshot.settings().graph_with(&[name.into()]);
    let job = graph.get(name).ok_or_else(|| HttpError::not_found(name))?;
    let effect = trigger_effect(page.site.store_for_searches(), job, graph, order, snapshot.now);
    let is_covered = snapshot.permission(page.grant()).covers_pipeline_of(name);
    let refusal =
        |cause| HttpError::bad(if is_covered { cause } else { "that would be refused".into() });
    let (task, remarks) = Box::pin(effect).await?.map_err(refusal)?;
    Ok(html! {
        p {
            (job_name(name)) " will run for "
            @match &task.file {
                Some(file) => code { (printable(&file.name.to_string())) },
                None => { "the window of " (snapshot.date_and_clock(task.window.to)) },
            }
            @if task.params.is_empty() { "." } @else { ", with " (values(&task.params)) }
        }
        @for remark in remarks.iter().filter(|_| is_covered) { p { (sentence(remark)) } }
    })
}

async fn backfill(
    page: &PageRequest,
    snapshot: &SiteSnapshot,
    order: &BackfillArguments,
) -> Result<Markup, HttpError> {
    let settings = snapshot.settings();
    order.jobs.iter().try_for_each(|name| snapshot.job(name, page.grant()).map(drop))?;
    let graph = settings.graph_with(&order.jobs);
    let plan = Box::pin(plan_backfill(
        page.site.store_for_searches(),
        settings,
        &graph,
        order,
        snapshot.now,
    ));
    let plan = plan.await?.map_err(HttpError::bad)?;
    let BackfillPreview { runs } = BackfillPreview::new(&plan, &settings.zone);
    let unlisted = runs.len().checked_sub(MOST_RUNS_LISTED).filter(|count| *count > 0);
    Ok(html! {
        p { (sentence(&plan.summary())) }
        table.lean {
            @for run in runs.iter().take(MOST_RUNS_LISTED) {
                tr { td { (printable(&run.job)) } td.figure { (snapshot.date_and_clock(run.to.0.to_utc())) } }
            }
        }
        (pager("More runs", &unlisted.map(|count| format!("And {count} more.")).unwrap_or_default(), &[]))
    })
}
