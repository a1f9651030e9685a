//! The work queues, and how far each has got.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};
use serde::Deserialize;

use super::{NavigationTab, PageRequest};
use crate::log::printable;
use crate::report::counted;
use crate::store::queue::Summary;
use crate::web::snapshot::SiteSnapshot;

const QUEUES_PER_PAGE: usize = 50;

#[derive(Deserialize)]
pub(in crate::web) struct QueuesPageQuery {
    #[serde(default)]
    page: usize,
}

pub(in crate::web) async fn queues(
    page_request: PageRequest,
    Query(QueuesPageQuery { page }): Query<QueuesPageQuery>,
) -> HttpResponse {
    let content = async |snapshot: &SiteSnapshot| {
        let (queues, page) = (&snapshot.reports()?.status.queues, page.max(1));
        let shown = queues.chunks(QUEUES_PER_PAGE).nth(page - 1).unwrap_or_default();
        Ok(html! {
            h1 { "Queues" }
            section #queues .card.flush data-live {
                @if !shown.is_empty() {
                    table {
                        thead {
                            tr {
                                th { "Queue" } th.wide { "Progress" } th.figure { "Waiting" } th.figure { "Running" }
                                th.figure.wide { "Succeeded" } th.figure { "Failed" }
                            }
                        }
                        tbody { @for queue in shown { (row(queue)) } }
                    }
                }
                nav.pager aria-label="More queues" {
                    span.grow.quiet {
                        @if queues.is_empty() { "There is no queue. " code { "lancio queue add" } " makes one." }
                        @else { (counted(queues.len(), "queue")) ". " code { "lancio queue results" } " lists a queue’s items." }
                    }
                    @if page > 1 { a rel="prev" href={ "/queues?page=" (page - 1) } { "← Previous" } }
                    @if page < queues.len().div_ceil(QUEUES_PER_PAGE) { a rel="next" href={ "/queues?page=" (page + 1) } { "Next →" } }
                }
            }
        })
    };
    page_request.show(NavigationTab::Queues, "Queues", content).await
}

fn row(Summary { queue, waiting, running, succeeded, failed }: &Summary) -> Markup {
    let finished = succeeded + failed;
    let all = finished + waiting + running;
    html! {
        tr {
            td.name { (printable(queue)) }
            td.wide.tight { progress value=(finished) max=(all.max(1)) {} span.quiet { " " (finished) " of " (all) } }
            td.figure { (waiting) }
            td.figure { (running) }
            td.figure.wide { (succeeded) }
            td.figure { @if *failed > 0 { span.badge.bad { "✕ " (failed) } } @else { "0" } }
        }
    }
}
