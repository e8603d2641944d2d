//! Whom a mirror trusts, and the certificate that it shows.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, WebPkiServerVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme, WantsVerifier,
};

use crate::error::{MirrorError, Result};

pub(super) struct Pems {
    pub(super) trusted: Option<String>,
    pub(super) chain: Option<String>,
    pub(super) key: Option<String>,
}

fn certificates(pem: &str, setting: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| MirrorError::Invalid(format!("{setting} holds no PEM certificate")))
}

fn roots(pems: &Pems, with_the_systems: bool) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    if let Some(trusted) = &pems.trusted {
        roots.add_parsable_certificates(certificates(trusted, "ssl.ca.pem")?);
    }
    if with_the_systems {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    Ok(roots)
}

fn with_identity(
    builder: ConfigBuilder<ClientConfig, WantsClientCert>,
    pems: &Pems,
) -> Result<ClientConfig> {
    let invalid = |message: &str| MirrorError::Invalid(message.into());
    match (&pems.chain, &pems.key) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(chain), Some(key)) => {
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
                .map_err(|_| invalid("ssl.key.pem is not an unencrypted PEM key"))?;
            let config =
                builder.with_client_auth_cert(certificates(chain, "ssl.certificate.pem")?, key);
            config.map_err(|_| invalid("ssl.key.pem is not the key of ssl.certificate.pem"))
        }
        _ => Err(invalid("ssl.certificate.pem and ssl.key.pem go together")),
    }
}

fn provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().expect("the server installs one as it starts").clone()
}

fn builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("the provider has every default version")
}

pub(super) fn for_brokers(pems: &Pems, checks_hosts: bool) -> Result<ClientConfig> {
    let verifier = WebPkiServerVerifier::builder_with_provider(
        roots(pems, pems.trusted.is_none())?.into(),
        provider(),
    )
    .build();
    let verifier = verifier.map_err(|_| {
        MirrorError::Invalid("no certificate is trusted; give ssl.ca.location".into())
    })?;
    let builder = match checks_hosts {
        true => builder().with_webpki_verifier(verifier),
        false => {
            builder().dangerous().with_custom_certificate_verifier(Arc::new(ForAnyHost(verifier)))
        }
    };
    with_identity(builder, pems)
}

pub(super) fn for_registry(pems: &Pems) -> Result<ClientConfig> {
    with_identity(builder().with_root_certificates(roots(pems, true)?), pems)
}

/// Takes a trusted certificate whatever host it names, as many Kafka clusters ask their clients to.
#[derive(Debug)]
struct ForAnyHost(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for ForAnyHost {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // The name is checked last, once the chain has been verified.
        match self.0.verify_server_cert(own, chain, host, ocsp, now) {
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => Ok(ServerCertVerified::assertion()),
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
