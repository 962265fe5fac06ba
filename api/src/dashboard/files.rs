//! The page's files, which hold nothing of the pool and are open to anyone.

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS},
    routing::get,
};

use crate::Api;

/// Nothing inline, nothing from elsewhere, no frame around it, and markup only from `drawing` in dom.js.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types drawing";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

const FILES: [(&str, &str, &str); 13] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/dashboard/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/dashboard/page.css", STYLE, include_str!("page/page.css")),
    ("/dashboard/drawing.css", STYLE, gleaner_drawing::STYLE),
    ("/dashboard/box.js", SCRIPT, include_str!("page/box.js")),
    ("/dashboard/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/dashboard/join.js", SCRIPT, include_str!("page/join.js")),
    ("/dashboard/machines.js", SCRIPT, include_str!("page/machines.js")),
    ("/dashboard/main.js", SCRIPT, include_str!("page/main.js")),
    ("/dashboard/queries.js", SCRIPT, include_str!("page/queries.js")),
    ("/dashboard/query.js", SCRIPT, include_str!("page/query.js")),
    ("/dashboard/server.js", SCRIPT, include_str!("page/server.js")),
    ("/dashboard/words.js", SCRIPT, include_str!("page/words.js")),
];

pub(super) fn routes() -> Router<Api> {
    FILES.into_iter().fold(Router::new(), |routes, (path, kind, text)| {
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "no-referrer"),
            (CACHE_CONTROL, "no-cache"),
        ];
        routes.route(path, get((headers, text)))
    })
}
