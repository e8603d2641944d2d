//! A user, and the three things that prove one: a password, a token and an S3 access key.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use stoa_io::DAY_MS;
use subtle::ConstantTimeEq;

use crate::error::CatalogError;
use crate::password::{Hash, Verifier, random, random_text};

/// Kafka's name for a client that has not logged in.
pub(crate) const ANONYMOUS: &str = "ANONYMOUS";
const MAX_NAME_BYTES: usize = 128;
const MAX_PASSWORD_BYTES: usize = 1024;
const MAX_ACCESS_KEYS: usize = 16;
const TOKEN_LIFE_MS: i64 = DAY_MS;
/// Of one user. At one more, all tokens up to the oldest of them end too.
const MAX_ENDED_TOKENS: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub admin: bool,
    pub(crate) id: [u8; 16],
    sha256: Verifier,
    sha512: Verifier,
    /// Signs tokens. It changes with the password, which ends them all.
    token_key: [u8; 32],
    #[serde(default, skip_serializing_if = "EndedTokens::is_empty")]
    ended_tokens: EndedTokens,
    /// The secret of each. S3's signatures cannot be checked against less.
    access_keys: BTreeMap<String, String>,
    /// A quick hash of the password once it has been accepted, because HTTP sends it every time.
    #[serde(skip)]
    accepted: OnceLock<Vec<u8>>,
    /// Of the newest token, so that two logins in one millisecond get different ones.
    #[serde(skip)]
    last_expiry_ms: Arc<AtomicI64>,
}

/// The tokens that were ended before they expired, each known by its time of expiry.
#[derive(Clone, Default, Serialize, Deserialize)]
struct EndedTokens {
    all_until_ms: i64,
    each_ms: BTreeSet<i64>,
}

impl EndedTokens {
    fn is_empty(&self) -> bool {
        self.each_ms.is_empty()
    }

    fn contains(&self, expires_ms: i64) -> bool {
        expires_ms <= self.all_until_ms || self.each_ms.contains(&expires_ms)
    }

    fn insert(&mut self, expires_ms: i64, now_ms: i64) {
        self.each_ms.retain(|expires_ms| *expires_ms > now_ms);
        if self.each_ms.len() == MAX_ENDED_TOKENS {
            self.all_until_ms = self.each_ms.pop_first().unwrap_or(0).max(self.all_until_ms);
        }
        self.each_ms.insert(expires_ms);
    }
}

pub(crate) fn expiry_of(token: &str) -> Option<i64> {
    token.split('.').nth(1)?.parse().ok()
}

impl User {
    /// It takes milliseconds, on purpose.
    pub fn new(name: &str, password: &str, admin: bool) -> Result<User, CatalogError> {
        let mut user = User::without_password(name, admin)?;
        user.set_password(password).map(|()| user)
    }

