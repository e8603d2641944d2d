//! From a connection's first byte until it is ready for a query: TLS, the view, the user and the first settings.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{
    Authentication, BackendKeyData, NegotiateProtocolVersion, PasswordMessageFamily, SecretKey,
    Startup,
};
use pgwire::messages::{PgWireFrontendMessage as Frontend, SslNegotiationMetaMessage as Request};
use stoa_engine::access::{Challenge, Hash, Principal, User};
use stoa_engine::catalog::{DEFAULT_VIEW, View};
use stoa_sql::SqlError;
use stoa_sql::postgres::Settings;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use crate::cancel::Interrupts;
use crate::connection::Connection;
use crate::error::{Error, UNSUPPORTED};
use crate::listener::Postgres;
use crate::socket::Socket;

const LOGIN_TIME: Duration = Duration::from_secs(10);
/// It slows guessing, and a client that retries at once.
const FAILURE_DELAY: Duration = Duration::from_millis(100);
const MECHANISM: &str = "SCRAM-SHA-256";
/// The first byte of a client that begins with TLS's handshake, without asking.
const HANDSHAKE: u8 = 0x16;

type Admitted = (Principal, Settings, Interrupts);

/// `None` for a client that is refused, or that came to cancel.
pub(crate) async fn admit(
    port: Postgres,
    stream: TcpStream,
    peer: SocketAddr,
) -> Option<Connection> {
    let (deadline, mut first) = (Instant::now() + LOGIN_TIME, [0]);
    timeout_at(deadline, stream.peek(&mut first)).await.ok()?.ok()?;
    let mut socket = Socket::new(stream, port.rooms.for_messages.clone());
    match timeout_at(deadline, log_in(&port, &mut socket, peer, first == [HANDSHAKE])).await.ok()? {
        Ok(admitted) => admitted.map(|(principal, settings, interrupts)| {
            Connection::new(port, socket, principal, settings, interrupts)
        }),
        Err(error) => {
            socket.end_with(error).await;
            None
        }
    }
}

/// Answers requests for encryption. A request to cancel may come without, as older clients send it.
async fn startup(
    port: &Postgres,
    socket: &mut Socket,
    is_direct: bool,
) -> Result<Option<Startup>, Error> {
    let mut tls = port.tls.as_ref();
    if let Some(tls) = tls.take_if(|_| is_direct) {
        socket.secure(tls).await?;
    }
    for _ in 0..3 {
        match socket.receive_opening().await? {
            Frontend::SslNegotiation(Request::PostgresSsl(_)) => {
                socket.send(if tls.is_some() {
                    SslResponse::Accept
                } else {
                    SslResponse::Refuse
                })?;
                socket.flush().await?;
                if let Some(tls) = tls.take() {
                    socket.secure(tls).await?;
                }
            }
            Frontend::CancelRequest(request) => {
                port.sessions.cancel(request.pid, request.secret_key.as_i32());
                return Ok(None);
            }
            Frontend::Startup(_) if tls.is_some() => {
                return Err(Error::new(
                    "28000",
                    "this server needs TLS; connect with sslmode=verify-full or require",
                ));
            }
            Frontend::Startup(startup) => return Ok(Some(startup)),
            _ => {
                socket.send(GssEncResponse::Refuse)?;
                socket.flush().await?;
            }
        }
    }
    Err(Error::protocol("there are too many requests for encryption"))
}

