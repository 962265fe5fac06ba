//! The pool in a browser.

pub(crate) fn routes() -> axum::Router<crate::Api> {
    axum::Router::new()
}