    /// One who logs in with a certificate, until they are given a password.
    pub fn without_password(name: &str, admin: bool) -> Result<User, CatalogError> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-@+".contains(&byte);
        if matches!(name, "" | "." | ".." | ANONYMOUS)
            || name.len() > MAX_NAME_BYTES
            || !name.bytes().all(allowed)
        {
            let rule = "a user's has 1 to 128 ASCII letters, digits, '.', '_', '-', '@' and '+', and is not ANONYMOUS";
            return Err(CatalogError::invalid_name(name, rule));
        }
        let [sha256, sha512] =
            [Hash::Sha256, Hash::Sha512].map(|hash| Verifier::decoy(hash, &random_text()));
        Ok(User {
            name: name.to_owned(),
            admin,
            id: random(),
            sha256,
            sha512,
            token_key: random(),
            ended_tokens: EndedTokens::default(),
            last_expiry_ms: Arc::default(),
            access_keys: BTreeMap::new(),
            accepted: OnceLock::new(),
        })
    }

    pub fn set_password(&mut self, password: &str) -> Result<(), CatalogError> {
        if !(1..=MAX_PASSWORD_BYTES).contains(&password.len()) || password.contains('\0') {
            return Err(CatalogError::Refused(format!(
                "a password has 1 to {MAX_PASSWORD_BYTES} bytes, and no NUL"
            )));
        }
        self.replace_verifiers(
            [Hash::Sha256, Hash::Sha512].map(|hash| Verifier::new(hash, password.as_bytes())),
        );
        Ok(())
    }

    /// The other hash keeps a verifier that was given in this way. One that Stoa made of a password goes with a
    /// new one, or the old password would go on working.
    pub(crate) fn set_verifier(
        &mut self,
        hash: Hash,
        verifier: Option<Verifier>,
    ) -> Result<(), CatalogError> {
        let next = [Hash::Sha256, Hash::Sha512].map(|each| {
            let stays = |own: &&Verifier| verifier.is_none() || own.is_from_a_client();
            let next = if each == hash {
                verifier.as_ref()
            } else {
                Some(self.verifier(each)).filter(stays)
            };
            next.cloned().unwrap_or_else(|| Verifier::decoy(each, &random_text()))
        });
        if self.admin && !next.iter().any(Verifier::is_set) {
            return Err(CatalogError::Refused("an admin must keep a password".into()));
        }
        self.replace_verifiers(next);
        Ok(())
    }

    /// It ends the user's tokens.
    fn replace_verifiers(&mut self, verifiers: [Verifier; 2]) {
        [self.sha256, self.sha512] = verifiers;
        (self.token_key, self.ended_tokens, self.accepted) =
            (random(), EndedTokens::default(), OnceLock::new());
    }

    pub fn verifier(&self, hash: Hash) -> &Verifier {
        if hash == Hash::Sha256 { &self.sha256 } else { &self.sha512 }
    }

    /// Whether this is a password that [`User::accepts`] has accepted before. It is quick.
    pub fn remembers(&self, password: &[u8]) -> bool {
        self.accepted
            .get()
            .is_some_and(|known| known.ct_eq(&Hash::Sha512.sign(&self.token_key, password)).into())
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        let right = self.sha256.accepts(password)
            || (self.sha512.is_from_a_client() || !self.sha256.is_set())
                && self.sha512.accepts(password);
        if right {
            self.accepted.get_or_init(|| Hash::Sha512.sign(&self.token_key, password));
        }
        right
    }

    /// Stands for the password for a day, with nothing kept on the server.
    pub fn token(&self, now_ms: i64) -> String {
        let due_ms = now_ms + TOKEN_LIFE_MS;
        let next = |last_ms: i64| {
            if (due_ms..due_ms + 1000).contains(&last_ms) { last_ms + 1 } else { due_ms }
        };
        self.token_until(next(self.last_expiry_ms.update(Relaxed, Relaxed, next)))
    }

    /// Whether this is the same user as `earlier`, and the password has not been changed since.
    pub fn has_password_of(&self, earlier: &User) -> bool {
        self.token_key == earlier.token_key
    }

    /// `token` must have been accepted as this user's. The user's other tokens go on.
    pub fn end_token(&mut self, token: &str, now_ms: i64) {
        expiry_of(token).into_iter().for_each(|at_ms| self.ended_tokens.insert(at_ms, now_ms));
    }

    /// Of the token that expires then.
    pub(crate) fn has_ended_token(&self, expires_ms: i64) -> bool {
        self.ended_tokens.contains(expires_ms)
    }

    /// A new password gives another signature.
    pub(crate) fn sign(&self, bytes: &[u8]) -> Vec<u8> {
        Hash::Sha256.sign(&self.token_key, bytes)
    }

    fn token_until(&self, expires_ms: i64) -> String {
        let signature = self.sign(&expires_ms.to_le_bytes());
        let [name, signature] =
            [self.name.as_bytes(), &signature].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
        format!("{name}.{expires_ms}.{signature}")
    }

    pub fn access_keys(&self) -> impl Iterator<Item = &str> {
        self.access_keys.keys().map(String::as_str)
    }

    pub fn secret_of(&self, access_key: &str) -> Option<&str> {
        self.access_keys.get(access_key).map(String::as_str)
    }

    /// Returns the key and its secret.
    pub fn create_access_key(&mut self) -> Result<(String, String), CatalogError> {
        if self.access_keys.len() >= MAX_ACCESS_KEYS {
            return Err(CatalogError::Limit {
                what: "access keys of a user",
                limit: MAX_ACCESS_KEYS,
            });
        }
        let (key, secret) = (format!("STOA{:016X}", u64::from_le_bytes(random())), random_text());
        self.access_keys.insert(key.clone(), secret.clone());
        Ok((key, secret))
    }

    pub fn revoke_access_key(&mut self, key: &str) -> Result<(), CatalogError> {
        self.access_keys
            .remove(key)
            .map(drop)
            .ok_or_else(|| CatalogError::UnknownAccessKey(key.to_owned()))
    }
}

/// The user whose token this is, if it is still good. `find` looks a user up by name.
pub(crate) fn user_with_token<'a>(
    token: &str,
    now_ms: i64,
    find: impl FnOnce(&str) -> Option<&'a Arc<User>>,
) -> Option<&'a Arc<User>> {
    let name = BASE64_URL_SAFE_NO_PAD.decode(token.split_once('.')?.0).ok()?;
    let expires_ms = expiry_of(token).filter(|expires_ms| *expires_ms > now_ms)?;
    find(std::str::from_utf8(&name).ok()?)
        .filter(|user| !user.has_ended_token(expires_ms))
        .filter(|user| user.token_until(expires_ms).as_bytes().ct_eq(token.as_bytes()).into())
}

/// It leaves the secrets out.
impl fmt::Debug for User {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "User({:?})", self.name)
    }
}
