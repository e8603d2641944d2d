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
const MAX_SALT_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hash {
    Sha256,
    Sha512,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Verifier {
    hash: Hash,
    pub salt: [u8; 16],
    /// Takes the place of `salt` if a client has chosen it, in which case it can have any length.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    given_salt: Option<Vec<u8>>,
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

    fn salted(self, password: &[u8], salt: &[u8], iterations: NonZeroU32) -> Vec<u8> {
        let mut salted = vec![0; self.algorithms().0.digest_algorithm().output_len()];
        pbkdf2::derive(self.algorithms().1, iterations, salt, password, &mut salted);
        salted
    }

    /// The stored key and the server's.
    fn keys(self, salted: &[u8]) -> (Vec<u8>, Vec<u8>) {
        (self.digest(&self.sign(salted, b"Client Key")), self.sign(salted, b"Server Key"))
    }

    /// For a client of another server: its proof of `exchange`, and the proof that it must get back.
    #[doc(hidden)]
    pub fn proofs(
        self,
        password: &[u8],
        salt: &[u8],
        iterations: NonZeroU32,
        exchange: &[u8],
    ) -> (Vec<u8>, Vec<u8>) {
        let salted = self.salted(password, salt, iterations);
        let ((stored_key, server_key), client_key) =
            (self.keys(&salted), self.sign(&salted, b"Client Key"));
        let proof =
            client_key.iter().zip(self.sign(&stored_key, exchange)).map(|(one, other)| one ^ other);
        (proof.collect(), self.sign(&server_key, exchange))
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
        let (stored_key, server_key) = hash.keys(&hash.salted(password, &salt, iterations));
        Verifier { hash, salt, given_salt: None, iterations, stored_key, server_key }
    }

    /// From what Kafka's admin clients send in the place of a password. The error is the rule that it breaks.
    pub fn of_salted(
        hash: Hash,
        salted: &[u8],
        salt: &[u8],
        iterations: i32,
    ) -> Result<Verifier, &'static str> {
        let iterations =
            u32::try_from(iterations).ok().filter(|count| (4096..=16_384).contains(count));
        let iterations =
            iterations.and_then(NonZeroU32::new).ok_or("SCRAM takes 4096 to 16384 iterations")?;
        if !(1..=MAX_SALT_BYTES).contains(&salt.len()) || salted.len() != hash.digest(&[]).len() {
            return Err("a salt has 1 to 256 bytes, and a salted password as many as its hash");
        }
        let (stored_key, server_key) = hash.keys(salted);
        Ok(Verifier {
            hash,
            salt: [0; 16],
            given_salt: Some(salt.to_vec()),
            iterations,
            stored_key,
            server_key,
        })
    }

    /// False if it accepts no password.
    pub fn is_set(&self) -> bool {
        !self.stored_key.is_empty()
    }

    pub(crate) fn is_from_a_client(&self) -> bool {
        self.given_salt.is_some()
    }

    pub(crate) fn whole_salt(&self) -> &[u8] {
        self.given_salt.as_deref().unwrap_or(&self.salt)
    }

    /// Stands in for a user who does not exist, so that a failed login does not tell which names do.
    pub fn decoy(hash: Hash, name: &str) -> Verifier {
        static SECRET: LazyLock<[u8; 32]> = LazyLock::new(random);
        let salt = *hash.sign(&*SECRET, name.as_bytes()).first_chunk().expect("a hash is longer");
        Verifier {
            hash,
            salt,
            iterations: ITERATIONS,
            given_salt: None,
            stored_key: Vec::new(),
            server_key: Vec::new(),
        }
    }

    /// It takes milliseconds, on purpose.
    pub fn accepts(&self, password: &[u8]) -> bool {
        let (claimed, _) =
            self.hash.keys(&self.hash.salted(password, self.whole_salt(), self.iterations));
        claimed.ct_eq(&self.stored_key).into()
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
