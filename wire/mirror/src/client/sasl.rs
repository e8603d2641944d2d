//! The client's side of PLAIN (RFC 4616) and SCRAM (RFC 5802).

use std::io;
use std::num::NonZeroU32;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use stoa_engine::access::{Hash, random_text};

use crate::client::connection::{Connection, unfit};
use crate::client::settings::Sasl;

/// Kafka allows 16,384. A server that could ask for any number could keep a thread for good.
const MAX_ITERATIONS: u32 = 100_000;

impl Connection {
    pub(super) async fn log_in(&mut self, sasl: &Sasl) -> io::Result<()> {
        let (offer, _) = self
            .call(&SaslHandshakeRequest::default().with_mechanism(sasl.mechanism.into()), None)
            .await?;
        if offer.error_code != 0 {
            let offered =
                Vec::from_iter(offer.mechanisms.iter().map(|name| name.as_str()).take(10));
            return Err(unfit(format!(
                "it takes no {} login here. It offers {offered:?}",
                sasl.mechanism
            )));
        }
        match sasl.hash {
            None => self.step(format!("\0{}\0{}", sasl.user, sasl.password)).await.map(drop),
            Some(hash) => self.scram(sasl, hash).await,
        }
    }

    async fn step(&mut self, message: String) -> io::Result<String> {
        let (answer, _) = self
            .call(&SaslAuthenticateRequest::default().with_auth_bytes(message.into()), None)
            .await?;
        match answer.error_code {
            0 => Ok(String::from_utf8_lossy(&answer.auth_bytes).into_owned()),
            // Its own message may quote the login.
            _ => Err(unfit(
                "it refused the login; check sasl.username, sasl.password and sasl.mechanism",
            )),
        }
    }

    async fn scram(&mut self, sasl: &Sasl, hash: Hash) -> io::Result<()> {
        let own_nonce = random_text();
        let first =
            format!("n={},r={own_nonce}", sasl.user.replace('=', "=3D").replace(',', "=2C"));
        let challenge = self.step(format!("n,,{first}")).await?;
        let field = |name| challenge.split(',').find_map(|part| part.strip_prefix(name));
        let read = || {
            let iterations: NonZeroU32 = field("i=")?.parse().ok()?;
            let nonce = field("r=").filter(|nonce| {
                nonce.starts_with(&own_nonce) && iterations.get() <= MAX_ITERATIONS
            })?;
            Some((nonce, BASE64_STANDARD.decode(field("s=")?).ok()?, iterations))
        };
        let (nonce, salt, iterations) =
            read().ok_or_else(|| unfit("its SCRAM challenge is malformed"))?;
        let (last, password) = (format!("c=biws,r={nonce}"), sasl.password.clone());
        let exchange = format!("{first},{challenge},{last}");
        let proving = tokio::task::spawn_blocking(move || {
            hash.proofs(password.as_bytes(), &salt, iterations, exchange.as_bytes())
        });
        let (own, expected) = proving.await?;
        let answer = self.step(format!("{last},p={}", BASE64_STANDARD.encode(own))).await?;
        match answer.split(',').next() == Some(&format!("v={}", BASE64_STANDARD.encode(expected))) {
            true => Ok(()),
            false => Err(unfit("it cannot prove that it knows the password")),
        }
    }
}
