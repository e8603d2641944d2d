//! Serves the console, which is in `console/` and is compiled into the binary as it is.

use axum::Router;
use axum::http::header;
use axum::routing::get;

use crate::Server;

macro_rules! asset {
    ($name:literal, $kind:literal) => {
        (concat!("/console/", $name), $kind, include_str!(concat!("../console/", $name)))
    };
}

/// The path, the media type and the content of each.
const FILES: [(&str, &str, &str); 12] = [
    ("/", "text/html; charset=utf-8", include_str!("../console/index.html")),
    asset!("console.css", "text/css"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("api.js", "text/javascript"),
    asset!("chart.js", "text/javascript"),
    asset!("elements.js", "text/javascript"),
    asset!("events.js", "text/javascript"),
    asset!("expansion.js", "text/javascript"),
    asset!("groups.js", "text/javascript"),
    asset!("main.js", "text/javascript"),
    asset!("sql.js", "text/javascript"),
    asset!("topics.js", "text/javascript"),
];

pub(crate) fn routes() -> Router<Server> {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], content)))
    })
}
