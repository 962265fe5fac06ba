//! The HTTP API. `openapi.json` describes it.

mod metrics;
mod pool;
mod problem;
mod queries;
mod result;
mod statement;

use axum::{
    Json, Router,
    extract::FromRequestParts,
    http::{header::CONTENT_TYPE, request::Parts},
    routing::{get, post},
};
use gleaner_coordinator::server::Client;
use serde_json::json;

pub(crate) use self::problem::{Problem, with_problems_as_json};
use crate::{Api, bearer};

type Result<T> = std::result::Result<T, Problem>;

pub(crate) fn routes() -> Router<Api> {
    Router::new()
        .route("/health", get(Json(json!({"status": "ok"}))))
        .route("/openapi.json", get(([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"))))
        .route("/metrics", get(metrics::scrape))
        .route("/v1/query", post(queries::run))
        .route("/v1/queries", get(queries::history).post(queries::submit))
        .route("/v1/queries/{id}", get(queries::poll))
        .route("/v1/queries/{id}/cancel", post(queries::cancel))
        .route("/v1/queries/{id}/result", get(queries::fetch).delete(queries::discard))
        .route("/v1/agents", get(pool::agents))
        .route("/v1/tables", get(pool::tables))
        .route("/v1/tables/{schema}/{name}", get(pool::columns))
        .route("/v1/me", get(pool::me))
        .route("/v1/tokens", post(pool::create_token))
}

/// A route that does not ask for this is open to anyone.
pub(crate) struct Caller(pub(crate) Client);

impl FromRequestParts<Api> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, api: &Api) -> Result<Self> {
        Ok(Self(bearer::sign_in(request, api).await?))
    }
}
