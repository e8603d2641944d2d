//! A client's socket, with or without TLS.

use std::io::{self, IoSlice};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use crate::budget::Budget;

/// An answer holds memory, so a client must keep reading it.
const WRITE_STALL: Duration = Duration::from_secs(30);
/// The same, while other answers wait for that memory.
const CROWDED_WRITE_STALL: Duration = Duration::from_secs(3);

pub(crate) enum Socket {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

impl Socket {
    pub(crate) async fn new(socket: TcpStream, tls: Option<&TlsAcceptor>) -> io::Result<Socket> {
        socket.set_nodelay(true)?;
        // Without this, a client whose machine died would hold its connection for ever.
        socket2::SockRef::from(&socket).set_keepalive(true)?;
        Ok(match tls {
            Some(tls) => Socket::Tls(Box::new(Box::pin(tls.accept(socket)).await?)),
            None => Socket::Plain(socket),
        })
    }

    /// That of the client's certificate, if it has shown one. TLS has verified it.
    pub(crate) fn common_name(&self) -> Option<String> {
        let Socket::Tls(socket) = self else { return None };
        let certificate =
            Certificate::from_der(socket.get_ref().1.peer_certificates()?.first()?).ok()?;
        Some(certificate.tbs_certificate().subject().common_name().ok()??.into())
    }

    /// Clients try again after a reset. franz-go takes an orderly close of a new connection for a
    /// missing login, and gives up.
    pub(crate) fn reset(self) {
        let socket = match &self {
            Socket::Plain(socket) => socket,
            Socket::Tls(socket) => socket.get_ref().0,
        };
        let _ = socket2::SockRef::from(socket).set_linger(Some(Duration::ZERO));
    }

    /// Reads into spare capacity. Nothing is lost if this is dropped.
    pub(crate) async fn read(&mut self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        match self {
            Socket::Plain(socket) => socket.read_buf(buffer).await,
            Socket::Tls(socket) => match socket.read_buf(buffer).await {
                // Many clients close without telling TLS. Requests have lengths, so none is cut unseen.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
                result => result,
            },
        }
    }

    /// After an error, part of an answer may have gone out, and nothing more can be said.
    pub(crate) async fn write(
        &mut self,
        memory: &Budget,
        parts: impl Iterator<Item = &[u8]>,
    ) -> io::Result<()> {
        let mut slices: Vec<_> = parts.filter(|part| !part.is_empty()).map(IoSlice::new).collect();
        match self {
            Socket::Plain(socket) => write_all(socket, memory, &mut slices).await,
            Socket::Tls(socket) => write_all(socket, memory, &mut slices).await,
        }
    }

    /// Writes as much as the kernel takes without waiting, and returns a copy of the rest.
    pub(crate) fn write_now(&self, parts: &[Bytes]) -> io::Result<Vec<u8>> {
        let mut slices: Vec<_> = parts.iter().map(|part| IoSlice::new(part)).collect();
        let mut rest = &mut slices[..];
        while let (Socket::Plain(socket), [_, ..]) = (self, &rest) {
            match socket.try_write_vectored(rest) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                written => IoSlice::advance_slices(&mut rest, written?),
            }
        }
        Ok(rest.iter().map(|slice| &**slice).collect::<Vec<_>>().concat())
    }

    /// Whether the client has closed its side with nothing more to say.
    pub(crate) async fn is_closed(&self) -> bool {
        let asked = async {
            match self {
                Socket::Plain(socket) => !socket.peek(&mut [0]).await.is_ok_and(|count| count > 0),
                // TLS says goodbye with bytes of its own.
                Socket::Tls(socket) => socket
                    .get_ref()
                    .0
                    .ready(Interest::READABLE)
                    .await
                    .map_or(true, |ready| ready.is_read_closed()),
            }
        };
        timeout(Duration::ZERO, asked).await.unwrap_or(false)
    }
}

async fn write_all(
    socket: &mut (impl AsyncWrite + Unpin),
    memory: &Budget,
    mut rest: &mut [IoSlice<'_>],
) -> io::Result<()> {
    while !rest.is_empty() {
        let written = unless_stalled(memory, socket.write_vectored(rest)).await?;
        IoSlice::advance_slices(&mut rest, written);
    }
    unless_stalled(memory, socket.flush()).await
}

async fn unless_stalled<T>(
    memory: &Budget,
    step: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let (mut step, mut stalled) = (std::pin::pin!(step), Duration::ZERO);
    loop {
        stalled += CROWDED_WRITE_STALL;
        match timeout(CROWDED_WRITE_STALL, &mut step).await {
            Err(_) if stalled < WRITE_STALL && !memory.is_wanted() => {}
            outcome => return outcome?,
        }
    }
}
