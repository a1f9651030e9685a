//! The page, rendered here. Each address has a file, and `layout` has what they share.

mod bars;
mod durations;
mod job;
mod job_form;
mod jobs;
mod layout;
mod nodes;
mod overview;
mod parts;
mod queues;
mod run;
mod timeline;

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::http::header::{ContentType, WWW_AUTHENTICATE};
use actix_web::web::{Data, Query, ReqData};
use actix_web::{FromRequest, HttpMessage, HttpRequest, HttpResponse, dev};
use maud::{Markup, PreEscaped, html};
use serde::Deserialize;

pub(super) use job::job;
pub(super) use job_form::{JobForm, job_form};
pub(super) use jobs::jobs;
pub(super) use layout::assets;
pub(super) use nodes::nodes;
pub(super) use overview::overview;
pub(super) use parts::job_link;
pub(super) use queues::queues;

use super::access::Authentication;
use super::snapshot::SiteSnapshot;
use super::snapshot_cache::SnapshotCache;
use super::{AccessLevel, HttpError, WebState};
use crate::log::printable;
use crate::store::CommandAnswer;
use layout::{NavigationTab, PageLayout};

/// If a current snapshot takes longer, the page shows the latest, and then brings itself up to date.
const PATIENCE: Duration = Duration::from_millis(80);

/// A request for a page, from someone who has signed in.
pub(super) struct PageRequest {
    site: Data<WebState>,
    access: AccessLevel,
    address: String,
    /// The command whose answer to show.
    command: Option<i64>,
}

impl FromRequest for PageRequest {
    type Error = HttpError;
    type Future = std::future::Ready<Result<Self, HttpError>>;

    fn from_request(request: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        #[derive(Deserialize)]
        struct PageQuery {
            command: i64,
        }
        let command =
            Query::<PageQuery>::from_query(request.query_string()).ok().map(|it| it.command);
        let found =
            request.app_data::<Data<WebState>>().cloned().zip(request.extensions().get().copied());
        let address = request.uri().to_string();
        let page_request = found.map(|(site, Authentication { access, .. })| Self {
            site,
            access,
            address,
            command,
        });
        std::future::ready(page_request.ok_or_else(HttpError::no_token))
    }
}

impl PageRequest {
    async fn show(
        &self,
        tab: NavigationTab,
        title: &str,
        content: impl AsyncFnOnce(&SiteSnapshot) -> Result<Markup, HttpError>,
    ) -> HttpResponse {
        self.show_from(&self.site.snapshots, tab, title, content).await
    }

    async fn show_from<T: AsRef<SiteSnapshot>>(
        &self,
        cache: &SnapshotCache<T>,
        tab: NavigationTab,
        title: &str,
        content: impl AsyncFnOnce(&T) -> Result<Markup, HttpError>,
    ) -> HttpResponse {
        let source = cache.current_within(PATIENCE).await;
        let snapshot = (*source).as_ref();
        let layout = PageLayout::new(&self.site, self.access, tab, title).dated(snapshot.now);
        let question = format!("{:?} {}", self.access, self.address);
        let markup = async { Ok(content(&source).await?.into_string().into()) };
        match snapshot.answer(question, markup).await {
            Ok(markup) => {
                let markup = PreEscaped(String::from_utf8_lossy(&markup));
                respond(StatusCode::OK, layout.around(&html! { (self.answer().await) (markup) }))
            }
            Err(error) => respond(error.status, layout.around(&error_page(&error))),
        }
    }

    async fn answer(&self) -> Markup {
        let Some(id) = self.command else { return html! {} };
        let (class, text) = match self.site.store().answer_to(id).await {
            Ok(Some(CommandAnswer { verdict: Ok(text), .. })) => {
                ("notice", format!("Done: {text}."))
            }
            Ok(Some(CommandAnswer { verdict: Err(text), .. })) => {
                ("notice bad", format!("Refused: {text}."))
            }
            Ok(None) | Err(_) => ("notice", format!("Command {id} has no answer yet.")),
        };
        html! { p #answer class=(class) role="status" data-live { (printable(&text)) } }
    }

    /// Nothing, for someone who can only look.
    fn button(&self, label: &str, command: &str, target: Option<&str>) -> Markup {
        html! {
            @if self.access == AccessLevel::Full {
                form method="post" action="/commands" {
                    input type="hidden" name="key" value=(self.site.tokens.form_key(self.access));
                    @if let Some(target) = target { input type="hidden" name="target" value=(target); }
                    button name="command" value=(command) { (label) }
                }
            }
        }
    }
}

pub(super) fn sign_in(error: Option<&str>) -> HttpResponse {
    let form = html! {
        main.gate {
            form.card method="post" action="/sign-in" {
                h1.brand { "lancio" }
                @if let Some(error) = error { p.notice.bad role="alert" { (error) } }
                label for="token" { "Token" }
                input #token name="token" type="password" autocomplete="current-password" required autofocus;
                button.primary { "Sign in" }
                p.quiet { "On the daemon’s host, " code { "lancio web" } " prints a link that signs you in." }
            }
        }
    };
    HttpResponse::Unauthorized()
        .insert_header((WWW_AUTHENTICATE, "Bearer"))
        .content_type(ContentType::html())
        .body(layout::document("Sign in", &form).into_string())
}

pub(super) fn refused(
    site: &WebState,
    authentication: Authentication,
    error: &HttpError,
) -> HttpResponse {
    let layout = PageLayout::new(site, authentication.access, NavigationTab::Overview, "Refused");
    respond(error.status, layout.around(&error_page(error)))
}

pub(super) async fn not_found(
    request: HttpRequest,
    site: Data<WebState>,
    authentication: ReqData<Authentication>,
) -> Result<HttpResponse, HttpError> {
    let error = HttpError::not_found("there is nothing at this address");
    if request.path().starts_with("/api/") {
        Err(error)
    } else {
        Ok(refused(&site, *authentication, &error))
    }
}

fn error_page(error: &HttpError) -> Markup {
    html! {
        section.card {
            h1 { (error.status.canonical_reason().unwrap_or_default()) }
            p { (parts::sentence(&error.to_string())) }
        }
    }
}

fn respond(status: StatusCode, page: Markup) -> HttpResponse {
    HttpResponse::build(status).content_type(ContentType::html()).body(page.into_string())
}
