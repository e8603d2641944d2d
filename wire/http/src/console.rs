//! Serves the console, which is in `console/` and is compiled into the binary as it is.

use axum::Router;
use axum::http::header;
use axum::routing::get;

use crate::Server;

/// The path and the content of each.
macro_rules! files {
    ($($name:literal,)*) => {
        &[$((concat!("/console/", $name), include_str!(concat!("../console/", $name)))),*]
    };
}

const INDEX: (&str, &str) = ("/", include_str!("../console/index.html"));
const FILES: &[(&str, &str)] = files![
    "api.js",
    "console.css",
    "events/event.js",
    "events/page.js",
    "events/search.js",
    "format.js",
    "hooks.js",
    "icon.svg",
    "main.js",
    "pages/access.js",
    "pages/expansion.js",
    "pages/expansion_forms.js",
    "pages/groups.js",
    "pages/health.js",
    "pages/mirrors.js",
    "pages/schemas.js",
    "pages/settings.js",
    "pages/tables.js",
    "pages/topics.js",
    "payload.js",
    "rate.js",
    "route.js",
    "sql/chart.js",
    "sql/editor.js",
    "sql/page.js",
    "sql/query.js",
    "sql/rows.js",
    "ui.js",
    "vendor/codemirror/addon/hint/show-hint.css",
    "vendor/codemirror/addon/hint/show-hint.js",
    "vendor/codemirror/lib/codemirror.css",
    "vendor/codemirror/lib/codemirror.js",
    "vendor/codemirror/mode/sql/sql.js",
    "vendor/htm/dist/htm.mjs",
    "vendor/preact/dist/preact.mjs",
    "vendor/preact/hooks/dist/hooks.mjs",
    "vendor/uplot/dist/uPlot.esm.js",
    "vendor/uplot/dist/uPlot.min.css",
];

pub(crate) fn routes() -> Router<Server> {
    FILES.iter().copied().chain([INDEX]).fold(Router::new(), |router, (path, content)| {
        let kind = match path.rsplit('.').next() {
            Some("js" | "mjs") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], content)))
    })
}
