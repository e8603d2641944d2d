//! Accepts connections.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use stoa_engine::host::Engine;
use stoa_engine::metrics::Traffic;
use stoa_sql::Sql;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::cancel::{MAX_CONNECTIONS, Sessions};
use crate::error::Error;
use crate::login;
use crate::room::Rooms;

/// With those that are logging in, or have come to cancel. More wait in the kernel's queue.
const MAX_SOCKETS: usize = MAX_CONNECTIONS + 512;
/// How long to wait after the kernel refused a connection, as it does with no descriptors left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// PostgreSQL's port. Each view is a database.
#[derive(Clone)]
pub struct Postgres {
    pub(crate) engine: Engine,
    pub(crate) sql: Sql,
    pub(crate) tls: Option<TlsAcceptor>,
    pub(crate) login_required: bool,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) rooms: Rooms,
    traffic: Arc<Mutex<Traffic>>,
}

impl Postgres {
    /// With `tls`, a client must use it.
    pub fn new(
        engine: Engine,
        sql: Sql,
        tls: Option<TlsAcceptor>,
        login_required: bool,
    ) -> Postgres {
        let rooms = Rooms::new(engine.memory_bytes());
        Postgres {
            engine,
            sql,
            tls,
            login_required,
            sessions: Arc::default(),
            rooms,
            traffic: Arc::default(),
        }
    }

    /// Serves until the future is dropped.
    pub async fn serve(self, listener: std::net::TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let (listener, mut connections) = (TcpListener::from_std(listener)?, JoinSet::new());
        loop {
            self.counts().connections = connections.len();
            let accepted = tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_SOCKETS => accepted,
                Some(_) = connections.join_next() => continue,
            };
            match accepted {
                Ok((socket, peer)) => drop(connections.spawn(self.clone().converse(socket, peer))),
                Err(error) => {
                    tracing::warn!(%error, "could not accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn converse(self, socket: TcpStream, peer: SocketAddr) -> io::Result<()> {
        socket.set_nodelay(true)?;
        socket2::SockRef::from(&socket).set_keepalive(true)?;
        // A connection that is idle keeps none of what its login needed.
        let admitted = Box::pin(login::admit(self, socket, peer)).await;
        if let Some(connection) = admitted {
            connection.serve().await;
        }
        Ok(())
    }

    pub fn traffic(&self) -> Traffic {
        self.counts().clone()
    }

    pub(crate) fn counts(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().expect("no holder panics")
    }

    /// A node without a lease may have a stale catalog, with users that are gone.
    pub(crate) fn check_lease(&self) -> Result<(), Error> {
        let advice =
            "this node is not in touch with its cluster's bucket; try again, or try another node";
        if self.engine.is_current() { Ok(()) } else { Err(Error::new("57P03", advice)) }
    }
}
