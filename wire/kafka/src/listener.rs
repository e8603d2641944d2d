//! Opens and closes a view's ports.

use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use stoa_engine::cluster::Address;
use stoa_engine::host::Engine;
use stoa_engine::ids::{ShardId, ViewId};
use stoa_engine::metrics::Traffic;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::broker::Broker;
use crate::connection::Connection;
use crate::missing_topics::MissingTopics;
use crate::pace::WidestTurn;

/// How long to wait after the kernel refused a connection, as it does with no descriptors left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What all of a server's Kafka ports have in common.
#[derive(Clone)]
pub struct Kafka {
    pub(crate) engine: Engine,
    pub(crate) tls: Option<TlsAcceptor>,
    pub(crate) login_required: bool,
    /// Of each shard. Only a monitor ever contends for one.
    traffic: Arc<[Mutex<Traffic>]>,
    pub(crate) widest: WidestTurn,
    pub(crate) missing_topics: Arc<MissingTopics>,
}

/// One port on each shard. Dropping this closes them and their connections.
#[derive(Debug)]
pub struct Listening(watch::Sender<()>);

impl Listening {
    /// Returns once the ports are free.
    pub async fn close(self) {
        self.0.send_replace(());
        self.0.closed().await;
    }
}

impl Kafka {
    pub fn new(engine: Engine, tls: Option<TlsAcceptor>, login_required: bool) -> Kafka {
        let traffic = engine.shards().iter().map(|_| Mutex::default()).collect();
        Kafka {
            engine,
            tls,
            login_required,
            traffic,
            widest: WidestTurn::default(),
            missing_topics: Arc::default(),
        }
    }

    /// Takes a socket for each shard, and the address that leads to it. `name` is the same for
    /// this listener on every node. Returns once every shard accepts connections.
    pub async fn listen(
        &self,
        view: ViewId,
        name: &str,
        sockets: Vec<(std::net::TcpListener, Address)>,
    ) -> io::Result<Listening> {
        let addresses: Arc<[Address]> =
            sockets.iter().map(|(_, address)| address.clone()).collect();
        let emptied =
            Arc::new(self.engine.catalog().view(view).map_err(io::Error::other)?.emptied());
        self.engine.advertise(view, name, &addresses);
        let listening = Listening(watch::Sender::new(()));
        for (handle, (socket, _)) in self.engine.shards().iter().zip(sockets) {
            let (kafka, addresses, emptied) = (self.clone(), addresses.clone(), emptied.clone());
            let (name, mut closing) = (name.to_owned(), listening.0.subscribe());
            socket.set_nonblocking(true)?;
            let started = handle.run(move |shard| async move {
                let accepting = accept(
                    Broker::new(kafka, shard, emptied, name, addresses),
                    TcpListener::from_std(socket)?,
                );
                tokio::task::spawn_local(async move {
                    tokio::select! { () = accepting => {}, _ = closing.changed() => {} }
                });
                Ok(())
            });
            started.await.unwrap_or_else(|error| Err(io::Error::other(error)))?;
        }
        Ok(listening)
    }

    /// Of all views and shards together.
    pub fn traffic(&self) -> Traffic {
        let mut total = Traffic::default();
        self.engine.shards().iter().for_each(|shard| total += &self.traffic_of(shard.id()));
        total
    }

    pub(crate) fn traffic_of(&self, shard: ShardId) -> MutexGuard<'_, Traffic> {
        self.traffic[usize::from(shard.0)].lock().expect("no holder panics")
    }
}

async fn accept(broker: Rc<Broker>, listener: TcpListener) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = connections.join_next() => continue,
        };
        match (accepted, broker.admit()) {
            (Ok((socket, peer)), Some(admission)) => {
                drop(connections.spawn_local(Connection::serve(admission, socket, peer)))
            }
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
