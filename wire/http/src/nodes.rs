//! Carries the messages between a cluster's nodes over their HTTP ports. The engine seals them.

use std::io;
use std::time::Duration;

use axum::body::{HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use futures::FutureExt;
use futures::future::BoxFuture;
use stoa_engine::host::Peers;

use crate::Server;
use crate::api::ApiError;
use crate::connections::Peer;

pub(crate) const PATH: &str = "/node/v1";
const PASS_HEADER: &str = "stoa-pass";
/// Longer requests take turns, as the API's do.
const SMALL_BYTES: u64 = 64 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(30);
const CONNECT_TIME: Duration = Duration::from_secs(2);
/// Shorter than the other end keeps a connection, so that none closes under a request.
const IDLE_TIME: Duration = Duration::from_secs(30);

/// The sending end.
#[derive(Debug)]
pub struct NodeClient(reqwest::Client);

impl NodeClient {
    /// The process must have a default `rustls` provider.
    pub fn new() -> io::Result<NodeClient> {
        let builder = reqwest::Client::builder()
            .no_proxy()
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIME)
            .pool_idle_timeout(IDLE_TIME)
            // The cluster's key authenticates and hides each message. A certificate is for clients,
            // and need not name the address that nodes use.
            .tls_danger_accept_invalid_certs(true);
        builder.build().map(NodeClient).map_err(io::Error::other)
    }
}

impl Peers for NodeClient {
    fn send(
        &self,
        url: &str,
        pass: String,
        request: Vec<u8>,
    ) -> BoxFuture<'static, io::Result<Vec<u8>>> {
        let request = self.0.post(format!("{url}{PATH}")).header(PASS_HEADER, pass).body(request);
        let exchange =
            async { Ok(request.send().await?.error_for_status()?.bytes().await?.into()) };
        let classify = |error: reqwest::Error| match error.is_connect() {
            true => io::Error::new(io::ErrorKind::ConnectionRefused, error),
            false => io::Error::other(error),
        };
        exchange.map(move |outcome| outcome.map_err(classify)).boxed()
    }
}

pub(crate) async fn answer(
    State(server): State<Server>,
    request: Request,
) -> Result<Vec<u8>, ApiError> {
    let stranger = || {
        ApiError::new(StatusCode::FORBIDDEN, "this route is for the nodes of this server's cluster")
    };
    if !request
        .headers()
        .get(PASS_HEADER)
        .is_some_and(|pass| server.engine.admits_node(pass.as_bytes()))
    {
        return Err(stranger());
    }
    let peer = request.extensions().get::<Peer>().expect("every connection adds it").clone();
    peer.welcome();
    let is_small = request.body().size_hint().upper().is_some_and(|bytes| bytes <= SMALL_BYTES);
    let turn = if is_small { None } else { server.large_calls.acquire().await.ok() };
    // Room for the largest insert, with its schema.
    let reading = to_bytes(request.into_body(), 2 * server.engine.memory().requests);
    let body = tokio::time::timeout(REQUEST_TIME, reading).await.ok().and_then(Result::ok);
    let body = body.ok_or_else(|| ApiError::invalid("the body is too long, or did not arrive"))?;
    drop(turn);
    server.engine.answer_node(body.into()).await.ok_or_else(stranger)
}

/// A node without a lease may have a stale catalog, with users that are gone.
pub(crate) async fn require_lease(
    State(server): State<Server>,
    request: Request,
    next: Next,
) -> Response {
    if server.engine.is_current() {
        return next.run(request).await;
    }
    let advice =
        "this node is not in touch with its cluster's bucket; try again, or try another node";
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, advice).into_response_to(request.uri())
}

/// The same, but the node can still be monitored.
pub(crate) async fn require_lease_but_for_metrics(
    server: State<Server>,
    request: Request,
    next: Next,
) -> Response {
    match request.method() == Method::GET && request.uri().path() == "/metrics" {
        true => next.run(request).await,
        false => require_lease(server, request, next).await,
    }
}
