//! A request for a page, from someone who has signed in.

use std::time::{Duration, Instant};

use actix_web::http::StatusCode;
use actix_web::http::header::LOCATION;
use actix_web::web::Data;
use actix_web::{FromRequest, HttpMessage, HttpRequest, HttpResponse, dev};
use maud::{Markup, PreEscaped, html};
use url::form_urlencoded;

use super::layout::{self, NavigationTab, PageLayout};
use crate::log::printable;
use crate::model::{CommandState, Grant, Role};
use crate::web::access::Caller;
use crate::web::snapshot::SiteSnapshot;
use crate::web::{HttpError, WebState, queries};

/// If a current snapshot takes longer, the page shows the latest, and then brings itself up to date.
const PATIENCE: Duration = Duration::from_millis(80);

pub(in crate::web) struct PageRequest {
    pub(super) site: Data<WebState>,
    pub(super) caller: Caller,
    /// Without the `command`.
    pub(super) address: String,
    /// The one whose answer to show.
    command: Option<i64>,
    is_live: bool,
    pub(super) asked: Instant,
}

impl FromRequest for PageRequest {
    type Error = HttpError;
    type Future = std::future::Ready<Result<Self, HttpError>>;

    fn from_request(request: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        let (mut command, mut query) = (None, form_urlencoded::Serializer::new(String::new()));
        for (name, value) in form_urlencoded::parse(request.query_string().as_bytes()) {
            match value.parse() {
                Ok(id) if name == "command" => command = Some(id),
                _ => _ = query.append_pair(&name, &value),
            }
        }
        let address =
            format!("{}?{}", request.path(), query.finish()).trim_end_matches('?').to_owned();
        let found =
            request.app_data::<Data<WebState>>().cloned().zip(request.extensions().get().cloned());
        let page = found.map(|(site, caller)| Self {
            site,
            caller,
            address,
            command,
            is_live: true,
            asked: Instant::now(),
        });
        std::future::ready(page.ok_or_else(HttpError::no_token))
    }
}

pub(super) fn go_to(address: &str) -> HttpResponse {
    HttpResponse::SeeOther().insert_header((LOCATION, address)).finish()
}

/// To a page that shows the command's answer.
pub(in crate::web) fn with_answer(address: &str, command: i64) -> HttpResponse {
    go_to(&format!("{address}{}command={command}", if address.contains('?') { '&' } else { '?' }))
}

impl PageRequest {
    pub(super) fn grant(&self) -> &Grant {
        &self.caller.grant
    }

    pub(super) fn is_at_least(&self, role: Role) -> bool {
        self.grant().role >= role
    }

    /// For a page that is too costly to bring up to date.
    pub(super) fn still_if(self, is_still: bool) -> Self {
        Self { is_live: !is_still, ..self }
    }

    pub(super) async fn show(
        &self,
        tab: NavigationTab,
        title: &str,
        content: impl AsyncFnOnce(&SiteSnapshot) -> Result<Markup, HttpError>,
    ) -> HttpResponse {
        let cache = &self.site.snapshots;
        // Whoever has just given a command must not find the buttons as they were before it.
        let snapshot = match self.command {
            None if self.is_live => cache.current_within(PATIENCE, self.asked).await,
            _ => cache.current().await,
        };
        let question = format!("{} {}", self.caller.form_key, self.address);
        let markup = async { Ok(content(&snapshot).await?.into_string().into()) };
        let (status, content) = match snapshot.answer(question, markup).await {
            Ok(markup) => {
                (StatusCode::OK, PreEscaped(String::from_utf8_lossy(&markup).into_owned()))
            }
            Err(error) => (error.status, layout::error_card(&error)),
        };
        let page = PageLayout {
            as_of: self.is_live.then_some(snapshot.now),
            answer: self.answer().await,
            ..PageLayout::new(&self.site, &self.caller, Some(tab), title)
        };
        page.respond(status, &content)
    }

    async fn answer(&self) -> Markup {
        let Some(id) = self.command else { return html! {} };
        let (is_done, is_pending, text) = match queries::command(&self.site, self.grant(), id).await
        {
            Ok(entry) => match (entry.state, entry.answer.unwrap_or_default()) {
                (CommandState::Pending, _) => {
                    (false, true, format!("Command {id} has no answer yet."))
                }
                (CommandState::Done, answer) => (true, false, format!("Done: {answer}.")),
                (CommandState::Refused, answer) => (false, false, format!("Refused: {answer}.")),
            },
            Err(error) => (false, false, format!("No answer: {error}.")),
        };
        html! {
            p #answer .notice.bad[!is_done && !is_pending] role="status" data-pending[is_pending] { (printable(&text)) }
        }
    }
}
