//! Why a request gets no answer. A program is told in JSON, and a page shows the same words.

use std::fmt::Display;
use std::io;

use actix_web::http::StatusCode;
use actix_web::http::header::WWW_AUTHENTICATE;
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use serde_json::json;

use crate::store;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct HttpError {
    pub status: StatusCode,
    cause: String,
}

impl HttpError {
    pub fn new(status: StatusCode, cause: impl Display) -> Self {
        Self { status, cause: cause.to_string() }
    }

    pub fn no_token() -> Self {
        let advice = "send `Authorization: Bearer TOKEN`; `lancio token add` or `lancio web --token` gives one";
        Self::new(StatusCode::UNAUTHORIZED, advice)
    }

    pub fn bad(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn forbidden(cause: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, cause)
    }

    pub fn not_for_the_site() -> Self {
        Self::forbidden("this token is for some jobs, and not for the whole site")
    }

    pub fn not_found(cause: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause)
    }

    pub fn too_large(cause: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
    }

    pub fn unavailable(cause: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause)
    }

    /// For a query or a body that does not parse.
    pub fn unreadable(error: impl ResponseError, _: &HttpRequest) -> actix_web::Error {
        match error.status_code() {
            status @ StatusCode::UNSUPPORTED_MEDIA_TYPE => {
                Self::new(status, "send the header `Content-Type: application/json`").into()
            }
            status => Self::new(status, error).into(),
        }
    }
}

impl ResponseError for HttpError {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        if self.status == StatusCode::UNAUTHORIZED {
            response.insert_header((WWW_AUTHENTICATE, "Bearer"));
        }
        response.json(json!({ "error": self.cause }))
    }
}

impl From<store::StoreError> for HttpError {
    fn from(error: store::StoreError) -> Self {
        Self::unavailable(format_args!("cannot use the {error}"))
    }
}

impl From<io::Error> for HttpError {
    fn from(error: io::Error) -> Self {
        Self::internal(error)
    }
}
