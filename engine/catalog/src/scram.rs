//! The server's side of a SCRAM exchange (RFC 5802), for every protocol that has one.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::password::{Hash, Verifier, random_text};
use crate::user::User;
use crate::view::View;

/// What the server remembers between a client's two messages.
pub struct Challenge {
    user: Option<Arc<User>>,
    verifier: Verifier,
    /// What stood before the client's first attribute.
    header: String,
    nonce: String,
    /// The two messages so far.
    exchange: String,
}

impl Challenge {
    /// Reads `n,,n=NAME,r=NONCE`, and makes the answer. No user's name has a character that SCRAM escapes.
    ///
    /// `name` is for a protocol that has given it before, and takes the place of the message's.
    pub fn new(
        view: &View,
        hash: Hash,
        name: Option<&str>,
        message: &str,
    ) -> Option<(Challenge, String)> {
        let (acts_as, attributes) =
            message.strip_prefix("n,").or(message.strip_prefix("y,"))?.split_once(',')?;
        let mut parts = attributes.split(',');
        let (name, own_nonce) =
            (name.unwrap_or(parts.next()?.strip_prefix("n=")?), parts.next()?.strip_prefix("r=")?);
        if !acts_as.is_empty() && acts_as.strip_prefix("a=") != Some(name) {
            return None;
        }
        let user = view.user(name).ok().cloned();
        // Two views' users of one name have two salts, so two decoys must.
        let decoy = || Verifier::decoy(hash, &format!("{}\0{name}", view.name));
        let verifier = user.as_ref().map_or_else(decoy, |user| user.verifier(hash).clone());
        let (nonce, salt) = (
            format!("{own_nonce}{}", random_text()),
            BASE64_STANDARD.encode(verifier.whole_salt()),
        );
        let answer = format!("r={nonce},s={salt},i={}", verifier.iterations);
        let header = BASE64_STANDARD.encode(&message[..message.len() - attributes.len()]);
        let exchange = format!("{attributes},{answer}");
        Some((Challenge { user, verifier, header, nonce, exchange }, answer))
    }

    /// Reads `c=HEADER,r=NONCE,p=PROOF`. Gives the user, and the server's own proof.
    pub fn verify(self, message: &str) -> Option<(Arc<User>, Vec<u8>)> {
        let (signed, proof) = message.rsplit_once(",p=")?;
        let mut parts = signed.split(',');
        let (header, nonce) =
            (parts.next()?.strip_prefix("c=")?, parts.next()?.strip_prefix("r=")?);
        let exchange = format!("{},{signed}", self.exchange);
        let proof = BASE64_STANDARD.decode(proof).ok()?;
        let signature = self.verifier.accepts_proof(exchange.as_bytes(), &proof)?;
        // Before 2.6.1, librdkafka put its own nonce in front once more.
        let user = self.user.filter(|_| header == self.header && nonce.ends_with(&self.nonce))?;
        Some((user, format!("v={}", BASE64_STANDARD.encode(signature)).into()))
    }
}
