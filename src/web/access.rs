//! Who may come in: a program by its `Authorization` header, a browser by its cookie.

use actix_web::body::BoxBody;
use actix_web::cookie::{Cookie, SameSite, time};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{AUTHORIZATION, LOCATION};
use actix_web::middleware::Next;
use actix_web::web::{Data, Form, Query, ReqData};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, ResponseError};
use serde::Deserialize;

use super::{AccessLevel, HttpError, WebState, pages};

const SIGNED_IN_FOR: time::Duration = time::Duration::days(30);

/// What the guard found, for the handlers behind it.
#[derive(Clone, Copy)]
pub(super) struct Authentication {
    pub access: AccessLevel,
    /// A browser sends its cookie whoever wrote the form, so a cookie alone changes nothing.
    pub is_by_cookie: bool,
}

pub(super) async fn guard(
    site: Data<WebState>,
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> actix_web::Result<ServiceResponse> {
    if let Some(authentication) = authenticate_request(request.request(), &site) {
        request.extensions_mut().insert(authentication);
        return next.call(request).await;
    }
    let is_for_programs = request.path() == "/metrics" || request.path().starts_with("/api/");
    let answer =
        if is_for_programs { HttpError::no_token().error_response() } else { pages::sign_in(None) };
    Ok(request.into_response(answer))
}

fn authenticate_request(request: &HttpRequest, site: &WebState) -> Option<Authentication> {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    // A proxy in front may use the header for a sign-in of its own.
    let by_header = header
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .and_then(|(_, token)| site.tokens.admit(token.trim()));
    let access =
        by_header.or_else(|| site.tokens.admit(request.cookie(&site.cookie_name)?.value()))?;
    Some(Authentication { access, is_by_cookie: by_header.is_none() })
}

impl Authentication {
    pub fn check_form(self, site: &WebState, key: &str) -> Result<(), HttpError> {
        let is_ours = site.tokens.is_form_key(self.access, key);
        is_ours
            .then_some(())
            .ok_or_else(|| HttpError::forbidden("this form is not from lancio's page"))
    }
}

#[derive(Deserialize)]
pub(super) struct SignInForm {
    token: Option<String>,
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
    Form(SignInForm { token }): Form<SignInForm>,
) -> HttpResponse {
    let Some(token) = token else { return pages::sign_in(None) };
    let Some(access) = site.tokens.admit(token.trim()) else {
        return pages::sign_in(Some("That is not one of this daemon's tokens."));
    };
    home_with(&request, Cookie::new(&site.cookie_name, site.tokens.of(access)), SIGNED_IN_FOR)
}

#[derive(Deserialize)]
pub(super) struct SignOutForm {
    key: String,
}

pub(super) async fn sign_out(
    request: HttpRequest,
    site: Data<WebState>,
    authentication: ReqData<Authentication>,
    Form(SignOutForm { key }): Form<SignOutForm>,
) -> Result<HttpResponse, HttpError> {
    authentication.check_form(&site, &key)?;
    Ok(home_with(&request, Cookie::new(&site.cookie_name, ""), time::Duration::ZERO))
}

fn home_with(request: &HttpRequest, mut cookie: Cookie, lasts: time::Duration) -> HttpResponse {
    cookie.set_path("/");
    cookie.set_http_only(true);
    // Lax, so that a link in an alert opens the page.
    cookie.set_same_site(SameSite::Lax);
    cookie.set_secure(request.connection_info().scheme() == "https");
    cookie.set_max_age(lasts);
    HttpResponse::SeeOther().insert_header((LOCATION, "/")).cookie(cookie).finish()
}
