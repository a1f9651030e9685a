//! One queue's items.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};
use serde::Deserialize;

use super::forms::hidden;
use super::layout::NavigationTab;
use super::parts::{link, pager};
use super::request::PageRequest;
use crate::log::{counted, printable, printable_lines};
use crate::model::Role;
use crate::store::queue::{Entry, State};
use crate::time::rounded_seconds;
use crate::web::HttpError;
use crate::web::snapshot::SiteSnapshot;

const ITEMS_PER_PAGE: u32 = 50;
const LONGEST_TEXT_SHOWN: usize = 1000;

#[derive(Deserialize)]
pub(in crate::web) struct QueuePageQuery {
    name: String,
    /// By default, the first that has any items.
    state: Option<String>,
    #[serde(default)]
    after: i64,
}

pub(super) fn queue_link(name: &str, state: &str) -> String {
    link("/queue", &[("name", name), ("state", state)])
}

pub(in crate::web) async fn queue(
    page: PageRequest,
    Query(QueuePageQuery { name, state, after }): Query<QueuePageQuery>,
) -> HttpResponse {
    let content = async |snapshot: &SiteSnapshot| {
        let summary = snapshot.reports()?.status.queues.iter().find(|it| it.queue == name);
        let summary = summary
            .ok_or_else(|| HttpError::not_found(format!("there is no queue named {name:?}")))?;
        let counts = [
            (State::Failed, summary.failed),
            (State::Running, summary.running),
            (State::Waiting, summary.waiting),
            (State::Succeeded, summary.succeeded),
        ];
        let state = match &state {
            Some(text) => text
                .parse()
                .map_err(|_| HttpError::bad(format!("{text:?} is no state of an item")))?,
            None => counts.iter().find(|it| it.1 > 0).map_or(State::Waiting, |it| it.0),
        };
        let entries =
            page.site.store().entries_in_state(state, &name, after, ITEMS_PER_PAGE).await?;
        let first = queue_link(&name, &state.to_string());
        let next = entries
            .get(ITEMS_PER_PAGE as usize - 1)
            .map(|last| format!("{first}&after={}", last.id));
        let may_retry = page.is_at_least(Role::Admin);
        // Rows come and go, so the buttons stand above them.
        let retry = html! {
            (hidden("target", &name)) (hidden("back", &first))
            button #retry-chosen disabled[state != State::Failed || entries.is_empty()] { "Retry the ticked" }
            button #retry-all name="all" value="1" disabled[summary.failed == 0] { "Retry all that failed" }
        };
        Ok(html! {
            div #heading .heading {
                h1.grow { "Queue " (printable(&name)) }
                @if may_retry { form #retry .actions method="post" action="/queue" { (retry) (hidden("key", &page.caller.form_key)) } }
            }
            nav.choices aria-label="State" {
                @for (other, count) in counts {
                    a href=(queue_link(&name, &other.to_string())) aria-current=[(other == state).then_some("true")] { (count) " " (other) }
                }
            }
            section #items .card.flush aria-label="Items" {
                @if !entries.is_empty() {
                    table.stacks {
                        thead { tr { th { "Item" } th { "Tried" } th { "Error or result" } th.figure { "Retry" } } }
                        tbody {
                            @for entry in &entries {
                                @let has_failed = matches!(entry.outcome, State::Failed | State::Lost);
                                (row(entry, may_retry && has_failed && entry.attempts > 0))
                            }
                        }
                    }
                }
                (pager("More items", if entries.is_empty() { "No items." } else { "" }, &[
                    ("← First", (after != 0).then(|| first.clone())),
                    ("Next →", next),
                ]))
            }
        })
    };
    page.show(NavigationTab::Queues, &name, content).await
}

fn row(
    Entry { id, item, result, worker, seconds, attempts, error, .. }: &Entry,
    may_retry: bool,
) -> Markup {
    let cut = |text: &str| text.chars().take(LONGEST_TEXT_SHOWN).collect::<String>();
    html! {
        tr id={ "item-" (id) } {
            td.lead { code { (printable(&cut(item))) } }
            td.tight {
                (counted(*attempts as usize, "attempt"))
                small { @if let Some(seconds) = seconds { " " (rounded_seconds(*seconds)) } @if let Some(worker) = worker { " on " (printable(worker)) } }
            }
            td.prose.lines { (printable_lines(&cut(error.as_deref().or(result.as_deref()).unwrap_or_default()))) }
            td.figure.whole { @if may_retry { input type="checkbox" form="retry" name="id" value=(id) aria-label={ "Retry item " (id) }; } }
        }
    }
}
