//! What surrounds every page, the files that it loads, and the two pages that need no snapshot.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{ContentType, HeaderValue, REFRESH, WWW_AUTHENTICATE};
use actix_web::web::{ServiceConfig, get};
use maud::{DOCTYPE, Markup, html};

use super::forms::hidden;
use super::parts::sentence;
use crate::host;
use crate::log::printable;
use crate::time::{Duration, Time, rounded_duration, whole_second};
use crate::web::access::Caller;
use crate::web::{FOR_NARROWED_TOKENS, HttpError, WebState};

/// An older snapshot is pointed out, lest it be taken for the present.
const OLD: Duration = Duration::seconds(15);

const ICON: &str = r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><rect width="16" height="16" rx="4" fill="#3451d1"/><path d="M4 5h5M6 8h6M4 11h3" stroke="#fff" stroke-width="2" stroke-linecap="round"/></svg>"##;

/// These say nothing about the site, and the sign-in page needs them.
pub(in crate::web) fn assets(config: &mut ServiceConfig) {
    for (path, kind, content) in [
        ("/style.css", "text/css; charset=utf-8", include_str!("style.css")),
        ("/live.js", "text/javascript; charset=utf-8", include_str!("live.js")),
        (
            "/idiomorph.js",
            "text/javascript; charset=utf-8",
            include_str!("vendor/idiomorph-0.8.0.min.js"),
        ),
        ("/icon.svg", "image/svg+xml", ICON),
    ] {
        config.route(
            path,
            get().to(move || async move { HttpResponse::Ok().content_type(kind).body(content) }),
        );
    }
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub(super) enum NavigationTab {
    Overview,
    Jobs,
    Runs,
    Pipelines,
    Queues,
    Nodes,
    Audit,
}

const TABS: [(NavigationTab, &str); 7] = [
    (NavigationTab::Overview, "/"),
    (NavigationTab::Jobs, "/jobs"),
    (NavigationTab::Runs, "/runs"),
    (NavigationTab::Pipelines, "/pipelines"),
    (NavigationTab::Queues, "/queues"),
    (NavigationTab::Nodes, "/nodes"),
    (NavigationTab::Audit, "/audit"),
];

pub(super) struct PageLayout<'a> {
    pub site: &'a WebState,
    pub caller: &'a Caller,
    pub tab: Option<NavigationTab>,
    pub title: &'a str,
    /// When the snapshot was taken. A page without one does not keep itself current.
    pub as_of: Option<Time>,
    /// To the command that was just given.
    pub answer: Markup,
}

impl<'a> PageLayout<'a> {
    pub fn new(
        site: &'a WebState,
        caller: &'a Caller,
        tab: Option<NavigationTab>,
        title: &'a str,
    ) -> Self {
        Self { site, caller, tab, title, as_of: None, answer: html! {} }
    }

    /// Notices float, so that they are in view and move no button.
    pub fn respond(&self, status: StatusCode, content: &Markup) -> HttpResponse {
        let age = self.as_of.map(|time| whole_second(host::now()) - whole_second(time));
        let body = html! {
            div #page {
                a.skip.button href="#content" { "Skip to the content" }
                (self.header())
                main #content {
                    (content)
                    @if let Some(age) = age.filter(|age| *age > OLD) {
                        p #age .notice.warn { "This page is " (rounded_duration(age)) " old, and is being brought up to date." }
                    }
                }
            }
            aside #notices aria-label="Notices" {
                p #offline .notice.bad role="alert" hidden {
                    "lancio is not answering, or cannot reach its database. This page is from when it last did."
                }
                (self.answer)
            }
        };
        document(status, self.title, &body)
    }

    fn header(&self) -> Markup {
        let (settings, grant) = (self.site.settings(), &self.caller.grant);
        let is_open = |link: &str| {
            !grant.is_narrowed() || (link != "/" && FOR_NARROWED_TOKENS.contains(&link))
        };
        html! {
            header {
                a.brand href="/" { "lancio" }
                @if settings.company != "default" { span.company.wide { (printable(&settings.company)) } }
                nav aria-label="Pages" {
                    @for (tab, link) in TABS.into_iter().filter(|(_, link)| is_open(link)) {
                        a href=(link) aria-current=[(Some(tab) == self.tab).then_some("page")] { (tab) }
                    }
                }
                @if let Some(time) = self.as_of {
                    span #as-of .quiet title=(settings.zone.name()) { "as of " (settings.zone.wall(time).format("%T")) }
                }
                span.tag.who title=(grant.role) { (printable(&grant.name)) }
                form method="post" action="/sign-out" {
                    button.plain name="key" value=(self.caller.form_key) { "Sign out" }
                }
            }
        }
    }
}

/// `next` is where to go afterwards.
pub(in crate::web) fn sign_in(
    status: StatusCode,
    error: Option<&str>,
    next: Option<&str>,
) -> HttpResponse {
    let form = html! {
        main.gate {
            form.card method="post" action="/sign-in" {
                h1.brand { "lancio" }
                @if let Some(error) = error { p.notice.bad role="alert" { (sentence(error)) } }
                label for="token" { "Token" }
                input #token name="token" type="password" autocomplete="current-password" required autofocus;
                @if let Some(next) = next { (hidden("next", next)) }
                button.primary { "Sign in" }
                p.quiet { "On the daemon’s host, " code { "lancio token add" } " makes a token for you." }
            }
        }
    };
    let mut response = document(status, "Sign in", &form);
    // An outage ends by itself, and the page that was wanted then opens.
    let is_outage = status == StatusCode::SERVICE_UNAVAILABLE;
    let (name, value) = if is_outage { (REFRESH, "10") } else { (WWW_AUTHENTICATE, "Bearer") };
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

pub(in crate::web) fn refused(site: &WebState, caller: &Caller, error: &HttpError) -> HttpResponse {
    let title = error.status.canonical_reason().unwrap_or_default();
    PageLayout::new(site, caller, None, title).respond(error.status, &error_card(error))
}

pub(super) fn error_card(error: &HttpError) -> Markup {
    let cause = error.to_string().replace("Query deserialize error", "this address is wrong");
    html! {
        section.card {
            h1 { (error.status.canonical_reason().unwrap_or_default()) }
            p #refusal { (sentence(&cause)) }
        }
    }
}

fn document(status: StatusCode, title: &str, body: &Markup) -> HttpResponse {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (printable(title)) " · lancio" }
                link rel="stylesheet" href="/style.css";
                link rel="icon" href="/icon.svg";
                script defer src="/idiomorph.js" {}
                script type="module" src="/live.js" {}
            }
            body { (body) }
        }
    };
    HttpResponse::build(status).content_type(ContentType::html()).body(page.into_string())
}
