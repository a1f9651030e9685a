//! The runs of all jobs, filtered.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::html;

use super::forms::{filters, instance_and_tag, word_choice};
use super::layout::NavigationTab;
use super::parts::{link, pager};
use super::request::PageRequest;
use super::run_table::run_table;
use crate::web::queries::{FAILURES, RowPage, RunSearch};
use crate::web::snapshot::SiteSnapshot;

const OUTCOMES: [&str; 9] = [
    FAILURES,
    "running",
    "succeeded",
    "failed",
    "timed_out",
    "lost",
    "unavailable",
    "cancelled",
    "skipped",
];

pub(in crate::web) async fn runs(
    page: PageRequest,
    Query(search): Query<RunSearch>,
) -> HttpResponse {
    let RunSearch { job, tag, instance, outcome, since, until, before, failed, .. } = &search;
    let outcome = &if *failed && outcome.is_empty() { FAILURES.into() } else { outcome.clone() };
    let at = |before: &str| {
        let query = [
            ("job", job),
            ("outcome", outcome),
            ("instance", instance),
            ("tag", tag),
            ("since", since),
            ("until", until),
        ];
        link(
            "/runs",
            &[&query.map(|(name, text)| (name, text.as_str()))[..], &[("before", before)]].concat(),
        )
    };
    let content = async |snapshot: &SiteSnapshot| {
        snapshot.reports()?;
        let found = search.find(&page.site, snapshot, page.grant()).await;
        let example = snapshot.settings().zone.wall(snapshot.now).format("%F 02:00");
        let fields = html! {
            input.grow name="job" value=(job) placeholder="Any job" aria-label="Job";
            (word_choice("outcome", outcome, &OUTCOMES))
            (instance_and_tag(&page, snapshot.settings(), instance, tag))
            input.time name="since" value=(since) placeholder="Since, such as 2h" aria-label="Since a time, or a duration such as 2h";
            input.time name="until" value=(until) placeholder={ "Until " (example) } aria-label="Until";
        };
        let (start, end) = search.span(&snapshot.settings().zone).unwrap_or_default();
        let timeline = start
            .filter(|_| !page.grant().is_narrowed())
            .map(|start| super::timeline::link_to(snapshot, start, end.unwrap_or(snapshot.now)));
        Ok(html! {
            h1 { "Runs" }
            (filters("/runs", &fields))
            section #runs .card.flush aria-label="Runs" {
                @match found {
                    Ok(RowPage { rows, older }) => {
                        (run_table(snapshot, &rows, true))
                        (pager("More runs", if rows.is_empty() { "No run matches." } else { "" }, &[
                            ("On the timeline", timeline),
                            ("← Latest", before.map(|_| at(""))),
                            ("Older →", older.map(|id| at(&id.to_string()))),
                        ]))
                    }
                    // The form stays, so that a slip can be mended.
                    Err(error) => p.pager role="alert" { span { (super::parts::sentence(&error.to_string())) } },
                }
            }
        })
    };
    page.show(NavigationTab::Runs, "Runs", content).await
}
