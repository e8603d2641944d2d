//! The server's certificate, which can be replaced while it runs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};

use anyhow::{Context, Result, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

#[derive(Debug)]
pub(super) struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
    /// Checks the certificates that Kafka's clients choose to show.
    clients: Arc<dyn ClientCertVerifier>,
}

#[allow(
    deprecated,
    reason = "it lacks post-quantum key exchange, but the other provider is a long C build"
)]
pub(crate) fn cryptography() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn read(chain: &Path, key: &Path) -> Result<Arc<CertifiedKey>> {
    let certificates =
        CertificateDer::pem_file_iter(chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates.with_context(|| format!("--tls-cert {}", chain.display()))?;
    ensure!(!certificates.is_empty(), "--tls-cert {} holds no PEM certificate", chain.display());
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("--tls-key {} is not an unencrypted PEM key", key.display()))?;
    let pair = CertifiedKey::from_der(certificates, key, &cryptography());
    Ok(Arc::new(pair.context("--tls-key is not the key of the first certificate in --tls-cert")?))
}

fn trust(authorities: &Path) -> Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(authorities)? {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "it holds no PEM certificate");
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), cryptography().into())
        .allow_unauthenticated()
        .build()?)
}

impl Certificate {
    pub(super) fn load(
        chain: &Path,
        key: &Path,
        client_ca: Option<&Path>,
    ) -> Result<Arc<Certificate>> {
        let clients = client_ca
            .map(|path| trust(path).with_context(|| format!("--tls-client-ca {}", path.display())));
        Ok(Arc::new(Certificate {
            clients: clients.transpose()?.unwrap_or_else(WebPkiClientVerifier::no_client_auth),
            current: read(chain, key)?.into(),
            chain: chain.into(),
            key: key.into(),
        }))
    }

    /// After a failure, the old one stays in use.
    pub(super) fn reload(&self) -> Result<()> {
        let renewed = read(&self.chain, &self.key)?;
        *self.current.write().expect("no holder panics") = renewed;
        Ok(())
    }

    /// `protocols` are offered through ALPN.
    pub(super) fn acceptor(self: &Arc<Self>, protocols: &[&str]) -> TlsAcceptor {
        self.acceptor_with(protocols, WebPkiClientVerifier::no_client_auth())
    }

    pub(super) fn acceptor_for_kafka(self: &Arc<Self>) -> TlsAcceptor {
        self.acceptor_with(&[], self.clients.clone())
    }

    fn acceptor_with(
        self: &Arc<Self>,
        protocols: &[&str],
        clients: Arc<dyn ClientCertVerifier>,
    ) -> TlsAcceptor {
        let builder = ServerConfig::builder_with_provider(cryptography().into())
            .with_safe_default_protocol_versions();
        let mut config = builder
            .expect("the provider has every default version")
            .with_client_cert_verifier(clients)
            .with_cert_resolver(self.clone());
        config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
        Arc::new(config).into()
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().expect("no holder panics").clone())
    }
}
