//! Who gave which command.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::{Markup, html};

use super::forms::filters;
use super::layout::NavigationTab;
use super::parts::{badge, link, pager};
use super::request::PageRequest;
use crate::log::printable;
use crate::model::CommandState;
use crate::report::audit::AuditEntry;
use crate::web::queries::{AuditSearch, RowPage};
use crate::web::snapshot::SiteSnapshot;

const LONGEST_COMMAND_SHOWN: usize = 500;

pub(in crate::web) async fn audit(
    page: PageRequest,
    Query(search): Query<AuditSearch>,
) -> HttpResponse {
    let AuditSearch { job, since, before, .. } = &search;
    let at = |before: &str| link("/audit", &[("job", job), ("since", since), ("before", before)]);
    let content = async |snapshot: &SiteSnapshot| {
        let RowPage { rows, older } = search.find(&page.site, snapshot, page.grant()).await?;
        let fields = html! {
            input.grow name="job" value=(job) placeholder="Any job" aria-label="Job";
            input.time name="since" value=(since) placeholder="Since, such as 2d" aria-label="Since a time, or a duration";
        };
        Ok(html! {
            h1 { "Audit" }
            (filters("/audit", &fields))
            section #audit .card.flush aria-label="Commands" {
                @if !rows.is_empty() {
                    table.stacks {
                        thead { tr { th { "By" } th { "At" } th { "Command" } th { "Answer" } } }
                        tbody { @for entry in &rows { (row(snapshot, entry)) } }
                    }
                }
                (pager("More commands", if rows.is_empty() { "No commands." } else { "" }, &[
                    ("← Latest", before.map(|_| at(""))),
                    ("Older →", older.map(|id| at(&id.to_string()))),
                ]))
            }
        })
    };
    page.show(NavigationTab::Audit, "Audit", content).await
}

fn row(snapshot: &SiteSnapshot, entry: &AuditEntry) -> Markup {
    let (tone, sign) = match entry.state {
        CommandState::Done => ("good", '✓'),
        CommandState::Pending => ("warn", '…'),
        CommandState::Refused => ("bad", '✕'),
    };
    let words: String = entry.words().chars().take(LONGEST_COMMAND_SHOWN).collect();
    html! {
        tr id={ "command-" (entry.id) } {
            td { (printable(&entry.giver())) }
            td.clock { @if let Some(time) = entry.at { (snapshot.clock(time.0.to_utc())) } }
            td.whole { code { (printable(&words)) } @if let Some(reason) = &entry.reason { small { (printable(reason)) } } }
            td.prose { (badge(tone, sign, &entry.state.to_string())) " " (printable(entry.answer.as_deref().unwrap_or_default())) }
        }
    }
}
