//! Says what a command would do, and asks whether to give it.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};

use super::forms::{FormFields, hidden};
use super::layout::NavigationTab;
use super::parts::{job_name, pager, sentence, values};
use super::request::PageRequest;
use crate::log::printable;
use crate::model::{BackfillOrder, Instruction, JobInstruction, TriggerOrder};
use crate::report::backfill::BackfillPreview;
use crate::step::plan_backfill;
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
                ("Trigger", trigger(&page, snapshot, &name, &order)?)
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

fn trigger(
    page: &PageRequest,
    snapshot: &SiteSnapshot,
    name: &str,
    order: &TriggerOrder,
) -> Result<Markup, HttpError> {
    let job = snapshot.job(name, page.grant())?.job();
    let later = snapshot
        .settings()
        .pipelines
        .get(name)
        .filter(|_| !order.only)
        .map(crate::pipeline::GraphJob::downstream);
    let later: Vec<_> =
        later.into_iter().flatten().skip(1).filter(|it| page.grant().covers(it.job())).collect();
    Ok(html! {
        p {
            (job_name(name)) " will run for "
            @match order.window {
                Some(time) => { "the window of " (snapshot.date_and_clock(time.end(&job.zone))) },
                None => "its latest window",
            }
            @if order.params.is_empty() { "." } @else { ", with " (values(&order.params)) }
        }
        @if !later.is_empty() {
            p { "These follow it, each once its condition holds:" }
            ul.lean { @for step in later { li { (job_name(step.name())) } } }
        }
    })
}

async fn backfill(
    page: &PageRequest,
    snapshot: &SiteSnapshot,
    order: &BackfillOrder,
) -> Result<Markup, HttpError> {
    let settings = snapshot.settings();
    order.jobs.iter().try_for_each(|name| snapshot.job(name, page.grant()).map(drop))?;
    let graph = settings.graph_with(&order.jobs);
    let plan = Box::pin(plan_backfill(
        page.site.store_for_searches(),
        (settings, &graph),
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
