//! The pool in a browser. Its routes are for its own page, and change with it.

mod files;
mod overview;
mod result;
mod work;

use axum::{
    Router,
    routing::{get, post},
};

use crate::Api;

pub(crate) fn routes() -> Router<Api> {
    files::routes()
        .route("/dashboard/pool", get(overview::pool))
        .route("/dashboard/query", post(result::run))
        .route("/dashboard/queries/{id}", get(work::query))
}