async fn log_in(
    port: &Postgres,
    socket: &mut Socket,
    peer: SocketAddr,
    is_direct: bool,
) -> Result<Option<Admitted>, Error> {
    let Some(Startup { protocol_number_minor, mut parameters, .. }) =
        startup(port, socket, is_direct).await?
    else {
        return Ok(None);
    };
    let extensions =
        parameters.extract_if(.., |name, _| name.starts_with("_pq_.")).map(|(name, _)| name);
    let extensions: Vec<_> = extensions.collect();
    if protocol_number_minor > 0 || !extensions.is_empty() {
        socket.send(NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, extensions))?;
    }
    port.check_lease()?;
    let name = parameters.remove("user").unwrap_or_default();
    let database = parameters.remove("database").filter(|name| !name.is_empty());
    let (database, catalog) = (database.as_deref().unwrap_or(DEFAULT_VIEW), port.engine.catalog());
    let view = catalog.view_named(database).ok();
    let anonymous = |view: &View| Principal::anonymous(view.id, peer.ip(), port.login_required);
    let principal = match view {
        _ if port.login_required => {
            // A stranger does not learn which views there are.
            let mut nowhere = catalog.view_named(DEFAULT_VIEW).map_err(SqlError::from)?.emptied();
            nowhere.name = database.to_owned();
            let view = view.map_or(&nowhere, |view| view);
            let Some(user) = prove(socket, view, &name).await? else {
                // The name stays out of the log: it may be a password in the wrong field.
                tracing::warn!(%peer, "a PostgreSQL login failed");
                port.counts().failed_logins += 1;
                tokio::time::sleep(FAILURE_DELAY).await;
                let advice = format!("the database is the user's view, such as {DEFAULT_VIEW:?}");
                return Err(Error::new(
                    "28P01",
                    format!("the user name, the password or the database is wrong; {advice}"),
                ));
            };
            anonymous(view).as_user(&user)
        }
        Some(view) => anonymous(view),
        None => {
            let message = format!(
                "there is no database {database:?}; give the name of a view, such as {DEFAULT_VIEW:?}"
            );
            return Err(Error::new("3D000", message));
        }
    };
    let (settings, interrupts) = (settings(parameters)?, port.sessions.join()?);
    socket.send(Authentication::Ok)?;
    socket.send(BackendKeyData::new(interrupts.process_id, SecretKey::I32(interrupts.secret)))?;
    Ok(Some((principal, settings, interrupts)))
}

async fn ask(
    socket: &mut Socket,
    question: Authentication,
) -> Result<PasswordMessageFamily, Error> {
    socket.send(question)?;
    socket.flush().await?;
    match socket.receive_short().await? {
        Frontend::PasswordMessageFamily(answer) => Ok(answer),
        _ => Err(Error::protocol("this server needs a login; give a user and a password")),
    }
}

async fn prove(socket: &mut Socket, view: &View, name: &str) -> Result<Option<Arc<User>>, Error> {
    let first = ask(socket, Authentication::SASL(vec![MECHANISM.into()]))
        .await?
        .into_sasl_initial_response()?;
    let message = first.data.filter(|_| first.auth_method == MECHANISM).unwrap_or_default();
    let challenge = Challenge::new(
        view,
        Hash::Sha256,
        Some(name),
        str::from_utf8(&message).unwrap_or_default(),
    );
    let Some((challenge, question)) = challenge else { return Ok(None) };
    let last =
        ask(socket, Authentication::SASLContinue(question.into())).await?.into_sasl_response()?;
    let Some((user, proof)) = challenge.verify(str::from_utf8(&last.data).unwrap_or_default())
    else {
        return Ok(None);
    };
    socket.send(Authentication::SASLFinal(proof.into()))?;
    Ok(Some(user))
}

/// `options` has more of them, as `-c name=value` or `--name=value`. A backslash keeps a space.
fn settings(mut parameters: BTreeMap<String, String>) -> Result<Settings, Error> {
    if parameters
        .remove("replication")
        .is_some_and(|wanted| !["false", "off", "no", "0"].contains(&&*wanted))
    {
        return Err(Error::new(
            UNSUPPORTED,
            "replication is not supported; read a topic with a Kafka client",
        ));
    }
    let (mut settings, options) =
        (Settings::default(), parameters.remove("options").unwrap_or_default());
    for word in options.replace("\\ ", "\0").split_whitespace().filter(|word| *word != "-c") {
        let pair =
            word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word).split_once('=');
        let (name, value) =
            pair.ok_or_else(|| Error::new("22023", "options are written like -c name=value"))?;
        settings.set(&name.replace('-', "_"), &value.replace('\0', " "))?;
    }
    parameters.iter().try_for_each(|(name, value)| settings.set(name, value))?;
    Ok(settings)
}
