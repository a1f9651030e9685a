//! The work queues, and how far each has got.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::NavigationTab;
use super::queue::queue_link;
use super::request::PageRequest;
use crate::log::{counted, printable};
use crate::store::queue::Summary;
use crate::web::snapshot::SiteSnapshot;

const QUEUES_PER_PAGE: usize = 50;

#[derive(Deserialize)]
pub(in crate::web) struct QueuesPageQuery {
    #[serde(default)]
    page: usize,
}

pub(in crate::web) async fn queues(
    request: PageRequest,
    Query(QueuesPageQuery { page }): Query<QueuesPageQuery>,
) -> HttpResponse {
    let content = async |snapshot: &SiteSnapshot| {
        let (queues, page) = (&snapshot.reports()?.status.queues, page.max(1));
        let shown = queues.chunks(QUEUES_PER_PAGE).nth(page - 1).unwrap_or_default();
        Ok(html! {
            h1 { "Queues" }
            section #queues .card.flush {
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
                        @else { (counted(queues.len(), "queue")) }
                    }
                    @if page > 1 { a rel="prev" href={ "/queues?page=" (page - 1) } { "← Previous" } }
                    @if page < queues.len().div_ceil(QUEUES_PER_PAGE) { a rel="next" href={ "/queues?page=" (page + 1) } { "Next →" } }
                }
            }
        })
    };
    request.show(NavigationTab::Queues, "Queues", content).await
}

fn row(Summary { queue, waiting, running, succeeded, failed }: &Summary) -> Markup {
    let finished = succeeded + failed;
    let all = finished + waiting + running;
    html! {
        tr {
            td { a.name href=(queue_link(queue, "")) { (printable(queue)) } }
            td.wide.tight { progress aria-label="Finished" value=(finished) max=(all.max(1)) {} span.quiet { " " (finished) " of " (all) } }
            td.figure { (waiting) }
            td.figure { (running) }
            td.figure.wide { (succeeded) }
            td.figure { @if *failed > 0 { a.badge.bad href=(queue_link(queue, "failed")) { "✕ " (failed) } } @else { "0" } }
        }
    }
}
