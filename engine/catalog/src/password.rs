//! What is kept of a password: SCRAM's verifier (RFC 5802), from which it cannot be read back.

use std::num::NonZeroU32;
use std::sync::LazyLock;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::{digest, hmac, pbkdf2};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

/// Kafka allows 4,096 to 16,384, and clients pay for them at each connection.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(8192).unwrap();

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hash {
    Sha256,
    Sha512,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Verifier {
    hash: Hash,
    pub salt: [u8; 16],
    pub iterations: NonZeroU32,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

pub(crate) fn random<T: ring::rand::RandomlyConstructable>() -> T {
    ring::rand::generate(&SystemRandom::new()).expect("the kernel has randomness").expose()
}

/// 40 letters, digits, `-` and `_` that nobody can guess.
pub fn random_text() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&random::<[u8; 32]>()[..30])
}

impl Hash {
    fn algorithms(self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self {
            Hash::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            Hash::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        }
    }

    pub(crate) fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithms().0, key), message).as_ref().to_vec()
    }

    fn digest(self, message: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithms().0.digest_algorithm(), message).as_ref().to_vec()
    }
}

impl Verifier {
    /// It takes milliseconds, on purpose.
    pub(crate) fn new(hash: Hash, password: &[u8]) -> Verifier {
        Verifier::derive(hash, password, random(), ITERATIONS)
    }

    pub(crate) fn derive(
        hash: Hash,
        password: &[u8],
        salt: [u8; 16],
        iterations: NonZeroU32,
    ) -> Verifier {
        let mut salted = vec![0; hash.algorithms().0.digest_algorithm().output_len()];
        pbkdf2::derive(hash.algorithms().1, iterations, &salt, password, &mut salted);
        let stored_key = hash.digest(&hash.sign(&salted, b"Client Key"));
        Verifier {
            hash,
            salt,
            iterations,
            stored_key,
            server_key: hash.sign(&salted, b"Server Key"),
        }
    }

    /// Stands in for a user who does not exist, so that a failed login does not tell which names do.
    pub fn decoy(hash: Hash, name: &str) -> Verifier {
        static SECRET: LazyLock<[u8; 32]> = LazyLock::new(random);
        let salt = *hash.sign(&*SECRET, name.as_bytes()).first_chunk().expect("a hash is longer");
        Verifier {
            hash,
            salt,
            iterations: ITERATIONS,
            stored_key: Vec::new(),
            server_key: Vec::new(),
        }
    }

    /// It takes milliseconds, on purpose.
    pub fn accepts(&self, password: &[u8]) -> bool {
        let claimed = Verifier::derive(self.hash, password, self.salt, self.iterations);
        claimed.stored_key.ct_eq(&self.stored_key).into()
    }

    /// Checks a SCRAM client's proof of `exchange`, and returns the server's own.
    pub fn accepts_proof(&self, exchange: &[u8], proof: &[u8]) -> Option<Vec<u8>> {
        let signature = self.hash.sign(&self.stored_key, exchange);
        let client_key: Vec<_> =
            proof.iter().zip(&signature).map(|(one, other)| one ^ other).collect();
        let right = proof.len() == signature.len()
            && bool::from(self.hash.digest(&client_key).ct_eq(&self.stored_key));
        right.then(|| self.hash.sign(&self.server_key, exchange))
    }
}
