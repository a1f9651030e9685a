//! What surrounds every page, and the three files that it loads.

use actix_web::HttpResponse;
use actix_web::web::{ServiceConfig, get};
use maud::{DOCTYPE, Markup, html};

use crate::host;
use crate::log::printable;
use crate::time::{Duration, Time, roughly, whole_second};
use crate::web::{AccessLevel, WebState};

/// An older snapshot is pointed out, lest it be taken for the present.
const OLD: Duration = Duration::seconds(15);

const ICON: &str = r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><rect width="16" height="16" rx="4" fill="#3451d1"/><path d="M4 5h5M6 8h6M4 11h3" stroke="#fff" stroke-width="2" stroke-linecap="round"/></svg>"##;

/// These say nothing about the site, and the sign-in page needs them.
pub(in crate::web) fn assets(config: &mut ServiceConfig) {
    for (path, kind, content) in [
        ("/style.css", "text/css; charset=utf-8", include_str!("style.css")),
        ("/live.js", "text/javascript; charset=utf-8", include_str!("live.js")),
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
    Queues,
    Nodes,
}

const TABS: [(NavigationTab, &str); 4] = [
    (NavigationTab::Overview, "/"),
    (NavigationTab::Jobs, "/jobs"),
    (NavigationTab::Queues, "/queues"),
    (NavigationTab::Nodes, "/nodes"),
];

pub(super) struct PageLayout<'a> {
    site: &'a WebState,
    access: AccessLevel,
    tab: NavigationTab,
    title: &'a str,
    /// When the snapshot was taken. A page without one does not keep itself current.
    as_of: Option<Time>,
}

impl<'a> PageLayout<'a> {
    pub fn new(
        site: &'a WebState,
        access: AccessLevel,
        tab: NavigationTab,
        title: &'a str,
    ) -> Self {
        Self { site, access, tab, title, as_of: None }
    }

    pub fn dated(self, time: Time) -> Self {
        Self { as_of: Some(time), ..self }
    }

    pub fn around(&self, content: &Markup) -> Markup {
        let settings = self.site.settings();
        let age = self.as_of.map(|time| whole_second(host::now()) - whole_second(time));
        let body = html! {
            header {
                a.brand href="/" { "lancio" }
                @if settings.company != "default" { span.company { (printable(&settings.company)) } }
                nav aria-label="Pages" {
                    @for (tab, link) in TABS {
                        a href=(link) aria-current=[(tab == self.tab).then_some("page")] { (tab) }
                    }
                }
                @if let Some(time) = self.as_of {
                    span #as-of .quiet data-live title=(settings.zone.name()) {
                        "as of " (settings.zone.wall(time).format("%T"))
                    }
                }
                @if self.access == AccessLevel::ReadOnly { span.tag { "read-only" } }
                form method="post" action="/sign-out" {
                    button.plain name="key" value=(self.site.tokens.form_key(self.access)) { "Sign out" }
                }
            }
            main {
                p #offline .notice.bad role="alert" hidden {
                    "lancio is not answering. What follows is from when it last did."
                }
                div #age data-live {
                    @if let Some(age) = age.filter(|age| *age > OLD) {
                        p.notice.warn { "What follows is " (roughly(age)) " old, and is being brought up to date." }
                    }
                }
                (content)
            }
        };
        document(self.title, &body)
    }
}

pub(super) fn document(title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (printable(title)) " · lancio" }
                link rel="stylesheet" href="/style.css";
                link rel="icon" href="/icon.svg";
                script type="module" src="/live.js" {}
            }
            body { (body) }
        }
    }
}
