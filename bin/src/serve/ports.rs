//! Keeps each view's Kafka ports in step with the catalog.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use stoa_engine::catalog::{Catalog, DEFAULT_VIEW, Endpoint};
use stoa_engine::host::Engine;
use stoa_engine::ids::ViewId;
use stoa_engine::metrics::Traffic;
use stoa_http::KafkaPorts;
use stoa_kafka::{Kafka, Listening};

use super::addresses;

pub(super) struct Ports {
    engine: Engine,
    kafka: Kafka,
    /// The default view's, which come from flags.
    given: Vec<Endpoint>,
    /// In a cluster, what this node advertises for a view that listens on all its addresses.
    own_host: Option<String>,
    login_required: bool,
    /// Held while ports are opened or closed.
    turn: tokio::sync::Mutex<()>,
    open: Mutex<BTreeMap<ViewId, Vec<Listener>>>,
}

struct Listener {
    endpoint: Endpoint,
    bound: Vec<SocketAddr>,
    advertised: String,
    listening: Listening,
}

impl Ports {
    pub(super) fn new(
        engine: Engine,
        kafka: Kafka,
        given: Vec<Endpoint>,
        own_host: Option<String>,
        login_required: bool,
    ) -> Ports {
        Ports {
            engine,
            kafka,
            given,
            own_host,
            login_required,
            turn: Default::default(),
            open: Default::default(),
        }
    }

    fn open(&self) -> MutexGuard<'_, BTreeMap<ViewId, Vec<Listener>>> {
        self.open.lock().expect("no holder panics")
    }

    /// The view that has `address`. Another view's ports stay its own even while it cannot open them,
    /// or one view's clients would reach the other after a restart.
    fn owner_of(&self, address: SocketAddr, asking: ViewId) -> Option<String> {
        let shards = self.engine.shards().len();
        let overlaps = |other: &SocketAddr| {
            let shares_host = other.ip() == address.ip()
                || other.ip().is_unspecified()
                || address.ip().is_unspecified();
            shares_host && other.port() == address.port()
        };
        let is_reserved = |endpoint: &Endpoint| {
            let first = addresses::split(&endpoint.listen)
                .ok()
                .and_then(|(_, port)| port)
                .filter(|port| *port > 0);
            let shard = first
                .and_then(|first| address.port().checked_sub(first))
                .filter(|shard| usize::from(*shard) < shards);
            shard.is_some_and(|shard| {
                addresses::resolve(&endpoint.listen, shard).is_ok_and(|other| overlaps(&other))
            })
        };
        let (catalog, open) = (self.engine.catalog(), self.open());
        let owner = catalog.views().find(|view| {
            open.get(&view.id)
                .into_iter()
                .flatten()
                .flat_map(|listener| &listener.bound)
                .any(overlaps)
                || view.id != asking && view.endpoints.iter().any(is_reserved)
        });
        owner.map(|view| view.name.clone())
    }

    /// Any of the server's ports.
    pub(super) fn bind(&self, view: ViewId, text: &str, shard: u16) -> Result<TcpListener> {
        let address = addresses::resolve(text, shard)?;
        if let Some(owner) = self.owner_of(address, view) {
            bail!("{address} overlaps the ports of view {owner:?}, which has one for each shard");
        }
        let socket =
            addresses::listen(address).with_context(|| format!("cannot listen on {address}"))?;
        if shard == 0 && !self.login_required && !address.ip().is_loopback() {
            tracing::warn!(%address, "NO AUTHENTICATION: whoever reaches this address needs no login to read or delete data; see --require-auth");
        }
        Ok(socket)
    }

    /// Follows each view whose listeners differ from those in `followed`. The server goes on if one
    /// cannot open its ports, or nobody could give it others.
    pub(super) async fn follow_changes(
        &self,
        followed: &mut BTreeMap<ViewId, Vec<Endpoint>>,
        catalog: &Catalog,
    ) {
        let others = catalog.views().filter(|view| view.name != DEFAULT_VIEW);
        let before = std::mem::replace(
            followed,
            others.map(|view| (view.id, view.endpoints.clone())).collect(),
        );
        let gone = before.keys().filter(|view| !followed.contains_key(view));
        let changed = followed.keys().filter(|view| before.get(view) != followed.get(view));
        for view in gone.chain(changed).copied().collect::<Vec<_>>() {
            if let Err(error) = self.follow_catalog(view).await {
                let view = catalog.view(view).map(|view| view.name.as_str()).unwrap_or_default();
                tracing::error!(
                    view,
                    error,
                    "a view cannot open its ports; see `stoa view listen`"
                );
            }
        }
    }

    pub(super) async fn follow(&self, view: ViewId) -> Result<()> {
        let _turn = self.turn.lock().await;
        let mut wanted = match self.engine.catalog().view(view) {
            Ok(view) if view.name == DEFAULT_VIEW => self.given.clone(),
            Ok(view) => view.endpoints.clone(),
            Err(_) => Vec::new(),
        };
        let before = self.open().remove(&view).unwrap_or_default();
        for listener in before {
            match wanted.iter().position(|endpoint| *endpoint == listener.endpoint) {
                Some(position) => {
                    wanted.remove(position);
                    self.open().entry(view).or_default().push(listener);
                }
                None => listener.listening.close().await,
            }
        }
        for endpoint in wanted {
            let listener = self.listen(view, endpoint).await?;
            self.open().entry(view).or_default().push(listener);
        }
        Ok(())
    }

    async fn listen(&self, view: ViewId, endpoint: Endpoint) -> Result<Listener> {
        let (mut sockets, mut bound) = (Vec::new(), Vec::new());
        for shard in 0..self.engine.shards().len() as u16 {
            let socket = self
                .bind(view, &endpoint.listen, shard)
                .with_context(|| format!("--listen, for shard {shard}"))?;
            bound.push(socket.local_addr()?);
            let own_host = self
                .own_host
                .as_ref()
                .filter(|_| bound[0].ip().is_unspecified())
                .map(|host| format!("[{host}]"));
            let address = addresses::advertised(
                &endpoint.listen,
                endpoint.advertise.as_deref().or(own_host.as_deref()),
                shard,
                socket.local_addr()?,
            );
            sockets.push((socket, address.context("--advertise")?));
        }
        let advertised =
            sockets.iter().map(|(_, address)| address.to_string()).collect::<Vec<_>>().join(",");
        // Nodes agree on a view's listeners, but only on the order of the default view's.
        let position = self.open().get(&view).map_or(0, Vec::len);
        let is_default =
            self.engine.catalog().view(view).is_ok_and(|view| view.name == DEFAULT_VIEW);
        let name = if is_default { position.to_string() } else { endpoint.listen.clone() };
        Ok(Listener {
            endpoint,
            bound,
            advertised,
            listening: self.kafka.listen(view, &name, sockets).await?,
        })
    }
}

#[async_trait]
impl KafkaPorts for Ports {
    async fn follow_catalog(&self, view: ViewId) -> Result<(), String> {
        self.follow(view).await.map_err(|error| format!("{error:#}"))
    }

    fn addresses(&self, view: ViewId) -> Vec<String> {
        self.open()
            .get(&view)
            .into_iter()
            .flatten()
            .map(|listener| listener.advertised.clone())
            .collect()
    }

    fn traffic(&self) -> Traffic {
        self.kafka.traffic()
    }
}
