//! One view's listener on one shard.

use std::cell::Cell;
use std::fmt;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use stoa_engine::catalog::{Catalog, Table, View};
use stoa_engine::host::{Engine, LocalShard};
use stoa_engine::ids::{ShardId, ViewId, ViewName};
use tokio::net::TcpListener;

use crate::budget::Budget;
use crate::connection::{CONNECTION_BYTES, Connection};

/// How long to wait after the kernel refused a connection, as it does with no descriptors left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Where clients are told to find a broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') {
            write!(formatter, "[{host}]:{port}")
        } else {
            write!(formatter, "{host}:{port}")
        }
    }
}

/// A view's sockets, one for each shard, and the addresses that lead to them.
#[derive(Debug)]
pub struct Listener {
    pub view: ViewId,
    pub sockets: Vec<(std::net::TcpListener, Address)>,
}

impl Listener {
    /// Returns once every shard accepts connections. They go on until the engine stops.
    pub async fn start(self, engine: &Engine) -> io::Result<()> {
        let addresses: Arc<[Address]> =
            self.sockets.iter().map(|(_, address)| address.clone()).collect();
        for (handle, (socket, _)) in engine.shards().iter().zip(self.sockets) {
            let (engine, addresses, view) = (engine.clone(), addresses.clone(), self.view);
            socket.set_nonblocking(true)?;
            let started = handle.run(move |shard| async move {
                let socket = TcpListener::from_std(socket)?;
                tokio::task::spawn_local(
                    Broker::new(engine, shard, view, addresses).accept(socket),
                );
                Ok(())
            });
            started.await.unwrap_or_else(|error| Err(io::Error::other(error)))?;
        }
        Ok(())
    }
}

pub(crate) struct Broker {
    pub(crate) engine: Engine,
    pub(crate) shard: LocalShard,
    pub(crate) view: ViewId,
    /// Of every shard.
    pub(crate) addresses: Arc<[Address]>,
    pub(crate) requests: Budget,
    pub(crate) responses: Budget,
    /// Connections and their fetch sessions.
    pub(crate) connections: Budget,
    pub(crate) last_session_id: Cell<i32>,
}

impl Broker {
    fn new(
        engine: Engine,
        shard: LocalShard,
        view: ViewId,
        addresses: Arc<[Address]>,
    ) -> Rc<Broker> {
        let memory = engine.memory();
        let [requests, responses, connections] =
            [memory.requests, memory.responses, memory.connections].map(Budget::new);
        Rc::new(Broker {
            engine,
            shard,
            view,
            addresses,
            requests,
            responses,
            connections,
            last_session_id: Cell::new(0),
        })
    }

    async fn accept(self: Rc<Self>, listener: TcpListener) {
        loop {
            match (listener.accept().await, self.connections.try_reserve(CONNECTION_BYTES)) {
                (Ok((socket, peer)), Some(lease)) => drop(tokio::task::spawn_local(
                    Connection::serve(self.clone(), socket, peer, lease),
                )),
                (Ok((_, peer)), None) => {
                    tracing::warn!(%peer, "refused a connection; more need a larger --memory")
                }
                (Err(error), _) => {
                    tracing::warn!(%error, "could not accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    pub(crate) fn id(&self) -> ShardId {
        self.shard.with(|shard| shard.id())
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.shard.with(|shard| shard.catalog().clone())
    }

    pub(crate) fn view(&self) -> Arc<View> {
        self.catalog().view(self.view).expect("a view outlives its listeners").clone()
    }

    pub(crate) fn topic(&self, name: &str) -> Option<Arc<Table>> {
        self.view().topic(name).ok().cloned()
    }

    /// A group's name or a transactional ID.
    pub(crate) fn name(&self, name: &str) -> ViewName {
        ViewName::new(self.view, name)
    }
}
