//! The `-X` settings of a mirror, under librdkafka's names and Java's.
//!
//! Any value may be a secret, so no message quotes one.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use rustls::ClientConfig;
use stoa_engine::access::Hash;

use crate::client::tls::{self, Pems};
use crate::error::{MirrorError, Result};

pub(crate) const REGISTRY_LOGIN: &str = "basic.auth.user.info";

const MAX_BYTES: usize = 1 << 20;
const KNOWN: &str = "security.protocol, sasl.mechanism, sasl.username, sasl.password, sasl.jaas.config, ssl.ca.location, \
    ssl.certificate.location, ssl.key.location, ssl.endpoint.identification.algorithm, client.id and basic.auth.user.info";

pub(crate) struct Settings {
    pub(super) client_id: String,
    pub(super) tls: Option<Arc<ClientConfig>>,
    pub(super) sasl: Option<Sasl>,
    pems: Pems,
    /// `USER:PASSWORD`.
    pub(crate) registry_login: Option<String>,
}

pub(super) struct Sasl {
    pub(super) mechanism: &'static str,
    /// `None` for PLAIN.
    pub(super) hash: Option<Hash>,
    pub(super) user: String,
    pub(super) password: String,
}

fn invalid(message: impl Into<String>) -> MirrorError {
    MirrorError::Invalid(message.into())
}

/// What has not been read yet.
struct Given(BTreeMap<String, String>);

impl Given {
    fn take(&mut self, names: &[&str]) -> Option<String> {
        names.iter().filter_map(|name| self.0.remove(*name)).last()
    }

    fn sasl(&mut self) -> Result<Option<Sasl>> {
        let (jaas, mechanism) =
            (self.take(&["sasl.jaas.config"]), self.take(&["sasl.mechanism", "sasl.mechanisms"]));
        let [user, password] =
            [("sasl.username", "username"), ("sasl.password", "password")].map(|(name, option)| {
                self.take(&[name]).or_else(|| jaas_option(jaas.as_ref()?, option))
            });
        if [&jaas, &mechanism, &user, &password].iter().all(|given| given.is_none()) {
            return Ok(None);
        }
        let (mechanism, hash) =
            match mechanism.map(|name| name.trim().to_ascii_uppercase()).as_deref() {
                Some("PLAIN") => ("PLAIN", None),
                Some("SCRAM-SHA-256") => ("SCRAM-SHA-256", Some(Hash::Sha256)),
                Some("SCRAM-SHA-512") => ("SCRAM-SHA-512", Some(Hash::Sha512)),
                _ => {
                    return Err(invalid(
                        "give sasl.mechanism as PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512",
                    ));
                }
            };
        let (user, password) =
            user.zip(password).ok_or_else(|| invalid("give sasl.username and sasl.password"))?;
        Ok(Some(Sasl { mechanism, hash, user, password }))
    }

    fn check_all_read(self) -> Result<()> {
        match self.0.keys().next() {
            None => Ok(()),
            Some(name) if name.ends_with(".location") => Err(invalid(
                "no setting may name a file of the server's. Give the PEM text as ssl.ca.pem, ssl.certificate.pem or ssl.key.pem",
            )),
            Some(name) => {
                let is_a_name = name.len() < 60
                    && name.bytes().all(|byte| byte.is_ascii_lowercase() || b"._".contains(&byte));
                Err(invalid(format!(
                    "a mirror has no setting {}. It takes {KNOWN}",
                    if is_a_name { name } else { "of that name" }
                )))
            }
        }
    }
}

fn jaas_option(config: &str, name: &str) -> Option<String> {
    static OPTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))"#)
            .expect("it is valid")
    });
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\(.)").expect("it is valid"));
    let found = OPTION.captures_iter(config).find(|found| found[1] == *name)?;
    Some(ESCAPE.replace_all(found.iter().skip(2).flatten().next()?.as_str(), "$1").into_owned())
}

impl Settings {
    pub(crate) fn read(properties: &BTreeMap<String, String>) -> Result<Settings> {
        if properties.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
            > MAX_BYTES
        {
            return Err(invalid("a mirror's settings have at most 1 MiB"));
        }
        let mut given = Given(properties.clone());
        for name in ["ssl.truststore.type", "ssl.keystore.type"] {
            if given.take(&[name]).is_some_and(|kind| !kind.eq_ignore_ascii_case("PEM")) {
                return Err(invalid(format!(
                    "{name} must be PEM; convert the store with keytool or openssl"
                )));
            }
        }
        let hosts = given.take(&["ssl.endpoint.identification.algorithm"]);
        let pems = Pems {
            trusted: given.take(&["ssl.ca.pem", "ssl.truststore.certificates"]),
            chain: given.take(&["ssl.certificate.pem", "ssl.keystore.certificate.chain"]),
            key: given.take(&["ssl.key.pem", "ssl.keystore.key"]),
        };
        let (protocol, sasl) = (given.take(&["security.protocol"]), given.sasl());
        let client_id = given.take(&["client.id"]).unwrap_or_else(|| "stoa-mirror".into());
        let registry_login = given.take(&[REGISTRY_LOGIN, "schema.registry.basic.auth.user.info"]);
        given.take(&["basic.auth.credentials.source", "ssl.enabled.protocols", "ssl.protocol"]);
        // A misspelt name is the likelier cause of a login that lacks something.
        let sasl = given.check_all_read().and(sasl)?;
        let has_tls = match (
            protocol.map(|name| name.trim().to_ascii_uppercase()).as_deref(),
            &sasl,
        ) {
            (None | Some("PLAINTEXT"), None) | (Some("SASL_PLAINTEXT"), Some(_)) => false,
            (Some("SSL"), None) | (Some("SASL_SSL"), Some(_)) => true,
            (_, Some(_)) => {
                return Err(invalid(
                    "with SASL, give security.protocol as SASL_SSL or SASL_PLAINTEXT",
                ));
            }
            (_, None) => {
                return Err(invalid(
                    "security.protocol is PLAINTEXT or SSL, or with sasl.mechanism SASL_PLAINTEXT or SASL_SSL",
                ));
            }
        };
        let checks_hosts = hosts.is_none_or(|name| !["", "none"].contains(&name.trim()));
        let tls = has_tls.then(|| tls::for_brokers(&pems, checks_hosts)).transpose()?.map(Arc::new);
        Ok(Settings { client_id, tls, sasl, pems, registry_login })
    }

    pub(crate) fn tls_for_registry(&self) -> Result<ClientConfig> {
        tls::for_registry(&self.pems)
    }
}

#[test]
fn a_login_is_read_from_javas_jaas_line() {
    let line = r#"org.apache.kafka.common.security.scram.ScramLoginModule required password="a \"b\" username=x;" username = 'ana' token=t;"#;
    let [user, password, token, other] =
        ["username", "password", "token", "other"].map(|name| jaas_option(line, name));
    assert_eq!(
        [user, password, token, other],
        [Some("ana".into()), Some(r#"a "b" username=x;"#.into()), Some("t".into()), None]
    );
}
