//! Stoa's HTTP port: `/ready`, the REST API under `/api/v1`, and Arrow Flight SQL.

mod error;
mod events;
mod expansions;
mod floats;
mod groups;
mod request;
mod sql;
mod tables;
mod views;

use std::io;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, patch, post};
use axum::serve::ListenerExt;
use stoa_engine::host::Engine;
use stoa_sql::Sql;

use error::ApiError;

const MAX_BODY_BYTES: usize = 8 << 20;
/// Room for the largest event in Base64.
const MAX_EVENTS_BODY_BYTES: usize = 96 << 20;

#[derive(Clone)]
struct Server {
    engine: Engine,
    sql: Sql,
    /// Turns for reading a large body.
    large_bodies: std::sync::Arc<tokio::sync::Semaphore>,
}

/// Serves until the future is dropped.
pub async fn serve(listener: std::net::TcpListener, engine: Engine, sql: Sql) -> io::Result<()> {
    let api = Router::new()
        .route("/views", get(views::list))
        .route("/views/{name}", patch(views::configure))
        .route("/topics", get(tables::list_topics).post(tables::create_topic))
        .route(
            "/topics/{name}",
            get(tables::describe).patch(tables::configure).delete(tables::delete),
        )
        .route("/topics/{name}/maintain", post(tables::maintain))
        .route(
            "/topics/{name}/events",
            post(events::produce)
                .layer(DefaultBodyLimit::max(MAX_EVENTS_BODY_BYTES.min(engine.memory().requests))),
        )
        .route("/topics/{name}/read", post(events::read))
        .route(
            "/topics/{name}/expansion",
            get(expansions::show)
                .post(expansions::create)
                .patch(expansions::change)
                .delete(expansions::delete),
        )
        .route("/tables/{schema}/{name}", get(tables::describe).patch(tables::configure))
        .route("/tables/{schema}/{name}/maintain", post(tables::maintain))
        .route("/groups", get(groups::list))
        .route("/groups/{name}", get(groups::describe).delete(groups::delete))
        .route("/groups/{name}/reset", post(groups::reset))
        .route("/sql", post(sql::execute))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    let router = Router::new()
        .route("/ready", get(ready))
        .nest("/api/v1", api)
        .route_service(
            "/arrow.flight.protocol.FlightService/{method}",
            stoa_sql::flight_service(sql.clone()),
        )
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(middleware::from_fn(refuse_pages))
        .with_state(Server {
            engine,
            sql,
            large_bodies: tokio::sync::Semaphore::new(request::MAX_LARGE_BODIES).into(),
        });
    listener.set_nonblocking(true)?;
    // Without this, a small answer can wait 40 ms for the client's acknowledgement.
    let listener = tokio::net::TcpListener::from_std(listener)?
        .tap_io(|socket| socket.set_nodelay(true).unwrap_or_default());
    axum::serve(listener, router).await
}

async fn ready(State(server): State<Server>) -> (StatusCode, &'static str) {
    match server.engine.is_ready() {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "a shard is recovering from a disk failure\n"),
    }
}

/// A browser names the page that sends a request. No page has any business here.
async fn refuse_pages(request: Request, next: Next) -> Result<Response, ApiError> {
    if request.headers().contains_key(header::ORIGIN) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "requests from web pages are refused"));
    }
    Ok(next.run(request).await)
}
