//! Who may come in: a program by its `Authorization` header, a browser by its cookie.

use std::sync::Arc;

use actix_web::body::BoxBody;
use actix_web::cookie::{Cookie, SameSite, time};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{AUTHORIZATION, LOCATION};
use actix_web::http::{Method, StatusCode};
use actix_web::middleware::Next;
use actix_web::web::{Data, Form, Query, ReqData};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, ResponseError};
use serde::Deserialize;

use super::{FOR_NARROWED_TOKENS, HttpError, WebState, pages, tokens};
use crate::host;
use crate::model::{Grant, Issuer};

const SIGNED_IN_FOR: time::Duration = time::Duration::days(30);
const WRONG_TOKEN: &str = "that token is wrong, has expired or was removed";

/// What the guard found, for the handlers behind it.
#[derive(Clone)]
pub(super) struct Caller {
    pub grant: Arc<Grant>,
    pub form_key: String,
    /// A browser sends its cookie whoever wrote the form, so a cookie alone changes nothing.
    is_by_cookie: bool,
    origin: String,
}

/// It also turns an error into a page, unless a program has asked.
pub(super) async fn guard(
    site: Data<WebState>,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    let is_for_programs = request.path() == "/metrics" || request.path().starts_with("/api/");
    let caller = match identify(request.request(), &site).await {
        Ok(caller) => caller,
        Err(error) if is_for_programs => return Ok(request.into_response(error.error_response())),
        Err(error) => {
            let wanted = (request.method() == Method::GET).then(|| request.uri().to_string());
            let cause = (error.status != StatusCode::UNAUTHORIZED).then(|| error.to_string());
            let page = pages::sign_in(error.status, cause.as_deref(), wanted.as_deref());
            return Ok(request.into_response(page));
        }
    };
    request.extensions_mut().insert(caller.clone());
    let is_open = request.match_pattern().is_some_and(|it| FOR_NARROWED_TOKENS.contains(&&*it));
    let response = if caller.grant.is_narrowed() && !is_open {
        request.error_response(HttpError::not_for_the_site())
    } else {
        next.call(request).await?
    };
    let error = response.response().error().filter(|_| !is_for_programs);
    Ok(match error.map(|cause| HttpError::new(response.status(), cause)) {
        Some(error) => response.into_response(pages::refused(&site, &caller, &error)),
        None => response,
    })
}

async fn identify(request: &HttpRequest, site: &WebState) -> Result<Caller, HttpError> {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    // A proxy in front may use the header for a sign-in of its own.
    let bearer = header.and_then(|value| value.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let cookie = request.cookie(&site.cookie_name);
    let offered =
        [(bearer.map(|it| it.1.trim()), false), (cookie.as_ref().map(Cookie::value), true)];
    for (token, is_by_cookie) in offered.into_iter().filter_map(|(token, how)| Some((token?, how)))
    {
        if let Some(grant) = grant_of(site, token).await? {
            let origin =
                request.peer_addr().map_or("web".into(), |peer| format!("web@{}", peer.ip()));
            let form_key = tokens::form_key(token);
            return Ok(Caller { grant: grant.into(), form_key, is_by_cookie, origin });
        }
    }
    Err(bearer.map_or_else(HttpError::no_token, |_| {
        HttpError::new(StatusCode::UNAUTHORIZED, WRONG_TOKEN)
    }))
}

/// The database is asked each time, so that a removal counts at once.
async fn grant_of(site: &WebState, token: &str) -> Result<Option<Grant>, HttpError> {
    if !tokens::is_named(token) {
        return Ok(site.tokens.grant_of(token));
    }
    let cause =
        "the database is away, and a named token needs it; the tokens of `lancio web` do not";
    let grant = site.store().grant_of(token).await.map_err(|_| HttpError::unavailable(cause))?;
    Ok(grant.filter(|grant| !grant.has_expired(host::now())))
}

impl Caller {
    pub fn check_form(&self, key: &str) -> Result<(), HttpError> {
        let is_ours = !self.is_by_cookie || tokens::same(&self.form_key, key);
        is_ours.then_some(()).ok_or_else(foreign_form)
    }

    pub fn issuer(&self) -> Issuer {
        Issuer { name: self.grant.name.clone(), origin: self.origin.clone() }
    }
}

fn foreign_form() -> HttpError {
    HttpError::forbidden("this form is not from lancio's page")
}

/// The address if it is one of this site's, lest a link send someone elsewhere.
pub(super) fn local_address(address: &str) -> &str {
    let is_plain = address.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && address.starts_with('/') && !address.starts_with("//") { address } else { "/" }
}

#[derive(Deserialize)]
pub(super) struct SignInForm {
    token: Option<String>,
    /// Where to go then.
    #[serde(default)]
    next: String,
}

pub(super) async fn sign_in_by_link(
    request: HttpRequest,
    site: Data<WebState>,
    Query(given): Query<SignInForm>,
) -> HttpResponse {
    sign_in(request, site, Form(given)).await
}

/// Redirects, so that the token does not stay in the address bar.
pub(super) async fn sign_in(
    request: HttpRequest,
    site: Data<WebState>,
    Form(SignInForm { token, next }): Form<SignInForm>,
) -> HttpResponse {
    let next = local_address(&next);
    let again = |status, cause: Option<&str>| pages::sign_in(status, cause, Some(next));
    let Some(token) = token.as_deref().map(str::trim) else {
        return again(StatusCode::UNAUTHORIZED, None);
    };
    let source = request.headers().get("sec-fetch-site");
    if request.method() == Method::POST && source.is_some_and(|it| it != "same-origin") {
        return again(StatusCode::FORBIDDEN, Some(&foreign_form().to_string()));
    }
    match grant_of(&site, token).await {
        Ok(Some(_)) => {
            go_with(&request, next, Cookie::new(&site.cookie_name, token), SIGNED_IN_FOR)
        }
        Ok(None) => again(StatusCode::UNAUTHORIZED, Some(WRONG_TOKEN)),
        Err(error) => again(error.status, Some(&error.to_string())),
    }
}

#[derive(Deserialize)]
pub(super) struct SignOutForm {
    key: String,
}

pub(super) async fn sign_out(
    request: HttpRequest,
    site: Data<WebState>,
    caller: ReqData<Caller>,
    Form(SignOutForm { key }): Form<SignOutForm>,
) -> Result<HttpResponse, HttpError> {
    caller.check_form(&key)?;
    Ok(go_with(&request, "/", Cookie::new(&site.cookie_name, ""), time::Duration::ZERO))
}

fn go_with(
    request: &HttpRequest,
    to: &str,
    mut cookie: Cookie,
    lasts: time::Duration,
) -> HttpResponse {
    cookie.set_path("/");
    cookie.set_http_only(true);
    // Lax, so that a link in an alert opens the page.
    cookie.set_same_site(SameSite::Lax);
    cookie.set_secure(request.connection_info().scheme() == "https");
    cookie.set_max_age(lasts);
    HttpResponse::SeeOther().insert_header((LOCATION, to)).cookie(cookie).finish()
}
