//! Seals the messages between nodes, with or without TLS around them.
//!
//! ```text
//! request   sender u64 | serial u64 | AES-256-GCM of the message
//! answer    AES-256-GCM of the answer
//! ```
//!
//! The key is derived from the cluster's and from both nodes' IDs, and the serial number is the nonce.
//! So a message means nothing to any other node or to a later life of the same one, and an answer
//! fits only its request.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use bytes::Buf;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, UnboundKey};
use ring::hmac;
use stoa_format::Nonce;
use stoa_io::FORMAT_VERSION;

const ENVELOPE_HEADER_BYTES: usize = 16;
/// How far one sender's messages may overtake each other.
const WINDOW: usize = 4096;

/// One request and its answer.
pub struct Envelope {
    key: LessSafeKey,
    pub sender: Nonce,
    pub(crate) serial: u64,
}

/// Nodes of different formats share no key, and so cannot misread each other.
fn derive(secret: &[u8], purpose: &str) -> hmac::Tag {
    hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, secret),
        format!("{FORMAT_VERSION} {purpose}").as_bytes(),
    )
}

impl Envelope {
    /// A sender must use each serial number once.
    pub fn new(secret: &[u8], sender: Nonce, receiver: Nonce, serial: u64) -> Envelope {
        let key = UnboundKey::new(
            &AES_256_GCM,
            derive(secret, &format!("{sender} to {receiver}")).as_ref(),
        );
        Envelope {
            key: LessSafeKey::new(key.expect("the digest has a key's length")),
            sender,
            serial,
        }
    }

    /// Goes ahead of a request, so that a stranger's body is never read.
    pub fn pass(secret: &[u8], receiver: Nonce) -> String {
        BASE64_STANDARD_NO_PAD.encode(derive(secret, &format!("pass to {receiver}")))
    }

    fn nonce(&self, is_answer: bool) -> ring::aead::Nonce {
        let mut nonce = [u8::from(is_answer); 12];
        nonce[..8].copy_from_slice(&self.serial.to_le_bytes());
        ring::aead::Nonce::assume_unique_for_key(nonce)
    }

    fn seal(&self, mut bytes: Vec<u8>, is_answer: bool) -> Vec<u8> {
        let sealed =
            self.key.seal_in_place_append_tag(self.nonce(is_answer), Aad::empty(), &mut bytes);
        sealed.expect("a message is far below the cipher's limit");
        bytes
    }

    fn open(&self, mut bytes: Vec<u8>, is_answer: bool) -> Option<Vec<u8>> {
        let length =
            self.key.open_in_place(self.nonce(is_answer), Aad::empty(), &mut bytes).ok()?.len();
        bytes.truncate(length);
        Some(bytes)
    }

    pub fn seal_request(&self, message: Vec<u8>) -> Vec<u8> {
        [&self.sender.0.to_le_bytes()[..], &self.serial.to_le_bytes(), &self.seal(message, false)]
            .concat()
    }

    pub fn open_request(
        secret: &[u8],
        receiver: Nonce,
        mut request: Vec<u8>,
    ) -> Option<(Envelope, Vec<u8>)> {
        let mut header = request.get(..ENVELOPE_HEADER_BYTES)?;
        let envelope =
            Envelope::new(secret, Nonce(header.get_u64_le()), receiver, header.get_u64_le());
        request.drain(..ENVELOPE_HEADER_BYTES);
        let message = envelope.open(request, false)?;
        Some((envelope, message))
    }

    /// A request must be answered at most once.
    pub fn seal_answer(self, answer: Vec<u8>) -> Vec<u8> {
        self.seal(answer, true)
    }

    pub fn open_answer(&self, answer: Vec<u8>) -> Option<Vec<u8>> {
        self.open(answer, true)
    }
}

/// The newest serial numbers that have come from each sender. Those of a sender that has gone
/// shrink to one.
#[derive(Default)]
pub struct Arrivals(BTreeMap<Nonce, (u64, BTreeSet<u64>)>);

impl Arrivals {
    /// Returns false for a request that has come before, or may have.
    pub fn is_new(&mut self, envelope: &Envelope) -> bool {
        let (lowest, seen) = self.0.entry(envelope.sender).or_default();
        if seen.len() >= WINDOW {
            *lowest = seen.pop_first().expect("it is full") + 1;
        }
        envelope.serial >= *lowest && seen.insert(envelope.serial)
    }

    pub fn shrink(&mut self, has_gone: impl Fn(Nonce) -> bool) {
        for (_, (lowest, seen)) in self.0.iter_mut().filter(|(sender, _)| has_gone(**sender)) {
            *lowest = std::mem::take(seen).last().map_or(*lowest, |last| last + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_opens_once_at_its_receiver_with_the_clusters_key() {
        let (sender, receiver) = (Nonce(1), Nonce(2));
        let envelope = Envelope::new(b"secret", sender, receiver, 7);
        let request = envelope.seal_request(b"request".to_vec());
        assert!(Envelope::open_request(b"other", receiver, request.clone()).is_none());
        assert!(Envelope::open_request(b"secret", Nonce(3), request.clone()).is_none());
        for position in 0..request.len() {
            let mut changed = request.clone();
            changed[position] ^= 1;
            assert!(Envelope::open_request(b"secret", receiver, changed).is_none());
            assert!(
                Envelope::open_request(b"secret", receiver, request[..position].to_vec()).is_none()
            );
        }

        let (opened, message) =
            Envelope::open_request(b"secret", receiver, request.clone()).unwrap();
        assert_eq!(message, b"request");
        let mut arrivals = Arrivals::default();
        assert!(arrivals.is_new(&opened));
        assert!(!arrivals.is_new(&opened));
        arrivals.shrink(|_| true);
        assert!(!arrivals.is_new(&opened));

        let answer = opened.seal_answer(b"answer".to_vec());
        assert!(
            Envelope::new(b"secret", sender, receiver, 8).open_answer(answer.clone()).is_none()
        );
        assert_eq!(envelope.open_answer(answer).unwrap(), b"answer");
    }
}
