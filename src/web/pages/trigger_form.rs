//! The form for a trigger's parameters.

use actix_web::HttpResponse;
use actix_web::web::Query;
use maud::html;
use serde::Deserialize;

use super::forms::{hidden, parameter_field};
use super::layout::NavigationTab;
use super::parts::{job_link, job_name};
use super::request::PageRequest;
use crate::model::Role;
use crate::web::snapshot::SiteSnapshot;

#[derive(Deserialize)]
pub(in crate::web) struct TriggerFormQuery {
    name: String,
}

pub(in crate::web) async fn trigger_form(
    page: PageRequest,
    Query(TriggerFormQuery { name }): Query<TriggerFormQuery>,
) -> HttpResponse {
    let content = async |snapshot: &SiteSnapshot| {
        snapshot.permission(page.grant()).require_role(Role::Operator)?;
        let job = snapshot.job(&name, page.grant())?.job();
        let fields = html! {
            (hidden("target", &name)) (hidden("back", &job_link(&name)))
            @for parameter in snapshot.settings().pipelines.params_of(job) { (parameter_field(parameter, None)) }
            label { "For" input name="argument.for" placeholder="The latest window"; small { "A past date or time, to run it for that." } }
            label { "Reason" input name="reason"; }
            div { button name="command" value="trigger" { "Trigger" } }
        };
        Ok(
            html! { h1 { "Trigger " (job_name(&name)) } (page.form("/commands", "card fields", &fields)) },
        )
    };
    page.show(NavigationTab::Jobs, &name, content).await
}
