//! Accepts connections, and closes those whose clients are slow or never say who they are.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::Router;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::{FLIGHT_PATH, Server};

/// On each port. More wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 2048;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For TLS's handshake and a first request that is let in.
const LOGIN_TIME: Duration = Duration::from_secs(10);
/// For the head of each later request, and for a client to take more of an answer.
const IDLE_TIME: Duration = Duration::from_secs(60);
/// How long to wait after the kernel refused a connection, as it does with no descriptors left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The other end of a connection. Each request has it among its extensions.
#[derive(Clone, Debug)]
pub(crate) struct Peer {
    pub(crate) address: SocketAddr,
    welcome: Arc<AtomicBool>,
    time_zone: Arc<Mutex<Option<(String, String)>>>,
}

impl Peer {
    /// Lets the connection outlive [`LOGIN_TIME`].
    pub(crate) fn welcome(&self) {
        self.welcome.store(true, Ordering::Relaxed);
    }

    /// The one that a Flight client has set, after the credentials with which it did.
    pub(crate) fn time_zone(&self) -> MutexGuard<'_, Option<(String, String)>> {
        self.time_zone.lock().expect("no holder panics")
    }

    async fn overstays(&self) {
        tokio::time::sleep(LOGIN_TIME).await;
        if self.welcome.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    }
}

/// `kind` is the name under which requests are counted.
pub(crate) async fn serve(
    server: Server,
    listener: std::net::TcpListener,
    router: Router,
    kind: &'static str,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, mut connections) = (TcpListener::from_std(listener)?, JoinSet::new());
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            Some(_) = connections.join_next() => {
                server.traffic().connections -= 1;
                continue;
            }
        };
        match accepted {
            Ok((socket, address)) => {
                let peer = Peer { address, welcome: Arc::default(), time_zone: Arc::default() };
                let connection =
                    Connection { server: server.clone(), router: router.clone(), peer, kind };
                server.traffic().connections += 1;
                connections.spawn(async move {
                    tokio::select! { _ = connection.open(socket) => {}, () = connection.peer.overstays() => {} }
                });
            }
            Err(error) => {
                tracing::warn!(%error, "could not accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

struct Connection {
    server: Server,
    router: Router,
    peer: Peer,
    kind: &'static str,
}

impl Connection {
    async fn open(&self, socket: TcpStream) -> io::Result<()> {
        // Without this, a small answer can wait 40 ms for the client's acknowledgement.
        socket.set_nodelay(true)?;
        let options = socket2::SockRef::from(&socket);
        options.set_keepalive(true)?;
        options.set_tcp_user_timeout(Some(IDLE_TIME))?;
        match &self.server.access.tls {
            Some(tls) => self.answer(tls.accept(socket).await?).await,
            None => self.answer(socket).await,
        }
    }

    async fn answer(
        &self,
        socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        let routes = TowerToHyperService::new(self.router.clone());
        let (server, peer, kind) = (self.server.clone(), self.peer.clone(), self.kind);
        let asked = &Notify::new();
        let service = service_fn(move |mut request: hyper::Request<Incoming>| {
            let kind = if request.uri().path().starts_with(FLIGHT_PATH) { "flight" } else { kind };
            request.extensions_mut().insert(peer.clone());
            asked.notify_one();
            let (server, arrived, response) =
                (server.clone(), Instant::now(), routes.call(request));
            async move { response.await.inspect(|_| server.traffic().record(kind, arrived.elapsed())) }
        });
        let mut builder = Builder::new(TokioExecutor::new());
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIME)
            .max_buf_size(MAX_HEAD_BYTES);
        builder
            .http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(IDLE_TIME)
            .keep_alive_timeout(IDLE_TIME);
        builder.http2().max_header_list_size(MAX_HEAD_BYTES as u32);
        let mut serving = pin!(builder.serve_connection(TokioIo::new(socket), service));
        let idle = async {
            while timeout(IDLE_TIME, asked.notified()).await.is_ok()
                || self.peer.time_zone().is_some()
            {}
        };
        tokio::select! {
            served = &mut serving => return served.map_err(io::Error::other),
            // Answers that are under way are finished.
            () = idle => serving.as_mut().graceful_shutdown(),
        }
        serving.await.map_err(io::Error::other)
    }
}
