//! Who a connection's client is: by its certificate, or by SASL's PLAIN (RFC 4616) or SCRAM (RFC 5802).

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use stoa_engine::access::{Challenge, Hash, Principal, User};
use stoa_engine::catalog::DEFAULT_VIEW;
use tokio::time::Instant;

use crate::broker::Broker;
use crate::refusal::Refusal;

pub(crate) const MECHANISMS: [(&str, Option<Hash>); 3] =
    [("PLAIN", None), ("SCRAM-SHA-256", Some(Hash::Sha256)), ("SCRAM-SHA-512", Some(Hash::Sha512))];
/// It slows guessing, and a client that retries at once.
const FAILURE_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct Login {
    pub(crate) principal: Principal,
    stage: Stage,
    /// After version 0 of the handshake, SASL's messages come with no Kafka header.
    bare: bool,
    peer: SocketAddr,
    /// When SASL last proved the user, and for how long. It may prove the same one again.
    proven: Option<(Instant, Option<Duration>)>,
}

enum Stage {
    Idle,
    /// With the hash, for SCRAM.
    Chosen(Option<Hash>),
    Challenged(Box<Challenge>),
    Failed,
}

impl Login {
    /// A certificate's `common_name` is `USER` in the default view, and `VIEW/USER` in another, since all views share
    /// the authorities. SASL can still make the client another user.
    pub(crate) fn new(broker: &Broker, peer: SocketAddr, common_name: Option<String>) -> Login {
        let mut principal =
            Principal::anonymous(broker.view, peer.ip(), broker.kafka.login_required);
        let view = broker.view();
        let prefix =
            if view.name == DEFAULT_VIEW { String::new() } else { format!("{}/", view.name) };
        match common_name.as_ref().map(|name| view.user(name.strip_prefix(&prefix)?).ok()) {
            Some(Some(user)) => principal = principal.as_user(user),
            Some(None) => {
                tracing::warn!(%peer, common_name, "a client's certificate names no user as `{prefix}USER`; see `stoa user create --no-password`")
            }
            None => {}
        }
        Login { principal, stage: Stage::Idle, bare: false, peer, proven: None }
    }

    /// How long the login that has just ended lasts.
    pub(crate) fn life(&self) -> Option<Duration> {
        self.proven.filter(|_| !self.is_pending())?.1
    }

    pub(crate) fn has_expired(&self, now: Instant) -> bool {
        matches!(self.proven, Some((at, Some(life))) if now - at > life)
    }

    /// Whether the client may send nothing but the requests of a login.
    pub(crate) fn is_pending(&self) -> bool {
        self.principal.must_log_in() || !matches!(self.stage, Stage::Idle)
    }

    pub(crate) fn expects_bare_message(&self) -> bool {
        self.bare && matches!(self.stage, Stage::Chosen(_) | Stage::Challenged(_))
    }

    /// The connection closes after the answer that says so.
    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.stage, Stage::Failed)
    }

    pub(crate) fn choose(&mut self, mechanism: &str, bare: bool) -> Result<(), Refusal> {
        let known = MECHANISMS.into_iter().find(|(name, _)| *name == mechanism);
        match (std::mem::replace(&mut self.stage, Stage::Failed), known) {
            (Stage::Idle, Some((_, hash))) if !bare || self.proven.is_none() => {
                (self.stage, self.bare) = (Stage::Chosen(hash), bare);
                Ok(())
            }
            (_, None) => {
                Err(Refusal::new(Code::UnsupportedSaslMechanism, "there is no such mechanism"))
            }
            _ => Err(Refusal::new(Code::IllegalSaslState, "a login is under way")),
        }
    }

    /// Takes the client's next message, and returns the server's.
    pub(crate) async fn step(
        &mut self,
        broker: &Broker,
        message: &[u8],
    ) -> Result<Vec<u8>, Refusal> {
        let message = std::str::from_utf8(message).unwrap_or_default();
        let proven = match std::mem::replace(&mut self.stage, Stage::Failed) {
            Stage::Idle | Stage::Failed => {
                return Err(Refusal::new(Code::IllegalSaslState, "a handshake comes first"));
            }
            Stage::Chosen(None) => plain(broker, message).await.map(|user| (user, Vec::new())),
            Stage::Chosen(Some(hash)) => {
                match Challenge::new(&broker.view(), hash, None, message) {
                    Some((challenge, answer)) => {
                        self.stage = Stage::Challenged(Box::new(challenge));
                        return Ok(answer.into());
                    }
                    None => None,
                }
            }
            Stage::Challenged(challenge) => challenge.verify(message),
        };
        // What the connection holds, such as a fetch session, is its first user's.
        let is_same =
            |user: &User| self.proven.is_none() || self.principal.as_user(user) == self.principal;
        let Some((user, answer)) = proven.filter(|(user, _)| is_same(user)) else {
            // The name stays out of the log: it may be a password in the wrong field.
            tracing::warn!(peer = %self.peer, "a Kafka login failed");
            broker.traffic().failed_logins += 1;
            tokio::time::sleep(FAILURE_DELAY).await;
            return Err(Refusal::new(
                Code::SaslAuthenticationFailed,
                "the user name or the password is wrong",
            ));
        };
        (self.principal, self.stage) = (self.principal.as_user(&user), Stage::Idle);
        let life = broker
            .view()
            .settings
            .login_life_ms
            .map(|life_ms| Duration::from_millis(life_ms as u64));
        self.proven = Some((Instant::now(), life));
        Ok(answer)
    }
}

async fn plain(broker: &Broker, message: &str) -> Option<Arc<User>> {
    let (acts_as, rest) = message.split_once('\0')?;
    let (name, password) =
        rest.split_once('\0').filter(|(name, _)| acts_as.is_empty() || acts_as == *name)?;
    broker.engine.user_with_password(&broker.view(), name, password.as_bytes()).await
}
