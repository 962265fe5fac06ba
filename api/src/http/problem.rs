//! Every refusal is a status and `{"error": "one line"}`.

use axum::{
    Json, Router,
    body::to_bytes,
    extract::DefaultBodyLimit,
    http::{
        HeaderValue, StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
    },
    middleware::map_response,
    response::{IntoResponse, Response},
};
use gleaner_coordinator::server::{Refusal, Stop};
use serde_json::json;

use crate::Api;

const MOST_BODY_BYTES: usize = 2 << 20;

#[derive(Debug)]
pub(crate) struct Problem(StatusCode, String);

impl Problem {
    pub(crate) fn new(status: StatusCode, why: impl ToString) -> Self {
        Self(status, why.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let advice = match self.0 {
            StatusCode::UNAUTHORIZED => Some([(WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS => Some([(RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.0, advice, Json(json!({"error": self.1}))).into_response()
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::Unknown(_) => StatusCode::UNAUTHORIZED,
            Refusal::Forbidden(_) => StatusCode::FORBIDDEN,
            Refusal::Invalid(_) => StatusCode::BAD_REQUEST,
            Refusal::Missing(_) => StatusCode::NOT_FOUND,
            Refusal::Untimely(_) => StatusCode::CONFLICT,
            Refusal::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Refusal::Broken(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, refusal)
    }
}

impl From<Stop> for Problem {
    fn from(stop: Stop) -> Self {
        let status = match stop {
            Stop::Failed(_) => StatusCode::BAD_REQUEST,
            Stop::Cancelled => StatusCode::CONFLICT,
            Stop::Revoked => StatusCode::UNAUTHORIZED,
            Stop::Shutdown => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, stop)
    }
}

/// The library's own refusals, of a path, a method or a body that is too long, are plain text or nothing.
pub(crate) fn with_problems_as_json(routes: Router<Api>) -> Router<Api> {
    let reword = async |response: Response| {
        let (status, json) = (response.status(), HeaderValue::from_static("application/json"));
        if !status.is_client_error() || response.headers().get(CONTENT_TYPE) == Some(&json) {
            return response;
        }
        let said = to_bytes(response.into_body(), MOST_BODY_BYTES).await.unwrap_or_default();
        let why = match status {
            StatusCode::PAYLOAD_TOO_LARGE => format!("a request may have at most {} MiB", MOST_BODY_BYTES >> 20),
            StatusCode::NOT_FOUND if said.is_empty() => "there is no such path".into(),
            StatusCode::METHOD_NOT_ALLOWED => "this path does not take that method".into(),
            _ => String::from_utf8_lossy(&said).into_owned(),
        };
        Problem::new(status, why).into_response()
    };
    routes.layer(map_response(reword)).layer(DefaultBodyLimit::max(MOST_BODY_BYTES))
}
