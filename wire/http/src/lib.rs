//! Stoa's HTTP port and its S3 port.
//!
//! The HTTP port has the REST API under `/api/v1`, the schema registry, Iceberg's catalog, Arrow Flight
//! SQL, `/metrics`, `/ready` and the console. A request passes `pages`, which keeps other sites out, and then `login`.

mod api;
mod connections;
mod console;
mod iceberg;
mod login;
mod metrics;
mod nodes;
mod pages;
mod s3;
mod session;

use std::io;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use stoa_engine::host::{DiskRoom, Engine};
use stoa_engine::ids::ViewId;
use stoa_engine::metrics::Traffic;
use stoa_iceberg::Iceberg;
use stoa_sql::Sql;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use api::ApiError;
pub use iceberg::GatewayAddress;
pub use nodes::NodeClient;

const FLIGHT_PATH: &str = "/arrow.flight.protocol.FlightService/";

/// The server's Kafka ports, which this crate does not own.
#[async_trait]
pub trait KafkaPorts: Send + Sync + 'static {
    /// Opens and closes ports until the view has those that the catalog gives it.
    async fn follow_catalog(&self, view: ViewId) -> Result<(), String>;

    /// Each open listener's advertised addresses, with commas between its shards'.
    fn addresses(&self, view: ViewId) -> Vec<String>;

    fn traffic(&self) -> Traffic;
}

/// Who is let in.
pub struct Access {
    pub tls: Option<TlsAcceptor>,
    pub login_required: bool,
    /// Public names of this server, beside those that no stranger can register.
    pub hosts: Vec<String>,
}

/// What the HTTP port and the S3 port share.
#[derive(Clone)]
pub struct Server {
    engine: Engine,
    sql: Sql,
    kafka: Arc<dyn KafkaPorts>,
    access: Arc<Access>,
    /// Turns for reading a large body.
    large_bodies: Arc<Semaphore>,
    /// The same for other nodes' calls. A client's body keeps its turn while it waits for such a call.
    large_calls: Arc<Semaphore>,
    /// Turns for making an answer of events.
    pages_of_events: Arc<Semaphore>,
    /// Turns for parsing schemas.
    schema_parses: Arc<Semaphore>,
    traffic: Arc<Mutex<Traffic>>,
    backups: api::Backups,
    /// `None` if there is no S3 gateway.
    iceberg: Option<(Iceberg, GatewayAddress)>,
    other_ports: Vec<(&'static str, ReadTraffic)>,
}

type ReadTraffic = Arc<dyn Fn() -> Traffic + Send + Sync>;

impl Server {
    pub fn new(engine: Engine, sql: Sql, kafka: Arc<dyn KafkaPorts>, access: Access) -> Server {
        let large_bodies = Semaphore::new(api::MAX_LARGE_BODIES).into();
        let pages_of_events = Semaphore::new(api::pages_at_a_time(&engine)).into();
        Server {
            engine,
            sql,
            kafka,
            access: access.into(),
            large_bodies,
            large_calls: Semaphore::new(api::MAX_LARGE_BODIES).into(),
            pages_of_events,
            schema_parses: Semaphore::new(api::registry::PARSES_AT_A_TIME).into(),
            traffic: Arc::default(),
            backups: api::Backups::default(),
            iceberg: None,
            other_ports: Vec::new(),
        }
    }

    /// Turns Iceberg's catalog on, for a server that has an S3 port. It must be called in a Tokio runtime.
    pub fn offer_iceberg(&mut self, gateway: GatewayAddress) {
        self.iceberg = Some((Iceberg::new(self.engine.clone()), gateway));
    }

    /// Has `/metrics` show the traffic of another protocol's port too.
    pub fn report(
        &mut self,
        protocol: &'static str,
        traffic: impl Fn() -> Traffic + Send + Sync + 'static,
    ) {
        self.other_ports.push((protocol, Arc::new(traffic)));
    }

    /// Serves until the future is dropped.
    pub async fn serve_http(self, listener: TcpListener) -> io::Result<()> {
        let (api, description) = api::routes(&self);
        let flight = stoa_sql::flight_service(self.sql.clone());
        let router = api
            .merge(api::registry::routes())
            .merge(iceberg::routes())
            .route("/metrics", get(metrics::scrape))
            .route_service(&format!("{FLIGHT_PATH}{{method}}"), flight)
            .layer(from_fn_with_state(self.clone(), login::identify))
            .layer(axum::middleware::from_fn(session::keep))
            .merge(iceberg::token_route())
            .layer(from_fn_with_state(self.clone(), nodes::require_lease_but_for_metrics))
            .merge(description)
            .merge(console::routes())
            .fallback(no_such_route)
            .method_not_allowed_fallback(async || {
                ApiError::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "this route does not take that method",
                )
            })
            .layer(from_fn_with_state(self.clone(), pages::refuse_other_sites))
            .layer(axum::middleware::from_fn(api::registry::in_its_own_terms))
            .layer(axum::middleware::from_fn(iceberg::in_its_own_terms))
            .route("/ready", get(ready))
            .route(nodes::PATH, post(nodes::answer))
            .with_state(self.clone());
        connections::serve(self, listener, router, "rest").await
    }

    /// Serves until the future is dropped.
    pub async fn serve_s3(self, listener: TcpListener) -> io::Result<()> {
        let router = Router::new()
            .fallback(s3::handler(&self))
            .layer(from_fn_with_state(self.clone(), nodes::require_lease))
            .layer(from_fn_with_state(self.clone(), pages::refuse_other_sites));
        connections::serve(self, listener, router, "s3").await
    }

    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().expect("no holder panics")
    }
}

async fn no_such_route(uri: Uri) -> ApiError {
    let is_for_registry =
        ["/subjects", "/schemas"].iter().any(|start| uri.path().starts_with(start));
    let hint = match uri.path() {
        _ if is_for_registry => "; the schema registry's URL ends in /registry",
        "/v1/config" | "/v1/oauth/tokens" => "; the Iceberg catalog's URL ends in /iceberg",
        _ => "",
    };
    ApiError::new(StatusCode::NOT_FOUND, format!("there is no such route{hint}"))
}

async fn ready(State(server): State<Server>) -> (StatusCode, &'static str) {
    match server.engine.is_ready() {
        true => (StatusCode::OK, "ready\n"),
        false if !server.engine.is_current() => {
            (StatusCode::SERVICE_UNAVAILABLE, "this node has no lease\n")
        }
        false if server.engine.disk_room() == DiskRoom::Full => (
            StatusCode::SERVICE_UNAVAILABLE,
            "the disk is full, so events cannot be written; delete a topic or add space\n",
        ),
        false => (StatusCode::SERVICE_UNAVAILABLE, "a shard is recovering\n"),
    }
}
